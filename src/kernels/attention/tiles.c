#include "kernels/attention/tiles.h"

#include <math.h>

#include "base/integer.h"
#include "kernels/group_blocking.h"
#include "tile/passes/formula.h"

bool tg_kernels_fit_head(tg_size width) {
    int64_t value = 0;
    return tg_size_is_constant(width, &value) && value > 0 && value <= TG_MAX_HEAD;
}

tg_side tg_side_of(tg_generator *generator, const tg_axes *axes, tg_value *start, int64_t length) {
    return (tg_side){axes, start, length, tg_site_edge(generator, axes, length, TG_EDGE_ZERO)};
}

tg_side tg_side_of_head(tg_generator *generator, const tg_axes *axes, tg_dtype dtype) {
    tg_size width = tg_generate_elements(generator, axes);
    if (!tg_kernels_fit_head(width)) {
        tg_arena_fail(generator->arena, TG_INTERNAL, "the heads of attention do not fit one tile");
    }
    return tg_side_of(
        generator, axes, tg_tile_index(generator->builder, 0),
        tg_round_up(tg_size_estimate(width), tg_group_least_side(generator->target, dtype)));
}

tg_block tg_side_positions(const tg_site *site, tg_side side) {
    tg_value *end = tg_generate_plus(site->generator, side.start, side.length);
    return (tg_block){side.start,
                      tg_generate_min(site->generator, end, tg_site_end(site, side.axes))};
}

tg_site *tg_side_cross(const tg_site *outer, tg_side down, tg_side across) {
    tg_site *site = tg_site_inside(outer, TG_SHAPE(down.length, across.length));
    tg_site_span(site, down.axes, down.start, 0, down.edge);
    tg_site_span(site, across.axes, across.start, 1, across.edge);
    return site;
}

// A plain window gives zeros past its end by itself.
static bool needs_mask(const tg_expression *factor, tg_side side) {
    const tg_affine *affine = &factor->place.affine;
    bool is_window = factor->kind == TG_EXPRESSION_LOAD && side.axes->count == 1 &&
                     affine->steps[side.axes->at[0]];
    return side.edge == TG_EDGE_ZERO && !is_window;
}

tg_value *tg_side_read(const tg_site *outer, const tg_expression *factor, tg_side down,
                       tg_side across) {
    tg_generator *generator = outer->generator;
    tg_site *site = tg_side_cross(outer, down, across);
    tg_value *tile = tg_site_evaluate(site, factor);
    if (needs_mask(factor, down) || needs_mask(factor, across)) {
        tile = tg_site_mask(site, tile, (tg_scalar){0});
    }
    // A group converts halves on their way to local memory, or multiplies them as they are.
    return tg_target_has_groups(generator->target)
               ? tile
               : tg_tile_cast(generator->builder, tile, generator->formula->scores.result->dtype);
}

// 2^x for |x| <= 1/2, from the constant term up.
static const float power_terms[] = {
    1, 0.693147004F, 0.240222424F, 0.055507336F, 0.00967151299F, 0.00132647273F};

// Half the instructions of TG_EXP. The relative error is within 2e-7 + |x| * 2e-8.
tg_value *tg_attention_exp(tg_generator *generator, tg_value *x) {
    tg_builder *b = generator->builder;
    if (x->dtype != TG_F32 || generator->target->has_exponentials) {
        return tg_tile_unary(b, TG_EXP, x);
    }
    // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
    tg_value *rounder = like(b, x, 0x1.8p23 + 127);
    x = with(b, TG_MAX, x, -127 * M_LN2);
    tg_value *shifted = multiply_add(b, x, like(b, x, M_LOG2E), rounder);
    tg_value *rest = multiply_add(b, x, like(b, x, M_LOG2E), subtract(b, rounder, shifted));
    tg_value *sum = like(b, x, power_terms[TG_COUNT_OF(power_terms) - 1]);
    for (int i = TG_COUNT_OF(power_terms) - 2; i >= 0; i--) {
        sum = multiply_add(b, sum, rest, like(b, x, power_terms[i]));
    }
    return multiply(b, sum, from_bits(b, with(b, TG_SHL, bits_of(b, shifted), 23)));
}

tg_value *tg_attention_round(tg_generator *generator, tg_value *x, const tg_value *other) {
    return tg_target_has_matrix(generator->target, other->dtype)
               ? tg_tile_cast(generator->builder, x, other->dtype)
               : x;
}

void tg_attention_estimate(tg_generator *generator, tg_size pairs, tg_size widths) {
    int64_t depth = tg_size_estimate(widths);
    generator->result.product_flops = tg_size_times(pairs, 2 * depth);
    generator->result.cycles = tg_size_times(pairs, 2 + depth / 16);
}
