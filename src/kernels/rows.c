// Reductions along the innermost axes, with all that is computed from them: sums, softmax and the
// normalisations. A program takes whole rows, so the passes over a row find it in cache.
#include "base/integer.h"
#include "kernels/site.h"

enum {
    PROGRAM_POINTS = 4096,
    WHOLE_ROW = 4096,  // A known row up to this long is one tile, whose passes share their values.
    LONG_CHUNK = 1024, // Other rows are passed over in chunks, and each pass starts from the loads.
    SHORT_CHUNK = 64,
};

typedef struct row_layout {
    tg_axes outer; // The reduced axes that are not in `run`.
    tg_axes run;
    int64_t width;
    bool is_whole;
} row_layout;

// A pass over the row, which carries `total` unless that is NULL.
typedef struct row_pass {
    tg_op *loops[2];
    tg_site *site;
    tg_value *total;
} row_pass;

static row_pass begin_pass(const tg_site *row, const row_layout *layout, tg_value *initial) {
    tg_generator *generator = row->generator;
    row_pass pass = {.site = tg_site_inside(row, TG_SHAPE(layout->width)), .total = initial};
    const tg_axes *axes[] = {&layout->outer, &layout->run};
    for (int i = 0; i < 2; i++) {
        pass.loops[i] =
            tg_generate_begin_loop(generator, NULL, tg_generate_extent(generator, axes[i]),
                                   i == 0 ? 1 : layout->width, pass.total);
        pass.total = initial ? tg_tile_loop_carried(pass.loops[i], 0) : NULL;
    }
    tg_site_fix(pass.site, &layout->outer, tg_tile_loop_index(pass.loops[0]));
    tg_site_span(pass.site, &layout->run, tg_tile_loop_index(pass.loops[1]), 0,
                 tg_site_edge(generator, &layout->run, layout->width, TG_EDGE_ZERO));
    return pass;
}

static tg_value *end_pass(tg_generator *generator, const row_pass *pass, tg_value *total) {
    return tg_generate_end_loop(generator, pass->loops[0],
                                tg_generate_end_loop(generator, pass->loops[1], total));
}

static tg_value *reduce_tile(tg_site *site, const tg_expression *reduction) {
    tg_value *x = tg_site_mask(site, tg_site_evaluate(site, reduction->operands[0]),
                               tg_math_identity(reduction->math, reduction->dtype));
    return tg_tile_reduce(site->generator->builder, reduction->math, x, 1);
}

// The total of a float sum is kept in f64, so that its error does not grow with the row.
static tg_value *reduce_chunks(const tg_site *row, const row_layout *layout,
                               const tg_expression *reduction) {
    tg_builder *builder = row->generator->builder;
    tg_dtype dtype =
        reduction->dtype == TG_F32 && reduction->math == TG_ADD ? TG_F64 : reduction->dtype;
    row_pass pass = begin_pass(
        row, layout, tg_tile_constant(builder, dtype, tg_math_identity(reduction->math, dtype)));
    tg_value *total =
        tg_tile_binary(builder, reduction->math, pass.total,
                       tg_tile_cast(builder, reduce_tile(pass.site, reduction), dtype));
    return tg_tile_cast(builder, end_pass(row->generator, &pass, total), reduction->dtype);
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
    tg_site *whole = tg_site_inside(row, TG_SHAPE(layout->width));
    tg_site_span(whole, &layout->run, tg_tile_index(generator->builder, 0), 0, TG_EDGE_NONE);
    for (int i = formula->reductions.count - 1; i >= 0; i--) {
        const tg_expression *reduction = formula->reductions.items[i];
        tg_value *total = layout->is_whole ? reduce_tile(whole, reduction)
                                           : reduce_chunks(row, layout, reduction);
        row->values[reduction->id] = whole->values[reduction->id] = total;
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

static row_layout lay_out_row(tg_generator *generator) {
    row_layout layout = {.outer = generator->formula->reduced};
    layout.run = tg_formula_take_run(generator->formula, &layout.outer);
    int64_t length = 0;
    bool is_known =
        tg_size_is_constant(tg_generate_elements(generator, &layout.run), &length) && length > 0;
    layout.is_whole = is_known && length <= WHOLE_ROW && layout.outer.count == 0;
    layout.width = !is_known ? SHORT_CHUNK : length <= WHOLE_ROW ? length : LONG_CHUNK;
    return layout;
}

void tg_generate_rows(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    row_layout layout = lay_out_row(generator);
    tg_axes rows = tg_axes_among(&formula->spanned, ~tg_axes_set(&formula->reduced));
    tg_size count = tg_generate_elements(generator, &rows);
    tg_size length = tg_generate_elements(generator, &formula->reduced);
    tg_size block = tg_size_plus(
        tg_size_div(tg_generate_constant(generator, PROGRAM_POINTS), tg_size_plus(length, 1)), 1);

    tg_block taken = tg_generate_block(generator, &rows, block);
    tg_op *loop = tg_generate_begin_loop(generator, taken.first, taken.end, 1, NULL);
    tg_site *row = tg_site_begin(generator);
    tg_site_fix(row, &rows, tg_tile_loop_index(loop));
    compute_row(row, &layout);
    tg_generate_end_loop(generator, loop, NULL);
    generator->result.cycles =
        tg_generate_cycles(generator, tg_size_mul(count, tg_size_plus(length, SHORT_CHUNK)));
}
