// Reductions with the vectors across them, each lane keeping a total of its own: pooling,
// depthwise convolution, and sums over leading axes. A group with few results shares out the terms
// too, over the rows of its tile.
#include "base/integer.h"
#include "kernels/sliding.h"
#include "kernels/spread.h"
#include "kernels/sweep.h"

enum {
    PROGRAM_POINTS = 2048,
    MAX_ROWS = 8,
    LONG_SUM = 64,
    FAR_TERMS = 1024, // Elements from one to the next.
    TERMS_AHEAD = 8,
    STRAND_COLUMNS = 32,
    RUN_LENGTH = 256, // Longer sums are made of partial ones, which bounds their rounding error.
};

static bool sums_products(const tg_expression *reduction) {
    const tg_expression *operand = reduction->operands[0];
    return reduction->math == TG_ADD && operand->kind == TG_EXPRESSION_MATH &&
           operand->math == TG_MUL && tg_dtype_is(operand->dtype, TG_KIND_FLOAT);
}

// A total for each of the formula's reductions.
static tg_value **identities(const tg_site *site) {
    tg_generator *generator = site->generator;
    const tg_formula *formula = generator->formula;
    tg_value **totals = TG_NEW(generator->arena, tg_value *, formula->reductions.count);
    for (int i = 0; i < formula->reductions.count; i++) {
        totals[i] = tg_generate_identities(generator, formula->reductions.items[i], site->shape);
    }
    return totals;
}

static tg_op *begin_loop(tg_generator *generator, tg_value *lower, tg_value *upper, int64_t step,
                         tg_value *const *totals) {
    tg_builder *builder = generator->builder;
    return tg_tile_begin_for(builder, lower ? lower : tg_tile_index(builder, 0), upper,
                             tg_tile_index(builder, step), totals,
                             generator->formula->reductions.count);
}

static tg_value **carried(tg_generator *generator, const tg_op *loop) {
    return tg_arena_copy(generator->arena, loop->regions[0].parameters.items + 1,
                         generator->formula->reductions.count, sizeof(tg_value *));
}

static tg_value **end_loop(tg_generator *generator, tg_op *loop, tg_value *const *totals) {
    return tg_tile_end(generator->builder, loop, totals, generator->formula->reductions.count);
}

// The terms that are taken in one step, each into a strand of totals of its own.
typedef struct terms {
    tg_axes run;
    int64_t strands;
    const tg_axes *fetched; // Or NULL. The columns, if later terms are prefetched.
} terms;

static tg_value *add_term(tg_site *site, const terms *taken, const tg_expression *reduction,
                          tg_value *total) {
    tg_builder *builder = site->generator->builder;
    const tg_expression *operand = reduction->operands[0];
    if (taken->strands > 1) {
        tg_value *inside = tg_site_mask(site, tg_site_evaluate(site, operand),
                                        tg_math_identity(reduction->math, reduction->dtype));
        return tg_tile_binary(builder, reduction->math, total, inside);
    }
    if (!sums_products(reduction)) {
        return tg_tile_binary(builder, reduction->math, total, tg_site_evaluate(site, operand));
    }
    tg_value *left = tg_site_evaluate(site, operand->operands[0]);
    tg_value *right = tg_site_evaluate(site, operand->operands[1]);
    return tg_tile_ternary(builder, TG_FMA, left, right, total);
}

static void fetch_ahead(const tg_site *tile, const terms *taken, tg_value *position) {
    tg_site *corner = tg_site_begin(tile->generator);
    TG_FOR_EACH (coordinate, &tile->coordinates) {
        tg_site_fix(corner, &coordinate->axes, coordinate->start);
    }
    tg_site_fix(corner, &taken->run, tg_generate_plus(tile->generator, position, TERMS_AHEAD));
    tg_site_prefetch(corner, &taken->run, taken->fetched, tile->shape.extents[1]);
}

static tg_value **accumulate(const tg_site *outer, const terms *taken, tg_value *lower,
                             tg_value *upper, tg_value **totals) {
    tg_generator *generator = outer->generator;
    tg_op *loop = begin_loop(generator, lower, upper, taken->strands, totals);
    if (taken->fetched) {
        fetch_ahead(outer, taken, tg_tile_loop_index(loop));
    }
    tg_site *site = tg_site_inside(outer, outer->shape);
    tg_site_span(site, &taken->run, tg_tile_loop_index(loop), taken->strands > 1 ? 0 : TG_NO_AXIS,
                 tg_site_edge(generator, &taken->run, taken->strands, TG_EDGE_ZERO));
    totals = carried(generator, loop);
    for (int i = 0; i < generator->formula->reductions.count; i++) {
        totals[i] = add_term(site, taken, generator->formula->reductions.items[i], totals[i]);
    }
    return end_loop(generator, loop, totals);
}

static tg_value **accumulate_in_parts(const tg_site *site, const terms *taken, tg_value **totals) {
    tg_generator *generator = site->generator;
    tg_value *extent = tg_generate_extent(generator, &taken->run);
    int64_t length = RUN_LENGTH * taken->strands;
    tg_op *loop = begin_loop(generator, NULL, extent, length, totals);
    tg_value *lower = tg_tile_loop_index(loop);
    tg_value *upper =
        tg_generate_min(generator, tg_generate_plus(generator, lower, length), extent);
    tg_value **parts = accumulate(site, taken, lower, upper, identities(site));
    totals = carried(generator, loop);
    for (int i = 0; i < generator->formula->reductions.count; i++) {
        totals[i] = tg_tile_binary(
            generator->builder, generator->formula->reductions.items[i]->math, totals[i], parts[i]);
    }
    return end_loop(generator, loop, totals);
}

static tg_value *join_strands(const tg_site *tile, tg_math math, tg_value *totals) {
    tg_builder *builder = tile->generator->builder;
    return tg_tile_reshape(builder, tg_tile_reduce(builder, math, totals, 1), tile->shape);
}

// With several strands, the tile has one row.
static void reduce(tg_site *tile, const tg_axes *fetched, bool is_long, int64_t strands) {
    tg_generator *generator = tile->generator;
    const tg_formula *formula = generator->formula;
    tg_axes outer = formula->reduced;
    terms taken = {tg_formula_take_run(formula, &outer), strands, fetched};
    tg_shape shape = tile->shape;
    if (strands > 1) {
        shape.extents[0] = strands;
        taken.run = formula->reduced;
        outer.count = 0;
    }
    tg_site *site = tg_site_inside(tile, shape);
    tg_op *loop =
        begin_loop(generator, NULL, tg_generate_extent(generator, &outer), 1, identities(site));
    tg_site_fix(site, &outer, tg_tile_loop_index(loop));
    tg_value **totals = carried(generator, loop);
    totals =
        is_long ? accumulate_in_parts(site, &taken, totals)
                : accumulate(site, &taken, NULL, tg_generate_extent(generator, &taken.run), totals);
    totals = end_loop(generator, loop, totals);
    for (int i = 0; i < formula->reductions.count; i++) {
        const tg_expression *reduction = formula->reductions.items[i];
        tile->values[reduction->id] =
            strands > 1 ? join_strands(tile, reduction->math, totals[i]) : totals[i];
    }
}

// The height that covers `extent` with the least work, counting a row's worth for each tile.
static int64_t choose_rows(int64_t extent, int64_t most) {
    int64_t best = 1;
    for (int64_t rows = 2; rows <= most; rows++) {
        if (tg_ceil_div(extent, rows) * (rows + 1) < tg_ceil_div(extent, best) * (best + 1)) {
            best = rows;
        }
    }
    return best;
}

// As in a row times a wide matrix. Each term then lies on another page, which a processor does not
// foresee. So it takes more of each at a time, and prefetches.
static bool has_far_terms(tg_generator *generator, const tg_sweep *sweep) {
    const tg_formula *formula = generator->formula;
    return !tg_target_has_groups(generator->target) && formula->reductions.count == 1 &&
           formula->reduced.count > 0 && !tg_generate_is_heavy(generator) &&
           !tg_size_is_at_most(tg_generate_elements(generator, &sweep->inner), FAR_TERMS - 1);
}

static tg_sweep_tile fill_registers(tg_generator *generator, const tg_sweep *sweep, tg_size taps,
                                    bool is_long) {
    tg_size height = tg_generate_elements(generator, &sweep->middle);
    tg_size width = tg_generate_elements(generator, &sweep->inner);
    int64_t lanes =
        tg_generate_lanes(generator->target, generator->formula->reductions.items[0]->dtype);
    int64_t registers = generator->target->vector_registers - 2;
    int64_t rows =
        is_long || tg_generate_is_heavy(generator)
            ? 1
            : choose_rows(tg_size_is_constant(height, NULL) ? tg_size_estimate(height) : 4,
                          MAX_ROWS);
    bool is_far = is_long && has_far_terms(generator, sweep);
    int64_t vectors = is_far ? 8 : 4;
    bool is_known = tg_size_is_constant(width, NULL);
    while (vectors > 1 && ((rows + !is_far) * vectors > registers * 2 / 3 ||
                           (is_known && !tg_generate_divides(vectors * lanes, width)))) {
        vectors /= 2;
    }

    int64_t points =
        is_long ? tg_max(vectors * lanes, PROGRAM_POINTS / tg_max(1, tg_size_estimate(taps)))
                : PROGRAM_POINTS;
    return (tg_sweep_tile){rows, vectors * lanes, TG_EDGE_REPEAT, .program_points = points};
}

// Whether the results alone might leave some of the device idle.
static bool has_few_results(tg_generator *generator) {
    const tg_target *target = generator->target;
    tg_size results = tg_generate_elements(generator, &generator->formula->spanned);
    return tg_size_estimate(results) < tg_spread_points(target) * target->group.compute_units;
}

static void sweep_tiles(tg_generator *generator, tg_sweep sweep, tg_size taps) {
    bool is_long = !tg_size_is_constant(taps, NULL) || tg_size_estimate(taps) >= LONG_SUM;

    tg_sweep_tile tile;
    int64_t strands = 1;
    if (!tg_target_has_groups(generator->target)) {
        tile = fill_registers(generator, &sweep, taps, is_long);
    } else if (is_long && has_few_results(generator)) {
        tg_size width = tg_generate_elements(generator, &sweep.inner);
        tile = (tg_sweep_tile){.rows = 1, .columns = tg_spread_cover(width, STRAND_COLUMNS)};
        strands = tg_spread_cover(taps, tg_spread_points(generator->target) / tile.columns);
    } else {
        tile = tg_sweep_spread(generator, &sweep, INT64_MAX);
    }
    tg_site *site = tg_sweep_begin(generator, &sweep, tile);
    reduce(site, is_long && has_far_terms(generator, &sweep) ? &sweep.inner : NULL, is_long,
           strands);
    tg_site_finish(site);
    tg_sweep_end(generator, &sweep);
}

void tg_generate_windows(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_expression *reduction = formula->reductions.items[0];
    tg_sweep sweep = tg_sweep_plan(formula);
    tg_size taps = tg_generate_elements(generator, &formula->reduced);
    if (!tg_sliding_generate(generator, &sweep)) {
        sweep_tiles(generator, sweep, taps);
    }

    int64_t lanes = tg_generate_lanes(generator->target, reduction->dtype);
    tg_size all_terms = tg_size_mul(tg_generate_elements(generator, &formula->spanned), taps);
    generator->result.cycles = tg_size_add(
        tg_size_div(all_terms, tg_generate_constant(generator, tg_max(1, lanes / 2))),
        tg_generate_cycles(generator, tg_generate_elements(generator, &formula->spanned)));
    if (sums_products(reduction)) {
        generator->result.product_flops = tg_size_times(all_terms, 2);
    }
}
