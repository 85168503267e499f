// The tiles that attention and its gradient are made of.
#ifndef TG_KERNELS_ATTENTION_TILES_H
#define TG_KERNELS_ATTENTION_TILES_H

#include "kernels/site.h"

// The axes along one side of a tile.
typedef struct tg_side {
    const tg_axes *axes;
    tg_value *start;
    int64_t length;
    tg_edge edge;
} tg_side;

// One that may pass the end of its axes only if `length` does not divide them.
tg_side tg_side_of(tg_generator *generator, const tg_axes *axes, tg_value *start, int64_t length);

// All of a head. Matrix instructions may need it longer, for operands of `dtype`.
tg_side tg_side_of_head(tg_generator *generator, const tg_axes *axes, tg_dtype dtype);

// Its positions, as far as they exist at the site.
tg_block tg_side_positions(const tg_site *site, tg_side side);

tg_site *tg_side_cross(const tg_site *outer, tg_side down, tg_side across);

// An operand of a dot, with zeros wherever a side's edge is TG_EDGE_ZERO.
tg_value *tg_side_read(const tg_site *outer, const tg_expression *factor, tg_side down,
                       tg_side across);

// exp(x) for a softmax, in which x is at most about 0. What would be subnormal may be 0.
tg_value *tg_attention_exp(tg_generator *generator, tg_value *x);

// The first operand of a dot with `other`, rounded if that lets it take matrix instructions.
tg_value *tg_attention_round(tg_generator *generator, tg_value *x, const tg_value *other);

// Fills in the cycles and the FLOPs, for products whose depths or widths add up to `widths`.
void tg_attention_estimate(tg_generator *generator, tg_size pairs, tg_size widths);

#endif
