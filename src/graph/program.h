// A graph after its passes: buffers, and the kernels that fill them in order.
#ifndef TG_GRAPH_PROGRAM_H
#define TG_GRAPH_PROGRAM_H

#include "base/map.h"
#include "device/target.h"
#include "graph/graph.h"

typedef enum tg_buffer_kind {
    TG_BUFFER_INPUT,     // The caller's input `number`.
    TG_BUFFER_OUTPUT,    // The caller's output `number`. Steps may read it back.
    TG_BUFFER_CONSTANT,  // `data`, which lives in the graph's arena.
    TG_BUFFER_TEMPORARY, // Lives from the first step that names it to the last.
    // Of static size. Its writers have static arguments, cannot fail, write only derived buffers,
    // and read only those, constants and weights.
    TG_BUFFER_DERIVED,
} tg_buffer_kind;

typedef struct tg_program_buffer {
    tg_buffer_kind kind;
    int number;
    const void *data;
    tg_size bytes;
} tg_program_buffer;

// One launch. Several steps may each write a part of one buffer, and a step may read one part of
// a buffer while it writes another. Steps are launched for empty tensors too.
typedef struct tg_step {
    const tg_kernel *kernel;
    const int *buffers;         // For each of the kernel's, one of the program's.
    const tg_size *arguments;   // For each of the kernel's.
    tg_size cycles;             // A rough cost on one core, from which the threads are chosen.
    tg_size product_flops;      // Spent on matrix products and convolutions.
    const char *origin;         // The user's op, for errors. May be NULL.
    const char *nodes;          // All of the user's ops in it, with commas between. May be NULL.
    unsigned special_constants; // By `tg_watch_classify`.
} tg_step;

typedef struct tg_program {
    TG_LIST(tg_program_buffer) buffers;
    TG_LIST(tg_step) steps;
} tg_program;

// The kernels of some programs, each once: layers share most, and one is far larger than its step.
// The arena may be released once they are loaded.
typedef struct tg_kernel_set {
    tg_arena *arena;
    tg_map by_content;
} tg_kernel_set;

// Runs inside a run of the graph's arena, and adds nodes and sizes to the graph.
tg_program tg_program_compile(tg_graph *graph, const tg_target *target, tg_kernel_set *kernels);

#endif
