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

static void stage(const staged *kernel, const side *along) {
    tg_generator *generator = kernel->generator;
    int64_t lanes = tg_generate_lanes(generator->target, kernel->dtype);
    // Squares of vectors can be transposed in registers.
    int64_t length = runs_along(kernel, along->operand, &kernel->chunk.run) ? lanes : 1;
    int64_t width = tg_round_up(along->most, lanes);
    tg_depth_step step = tg_depth_begin(generator, &kernel->chunk, length, NULL);
    tg_site *site = tg_site_inside(kernel->batch, TG_SHAPE(length, width));
    tg_depth_span(site, &kernel->chunk, &step, length > 1 ? 0 : TG_NO_AXIS,
                  tg_site_edge(generator, &kernel->chunk.run, length, TG_EDGE_ZERO));
    tg_site_span(site, along->axes, along->first, 1,
                 along == &kernel->columns
                     ? tg_site_edge(generator, along->axes, width, TG_EDGE_ZERO)
                     : TG_EDGE_ZERO);
    tg_value *row = tg_generate_sub(generator, step.position, kernel->chunk.first);
    tg_matrix_store(generator, tg_matrix_from(generator, along->stage, row, NULL),
                    tg_site_evaluate(site, along->operand));
    tg_depth_end(generator, &step, NULL);
}

// Each tile of the block fetches its share of the next chunk.
static void prefetch(const staged *kernel, tg_value *tile, tg_value *share, tg_value *end) {
    tg_generator *generator = kernel->generator;
    tg_value *first =
        tg_generate_add(generator, kernel->chunk.end, tg_generate_mul(generator, tile, share));
    tg_op *loop = tg_generate_begin_loop(
        generator, first, tg_generate_min(generator, tg_generate_add(generator, first, share), end),
        1, NULL);
    const side *sides[] = {&kernel->rows, &kernel->columns};
    for (int i = 0; i < 2; i++) {
        if (runs_along(kernel, sides[i]->operand, sides[i]->axes)) {
            tg_site *site = tg_site_inside(kernel->batch, TG_SCALAR);
            tg_site_fix(site, &kernel->formula->product.depth, tg_tile_loop_index(loop));
            tg_site_fix(site, sides[i]->axes, sides[i]->first);
            tg_site_prefetch_load(site, sides[i]->operand, sides[i]->most);
        }
    }
    tg_generate_end_loop(generator, loop, NULL);
}

static tg_value *multiply_tile(const staged *kernel, tg_value *row, tg_value *column) {
    tg_generator *generator = kernel->generator;
    const tg_blocking *blocking = &kernel->blocking;
    const tg_depth *chunk = &kernel->chunk;
    tg_value *sum =
        tg_generate_zeros(generator, kernel->dtype, TG_SHAPE(blocking->rows, blocking->columns));
    tg_matrix panel = tg_matrix_from(generator, kernel->columns.stage, NULL, column);
    if (kernel->rows.stage.memory) {
        tg_matrix a = tg_matrix_transpose(tg_matrix_from(generator, kernel->rows.stage, NULL, row));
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
static void multiply_chunk(const staged *kernel, tg_value *end_of_part) {
    tg_generator *generator = kernel->generator;
    const tg_blocking *blocking = &kernel->blocking;
    int64_t tiles = kernel->rows.most / blocking->rows * kernel->columns.most / blocking->columns;
    tg_value *share = tg_tile_index(generator->builder, tg_ceil_div(CHUNK, tiles));
    tg_value *end_of_next = tg_generate_min(
        generator, tg_generate_plus(generator, kernel->chunk.end, TUNE(PF, CHUNK)), end_of_part);

    tg_op *panels = tg_generate_begin_loop(generator, NULL, kernel->columns.count,
                                           blocking->columns, tg_tile_index(generator->builder, 0));
    tg_op *rows = tg_generate_begin_loop(generator, NULL, kernel->rows.count, blocking->rows,
                                         tg_tile_loop_carried(panels, 0));
    tg_value *row = tg_tile_loop_index(rows);
    tg_value *column = tg_tile_loop_index(panels);
    tg_value *tile = tg_tile_loop_carried(rows, 0);
    prefetch(kernel, tile, share, end_of_next);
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
    tg_op *loop = tg_generate_begin_loop(generator, first, end, CHUNK, NULL);
    kernel->chunk.is_whole = false;
    kernel->chunk.first = tg_tile_loop_index(loop);
    kernel->chunk.end =
        tg_generate_min(generator, tg_generate_plus(generator, kernel->chunk.first, CHUNK), end);
    if (kernel->rows.stage.memory) {
        stage(kernel, &kernel->rows);
    }
    stage(kernel, &kernel->columns);
    multiply_chunk(kernel, end);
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
    along->stage = tg_matrix_scratch(kernel->generator, kernel->dtype, CHUNK + lanes,
                                     tg_round_up(along->most, lanes));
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
