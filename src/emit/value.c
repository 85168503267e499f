// Finds what a value holds at a point: in its storage if it has any, else from its operands.
#include "emit/emitter.h"

tg_point *tg_emit_point(tg_emitter *emitter) {
    tg_point *point = TG_NEW(emitter->arena, tg_point, 1);
    point->lane_axis = TG_NO_AXIS;
    point->lane_step = 1;
    point->valid = tg_sum_constant(emitter->code, emitter->lanes);
    return point;
}

tg_point *tg_emit_copy_point(tg_emitter *emitter, const tg_point *point) {
    return tg_arena_copy(emitter->arena, point, 1, sizeof *point);
}

tg_element tg_emit_coordinate(tg_emitter *emitter, const tg_point *point, int axis) {
    return tg_emit_linear(
        point->at[axis],
        tg_sum_constant(emitter->code, axis == point->lane_axis ? point->lane_step : 0));
}

const tg_sum *tg_emit_index_of(const tg_emitter *emitter, const tg_value *index) {
    return emitter->bindings[index->id].element.base;
}

const tg_sum *tg_emit_grid_extent(tg_emitter *emitter, const tg_grid_axis *axis) {
    return axis->extent == TG_DYNAMIC
               ? tg_sum_of(emitter->code, emitter->backend->argument(emitter, axis->argument))
               : tg_sum_constant(emitter->code, axis->extent);
}

void tg_emit_bind_point(tg_emitter *emitter, const tg_term *point) {
    tg_code_writer *code = emitter->code;
    const tg_grid_axis *axes = emitter->kernel->grid.items;
    int outermost = 0;
    while (outermost < emitter->kernel->grid.count && axes[outermost].is_ordered) {
        outermost++;
    }
    for (int i = emitter->kernel->grid.count - 1; i >= outermost; i--) {
        if (axes[i].is_ordered) {
            continue;
        }
        const tg_term *extent = tg_sum_term(code, tg_emit_grid_extent(emitter, &axes[i]));
        tg_term *id =
            tg_code_define(code, "i64", i > outermost ? "(u64)$ % (u64)$" : "$", point, extent);
        id->is_nonnegative = true;
        emitter->program_ids[i] = tg_sum_of(code, id);
        if (i > outermost) {
            point = tg_code_define(code, "i64", "(u64)$ / (u64)$", point, extent);
        }
    }
}

tg_point *tg_emit_follow_point(tg_emitter *emitter, const tg_point *point, int rank,
                               const int *followed) {
    const tg_sum *zero = tg_sum_constant(emitter->code, 0);
    tg_point *moved = tg_emit_point(emitter);
    moved->valid = point->valid;
    for (int i = 0; i < rank; i++) {
        bool follows = followed[i] != TG_NO_AXIS;
        moved->at[i] = follows ? point->at[followed[i]] : zero;
        moved->slot[i] = follows ? point->slot[followed[i]] : zero;
        if (follows && followed[i] == point->lane_axis) {
            moved->lane_axis = i;
            moved->lane_step = point->lane_step;
        }
    }
    return moved;
}

const tg_point *tg_emit_source_point(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_code_writer *code = emitter->code;
    int rank = op->operands.items[0]->shape.rank;
    int followed[TG_MAX_RANK];
    tg_op_follow_axes(op, followed);
    tg_point *source = tg_emit_follow_point(emitter, point, rank, followed);
    source->layout = tg_layout_of_source(emitter->arena, point->layout, op);
    for (int i = 0; op->code == TG_OP_SLICE && i < rank; i++) {
        int64_t step = op->attributes.steps[i];
        source->at[i] =
            tg_sum_plus(code, tg_sum_times(code, source->at[i], step), op->attributes.starts[i]);
        source->lane_step *= i == source->lane_axis ? step : 1;
    }
    return source;
}

tg_element tg_emit_compute(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_value *const *operands = op->operands.items;
    tg_dtype dtype = op->results.items[0]->dtype;
    switch (op->code) {
    case TG_OP_ARGUMENT: {
        tg_term *term = emitter->backend->argument(emitter, op->attributes.number);
        term->is_nonnegative |= op->attributes.is_size;
        return tg_emit_element(emitter, TG_I64, term, false);
    }
    case TG_OP_PROGRAM_ID:
        return tg_emit_index(emitter, emitter->program_ids[op->attributes.number]);
    case TG_OP_CONSTANT:
        return tg_emit_constant(emitter, dtype, op->attributes.constant);
    case TG_OP_IOTA:
        return tg_emit_cast(emitter, tg_emit_coordinate(emitter, point, op->attributes.number),
                            dtype);
    case TG_OP_MATH: {
        tg_element elements[3] = {0};
        for (int i = 0; i < op->operands.count; i++) {
            elements[i] = tg_emit_value(emitter, operands[i], point);
        }
        return tg_emit_math(emitter, op->attributes.math, elements);
    }
    case TG_OP_CAST:
        return tg_emit_cast(emitter, tg_emit_value(emitter, operands[0], point), dtype);
    case TG_OP_BITCAST:
        return emitter->backend->bitcast(emitter, tg_emit_value(emitter, operands[0], point),
                                         dtype);
    case TG_OP_BROADCAST:
    case TG_OP_RESHAPE:
    case TG_OP_TRANSPOSE:
    case TG_OP_SLICE:
        return tg_emit_value(emitter, operands[0], tg_emit_source_point(emitter, op, point));
    case TG_OP_LOAD:
        return emitter->backend->load(emitter, op, point);
    default:
        tg_arena_fail(emitter->arena, TG_INTERNAL,
                      "an emitter was given an op that is not lowered");
    }
}

tg_element tg_emit_value(tg_emitter *emitter, const tg_value *value, const tg_point *point) {
    tg_binding *binding = &emitter->bindings[value->id];
    if (value->shape.rank == 0 || binding->point == point) {
        return binding->element;
    }
    tg_element stored;
    if (emitter->backend->recall(emitter, value, point, &stored)) {
        return stored;
    }
    binding->element = tg_emit_compute(emitter, value->op, point);
    binding->point = point;
    return binding->element;
}
