// Reductions. Vectors run along the operand's lane axis: if that is reduced too, the lanes are
// combined at the end.
#include "emit/cpu/emitter.h"

enum {
    CHAINS = 4,       // Independent totals, which hide the latency of one.
    CHAINED_COST = 8, // A dearer operand hides it by itself.
};

typedef struct reduction {
    const tg_op *op;
    const tg_value *operand;
    int lane_axis;
    bool reduces_lanes;
    int chains;
    int chained_axis;        // A reduced one, along which they take turns.
    const tg_memory *result; // NULL for a scalar.
    const tg_term *totals[CHAINS];
} reduction;

static tg_element identity(tg_emitter *emitter, const reduction *reduce) {
    tg_dtype dtype = reduce->operand->dtype;
    return tg_emit_constant(emitter, dtype, tg_math_identity(reduce->op->attributes.math, dtype));
}

static tg_element combine(tg_emitter *emitter, const reduction *reduce, tg_element a,
                          tg_element b) {
    return tg_emit_binary(emitter, reduce->op->attributes.math, a, b);
}

static tg_element present_total(tg_emitter *emitter, const reduction *reduce, int chain) {
    tg_dtype dtype = reduce->operand->dtype;
    return tg_emit_element(
        emitter, dtype,
        tg_code_variable(emitter->code, tg_cpu_type(dtype, true), "$", reduce->totals[chain]),
        true);
}

static void accumulate(tg_emitter *emitter, const tg_point *first, void *context) {
    const reduction *reduce = context;
    tg_code_writer *code = emitter->code;
    // The chains take vectors in turn, so that memory is read in order.
    int axis = reduce->chained_axis;
    int64_t step = reduce->reduces_lanes ? emitter->lanes : 1;
    const tg_sum *start = tg_sum_times(code, first->at[axis], reduce->chains);
    for (int chain = 0; chain < reduce->chains; chain++) {
        tg_point *point = tg_emit_copy_point(emitter, first);
        point->at[axis] = tg_sum_plus(code, start, chain * step);
        tg_element x = tg_emit_value(emitter, reduce->operand, point);
        if (reduce->reduces_lanes && !tg_sum_is(point->valid, emitter->lanes)) {
            tg_element inside = {.form = TG_FORM_PREFIX, .dtype = TG_BOOL, .base = point->valid};
            x = tg_emit_math(emitter, TG_SELECT,
                             (tg_element[]){inside, x, identity(emitter, reduce)});
        }
        tg_code_line(code, "$ = $;", reduce->totals[chain],
                     combine(emitter, reduce, present_total(emitter, reduce, chain), x).term);
    }
}

static tg_element combine_lanes(tg_emitter *emitter, const reduction *reduce, tg_element total) {
    tg_code_writer *code = emitter->code;
    const char *exchange = tg_emit_helper(emitter, "exchange", total.dtype, true);
    for (int distance = emitter->lanes / 2; distance > 0; distance /= 2) {
        const tg_term *other =
            tg_code_define(code, tg_cpu_type(total.dtype, true), "@($, $)", exchange, total.term,
                           tg_code_integer(code, distance));
        total = combine(emitter, reduce, total, tg_emit_element(emitter, total.dtype, other, true));
    }
    const tg_term *first = tg_code_define(code, tg_cpu_type(total.dtype, false),
                                          total.dtype == TG_BOOL ? "$[0] & 1" : "$[0]", total.term);
    return tg_emit_element(emitter, total.dtype, first, false);
}

static void reduce_at(tg_emitter *emitter, const tg_point *point, void *context) {
    reduction *reduce = context;
    tg_shape shape = reduce->operand->shape;
    tg_point *kept = tg_emit_point(emitter);
    kept->valid = point->valid;
    kept->lane_axis = reduce->reduces_lanes ? TG_NO_AXIS : reduce->lane_axis;
    for (int i = 0, next = 0; i < shape.rank; i++) {
        if (!(reduce->op->attributes.axis_set & 1U << i)) {
            kept->at[i] = point->at[next++];
        }
    }

    const tg_term *start = tg_emit_term(emitter, identity(emitter, reduce), true);
    for (int chain = 0; chain < reduce->chains; chain++) {
        reduce->totals[chain] =
            tg_code_variable(emitter->code, tg_cpu_type(reduce->operand->dtype, true), "$", start);
    }
    shape.extents[reduce->chained_axis] /= reduce->chains;
    tg_cpu_nest(emitter, &(tg_nest){.shape = &shape,
                                    .lane_axis = reduce->lane_axis,
                                    .outer = kept,
                                    .body = accumulate,
                                    .context = reduce});

    tg_element total = present_total(emitter, reduce, 0);
    for (int chain = 1; chain < reduce->chains; chain++) {
        total = combine(emitter, reduce, total, present_total(emitter, reduce, chain));
    }
    if (reduce->reduces_lanes) {
        total = combine_lanes(emitter, reduce, total);
    }
    if (reduce->result) {
        tg_cpu_write(emitter, reduce->result, point, total);
    } else {
        emitter->bindings[reduce->op->results.items[0]->id].element = total;
    }
}

void tg_cpu_reduce(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    reduction reduce = {.op = op, .operand = op->operands.items[0], .chains = 1};
    if (reduce.operand->shape.rank == 0) {
        emitter->bindings[result->id].element = emitter->bindings[reduce.operand->id].element;
        return;
    }
    reduce.lane_axis = tg_storage_lane_axis(&reduce.operand->shape);
    reduce.reduces_lanes = op->attributes.axis_set & 1U << reduce.lane_axis;
    bool is_cheap = emitter->storage[reduce.operand->id].cost <= CHAINED_COST ||
                    emitter->storage[reduce.operand->id].in_memory;
    uint32_t axis_set = op->attributes.axis_set;
    reduce.chained_axis =
        reduce.reduces_lanes || !axis_set ? reduce.lane_axis : __builtin_ctz(axis_set);
    int64_t round = (int64_t)CHAINS * (reduce.reduces_lanes ? emitter->lanes : 1);
    if (axis_set && is_cheap && reduce.operand->shape.extents[reduce.chained_axis] % round == 0) {
        reduce.chains = CHAINS;
    }
    if (result->shape.rank > 0) {
        reduce.result = tg_cpu_allocate(emitter, result, true);
    }

    int kept_before = reduce.lane_axis -
                      __builtin_popcount(op->attributes.axis_set & ((1U << reduce.lane_axis) - 1));
    tg_cpu_nest(emitter, &(tg_nest){.shape = &result->shape,
                                    .lane_axis = reduce.reduces_lanes ? TG_NO_AXIS : kept_before,
                                    .body = reduce_at,
                                    .context = &reduce});
    emitter->bindings[result->id].memory = reduce.result;
}
