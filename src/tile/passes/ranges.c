// One forward pass. Ops are numbered in its order, so that a fact can name the span where it holds.
#include "tile/passes/ranges.h"

#include <limits.h>

#include "base/map.h"
#include "tile/builder.h"

enum {
    // These keep the pass linear.
    MAX_INEQUALITIES = 8,
    MAX_FACTS_READ = 16,
};

// Bounds that hold after op `first`, up to and including op `*last`.
typedef struct fact {
    tg_interval bounds;
    int first;
    const int *last;
} fact;

typedef struct knowledge {
    tg_interval bounds;
    const tg_affine *form;
    tg_inequalities implied[2]; // By false, and by true.
    TG_LIST(fact) facts;        // In order.
} knowledge;

struct tg_ranges {
    tg_arena *arena;
    const tg_kernel *kernel;
    knowledge *values; // By id.
    tg_map numbers;    // By op.
    int number;        // Of the op being visited.
    int *last;         // Of the region being visited, once that has ended.
};

// Questions.

static tg_interval bounds_of_variable(const tg_ranges *r, int number, int id) {
    const knowledge *known = &r->values[id];
    tg_interval bounds = known->bounds;
    for (int i = 0; i < known->facts.count && i < MAX_FACTS_READ; i++) {
        // The first facts are often those of the widest scope, and the last ones the nearest.
        const fact *f = &known->facts.items[i % 2 ? known->facts.count - 1 - i / 2 : i / 2];
        if (f->first < number && number <= *f->last) {
            bounds = tg_interval_meet(bounds, f->bounds);
        }
    }
    return bounds;
}

static tg_interval bounds_of_term(const tg_ranges *r, int number, const tg_affine_term *term) {
    tg_interval variable = term->variable < 0 ? (tg_interval){0, term->extent - 1}
                                              : bounds_of_variable(r, number, term->variable);
    return tg_interval_add((tg_interval){0}, variable, term->factor);
}

static tg_interval bounds_of_form(const tg_ranges *r, int number, const tg_affine *form) {
    tg_interval sum = {form->constant, form->constant};
    for (int i = 0; i < form->count; i++) {
        sum = tg_interval_add(sum, bounds_of_term(r, number, &form->terms[i]), 1);
    }
    return sum;
}

static tg_interval bounds_of_value(const tg_ranges *r, int number, const tg_value *value) {
    const knowledge *known = &r->values[value->id];
    return known->form ? tg_interval_meet(known->bounds, bounds_of_form(r, number, known->form))
                       : known->bounds;
}

static int number_of(const tg_ranges *r, const tg_op *op) {
    return *(const int *)tg_map_get(&r->numbers, (const void *)&op, sizeof(const tg_op *));
}

const tg_affine *tg_ranges_form(const tg_ranges *ranges, const tg_value *value) {
    return ranges->values[value->id].form;
}

const tg_inequalities *tg_ranges_implied(const tg_ranges *ranges, const tg_value *condition,
                                         bool truth) {
    return &ranges->values[condition->id].implied[truth];
}

tg_interval tg_ranges_of_value(const tg_ranges *ranges, const tg_op *op, const tg_value *value) {
    return bounds_of_value(ranges, number_of(ranges, op), value);
}

tg_interval tg_ranges_of_form(const tg_ranges *ranges, const tg_op *op, const tg_affine *form) {
    return bounds_of_form(ranges, number_of(ranges, op), form);
}

tg_positions tg_ranges_of_access(const tg_ranges *ranges, const tg_op *access, int axis) {
    tg_arena *arena = ranges->arena;
    int number = number_of(ranges, access);
    tg_access parts = tg_op_access(access);
    tg_positions found = {bounds_of_value(ranges, number, parts.indices[axis]),
                          tg_ranges_form(ranges, parts.indices[axis])};
    if (parts.axes[axis] != TG_NO_AXIS) {
        int64_t extent = tg_op_accessed(access)->shape.extents[parts.axes[axis]];
        found.bounds.most += extent - 1;
        found.form = tg_affine_add(arena, found.form,
                                   tg_affine_coordinate(arena, parts.axes[axis], extent), 1);
    }
    if (!parts.mask) {
        return found;
    }
    // What is not negative can only raise a position when added, and lower it when taken away.
    TG_FOR_EACH (excess, tg_ranges_implied(ranges, parts.mask, true)) {
        const tg_affine *lowered = tg_affine_add(arena, found.form, *excess, -1);
        const tg_affine *raised = tg_affine_add(arena, found.form, *excess, 1);
        if (lowered && raised) {
            found.bounds = tg_interval_meet(
                found.bounds, (tg_interval){bounds_of_form(ranges, number, lowered).least,
                                            bounds_of_form(ranges, number, raised).most});
        }
    }
    return found;
}

// Facts.

static tg_wide floor_div(tg_wide a, tg_wide b) {
    return a / b - (a % b < 0);
}

// Each scalar's term must make up for the rest of the form, at the element where that is least.
static void assume_inequality(tg_ranges *r, const tg_affine *form) {
    tg_wide most = form->constant;
    for (const tg_affine_term *term = form->terms; term < form->terms + form->count; term++) {
        tg_interval bounds = bounds_of_term(r, r->number, term);
        most += term->variable < 0 ? bounds.least : bounds.most;
    }
    for (const tg_affine_term *term = form->terms; term < form->terms + form->count; term++) {
        if (term->variable < 0) {
            continue;
        }
        tg_wide rest = most - bounds_of_term(r, r->number, term).most;
        tg_interval bounds = r->values[term->variable].bounds;
        if (term->factor > 0) {
            bounds.least = -floor_div(rest, term->factor);
        } else {
            bounds.most = floor_div(rest, -term->factor);
        }
        TG_PUSH(r->arena, &r->values[term->variable].facts, (fact){bounds, r->number, r->last});
    }
}

static void assume(tg_ranges *r, const tg_value *condition, bool truth) {
    TG_FOR_EACH (form, tg_ranges_implied(r, condition, truth)) {
        assume_inequality(r, *form);
    }
}

// Bools.

static bool can_be_met(const tg_ranges *r, const tg_affine *form) {
    return !form || bounds_of_form(r, r->number, form).most >= 0;
}

// Also learns that the bool is never `truth`, if that would contradict itself.
static void imply(tg_ranges *r, knowledge *known, bool truth, const tg_affine *form) {
    tg_inequalities *all = &known->implied[truth];
    bool is_possible = can_be_met(r, form);
    TG_FOR_EACH (other, all) {
        is_possible &= can_be_met(r, tg_affine_add(r->arena, form, *other, 1));
    }
    if (!is_possible) {
        known->bounds = (tg_interval){!truth, !truth};
    } else if (form && all->count < MAX_INEQUALITIES) {
        TG_PUSH(r->arena, all, form);
    }
}

static bool is_always(const knowledge *known, bool truth) {
    return known->bounds.least == truth && known->bounds.most == truth;
}

static knowledge negate(knowledge known) {
    return (knowledge){.bounds = {1 - known.bounds.most, 1 - known.bounds.least},
                       .implied = {known.implied[true], known.implied[false]}};
}

static knowledge conjoin(tg_ranges *r, knowledge a, knowledge b) {
    if (is_always(&a, true) || is_always(&b, false)) {
        return b;
    }
    if (is_always(&b, true) || is_always(&a, false)) {
        return a;
    }
    knowledge both = {.bounds = {0, 1}};
    TG_FOR_EACH (form, &a.implied[true]) {
        imply(r, &both, true, *form);
    }
    TG_FOR_EACH (form, &b.implied[true]) {
        imply(r, &both, true, *form);
    }
    return both;
}

// Of a + margin <= b.
static knowledge compare(tg_ranges *r, const knowledge *a, int margin, const knowledge *b) {
    knowledge known = {.bounds = {a->bounds.most + margin <= b->bounds.least,
                                  a->bounds.least + margin <= b->bounds.most}};
    const tg_affine *difference = tg_affine_add(r->arena, b->form, a->form, -1);
    const tg_affine *excess = tg_affine_plus(r->arena, difference, -margin);
    imply(r, &known, true, excess);
    imply(r, &known, false, tg_affine_add(r->arena, &(tg_affine){.constant = -1}, excess, -1));
    return known;
}

static knowledge know_logic(tg_ranges *r, tg_math math, const knowledge *x) {
    switch (math) {
    case TG_NOT:
        return negate(x[0]);
    case TG_AND:
        return conjoin(r, x[0], x[1]);
    case TG_OR:
        return negate(conjoin(r, negate(x[0]), negate(x[1])));
    default:
        return (knowledge){.bounds = {0, 1}};
    }
}

static knowledge know_comparison(tg_ranges *r, tg_math math, const knowledge *x) {
    if (math == TG_LT || math == TG_LE) {
        return compare(r, &x[0], math == TG_LT, &x[1]);
    }
    knowledge equal = conjoin(r, compare(r, &x[0], 0, &x[1]), compare(r, &x[1], 0, &x[0]));
    return math == TG_EQ ? equal : negate(equal);
}

// Integers.

static const tg_affine *form_of_math(tg_arena *arena, tg_math math, const knowledge *x) {
    if (math == TG_ADD || math == TG_SUB) {
        return tg_affine_add(arena, x[0].form, x[1].form, math == TG_ADD ? 1 : -1);
    }
    for (int i = 0; i < 2; i++) {
        const knowledge *other = &x[1 - i];
        if (math == TG_MUL && other->bounds.least == other->bounds.most) {
            return tg_affine_times(arena, x[i].form, other->bounds.least);
        }
        if ((math == TG_MIN && x[i].bounds.most <= other->bounds.least) ||
            (math == TG_MAX && x[i].bounds.least >= other->bounds.most)) {
            return x[i].form;
        }
    }
    return math == TG_NEG ? tg_affine_times(arena, x[0].form, -1) : NULL;
}

static knowledge know_math(tg_ranges *r, const tg_op *op, const knowledge *x) {
    tg_math math = op->attributes.math;
    tg_dtype dtype = op->operands.items[op->operands.count - 1]->dtype;
    if (math == TG_SELECT && x[0].bounds.least == x[0].bounds.most) {
        return x[x[0].bounds.least ? 1 : 2];
    }
    if (dtype == TG_BOOL) {
        return know_logic(r, math, x);
    }
    if (tg_math_describe(math)->compares) {
        return know_comparison(r, math, x);
    }
    if (math == TG_NEG) {
        return (knowledge){.bounds = {-x[0].bounds.most, -x[0].bounds.least},
                           .form = form_of_math(r->arena, math, x)};
    }
    tg_interval bounds[3] = {x[0].bounds, x[1].bounds, x[2].bounds};
    // A product of u64 is given the bounds of its dtype, which do not show whether it wraps.
    bool is_exact = math != TG_MUL || dtype != TG_U64;
    return (knowledge){.bounds = tg_interval_apply(math, dtype, bounds),
                       .form = is_exact ? form_of_math(r->arena, math, x) : NULL};
}

// For a broadcast, reshape, transpose or slice.
static knowledge know_movement(tg_ranges *r, const tg_op *op, const knowledge *x) {
    knowledge moved = {.bounds = x->bounds};
    int followed[TG_MAX_RANK];
    if (!tg_op_follow_axes(op, followed)) {
        return moved;
    }
    const tg_affine *coordinates[TG_MAX_RANK] = {0};
    const tg_shape *shape = &op->results.items[0]->shape;
    for (int axis = 0; axis < op->operands.items[0]->shape.rank; axis++) {
        if (followed[axis] == TG_NO_AXIS) {
            continue;
        }
        coordinates[axis] =
            tg_affine_coordinate(r->arena, followed[axis], shape->extents[followed[axis]]);
        if (op->code == TG_OP_SLICE) {
            const tg_affine start = {.constant = op->attributes.starts[axis]};
            coordinates[axis] =
                tg_affine_add(r->arena, &start, coordinates[axis], op->attributes.steps[axis]);
        }
    }
    moved.form = tg_affine_substitute(r->arena, x->form, coordinates);
    for (int truth = 0; truth < 2; truth++) {
        TG_FOR_EACH (form, &x->implied[truth]) {
            imply(r, &moved, truth, tg_affine_substitute(r->arena, *form, coordinates));
        }
    }
    return moved;
}

static knowledge know_anything(const tg_value *value) {
    return (knowledge){.bounds = tg_interval_of_dtype(value->dtype)};
}

static knowledge know_source(const tg_ranges *r, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    const tg_attributes *attributes = &op->attributes;
    if (op->code == TG_OP_CONSTANT) {
        int64_t bits = attributes->constant.integer;
        tg_wide value = result->dtype == TG_U64 ? (tg_wide)(uint64_t)bits : (tg_wide)bits;
        return (knowledge){.bounds = {value, value}};
    }
    if (op->code == TG_OP_IOTA) {
        int64_t extent = result->shape.extents[attributes->number];
        return (knowledge){.bounds = {0, extent - 1},
                           .form = tg_affine_coordinate(r->arena, attributes->number, extent)};
    }
    if (op->code == TG_OP_PROGRAM_ID) {
        int64_t extent = r->kernel->grid.items[attributes->number].extent;
        return (knowledge){.bounds = {0, extent > 0 ? extent - 1 : INT64_MAX}};
    }
    return op->code == TG_OP_ARGUMENT && attributes->is_size ? (knowledge){.bounds = {0, INT64_MAX}}
                                                             : know_anything(result);
}

static knowledge know_result(tg_ranges *r, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    knowledge x[3] = {0};
    for (int i = 0; i < op->operands.count; i++) {
        const tg_value *operand = op->operands.items[i];
        if (i == TG_COUNT_OF(x) || operand->is_ref || !tg_dtype_is(operand->dtype, TG_KIND_BITS)) {
            return know_anything(result);
        }
        x[i] = r->values[operand->id];
        x[i].bounds = bounds_of_value(r, r->number, operand);
    }
    switch (op->code) {
    case TG_OP_MATH:
        return know_math(r, op, x);
    case TG_OP_CAST:
        x[1] = (knowledge){.form = tg_affine_constant(r->arena, 0)};
        return result->dtype == TG_BOOL && op->operands.items[0]->dtype != TG_BOOL
                   ? know_comparison(r, TG_NE, x)
                   : (knowledge){.bounds = x[0].bounds, .form = x[0].form};
    case TG_OP_BROADCAST:
    case TG_OP_RESHAPE:
    case TG_OP_TRANSPOSE:
    case TG_OP_SLICE:
        return know_movement(r, op, x);
    default:
        return know_source(r, op);
    }
}

// The walk.

static void define(tg_ranges *r, const tg_value *value, knowledge known) {
    if (known.form) {
        known.bounds = tg_interval_meet(known.bounds, bounds_of_form(r, r->number, known.form));
    }
    if (!tg_interval_is_inside(known.bounds, tg_interval_of_dtype(value->dtype))) {
        known = know_anything(value);
    }
    if (value->dtype != TG_BOOL && known.bounds.least == known.bounds.most) {
        known.form = tg_affine_constant(r->arena, known.bounds.least);
    } else if (value->dtype != TG_BOOL && !known.form && value->shape.rank == 0) {
        known.form = tg_affine_scalar(r->arena, value->id);
    }
    r->values[value->id] =
        (knowledge){known.bounds, known.form, {known.implied[false], known.implied[true]}, {0}};
}

static void define_unknown(tg_ranges *r, const tg_values *values) {
    TG_FOR_EACH (value, values) {
        if (tg_dtype_is((*value)->dtype, TG_KIND_BITS)) {
            define(r, *value, know_anything(*value));
        }
    }
}

static knowledge know_loop_index(const tg_ranges *r, const tg_op *loop) {
    tg_interval lower = bounds_of_value(r, r->number, loop->operands.items[0]);
    tg_interval upper = bounds_of_value(r, r->number, loop->operands.items[1]);
    tg_interval step = bounds_of_value(r, r->number, loop->operands.items[2]);
    tg_wide reach = upper.most > lower.least ? upper.most - 1 - lower.least : 0;
    if (lower.least == lower.most && step.least == step.most && step.least > 0) {
        reach -= reach % step.least;
    }
    return (knowledge){.bounds = {lower.least, lower.least + reach}};
}

// `owner` is NULL for the kernel's body.
static void visit_region(tg_ranges *r, const tg_op *owner, const tg_region *region) {
    int *outer_last = r->last;
    r->last = tg_arena_copy(r->arena, &(int){INT_MAX}, 1, sizeof(int));
    define_unknown(r, &region->parameters);
    if (owner && owner->code == TG_OP_FOR) {
        define(r, tg_tile_loop_index(owner), know_loop_index(r, owner));
    } else if (owner && owner->code == TG_OP_IF) {
        assume(r, owner->operands.items[0], region == owner->regions);
    }
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        r->number++;
        tg_map_put(r->arena, &r->numbers, (const void *)&op, sizeof(const tg_op *),
                   tg_arena_copy(r->arena, &r->number, 1, sizeof(int)));
        for (int i = 0; i < op->region_count; i++) {
            visit_region(r, op, &op->regions[i]);
        }
        const tg_value *result = op->results.count ? op->results.items[0] : NULL;
        if (op->region_count > 0) {
            define_unknown(r, &op->results);
        } else if (op->code == TG_OP_CHECK) {
            assume(r, op->operands.items[0], true);
        } else if (result && !result->is_ref && tg_dtype_is(result->dtype, TG_KIND_BITS)) {
            define(r, result, know_result(r, op));
        }
    }
    // What comes next must not be numbered as the region's last op, where its facts still hold.
    *r->last = r->number++;
    r->last = outer_last;
}

tg_ranges *tg_ranges_analyse(tg_arena *arena, const tg_kernel *kernel) {
    tg_ranges *ranges = TG_NEW(arena, tg_ranges, 1);
    ranges->arena = arena;
    ranges->kernel = kernel;
    ranges->values = TG_NEW(arena, knowledge, kernel->value_count);
    visit_region(ranges, NULL, &kernel->body);
    return ranges;
}
