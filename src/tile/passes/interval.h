// Bounds on integers, and on the functions of them.
#ifndef TG_TILE_PASSES_INTERVAL_H
#define TG_TILE_PASSES_INTERVAL_H

#include "tile/math.h"
#include "tile/passes/affine.h"

// Both ends are included, and it is never empty.
typedef struct tg_interval {
    tg_wide least;
    tg_wide most;
} tg_interval;

// All the values of a bool or integer dtype.
tg_interval tg_interval_of_dtype(tg_dtype dtype);

tg_interval tg_interval_hull(tg_interval a, tg_interval b);
// Gives `a` if nothing is in both, which happens only in code that cannot be reached.
tg_interval tg_interval_meet(tg_interval a, tg_interval b);
// a + b * factor
tg_interval tg_interval_add(tg_interval a, tg_interval b, tg_wide factor);

static inline bool tg_interval_is_inside(tg_interval inner, tg_interval outer) {
    return outer.least <= inner.least && inner.most <= outer.most;
}

// Holds `math` of any integers in `operands`, as it is before it wraps around to `dtype`.
tg_interval tg_interval_apply(tg_math math, tg_dtype dtype, const tg_interval *operands);

#endif
