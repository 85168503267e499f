// Finds what a value holds at a point: in its storage if it has any, else from its operands.
#include "base/integer.h"
#include "emit/cpu_emitter.h"

tg_point *tg_cpu_point(tg_emitter *emitter) {
    tg_point *point = TG_NEW(emitter->arena, tg_point, 1);
    point->lane_axis = TG_NO_AXIS;
    point->lane_step = 1;
    point->valid = tg_sum_constant(emitter->code, emitter->lanes);
    return point;
}

tg_point *tg_cpu_copy_point(tg_emitter *emitter, const tg_point *point) {
    return tg_arena_copy(emitter->arena, point, 1, sizeof *point);
}

tg_element tg_cpu_coordinate(tg_emitter *emitter, const tg_point *point, int axis) {
    return tg_cpu_linear(
        point->at[axis],
        tg_sum_constant(emitter->code, axis == point->lane_axis ? point->lane_step : 0));
}

const tg_sum *tg_cpu_index_of(const tg_emitter *emitter, const tg_value *index) {
    return emitter->bindings[index->id].element.base;
}

// Where the operand of a broadcast, reshape, transpose or slice has the result's `point`.
static const tg_point *source_point(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_code_writer *code = emitter->code;
    int followed[TG_MAX_RANK];
    tg_op_follow_axes(op, followed);
    tg_point *source = tg_cpu_point(emitter);
    source->valid = point->valid;
    for (int i = 0; i < op->operands.items[0]->shape.rank; i++) {
        int64_t start = op->code == TG_OP_SLICE ? op->attributes.starts[i] : 0;
        int64_t step = op->code == TG_OP_SLICE ? op->attributes.steps[i] : 1;
        source->at[i] = tg_sum_constant(code, start);
        if (followed[i] == TG_NO_AXIS) {
            continue;
        }
        source->at[i] = tg_sum_plus(code, tg_sum_times(code, point->at[followed[i]], step), start);
        if (followed[i] == point->lane_axis) {
            source->lane_axis = i;
            source->lane_step = point->lane_step * step;
        }
    }
    return source;
}

tg_element tg_cpu_compute(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_value *const *operands = op->operands.items;
    tg_dtype dtype = op->results.items[0]->dtype;
    switch (op->code) {
    case TG_OP_ARGUMENT: {
        tg_term *term = tg_code_define(emitter->code, "i64", "arguments[$]",
                                       tg_code_integer(emitter->code, op->attributes.number));
        term->is_nonnegative |= op->attributes.is_size;
        return tg_cpu_element(emitter, TG_I64, term, false);
    }
    case TG_OP_PROGRAM_ID:
        return tg_cpu_index(emitter, emitter->program_ids[op->attributes.number]);
    case TG_OP_CONSTANT:
        return tg_cpu_constant(emitter, dtype, op->attributes.constant);
    case TG_OP_IOTA:
        return tg_cpu_cast(emitter, tg_cpu_coordinate(emitter, point, op->attributes.number),
                           dtype);
    case TG_OP_MATH: {
        tg_element elements[3] = {0};
        for (int i = 0; i < op->operands.count; i++) {
            elements[i] = tg_cpu_value(emitter, operands[i], point);
        }
        return tg_cpu_math(emitter, op->attributes.math, elements);
    }
    case TG_OP_CAST:
        return tg_cpu_cast(emitter, tg_cpu_value(emitter, operands[0], point), dtype);
    case TG_OP_BITCAST:
        return tg_cpu_bitcast(emitter, tg_cpu_value(emitter, operands[0], point), dtype);
    case TG_OP_BROADCAST:
    case TG_OP_RESHAPE:
    case TG_OP_TRANSPOSE:
    case TG_OP_SLICE:
        return tg_cpu_value(emitter, operands[0], source_point(emitter, op, point));
    case TG_OP_LOAD:
        return tg_cpu_load(emitter, op, point);
    case TG_OP_ATOMIC:
        return tg_cpu_atomic(emitter, op, point);
    case TG_OP_COMPARE_SWAP:
        return tg_cpu_compare_swap(emitter, op);
    default:
        tg_arena_fail(emitter->arena, TG_INTERNAL,
                      "the CPU emitter was given an op that is not lowered");
    }
}

static const tg_term *register_at(const tg_emitter *emitter, const tg_value *value,
                                  const tg_point *point) {
    int64_t number = 0;
    for (int i = 0; i < value->shape.rank; i++) {
        int64_t width = i == point->lane_axis ? emitter->lanes : 1;
        number =
            number * tg_ceil_div(value->shape.extents[i], width) + point->at[i]->constant / width;
    }
    return emitter->bindings[value->id].registers[number];
}

tg_element tg_cpu_value(tg_emitter *emitter, const tg_value *value, const tg_point *point) {
    tg_binding *binding = &emitter->bindings[value->id];
    if (value->shape.rank == 0 || binding->point == point) {
        return binding->element;
    }
    if (binding->memory) {
        return tg_cpu_read(emitter, binding->memory, point);
    }
    if (binding->registers) {
        return tg_cpu_element(emitter, value->dtype, register_at(emitter, value, point), true);
    }
    binding->element = tg_cpu_compute(emitter, value->op, point);
    binding->point = point;
    return binding->element;
}
