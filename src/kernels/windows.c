// One reduction with the vectors across it, each lane keeping a total of its own: pooling,
// depthwise convolution, and sums over leading axes.
#include "base/integer.h"
#include "kernels/sweep.h"

enum {
    PROGRAM_POINTS = 2048,
    MAX_ROWS = 8,
    RUN_LENGTH = 256, // Longer sums are made of partial ones, which bounds their rounding error.
};

static bool sums_products(const tg_expression *reduction) {
    const tg_expression *operand = reduction->operands[0];
    return reduction->math == TG_ADD && operand->kind == TG_EXPRESSION_MATH &&
           operand->math == TG_MUL && tg_dtype_is(operand->dtype, TG_KIND_FLOAT);
}

static tg_value *identity(tg_site *site, const tg_expression *reduction) {
    tg_builder *builder = site->generator->builder;
    return tg_tile_broadcast(builder,
                             tg_tile_constant(builder, reduction->dtype,
                                              tg_math_identity(reduction->math, reduction->dtype)),
                             site->shape);
}

static tg_value *accumulate(const tg_site *outer, const tg_axes *run, tg_value *lower,
                            tg_value *upper, tg_value *total) {
    tg_generator *generator = outer->generator;
    const tg_expression *reduction = generator->formula->reductions.items[0];
    const tg_expression *operand = reduction->operands[0];
    tg_op *loop = tg_generate_begin_loop(generator, lower, upper, 1, total);
    tg_site *site = tg_site_inside(outer, outer->shape);
    tg_site_fix(site, run, tg_tile_loop_index(loop));
    total = tg_tile_loop_carried(loop, 0);
    if (!sums_products(reduction)) {
        return tg_generate_end_loop(generator, loop,
                                    tg_tile_binary(generator->builder, reduction->math, total,
                                                   tg_site_evaluate(site, operand)));
    }
    tg_value *left = tg_site_evaluate(site, operand->operands[0]);
    tg_value *right = tg_site_evaluate(site, operand->operands[1]);
    return tg_generate_end_loop(generator, loop,
                                tg_tile_ternary(generator->builder, TG_FMA, left, right, total));
}

static tg_value *accumulate_in_parts(tg_site *site, const tg_axes *run, tg_value *total) {
    tg_generator *generator = site->generator;
    const tg_expression *reduction = generator->formula->reductions.items[0];
    tg_value *extent = tg_generate_extent(generator, run);
    tg_op *loop = tg_generate_begin_loop(generator, NULL, extent, RUN_LENGTH, total);
    tg_value *lower = tg_tile_loop_index(loop);
    tg_value *upper = tg_generate_min(
        generator, tg_generate_add(generator, lower, tg_tile_index(generator->builder, RUN_LENGTH)),
        extent);
    tg_value *part = accumulate(site, run, lower, upper, identity(site, reduction));
    return tg_generate_end_loop(
        generator, loop,
        tg_tile_binary(generator->builder, reduction->math, tg_tile_loop_carried(loop, 0), part));
}

static tg_value *reduce(const tg_site *tile, bool is_long) {
    tg_generator *generator = tile->generator;
    tg_axes outer = generator->formula->reduced;
    tg_axes run = tg_formula_take_run(generator->formula, &outer);
    tg_site *site = tg_site_inside(tile, tile->shape);
    tg_op *loop = tg_generate_begin_loop(generator, NULL, tg_generate_extent(generator, &outer), 1,
                                         identity(site, generator->formula->reductions.items[0]));
    tg_site_fix(site, &outer, tg_tile_loop_index(loop));
    tg_value *total = tg_tile_loop_carried(loop, 0);
    total = is_long ? accumulate_in_parts(site, &run, total)
                    : accumulate(site, &run, NULL, tg_generate_extent(generator, &run), total);
    return tg_generate_end_loop(generator, loop, total);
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

void tg_generate_windows(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_expression *reduction = formula->reductions.items[0];
    tg_sweep sweep = tg_sweep_plan(formula);
    tg_size taps = tg_generate_elements(generator, &formula->reduced);
    tg_size height = tg_generate_elements(generator, &sweep.middle);
    tg_size width = tg_generate_elements(generator, &sweep.inner);
    bool is_long = !tg_size_is_constant(taps, NULL) || tg_size_estimate(taps) > RUN_LENGTH;

    int64_t lanes = tg_generate_lanes(generator->target, reduction->dtype);
    int64_t registers = generator->target->vector_registers - 2;
    int64_t rows =
        is_long ? 1
                : choose_rows(tg_size_is_constant(height, NULL) ? tg_size_estimate(height) : 4,
                              MAX_ROWS);
    int64_t vectors = 4;
    bool is_known = tg_size_is_constant(width, NULL);
    while (vectors > 1 && ((rows + 1) * vectors > registers * 2 / 3 ||
                           (is_known && !tg_generate_divides(vectors * lanes, width)))) {
        vectors /= 2;
    }

    int64_t points = is_long ? vectors * lanes : PROGRAM_POINTS;
    tg_site *site = tg_sweep_begin(
        generator, &sweep,
        (tg_sweep_tile){rows, vectors * lanes, TG_EDGE_REPEAT, .program_points = points});
    site->values[reduction->id] = reduce(site, is_long);
    tg_site_finish(site);
    tg_sweep_end(generator, &sweep);

    tg_size terms = tg_size_mul(tg_generate_elements(generator, &formula->spanned), taps);
    generator->result.cycles = tg_size_add(
        tg_size_div(terms, tg_generate_constant(generator, lanes / 2)),
        tg_generate_cycles(generator, tg_generate_elements(generator, &formula->spanned)));
    if (sums_products(reduction)) {
        generator->result.product_flops = tg_size_times(terms, 2);
    }
}
