// Attention that never stores the whole score matrix. A program takes a tile of queries through
// the keys a tile at a time, and rescales its totals whenever a row's maximum grows.
//
// On a processor the vectors of the scores run along the queries. Keys are then read where they
// lie, with no transposition, and the softmax never combines the lanes of a vector.
#include <math.h>

#include "base/integer.h"
#include "kernels/attention/mask.h"
#include "kernels/group_blocking.h"

enum {
    MIN_TILE = 24,
    MAX_TILE = 128,
    USUAL_TILE = 64, // For an unknown length.
};

// What a program carries for each of its rows, over the keys so far.
enum {
    MAXIMUM,
    TOTAL,  // Of exp(logit - maximum).
    OUTPUT, // Likewise, of those times the values.
    STATE_COUNT,
};

typedef struct attention {
    tg_generator *generator;
    const tg_formula *formula;
    tg_dtype dtype; // Of the sums.
    const tg_expression *queries;
    const tg_expression *keys;
    tg_site *batch;
    tg_side rows;
    tg_side head;    // Of a query or a key.
    tg_side columns; // Of a value.
    tg_axes pages;   // A tile of keys lies on one,
    tg_axes slots;   // and runs along these.
    int64_t key_tile;
    int query_axis; // Of the scores.
    tg_value *query_tile;
} attention;

// Tiles.

static int64_t choose_tile(tg_size length, int64_t multiple) {
    int64_t value = 0;
    if (!tg_size_is_constant(length, &value) || value == 0) {
        return tg_round_up(USUAL_TILE, multiple);
    }
    return value <= MAX_TILE
               ? value
               : tg_round_up(tg_ceil_div(value, tg_ceil_div(value, MAX_TILE)), multiple);
}

// As tall as leaves a program for every thread.
static int64_t choose_row_tile(const tg_target *target, tg_size batches, tg_size rows) {
    int64_t tile = choose_tile(rows, tg_generate_lanes(target, TG_F32));
    while (tg_size_is_constant(rows, NULL) && tile > MIN_TILE &&
           tg_ceil_div(tg_size_estimate(rows), tile) <
               tg_ceil_div(tg_target_code_threads(target), tg_max(1, tg_size_estimate(batches)))) {
        tile = tg_ceil_div(tile, 2);
    }
    return tile;
}

// Whether every tile reads a matrix, such as a bias, whose memory runs along the keys.
static bool reads_matrix(const attention *kernel) {
    const tg_formula *formula = kernel->formula;
    TG_FOR_EACH (item, &formula->expressions) {
        uint32_t axes = tg_formula_axes_of(kernel->generator->arena, formula, *item);
        if (!formula->mask && (*item)->kind == TG_EXPRESSION_LOAD &&
            axes & tg_axes_set(kernel->rows.axes) &&
            tg_formula_is_contiguous(formula, &(*item)->place.affine, &kernel->slots)) {
            return true;
        }
    }
    return false;
}

static void choose_tiles(attention *kernel, tg_size batches) {
    tg_generator *generator = kernel->generator;
    const tg_target *target = generator->target;
    tg_product_sizes sizes = {
        .dtype = kernel->keys->dtype,
        .batches = batches,
        .rows = tg_generate_elements(generator, kernel->rows.axes),
        .columns = tg_generate_constant(generator, kernel->columns.length),
        .depth = tg_generate_elements(generator, &kernel->slots),
    };
    if (tg_target_has_groups(target)) {
        tg_group_block block = tg_group_block_of_attention(target, &sizes);
        kernel->rows.length = block.rows;
        kernel->key_tile = block.depth;
    } else {
        kernel->rows.length = choose_row_tile(target, batches, sizes.rows);
        kernel->key_tile = choose_tile(sizes.depth, 4 * (int64_t)tg_generate_lanes(target, TG_F32));
        kernel->query_axis = !reads_matrix(kernel);
    }
}

// One tile of keys.

// A value for each query, repeated along the other axis of `shape`.
static tg_value *repeat(tg_builder *builder, tg_value *x, tg_shape shape, int query_axis) {
    tg_shape line = shape;
    line.extents[!query_axis] = 1;
    return tg_tile_broadcast(builder, tg_tile_reshape(builder, x, line), shape);
}

static tg_value *score(const attention *kernel, const tg_score_tile *tile, tg_shape shape) {
    tg_builder *builder = kernel->generator->builder;
    tg_value *zeros = tg_generate_zeros(kernel->generator, kernel->dtype, shape);
    tg_side keys = tile->keys;
    if (tile->query_axis == 0) {
        return tg_tile_dot(builder, kernel->query_tile,
                           tg_side_read(tile->batch, kernel->keys, kernel->head, keys), zeros);
    }
    keys.edge = keys.edge == TG_EDGE_NONE ? TG_EDGE_NONE : TG_EDGE_REPEAT;
    return tg_tile_dot(builder, tg_side_read(tile->batch, kernel->keys, keys, kernel->head),
                       kernel->query_tile, zeros);
}

static void attend(const attention *kernel, const tg_score_tile *tile, tg_value **state) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    const tg_formula *formula = kernel->formula;
    uint32_t over_keys = 1U << !tile->query_axis;
    tg_site *site = tg_score_site(tile);
    site->values[formula->scores.result->id] = score(kernel, tile, site->shape);
    tg_value *logits = tg_mask_evaluate(tile, formula->mask, site, formula->product.a, -INFINITY);

    tg_value *maximum = tg_generate_max(generator, state[MAXIMUM],
                                        tg_tile_reduce(builder, TG_MAX, logits, over_keys));
    tg_value *shrink =
        tg_attention_exp(generator, tg_generate_sub(generator, state[MAXIMUM], maximum));
    tg_value *weights = tg_attention_exp(
        generator, tg_generate_sub(generator, logits,
                                   repeat(builder, maximum, site->shape, tile->query_axis)));
    state[MAXIMUM] = maximum;
    state[TOTAL] = tg_tile_ternary(builder, TG_FMA, state[TOTAL], shrink,
                                   tg_tile_reduce(builder, TG_ADD, weights, over_keys));
    if (formula->weight) {
        weights = tg_generate_mul(generator, weights, tg_site_evaluate(site, formula->weight));
        weights = tg_site_mask(site, weights, (tg_scalar){0});
    }
    if (tile->query_axis == 1) {
        weights = tg_tile_transpose(builder, weights, (int8_t[]){1, 0});
    }

    tg_value *values = tg_side_read(tile->batch, formula->product.b, tile->keys, kernel->columns);
    tg_value *kept =
        tg_generate_mul(generator, state[OUTPUT], repeat(builder, shrink, state[OUTPUT]->shape, 0));
    state[OUTPUT] =
        tg_tile_dot(builder, tg_attention_round(generator, weights, values), values, kept);
}

// All of the keys.

static void attend_page(const attention *kernel, tg_block wanted, tg_value *page,
                        tg_value **state) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    const tg_key_mask *mask = kernel->formula->mask;
    tg_site *site = tg_site_inside(kernel->batch, TG_SCALAR);
    tg_site_fix(site, &kernel->pages, page);
    tg_score_tile tile = {site, kernel->rows,
                          tg_side_of(generator, &kernel->slots, wanted.first, kernel->key_tile),
                          tg_tile_index(builder, 0), kernel->query_axis};
    if (kernel->pages.count > 0) {
        tg_value *size = tg_generate_extent(generator, &kernel->slots);
        tg_value *before = tg_generate_mul(generator, page, size);
        wanted.first = tg_generate_max(generator, tg_generate_sub(generator, wanted.first, before),
                                       tile.keys_before);
        wanted.end =
            tg_generate_min(generator, tg_generate_sub(generator, wanted.end, before), size);
        tile.keys_before = before;
    }
    if (mask) {
        tg_site_limit(site, &kernel->slots, wanted.end);
        tile.keys.edge = TG_EDGE_ZERO;
    } else if (tg_size_is(tg_generate_elements(generator, &kernel->slots), kernel->key_tile)) {
        attend(kernel, &tile, state);
        return;
    }

    tg_op *loop =
        tg_generate_begin_carrying(generator, wanted, kernel->key_tile, state, STATE_COUNT);
    tile.keys.start = tg_tile_loop_index(loop);
    tg_value *before[] = {state[MAXIMUM], state[TOTAL], state[OUTPUT]};
    tg_op *visit = tg_mask_begin_visit(&tile, mask);
    attend(kernel, &tile, state);
    tg_mask_end_visit(builder, visit, before, state, STATE_COUNT);
    tg_generate_end_carrying(generator, loop, state);
}

static void attend_all(const attention *kernel, tg_value **state) {
    tg_generator *generator = kernel->generator;
    tg_block wanted = tg_mask_keys_of(kernel->batch, kernel->formula->mask,
                                      tg_side_positions(kernel->batch, kernel->rows));
    if (kernel->pages.count == 0) {
        attend_page(kernel, wanted, tg_tile_index(generator->builder, 0), state);
        return;
    }
    // Pages have a known size.
    int64_t size = tg_size_estimate(tg_generate_elements(generator, &kernel->slots));
    tg_block pages = {
        tg_generate_div(generator, wanted.first, tg_tile_index(generator->builder, size)),
        tg_generate_ceil_div(generator, wanted.end, size)};
    tg_op *loop = tg_generate_begin_carrying(generator, pages, 1, state, STATE_COUNT);
    attend_page(kernel, wanted, tg_tile_loop_index(loop), state);
    tg_generate_end_carrying(generator, loop, state);
}

static void finish(const attention *kernel, tg_value *const *state) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    const tg_formula *formula = kernel->formula;
    // With no keys the output is an empty sum, not 0 / 0.
    tg_value *one = tg_tile_number(builder, kernel->dtype, 1);
    tg_value *count =
        formula->mask ? state[TOTAL] : tg_generate_extent(generator, &formula->product.depth);
    tg_value *total = tg_generate_select(
        generator, tg_tile_binary(builder, TG_EQ, count, tg_tile_number(builder, count->dtype, 0)),
        one, state[TOTAL]);

    tg_site *site = tg_side_cross(kernel->batch, kernel->rows, kernel->columns);
    site->values[formula->product.result->id] =
        tg_generate_mul(generator, state[OUTPUT],
                        repeat(builder, tg_generate_div(generator, one, total), site->shape, 0));
    int output_count = formula->results.count - (formula->log_total != NULL);
    for (int i = 0; i < output_count; i++) {
        tg_site_finish_result(site, &formula->results.items[i]);
    }
    if (formula->log_total) {
        site = tg_site_inside(kernel->batch, total->shape);
        tg_site_span(site, kernel->rows.axes, kernel->rows.start, 0, kernel->rows.edge);
        site->values[formula->log_total->id] =
            tg_generate_add(generator, state[MAXIMUM], tg_tile_unary(builder, TG_LOG, total));
        tg_site_finish_result(site, &formula->results.items[output_count]);
    }
}

static void compute_rows(attention kernel, tg_value *start, int64_t count) {
    tg_generator *generator = kernel.generator;
    tg_builder *builder = generator->builder;
    kernel.rows = tg_side_of(generator, kernel.rows.axes, start, count);
    kernel.query_tile = kernel.query_axis == 0
                            ? tg_side_read(kernel.batch, kernel.queries, kernel.rows, kernel.head)
                            : tg_side_read(kernel.batch, kernel.queries, kernel.head, kernel.rows);
    // A finite maximum lets a tile of keys that are all masked with -inf add nothing.
    tg_value *lowest = tg_tile_number(builder, kernel.dtype, -tg_dtype_greatest(kernel.dtype));
    tg_value *state[] = {
        [MAXIMUM] = tg_tile_broadcast(builder, lowest, TG_SHAPE(count)),
        [TOTAL] = tg_generate_zeros(generator, kernel.dtype, TG_SHAPE(count)),
        [OUTPUT] =
            tg_generate_zeros(generator, kernel.dtype, TG_SHAPE(count, kernel.columns.length)),
    };
    attend_all(&kernel, state);
    finish(&kernel, state);
}

// Where the number of queries is unknown it may well be 1, so a processor has a second, low tile.
static void compute_tile(const attention *kernel, tg_value *start) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    if (kernel->query_axis == 0 ||
        tg_size_is_constant(tg_generate_elements(generator, kernel->rows.axes), NULL)) {
        compute_rows(*kernel, start, kernel->rows.length);
        return;
    }
    int64_t few = tg_generate_lanes(generator->target, kernel->dtype);
    tg_op *branch = tg_tile_begin_if(
        builder, tg_tile_binary(builder, TG_LE, tg_generate_extent(generator, kernel->rows.axes),
                                tg_generate_plus(generator, start, few)));
    compute_rows(*kernel, start, few);
    tg_tile_next(builder, branch, NULL, 0);
    compute_rows(*kernel, start, kernel->rows.length);
    tg_tile_end(builder, branch, NULL, 0);
}

void tg_generate_attention(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_product *scores = &formula->scores;
    const tg_axes *depth = &formula->product.depth;
    bool is_swapped = tg_formula_axes_of(generator->arena, formula, scores->a) & tg_axes_set(depth);
    attention kernel = {
        .generator = generator,
        .formula = formula,
        .dtype = formula->product.result->dtype,
        .queries = is_swapped ? scores->b : scores->a,
        .keys = is_swapped ? scores->a : scores->b,
        .batch = tg_site_begin(generator),
        .head = tg_side_of_head(generator, &scores->depth, scores->b->dtype),
        .columns = tg_side_of_head(generator, &formula->columns, formula->product.b->dtype),
        .pages = *depth,
    };
    if (depth->count > 0) {
        tg_axes_append(&kernel.slots, depth->at[--kernel.pages.count]);
    }

    // The rows of a tile must share their keys.
    tg_axes rows =
        tg_axes_among(&formula->rows, ~tg_formula_axes_of(generator->arena, formula, kernel.keys));
    tg_axes batch =
        tg_axes_among(&formula->spanned, ~tg_axes_set(&rows) & ~tg_axes_set(&formula->columns));
    tg_size batch_count = tg_generate_elements(generator, &batch);
    tg_size row_count = tg_generate_elements(generator, &rows);
    kernel.rows.axes = &rows;
    choose_tiles(&kernel, batch_count);
    tg_site_fix(kernel.batch, &batch, tg_generate_grid_axis(generator, batch_count));
    tg_value *tile = tg_generate_grid_axis(
        generator,
        tg_size_ceil_div(row_count, tg_generate_constant(generator, kernel.rows.length)));
    compute_tile(&kernel, tg_generate_times(generator, tile, kernel.rows.length));

    tg_attention_estimate(
        generator,
        tg_size_mul(tg_size_mul(batch_count, row_count), tg_generate_elements(generator, depth)),
        tg_size_add(tg_generate_elements(generator, &scores->depth),
                    tg_generate_elements(generator, &formula->columns)));
}
