// A matmul whose operands are both used once, such as the gradient of a layer's weights.
//
// Packing b ahead would cost a pass through main memory. Instead a program keeps the totals of a
// block of the result, and stages each chunk of the depth in its core's cache while it prefetches
// the next. A deep product with a small result is done in parts, which the graph then adds up.
#include <stdlib.h>

#include "base/integer.h"
#include "kernels/blocking.h"
#include "kernels/depth.h"
#include "kernels/matrix.h"

#define TUNE(name, value) (getenv(#name) ? atoi(getenv(#name)) : (value))
#define BLOCK_ROWS TUNE(MC, 132)
#define BLOCK_COLUMNS TUNE(NC, 128)
#define CHUNK TUNE(KC, 128)

enum {
    LEAST_PART = 2048,
    LEAST_STAGED_COLUMNS = 64, // Fewer do not repay a copy of a.
};

// The rows or the columns of a program's block, and the operand that has them.
typedef struct side {
    const tg_expression *operand;
    const tg_axes *axes;
    int64_t most;
    tg_value *first;
    tg_value *count;
    tg_matrix stage; // [depth, most]. Its memory is NULL if the operand is read where it lies.
    int64_t half; // Of the stage's rows.
} side;

typedef struct staged {
    tg_generator *generator;
    const tg_formula *formula;
    tg_dtype dtype;
    tg_blocking blocking;
    tg_site *batch;
    side rows;
    side columns;
    tg_depth chunk;
    tg_value *end_of_part;
    tg_matrix totals;
} staged;

bool tg_kernels_prefer_staged(tg_size rows, bool is_transposed) {
    return is_transposed ||
           (tg_size_is_constant(rows, NULL) && tg_size_estimate(rows) <= 4 * (int64_t)BLOCK_ROWS);
}

tg_size tg_kernels_staged_parts(tg_size batches, tg_size rows, tg_size columns, tg_size depth) {
    int64_t blocks = tg_size_estimate(batches) * tg_ceil_div(tg_size_estimate(rows), BLOCK_ROWS) *
                     tg_ceil_div(tg_size_estimate(columns), BLOCK_COLUMNS);
    return tg_blocking_count_parts(depth, LEAST_PART, blocks);
}

static bool runs_along(const staged *kernel, const tg_expression *operand, const tg_axes *axes) {
    return tg_formula_is_contiguous(kernel->formula, &operand->place.affine, axes);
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
    return tg_matrix_from(generator, along->stage, tg_generate_times(generator, half, along->half), NULL);
}

// Copies a stretch of the chunk that starts at `first`. It may write a few rows past the stretch.
static void stage(const staged *kernel, const side *along, tg_value *first, const tg_depth *stretch) {
    tg_generator *generator = kernel->generator;
    int64_t length = copied_rows(kernel, along);
    int64_t width = tg_round_up(along->most, tg_generate_lanes(generator->target, kernel->dtype));
    tg_matrix target = stage_of(kernel, along, first);
    tg_depth_step step = tg_depth_begin(generator, stretch, length, NULL);
    tg_site *site = tg_site_inside(kernel->batch, TG_SHAPE(length, width));
    tg_depth_span(site, stretch, &step, length > 1 ? 0 : TG_NO_AXIS,
                  tg_site_edge(generator, &stretch->run, length, TG_EDGE_ZERO));
    tg_site_span(site, along->axes, along->first, 1,
                 width == along->most ? tg_site_edge(generator, along->axes, width, TG_EDGE_ZERO) : TG_EDGE_ZERO);
    tg_value *row = tg_generate_sub(generator, step.position, first);
    tg_matrix_store(generator, tg_matrix_from(generator, target, row, NULL),
                    tg_site_evaluate(site, along->operand));
    tg_depth_end(generator, &step, NULL);
}

static tg_depth stretch_of(const staged *kernel, tg_value *first, tg_value *count, tg_value *limit) {
    tg_depth stretch = kernel->chunk;
    stretch.first = first;
    stretch.end = tg_generate_min(kernel->generator, tg_generate_add(kernel->generator, first, count), limit);
    return stretch;
}

static void prefetch(const staged *kernel, const side *along, const tg_depth *stretch) {
    tg_generator *generator = kernel->generator;
    tg_op *loop = tg_generate_begin_loop(generator, stretch->first, stretch->end, 1, NULL);
    tg_site *site = tg_site_inside(kernel->batch, TG_SCALAR);
    tg_site_fix(site, &kernel->formula->product.depth, tg_tile_loop_index(loop));
    tg_site_fix(site, along->axes, along->first);
    tg_site_prefetch_load(site, along->operand, along->most + TUNE(PX, 0));
    tg_generate_end_loop(generator, loop, NULL);
}

// Each tile of the block copies its share of the next chunk, which the multiplier does not wait
// for, and prefetches what a later tile will copy.
static void stage_ahead(const staged *kernel, const side *along, tg_value *tile, tg_value *tiles) {
    tg_generator *generator = kernel->generator;
    int64_t length = copied_rows(kernel, along);
    tg_value *share = tg_generate_div(generator, tg_generate_plus(generator, tiles, CHUNK / length - 1), tiles);
    share = tg_generate_times(generator, share, length);
    tg_value *next = tg_generate_plus(generator, kernel->chunk.first, CHUNK);
    tg_value *limit = tg_generate_min(generator, tg_generate_plus(generator, next, CHUNK), kernel->end_of_part);
    tg_value *first = tg_generate_add(generator, next, tg_generate_mul(generator, tile, share));
    tg_depth stretch = stretch_of(kernel, first, share, limit);
    tg_op *branch = tg_tile_begin_if(generator->builder, tg_tile_binary(generator->builder, TG_LT, first, limit));
    stage(kernel, along, next, &stretch);
    if (runs_along(kernel, along->operand, along->axes)) {
        stretch = stretch_of(kernel, tg_generate_plus(generator, first, TUNE(PF, 4)), share, kernel->end_of_part);
        prefetch(kernel, along, &stretch);
    }
    tg_tile_end(generator->builder, branch, NULL, 0);
}

static tg_value *multiply_tile(const staged *kernel, tg_value *row, tg_value *column) {
    tg_generator *generator = kernel->generator;
    const tg_blocking *blocking = &kernel->blocking;
    const tg_depth *chunk = &kernel->chunk;
    tg_value *sum =
        tg_generate_zeros(generator, kernel->dtype, TG_SHAPE(blocking->rows, blocking->columns));
    tg_matrix panel = tg_matrix_from(generator, stage_of(kernel, &kernel->columns, chunk->first), NULL, column);
    if (kernel->rows.stage.memory) {
        tg_matrix a = tg_matrix_transpose(tg_matrix_from(generator, stage_of(kernel, &kernel->rows, chunk->first), NULL, row));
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

// Adding whole chunks to the totals keeps long sums accurate.
static void multiply_chunk(const staged *kernel) {
    tg_generator *generator = kernel->generator;
    const tg_blocking *blocking = &kernel->blocking;
    tg_value *tiles = tg_generate_mul(generator, tg_generate_ceil_div(generator, kernel->rows.count, blocking->rows),
        tg_generate_ceil_div(generator, kernel->columns.count, blocking->columns));
    tg_op *panels = tg_generate_begin_loop(generator, NULL, kernel->columns.count,
                                           blocking->columns, tg_tile_index(generator->builder, 0));
    tg_op *rows = tg_generate_begin_loop(generator, NULL, kernel->rows.count, blocking->rows,
                                         tg_tile_loop_carried(panels, 0));
    tg_value *row = tg_tile_loop_index(rows);
    tg_value *column = tg_tile_loop_index(panels);
    tg_value *tile = tg_tile_loop_carried(rows, 0);
    if (kernel->rows.stage.memory) {
        stage_ahead(kernel, &kernel->rows, tile, tiles);
    }
    stage_ahead(kernel, &kernel->columns, tile, tiles);
    tg_value *sum = multiply_tile(kernel, row, column);
    tg_matrix total = tg_matrix_from(generator, kernel->totals, row, column);
    tg_matrix_store(generator, total,
                    tg_generate_add(generator, tg_matrix_load(generator, total, sum->shape), sum));
    tg_generate_end_loop(
        generator, panels,
        tg_generate_end_loop(generator, rows, tg_generate_plus(generator, tile, 1)));
}

static void multiply_part(staged *kernel, tg_value *first, tg_value *end) {
    tg_generator *generator = kernel->generator;
    tg_matrix_store(generator, kernel->totals,
                    tg_generate_zeros(generator, kernel->dtype,
                                      TG_SHAPE(kernel->rows.most, kernel->columns.most)));
    tg_value *length = tg_tile_index(generator->builder, CHUNK);
    kernel->end_of_part = end;
    kernel->chunk.is_whole = false;
    kernel->chunk = stretch_of(kernel, first, length, end);
    if (kernel->rows.stage.memory) {
        stage(kernel, &kernel->rows, first, &kernel->chunk);
    }
    stage(kernel, &kernel->columns, first, &kernel->chunk);

    tg_op *loop = tg_generate_begin_loop(generator, first, end, CHUNK, NULL);
    kernel->chunk = stretch_of(kernel, tg_tile_loop_index(loop), length, end);
    multiply_chunk(kernel);
    tg_generate_end_loop(generator, loop, NULL);
}

static void run_epilogue(const staged *kernel) {
    tg_generator *generator = kernel->generator;
    int64_t width = tg_generate_width(generator, kernel->columns.most);
    tg_op *rows = tg_generate_begin_loop(generator, NULL, kernel->rows.count, 1, NULL);
    tg_op *columns = tg_generate_begin_loop(generator, NULL, kernel->columns.count, width, NULL);
    tg_value *row = tg_tile_loop_index(rows);
    tg_value *column = tg_tile_loop_index(columns);
    tg_site *site = tg_site_inside(kernel->batch, TG_SHAPE(1, width));
    tg_site_fix(site, kernel->rows.axes, tg_generate_add(generator, kernel->rows.first, row));
    tg_site_span(site, kernel->columns.axes,
                 tg_generate_add(generator, kernel->columns.first, column), 1,
                 tg_site_edge(generator, kernel->columns.axes, width, TG_EDGE_ZERO));
    site->values[kernel->formula->product.result->id] = tg_matrix_load(
        generator, tg_matrix_from(generator, kernel->totals, row, column), site->shape);
    tg_site_finish(site);
    tg_generate_end_loop(generator, columns, NULL);
    tg_generate_end_loop(generator, rows, NULL);
}

// Adds a grid axis over blocks of whole tiles, which are about equal and at most `limit` long.
static side take_side(const staged *kernel, const tg_expression *operand, const tg_axes *axes,
                      int64_t tile, int64_t limit) {
    tg_generator *generator = kernel->generator;
    tg_size extent = tg_generate_elements(generator, axes);
    int64_t tiles = tg_ceil_div(limit, tile);
    if (tg_size_is_constant(extent, NULL)) {
        int64_t all = tg_max(1, tg_ceil_div(tg_size_estimate(extent), tile));
        tiles = tg_ceil_div(all, tg_ceil_div(all, tiles));
    }
    side along = {operand, axes, .most = tiles * tile};
    tg_value *block = tg_generate_grid_axis(
        generator, tg_size_ceil_div(extent, tg_generate_constant(generator, along.most)));
    along.first = tg_generate_times(generator, block, along.most);
    along.count = tg_generate_min(
        generator, tg_generate_sub(generator, tg_generate_extent(generator, axes), along.first),
        tg_tile_index(generator->builder, along.most));
    return along;
}

static void give_stage(const staged *kernel, side *along) {
    int64_t lanes = tg_generate_lanes(kernel->generator->target, kernel->dtype);
    along->half = CHUNK + lanes;
    along->stage = tg_matrix_scratch(kernel->generator, kernel->dtype, 2 * along->half, tg_round_up(along->most, lanes));
}

void tg_generate_staged(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    staged kernel = {.generator = generator,
                     .formula = formula,
                     .dtype = formula->product.result->dtype,
                     .batch = tg_site_begin(generator),
                     .chunk = tg_depth_of(generator)};
    kernel.blocking =
        tg_blocking_choose_tile(generator, tg_generate_elements(generator, &kernel.chunk.run));

    tg_size batches = tg_generate_elements(generator, &formula->batch);
    tg_size each = tg_size_div(batches, formula->parts);
    tg_value *part = tg_generate_grid_axis(generator, formula->parts);
    tg_value *number = tg_generate_mul(generator, part, tg_generate_argument(generator, each));
    tg_site_fix(kernel.batch, &formula->batch,
                tg_generate_add(generator, number, tg_generate_grid_axis(generator, each)));
    kernel.rows =
        take_side(&kernel, formula->product.a, &formula->rows, kernel.blocking.rows, BLOCK_ROWS);
    kernel.columns = take_side(&kernel, formula->product.b, &formula->columns,
                               kernel.blocking.columns, BLOCK_COLUMNS);
    kernel.totals =
        tg_matrix_scratch(generator, kernel.dtype, kernel.rows.most, kernel.columns.most);
    give_stage(&kernel, &kernel.columns);
    if (runs_along(&kernel, kernel.rows.operand, kernel.rows.axes) &&
        kernel.columns.most >= LEAST_STAGED_COLUMNS) {
        give_stage(&kernel, &kernel.rows);
    }

    tg_size depth = tg_generate_elements(generator, &formula->product.depth);
    tg_value *bounds[2];
    tg_blocking_take_share(generator, part, formula->parts, depth, CHUNK, bounds);
    multiply_part(&kernel, bounds[0], bounds[1]);
    run_epilogue(&kernel);
    tg_blocking_estimate(generator, each);
}
