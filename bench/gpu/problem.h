// What the device benchmark computes. All of it runs inside an arena run.
#ifndef TG_BENCH_PROBLEM_H
#define TG_BENCH_PROBLEM_H

#include "graph/graph.h"

enum {
    MAX_INPUTS = 3
};

typedef enum scale {
    SCALE_TINY,  // For emulators.
    SCALE_SMALL, // For processors.
    SCALE_LARGE, // For GPUs.
} scale;

typedef struct array {
    tg_shape shape;
    int64_t count;
    void *data;
} array;

typedef struct problem problem;

// An operation with three sizes, whose meaning is its own.
typedef struct operation {
    const char *name;
    int64_t sizes[SCALE_LARGE + 1][3];
    // Sets the shapes, and the operations if they matter more than the bytes.
    void (*shape)(problem *p, int64_t a, int64_t b, int64_t c);
    tg_node *(*build)(tg_graph *graph, tg_node *const *inputs);
    // One element of the output, in double precision.
    double (*expect)(const problem *p, int64_t index);
} operation;

extern const operation matmul, convolution, attention, softmax, layer_norm, elementwise;

struct problem {
    const operation *operation;
    tg_dtype dtype;
    bool allows_tf32;
    const int64_t *sizes;
    int input_count;
    array inputs[MAX_INPUTS];
    array output;
    double flops;
};

// These have only their first three members. The last has no operation.
extern const problem workloads[];

typedef struct label {
    char text[32];
} label;

// Like "matmul/f16".
label problem_name(const problem *p);

void problem_set_shapes(problem *p, scale size);

// `context` is the problem.
void problem_build(tg_graph *graph, void *context);

// Uniform from -1 to 1. Makes room for the output too.
void problem_draw_inputs(tg_arena *arena, problem *p);

int64_t problem_bytes(const problem *p, const array *a);
double problem_read(const problem *p, const array *a, int64_t index);

// Fails unless all of the output is finite and a sample of it is right. Gives the worst error, as a
// share of the element's size plus the sample's typical one.
double problem_check(tg_arena *arena, const problem *p, const char *contestant);

#endif
