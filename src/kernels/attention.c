// Attention that never stores the whole score matrix. A program takes a tile of queries through
// the keys a tile at a time, and rescales its totals whenever a row's maximum grows.
#include <float.h>
#include <math.h>

#include "base/integer.h"
#include "kernels/group_blocking.h"
#include "kernels/site.h"

enum {
    MAX_HEAD = 512,
    MIN_TILE = 24,
    MAX_TILE = 128,
    ROW_MULTIPLE = 6, // The usual height of a microkernel.
    USUAL_TILE = 48,  // For an unknown length.
    STATE_COUNT = 3,
};

// The axes along one side of a tile.
typedef struct side {
    const tg_axes *axes;
    tg_value *start;
    int64_t length;
} side;

typedef struct attention {
    tg_generator *generator;
    tg_site *batch;
    side rows;
    side head;    // Of a query or a key.
    side columns; // Of a value.
    int64_t key_tile;
    tg_dtype dtype; // Of the sums.
    const tg_expression *keys;
    tg_value *queries;
} attention;

// For each row, over the keys so far.
typedef struct running {
    tg_value *maximum;
    tg_value *total;  // Of exp(logit - maximum).
    tg_value *output; // Likewise, of those times the values.
} running;

bool tg_kernels_fit_head(tg_size width) {
    int64_t value = 0;
    return tg_size_is_constant(width, &value) && value > 0 && value <= MAX_HEAD;
}

static int64_t choose_tile(tg_size length, int64_t multiple) {
    int64_t value = 0;
    if (!tg_size_is_constant(length, &value) || value == 0) {
        return tg_round_up(USUAL_TILE, multiple);
    }
    return value <= MAX_TILE
               ? value
               : tg_round_up(tg_ceil_div(value, tg_ceil_div(value, MAX_TILE)), multiple);
}

// Matrix instructions may need it longer, for operands of `dtype`.
static side whole_side(tg_generator *generator, const tg_axes *axes, tg_dtype dtype) {
    tg_size width = tg_generate_elements(generator, axes);
    if (!tg_kernels_fit_head(width)) {
        tg_arena_fail(generator->arena, TG_INTERNAL, "the heads of attention do not fit one tile");
    }
    return (side){
        axes, tg_tile_index(generator->builder, 0),
        tg_round_up(tg_size_estimate(width), tg_group_least_side(generator->target, dtype))};
}

// As tall as leaves a program for every thread.
static int64_t choose_row_tile(const tg_target *target, tg_size batches, tg_size rows) {
    int64_t tile = choose_tile(rows, ROW_MULTIPLE);
    while (tg_size_is_constant(rows, NULL) && tile > MIN_TILE &&
           tg_ceil_div(tg_size_estimate(rows), tile) <
               tg_ceil_div(target->threads, tg_max(1, tg_size_estimate(batches)))) {
        tile = tg_ceil_div(tile, 2);
    }
    return tile;
}

static void choose_tiles(attention *kernel, tg_size batches) {
    tg_generator *generator = kernel->generator;
    const tg_target *target = generator->target;
    tg_product_sizes sizes = {
        .dtype = kernel->keys->dtype,
        .batches = batches,
        .rows = tg_generate_elements(generator, kernel->rows.axes),
        .columns = tg_generate_constant(generator, kernel->columns.length),
        .depth = tg_generate_elements(generator, &generator->formula->product.depth),
    };
    if (tg_target_has_groups(target)) {
        tg_group_block block = tg_group_block_of_attention(target, &sizes);
        kernel->rows.length = block.rows;
        kernel->key_tile = block.depth;
    } else {
        kernel->rows.length = choose_row_tile(target, batches, sizes.rows);
        kernel->key_tile = choose_tile(sizes.depth, 4 * (int64_t)tg_generate_lanes(target, TG_F32));
    }
}

static tg_site *matrix_site(const attention *kernel, side rows, side columns) {
    tg_site *site = tg_site_inside(kernel->batch, TG_SHAPE(rows.length, columns.length));
    tg_site_span(site, rows.axes, rows.start, 0,
                 tg_site_edge(kernel->generator, rows.axes, rows.length, TG_EDGE_ZERO));
    tg_site_span(site, columns.axes, columns.start, 1,
                 tg_site_edge(kernel->generator, columns.axes, columns.length, TG_EDGE_ZERO));
    return site;
}

// Queries or keys, which add nothing to the scores past the end of the head.
static tg_value *read_heads(const attention *kernel, const tg_expression *operand, side rows,
                            side columns) {
    tg_site *site = matrix_site(kernel, rows, columns);
    tg_value *tile = tg_site_evaluate(site, operand);
    bool is_whole =
        tg_size_is(tg_generate_elements(kernel->generator, kernel->head.axes), kernel->head.length);
    return is_whole ? tile : tg_site_mask(site, tile, (tg_scalar){0});
}

static tg_value *along_rows(tg_builder *builder, tg_value *x, tg_shape shape) {
    return tg_tile_broadcast(builder, tg_tile_reshape(builder, x, TG_SHAPE(shape.extents[0], 1)),
                             shape);
}

static tg_value *filled(tg_builder *builder, tg_dtype dtype, double value, tg_shape shape) {
    return tg_tile_broadcast(builder, tg_tile_number(builder, dtype, value), shape);
}

static running attend(const attention *kernel, tg_value *first_key, running before) {
    tg_builder *builder = kernel->generator->builder;
    const tg_formula *formula = kernel->generator->formula;
    side keys = {&formula->product.depth, first_key, kernel->key_tile};

    tg_site *site = matrix_site(kernel, kernel->rows, keys);
    tg_value *key_tile = read_heads(kernel, kernel->keys, kernel->head, keys);
    site->values[formula->scores.result->id] = tg_tile_dot(
        builder, kernel->queries, key_tile, filled(builder, kernel->dtype, 0, site->shape));
    tg_value *logits = tg_site_mask(site, tg_site_evaluate(site, formula->product.a),
                                    (tg_scalar){.real = -INFINITY});

    running after = {.maximum = tg_tile_binary(builder, TG_MAX, before.maximum,
                                               tg_tile_reduce(builder, TG_MAX, logits, 2))};
    tg_value *shrink = tg_tile_unary(
        builder, TG_EXP, tg_tile_binary(builder, TG_SUB, before.maximum, after.maximum));
    tg_value *weights = tg_tile_unary(
        builder, TG_EXP,
        tg_tile_binary(builder, TG_SUB, logits, along_rows(builder, after.maximum, site->shape)));
    after.total = tg_tile_ternary(builder, TG_FMA, before.total, shrink,
                                  tg_tile_reduce(builder, TG_ADD, weights, 2));
    if (formula->weight) {
        weights = tg_site_mask(
            site, tg_tile_binary(builder, TG_MUL, weights, tg_site_evaluate(site, formula->weight)),
            (tg_scalar){0});
    }

    tg_site *value_site = matrix_site(kernel, keys, kernel->columns);
    tg_value *values =
        tg_site_mask(value_site, tg_site_evaluate(value_site, formula->product.b), (tg_scalar){0});
    tg_value *kept = tg_tile_binary(builder, TG_MUL, before.output,
                                    along_rows(builder, shrink, before.output->shape));
    if (tg_target_has_matrix(kernel->generator->target, values->dtype)) {
        weights = tg_tile_cast(builder, weights, values->dtype);
    }
    after.output = tg_tile_dot(builder, weights, values, kept);
    return after;
}

static tg_value *attend_all(const attention *kernel) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    const tg_axes *key_axes = &generator->formula->product.depth;
    tg_dtype dtype = kernel->dtype;
    tg_shape shape = TG_SHAPE(kernel->rows.length, kernel->columns.length);
    tg_shape each_row = TG_SHAPE(kernel->rows.length);
    tg_value *zero = tg_tile_index(builder, 0);
    tg_value *length = tg_generate_extent(generator, key_axes);

    // A finite maximum lets a tile of keys that are all masked with -inf add nothing. With no keys
    // at all the output is an empty sum, not 0 / 0.
    tg_value *is_empty = tg_tile_cast(builder, tg_tile_binary(builder, TG_EQ, length, zero), dtype);
    running state = {filled(builder, dtype, dtype == TG_F64 ? -DBL_MAX : -FLT_MAX, each_row),
                     tg_tile_broadcast(builder, is_empty, each_row),
                     filled(builder, dtype, 0, shape)};
    if (tg_size_is(tg_generate_elements(generator, key_axes), kernel->key_tile)) {
        state = attend(kernel, zero, state);
    } else {
        tg_op *loop = tg_tile_begin_for(
            builder, zero, length, tg_tile_index(builder, kernel->key_tile),
            (tg_value *[]){state.maximum, state.total, state.output}, STATE_COUNT);
        state = attend(kernel, tg_tile_loop_index(loop),
                       (running){tg_tile_loop_carried(loop, 0), tg_tile_loop_carried(loop, 1),
                                 tg_tile_loop_carried(loop, 2)});
        tg_value **last = tg_tile_end(
            builder, loop, (tg_value *[]){state.maximum, state.total, state.output}, STATE_COUNT);
        state = (running){last[0], last[1], last[2]};
    }
    tg_value *inverse =
        tg_tile_binary(builder, TG_DIV, tg_tile_number(builder, dtype, 1), state.total);
    return tg_tile_binary(builder, TG_MUL, state.output, along_rows(builder, inverse, shape));
}

void tg_generate_attention(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_product *scores = &formula->scores;
    bool is_swapped = tg_formula_axes_of(generator->arena, formula, scores->a) &
                      tg_axes_set(&formula->product.depth);
    tg_size length = tg_generate_elements(generator, &formula->product.depth);
    attention kernel = {
        .generator = generator,
        .batch = tg_site_begin(generator),
        .head = whole_side(generator, &scores->depth, scores->b->dtype),
        .columns = whole_side(generator, &formula->columns, formula->product.b->dtype),
        .dtype = formula->product.result->dtype,
        .keys = is_swapped ? scores->a : scores->b,
    };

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
    kernel.rows.start = tg_generate_times(generator, tile, kernel.rows.length);

    kernel.queries =
        read_heads(&kernel, is_swapped ? scores->b : scores->a, kernel.rows, kernel.head);
    tg_site *site = matrix_site(&kernel, kernel.rows, kernel.columns);
    site->values[formula->product.result->id] = attend_all(&kernel);
    tg_site_finish(site);

    tg_size pairs = tg_size_mul(tg_size_mul(batch_count, row_count), length);
    int64_t depth =
        tg_size_estimate(tg_size_add(tg_generate_elements(generator, &scores->depth),
                                     tg_generate_elements(generator, &formula->columns)));
    generator->result.product_flops = tg_size_times(pairs, 2 * depth);
    generator->result.cycles = tg_size_times(pairs, 2 + depth / 16);
}
