// Runs tile IR, lowered or not, one element at a time. It is the oracle for passes and emitters.
#ifndef TG_TILE_INTERPRETER_H
#define TG_TILE_INTERPRETER_H

#include "tile/ir.h"

typedef struct tg_interpreter_launch {
    void *const *buffers;
    const int64_t *buffer_bytes;
    const int64_t *arguments;
    // The kernel is lowered, so a float that is cast to an integer is promised to be in range.
    bool is_lowered;
    uint32_t backward_axes; // These axes of the grid are counted down.
} tg_interpreter_launch;

// Programs run in row-major order of the parallel axes. Sums of floats are taken in f64 and rounded
// once, and scratch starts with every bit set. A failed check gives TG_INVALID_ARGUMENT. A broken
// promise, or an access outside a buffer, gives TG_FAILED_PRECONDITION.
//
// What the kernel prints is appended to `out_printed`, unless that is NULL.
TG_MUST_USE tg_status tg_tile_interpret(tg_arena *arena, const tg_kernel *kernel,
                                        const tg_interpreter_launch *launch, tg_text *out_printed);

#endif
