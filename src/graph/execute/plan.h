// All that a call needs to know once its extents are known: what to launch, with which arguments
// and on how many threads, and where in the call's memory each buffer lies.
#ifndef TG_GRAPH_EXECUTE_PLAN_H
#define TG_GRAPH_EXECUTE_PLAN_H

#include <stdatomic.h>

#include "graph/executable.h"
#include "graph/execute/routine.h"

typedef struct tg_launch {
    const tg_task *task;
    const int64_t *arguments;
    int threads; // As many as would pay, whatever the machine has.
} tg_launch;

typedef struct tg_placement {
    int buffer;
    int64_t offset;
} tg_placement;

// A copy to the device of a constant, or of an input on the host.
typedef struct tg_upload {
    int buffer;
    int64_t bytes;
} tg_upload;

// Only `references` changes once it is made.
typedef struct tg_plan {
    tg_arena arena;
    atomic_int references;
    const tg_routine *routine;
    const int64_t *symbols;
    const int64_t *values;  // Of every size, by its id.
    const bool *is_on_host; // By input, on a device.
    TG_LIST(tg_shape) outputs;
    TG_LIST(tg_upload) uploads; // Before the first launch.
    TG_LIST(tg_launch) launches;
    TG_LIST(tg_placement) placements;
    int64_t bytes;         // Of the buffers that are placed.
    int64_t product_flops; // Of all launches.
    int most_threads;
} tg_plan;

// Plans a call with accepted `inputs`, which itself computes the derived buffers that are not
// available. If `wanted` is not NULL, the plan does nothing but compute those derived buffers,
// in memory that is given to it. Both arrays have an element for each buffer.
TG_MUST_USE tg_status tg_plan_create(const tg_routine *routine, const tg_tensor *inputs,
                                     const bool *is_available, const bool *wanted,
                                     tg_plan **out_plan);
void tg_plan_retain(tg_plan *plan);
void tg_plan_release(tg_plan *plan);

// Whether accepted inputs give the symbols the values that the plan was made for, and lie where
// it expects them.
bool tg_plan_suits(const tg_plan *plan, const tg_tensor *inputs);

// Uses at most `call->threads`, which is not 0.
// `derived` has, for each buffer, the address of one that is available or wanted.
TG_MUST_USE tg_status tg_plan_run(const tg_plan *plan, const tg_call *call, void *const *derived);

#endif
