// Any chain of elementwise ops and moves: broadcasts, transposes, slices, gathers and the pieces of
// a concatenation.
#include "base/integer.h"
#include "kernels/sweep.h"

enum {
    PROGRAM_POINTS = 4096,
    LONG_TILE = 1008, // Whole vectors, but no factor of usual extents, so those share a kernel.
    SQUARE_TILE = 32,
    MISS_CYCLES = 100, // For each row that a gather fetches from wherever it may be.
};

static tg_size step_along(const tg_expression *expression, const tg_axes *axes) {
    return axes->count > 0 ? expression->place.affine.steps[axes->at[axes->count - 1]] : NULL;
}

// Whether an operand's memory runs along the middle axes while the results' runs along the inner.
static bool transposes(const tg_formula *formula, const tg_sweep *sweep) {
    TG_FOR_EACH (item, &formula->expressions) {
        tg_size middle = step_along(*item, &sweep->middle);
        tg_size inner = step_along(*item, &sweep->inner);
        if ((*item)->kind == TG_EXPRESSION_LOAD && middle && tg_size_is(middle, 1) && inner &&
            !tg_size_is(inner, 1)) {
            return true;
        }
    }
    return false;
}

static bool gathers(const tg_formula *formula) {
    TG_FOR_EACH (item, &formula->expressions) {
        if ((*item)->place.affine.index) {
            return true;
        }
    }
    return false;
}

static bool may_reach(tg_size extent, int64_t least) {
    return !tg_size_is_constant(extent, NULL) || tg_size_estimate(extent) >= least;
}

void tg_generate_map(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    tg_sweep sweep = tg_sweep_plan(formula);
    tg_size width = tg_generate_elements(generator, &sweep.inner);
    tg_size points = tg_generate_elements(generator, &formula->spanned);
    int64_t lanes = tg_generate_lanes(generator->target, TG_F32);
    tg_sweep_tile tile = {1, LONG_TILE, TG_EDGE_ZERO, .program_points = PROGRAM_POINTS};
    generator->result.cycles = tg_generate_cycles(generator, points);

    bool wants_squares = transposes(formula, &sweep) &&
                         may_reach(tg_generate_elements(generator, &sweep.middle), lanes / 2) &&
                         may_reach(width, lanes / 2);
    if (tg_target_has_groups(generator->target)) {
        tile = tg_sweep_spread(generator, &sweep, wants_squares ? SQUARE_TILE : INT64_MAX);
    } else if (wants_squares) {
        tile.rows = tile.columns = SQUARE_TILE;
    } else if (tg_generate_is_heavy(generator) || formula->results.items[0].condition) {
        // A store stops at the end of a row. A check, or a value in registers, does not.
        tile.columns = tg_min(4 * lanes, tg_round_up(tg_max(1, tg_size_estimate(width)), lanes));
    }
    if (gathers(formula)) {
        tile.program_points /= 4;
        generator->result.cycles = tg_size_add(
            generator->result.cycles, tg_size_times(tg_size_div(points, width), MISS_CYCLES));
    }
    tg_site_finish(tg_sweep_begin(generator, &sweep, tile));
    tg_sweep_end(generator, &sweep);
}
