#include "kernels/sweep.h"

#include "base/integer.h"
#include "kernels/spread.h"

tg_sweep tg_sweep_plan(const tg_formula *formula) {
    tg_sweep sweep = {.outer = formula->spanned};
    sweep.inner = tg_formula_take_run(formula, &sweep.outer);
    sweep.middle = tg_formula_take_run(formula, &sweep.outer);
    return sweep;
}

tg_sweep_tile tg_sweep_spread(tg_generator *generator, const tg_sweep *sweep,
                              int64_t most_columns) {
    tg_shape shape =
        tg_spread_tile(generator->target, tg_generate_elements(generator, &sweep->middle),
                       tg_generate_elements(generator, &sweep->inner), most_columns);
    return (tg_sweep_tile){shape.extents[0], shape.extents[1], .row_edge = TG_EDGE_ZERO};
}

static tg_site *begin_outer(tg_generator *generator, const tg_sweep *sweep, tg_sweep_tile tile) {
    tg_site *site = tg_site_begin(generator);
    site->shape = TG_SHAPE(tile.rows, tile.columns);
    tg_site_fix(site, &sweep->outer,
                tg_generate_grid_axis(generator, tg_generate_elements(generator, &sweep->outer)));
    return site;
}

static tg_site *begin_loops(tg_generator *generator, tg_sweep *sweep, tg_sweep_tile tile) {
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

    tg_site *site = begin_outer(generator, sweep, tile);
    tg_block middle = tg_generate_block(generator, &sweep->middle, middle_block);
    tg_block inner = tg_generate_block(generator, &sweep->inner, inner_block);

    sweep->loops[0] = tg_generate_begin_loop(generator, middle.first, middle.end, rows, NULL);
    tg_site_span(site, &sweep->middle, tg_tile_loop_index(sweep->loops[0]),
                 rows > 1 ? 0 : TG_NO_AXIS,
                 tg_site_edge(generator, &sweep->middle, rows, tile.row_edge));
    sweep->loops[1] = tg_generate_begin_loop(generator, inner.first, inner.end, columns, NULL);
    tg_site_span(site, &sweep->inner, tg_tile_loop_index(sweep->loops[1]), 1,
                 tg_site_edge(generator, &sweep->inner, columns, TG_EDGE_ZERO));
    return site;
}

tg_site *tg_sweep_begin(tg_generator *generator, tg_sweep *sweep, tg_sweep_tile tile) {
    if (!tg_target_has_groups(generator->target)) {
        return begin_loops(generator, sweep, tile);
    }
    tg_site *site = begin_outer(generator, sweep, tile);
    tg_spread_over_grid(site, &sweep->middle, 0);
    tg_spread_over_grid(site, &sweep->inner, 1);
    return site;
}

void tg_sweep_end(tg_generator *generator, const tg_sweep *sweep) {
    if (sweep->loops[0]) {
        tg_generate_end_loop(generator, sweep->loops[1], NULL);
        tg_generate_end_loop(generator, sweep->loops[0], NULL);
    }
}
