#include "tile/passes/affine.h"

#include <stdbool.h>

// With these limits nothing overflows, here or where terms are evaluated.
static const tg_wide largest_factor = (tg_wide)1 << 48;
static const tg_wide largest_constant = (tg_wide)1 << 70;

static bool is_within(tg_wide x, tg_wide largest) {
    return -largest <= x && x <= largest;
}

static const tg_affine *keep(tg_arena *arena, tg_affine form) {
    return tg_arena_copy(arena, &form, 1, sizeof form);
}

const tg_affine *tg_affine_constant(tg_arena *arena, tg_wide constant) {
    return keep(arena, (tg_affine){.constant = constant});
}

const tg_affine *tg_affine_scalar(tg_arena *arena, int id) {
    return keep(arena, (tg_affine){.count = 1, .terms = {{id, 1, 0}}});
}

const tg_affine *tg_affine_coordinate(tg_arena *arena, int axis, int64_t extent) {
    return keep(arena,
                (tg_affine){.count = extent > 1, .terms = {{tg_affine_flip(axis), 1, extent}}});
}

const tg_affine *tg_affine_add(tg_arena *arena, const tg_affine *a, const tg_affine *b,
                               tg_wide factor) {
    if (!a || !b || !is_within(factor, largest_factor)) {
        return NULL;
    }
    tg_affine sum = {.constant = a->constant + b->constant * factor};
    for (int i = 0, j = 0; i < a->count || j < b->count;) {
        bool is_from_a =
            j == b->count || (i < a->count && a->terms[i].variable <= b->terms[j].variable);
        tg_affine_term term = is_from_a ? a->terms[i++] : b->terms[j];
        tg_wide total = is_from_a ? term.factor : 0;
        if (j < b->count && b->terms[j].variable == term.variable) {
            total += b->terms[j++].factor * factor;
        }
        if (total == 0) {
            continue;
        }
        if (sum.count == TG_MAX_TERMS || !is_within(total, largest_factor)) {
            return NULL;
        }
        term.factor = (int64_t)total;
        sum.terms[sum.count++] = term;
    }
    return is_within(sum.constant, largest_constant) ? keep(arena, sum) : NULL;
}

const tg_affine *tg_affine_plus(tg_arena *arena, const tg_affine *a, tg_wide constant) {
    return tg_affine_add(arena, a, &(tg_affine){.constant = constant}, 1);
}

const tg_affine *tg_affine_times(tg_arena *arena, const tg_affine *a, tg_wide factor) {
    return tg_affine_add(arena, &(tg_affine){0}, a, factor);
}

const tg_affine *tg_affine_substitute(tg_arena *arena, const tg_affine *a,
                                      const tg_affine *const *coordinates) {
    if (!a) {
        return NULL;
    }
    const tg_affine *sum = tg_affine_constant(arena, a->constant);
    for (const tg_affine_term *term = a->terms; term < a->terms + a->count; term++) {
        const tg_affine *variable = term->variable < 0 ? coordinates[tg_affine_flip(term->variable)]
                                                       : tg_affine_scalar(arena, term->variable);
        sum = tg_affine_add(arena, sum, variable, term->factor);
    }
    return sum;
}

int64_t tg_affine_factor(const tg_affine *a, int variable) {
    for (int i = 0; i < a->count; i++) {
        if (a->terms[i].variable == variable) {
            return a->terms[i].factor;
        }
    }
    return 0;
}
