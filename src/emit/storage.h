// Decides where each tile lives. Most live nowhere: they are computed inside the loop nest of
// whatever uses them.
#ifndef TG_EMIT_STORAGE_H
#define TG_EMIT_STORAGE_H

#include "tile/ir.h"

// A tile with neither is computed at each use. One with both is copied from registers to memory
// where it is defined. Scalars and refs have neither, and are computed where they are defined.
typedef struct tg_storage {
    // One variable a vector. It is computed by unrolled code, and read only by unrolled code that
    // reaches it through elementwise ops alone.
    bool in_registers;
    bool in_memory;
    int cost; // Of computing one element at a use, in instructions.
    // The last position where it, or a view of it, is used. Ops have positions from 1 on, in
    // program order, and the end of each region takes one more, for its yields.
    int last;
} tg_storage;

// Gives the storage of each value, by id. A tile of more than `registers` vectors of `lanes`
// elements is never kept in registers.
tg_storage *tg_storage_assign(tg_arena *arena, const tg_kernel *kernel, int lanes, int registers);

// The same for a group, in which `in_memory` means only that a tile is stored somewhere. A load of
// up to `held_elements` that several nests use is stored, rather than repeated. So are others, of
// `early_elements` in all, to be under way together before anything waits for one.
tg_storage *tg_storage_assign_in_group(tg_arena *arena, const tg_kernel *kernel,
                                       int64_t held_elements, int64_t early_elements);

// The axis of an access that is contiguous in memory, else its lane axis.
int tg_storage_contiguous_axis(const tg_op *access);

// Vectors run along a tile's last axis of more than one element. TG_NO_AXIS for a scalar.
int tg_storage_lane_axis(const tg_shape *shape);
int64_t tg_storage_vectors(const tg_shape *shape, int lanes);

// If the op's result can be had by transposing squares of `lanes` vectors that run along another
// axis than its lane axis, and would else be gathered an element at a time, gives that axis.
int tg_storage_transposed_axis(const tg_op *op, int lanes);

// Whether a dot copies each panel of its right operand, for the many blocks of rows that read it.
bool tg_storage_packs(const tg_storage *storage, const tg_op *dot);

#endif
