// Finds where the lanes of an access are, and which of them are in range and not masked.
#include "emit/emitter.h"

enum {
    MASK_DEPTH = 8
};

tg_lane_place tg_emit_place(tg_emitter *emitter, const tg_memory *memory, const tg_point *point) {
    const tg_sum *zero = tg_sum_constant(emitter->code, 0);
    return (tg_lane_place){.memory = memory,
                           .offset = tg_emit_index(emitter, zero),
                           .condition = memory->in_range,
                           .low = zero,
                           .high = point->valid};
}

void tg_emit_advance(tg_emitter *emitter, tg_lane_place *where, int axis, tg_element position) {
    tg_element moved = tg_emit_binary(emitter, TG_MUL, position,
                                      tg_emit_index(emitter, where->memory->strides[axis]));
    where->offset = tg_emit_binary(emitter, TG_ADD, where->offset, moved);
    where->is_vector |= !tg_emit_is_uniform(position);
}

static void restrict_to(tg_emitter *emitter, tg_lane_place *where, tg_element mask) {
    tg_code_writer *code = emitter->code;
    if (tg_emit_is_uniform(mask)) {
        where->condition = where->condition
                               ? tg_code_define(code, "u8", "$ & $", where->condition, mask.term)
                               : mask.term;
        return;
    }
    where->is_vector = true;
    if (mask.form == TG_FORM_VECTOR) {
        if (where->lanes) {
            tg_element so_far = tg_emit_element(emitter, TG_BOOL, where->lanes, true);
            mask = tg_emit_binary(emitter, TG_AND, so_far, mask);
        }
        where->lanes = mask.term;
    } else if (!tg_sum_is_at_least(code, mask.base, emitter->lanes)) {
        where->high = tg_sum_min(code, where->high, mask.base);
    }
}

// Whether `difference` may be taken to be at least `least` in all lanes.
static bool guess_at_least(tg_emitter *emitter, tg_element difference, int least) {
    const tg_sum *step = difference.step;
    if (!emitter->code->guessing || difference.form != TG_FORM_LINEAR || step->count > 0 ||
        step->constant < -INT16_MAX || step->constant > INT16_MAX) {
        return false;
    }
    int fall = step->constant < 0 ? (int)-step->constant * (emitter->lanes - 1) : 0;
    return tg_sum_guess_at_least(emitter->code, difference.base, least + fall);
}

static bool guess_nonnegative(tg_emitter *emitter, tg_element x) {
    return x.form == TG_FORM_LINEAR &&
           ((tg_sum_is_nonnegative(x.base) && tg_sum_is_nonnegative(x.step)) ||
            guess_at_least(emitter, x, 0));
}

// Also that neither is negative, so that their difference cannot wrap around.
static bool guess_less(tg_emitter *emitter, tg_element a, tg_element b) {
    return emitter->code->guessing && guess_nonnegative(emitter, a) &&
           guess_nonnegative(emitter, b) &&
           guess_at_least(emitter, tg_emit_binary(emitter, TG_SUB, b, a), 1);
}

// Under a guess, the comparisons that a mask is the conjunction of may become part of that.
static void apply_mask(tg_emitter *emitter, tg_lane_place *where, const tg_value *mask,
                       const tg_point *point, int depth) {
    const tg_op *op = mask->op;
    tg_value *const *operands = op->operands.items;
    bool is_open = emitter->code->guessing && depth < MASK_DEPTH && mask->shape.rank > 0 &&
                   !emitter->storage[mask->id].in_memory;
    bool is_math = is_open && op->code == TG_OP_MATH;
    int followed[TG_MAX_RANK];
    if (is_open && tg_op_follow_axes(op, followed)) {
        apply_mask(emitter, where, operands[0], tg_emit_source_point(emitter, op, point),
                   depth + 1);
        return;
    }
    if (is_math && op->attributes.math == TG_AND) {
        apply_mask(emitter, where, operands[0], point, depth + 1);
        apply_mask(emitter, where, operands[1], point, depth + 1);
        return;
    }
    if (is_math && op->attributes.math == TG_LT) {
        tg_element left = tg_emit_value(emitter, operands[0], point);
        if (guess_less(emitter, left, tg_emit_value(emitter, operands[1], point))) {
            return;
        }
    }
    restrict_to(emitter, where, tg_emit_value(emitter, mask, point));
}

static void test_range(tg_emitter *emitter, tg_lane_place *where, int axis, tg_element position,
                       bool is_load) {
    tg_code_writer *code = emitter->code;
    const tg_sum *extent = where->memory->extents[axis];
    if (guess_less(emitter, position, tg_emit_index(emitter, extent))) {
        return;
    }
    bool is_linear = position.form == TG_FORM_LINEAR;
    bool may_be_negative = !is_linear || !tg_sum_is_nonnegative(position.base) ||
                           !tg_sum_is_nonnegative(position.step);
    if (is_linear && tg_sum_is(position.step, 1)) {
        if (may_be_negative) {
            where->low = tg_sum_max(code, where->low,
                                    tg_sum_times(code,
                                                 tg_sum_max(code, position.base,
                                                            tg_sum_constant(code, -emitter->lanes)),
                                                 -1));
        }
        restrict_to(emitter, where,
                    (tg_element){.form = TG_FORM_PREFIX,
                                 .dtype = TG_BOOL,
                                 .base = tg_sum_sub(code, extent, position.base)});
        return;
    }
    if (may_be_negative) {
        restrict_to(emitter, where,
                    tg_emit_binary(emitter, TG_LE, tg_emit_index(emitter, tg_sum_constant(code, 0)),
                                   position));
    }
    // A load that does not move with a loop is hoisted out of it, and of what its bound proves.
    bool is_hoisted = is_load && tg_sum_is(where->memory->strides[axis], 0);
    bool is_vouched_for = tg_emit_is_uniform(position) && !is_hoisted &&
                          tg_sum_is_positive(code, tg_sum_sub(code, extent, position.base));
    if (!is_vouched_for) {
        restrict_to(emitter, where,
                    tg_emit_binary(emitter, TG_LT, position, tg_emit_index(emitter, extent)));
    }
}

tg_lane_place tg_emit_locate(tg_emitter *emitter, const tg_access *access, const tg_point *point,
                             bool is_load) {
    tg_lane_place where = tg_emit_place(emitter, emitter->bindings[access->ref->id].memory, point);
    for (int i = 0; i < where.memory->rank; i++) {
        tg_element position = tg_emit_value(emitter, access->indices[i], point);
        if (access->axes[i] != TG_NO_AXIS) {
            position = tg_emit_binary(emitter, TG_ADD, position,
                                      tg_emit_coordinate(emitter, point, access->axes[i]));
        }
        tg_emit_advance(emitter, &where, i, position);
        if (!(access->trusted & 1U << i)) {
            test_range(emitter, &where, i, position, is_load);
        }
    }
    if (where.condition && where.condition == where.memory->in_range &&
        tg_code_is_before_guess(emitter->code, where.condition)) {
        tg_code_guess(emitter->code, where.condition);
        where.condition = NULL;
    }
    if (access->mask) {
        apply_mask(emitter, &where, access->mask, point, 0);
    }
    return where;
}

tg_lane_place tg_emit_locate_in_tile(tg_emitter *emitter, const tg_memory *tile,
                                     const tg_point *point) {
    tg_lane_place where = tg_emit_place(emitter, tile, point);
    for (int i = 0; i < tile->rank; i++) {
        tg_emit_advance(emitter, &where, i, tg_emit_coordinate(emitter, point, i));
    }
    return where;
}

const tg_term *tg_emit_address(tg_emitter *emitter, const tg_lane_place *where) {
    return tg_sum_offset(emitter->code, emitter->backend->pointer_type(emitter, where->memory),
                         where->memory->pointer, where->offset.base);
}
