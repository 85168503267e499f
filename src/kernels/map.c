// Any chain of elementwise ops and moves: broadcasts, transposes, slices, gathers and the pieces of
// a concatenation.
#include "base/integer.h"
#include "kernels/sweep.h"

enum {
    PROGRAM_POINTS = 4096,
    LONG_TILE = 1008,     // Whole vectors, but no factor of usual extents, so those share a kernel.
    TRANSPOSED_TILE = 64, // Keeps the cache lines of a strided operand until they are used up.
};

static bool reads_across(const tg_formula *formula, const tg_axes *inner) {
    TG_FOR_EACH (expression, &formula->expressions) {
        int64_t step = 0;
        tg_size size = inner->count > 0
                           ? (*expression)->place.affine.steps[inner->at[inner->count - 1]]
                           : NULL;
        if ((*expression)->kind == TG_EXPRESSION_LOAD && size && tg_size_is_constant(size, &step) &&
            step > 2) {
            return true;
        }
    }
    return false;
}

void tg_generate_map(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    tg_sweep sweep = tg_sweep_plan(formula);
    int64_t lanes = tg_generate_lanes(generator->target, TG_F32);
    bool is_transposing = sweep.middle.count > 0 && reads_across(formula, &sweep.inner);
    int64_t columns = is_transposing ? TRANSPOSED_TILE : LONG_TILE;
    // A store stops at the end of a row. A check, or a value that several stores share, does not.
    if (formula->results.count > 1 || formula->results.items[0].condition) {
        columns = tg_min(
            4 * lanes,
            tg_round_up(tg_max(1, tg_size_estimate(tg_generate_elements(generator, &sweep.inner))),
                        lanes));
    }

    tg_site_finish(tg_sweep_begin(generator, &sweep, 1, columns,
                                  is_transposing ? columns : PROGRAM_POINTS, PROGRAM_POINTS));
    tg_sweep_end(generator, &sweep);
    generator->result.cycles = tg_generate_cycles(
        generator,
        tg_size_times(tg_generate_elements(generator, &formula->spanned), is_transposing ? 4 : 1));
}
