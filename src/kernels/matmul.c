// Matrix multiplication and convolution, with any epilogue.
//
// The first operand is read where it lies, through any strides. Its depth is a run of even steps
// inside a loop over taps, so a convolution is this kernel on a view of sliding windows, and needs
// no im2col buffer. kernels/blocking.h explains the order of the work.
#include "kernels/blocking.h"
#include "kernels/depth.h"
#include "kernels/epilogue.h"

typedef struct matmul {
    tg_generator *generator;
    tg_builder *builder;
    const tg_formula *formula;
    tg_dtype dtype;
    tg_blocking blocking;

    // Of the present program.
    tg_site *batch;
    tg_value *batch_number;
    tg_value *first_panel;
    tg_value *first_row; // Of the block.
    tg_value *end_row;
    tg_matrix sums; // Scratch, where a tile's sums go when they leave the registers.

    // Of the present chunk.
    tg_depth chunk;
    tg_value *ahead_step; // The elements of b to prefetch for each step of the depth, or NULL.

    // Of the present tile.
    tg_value *panel; // A ref of [depth, columns].
    tg_product_tile tile;
} matmul;

static tg_value *view_panel(const matmul *kernel, tg_value *number) {
    tg_generator *generator = kernel->generator;
    const tg_formula *formula = kernel->formula;
    const tg_place *place = &formula->product.b->place;
    tg_value *depth = tg_generate_extent(generator, &formula->product.depth);
    tg_value *width = tg_tile_index(kernel->builder, kernel->blocking.columns);
    tg_value *row_stride =
        formula->panel_width ? width : tg_generate_extent(generator, &formula->columns);
    tg_value *panel_stride =
        formula->panel_width ? tg_generate_mul(generator, depth, width) : width;
    tg_value *batch_stride =
        tg_generate_mul(generator, tg_generate_mul(generator, depth, width),
                        tg_generate_argument(generator, kernel->blocking.panels));
    tg_value *offset =
        tg_generate_add(generator, tg_generate_argument(generator, place->affine.offset),
                        tg_generate_mul(generator, kernel->batch_number, batch_stride));
    offset = tg_generate_add(generator, offset, tg_generate_mul(generator, number, panel_stride));
    return tg_tile_view_strided(kernel->builder,
                                tg_generate_buffer(generator, place, kernel->dtype, false), offset,
                                2, (tg_value *[]){depth, width},
                                (tg_value *[]){row_stride, tg_tile_index(kernel->builder, 1)});
}

// The window of `ref` that starts at `row`, which is known to be inside it.
static tg_access rows_from(const matmul *kernel, tg_value *ref, tg_value *row) {
    tg_access access = tg_tile_window(kernel->builder, ref,
                                      (tg_value *[]){row, tg_tile_index(kernel->builder, 0)});
    access.trusted = 3;
    return access;
}

// Each tile of the block fetches its share of the next chunk, a little with every step.
static void prefetch(const matmul *kernel, tg_value *row, tg_value *depth) {
    tg_generator *generator = kernel->generator;
    tg_value *tile = tg_generate_div(kernel->generator,
                                     tg_generate_sub(kernel->generator, row, kernel->first_row),
                                     tg_tile_index(kernel->builder, kernel->blocking.rows));
    tg_value *length = tg_generate_sub(kernel->generator, kernel->chunk.end, kernel->chunk.first);
    tg_value *steps =
        tg_generate_add(generator, tg_generate_mul(generator, tile, length),
                        tg_generate_sub(kernel->generator, depth, kernel->chunk.first));
    tg_value *position = tg_generate_mul(generator, steps, kernel->ahead_step);
    tg_tile_prefetch(kernel->builder, kernel->panel, (tg_value *[]){kernel->chunk.end, position});
}

// A stretch is a row's share of the depth, and fetches all of one row of the next tile.
static void prefetch_row(const matmul *kernel, tg_value *row, tg_value *steps) {
    tg_generator *generator = kernel->generator;
    int64_t rows = kernel->blocking.rows;
    tg_site *site = tg_site_inside(kernel->batch, TG_SCALAR);
    tg_site_fix(site, &kernel->formula->rows, row);
    tg_site_fix(site, &kernel->chunk.run, tg_generate_times(generator, steps, rows));
    tg_site_prefetch_load(site, kernel->formula->product.a, rows * kernel->blocking.depth_step);
}

// `coming` is a row of a to fetch on the way, or NULL.
static tg_value *multiply_stretch(const matmul *kernel, const tg_depth *stretch, tg_value *row,
                                  tg_value *coming, tg_value *sum) {
    tg_generator *generator = kernel->generator;
    int64_t rows = sum->shape.extents[0];
    int64_t length = kernel->blocking.depth_step;
    tg_depth_step step = tg_depth_begin(generator, stretch, length, sum);
    if (kernel->ahead_step && rows == kernel->blocking.rows) {
        prefetch(kernel, row, step.position);
    }
    if (coming) {
        prefetch_row(kernel, coming, tg_generate_sub(generator, step.position, stretch->first));
    }

    tg_site *site = tg_site_inside(kernel->batch, TG_SHAPE(rows, length));
    tg_site_span(site, &kernel->formula->rows, row, 0,
                 tg_site_edge(generator, &kernel->formula->rows, rows, TG_EDGE_REPEAT));
    tg_depth_span(site, stretch, &step, 1, TG_EDGE_NONE);
    tg_value *a = tg_site_evaluate(site, kernel->formula->product.a);
    tg_value *b = tg_tile_load(kernel->builder, rows_from(kernel, kernel->panel, step.position),
                               TG_SHAPE(length, kernel->blocking.columns));
    return tg_depth_end(generator, &step, tg_tile_dot(kernel->builder, a, b, step.carried));
}

static bool goes_in_stretches(const matmul *kernel) {
    return !kernel->blocking.is_chunked && kernel->chunk.taps.count == 0;
}

// A core can wait for only so many lines, and would stall on a whole tile's. So the depth goes in
// a stretch for each row, whose lines are fetched meanwhile.
static tg_value *multiply_chunk(const matmul *kernel, tg_value *row, tg_value *sum) {
    tg_generator *generator = kernel->generator;
    int64_t rows = sum->shape.extents[0];
    if (!goes_in_stretches(kernel) || rows == 1) {
        return multiply_stretch(kernel, &kernel->chunk, row, NULL, sum);
    }
    int64_t step = kernel->blocking.depth_step;
    tg_value *length = tg_generate_times(
        generator, tg_generate_ceil_div(generator, kernel->chunk.end, rows * step), step);
    tg_op *loop =
        tg_generate_begin_loop(generator, NULL, tg_tile_index(kernel->builder, rows), 1, sum);
    tg_epilogue_prefetch_row(&kernel->tile, tg_tile_loop_index(loop));
    tg_depth stretch = kernel->chunk;
    stretch.is_whole = false;
    stretch.first = tg_generate_mul(generator, tg_tile_loop_index(loop), length);
    stretch.end = tg_generate_add(generator, stretch.first, length);
    tg_value *coming = tg_generate_add(generator, tg_generate_plus(generator, row, rows),
                                       tg_tile_loop_index(loop));
    sum = multiply_stretch(kernel, &stretch, row, kernel->blocking.streams_rows ? coming : NULL,
                           tg_tile_loop_carried(loop, 0));
    return tg_generate_end_loop(generator, loop, sum);
}

// Leaves the chunk's sums for `rows` rows from `row` on in the scratch, from `slot` on.
static void multiply_rows(const matmul *kernel, tg_value *row, int64_t rows, tg_value *slot) {
    tg_generator *generator = kernel->generator;
    tg_value *zeros =
        tg_generate_zeros(generator, kernel->dtype, TG_SHAPE(rows, kernel->blocking.columns));
    tg_matrix_store(generator, tg_matrix_from(generator, kernel->sums, slot, NULL),
                    multiply_chunk(kernel, row, zeros));
}

static void multiply_tile(const matmul *kernel, tg_value *row) {
    tg_builder *builder = kernel->builder;
    tg_value *zero = tg_tile_index(builder, 0);
    if (!kernel->blocking.may_have_few_rows) {
        multiply_rows(kernel, row, kernel->blocking.rows, zero);
        return;
    }
    tg_value *left = tg_generate_sub(kernel->generator, kernel->end_row, row);
    tg_op *branch =
        tg_tile_begin_if(builder, tg_tile_binary(builder, TG_LT, left, tg_tile_index(builder, 3)));
    tg_op *loop = tg_generate_begin_loop(kernel->generator, NULL, left, 1, NULL);
    multiply_rows(kernel, tg_generate_add(kernel->generator, row, tg_tile_loop_index(loop)), 1,
                  tg_tile_loop_index(loop));
    tg_generate_end_loop(kernel->generator, loop, NULL);
    tg_tile_next(builder, branch, NULL, 0);
    multiply_rows(kernel, row, kernel->blocking.rows, zero);
    tg_tile_end(builder, branch, NULL, 0);
}

// The sums of a chunk join those of the chunks before it, which also keeps long sums accurate.
static void finish_chunk(const matmul *kernel, const tg_product_tile *tile, tg_value *totals) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = kernel->builder;
    tg_access total =
        rows_from(kernel, totals, tg_generate_sub(generator, tile->row, kernel->first_row));
    tg_access earlier = total;
    earlier.mask = tg_tile_binary(builder, TG_LT, tg_tile_index(builder, 0), kernel->chunk.first);
    total.value = tg_generate_add(generator, tg_matrix_load(generator, kernel->sums, tile->shape),
                                  tg_tile_load(builder, earlier, tile->shape));
    tg_tile_store(builder, total);
    tg_value *depth = tg_generate_extent(generator, &kernel->formula->product.depth);
    tg_op *branch =
        tg_tile_begin_if(builder, tg_tile_binary(builder, TG_LE, depth, kernel->chunk.end));
    tg_matrix whole = {totals, tg_tile_index(builder, 0), {tile->shape.extents[1], 1}};
    tg_epilogue_run(tile, tg_matrix_from(generator, whole, total.indices[0], NULL));
    tg_tile_end(builder, branch, NULL, 0);
}

static void multiply_block(matmul *kernel, tg_value *totals) {
    tg_generator *generator = kernel->generator;
    tg_op *tiles = tg_generate_begin_loop(generator, kernel->first_row, kernel->end_row,
                                          kernel->blocking.rows, NULL);
    tg_value *end_panel =
        tg_generate_add(generator, kernel->first_panel,
                        tg_generate_argument(generator, kernel->blocking.panels_each));
    tg_op *panels = tg_generate_begin_loop(generator, kernel->first_panel, end_panel, 1, NULL);
    tg_value *panel = tg_tile_loop_index(panels);
    kernel->tile = (tg_product_tile){kernel->batch, &kernel->formula->rows,
                                     TG_SHAPE(kernel->blocking.rows, kernel->blocking.columns),
                                     tg_tile_loop_index(tiles),
                                     tg_generate_times(generator, panel, kernel->blocking.columns)};
    kernel->panel = view_panel(kernel, panel);
    if (!totals && !goes_in_stretches(kernel)) {
        tg_epilogue_prefetch(&kernel->tile);
    }
    multiply_tile(kernel, kernel->tile.row);
    if (totals) {
        finish_chunk(kernel, &kernel->tile, totals);
    } else {
        tg_epilogue_run(&kernel->tile, kernel->sums);
    }
    tg_generate_end_loop(generator, panels, NULL);
    tg_generate_end_loop(generator, tiles, NULL);
}

static void multiply_panel(matmul *kernel) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = kernel->builder;
    const tg_blocking *blocking = &kernel->blocking;
    tg_value *depth = tg_generate_extent(generator, &kernel->formula->product.depth);
    kernel->sums = tg_matrix_scratch(generator, kernel->dtype, blocking->rows, blocking->columns);
    if (!blocking->is_chunked) {
        multiply_block(kernel, NULL);
        return;
    }
    tg_value *totals = tg_tile_scratch(
        builder, kernel->dtype, TG_SHAPE(TG_MAX_BLOCK_TILES * blocking->rows, blocking->columns));
    tg_value *chunk = tg_generate_argument(generator, blocking->chunk);
    tg_op *loop = tg_tile_begin_for(builder, kernel->chunk.first,
                                    tg_generate_max(generator, depth, tg_tile_index(builder, 1)),
                                    chunk, NULL, 0);
    kernel->chunk.is_whole = false;
    kernel->chunk.first = tg_tile_loop_index(loop);
    kernel->chunk.end =
        tg_generate_min(generator, tg_generate_add(generator, kernel->chunk.first, chunk), depth);
    multiply_block(kernel, totals);
    tg_generate_end_loop(generator, loop, NULL);
}

void tg_generate_matmul(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    matmul kernel = {.generator = generator,
                     .builder = generator->builder,
                     .formula = formula,
                     .dtype = formula->product.result->dtype,
                     .chunk = tg_depth_of(generator)};
    kernel.blocking =
        tg_blocking_choose(generator, tg_generate_elements(generator, &kernel.chunk.run));
    const tg_blocking *blocking = &kernel.blocking;

    tg_size batches = tg_generate_elements(generator, &formula->batch);
    kernel.batch_number = tg_generate_grid_axis(generator, batches);
    tg_value *block = tg_generate_grid_axis(generator, blocking->blocks);
    tg_value *group =
        tg_generate_grid_axis(generator, tg_size_div(blocking->panels, blocking->panels_each));
    kernel.first_panel =
        tg_generate_mul(generator, group, tg_generate_argument(generator, blocking->panels_each));
    kernel.ahead_step =
        blocking->ahead_step ? tg_generate_argument(generator, blocking->ahead_step) : NULL;
    kernel.batch = tg_site_begin(generator);
    tg_site_fix(kernel.batch, &formula->batch, kernel.batch_number);

    tg_block share =
        tg_blocking_take_share(generator, block, blocking->blocks,
                               tg_generate_elements(generator, &formula->rows), blocking->rows);
    kernel.first_row = share.first;
    kernel.end_row = share.end;
    multiply_panel(&kernel);
    tg_blocking_estimate(generator, batches);
}
