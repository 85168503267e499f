#include "kernels/sliding.h"

#include "base/integer.h"
#include "kernels/matrix.h"

enum {
    MAX_PIXELS = 8, // Of a tile.
    MAX_TAPS = 7,   // Along a row.
    MAX_UNROLLED = 9,
};

typedef struct slider {
    tg_generator *generator;
    const tg_expression *reduction;
    const tg_expression *image;
    const tg_expression *filter; // Or NULL.
    tg_axes across;              // The taps along a row.
    tg_axes down;                // The others.
    int64_t taps;                // Across.
    int64_t stride;              // In taps.
    int64_t pixels;
} slider;

static bool moves_along(const tg_expression *load, const tg_axes *axes) {
    return load->place.affine.steps[axes->at[axes->count - 1]] != NULL;
}

static bool is_plain_load(const tg_expression *expression) {
    return expression->kind == TG_EXPRESSION_LOAD && !expression->place.affine.index;
}

// The terms must be an image, or an image times a filter that is the same for all of a row.
static bool find_operands(slider *kernel, const tg_sweep *sweep) {
    const tg_expression *term = kernel->reduction->operands[0];
    kernel->image = term;
    if (kernel->reduction->math == TG_ADD && term->kind == TG_EXPRESSION_MATH &&
        term->math == TG_MUL) {
        int first = moves_along(term->operands[0], &sweep->middle) ? 0 : 1;
        kernel->image = term->operands[first];
        kernel->filter = term->operands[1 - first];
        if (!is_plain_load(kernel->filter) || moves_along(kernel->filter, &sweep->middle)) {
            return false;
        }
    }
    return is_plain_load(kernel->image) && tg_dtype_is(term->dtype, TG_KIND_FLOAT);
}

static bool find_overlap(slider *kernel, const tg_sweep *sweep) {
    tg_generator *generator = kernel->generator;
    kernel->down = generator->formula->reduced;
    tg_axes_append(&kernel->across, kernel->down.at[--kernel->down.count]);
    const tg_size *steps = kernel->image->place.affine.steps;
    tg_size tap_step = steps[kernel->across.at[0]];
    if (!tap_step ||
        !tg_size_is_constant(tg_generate_elements(generator, &kernel->across), &kernel->taps) ||
        kernel->taps > MAX_TAPS) {
        return false;
    }
    for (kernel->stride = 1; kernel->stride < kernel->taps; kernel->stride++) {
        if (tg_size_times(tap_step, kernel->stride) ==
            steps[sweep->middle.at[sweep->middle.count - 1]]) {
            return true;
        }
    }
    return false;
}

static tg_value *load_tap(const slider *kernel, const tg_site *line, const tg_expression *load,
                          int64_t tap) {
    tg_site *site = tg_site_inside(line, line->shape);
    tg_site_fix(site, &kernel->across, tg_tile_index(kernel->generator->builder, tap));
    return tg_site_evaluate(site, load);
}

// Adds one row of taps to each window's total. The later windows are the first one's further taps.
static void add_line(const slider *kernel, const tg_site *first, tg_value *down,
                     tg_value **totals) {
    tg_builder *builder = kernel->generator->builder;
    tg_site *line = tg_site_inside(first, first->shape);
    tg_site_fix(line, &kernel->down, down);
    tg_value *weights[MAX_TAPS] = {0};
    for (int64_t tap = 0; kernel->filter && tap < kernel->taps; tap++) {
        weights[tap] = load_tap(kernel, line, kernel->filter, tap);
    }
    for (int64_t at = 0; at < (kernel->pixels - 1) * kernel->stride + kernel->taps; at++) {
        tg_value *x = load_tap(kernel, line, kernel->image, at);
        for (int64_t i = 0; i < kernel->pixels; i++) {
            int64_t tap = at - i * kernel->stride;
            if (tap >= 0 && tap < kernel->taps) {
                totals[i] = kernel->filter
                                ? tg_tile_ternary(builder, TG_FMA, x, weights[tap], totals[i])
                                : tg_tile_binary(builder, kernel->reduction->math, totals[i], x);
            }
        }
    }
}

static tg_matrix reduce_tile(const slider *kernel, const tg_site *first) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    tg_value *totals[MAX_PIXELS];
    for (int64_t i = 0; i < kernel->pixels; i++) {
        totals[i] = tg_generate_identities(generator, kernel->reduction, first->shape);
    }
    int64_t lines = tg_size_estimate(tg_generate_elements(generator, &kernel->down));
    if (lines * kernel->taps <= MAX_UNROLLED) {
        for (int64_t line = 0; line < lines; line++) {
            add_line(kernel, first, tg_tile_index(builder, line), totals);
        }
    } else {
        tg_block range = {tg_tile_index(builder, 0), tg_generate_extent(generator, &kernel->down)};
        tg_op *loop = tg_generate_begin_carrying(generator, range, 1, totals, (int)kernel->pixels);
        add_line(kernel, first, tg_tile_loop_index(loop), totals);
        tg_generate_end_carrying(generator, loop, totals);
    }
    tg_matrix results = tg_matrix_scratch(generator, kernel->reduction->dtype, kernel->pixels,
                                          first->shape.extents[1]);
    for (int64_t i = 0; i < kernel->pixels; i++) {
        tg_matrix_store(generator,
                        tg_matrix_from(generator, results, tg_tile_index(builder, i), NULL),
                        totals[i]);
    }
    return results;
}

// A processor does not foresee the next row's results among so many streams.
static void fetch_results(const slider *kernel, const tg_sweep *sweep, tg_value *row,
                          tg_value *start, tg_value *channel) {
    tg_generator *generator = kernel->generator;
    tg_op *loop = tg_generate_begin_loop(
        generator, start, tg_generate_plus(generator, start, kernel->pixels), 1, NULL);
    tg_site *pixel = tg_site_begin(generator);
    tg_site_fix(pixel, &sweep->outer, row);
    tg_site_fix(pixel, &sweep->middle, tg_tile_loop_index(loop));
    tg_site_fix(pixel, &sweep->inner, channel);
    tg_site_prefetch_result(pixel, &generator->formula->results.items[0], 1);
    tg_generate_end_loop(generator, loop, NULL);
}

// A program takes a row. Its last tile moves back to end with it, and so may repeat some pixels.
static void sweep_rows(const slider *kernel, const tg_sweep *sweep) {
    tg_generator *generator = kernel->generator;
    int64_t lanes = tg_generate_lanes(generator->target, kernel->reduction->dtype);
    tg_site *row = tg_site_begin(generator);
    row->shape = TG_SHAPE(1, lanes);
    tg_value *number =
        tg_generate_grid_axis(generator, tg_generate_elements(generator, &sweep->outer));
    tg_site_fix(row, &sweep->outer, number);
    tg_value *width = tg_generate_extent(generator, &sweep->middle);
    tg_op *tiles = tg_generate_begin_loop(generator, NULL, width, kernel->pixels, NULL);
    tg_value *start = tg_generate_min(generator, tg_tile_loop_index(tiles),
                                      tg_generate_plus(generator, width, -kernel->pixels));
    tg_op *channels = tg_generate_begin_loop(
        generator, NULL, tg_generate_extent(generator, &sweep->inner), lanes, NULL);
    tg_site_span(row, &sweep->inner, tg_tile_loop_index(channels), 1,
                 tg_site_edge(generator, &sweep->inner, lanes, TG_EDGE_ZERO));

    fetch_results(kernel, sweep, tg_generate_plus(generator, number, 1), start,
                  tg_tile_loop_index(channels));
    tg_site *first = tg_site_inside(row, row->shape);
    tg_site_fix(first, &sweep->middle, start);
    tg_matrix results = reduce_tile(kernel, first);

    tg_site *tile = tg_site_inside(row, TG_SHAPE(kernel->pixels, lanes));
    tg_site_span(tile, &sweep->middle, start, 0, TG_EDGE_NONE);
    tile->values[kernel->reduction->id] = tg_matrix_load(generator, results, tile->shape);
    tg_site_finish(tile);
    tg_generate_end_loop(generator, channels, NULL);
    tg_generate_end_loop(generator, tiles, NULL);
}

bool tg_sliding_generate(tg_generator *generator, const tg_sweep *sweep) {
    const tg_formula *formula = generator->formula;
    slider kernel = {generator, .reduction = formula->reductions.items[0]};
    int64_t width = 0;
    if (tg_target_has_groups(generator->target) || formula->reductions.count != 1 ||
        formula->reduced.count == 0 || sweep->middle.count == 0 || sweep->outer.count == 0 ||
        !tg_size_is_at_most(tg_generate_elements(generator, &formula->reduced),
                            (int64_t)MAX_TAPS * MAX_TAPS) ||
        !tg_size_is_constant(tg_generate_elements(generator, &formula->reduced), NULL) ||
        !tg_size_is_constant(tg_generate_elements(generator, &sweep->middle), &width) ||
        width == 0 || !find_operands(&kernel, sweep) || !find_overlap(&kernel, sweep)) {
        return false;
    }
    kernel.pixels = tg_ceil_div(width, tg_ceil_div(width, MAX_PIXELS));
    sweep_rows(&kernel, sweep);
    return true;
}
