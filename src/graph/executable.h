// A compiled graph, which any number of threads may call at once with any extents.
#ifndef TG_GRAPH_EXECUTABLE_H
#define TG_GRAPH_EXECUTABLE_H

#include "graph/graph.h"

typedef struct tg_executable tg_executable;

// Calls `build` inside an arena run to fill a new graph, then compiles and loads every kernel that
// any call will need.
TG_MUST_USE tg_status tg_executable_create(void (*build)(tg_graph *graph, void *context),
                                           void *context, tg_executable **out_executable);

// The same for `count` graphs, whose kernels are compiled at the same time. If one fails, all do.
TG_MUST_USE tg_status tg_executable_create_all(int count,
                                               void (*build)(tg_graph *graph, void *context),
                                               void *const *contexts,
                                               tg_executable **out_executables);

// Also lets go of the weights that it holds, and of the work kept for them.
void tg_executable_destroy(tg_executable *executable);

// A dense row-major array of the input's dtype.
typedef struct tg_tensor {
    const void *data;
    int rank;
    int64_t extents[TG_MAX_RANK];
} tg_tensor;

typedef struct tg_call {
    const tg_tensor *inputs;
    int threads; // The most to use, or 0 for all of the target's.
    void *context;
    // Called once for each output, in order, before any kernel runs.
    tg_status (*allocate_output)(void *context, int output, int rank, const int64_t *extents,
                                 void **out_data);
    // Gives a token that keeps a weight's data alive and unchanged, or NULL if it cannot. While
    // the token is held, the same address means the same value.
    void *(*hold_weight)(void *context, int input);
    // May be called at any later time, from any thread. Like `hold_weight`, it must not call or
    // destroy an executable.
    void (*release_weight)(void *token);
} tg_call;

// Whether the inputs have the ranks and the known extents that the graph was built for, and equal
// extents wherever it has one unknown for several.
bool tg_executable_accepts(const tg_executable *executable, const tg_tensor *inputs);

// Inputs that are not accepted, or that break a requirement or a check, give TG_INVALID_ARGUMENT.
TG_MUST_USE tg_status tg_executable_run(tg_executable *executable, const tg_call *call);

#endif
