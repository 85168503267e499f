// A compiled graph, which any number of threads may call at once with any extents.
#ifndef TG_GRAPH_EXECUTABLE_H
#define TG_GRAPH_EXECUTABLE_H

#include "device/stream.h"
#include "graph/graph.h"

typedef struct tg_executable tg_executable;

// Calls `build` inside an arena run to fill a new graph, then compiles and loads every kernel that
// any call will need. A `device` of NULL is the host.
TG_MUST_USE tg_status tg_executable_create(tg_device *device,
                                           void (*build)(tg_graph *graph, void *context),
                                           void *context, tg_executable **out_executable);

// The same for `count` graphs, whose kernels are compiled at the same time. If one fails, all do.
TG_MUST_USE tg_status tg_executable_create_all(tg_device *device, int count,
                                               void (*build)(tg_graph *graph, void *context),
                                               void *const *contexts,
                                               tg_executable **out_executables);

// Also lets go of the weights that it holds, and of the work kept for them.
void tg_executable_destroy(tg_executable *executable);

// An array of the input's dtype.
typedef struct tg_tensor {
    const void *data;
    int rank;
    int64_t extents[TG_MAX_RANK];
    const int64_t *strides; // Only for a strided input. Any other is dense and row-major.
    // These are for a call on a device. Data on the host is copied over if a kernel reads it.
    bool is_on_host;
    // May be NULL. If the elements are sizes, and are on the device alone, the call waits for them.
    const void *host_copy;
} tg_tensor;

typedef struct tg_call {
    const tg_tensor *inputs;
    int threads; // The most to use, or 0 for all of the target's.
    void *context;
    // Called once for each output, in order, before any kernel runs. A graph's only output may be
    // given the memory of an input, if it is an elementwise function of that, or a scatter into it.
    tg_status (*allocate_output)(void *context, int output, int rank, const int64_t *extents,
                                 void **out_data);
    // Gives a token that keeps a weight's data alive and unchanged, or NULL if it cannot. While
    // the token is held, the same address means the same value.
    void *(*hold_weight)(void *context, int input);
    // May be called at any later time, from any thread. Like `hold_weight`, it must not call or
    // destroy an executable.
    void (*release)(void *token);

    // The rest is for a device other than the host. Such a call returns once its work is on the
    // stream, or if it has checks, once they have passed.
    // Work on weights is kept for one stream at a time.
    tg_stream *stream;
    // May be NULL. Gives device memory for temporaries, constants and work on weights, and a token
    // for `release`, which may come while work on the stream still uses the memory.
    tg_status (*allocate)(void *context, int64_t bytes, void **out_address, void **out_token);
} tg_call;

// Whether the inputs have the ranks and the known extents that the graph was built for, and equal
// extents wherever it has one unknown for several.
bool tg_executable_accepts(const tg_executable *executable, const tg_tensor *inputs);

// Inputs that are not accepted, or that break a requirement or a check, give TG_INVALID_ARGUMENT.
TG_MUST_USE tg_status tg_executable_run(tg_executable *executable, const tg_call *call);

#endif
