#include "kernels/epilogue.h"

#include "base/integer.h"

void tg_epilogue_prefetch_row(const tg_product_tile *tile, tg_value *slot) {
    tg_generator *generator = tile->batch->generator;
    const tg_axes *columns = &generator->formula->columns;
    if (tile->rows->count == 0) {
        return;
    }
    tg_site *site = tg_site_inside(tile->batch, TG_SCALAR);
    tg_site_fix(site, tile->rows, tg_generate_add(generator, tile->row, slot));
    tg_site_fix(site, columns, tile->column);
    tg_site_prefetch(site, tile->rows, columns, tile->shape.extents[1]);
}

void tg_epilogue_prefetch(const tg_product_tile *tile) {
    tg_generator *generator = tile->batch->generator;
    tg_op *loop = tg_generate_begin_loop(
        generator, NULL, tg_tile_index(generator->builder, tile->shape.extents[0]), 1, NULL);
    tg_epilogue_prefetch_row(tile, tg_tile_loop_index(loop));
    tg_generate_end_loop(generator, loop, NULL);
}

enum {
    HEAVY_VECTORS = 4
};

// A heavy epilogue takes as many whole rows at a time as stay in registers.
static int64_t choose_rows(const tg_product_tile *tile) {
    tg_generator *generator = tile->batch->generator;
    tg_shape shape = tile->shape;
    if (!tg_generate_is_heavy(generator)) {
        return shape.extents[0];
    }
    tg_size all = tg_generate_elements(generator, tile->rows);
    int64_t rows =
        tg_max(1, HEAVY_VECTORS * tg_generate_lanes(generator->target, TG_F32) / shape.extents[1]);
    while (rows > 1 && (shape.extents[0] % rows != 0 || !tg_generate_divides(rows, all))) {
        rows--;
    }
    return rows;
}

void tg_epilogue_run(const tg_product_tile *tile, tg_matrix sums) {
    tg_generator *generator = tile->batch->generator;
    const tg_formula *formula = generator->formula;
    int64_t width = tile->shape.extents[1];
    int64_t rows = choose_rows(tile);
    tg_value *count = tg_tile_index(generator->builder, tile->shape.extents[0]);
    if (rows < tile->shape.extents[0]) {
        tg_value *left =
            tg_generate_sub(generator, tg_site_end(tile->batch, tile->rows), tile->row);
        count = tg_generate_min(generator, count, left);
    }
    tg_op *loop = tg_generate_begin_loop(generator, NULL, count, rows, NULL);
    tg_value *slot = tg_tile_loop_index(loop);
    tg_site *site = tg_site_inside(tile->batch, TG_SHAPE(rows, width));
    tg_site_span(site, tile->rows, tg_generate_add(generator, tile->row, slot),
                 rows > 1 ? 0 : TG_NO_AXIS,
                 rows > 1 && rows == tile->shape.extents[0] ? TG_EDGE_ZERO : TG_EDGE_NONE);
    tg_site_span(site, &formula->columns, tile->column, 1,
                 tg_site_edge(generator, &formula->columns, width, TG_EDGE_ZERO));
    site->values[formula->product.result->id] =
        tg_matrix_load(generator, tg_matrix_from(generator, sums, slot, NULL), site->shape);
    tg_site_finish(site);
    tg_generate_end_loop(generator, loop, NULL);
}
