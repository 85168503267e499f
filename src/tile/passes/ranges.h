// What can be known of a kernel's integers and bools before it runs.
//
// An integer has bounds, and also an affine form if its arithmetic cannot wrap around. Bounds are
// narrower after a check that tests the integer, and inside a branch that does.
#ifndef TG_TILE_PASSES_RANGES_H
#define TG_TILE_PASSES_RANGES_H

#include "tile/ir.h"
#include "tile/passes/interval.h"

typedef struct tg_ranges tg_ranges;

// Forms of which none is negative.
typedef TG_LIST(const tg_affine *) tg_inequalities;

tg_ranges *tg_ranges_analyse(tg_arena *arena, const tg_kernel *kernel);

// Of an integer. A scalar always has one, though it may be only its own variable. A tile's may be
// NULL.
const tg_affine *tg_ranges_form(const tg_ranges *ranges, const tg_value *value);

// What follows for an element of a bool from its being true, or from its being false.
const tg_inequalities *tg_ranges_implied(const tg_ranges *ranges, const tg_value *condition,
                                         bool truth);

// The bounds that hold when `op` starts. A bool's are within 0 and 1.
tg_interval tg_ranges_of_value(const tg_ranges *ranges, const tg_op *op, const tg_value *value);
tg_interval tg_ranges_of_form(const tg_ranges *ranges, const tg_op *op, const tg_affine *form);

// The positions on one axis of the ref of a load, store or atomic. `bounds` holds for the elements
// that the mask lets through, and `form` may be NULL.
typedef struct tg_positions {
    tg_interval bounds;
    const tg_affine *form;
} tg_positions;

tg_positions tg_ranges_of_access(const tg_ranges *ranges, const tg_op *access, int axis);

#endif
