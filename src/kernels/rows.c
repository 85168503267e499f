// Reductions along the innermost axes, with all that is computed from them: sums, softmax and the
// normalisations. A program takes whole rows, so the passes over a row find it in cache, or
// in a group's registers.
#include "base/integer.h"
#include "kernels/spread.h"

enum {
    PROGRAM_POINTS = 4096,
    WHOLE_ROW = 4096,  // A known row up to this long is one tile, whose passes share their values.
    LONG_CHUNK = 1024, // Other rows are passed over in chunks, and each pass starts from the loads.
    SHORT_CHUNK = 64,
    GROUP_CHUNK = 256, // Of an unknown row.
    WHOLE_TILES = 4,   // A group keeps a row of up to so many of its tiles.
    RUN_CHUNKS = 256,  // A group's longer sums are made of partial ones, to bound their error.
};

typedef struct row_layout {
    tg_axes outer; // The reduced axes that are not in `run`.
    tg_axes run;
    int64_t height; // A group takes short rows several at a time.
    int64_t width;
    bool is_whole;
} row_layout;

static tg_shape shape_of(const row_layout *layout, int64_t width) {
    return layout->height > 1 ? TG_SHAPE(layout->height, width) : TG_SHAPE(width);
}

static void span_run(tg_site *site, const row_layout *layout, tg_value *start) {
    tg_site_span(site, &layout->run, start, site->shape.rank - 1,
                 tg_site_edge(site->generator, &layout->run, layout->width, TG_EDGE_ZERO));
}

// A pass over the row, which carries `total` unless that is NULL.
typedef struct row_pass {
    tg_op *loops[2];
    tg_site *site;
    tg_value *total;
} row_pass;

static row_pass begin_pass(const tg_site *row, const row_layout *layout, tg_value *initial) {
    tg_generator *generator = row->generator;
    row_pass pass = {.site = tg_site_inside(row, shape_of(layout, layout->width)),
                     .total = initial};
    const tg_axes *axes[] = {&layout->outer, &layout->run};
    for (int i = 0; i < 2; i++) {
        pass.loops[i] =
            tg_generate_begin_loop(generator, NULL, tg_generate_extent(generator, axes[i]),
                                   i == 0 ? 1 : layout->width, pass.total);
        pass.total = initial ? tg_tile_loop_carried(pass.loops[i], 0) : NULL;
    }
    tg_site_fix(pass.site, &layout->outer, tg_tile_loop_index(pass.loops[0]));
    span_run(pass.site, layout, tg_tile_loop_index(pass.loops[1]));
    return pass;
}

static tg_value *end_pass(tg_generator *generator, const row_pass *pass, tg_value *total) {
    return tg_generate_end_loop(generator, pass->loops[0],
                                tg_generate_end_loop(generator, pass->loops[1], total));
}

static tg_value *terms_at(tg_site *site, const tg_expression *reduction) {
    return tg_site_mask(site, tg_site_evaluate(site, reduction->operands[0]),
                        tg_math_identity(reduction->math, reduction->dtype));
}

// Gives a scalar for one row, and a column for several.
static tg_value *reduce_tile(tg_builder *builder, tg_math math, tg_value *terms) {
    int last = terms->shape.rank - 1;
    tg_value *totals = tg_tile_reduce(builder, math, terms, 1U << last);
    return last == 0 ? totals
                     : tg_tile_reshape(builder, totals, TG_SHAPE(terms->shape.extents[0], 1));
}

// The total of a float sum is kept in f64, so that its error does not grow with the row.
static tg_value *reduce_chunks(const tg_site *row, const row_layout *layout,
                               const tg_expression *reduction) {
    tg_builder *builder = row->generator->builder;
    tg_dtype dtype =
        reduction->dtype == TG_F32 && reduction->math == TG_ADD ? TG_F64 : reduction->dtype;
    row_pass pass = begin_pass(
        row, layout, tg_tile_constant(builder, dtype, tg_math_identity(reduction->math, dtype)));
    tg_value *chunk = reduce_tile(builder, reduction->math, terms_at(pass.site, reduction));
    tg_value *total =
        tg_tile_binary(builder, reduction->math, pass.total, tg_tile_cast(builder, chunk, dtype));
    return tg_tile_cast(builder, end_pass(row->generator, &pass, total), reduction->dtype);
}

static tg_value *end_sum(tg_generator *generator, tg_op *loop, tg_math math, tg_value *terms) {
    return tg_generate_end_loop(
        generator, loop,
        tg_tile_binary(generator->builder, math, tg_tile_loop_carried(loop, 0), terms));
}

// In a group, each element of the tile keeps a total of its own, and they meet only once.
static tg_value *reduce_strands(const tg_site *row, const row_layout *layout,
                                const tg_expression *reduction) {
    tg_generator *generator = row->generator;
    tg_site *site = tg_site_inside(row, shape_of(layout, layout->width));
    tg_value *nothing = tg_generate_identities(generator, reduction, site->shape);
    tg_value *length = tg_generate_extent(generator, &layout->run);
    int64_t stretch = RUN_CHUNKS * layout->width;

    tg_op *runs = tg_generate_begin_loop(generator, NULL,
                                         tg_generate_extent(generator, &layout->outer), 1, nothing);
    tg_op *stretches = tg_generate_begin_loop(generator, NULL, length, stretch, nothing);
    tg_value *first = tg_tile_loop_index(stretches);
    tg_value *end = tg_generate_min(generator, tg_generate_plus(generator, first, stretch), length);
    tg_op *chunks = tg_generate_begin_loop(generator, first, end, layout->width, nothing);
    tg_site_fix(site, &layout->outer, tg_tile_loop_index(runs));
    span_run(site, layout, tg_tile_loop_index(chunks));

    tg_value *totals = end_sum(generator, chunks, reduction->math, terms_at(site, reduction));
    totals = end_sum(generator, stretches, reduction->math, totals);
    totals = end_sum(generator, runs, reduction->math, totals);
    return reduce_tile(generator->builder, reduction->math, totals);
}

static tg_value *reduce_row(const tg_site *row, tg_site *whole, const row_layout *layout,
                            const tg_expression *reduction) {
    if (layout->is_whole) {
        return reduce_tile(row->generator->builder, reduction->math, terms_at(whole, reduction));
    }
    return tg_target_has_groups(row->generator->target) ? reduce_strands(row, layout, reduction)
                                                        : reduce_chunks(row, layout, reduction);
}

// Takes either the results that have an element for each of the row's, or those that have one.
static void finish(tg_site *site, bool along_row) {
    const tg_formula *formula = site->generator->formula;
    tg_axes spanned = tg_axes_among(&formula->spanned, tg_axes_set(&formula->reduced));
    TG_FOR_EACH (result, &formula->results) {
        bool is_along_row =
            spanned.count > 0 && (result->condition || result->place.affine.steps[spanned.at[0]]);
        if (is_along_row == along_row) {
            tg_site_finish_result(site, result);
        }
    }
}

static void compute_row(tg_site *row, const row_layout *layout) {
    tg_generator *generator = row->generator;
    const tg_formula *formula = generator->formula;
    tg_site *whole = tg_site_inside(row, shape_of(layout, layout->width));
    span_run(whole, layout, tg_tile_index(generator->builder, 0));
    for (int i = formula->reductions.count - 1; i >= 0; i--) {
        const tg_expression *reduction = formula->reductions.items[i];
        tg_value *total = reduce_row(row, whole, layout, reduction);
        row->values[reduction->id] = total;
        whole->values[reduction->id] =
            layout->height > 1 ? tg_tile_broadcast(generator->builder, total, whole->shape) : total;
    }
    finish(row, false);
    if (!(tg_axes_set(&formula->spanned) & tg_axes_set(&formula->reduced))) {
        return;
    }
    if (layout->is_whole) {
        finish(whole, true);
    } else {
        row_pass pass = begin_pass(row, layout, NULL);
        finish(pass.site, true);
        end_pass(generator, &pass, NULL);
    }
}

static row_layout lay_out_row(tg_generator *generator, tg_size rows) {
    row_layout layout = {.outer = generator->formula->reduced, .height = 1};
    layout.run = tg_formula_take_run(generator->formula, &layout.outer);
    int64_t length = 0;
    bool is_known =
        tg_size_is_constant(tg_generate_elements(generator, &layout.run), &length) && length > 0;
    if (!tg_target_has_groups(generator->target)) {
        layout.is_whole = is_known && length <= WHOLE_ROW && layout.outer.count == 0;
        layout.width = !is_known ? SHORT_CHUNK : length <= WHOLE_ROW ? length : LONG_CHUNK;
        return layout;
    }

    int64_t points = tg_spread_points(generator->target);
    layout.is_whole = is_known && length <= WHOLE_TILES * points && layout.outer.count == 0;
    layout.width = is_known || tg_size_is(rows, 1) ? points : tg_min(points, GROUP_CHUNK);
    if (layout.is_whole) {
        layout.width =
            length <= points ? tg_power_of_two_above(length) : tg_round_up(length, points);
    } else if (is_known) {
        layout.width = tg_min(layout.width, tg_power_of_two_above(length));
    }
    layout.height = tg_spread_cover(rows, tg_max(1, points / layout.width));
    return layout;
}

static void compute_block(tg_generator *generator, const tg_axes *rows, tg_size length,
                          const row_layout *layout) {
    tg_size block = tg_size_plus(
        tg_size_div(tg_generate_constant(generator, PROGRAM_POINTS), tg_size_plus(length, 1)), 1);
    tg_block taken = tg_generate_block(generator, rows, block);
    tg_op *loop = tg_generate_begin_loop(generator, taken.first, taken.end, 1, NULL);
    tg_site *row = tg_site_begin(generator);
    tg_site_fix(row, rows, tg_tile_loop_index(loop));
    compute_row(row, layout);
    tg_generate_end_loop(generator, loop, NULL);
}

static void compute_in_group(tg_generator *generator, const tg_axes *rows,
                             const row_layout *layout) {
    tg_site *row = tg_site_inside(tg_site_begin(generator), TG_SHAPE(layout->height, 1));
    tg_spread_over_grid(row, rows, 0);
    row->shape = layout->height > 1 ? row->shape : TG_SCALAR;
    compute_row(row, layout);
}

void tg_generate_rows(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    tg_axes rows = tg_axes_among(&formula->spanned, ~tg_axes_set(&formula->reduced));
    tg_size count = tg_generate_elements(generator, &rows);
    tg_size length = tg_generate_elements(generator, &formula->reduced);
    row_layout layout = lay_out_row(generator, count);
    if (tg_target_has_groups(generator->target)) {
        compute_in_group(generator, &rows, &layout);
    } else {
        compute_block(generator, &rows, length, &layout);
    }
    generator->result.cycles =
        tg_generate_cycles(generator, tg_size_mul(count, tg_size_plus(length, SHORT_CHUNK)));
}
