#include "kernels/sweep.h"

#include "base/integer.h"

tg_sweep tg_sweep_plan(const tg_formula *formula) {
    tg_sweep sweep = {.outer = formula->spanned};
    sweep.inner = tg_formula_take_run(formula, &sweep.outer);
    sweep.middle = tg_formula_take_run(formula, &sweep.outer);
    return sweep;
}

// Adds a grid axis over blocks of `axes`, and gives the start and the end of this program's.
static void take_block(tg_generator *generator, const tg_axes *axes, tg_size length,
                       tg_value **out_bounds) {
    tg_value *number = tg_generate_grid_axis(
        generator, tg_size_ceil_div(tg_generate_elements(generator, axes), length));
    tg_value *size = tg_generate_argument(generator, length);
    out_bounds[0] = tg_generate_mul(generator, number, size);
    out_bounds[1] = tg_generate_min(generator, tg_generate_add(generator, out_bounds[0], size),
                                    tg_generate_extent(generator, axes));
}

tg_site *tg_sweep_begin(tg_generator *generator, tg_sweep *sweep, tg_sweep_tile tile) {
    int64_t rows = tile.rows;
    int64_t columns = tile.columns;
    int64_t row_points = tile.program_points / rows;
    tg_size one = tg_generate_constant(generator, 1);
    tg_size inner_block =
        tg_generate_constant(generator, columns * tg_max(1, row_points / columns));
    tg_size inner_taken =
        tg_size_max(one, tg_size_min(inner_block, tg_generate_elements(generator, &sweep->inner)));
    tg_size middle_block = tg_size_times(
        tg_size_max(one, tg_size_div(tg_generate_constant(generator, row_points), inner_taken)),
        rows);

    tg_site *site = tg_site_begin(generator);
    tg_value *middle[2];
    tg_value *inner[2];
    tg_site_fix(site, &sweep->outer,
                tg_generate_grid_axis(generator, tg_generate_elements(generator, &sweep->outer)));
    take_block(generator, &sweep->middle, middle_block, middle);
    take_block(generator, &sweep->inner, inner_block, inner);

    site->shape = TG_SHAPE(rows, columns);
    sweep->loops[0] = tg_generate_begin_loop(generator, middle[0], middle[1], rows, NULL);
    tg_site_span(site, &sweep->middle, tg_tile_loop_index(sweep->loops[0]),
                 rows > 1 ? 0 : TG_NO_AXIS,
                 tg_site_edge(generator, &sweep->middle, rows, tile.row_edge));
    sweep->loops[1] = tg_generate_begin_loop(generator, inner[0], inner[1], columns, NULL);
    tg_site_span(site, &sweep->inner, tg_tile_loop_index(sweep->loops[1]), 1,
                 tg_site_edge(generator, &sweep->inner, columns, TG_EDGE_ZERO));
    return site;
}

void tg_sweep_end(tg_generator *generator, const tg_sweep *sweep) {
    tg_generate_end_loop(generator, sweep->loops[1], NULL);
    tg_generate_end_loop(generator, sweep->loops[0], NULL);
}
