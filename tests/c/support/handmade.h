// Executables from programs written by hand, for testing how they are run without the graph's
// passes. All tensors are vectors of f32, and every step adds two of them.
#ifndef TG_TESTS_HANDMADE_H
#define TG_TESTS_HANDMADE_H

#include <stdatomic.h>

#include "graph/execute/recipe.h"
#include "test.h"

typedef struct handmade {
    tg_graph *graph;
    tg_program program;
    tg_arena *kernel_arena;
} handmade;

// These give the number of a buffer. An input's length may be TG_DYNAMIC.
int handmade_input(handmade *made, int64_t length, bool is_weight);
int handmade_output(handmade *made, tg_size length);
int handmade_constant(handmade *made, int64_t length, float value);
int handmade_buffer(handmade *made, tg_buffer_kind kind, tg_size length);

tg_size handmade_length(const handmade *made, int buffer);

// Writes a + b, of b's length, into `sum` from element `offset`. The step fails on a NaN, and
// claims one FLOP for each element.
tg_step *handmade_add(handmade *made, int a, int b, int sum, int64_t offset);

// A new buffer that holds a + b.
int handmade_sum(handmade *made, tg_buffer_kind kind, int a, int b);

TG_MUST_USE tg_status handmade_create(void (*write)(handmade *made), int64_t cache_limit,
                                      tg_executable **out_executable);

// An array of one repeated value, which is freed with its last reference, as a framework's is.
typedef struct array {
    atomic_int references;
    bool refuses_holds;
    int64_t length;
    float elements[];
} array;

array *array_create(int64_t length, float value);
void array_release(array *x);

// In place if nothing else holds it, else in a copy.
void array_assign(array **variable, float value);

// Calls with `count` inputs, and gives the only output.
TG_MUST_USE tg_status handmade_call(tg_executable *executable, array *const *inputs, int count,
                                    array **out_result);

// Calls, wants every element of the output to be `expected`, and gives the number of launches that
// the process made meanwhile.
int handmade_expect(tg_executable *executable, array *const *inputs, int count, float expected);

#endif
