// A program as calls use it: with loaded kernels, and with each piece of work on weights just
// before its first use. It lives in the graph's arena, and does not change once made.
#ifndef TG_GRAPH_EXECUTE_ROUTINE_H
#define TG_GRAPH_EXECUTE_ROUTINE_H

#include "graph/program.h"
#include "runtime/runtime.h"

typedef struct tg_operand {
    int buffer;
    bool is_written;
    tg_dtype dtype;
} tg_operand;

// A step, without its kernel's IR.
typedef struct tg_task {
    const tg_loaded_kernel *kernel;
    bool derives; // It writes derived buffers.
    TG_LIST(tg_operand) operands;
    TG_LIST(tg_size) arguments;
    tg_size cycles;
    tg_size product_flops;
    const char *name;
    const char *origin;
    const char *nodes;
    unsigned special_constants;
} tg_task;

typedef struct tg_routine {
    const tg_graph *graph;
    tg_device *device; // NULL for the host.
    int buffer_count;
    const tg_program_buffer *buffers;
    TG_LIST(tg_task) tasks;
    int most_operands;
    // The derived buffers that feed more than other derived buffers, in the order of their use. On
    // a device, also the constants.
    TG_LIST(int) keepable;
    // The input buffers that derived buffers are made from.
    TG_LIST(int) weights;
} tg_routine;

// `kernels` has one for each step. Runs inside a run of the graph's arena.
const tg_routine *tg_routine_make(const tg_graph *graph, const tg_program *program,
                                  const tg_loaded_kernel *const *kernels, tg_device *device);

#endif
