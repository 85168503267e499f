// Reductions, in a fixed order: an item combines its own slots and lanes, and the items' partial
// results then meet in local memory, in a tree of few and wide levels. Where the
// language itself defines a warp, its items first share theirs without that.
#include "base/integer.h"
#include "emit/gpu/emitter.h"

enum {
    FAN_IN = 16 // A barrier costs about as much as this many reads.
};

typedef struct reduction {
    const tg_op *op;
    const tg_value *operand;
    const tg_layout *layout; // In which the operand is visited.
    uint32_t axis_set;
    int followed[TG_MAX_RANK]; // The axis of the result that each of the operand's is.
    int kept[TG_MAX_RANK];     // And the reverse.
    const tg_term *total;
    const tg_registers *totals; // Or NULL. Of each item, or of its warp, by slot of the result.

    // Of the operand's rank. `count` partial results lie along `axis`, and the other reduced axes
    // have an extent of 1.
    const tg_memory *partials;
    tg_shape shape;
    int axis;
    int64_t count;
    int64_t next_count;
} reduction;

static tg_element combine(tg_emitter *emitter, const reduction *reduce, tg_element a,
                          tg_element b) {
    return tg_emit_binary(emitter, reduce->op->attributes.math, a, b);
}

static tg_element present_total(tg_emitter *emitter, const reduction *reduce) {
    tg_dtype dtype = reduce->operand->dtype;
    const char *type = tg_gpu_type(emitter, dtype, emitter->lanes);
    return tg_emit_element(emitter, dtype,
                           tg_code_variable(emitter->code, type, "$", reduce->total),
                           emitter->lanes > 1);
}

static void begin_total(tg_emitter *emitter, reduction *reduce) {
    tg_dtype dtype = reduce->operand->dtype;
    tg_element identity =
        tg_emit_constant(emitter, dtype, tg_math_identity(reduce->op->attributes.math, dtype));
    const tg_term *start = tg_emit_term(emitter, identity, emitter->lanes > 1);
    reduce->total =
        tg_code_variable(emitter->code, tg_gpu_type(emitter, dtype, emitter->lanes), "$", start);
}

static void add_to_total(tg_emitter *emitter, const reduction *reduce, tg_element x) {
    tg_element next = combine(emitter, reduce, present_total(emitter, reduce), x);
    tg_code_line(emitter->code, "$ = $;", reduce->total,
                 tg_emit_term(emitter, next, emitter->lanes > 1));
}

static void accumulate(tg_emitter *emitter, const tg_point *point, void *context) {
    const reduction *reduce = context;
    add_to_total(emitter, reduce, tg_emit_value(emitter, reduce->operand, point));
}

static tg_element half_of(tg_emitter *emitter, tg_element x, const char *half) {
    const char *type = tg_gpu_type(emitter, x.dtype, emitter->lanes);
    return tg_emit_element(emitter, x.dtype,
                           tg_code_define(emitter->code, type, "$.@", x.term, half), true);
}

// Leaves the emitter with one lane.
static tg_element combine_lanes(tg_emitter *emitter, const reduction *reduce, tg_element x) {
    while (emitter->group->dialect->has_vectors && emitter->lanes > 2) {
        emitter->lanes /= 2;
        tg_element low = half_of(emitter, x, "lo");
        x = combine(emitter, reduce, low, half_of(emitter, x, "hi"));
    }
    tg_element lanes[TG_MAX_LANES] = {0};
    for (int i = 0; i < emitter->lanes; i++) {
        lanes[i] = tg_gpu_lane(emitter, x, i);
    }
    while (emitter->lanes > 1) {
        emitter->lanes /= 2;
        for (int i = 0; i < emitter->lanes; i++) {
            lanes[i] = combine(emitter, reduce, lanes[i], lanes[i + emitter->lanes]);
        }
    }
    return lanes[0];
}

static bool reduces_lanes(const reduction *reduce) {
    int axis = reduce->layout->lane_axis;
    return axis != TG_NO_AXIS && tg_axis_is_in(reduce->axis_set, axis);
}

static const tg_point *result_point(tg_emitter *emitter, const reduction *reduce,
                                    const tg_point *point) {
    return tg_emit_follow_point(emitter, point, reduce->op->results.items[0]->shape.rank,
                                reduce->kept);
}

// Of all that the item has along the reduced axes, from `first` on.
static tg_element own_total(tg_emitter *emitter, reduction *reduce, const tg_point *first) {
    if (reduce->totals) {
        emitter->lanes = reduce->totals->layout->lanes;
        return tg_gpu_get(emitter, reduce->totals, result_point(emitter, reduce, first));
    }
    begin_total(emitter, reduce);
    tg_gpu_loop(emitter, first, reduce->axis_set, accumulate, reduce);
    tg_element total = present_total(emitter, reduce);
    return reduces_lanes(reduce) ? combine_lanes(emitter, reduce, total) : total;
}

static bool is_power_of_two(int count) {
    return (count & (count - 1)) == 0;
}

// The bits of an item's number that are digits of the reduced axes, and that lie within a warp.
static int exchanged_bits(const tg_layout *layout, uint32_t axis_set) {
    int bits = 0;
    for (int i = 0, below = 1; i < layout->digit_count && is_power_of_two(layout->digits[i].count);
         i++) {
        const tg_digit *digit = &layout->digits[i];
        if (digit->axis != TG_NO_AXIS && tg_axis_is_in(axis_set, digit->axis)) {
            bits |= (digit->count - 1) * below;
        }
        below *= digit->count;
    }
    return bits % TG_WARP_ITEMS;
}

const tg_layout *tg_gpu_exchanged_layout(const tg_emitter *emitter, const tg_op *op,
                                         const tg_layout *layout) {
    int bits = exchanged_bits(layout, op->attributes.axis_set);
    if (emitter->target->group.dialect != TG_DIALECT_CUDA ||
        emitter->group->size % TG_WARP_ITEMS != 0 ||
        tg_dtype_bytes(op->results.items[0]->dtype) < 4 || layout->digit_count == TG_MAX_DIGITS) {
        return layout;
    }
    tg_layout draft = *layout;
    draft.digit_count = 0;
    for (int i = 0, below = 1; i < layout->digit_count; below *= layout->digits[i++].count) {
        tg_digit digit = layout->digits[i];
        int shared = bits & below && is_power_of_two(below)
                         ? (int)tg_min(digit.count, TG_WARP_ITEMS / below)
                         : 1;
        if (shared > 1) {
            draft.digits[draft.digit_count++] = (tg_digit){TG_NO_AXIS, shared, 0};
        }
        if (shared < digit.count) {
            draft.digits[draft.digit_count++] =
                (tg_digit){digit.axis, digit.count / shared, digit.step * shared};
        }
    }
    return tg_layout_finish(emitter->arena, draft);
}

typedef struct gathering {
    reduction *reduce;
    const tg_registers *totals;
} gathering;

static void keep_total(tg_emitter *emitter, const tg_point *first, void *context) {
    const gathering *job = context;
    tg_element total = own_total(emitter, job->reduce, first);
    tg_gpu_set(emitter, job->totals, result_point(emitter, job->reduce, first), total);
}

// All items take part, also for their empty slots, which meet only other empty ones.
static void exchange_totals(tg_emitter *emitter, reduction *reduce) {
    const tg_value *result = reduce->op->results.items[0];
    const tg_layout *layout =
        tg_layout_follow(emitter->arena, reduce->layout, &result->shape, reduce->kept);
    gathering job = {reduce, tg_gpu_declare_registers(emitter, result->dtype, layout)};
    tg_gpu_run(emitter, &(tg_gpu_nest){.layout = reduce->layout,
                                       .inner = reduce->axis_set,
                                       .body = keep_total,
                                       .context = &job});
    for (int64_t i = 0; i < tg_layout_slots(layout); i++) {
        int64_t slots[TG_MAX_RANK];
        tg_layout_slot(layout, i, slots);
        const tg_point *point = tg_gpu_point(emitter, layout, slots);
        bool is_vector = layout->lanes > 1;
        tg_element total = tg_gpu_get(emitter, job.totals, point);
        for (int bits = exchanged_bits(reduce->layout, reduce->axis_set); bits; bits &= bits - 1) {
            const char *exchange = tg_emit_helper(emitter, "exchange", result->dtype, is_vector);
            const tg_term *own = tg_emit_term(emitter, total, is_vector);
            const tg_term *other = tg_code_variable(
                emitter->code, tg_gpu_type(emitter, result->dtype, layout->lanes), "@($, $)",
                exchange, own, tg_code_integer(emitter->code, bits & -bits));
            total = combine(emitter, reduce, total,
                            tg_emit_element(emitter, result->dtype, other, is_vector));
        }
        tg_gpu_set(emitter, job.totals, point, total);
    }
    reduce->totals = job.totals;
}

// For a layout in which one item has all that an element of the result needs.
static tg_element whole_total(tg_emitter *emitter, const tg_point *point, void *context) {
    reduction *reduce = context;
    tg_point *first = tg_gpu_point(emitter, reduce->layout, NULL);
    for (int axis = 0; axis < reduce->shape.rank; axis++) {
        if (reduce->followed[axis] != TG_NO_AXIS) {
            first->at[axis] = point->at[reduce->followed[axis]];
            first->slot[axis] = point->slot[reduce->followed[axis]];
        }
    }
    return own_total(emitter, reduce, first);
}

static void write_partial(tg_emitter *emitter, const tg_point *first, void *context) {
    reduction *reduce = context;
    tg_code_writer *code = emitter->code;
    const tg_layout *layout = reduce->layout;
    tg_element total = own_total(emitter, reduce, first);
    tg_point *point = tg_emit_copy_point(emitter, first);
    point->lane_axis = reduces_lanes(reduce) ? TG_NO_AXIS : point->lane_axis;
    for (int axis = 0; axis < reduce->shape.rank; axis++) {
        point->at[axis] =
            reduce->followed[axis] == TG_NO_AXIS ? tg_sum_constant(code, 0) : point->at[axis];
    }
    const tg_sum **number = &point->at[reduce->axis];
    for (int i = layout->digit_count - 1; i >= 0; i--) {
        const tg_digit *digit = &layout->digits[i];
        if (digit->axis != TG_NO_AXIS && tg_axis_is_in(reduce->axis_set, digit->axis)) {
            *number = tg_sum_add(code, tg_sum_times(code, *number, digit->count),
                                 tg_gpu_digit(emitter, layout, i));
        }
    }
    tg_gpu_write(emitter, reduce->partials, point, total);
}

// Of every `next_count`-th partial result from `first` on.
static tg_element gather_partials(tg_emitter *emitter, reduction *reduce, const tg_point *first) {
    tg_code_writer *code = emitter->code;
    if (reduce->count == reduce->next_count) {
        return tg_gpu_read(emitter, reduce->partials, first);
    }
    begin_total(emitter, reduce);
    const tg_scope *outside = tg_gpu_open_guard(emitter, NULL);
    const tg_term *index =
        tg_code_open_count(code, reduce->count / reduce->next_count, reduce->next_count);
    tg_point *point = tg_emit_copy_point(emitter, first);
    point->at[reduce->axis] = tg_sum_add(code, point->at[reduce->axis], tg_sum_of(code, index));
    add_to_total(emitter, reduce, tg_gpu_read(emitter, reduce->partials, point));
    tg_code_close_until(code, outside);
    return present_total(emitter, reduce);
}

// In place, since no other item reads the first that an item does.
static void merge_partials(tg_emitter *emitter, const tg_point *point, void *context) {
    reduction *reduce = context;
    tg_gpu_write(emitter, reduce->partials, point, gather_partials(emitter, reduce, point));
}

static tg_element final_total(tg_emitter *emitter, const tg_point *point, void *context) {
    reduction *reduce = context;
    reduce->next_count = 1;
    return gather_partials(
        emitter, reduce,
        tg_emit_follow_point(emitter, point, reduce->shape.rank, reduce->followed));
}

// Until an item that needs `slots` results has few to read.
static void merge_levels(tg_emitter *emitter, reduction *reduce, int64_t slots) {
    while (reduce->count > 1 && reduce->count * slots > FAN_IN) {
        int64_t fan_in = tg_greatest_factor(reduce->count, FAN_IN);
        reduce->next_count = fan_in > 1 ? reduce->count / fan_in : 1;
        reduce->shape.extents[reduce->axis] = reduce->next_count;
        tg_spread spread = {emitter->group->size, 1, tg_storage_lane_axis(&reduce->shape), 0};
        spread.lanes = spread.along > reduce->axis ? reduce->layout->lanes : 1;
        tg_gpu_run(emitter, &(tg_gpu_nest){
                                .layout = tg_layout_spread(emitter->arena, &reduce->shape, spread),
                                .body = merge_partials,
                                .context = reduce});
        reduce->count = reduce->next_count;
    }
}

static void reduce_across_items(tg_emitter *emitter, reduction *reduce, const tg_value *result) {
    const tg_layout *layout = emitter->group->plans[result->id].layout;
    reduce->shape.extents[reduce->axis] = reduce->count;
    reduce->partials = tg_gpu_borrow(emitter, result->dtype, &reduce->shape);
    tg_gpu_run(emitter, &(tg_gpu_nest){.layout = reduce->layout,
                                       .is_for_owners = true,
                                       .inner = reduce->axis_set,
                                       .body = write_partial,
                                       .context = reduce});
    merge_levels(emitter, reduce, tg_layout_slots(layout));
    if (result->shape.rank > 0) {
        tg_gpu_define(emitter, result, final_total, reduce);
        return;
    }
    tg_gpu_step(emitter);
    emitter->bindings[result->id].element =
        final_total(emitter, tg_gpu_point(emitter, layout, NULL), reduce);
}

void tg_gpu_reduce(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    reduction reduce = {.op = op,
                        .operand = op->operands.items[0],
                        .layout = emitter->group->plans[result->id].visited,
                        .axis_set = op->attributes.axis_set,
                        .shape = op->operands.items[0]->shape};
    if (reduce.shape.rank == 0) {
        emitter->bindings[result->id].element = emitter->bindings[reduce.operand->id].element;
        return;
    }
    for (int axis = 0, kept = 0; axis < reduce.shape.rank; axis++) {
        bool is_reduced = tg_axis_is_in(reduce.axis_set, axis);
        reduce.kept[kept] = axis;
        reduce.followed[axis] = is_reduced ? TG_NO_AXIS : kept++;
        reduce.axis = is_reduced ? axis : reduce.axis;
        reduce.shape.extents[axis] = is_reduced ? 1 : reduce.shape.extents[axis];
    }
    const tg_layout *exchanged = emitter->group->plans[result->id].exchanged;
    if (!tg_layout_equal(exchanged, reduce.layout)) {
        exchange_totals(emitter, &reduce);
        reduce.layout = exchanged;
    }
    reduce.count = tg_layout_items_along(reduce.layout, reduce.axis_set);
    if (reduce.count == 1 && result->shape.rank > 0) {
        tg_gpu_define(emitter, result, whole_total, &reduce);
    } else {
        reduce_across_items(emitter, &reduce, result);
    }
}
