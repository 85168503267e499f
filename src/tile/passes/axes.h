// Finds the axes along which a kernel's dataflow is independent.
//
// Axes of tiles form a family when cutting one into pieces means cutting them all at the same
// fractions: the rows of a load, of what is computed from it, and of the store. A family is free if
// no element in one piece depends on another piece, through values or through memory.
#ifndef TG_TILE_PASSES_AXES_H
#define TG_TILE_PASSES_AXES_H

#include "tile/ir.h"

typedef struct tg_axis_families {
    tg_arena *arena;
    const tg_kernel *kernel;
    tg_op_list ops; // Of all regions, in the order of the text.
    struct tg_axis_node *nodes;
    bool *is_steady; // By id: the same in every loop trip and ordered step.
} tg_axis_families;

// For a lowered kernel, in which equal refs and indices are one value.
tg_axis_families tg_axes_analyse(tg_arena *arena, const tg_kernel *kernel);

int tg_axes_family(const tg_axis_families *families, const tg_value *tile, int axis);

// The axis of `value` that is in `family`, or TG_NO_AXIS.
int tg_axes_find(const tg_axis_families *families, int family, const tg_value *value);

// The finest cut of a family: the greatest common divisor of its extents, or 1 if it is not free.
int64_t tg_axes_units(const tg_axis_families *families, int family);

#endif
