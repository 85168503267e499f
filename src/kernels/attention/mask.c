#include "kernels/attention/mask.h"

#include "base/integer.h"

tg_site *tg_score_site(const tg_score_tile *tile) {
    return tile->query_axis == 0 ? tg_side_cross(tile->batch, tile->queries, tile->keys)
                                 : tg_side_cross(tile->batch, tile->keys, tile->queries);
}

static bool has_sides(const tg_key_mask *mask) {
    return mask->kind == TG_KEYS_OF_BOTH || mask->kind == TG_KEYS_OF_EITHER;
}

static tg_math logic_of(const tg_key_mask *mask) {
    return mask->kind == TG_KEYS_OF_BOTH ? TG_AND : TG_OR;
}

// Such a mask gives each query one stretch of keys, whose ends never move back.
static bool is_positional(const tg_key_mask *mask) {
    return mask->kind == TG_KEYS_NEAR || mask->kind == TG_KEYS_CHUNK ||
           mask->kind == TG_KEYS_BETWEEN;
}

static tg_value *number_of(const tg_site *batch, const tg_key_mask *mask, int operand) {
    return tg_site_evaluate(tg_site_inside(batch, TG_SCALAR), mask->operands[operand]);
}

// That stretch, for a query or a tile of them.
static tg_block stretch_of(const tg_site *batch, const tg_key_mask *mask, tg_value *query) {
    tg_generator *generator = batch->generator;
    tg_value *first = number_of(batch, mask, 0);
    if (mask->kind == TG_KEYS_CHUNK) {
        tg_value *start =
            tg_generate_mul(generator, tg_generate_div(generator, query, first), first);
        return (tg_block){start, tg_generate_add(generator, start, first)};
    }
    tg_value *second = number_of(batch, mask, 1);
    if (mask->kind == TG_KEYS_BETWEEN) {
        return (tg_block){first, second};
    }
    return (tg_block){tg_generate_sub(generator, query, first),
                      tg_generate_add(generator, query, tg_generate_plus(generator, second, 1))};
}

static tg_block last_stretch_of(const tg_site *batch, const tg_key_mask *mask, tg_block queries) {
    return stretch_of(batch, mask, tg_generate_plus(batch->generator, queries.end, -1));
}

// Bounds.

static tg_block bound(const tg_site *batch, const tg_key_mask *mask, tg_block given,
                      bool is_backwards) {
    tg_generator *generator = batch->generator;
    if (mask && has_sides(mask)) {
        tg_block a = bound(batch, mask->sides[0], given, is_backwards);
        tg_block b = bound(batch, mask->sides[1], given, is_backwards);
        bool narrows = mask->kind == TG_KEYS_OF_BOTH;
        return (tg_block){
            tg_tile_binary(generator->builder, narrows ? TG_MAX : TG_MIN, a.first, b.first),
            tg_tile_binary(generator->builder, narrows ? TG_MIN : TG_MAX, a.end, b.end)};
    }
    if (!mask || !is_positional(mask) || (is_backwards && mask->kind == TG_KEYS_BETWEEN)) {
        return (tg_block){tg_tile_index(generator->builder, 0),
                          tg_tile_index(generator->builder, TG_MASK_FAR)};
    }
    tg_key_mask seen = *mask;
    if (is_backwards && mask->kind == TG_KEYS_NEAR) {
        seen.operands[0] = mask->operands[1];
        seen.operands[1] = mask->operands[0];
    }
    return (tg_block){tg_generate_max(generator, stretch_of(batch, &seen, given.first).first,
                                      tg_tile_index(generator->builder, 0)),
                      last_stretch_of(batch, &seen, given).end};
}

static tg_block bound_along(const tg_site *batch, const tg_key_mask *mask, tg_block given,
                            bool is_backwards) {
    tg_generator *generator = batch->generator;
    const tg_formula *formula = generator->formula;
    tg_block block = bound(batch, mask, given, is_backwards);
    tg_value *extent =
        tg_generate_extent(generator, is_backwards ? &formula->rows : &formula->product.depth);
    block.end = mask ? tg_generate_min(generator, block.end, extent) : extent;
    return block;
}

tg_block tg_mask_keys_of(const tg_site *batch, const tg_key_mask *mask, tg_block queries) {
    return bound_along(batch, mask, queries, false);
}

tg_block tg_mask_queries_of(const tg_site *batch, const tg_key_mask *mask, tg_block keys) {
    return bound_along(batch, mask, keys, true);
}

// Whole tiles.

// Of a tile's pairs. The first may be true, and the second false, when it need not be.
typedef struct cover {
    tg_value *has_some;
    tg_value *has_all;
} cover;

static tg_value *both(tg_builder *builder, tg_math comparison, tg_value *a, tg_value *b,
                      tg_value *c, tg_value *d) {
    return tg_tile_binary(builder, TG_AND, tg_tile_binary(builder, comparison, a, b),
                          tg_tile_binary(builder, comparison, c, d));
}

static cover cover_by_position(const tg_score_tile *tile, const tg_key_mask *mask) {
    tg_generator *generator = tile->batch->generator;
    tg_block queries = tg_side_positions(tile->batch, tile->queries);
    tg_block keys = tg_side_positions(tile->batch, tile->keys);
    keys.first = tg_generate_add(generator, keys.first, tile->keys_before);
    keys.end = tg_generate_add(generator, keys.end, tile->keys_before);
    tg_block first = stretch_of(tile->batch, mask, queries.first);
    tg_block last = last_stretch_of(tile->batch, mask, queries);
    return (cover){both(generator->builder, TG_LT, first.first, keys.end, keys.first, last.end),
                   both(generator->builder, TG_LE, last.first, keys.first, keys.end, first.end)};
}

static tg_value *extreme_id(const tg_site *batch, const tg_expression *ids, tg_side side,
                            tg_math math) {
    tg_site *site = tg_site_inside(batch, TG_SHAPE(side.length));
    tg_site_span(site, side.axes, side.start, 0, side.edge);
    tg_value *line =
        tg_site_mask(site, tg_site_evaluate(site, ids), tg_math_identity(math, ids->dtype));
    return tg_tile_reduce(batch->generator->builder, math, line, 1);
}

static cover cover_by_segment(const tg_score_tile *tile, const tg_key_mask *mask) {
    tg_builder *builder = tile->batch->generator->builder;
    tg_side sides[] = {tile->queries, tile->keys};
    tg_value *least[2];
    tg_value *greatest[2];
    for (int i = 0; i < 2; i++) {
        least[i] = extreme_id(tile->batch, mask->operands[i], sides[i], TG_MIN);
        greatest[i] = extreme_id(tile->batch, mask->operands[i], sides[i], TG_MAX);
    }
    return (cover){both(builder, TG_LE, least[0], greatest[1], least[1], greatest[0]),
                   both(builder, TG_LE, greatest[0], least[1], greatest[1], least[0])};
}

static tg_value *is_clear(tg_builder *builder, tg_value *bits, int bit) {
    tg_value *kept =
        tg_tile_binary(builder, TG_AND, bits, tg_tile_number(builder, bits->dtype, bit));
    return tg_tile_binary(builder, TG_EQ, kept, tg_tile_number(builder, bits->dtype, 0));
}

static cover cover_by_summary(const tg_score_tile *tile, const tg_key_mask *mask) {
    tg_generator *generator = tile->batch->generator;
    tg_builder *builder = generator->builder;
    tg_site *batch = tg_site_inside(tile->batch, TG_SCALAR);
    tg_side sides[] = {tile->queries, tile->keys};
    for (int i = 0; i < 2; i++) {
        tg_block taken = tg_side_positions(tile->batch, sides[i]);
        tg_site_limit(batch, &mask->squares[i],
                      tg_generate_ceil_div(generator, taken.end, TG_MASK_SQUARE));
        sides[i] = (tg_side){
            &mask->squares[i],
            tg_generate_div(generator, taken.first, tg_tile_index(builder, TG_MASK_SQUARE)),
            tg_ceil_div(sides[i].length, TG_MASK_SQUARE) + 1, TG_EDGE_ZERO};
    }
    tg_value *squares =
        tg_site_evaluate(tg_side_cross(batch, sides[0], sides[1]), mask->operands[1]);
    tg_value *bits = tg_tile_reduce(builder, TG_OR, tg_tile_cast(builder, squares, TG_I32), 3);
    return (cover){tg_tile_unary(builder, TG_NOT, is_clear(builder, bits, TG_SQUARE_HAS_TRUE)),
                   is_clear(builder, bits, TG_SQUARE_HAS_FALSE)};
}

static cover cover_of(const tg_score_tile *tile, const tg_key_mask *mask) {
    if (!has_sides(mask)) {
        return is_positional(mask)             ? cover_by_position(tile, mask)
               : mask->kind == TG_KEYS_SEGMENT ? cover_by_segment(tile, mask)
                                               : cover_by_summary(tile, mask);
    }
    tg_builder *builder = tile->batch->generator->builder;
    cover a = cover_of(tile, mask->sides[0]);
    cover b = cover_of(tile, mask->sides[1]);
    return (cover){tg_tile_binary(builder, logic_of(mask), a.has_some, b.has_some),
                   tg_tile_binary(builder, logic_of(mask), a.has_all, b.has_all)};
}

static bool has_gaps(const tg_key_mask *mask) {
    return mask->kind == TG_KEYS_OF_BOTH ? has_gaps(mask->sides[0]) || has_gaps(mask->sides[1])
                                         : !is_positional(mask);
}

tg_op *tg_mask_begin_visit(const tg_score_tile *tile, const tg_key_mask *mask) {
    return mask && has_gaps(mask)
               ? tg_tile_begin_if(tile->batch->generator->builder, cover_of(tile, mask).has_some)
               : NULL;
}

void tg_mask_end_visit(tg_builder *builder, tg_op *visit, tg_value *const *before, tg_value **after,
                       int count) {
    if (visit) {
        tg_tile_next(builder, visit, after, count);
        tg_value **results = tg_tile_end(builder, visit, before, count);
        for (int i = 0; i < count; i++) {
            after[i] = results[i];
        }
    }
}

// Elements.

// A position among the tile's keys, narrow so that a vector holds many.
static tg_value *within_tile(const tg_score_tile *tile, tg_value *key, tg_shape shape) {
    tg_generator *generator = tile->batch->generator;
    tg_builder *builder = generator->builder;
    key = tg_generate_sub(generator, key,
                          tg_generate_add(generator, tile->keys.start, tile->keys_before));
    key = tg_generate_min(generator, tg_generate_max(generator, key, tg_tile_index(builder, 0)),
                          tg_tile_index(builder, tile->keys.length));
    return tg_tile_broadcast(builder, tg_tile_cast(builder, key, TG_I32), shape);
}

static tg_value *test(const tg_score_tile *tile, const tg_key_mask *mask, tg_site *site) {
    tg_generator *generator = site->generator;
    tg_builder *builder = generator->builder;
    if (has_sides(mask)) {
        tg_value *first = test(tile, mask->sides[0], site);
        return tg_tile_binary(builder, logic_of(mask), first, test(tile, mask->sides[1], site));
    }
    if (!is_positional(mask)) {
        tg_value *first = tg_site_evaluate(site, mask->operands[0]);
        return mask->kind == TG_KEYS_MARKED
                   ? first
                   : tg_tile_binary(builder, TG_EQ, first,
                                    tg_site_evaluate(site, mask->operands[1]));
    }
    tg_shape line = site->shape;
    line.extents[!tile->query_axis] = 1;
    tg_value *queries = tg_generate_add(
        generator, tg_tile_iota(builder, TG_I64, line, tile->query_axis), tile->queries.start);
    tg_block seen = stretch_of(tile->batch, mask, queries);
    tg_value *keys = tg_tile_iota(builder, TG_I32, site->shape, !tile->query_axis);
    tg_value *has_begun =
        tg_tile_binary(builder, TG_LE, within_tile(tile, seen.first, site->shape), keys);
    return tg_tile_binary(
        builder, TG_AND, has_begun,
        tg_tile_binary(builder, TG_LT, keys, within_tile(tile, seen.end, site->shape)));
}

static tg_value *is_plain(const tg_score_tile *tile, const tg_key_mask *mask) {
    tg_generator *generator = tile->batch->generator;
    tg_value *end = tg_generate_plus(generator, tile->keys.start, tile->keys.length);
    tg_value *is_whole =
        tg_tile_binary(generator->builder, TG_LE, end, tg_site_end(tile->batch, tile->keys.axes));
    return mask ? tg_tile_binary(generator->builder, TG_AND, is_whole, cover_of(tile, mask).has_all)
                : is_whole;
}

tg_value *tg_mask_evaluate(const tg_score_tile *tile, const tg_key_mask *mask, const tg_site *site,
                           const tg_expression *expression, double hidden) {
    tg_generator *generator = site->generator;
    tg_builder *builder = generator->builder;
    tg_scalar outside = {.real = hidden};
    tg_site *own = tg_site_inside(site, site->shape);
    if (!mask && (tile->keys.edge == TG_EDGE_NONE || tg_target_has_groups(generator->target))) {
        return tg_site_mask(own, tg_site_evaluate(own, expression), outside);
    }
    tg_op *branch = tg_tile_begin_if(builder, is_plain(tile, mask));
    tg_value *plain = tg_site_evaluate(tg_site_inside(site, site->shape), expression);
    tg_tile_next(builder, branch, &plain, 1);
    tg_value *masked = tg_site_evaluate(own, expression);
    if (mask) {
        masked = tg_generate_select(generator, test(tile, mask, own), masked,
                                    tg_tile_constant(builder, plain->dtype, outside));
    }
    masked = tg_site_mask(own, masked, outside);
    return tg_tile_end(builder, branch, &masked, 1)[0];
}
