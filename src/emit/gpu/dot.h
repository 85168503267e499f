// What dot.c, dot_stage.c and matrix.c share.
#ifndef TG_EMIT_GPU_DOT_H
#define TG_EMIT_GPU_DOT_H

#include "emit/gpu/emitter.h"

// How a dot's result is shared among units, which are items, or warps for matrix instructions. Each
// unit has whole atoms: vectors along a row, or squares of TG_MATRIX_SIDE.
typedef struct tg_dealing {
    tg_shape shape;
    int units[TG_MAX_RANK];
    int64_t atoms[TG_MAX_RANK]; // Of each unit.
} tg_dealing;

// A product of operands in memory, added to sums in registers.
typedef struct tg_gpu_product {
    tg_dealing dealing;
    const tg_memory *a;
    const tg_memory *b;
    int64_t depth;
    const tg_registers *sums;
} tg_gpu_product;

// An operand on its way to the multipliers.
typedef struct tg_gpu_stage {
    const tg_value *value;
    bool is_a;
    bool is_turned; // Its memory runs along its second last axis.
    bool is_sliced; // Its memory has one slice of the depth at a time.
    tg_shape shape; // Of what that has.
    const tg_memory *memory;
} tg_gpu_stage;

// Gives a and b memory, fills it unless they are sliced, and gives the depth of a slice.
int64_t tg_gpu_stage_operands(tg_emitter *emitter, const tg_op *dot, bool is_matrix,
                              tg_gpu_stage *out_stages);
// Memory whose depth begins at `first` of the operand's.
const tg_memory *tg_gpu_stage_slice(tg_emitter *emitter, const tg_gpu_stage *stage,
                                    const tg_sum *first);

const tg_layout *tg_gpu_matrix_layout(tg_arena *arena, const tg_dealing *dealing);
// The elements between rows of `length` in local memory, with which fragments meet no bank
// conflict.
int64_t tg_gpu_matrix_stride(tg_dtype dtype, int64_t length, bool runs_along_depth);
void tg_gpu_matrix_multiply(tg_emitter *emitter, const tg_gpu_product *product);

#endif
