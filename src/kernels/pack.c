// Copies the second operand of a product into panels, which a microkernel reads straight through.
// Columns past the last are filled too, and what is computed from them is never stored.
#include "kernels/site.h"

enum {
    DEPTH_TILE = 32
};

void tg_generate_pack(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_result *result = &formula->results.items[0];
    tg_builder *builder = generator->builder;
    int64_t width = formula->panel_width;
    tg_size batches = tg_generate_elements(generator, &formula->batch);
    tg_size depth = tg_generate_elements(generator, &formula->product.depth);
    tg_size panels = tg_size_ceil_div(tg_generate_elements(generator, &formula->columns),
                                      tg_generate_constant(generator, width));

    tg_value *batch = tg_generate_grid_axis(generator, batches);
    tg_value *first = tg_generate_times(
        generator,
        tg_generate_grid_axis(generator,
                              tg_size_ceil_div(depth, tg_generate_constant(generator, DEPTH_TILE))),
        DEPTH_TILE);
    tg_value *panel = tg_generate_grid_axis(generator, panels);

    tg_site *site = tg_site_begin(generator);
    site->shape = TG_SHAPE(DEPTH_TILE, width);
    tg_site_fix(site, &formula->batch, batch);
    tg_site_span(site, &formula->product.depth, first, 0, TG_EDGE_ZERO);
    tg_site_span(site, &formula->columns, tg_generate_times(generator, panel, width), 1,
                 tg_site_edge(generator, &formula->columns, width, TG_EDGE_ZERO));
    tg_value *value = tg_site_evaluate(site, result->value);

    tg_value *extents[] = {tg_generate_extent(generator, &formula->product.depth),
                           tg_tile_index(builder, width)};
    tg_value *number = tg_generate_add(
        generator, tg_generate_mul(generator, batch, tg_generate_argument(generator, panels)),
        panel);
    tg_value *offset =
        tg_generate_times(generator, tg_generate_mul(generator, number, extents[0]), width);
    tg_value *buffer = tg_generate_buffer(generator, &result->place, value->dtype, true);
    tg_value *packed = tg_tile_view_strided(builder, buffer, offset, 2, extents,
                                            (tg_value *[]){extents[1], tg_tile_index(builder, 1)});
    tg_access access =
        tg_tile_window(builder, packed, (tg_value *[]){first, tg_tile_index(builder, 0)});
    access.value = value;
    tg_tile_store(builder, access);
    generator->result.cycles = tg_generate_cycles(
        generator, tg_size_mul(tg_size_mul(batches, depth), tg_size_times(panels, 2 * width)));
}
