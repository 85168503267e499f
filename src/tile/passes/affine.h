// Integers as a constant plus multiples of variables, in exact arithmetic.
#ifndef TG_TILE_PASSES_AFFINE_H
#define TG_TILE_PASSES_AFFINE_H

#include "base/arena.h"

enum {
    TG_MAX_TERMS = 8
};

// Holds any value of any integer dtype, and any sum of terms.
typedef __int128 tg_wide;

// A variable is the id of a scalar, or below 0 an element's own coordinate along an axis.
typedef struct tg_affine_term {
    int variable;
    int64_t factor;
    int64_t extent; // Of a coordinate's axis.
} tg_affine_term;

typedef struct tg_affine {
    tg_wide constant;
    int count;
    tg_affine_term terms[TG_MAX_TERMS]; // By variable, so coordinates come first.
} tg_affine;

// Takes an axis to its variable, and that back to the axis.
static inline int tg_affine_flip(int axis) {
    return -1 - axis;
}

const tg_affine *tg_affine_constant(tg_arena *arena, tg_wide constant);
const tg_affine *tg_affine_scalar(tg_arena *arena, int id);
const tg_affine *tg_affine_coordinate(tg_arena *arena, int axis, int64_t extent);

// These give NULL if an operand is NULL or the result would be too large.

// a + b * factor
const tg_affine *tg_affine_add(tg_arena *arena, const tg_affine *a, const tg_affine *b,
                               tg_wide factor);
const tg_affine *tg_affine_plus(tg_arena *arena, const tg_affine *a, tg_wide constant);
const tg_affine *tg_affine_times(tg_arena *arena, const tg_affine *a, tg_wide factor);
// Puts `coordinates[axis]` in the place of each coordinate.
const tg_affine *tg_affine_substitute(tg_arena *arena, const tg_affine *a,
                                      const tg_affine *const *coordinates);

int64_t tg_affine_factor(const tg_affine *a, int variable);

#endif
