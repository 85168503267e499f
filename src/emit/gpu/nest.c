// Loops over the slots of an item.
//
// A GPU hides the time of a load only behind others that it can issue meanwhile, and a branch
// around each keeps it from that. So a nest is first written on the guess that its accesses are
// whole and aligned, which an item tests once, and then again for the items where they are not.
#include "emit/gpu/emitter.h"

const tg_sum *tg_gpu_digit(tg_emitter *emitter, const tg_layout *layout, int digit) {
    tg_code_writer *code = emitter->code;
    int64_t below = 1;
    for (int i = 0; i < digit; i++) {
        below *= layout->digits[i].count;
    }
    int count = layout->digits[digit].count;
    if (count == emitter->group->size) {
        return tg_sum_of(code, emitter->group->item);
    }
    tg_term *value = tg_code_define(code, "i32", "(u32)$ / $ % $", emitter->group->item,
                                    tg_code_integer(code, below), tg_code_integer(code, count));
    value->is_nonnegative = true;
    value->most = count - 1;
    return tg_sum_of(code, value);
}

// NULL if none is idle.
static const tg_term *is_busy(tg_emitter *emitter, const tg_layout *layout) {
    int items = tg_layout_items(layout);
    return items == emitter->group->size || emitter->group->is_alone
               ? NULL
               : tg_code_define(emitter->code, "u8", "$ < $", emitter->group->item,
                                tg_code_integer(emitter->code, items));
}

const tg_term *tg_gpu_is_owner(tg_emitter *emitter, const tg_layout *layout) {
    tg_code_writer *code = emitter->code;
    const tg_term *result = is_busy(emitter, layout);
    for (int i = 0; i < layout->digit_count; i++) {
        if (layout->digits[i].axis == TG_NO_AXIS) {
            const tg_term *digit = tg_sum_term(code, tg_gpu_digit(emitter, layout, i));
            result = result ? tg_code_define(code, "u8", "$ & ($ == 0)", result, digit)
                            : tg_code_define(code, "u8", "$ == 0", digit);
        }
    }
    return result;
}

tg_point *tg_gpu_point(tg_emitter *emitter, const tg_layout *layout, const int64_t *slots) {
    tg_code_writer *code = emitter->code;
    emitter->lanes = layout->lanes;
    tg_point *point = tg_emit_point(emitter);
    point->layout = layout;
    point->lane_axis = layout->lane_axis;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        point->slot[axis] = tg_sum_constant(code, slots ? slots[axis] : 0);
        point->at[axis] = tg_sum_times(code, point->slot[axis], layout->slot_steps[axis]);
    }
    for (int i = 0; i < layout->digit_count; i++) {
        const tg_digit *digit = &layout->digits[i];
        if (digit->axis != TG_NO_AXIS) {
            const tg_sum *part = tg_sum_times(code, tg_gpu_digit(emitter, layout, i), digit->step);
            point->at[digit->axis] = tg_sum_add(code, point->at[digit->axis], part);
        }
    }
    return point;
}

static bool has_empty_slots(const tg_layout *layout, int axis) {
    int64_t last = (layout->slots[axis] - 1) * layout->slot_steps[axis];
    for (int i = 0; i < layout->digit_count; i++) {
        const tg_digit *digit = &layout->digits[i];
        last += digit->axis == axis ? (digit->count - 1) * digit->step : 0;
    }
    return last >= layout->shape.extents[axis];
}

// No read may leave it.
static void open_guard(tg_code_writer *code, const tg_term *condition) {
    tg_code_open(code, "if ($)", condition);
    tg_code_fence(code);
}

void tg_gpu_loop(tg_emitter *emitter, const tg_point *outer, uint32_t axis_set, tg_gpu_body *body,
                 void *context) {
    tg_code_writer *code = emitter->code;
    const tg_scope *outside = code->scope;
    const tg_layout *layout = outer->layout;
    tg_point *point = tg_emit_copy_point(emitter, outer);
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        if (!tg_axis_is_in(axis_set, axis)) {
            continue;
        }
        if (layout->slots[axis] > 1) {
            point->slot[axis] = tg_sum_of(code, tg_code_open_count(code, layout->slots[axis], 1));
            point->at[axis] =
                tg_sum_add(code, point->at[axis],
                           tg_sum_times(code, point->slot[axis], layout->slot_steps[axis]));
        }
        if (has_empty_slots(layout, axis)) {
            open_guard(code, tg_code_literal(code, "$ < $", tg_sum_term(code, point->at[axis]),
                                             tg_code_integer(code, layout->shape.extents[axis])));
        }
    }
    body(emitter, point, context);
    emitter->lanes = layout->lanes;
    tg_code_close_until(code, outside);
}

static void visit_slots(tg_emitter *emitter, const tg_gpu_nest *nest) {
    tg_gpu_loop(emitter, tg_gpu_point(emitter, nest->layout, NULL), ~nest->inner, nest->body,
                nest->context);
}

static void visit_twice(tg_emitter *emitter, const tg_gpu_nest *nest) {
    tg_code_writer *code = emitter->code;
    tg_code_open_guess(code);
    visit_slots(emitter, nest);
    const tg_term *holds = tg_code_close_guess(code);
    if (holds) {
        open_guard(code, tg_code_literal(code, "!$", holds));
        visit_slots(emitter, nest);
        tg_code_close(code);
    }
}

void tg_gpu_run(tg_emitter *emitter, const tg_gpu_nest *nest) {
    tg_gpu_step(emitter);
    const tg_scope *outside = tg_gpu_open_guard(
        emitter, (nest->is_for_owners ? tg_gpu_is_owner : is_busy)(emitter, nest->layout));
    if (tg_target_has_short_vectors(emitter->target) &&
        tg_layout_items_along(nest->layout, UINT32_MAX) > 1) {
        visit_twice(emitter, nest);
    } else {
        visit_slots(emitter, nest);
    }
    tg_code_close_until(emitter->code, outside);
}
