// Reductions, in a fixed order: an item combines its own slots and lanes, and the items' partial
// results then meet in local memory, in a tree of few and wide levels.
#include "base/integer.h"
#include "emit/gpu_emitter.h"

enum {
    FAN_IN = 16 // A barrier costs about as much as this many reads.
};

typedef struct reduction {
    const tg_op *op;
    const tg_value *operand;
    const tg_layout *layout; // In which the operand is visited.
    uint32_t axis_set;
    int followed[TG_MAX_RANK]; // The axis of the result that each of the operand's is.
    const tg_term *total;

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

// Of all that the item has along the reduced axes, from `first` on.
static tg_element own_total(tg_emitter *emitter, reduction *reduce, const tg_point *first) {
    begin_total(emitter, reduce);
    tg_gpu_loop(emitter, first, reduce->axis_set, accumulate, reduce);
    tg_element total = present_total(emitter, reduce);
    return reduces_lanes(reduce) ? combine_lanes(emitter, reduce, total) : total;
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
        reduce.followed[axis] = is_reduced ? TG_NO_AXIS : kept++;
        reduce.axis = is_reduced ? axis : reduce.axis;
        reduce.shape.extents[axis] = is_reduced ? 1 : reduce.shape.extents[axis];
    }
    reduce.count = tg_layout_items_along(reduce.layout, reduce.axis_set);
    if (reduce.count == 1 && result->shape.rank > 0) {
        tg_gpu_define(emitter, result, whole_total, &reduce);
    } else {
        reduce_across_items(emitter, &reduce, result);
    }
}
