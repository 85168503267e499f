#include "emit/layout.h"

#include "base/integer.h"
#include "emit/storage.h"

enum {
    // So many vectors in a row fill a line of a GPU's cache.
    LINE_ITEMS = 8
};

const tg_layout *tg_layout_finish(tg_arena *arena, tg_layout draft) {
    tg_layout *layout = TG_NEW(arena, tg_layout, 1);
    layout->shape = draft.shape;
    layout->lane_axis = draft.lanes > 1 ? draft.lane_axis : TG_NO_AXIS;
    layout->lanes = layout->lane_axis == TG_NO_AXIS ? 1 : draft.lanes;
    for (int axis = 0; axis < draft.shape.rank; axis++) {
        layout->slots[axis] = tg_max(1, draft.slots[axis]);
        layout->slot_steps[axis] = draft.slots[axis] > 1 ? draft.slot_steps[axis] : 0;
    }
    tg_digit *last = NULL;
    for (int i = 0; i < draft.digit_count; i++) {
        tg_digit digit = draft.digits[i];
        digit.step = digit.axis == TG_NO_AXIS ? 0 : digit.step;
        if (last && last->axis == digit.axis && last->step * last->count == digit.step) {
            last->count *= digit.count;
        } else if (digit.count > 1) {
            last = &layout->digits[layout->digit_count++];
            *last = digit;
        }
    }
    return layout;
}

bool tg_layout_equal(const tg_layout *a, const tg_layout *b) {
    if (!a || !b) {
        return a == b;
    }
    bool equal = tg_shape_equal(&a->shape, &b->shape) && a->lane_axis == b->lane_axis &&
                 a->lanes == b->lanes && a->digit_count == b->digit_count;
    for (int i = 0; equal && i < a->shape.rank; i++) {
        equal = a->slots[i] == b->slots[i] && a->slot_steps[i] == b->slot_steps[i];
    }
    for (int i = 0; equal && i < a->digit_count; i++) {
        equal = a->digits[i].axis == b->digits[i].axis &&
                a->digits[i].count == b->digits[i].count && a->digits[i].step == b->digits[i].step;
    }
    return equal;
}

int tg_layout_items(const tg_layout *layout) {
    int items = 1;
    for (int i = 0; i < layout->digit_count; i++) {
        items *= layout->digits[i].count;
    }
    return items;
}

int64_t tg_layout_slots(const tg_layout *layout) {
    int64_t slots = 1;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        slots *= layout->slots[axis];
    }
    return slots;
}

void tg_layout_slot(const tg_layout *layout, int64_t number, int64_t *out_slots) {
    for (int axis = layout->shape.rank - 1; axis >= 0; axis--) {
        out_slots[axis] = number % layout->slots[axis];
        number /= layout->slots[axis];
    }
}

int tg_layout_contiguous_axis(const tg_layout *layout) {
    int axis = layout->lane_axis;
    for (int i = 0; axis == TG_NO_AXIS && i < layout->digit_count; i++) {
        axis = layout->digits[i].axis;
    }
    return axis == TG_NO_AXIS ? tg_storage_lane_axis(&layout->shape) : axis;
}

int tg_layout_items_along(const tg_layout *layout, uint32_t axis_set) {
    int items = 1;
    for (int i = 0; i < layout->digit_count; i++) {
        const tg_digit *digit = &layout->digits[i];
        if (digit->axis != TG_NO_AXIS && tg_axis_is_in(axis_set, digit->axis)) {
            items *= digit->count;
        }
    }
    return items;
}

// Items as they are dealt to the axes, by doubling.
typedef struct deal {
    int rank;
    int order[TG_MAX_RANK]; // The contiguous axis, and then the others from the innermost on.
    int64_t vectors[TG_MAX_RANK];
    int64_t items[TG_MAX_RANK];
    int64_t dealt;
    int64_t size;
} deal;

static int64_t doubled(const deal *d, int axis) {
    return tg_min(2 * d->items[axis], d->vectors[axis]);
}

static bool can_grow(const deal *d, int axis) {
    return d->items[axis] < d->vectors[axis] &&
           d->dealt / d->items[axis] * doubled(d, axis) <= d->size;
}

static void grow(deal *d, int axis) {
    d->dealt = d->dealt / d->items[axis] * doubled(d, axis);
    d->items[axis] = doubled(d, axis);
}

// Only so far that no slot is empty.
static void deal_evenly(deal *d, uint32_t axis_set) {
    for (int i = 0; i < d->rank; i++) {
        int axis = d->order[i];
        while (tg_axis_is_in(axis_set, axis) && can_grow(d, axis) &&
               d->vectors[axis] % doubled(d, axis) == 0) {
            grow(d, axis);
        }
    }
}

// Each time to the axis with the most slots, where the empty ones matter least.
static void deal_rest(deal *d) {
    for (;;) {
        int best = TG_NO_AXIS;
        for (int i = 0; i < d->rank; i++) {
            int axis = d->order[i];
            if (can_grow(d, axis) &&
                (best == TG_NO_AXIS ||
                 d->vectors[axis] / d->items[axis] > d->vectors[best] / d->items[best])) {
                best = axis;
            }
        }
        if (best == TG_NO_AXIS) {
            return;
        }
        grow(d, best);
    }
}

const tg_layout *tg_layout_spread(tg_arena *arena, const tg_shape *shape, tg_spread wanted) {
    tg_layout draft = {.shape = *shape, .lane_axis = wanted.along, .lanes = wanted.lanes};
    if (shape->rank == 0) {
        return tg_layout_serial(arena, shape, 1);
    }
    while (shape->extents[wanted.along] % draft.lanes != 0) {
        draft.lanes /= 2;
    }
    deal d = {.rank = 1, .order = {wanted.along}, .dealt = 1, .size = wanted.items};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        d.vectors[axis] = shape->extents[axis] / (axis == wanted.along ? draft.lanes : 1);
        d.items[axis] = 1;
        if (axis != wanted.along) {
            d.order[d.rank++] = axis;
        }
    }

    while (d.items[wanted.along] * draft.lanes < (int64_t)LINE_ITEMS * tg_min(wanted.lanes, 4) &&
           can_grow(&d, wanted.along)) {
        grow(&d, wanted.along);
    }
    deal_evenly(&d, ~wanted.reduced);
    deal_evenly(&d, wanted.reduced);
    deal_rest(&d);

    for (int i = 0; i < d.rank; i++) {
        int axis = d.order[i];
        int64_t step = axis == wanted.along ? draft.lanes : 1;
        draft.digits[draft.digit_count++] = (tg_digit){axis, (int)d.items[axis], step};
        draft.slots[axis] = tg_ceil_div(d.vectors[axis], d.items[axis]);
        draft.slot_steps[axis] = step * d.items[axis];
    }
    return tg_layout_finish(arena, draft);
}

const tg_layout *tg_layout_serial(tg_arena *arena, const tg_shape *shape, int items) {
    tg_layout draft = {.shape = *shape, .digit_count = 1, .digits = {{TG_NO_AXIS, items, 0}}};
    for (int axis = 0; axis < shape->rank; axis++) {
        draft.slots[axis] = shape->extents[axis];
        draft.slot_steps[axis] = 1;
    }
    return tg_layout_finish(arena, draft);
}

const tg_layout *tg_layout_follow(tg_arena *arena, const tg_layout *layout, const tg_shape *shape,
                                  const int *followed) {
    tg_layout draft = {.shape = *shape, .digit_count = layout->digit_count};
    for (int i = 0; i < layout->digit_count; i++) {
        draft.digits[i] = layout->digits[i];
        draft.digits[i].axis = TG_NO_AXIS;
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        int from = followed[axis];
        if (from == TG_NO_AXIS) {
            continue;
        }
        draft.slots[axis] = layout->slots[from];
        draft.slot_steps[axis] = layout->slot_steps[from];
        if (from == layout->lane_axis) {
            draft.lane_axis = axis;
            draft.lanes = layout->lanes;
        }
        for (int i = 0; i < layout->digit_count; i++) {
            draft.digits[i].axis = layout->digits[i].axis == from ? axis : draft.digits[i].axis;
        }
    }
    return tg_layout_finish(arena, draft);
}

const tg_layout *tg_layout_of_source(tg_arena *arena, const tg_layout *layout, const tg_op *op) {
    int followed[TG_MAX_RANK];
    if (!layout || op->code == TG_OP_SLICE || !tg_op_follow_axes(op, followed)) {
        return NULL;
    }
    return tg_layout_follow(arena, layout, &op->operands.items[0]->shape, followed);
}
