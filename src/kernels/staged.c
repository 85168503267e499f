// A matmul whose operands are both used once, such as the gradient of a layer's weights.
//
// Packing b ahead would cost a pass through main memory. Instead a program keeps the totals of a
// block of the result, and stages each chunk of the depth in its core's cache while it prefetches
// the next. A deep product with a small result is done in parts, which the graph then adds up.
#include "base/integer.h"
#include "kernels/blocking.h"
#include "kernels/depth.h"
#include "kernels/epilogue.h"
#include "kernels/ragged.h"

enum {
    CHUNK = 128,
    BLOCK = 256,       // Each side of it. Staging takes a share of the time that falls as it grows.
    LEAST_BLOCK = 128, // Where there are many threads.
    FEW_ROWS = 2 * BLOCK,
    ROWS_AHEAD = 2, // Of the copy, for prefetching, unless a tile copies more.
    LEAST_RUN = 48,
    LEAST_PART = 2048,
    LEAST_STAGED_COLUMNS = 32, // Fewer do not repay a copy of a.
};

// The rows or the columns of a program's block, and the operand that has them.
typedef struct side {
    const tg_expression *operand;
    const tg_axes *axes;
    int64_t most;
    tg_value *first;
    tg_value *count;
    tg_matrix stage; // [depth, most]. Its memory is NULL if the operand is read where it lies.
    int64_t half;    // Of the stage's rows.
} side;

typedef struct staged {
    tg_generator *generator;
    const tg_formula *formula;
    tg_dtype dtype;
    tg_blocking blocking;
    tg_site *batch;
    tg_axes outer_rows; // Each program has one position along these, and a block of the rest.
    tg_axes inner_rows;
    side rows;
    side columns;
    tg_depth chunk;
    tg_value *end_of_part;
    bool is_shallow;     // One chunk is the whole depth, so there are no totals to keep.
    tg_site *next_batch; // What a shallow program that has a whole product prefetches, or NULL.
    tg_matrix totals;
} staged;

bool tg_kernels_prefer_staged(tg_size rows, bool is_transposed) {
    return is_transposed || tg_size_is_at_most(rows, FEW_ROWS);
}

tg_size tg_kernels_staged_parts(tg_size batches, tg_size rows, tg_size columns, tg_size depth) {
    int64_t blocks = tg_size_estimate(batches) * tg_ceil_div(tg_size_estimate(rows), LEAST_BLOCK) *
                     tg_ceil_div(tg_size_estimate(columns), LEAST_BLOCK);
    return tg_blocking_count_parts(depth, LEAST_PART, blocks);
}

static bool runs_along(const staged *kernel, const tg_expression *operand, const tg_axes *axes) {
    return operand->kind == TG_EXPRESSION_LOAD &&
           tg_formula_is_contiguous(kernel->formula, &operand->place.affine, axes);
}

// Squares of vectors can be transposed in registers.
static int64_t copied_rows(const staged *kernel, const side *along) {
    return runs_along(kernel, along->operand, &kernel->chunk.run)
               ? tg_generate_lanes(kernel->generator->target, kernel->dtype)
               : 1;
}

// A stage has room for two chunks, the present one and the next.
static tg_matrix stage_of(const staged *kernel, const side *along, tg_value *first) {
    tg_generator *generator = kernel->generator;
    tg_value *number = tg_generate_div(generator, first, tg_tile_index(generator->builder, CHUNK));
    tg_value *half =
        tg_tile_binary(generator->builder, TG_AND, number, tg_tile_index(generator->builder, 1));
    return tg_matrix_from(generator, along->stage, tg_generate_times(generator, half, along->half),
                          NULL);
}

// Copies a stretch of the chunk that starts at `first`. It may write a few rows past the stretch.
static void stage(const staged *kernel, const side *along, tg_value *first,
                  const tg_depth *stretch) {
    tg_generator *generator = kernel->generator;
    int64_t length = copied_rows(kernel, along);
    int64_t width = tg_round_up(along->most, tg_generate_lanes(generator->target, kernel->dtype));
    tg_matrix target = stage_of(kernel, along, first);
    tg_depth_step step = tg_depth_begin(generator, stretch, length, NULL);
    tg_site *site = tg_site_inside(kernel->batch, TG_SHAPE(length, width));
    tg_depth_span(site, stretch, &step, length > 1 ? 0 : TG_NO_AXIS,
                  tg_site_edge(generator, &stretch->run, length, TG_EDGE_ZERO));
    tg_site_span(site, along->axes, along->first, 1,
                 width == along->most ? tg_site_edge(generator, along->axes, width, TG_EDGE_ZERO)
                                      : TG_EDGE_ZERO);
    tg_value *row = tg_generate_sub(generator, step.position, first);
    tg_matrix_store(
        generator, tg_matrix_from(generator, target, row, NULL),
        tg_tile_cast(generator->builder, tg_site_evaluate(site, along->operand), kernel->dtype));
    tg_depth_end(generator, &step, NULL);
}

static tg_depth stretch_of(const staged *kernel, tg_value *first, tg_value *count,
                           tg_value *limit) {
    tg_depth stretch = kernel->chunk;
    stretch.first = first;
    stretch.end =
        tg_generate_min(kernel->generator, tg_generate_add(kernel->generator, first, count), limit);
    return stretch;
}

// Fetches `count` elements from each of the positions along `axes` from `first` up to `end`.
static void prefetch(const tg_site *outer, const tg_expression *operand, const tg_axes *axes,
                     tg_value *first, tg_value *end, int64_t count) {
    tg_op *loop = tg_generate_begin_loop(outer->generator, first, end, 1, NULL);
    tg_site *site = tg_site_inside(outer, TG_SCALAR);
    tg_site_fix(site, axes, tg_tile_loop_index(loop));
    tg_site_prefetch_load(site, operand, count);
    tg_generate_end_loop(outer->generator, loop, NULL);
}

// What each of so many tiles takes of `count`, in whole units.
static tg_value *share_of(tg_generator *generator, int64_t count, int64_t unit, tg_value *tiles) {
    tg_value *units = tg_generate_plus(generator, tiles, tg_ceil_div(count, unit) - 1);
    return tg_generate_times(generator, tg_generate_div(generator, units, tiles), unit);
}

// A thread's next program is most likely the next product of the batch.
static void prefetch_next_batch(const staged *kernel, const side *along, tg_value *tile,
                                tg_value *tiles) {
    tg_generator *generator = kernel->generator;
    const tg_axes *lines = &kernel->formula->product.depth;
    const tg_axes *run = along->axes;
    if (!runs_along(kernel, along->operand, run)) {
        run = lines;
        lines = along->axes;
    }
    if (runs_along(kernel, along->operand, run)) {
        tg_value *share =
            share_of(generator, tg_size_estimate(tg_generate_elements(generator, lines)), 1, tiles);
        tg_value *first = tg_generate_mul(generator, tile, share);
        tg_value *end = tg_generate_min(generator, tg_generate_add(generator, first, share),
                                        tg_generate_extent(generator, lines));
        prefetch(kernel->next_batch, along->operand, lines, first, end,
                 tg_size_estimate(tg_generate_elements(generator, run)));
    }
}

// Each tile of the block copies its share of the next chunk, which the multiplier does not wait
// for, and prefetches what a later tile will copy.
static void stage_ahead(const staged *kernel, const side *along, tg_value *tile, tg_value *tiles) {
    tg_generator *generator = kernel->generator;
    tg_value *share = share_of(generator, CHUNK, copied_rows(kernel, along), tiles);
    tg_value *next = tg_generate_plus(generator, kernel->chunk.first, CHUNK);
    tg_value *limit =
        tg_generate_min(generator, tg_generate_plus(generator, next, CHUNK), kernel->end_of_part);
    tg_value *first = tg_generate_add(generator, next, tg_generate_mul(generator, tile, share));
    tg_depth stretch = stretch_of(kernel, first, share, limit);
    tg_op *branch = tg_tile_begin_if(generator->builder,
                                     tg_tile_binary(generator->builder, TG_LT, first, limit));
    stage(kernel, along, next, &stretch);
    if (runs_along(kernel, along->operand, along->axes)) {
        tg_value *ahead =
            tg_generate_max(generator, share, tg_tile_index(generator->builder, ROWS_AHEAD));
        stretch = stretch_of(kernel, tg_generate_add(generator, first, ahead), share,
                             kernel->end_of_part);
        tg_site *site = tg_site_inside(kernel->batch, TG_SCALAR);
        tg_site_fix(site, along->axes, along->first);
        prefetch(site, along->operand, &kernel->formula->product.depth, stretch.first, stretch.end,
                 along->most);
    }
    tg_tile_end(generator->builder, branch, NULL, 0);
}

static tg_value *multiply_tile(const staged *kernel, tg_value *row, tg_value *column) {
    tg_generator *generator = kernel->generator;
    const tg_blocking *blocking = &kernel->blocking;
    const tg_depth *chunk = &kernel->chunk;
    tg_value *sum =
        tg_generate_zeros(generator, kernel->dtype, TG_SHAPE(blocking->rows, blocking->columns));
    tg_matrix panel =
        tg_matrix_from(generator, stage_of(kernel, &kernel->columns, chunk->first), NULL, column);
    if (kernel->rows.stage.memory) {
        tg_matrix a = tg_matrix_transpose(
            tg_matrix_from(generator, stage_of(kernel, &kernel->rows, chunk->first), NULL, row));
        return tg_matrix_multiply(generator, a, panel,
                                  tg_generate_sub(generator, chunk->end, chunk->first),
                                  blocking->depth_step, sum);
    }

    tg_depth_step step = tg_depth_begin(generator, chunk, blocking->depth_step, sum);
    tg_site *site = tg_site_inside(kernel->batch, TG_SHAPE(blocking->rows, blocking->depth_step));
    tg_site_span(site, kernel->rows.axes, tg_generate_add(generator, kernel->rows.first, row), 0,
                 tg_site_edge(generator, kernel->rows.axes, blocking->rows, TG_EDGE_REPEAT));
    tg_depth_span(site, chunk, &step, 1, TG_EDGE_NONE);
    tg_value *a = tg_site_evaluate(site, kernel->rows.operand);
    panel = tg_matrix_from(generator, panel,
                           tg_generate_sub(generator, step.position, chunk->first), NULL);
    tg_value *b =
        tg_matrix_load(generator, panel, TG_SHAPE(blocking->depth_step, blocking->columns));
    return tg_depth_end(generator, &step, tg_tile_dot(generator->builder, a, b, step.carried));
}

// The two stages are filled by different halves of the tiles. Together their prefetches would take
// all of the core's buffers for misses, and the copies would wait for main memory after all.
static void work_ahead(const staged *kernel, tg_value *tile, tg_value *tiles) {
    tg_generator *generator = kernel->generator;
    if (kernel->next_batch) {
        prefetch_next_batch(kernel, &kernel->rows, tile, tiles);
        prefetch_next_batch(kernel, &kernel->columns, tile, tiles);
    }
    if (kernel->is_shallow) {
        return;
    }
    tg_value *half = tg_generate_ceil_div(generator, tiles, 2);
    if (kernel->rows.stage.memory) {
        stage_ahead(kernel, &kernel->rows, tile, half);
    }
    tg_value *later = tg_generate_sub(generator, tile, tg_generate_sub(generator, tiles, half));
    tg_op *branch = tg_tile_begin_if(
        generator->builder,
        tg_tile_binary(generator->builder, TG_LE, tg_tile_index(generator->builder, 0), later));
    stage_ahead(kernel, &kernel->columns, later, half);
    tg_tile_end(generator->builder, branch, NULL, 0);
}

static tg_value *is_last_chunk(const staged *kernel) {
    tg_builder *builder = kernel->generator->builder;
    return kernel->is_shallow
               ? tg_tile_number(builder, TG_BOOL, 1)
               : tg_tile_binary(builder, TG_LE, kernel->end_of_part, kernel->chunk.end);
}

// Adding whole chunks to the totals keeps long sums accurate.
static void compute_tile(const staged *kernel, tg_value *row, tg_value *column) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    tg_product_tile tile = {kernel->batch, kernel->rows.axes,
                            TG_SHAPE(kernel->blocking.rows, kernel->blocking.columns),
                            tg_generate_add(generator, kernel->rows.first, row),
                            tg_generate_add(generator, kernel->columns.first, column)};
    tg_value *is_last = is_last_chunk(kernel);
    tg_op *branch = tg_tile_begin_if(builder, is_last);
    tg_epilogue_prefetch(&tile);
    tg_tile_end(builder, branch, NULL, 0);

    tg_value *sum = multiply_tile(kernel, row, column);
    tg_matrix total = kernel->totals;
    if (!kernel->is_shallow) {
        total = tg_matrix_from(generator, total, row, column);
        sum = tg_generate_add(generator, tg_matrix_load(generator, total, tile.shape), sum);
    }
    tg_matrix_store(generator, total, sum);

    branch = tg_tile_begin_if(builder, is_last);
    tg_epilogue_run(&tile, total);
    tg_tile_end(builder, branch, NULL, 0);
}

// Going down a panel keeps it in the nearest cache. But the last chunk goes along the rows, as the
// epilogue's memory does.
static void multiply_chunk(const staged *kernel) {
    tg_generator *generator = kernel->generator;
    const tg_blocking *blocking = &kernel->blocking;
    tg_value *down = tg_generate_ceil_div(generator, kernel->rows.count, blocking->rows);
    tg_value *across = tg_generate_ceil_div(generator, kernel->columns.count, blocking->columns);
    tg_value *tiles = tg_generate_mul(generator, down, across);
    tg_value *is_last = is_last_chunk(kernel);
    tg_value *inner_count = tg_tile_ternary(generator->builder, TG_SELECT, is_last, across, down);
    tg_op *loop = tg_generate_begin_loop(generator, NULL, tiles, 1, NULL);
    tg_value *tile = tg_tile_loop_index(loop);
    tg_value *outer = tg_generate_div(generator, tile, inner_count);
    tg_value *inner =
        tg_generate_sub(generator, tile, tg_generate_mul(generator, outer, inner_count));
    tg_value *row = tg_tile_ternary(generator->builder, TG_SELECT, is_last, outer, inner);
    tg_value *panel = tg_tile_ternary(generator->builder, TG_SELECT, is_last, inner, outer);
    work_ahead(kernel, tile, tiles);
    compute_tile(kernel, tg_generate_times(generator, row, blocking->rows),
                 tg_generate_times(generator, panel, blocking->columns));
    tg_generate_end_loop(generator, loop, NULL);
}

static void stage_first_chunk(const staged *kernel) {
    if (kernel->rows.stage.memory) {
        stage(kernel, &kernel->rows, kernel->chunk.first, &kernel->chunk);
    }
    stage(kernel, &kernel->columns, kernel->chunk.first, &kernel->chunk);
}

// Even an empty part has a chunk, whose epilogue stores its zeros.
static void multiply_part(staged *kernel, tg_value *first, tg_value *end) {
    tg_generator *generator = kernel->generator;
    tg_value *length = tg_tile_index(generator->builder, CHUNK);
    kernel->end_of_part = end;
    kernel->chunk.is_whole = false;
    kernel->chunk = stretch_of(kernel, first, length, end);
    stage_first_chunk(kernel);
    kernel->totals =
        tg_matrix_scratch(generator, kernel->dtype, kernel->rows.most, kernel->columns.most);
    tg_matrix_store(generator, kernel->totals,
                    tg_generate_zeros(generator, kernel->dtype,
                                      TG_SHAPE(kernel->rows.most, kernel->columns.most)));

    tg_value *upper = tg_generate_max(generator, end, tg_generate_plus(generator, first, 1));
    tg_op *loop = tg_generate_begin_loop(generator, first, upper, CHUNK, NULL);
    kernel->chunk = stretch_of(kernel, tg_tile_loop_index(loop), length, end);
    multiply_chunk(kernel);
    tg_generate_end_loop(generator, loop, NULL);
}

// About equal blocks of whole tiles, each at most about `limit` long.
static int64_t block_length(tg_size extent, int64_t tile, int64_t limit) {
    int64_t tiles = tg_ceil_div(limit, tile);
    int64_t all = tg_max(1, tg_ceil_div(tg_size_estimate(extent), tile));
    return tile *
           (tg_size_is_constant(extent, NULL) ? tg_ceil_div(all, tg_ceil_div(all, tiles)) : tiles);
}

// The largest blocks that keep the threads evenly busy. They do not change the order of any sum.
static void choose_blocks(staged *kernel) {
    tg_generator *generator = kernel->generator;
    side *sides[] = {&kernel->rows, &kernel->columns};
    int64_t tiles[] = {kernel->blocking.rows, kernel->blocking.columns};
    int64_t threads = tg_target_code_threads(generator->target);
    for (int halved = 0; halved <= 2; halved++) {
        int64_t programs =
            tg_size_estimate(tg_size_mul(tg_generate_elements(generator, &kernel->formula->batch),
                                         tg_generate_elements(generator, &kernel->outer_rows)));
        for (int i = 0; i < 2; i++) {
            tg_size extent = tg_generate_elements(generator, sides[i]->axes);
            sides[i]->most = block_length(extent, tiles[i], i < halved ? LEAST_BLOCK : BLOCK);
            programs *= tg_ceil_div(tg_size_estimate(extent), sides[i]->most);
        }
        if (programs % threads == 0 || programs >= 8 * threads) {
            return;
        }
    }
}

// Adds a grid axis over the side's blocks. Gives whether there is only one.
static bool take_block(tg_generator *generator, side *along) {
    tg_size blocks = tg_size_ceil_div(tg_generate_elements(generator, along->axes),
                                      tg_generate_constant(generator, along->most));
    along->first =
        tg_generate_times(generator, tg_generate_grid_axis(generator, blocks), along->most);
    along->count = tg_generate_min(
        generator,
        tg_generate_sub(generator, tg_generate_extent(generator, along->axes), along->first),
        tg_tile_index(generator->builder, along->most));
    return tg_size_is(blocks, 1);
}

static void give_stage(const staged *kernel, side *along) {
    int64_t lanes = tg_generate_lanes(kernel->generator->target, kernel->dtype);
    along->half = CHUNK + lanes;
    along->stage = tg_matrix_scratch(kernel->generator, kernel->dtype, 2 * along->half,
                                     tg_round_up(along->most, lanes));
}

// The rows of a filter's gradient are several runs of a's memory. To be staged, a block must lie in
// one of them.
static void split_rows(staged *kernel) {
    const tg_axes *rows = &kernel->formula->rows;
    kernel->inner_rows = *rows;
    for (int first = 0; first < rows->count; first++) {
        tg_axes inner = tg_axes_among(rows, ~tg_axes_set(&kernel->outer_rows));
        if (runs_along(kernel, kernel->rows.operand, &inner) &&
            tg_size_estimate(tg_generate_elements(kernel->generator, &inner)) >= LEAST_RUN) {
            kernel->inner_rows = inner;
            return;
        }
        tg_axes_append(&kernel->outer_rows, rows->at[first]);
    }
    kernel->outer_rows.count = 0;
}

static void give_stages(staged *kernel) {
    give_stage(kernel, &kernel->columns);
    if (runs_along(kernel, kernel->rows.operand, kernel->rows.axes) && !kernel->next_batch &&
        kernel->columns.most >= LEAST_STAGED_COLUMNS) {
        give_stage(kernel, &kernel->rows);
    }
}

static void multiply_ragged_rows(staged *kernel) {
    tg_generator *generator = kernel->generator;
    tg_value *number =
        tg_generate_grid_axis(generator, tg_ragged_count_blocks(generator, kernel->rows.most));
    take_block(generator, &kernel->columns);
    tg_ragged_share share =
        tg_ragged_begin_block(kernel->batch, number, kernel->rows.most, kernel->blocking.rows);
    kernel->rows.first = share.rows.first;
    kernel->rows.count = tg_generate_sub(generator, share.rows.end, share.rows.first);
    give_stages(kernel);
    multiply_part(kernel, share.depth.first, share.depth.end);
    tg_tile_end(generator->builder, share.branch, NULL, 0);
}

static void multiply_batch(staged *kernel, tg_size each) {
    tg_generator *generator = kernel->generator;
    const tg_formula *formula = kernel->formula;
    tg_value *part = tg_generate_grid_axis(generator, formula->parts);
    tg_value *number = tg_generate_mul(generator, part, tg_generate_argument(generator, each));
    number = tg_generate_add(generator, number, tg_generate_grid_axis(generator, each));
    tg_site_fix(kernel->batch, &formula->batch, number);
    tg_site_fix(
        kernel->batch, &kernel->outer_rows,
        tg_generate_grid_axis(generator, tg_generate_elements(generator, &kernel->outer_rows)));
    bool is_whole = take_block(generator, &kernel->rows) && kernel->outer_rows.count == 0;
    is_whole &= take_block(generator, &kernel->columns);
    if (kernel->is_shallow && is_whole && formula->batch.count > 0) {
        kernel->next_batch = tg_site_begin(generator);
        tg_site_fix(kernel->next_batch, &formula->batch, tg_generate_plus(generator, number, 1));
    }
    give_stages(kernel);

    if (kernel->is_shallow) {
        kernel->totals = tg_matrix_scratch(generator, kernel->dtype, kernel->blocking.rows,
                                           kernel->blocking.columns);
        stage_first_chunk(kernel);
        multiply_chunk(kernel);
        return;
    }
    tg_size depth = tg_generate_elements(generator, &formula->product.depth);
    tg_block share = formula->ragged.sizes
                         ? tg_ragged_depth_of(generator, number)
                         : tg_blocking_take_share(generator, part, formula->parts, depth, CHUNK);
    multiply_part(kernel, share.first, share.end);
}

void tg_generate_staged(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_ragged *ragged = &formula->ragged;
    tg_size depth = tg_generate_elements(generator, &formula->product.depth);
    staged kernel = {
        .generator = generator,
        .formula = formula,
        .dtype = formula->product.result->dtype,
        .batch = tg_site_begin(generator),
        .rows = {.operand = formula->product.a, .axes = &kernel.inner_rows},
        .columns = {.operand = formula->product.b, .axes = &formula->columns},
        .chunk = tg_depth_of(generator),
        .is_shallow =
            !ragged->sizes && tg_size_is_constant(depth, NULL) && tg_size_estimate(depth) <= CHUNK,
    };
    kernel.blocking = tg_blocking_choose_tile(
        generator, ragged->cuts_depth ? tg_generate_constant(generator, 1)
                                      : tg_generate_elements(generator, &kernel.chunk.run));
    split_rows(&kernel);
    choose_blocks(&kernel);

    tg_size each = tg_size_div(tg_generate_elements(generator, &formula->batch), formula->parts);
    if (ragged->sizes && !ragged->cuts_depth) {
        multiply_ragged_rows(&kernel);
    } else {
        multiply_batch(&kernel, each);
    }
    tg_blocking_estimate(generator, each);
}
