#include "kernels/formula.h"

uint32_t tg_axes_set(const tg_axes *axes) {
    uint32_t set = 0;
    for (int i = 0; i < axes->count; i++) {
        set |= 1U << axes->at[i];
    }
    return set;
}

tg_axes tg_axes_among(const tg_axes *axes, uint32_t set) {
    tg_axes result = {0};
    for (int i = 0; i < axes->count; i++) {
        if (tg_axis_is_in(set, axes->at[i])) {
            tg_axes_append(&result, axes->at[i]);
        }
    }
    return result;
}

static uint32_t unseen_axes(const tg_expression *expression, bool *seen) {
    if (!expression || seen[expression->id]) {
        return 0;
    }
    seen[expression->id] = true;
    uint32_t set = unseen_axes(expression->place.affine.index, seen);
    for (int axis = 0; axis < TG_INDEXED_AXIS; axis++) {
        set |= expression->place.affine.steps[axis] ? 1U << axis : 0;
    }
    for (int i = 0; i < expression->operand_count; i++) {
        set |= unseen_axes(expression->operands[i], seen);
    }
    return set;
}

uint32_t tg_formula_axes_of(tg_arena *arena, const tg_formula *formula,
                            const tg_expression *expression) {
    return unseen_axes(expression, TG_NEW(arena, bool, formula->expressions.count));
}

bool tg_formula_joins(const tg_formula *formula, const tg_affine *affine, int outer, int inner) {
    if (!affine->steps[outer] || !affine->steps[inner]) {
        return affine->steps[outer] == affine->steps[inner];
    }
    return affine->steps[outer] == tg_size_mul(affine->steps[inner], formula->extents[inner]);
}

bool tg_formula_is_contiguous(const tg_formula *formula, const tg_affine *affine,
                              const tg_axes *axes) {
    for (int i = 1; i < axes->count; i++) {
        if (!tg_formula_joins(formula, affine, axes->at[i - 1], axes->at[i])) {
            return false;
        }
    }
    tg_size step = axes->count > 0 ? affine->steps[axes->at[axes->count - 1]] : NULL;
    return step && tg_size_is(step, 1);
}

static bool all_join(const tg_formula *formula, int outer, int inner) {
    TG_FOR_EACH (expression, &formula->expressions) {
        if (!tg_formula_joins(formula, &(*expression)->place.affine, outer, inner)) {
            return false;
        }
    }
    TG_FOR_EACH (result, &formula->results) {
        if (!tg_formula_joins(formula, &result->place.affine, outer, inner)) {
            return false;
        }
    }
    return true;
}

tg_axes tg_formula_take_run(const tg_formula *formula, tg_axes *axes) {
    int first = axes->count > 0 ? axes->count - 1 : 0;
    while (first > 0 && all_join(formula, axes->at[first - 1], axes->at[first])) {
        first--;
    }
    tg_axes run = {0};
    for (int i = first; i < axes->count; i++) {
        tg_axes_append(&run, axes->at[i]);
    }
    axes->count = first;
    return run;
}
