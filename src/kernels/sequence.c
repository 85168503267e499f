#include "kernels/sequence.h"

#include "base/integer.h"

enum {
    PROGRAM_POINTS = 4096,
    TILE_VECTORS = 4,
};

tg_op *tg_sequence_begin_batch(tg_generator *generator, tg_size points_of_each) {
    tg_size fitting = tg_size_div(tg_generate_constant(generator, PROGRAM_POINTS),
                                  tg_size_plus(points_of_each, 1));
    tg_block block =
        tg_generate_block(generator, &generator->formula->batch, tg_size_plus(fitting, 1));
    return tg_generate_begin_loop(generator, block.first, block.end, 1, NULL);
}

int64_t tg_sequence_tile_width(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    int64_t lanes = tg_generate_lanes(generator->target, formula->results.items[0].value->dtype);
    int64_t width = lanes;
    (void)tg_size_is_constant(tg_generate_elements(generator, &formula->columns), &width);
    return width <= 1 ? 1 : tg_min(tg_round_up(width, lanes), TILE_VECTORS * lanes);
}

tg_site *tg_sequence_span_columns(const tg_site *outer, tg_value *start) {
    tg_generator *generator = outer->generator;
    const tg_axes *columns = &generator->formula->columns;
    int64_t width = tg_sequence_tile_width(generator);
    if (width == 1) {
        return tg_sequence_at(outer, columns, start);
    }
    tg_site *site = tg_site_inside(outer, TG_SHAPE(width));
    tg_site_span(site, columns, start, 0, tg_site_edge(generator, columns, width, TG_EDGE_ZERO));
    return site;
}

tg_site *tg_sequence_at(const tg_site *outer, const tg_axes *axes, tg_value *position) {
    tg_site *site = tg_site_inside(outer, outer->shape);
    tg_site_fix(site, axes, position);
    return site;
}

const tg_expression *tg_sequence_operand(const tg_generator *generator, int number) {
    return generator->formula->results.items[0].value->operands[number];
}

void tg_sequence_store(tg_site *site, tg_value *value) {
    site->values[site->generator->formula->results.items[0].value->id] = value;
    tg_site_finish(site);
}
