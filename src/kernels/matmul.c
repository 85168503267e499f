// Matrix multiplication and convolution, with any epilogue.
//
// The first operand is read where it lies, through any strides. Its depth is a run of even steps
// inside a loop over taps, so a convolution is this kernel on a view of sliding windows, and needs
// no im2col buffer. kernels/blocking.h explains the order of the work.
#include "kernels/blocking.h"
#include "kernels/site.h"

typedef struct matmul {
    tg_generator *generator;
    tg_builder *builder;
    const tg_formula *formula;
    tg_dtype dtype;
    tg_axes taps;
    tg_axes run;
    tg_blocking blocking;

    // Of the present program.
    tg_site *batch;
    tg_value *batch_number;
    tg_value *first_panel;
    tg_value *first_row; // Of the block.
    tg_value *end_row;
    tg_value *sums; // Scratch, where a tile's sums go when they leave the registers.

    // Of the present chunk.
    tg_value *first_depth;
    tg_value *end_depth;
    tg_value *ahead_step; // The elements of b to prefetch for each step of the depth, or NULL.

    // Of the present tile.
    tg_value *column;
    tg_value *panel; // A ref of [depth, columns].
} matmul;

static tg_value *subtract(const matmul *kernel, tg_value *a, tg_value *b) {
    return tg_tile_binary(kernel->builder, TG_SUB, a, b);
}

static tg_value *divide(const matmul *kernel, tg_value *a, tg_value *b) {
    return tg_tile_binary(kernel->builder, TG_DIV, a, b);
}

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
    tg_value *tile = divide(kernel, subtract(kernel, row, kernel->first_row),
                            tg_tile_index(kernel->builder, kernel->blocking.rows));
    tg_value *length = subtract(kernel, kernel->end_depth, kernel->first_depth);
    tg_value *steps = tg_generate_add(generator, tg_generate_mul(generator, tile, length),
                                      subtract(kernel, depth, kernel->first_depth));
    tg_value *position = tg_generate_mul(generator, steps, kernel->ahead_step);
    tg_tile_prefetch(kernel->builder, kernel->panel, (tg_value *[]){kernel->end_depth, position});
}

// Adds the products of one tap, as far as it lies in the chunk.
static tg_value *multiply_run(const matmul *kernel, tg_value *row, tg_value *tap, tg_value *sum) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = kernel->builder;
    int64_t rows = sum->shape.extents[0];
    int64_t step = kernel->blocking.depth_step;
    tg_value *upper = tg_generate_extent(generator, &kernel->run);
    tg_value *before = tg_generate_mul(generator, tap, upper);
    tg_value *lower = NULL;
    if (kernel->blocking.is_chunked) {
        lower = tg_tile_binary(builder, TG_MAX, subtract(kernel, kernel->first_depth, before),
                               tg_tile_index(builder, 0));
        upper = tg_generate_min(generator, subtract(kernel, kernel->end_depth, before), upper);
    }
    tg_op *loop = tg_generate_begin_loop(generator, lower, upper, step, sum);
    tg_value *depth = tg_generate_add(generator, before, tg_tile_loop_index(loop));
    if (kernel->ahead_step && rows == kernel->blocking.rows) {
        prefetch(kernel, row, depth);
    }

    tg_site *site = tg_site_inside(kernel->batch, TG_SHAPE(rows, step));
    tg_site_span(site, &kernel->formula->rows, row, 0,
                 tg_site_edge(generator, &kernel->formula->rows, rows, TG_EDGE_REPEAT));
    tg_site_fix(site, &kernel->taps, tap);
    tg_site_span(site, &kernel->run, tg_tile_loop_index(loop), 1, TG_EDGE_NONE);
    tg_value *a = tg_site_evaluate(site, kernel->formula->product.a);
    tg_value *b = tg_tile_load(builder, rows_from(kernel, kernel->panel, depth),
                               TG_SHAPE(step, kernel->blocking.columns));
    return tg_generate_end_loop(generator, loop,
                                tg_tile_dot(builder, a, b, tg_tile_loop_carried(loop, 0)));
}

static tg_value *multiply_taps(const matmul *kernel, tg_value *row, tg_value *sum) {
    tg_generator *generator = kernel->generator;
    if (kernel->taps.count == 0) {
        return multiply_run(kernel, row, tg_tile_index(kernel->builder, 0), sum);
    }
    tg_value *lower = NULL;
    tg_value *upper = tg_generate_extent(generator, &kernel->taps);
    if (kernel->blocking.is_chunked) {
        tg_value *run = tg_generate_extent(generator, &kernel->run);
        lower = divide(kernel, kernel->first_depth, run);
        upper = divide(
            kernel,
            tg_generate_add(generator, kernel->end_depth,
                            tg_generate_add(generator, run, tg_tile_index(kernel->builder, -1))),
            run);
    }
    tg_op *loop = tg_generate_begin_loop(generator, lower, upper, 1, sum);
    return tg_generate_end_loop(
        generator, loop,
        multiply_run(kernel, row, tg_tile_loop_index(loop), tg_tile_loop_carried(loop, 0)));
}

// Leaves the chunk's sums for `rows` rows from `row` on in the scratch, from `slot` on.
static void multiply_rows(const matmul *kernel, tg_value *row, int64_t rows, tg_value *slot) {
    tg_builder *builder = kernel->builder;
    tg_shape shape = TG_SHAPE(rows, kernel->blocking.columns);
    tg_access saved = rows_from(kernel, kernel->sums, slot);
    saved.value = multiply_taps(
        kernel, row, tg_tile_broadcast(builder, tg_tile_number(builder, kernel->dtype, 0), shape));
    tg_tile_store(builder, saved);
}

static void multiply_tile(const matmul *kernel, tg_value *row) {
    tg_builder *builder = kernel->builder;
    tg_value *zero = tg_tile_index(builder, 0);
    if (!kernel->blocking.may_have_few_rows) {
        multiply_rows(kernel, row, kernel->blocking.rows, zero);
        return;
    }
    tg_value *left = subtract(kernel, kernel->end_row, row);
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

// What the epilogue will read and write can arrive while the tile is multiplied.
static void prefetch_epilogue(const matmul *kernel, tg_value *row) {
    tg_generator *generator = kernel->generator;
    const tg_formula *formula = kernel->formula;
    if (formula->rows.count == 0) {
        return;
    }
    tg_op *loop = tg_generate_begin_loop(
        generator, row,
        tg_generate_add(generator, row, tg_tile_index(kernel->builder, kernel->blocking.rows)), 1,
        NULL);
    tg_site *site = tg_site_inside(kernel->batch, TG_SCALAR);
    tg_site_fix(site, &formula->rows, tg_tile_loop_index(loop));
    tg_site_fix(site, &formula->columns, kernel->column);
    tg_site_prefetch(site, &formula->rows, &formula->columns, kernel->blocking.columns);
    tg_generate_end_loop(generator, loop, NULL);
}

static void run_epilogue(const matmul *kernel, tg_value *row, tg_value *sum) {
    const tg_formula *formula = kernel->formula;
    tg_site *site = tg_site_inside(kernel->batch, sum->shape);
    tg_site_span(site, &formula->rows, row, 0, TG_EDGE_ZERO);
    tg_site_span(
        site, &formula->columns, kernel->column, 1,
        tg_site_edge(kernel->generator, &formula->columns, kernel->blocking.columns, TG_EDGE_ZERO));
    site->values[formula->product.result->id] = sum;
    tg_site_finish(site);
}

// The sums of a chunk join those of the chunks before it, which also keeps long sums accurate.
static void finish_chunk(const matmul *kernel, tg_value *row, tg_value *sum, tg_value *totals) {
    tg_builder *builder = kernel->builder;
    tg_access total = rows_from(kernel, totals, subtract(kernel, row, kernel->first_row));
    tg_value *is_later =
        tg_tile_binary(builder, TG_LT, tg_tile_index(builder, 0), kernel->first_depth);
    tg_value *is_last = tg_tile_binary(
        builder, TG_LE, tg_generate_extent(kernel->generator, &kernel->formula->product.depth),
        kernel->end_depth);
    tg_access earlier = total;
    earlier.mask = is_later;
    tg_op *branch = tg_tile_begin_if(builder, is_last);
    run_epilogue(kernel, row,
                 tg_tile_binary(builder, TG_ADD, sum, tg_tile_load(builder, earlier, sum->shape)));
    tg_tile_next(builder, branch, NULL, 0);
    total.value = tg_tile_binary(builder, TG_ADD, sum, tg_tile_load(builder, earlier, sum->shape));
    tg_tile_store(builder, total);
    tg_tile_end(builder, branch, NULL, 0);
}

static void multiply_block(matmul *kernel, tg_value *totals) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = kernel->builder;
    tg_op *tiles = tg_generate_begin_loop(generator, kernel->first_row, kernel->end_row,
                                          kernel->blocking.rows, NULL);
    tg_value *end_panel =
        tg_generate_add(generator, kernel->first_panel,
                        tg_generate_argument(generator, kernel->blocking.panels_each));
    tg_op *panels = tg_generate_begin_loop(generator, kernel->first_panel, end_panel, 1, NULL);
    tg_value *row = tg_tile_loop_index(tiles);
    kernel->column =
        tg_generate_times(generator, tg_tile_loop_index(panels), kernel->blocking.columns);
    kernel->panel = view_panel(kernel, tg_tile_loop_index(panels));
    if (!totals) {
        prefetch_epilogue(kernel, row);
    }
    multiply_tile(kernel, row);
    tg_value *sum = tg_tile_load(
        builder, rows_from(kernel, kernel->sums, tg_tile_index(builder, 0)), kernel->sums->shape);
    if (totals) {
        finish_chunk(kernel, row, sum, totals);
    } else {
        run_epilogue(kernel, row, sum);
    }
    tg_generate_end_loop(generator, panels, NULL);
    tg_generate_end_loop(generator, tiles, NULL);
}

static void multiply_panel(matmul *kernel) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = kernel->builder;
    const tg_blocking *blocking = &kernel->blocking;
    tg_value *depth = tg_generate_extent(generator, &kernel->formula->product.depth);
    kernel->sums =
        tg_tile_scratch(builder, kernel->dtype, TG_SHAPE(blocking->rows, blocking->columns));
    kernel->first_depth = tg_tile_index(builder, 0);
    kernel->end_depth = depth;
    if (!blocking->is_chunked) {
        multiply_block(kernel, NULL);
        return;
    }
    tg_value *totals = tg_tile_scratch(
        builder, kernel->dtype, TG_SHAPE(TG_MAX_BLOCK_TILES * blocking->rows, blocking->columns));
    tg_value *chunk = tg_generate_argument(generator, blocking->chunk);
    tg_op *loop = tg_tile_begin_for(
        builder, kernel->first_depth,
        tg_tile_binary(builder, TG_MAX, depth, tg_tile_index(builder, 1)), chunk, NULL, 0);
    kernel->first_depth = tg_tile_loop_index(loop);
    kernel->end_depth =
        tg_generate_min(generator, tg_generate_add(generator, kernel->first_depth, chunk), depth);
    multiply_block(kernel, totals);
    tg_generate_end_loop(generator, loop, NULL);
}

static tg_value *first_row_of(const matmul *kernel, tg_value *block, tg_value *tiles,
                              tg_value *blocks) {
    tg_value *tile = divide(kernel, tg_generate_mul(kernel->generator, block, tiles), blocks);
    return tg_generate_times(
        kernel->generator,
        tg_tile_binary(kernel->builder, TG_MAX, tile, tg_tile_index(kernel->builder, 0)),
        kernel->blocking.rows);
}

void tg_generate_matmul(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    matmul kernel = {.generator = generator,
                     .builder = generator->builder,
                     .formula = formula,
                     .dtype = formula->product.result->dtype,
                     .taps = formula->product.depth};
    kernel.run = tg_formula_take_run(formula, &kernel.taps);
    kernel.blocking = tg_blocking_choose(generator, tg_generate_elements(generator, &kernel.run));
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

    tg_value *tiles = tg_generate_argument(generator, blocking->tiles);
    tg_value *blocks = tg_generate_argument(generator, blocking->blocks);
    tg_value *next_block = tg_generate_add(generator, block, tg_tile_index(kernel.builder, 1));
    kernel.first_row = first_row_of(&kernel, block, tiles, blocks);
    kernel.end_row = tg_generate_min(generator, first_row_of(&kernel, next_block, tiles, blocks),
                                     tg_generate_extent(generator, &formula->rows));
    multiply_panel(&kernel);

    tg_size rows = tg_generate_elements(generator, &formula->rows);
    tg_size weights =
        tg_size_mul(batches, tg_size_mul(tg_generate_elements(generator, &formula->product.depth),
                                         tg_generate_elements(generator, &formula->columns)));
    generator->result.product_flops = tg_size_times(tg_size_mul(weights, rows), 2);
    // Reading b costs about as much as multiplying it by two rows.
    tg_size multiplying = tg_size_div(tg_size_mul(weights, tg_size_plus(rows, 2)),
                                      tg_generate_constant(generator, 16));
    generator->result.cycles = tg_size_add(
        multiplying,
        tg_generate_cycles(generator, tg_generate_elements(generator, &formula->spanned)));
}
