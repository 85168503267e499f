// Reductions along the innermost axes, with all that is computed from them: sums, softmax and the
// normalisations. A program takes whole rows, so the passes over a row find it in cache, or
// in a group's registers.
#include "base/integer.h"
#include "kernels/spread.h"

enum {
    PROGRAM_POINTS = 4096,
    ROW_OVERHEAD = 64, // In points.
    WHOLE_ROW = 4096,  // A known row up to this long is one tile, whose passes share their values.
    CHUNK_VECTORS = 4, // Other rows are passed over in chunks, and each pass starts from the loads.
    KEPT_TERMS = 32768, // Except for one costly value, of which a processor keeps so many.
    KEPT_COST = 8,
    GROUP_CHUNK = 256,   // Of an unknown row.
    WHOLE_TILES = 4,     // A group keeps a row of up to so many of its tiles.
    STRETCH_CHUNKS = 64, // Longer sums are made of partial ones, to bound their error.
    GROUP_STRETCH_CHUNKS = 256,
};

typedef struct row_layout {
    tg_axes rows;
    tg_axes outer; // The reduced axes that are not in `run`.
    tg_axes run;
    int64_t height; // A group takes short rows several at a time.
    int64_t width;
    bool is_whole;
    const tg_expression *keeper; // Or NULL. The reduction whose terms are kept,
    tg_value *kept;              // here.
} row_layout;

static tg_shape shape_of(const row_layout *layout) {
    return layout->height > 1 ? TG_SHAPE(layout->height, layout->width) : TG_SHAPE(layout->width);
}

static tg_edge edge_of(tg_generator *generator, const row_layout *layout) {
    return tg_site_edge(generator, &layout->run, layout->width, TG_EDGE_ZERO);
}

static tg_site *chunk_at(const tg_site *row, const row_layout *layout, tg_value *start,
                         tg_edge edge) {
    tg_site *site = tg_site_inside(row, shape_of(layout));
    tg_site_span(site, &layout->run, start, site->shape.rank - 1, edge);
    return site;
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

// Kept terms, such as the exponentials of a softmax.

static bool has_another_user(const tg_formula *formula, const tg_expression *reduction) {
    TG_FOR_EACH (user, &formula->expressions) {
        for (int i = 0; *user != reduction && i < (*user)->operand_count; i++) {
            if ((*user)->operands[i] == reduction->operands[0]) {
                return true;
            }
        }
    }
    return false;
}

static void choose_keeper(tg_generator *generator, row_layout *layout) {
    TG_FOR_EACH (reduction, &generator->formula->reductions) {
        const tg_expression *term = (*reduction)->operands[0];
        if (term->kind == TG_EXPRESSION_MATH && tg_math_describe(term->math)->cost >= KEPT_COST &&
            has_another_user(generator->formula, *reduction)) {
            layout->keeper = *reduction;
            layout->kept = tg_tile_scratch(generator->builder, term->dtype, TG_SHAPE(KEPT_TERMS));
            return;
        }
    }
}

// Opens the branch in which the chunk at `start` is among the kept ones.
static tg_op *begin_if_kept(tg_builder *builder, const row_layout *layout, tg_value *start,
                            tg_access *out_access) {
    *out_access = tg_tile_window(builder, layout->kept, &start);
    out_access->trusted = 1;
    tg_value *last = tg_tile_index(builder, KEPT_TERMS - layout->width);
    return tg_tile_begin_if(builder, tg_tile_binary(builder, TG_LE, start, last));
}

static void keep_terms(tg_site *site, const row_layout *layout, tg_value *start) {
    tg_builder *builder = site->generator->builder;
    tg_value *terms = tg_site_evaluate(site, layout->keeper->operands[0]);
    tg_access access;
    tg_op *branch = begin_if_kept(builder, layout, start, &access);
    access.value = terms;
    tg_tile_store(builder, access);
    tg_tile_end(builder, branch, NULL, 0);
}

static void recall_terms(tg_site *site, const row_layout *layout, tg_value *start) {
    tg_builder *builder = site->generator->builder;
    const tg_expression *term = layout->keeper->operands[0];
    tg_access access;
    tg_op *branch = begin_if_kept(builder, layout, start, &access);
    tg_value *terms = tg_tile_load(builder, access, site->shape);
    tg_tile_next(builder, branch, &terms, 1);
    terms = tg_site_evaluate(tg_site_inside(site, site->shape), term);
    site->values[term->id] = tg_tile_end(builder, branch, &terms, 1)[0];
}

// Passes over a row in chunks. One with no reduction stores the results.

typedef struct row_pass {
    const row_layout *layout;
    const tg_expression *reduction;
    tg_site *run;       // Is fixed on the outer axes.
    tg_value *next_row; // Or NULL. It is fetched meanwhile.
} row_pass;

static tg_value *end_sum(tg_generator *generator, tg_op *loop, tg_math math, tg_value *terms) {
    return tg_generate_end_loop(
        generator, loop,
        tg_tile_binary(generator->builder, math, tg_tile_loop_carried(loop, 0), terms));
}

static tg_value *take_chunks(const row_pass *pass, tg_block range, tg_edge edge, tg_value *totals) {
    tg_generator *generator = pass->run->generator;
    const row_layout *layout = pass->layout;
    tg_op *loop = tg_generate_begin_loop(generator, range.first, range.end, layout->width, totals);
    tg_value *start = tg_tile_loop_index(loop);
    if (pass->next_row) {
        tg_site *ahead = tg_site_begin(generator);
        tg_site_fix(ahead, &layout->rows, pass->next_row);
        tg_site_fix(ahead, &layout->run, start);
        tg_site_prefetch(ahead, &layout->rows, &layout->run, layout->width);
    }
    tg_site *site = chunk_at(pass->run, layout, start, edge);
    if (layout->keeper && pass->run->values[layout->keeper->id]) {
        recall_terms(site, layout, start);
    }
    if (!pass->reduction) {
        finish(site, true);
        return tg_generate_end_loop(generator, loop, NULL);
    }
    if (pass->reduction == layout->keeper) {
        keep_terms(site, layout, start);
    }
    return end_sum(generator, loop, pass->reduction->math, terms_at(site, pass->reduction));
}

// A processor tests for the end of the run only in its last chunk.
static tg_value *take_range(const row_pass *pass, tg_block range, tg_value *totals) {
    tg_generator *generator = pass->run->generator;
    tg_edge edge = edge_of(generator, pass->layout);
    if (edge != TG_EDGE_NONE && !tg_target_has_groups(generator->target)) {
        tg_value *width = tg_tile_index(generator->builder, pass->layout->width);
        tg_value *last =
            tg_generate_mul(generator, tg_generate_div(generator, range.end, width), width);
        totals = take_chunks(pass, (tg_block){range.first, last}, TG_EDGE_NONE, totals);
        range.first = last;
    }
    return take_chunks(pass, range, edge, totals);
}

static tg_op *begin_runs(const tg_site *row, row_pass *pass, tg_value *initial) {
    const tg_axes *outer = &pass->layout->outer;
    tg_op *loop = tg_generate_begin_loop(row->generator, NULL,
                                         tg_generate_extent(row->generator, outer), 1, initial);
    pass->run = tg_site_inside(row, row->shape);
    tg_site_fix(pass->run, outer, tg_tile_loop_index(loop));
    return loop;
}

// Each element of the tile keeps a total of its own. In a group these meet only once. On a
// processor they meet after each stretch, in f64 for a float sum, whose error then does not grow
// with the row.
static tg_value *reduce_chunks(const tg_site *row, row_pass pass) {
    tg_generator *generator = row->generator;
    tg_builder *builder = generator->builder;
    const tg_expression *reduction = pass.reduction;
    tg_math math = reduction->math;
    bool is_group = tg_target_has_groups(generator->target);
    tg_dtype wide = reduction->dtype == TG_F32 && math == TG_ADD ? TG_F64 : reduction->dtype;
    tg_value *strands = tg_generate_identities(generator, reduction, shape_of(pass.layout));
    tg_value *nothing =
        is_group ? strands : tg_tile_constant(builder, wide, tg_math_identity(math, wide));
    tg_value *length = tg_generate_extent(generator, &pass.layout->run);
    int64_t stretch = (is_group ? GROUP_STRETCH_CHUNKS : STRETCH_CHUNKS) * pass.layout->width;

    tg_op *runs = begin_runs(row, &pass, nothing);
    tg_op *stretches = tg_generate_begin_loop(generator, NULL, length, stretch, nothing);
    tg_value *first = tg_tile_loop_index(stretches);
    tg_value *end = tg_generate_min(generator, tg_generate_plus(generator, first, stretch), length);
    tg_value *total = take_range(&pass, (tg_block){first, end}, strands);
    total = is_group ? total : tg_tile_cast(builder, reduce_tile(builder, math, total), wide);
    total = end_sum(generator, runs, math, end_sum(generator, stretches, math, total));
    return is_group ? reduce_tile(builder, math, total)
                    : tg_tile_cast(builder, total, reduction->dtype);
}

static void finish_chunks(const tg_site *row, row_pass pass) {
    tg_generator *generator = row->generator;
    tg_op *runs = begin_runs(row, &pass, NULL);
    tg_block all = {tg_tile_index(generator->builder, 0),
                    tg_generate_extent(generator, &pass.layout->run)};
    take_range(&pass, all, NULL);
    tg_generate_end_loop(generator, runs, NULL);
}

// Rows.

// Only the first pass reads memory, so the longest of the others fetches the next row.
static void compute_row(tg_site *row, const row_layout *layout, tg_value *next_row) {
    tg_generator *generator = row->generator;
    tg_builder *builder = generator->builder;
    const tg_formula *formula = generator->formula;
    tg_site *whole = chunk_at(row, layout, tg_tile_index(builder, 0), edge_of(generator, layout));
    for (int i = formula->reductions.count - 1; i >= 0; i--) {
        const tg_expression *reduction = formula->reductions.items[i];
        row_pass pass = {layout, reduction,
                         .next_row = reduction == layout->keeper ? next_row : NULL};
        tg_value *total = layout->is_whole
                              ? reduce_tile(builder, reduction->math, terms_at(whole, reduction))
                              : reduce_chunks(row, pass);
        row->values[reduction->id] = total;
        whole->values[reduction->id] =
            layout->height > 1 ? tg_tile_broadcast(builder, total, whole->shape) : total;
    }
    finish(row, false);
    if (!(tg_axes_set(&formula->spanned) & tg_axes_set(&formula->reduced))) {
        return;
    }
    if (layout->is_whole) {
        finish(whole, true);
    } else {
        finish_chunks(row,
                      (row_pass){.layout = layout, .next_row = layout->keeper ? NULL : next_row});
    }
}

static row_layout lay_out_row(tg_generator *generator, const tg_axes *axes) {
    tg_size rows = tg_generate_elements(generator, axes);
    row_layout layout = {.rows = *axes, .outer = generator->formula->reduced, .height = 1};
    layout.run = tg_formula_take_run(generator->formula, &layout.outer);
    int64_t length = 0;
    bool is_known =
        tg_size_is_constant(tg_generate_elements(generator, &layout.run), &length) && length > 0;
    if (!tg_target_has_groups(generator->target)) {
        layout.is_whole = is_known && length <= WHOLE_ROW && layout.outer.count == 0;
        int64_t chunk = (int64_t)CHUNK_VECTORS * tg_generate_lanes(generator->target, TG_F32);
        layout.width = layout.is_whole || (is_known && length < chunk) ? length : chunk;
        if (!layout.is_whole && layout.outer.count == 0) {
            choose_keeper(generator, &layout);
        }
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

static void compute_block(tg_generator *generator, tg_size length, const row_layout *layout) {
    const tg_axes *rows = &layout->rows;
    tg_size block = tg_size_plus(
        tg_size_div(tg_generate_constant(generator, PROGRAM_POINTS), tg_size_plus(length, 1)), 1);
    tg_block taken = tg_generate_block(generator, rows, block);
    tg_op *loop = tg_generate_begin_loop(generator, taken.first, taken.end, 1, NULL);
    tg_site *row = tg_site_begin(generator);
    tg_site_fix(row, rows, tg_tile_loop_index(loop));
    bool fetches = rows->count > 0 && layout->run.count > 0 && layout->outer.count == 0;
    compute_row(row, layout,
                fetches ? tg_generate_plus(generator, tg_tile_loop_index(loop), 1) : NULL);
    tg_generate_end_loop(generator, loop, NULL);
}

static void compute_in_group(tg_generator *generator, const row_layout *layout) {
    tg_site *row = tg_site_inside(tg_site_begin(generator), TG_SHAPE(layout->height, 1));
    tg_spread_over_grid(row, &layout->rows, 0);
    row->shape = layout->height > 1 ? row->shape : TG_SCALAR;
    compute_row(row, layout, NULL);
}

void tg_generate_rows(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    tg_axes rows = tg_axes_among(&formula->spanned, ~tg_axes_set(&formula->reduced));
    tg_size count = tg_generate_elements(generator, &rows);
    tg_size length = tg_generate_elements(generator, &formula->reduced);
    row_layout layout = lay_out_row(generator, &rows);
    if (tg_target_has_groups(generator->target)) {
        compute_in_group(generator, &layout);
    } else {
        compute_block(generator, length, &layout);
    }
    generator->result.cycles =
        tg_generate_cycles(generator, tg_size_mul(count, tg_size_plus(length, ROW_OVERHEAD)));
}
