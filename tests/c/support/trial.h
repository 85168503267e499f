// A differential trial: a graph is compiled, run on random inputs, and compared with the reference.
//
// Each trial picks its target at random among those that this machine can run, or runs on the
// device that TEGULA_TEST_DEVICE names. Besides the executable, it runs the program's steps one by
// one with every buffer fenced, and wants the same bits from both.
#ifndef TG_TESTS_TRIAL_H
#define TG_TESTS_TRIAL_H

#include "graph/build.h"
#include "graph/executable.h"
#include "test.h"

// Extents that the graph does not know. A comparison gives all uses of one letter the same value.
enum {
    UNKNOWN_A = -1,
    UNKNOWN_B = -2,
    UNKNOWN_C = -3
};

typedef struct trial_unknowns {
    int64_t a, b, c;
} trial_unknowns;

// Elements are drawn from `lowest` to `highest`, or from -1 to 1 if both are 0.
typedef struct trial_input_spec {
    tg_dtype dtype;
    tg_shape shape;
    bool is_weight;
    double lowest;
    double highest;
    bool has_specials; // A few are NaN or infinite.
} trial_input_spec;

typedef struct trial {
    tg_graph *graph;
    bool ties_unknowns; // The graph is told that all uses of one letter are equal.
    int callers;        // If above 0, this many threads also call at once in each comparison.
    // These are known after a comparison.
    int steps;                 // Not counting work on weights.
    int64_t largest_temporary; // In bytes.
    int64_t product_flops;
    struct trial_state *state;
} trial;

// The description is shown if the trial fails.
TG_PRINTF(2) trial *trial_begin(tg_arena *arena, const char *format, ...);
void trial_describe(trial *t, const char *more);
void trial_end(trial *t);

tg_node *trial_add(trial *t, trial_input_spec spec);
// Of f32.
tg_node *trial_input(trial *t, tg_shape shape);
tg_node *trial_weight(trial *t, tg_shape shape);
tg_node *trial_constant(trial *t, tg_shape shape);

tg_size trial_size(const trial *t, int64_t value);
const char *trial_shape_text(tg_arena *arena, tg_shape shape);

// These draw new inputs and weights each time. The first compiles the graph.
void trial_compare(trial *t, trial_unknowns unknowns);
void trial_expect_refusal(trial *t, trial_unknowns unknowns, const char *part_of_message);

// For the common case: makes `result` the last output, compares once, and ends the trial.
void trial_finish(trial *t, tg_node *result);

// How many of the compiled steps are kernels of a family.
int trial_count(const trial *t, const char *family);

// Whether to run a case of a sweep: always in a full run, else about one in `period`.
bool trial_is_sampled(int period);

#define PICK_FROM(choices) ((choices)[test_random_between(0, TG_COUNT_OF(choices) - 1)])
#define PICK(...) PICK_FROM(((const int[]){__VA_ARGS__}))

#endif
