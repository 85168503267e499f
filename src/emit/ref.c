// Refs and stored tiles as a pointer, extents and strides. No code runs to make a view.
#include "base/integer.h"
#include "emit/emitter.h"

static tg_memory *new_memory(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape) {
    tg_memory *memory = TG_NEW(emitter->arena, tg_memory, 1);
    *memory = (tg_memory){.dtype = dtype, .rank = shape->rank, .padded_axis = TG_NO_AXIS};
    for (int i = 0; i < shape->rank; i++) {
        memory->extents[i] = tg_sum_constant(emitter->code, shape->extents[i]);
    }
    return memory;
}

static void take_dynamic_extents(tg_emitter *emitter, tg_memory *memory, const tg_shape *shape,
                                 tg_value *const *dynamic) {
    for (int i = 0; i < shape->rank; i++) {
        if (shape->extents[i] == TG_DYNAMIC) {
            memory->extents[i] = tg_emit_index_of(emitter, *dynamic++);
        }
    }
}

static void lay_out_densely(tg_emitter *emitter, tg_memory *memory) {
    const tg_sum *stride = tg_sum_constant(emitter->code, 1);
    for (int i = memory->rank - 1; i >= 0; i--) {
        memory->strides[i] = stride;
        stride = tg_sum_mul(emitter->code, stride, memory->extents[i]);
    }
}

tg_memory *tg_emit_dense(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape) {
    tg_memory *memory = new_memory(emitter, dtype, shape);
    lay_out_densely(emitter, memory);
    return memory;
}

// Makes `view` begin `offset` elements after `whole`.
static void begin_at(tg_emitter *emitter, tg_memory *view, const tg_memory *whole,
                     const tg_sum *offset) {
    view->block = whole->block;
    view->is_aligned = whole->is_aligned && tg_sum_is_multiple(offset, TG_MAX_LANES);
    view->pointer = tg_sum_offset(emitter->code, emitter->backend->pointer_type(emitter, whole),
                                  whole->pointer, offset);
}

const tg_memory *tg_emit_reshape(tg_emitter *emitter, const tg_memory *memory,
                                 const tg_shape *shape) {
    tg_memory *result = tg_emit_dense(emitter, memory->dtype, shape);
    begin_at(emitter, result, memory, tg_sum_constant(emitter->code, 0));
    return result;
}

tg_memory *tg_emit_shift(tg_emitter *emitter, const tg_memory *memory, const tg_sum *offset) {
    tg_memory *result = tg_arena_copy(emitter->arena, memory, 1, sizeof *memory);
    begin_at(emitter, result, memory, offset);
    return result;
}

static void require(tg_emitter *emitter, tg_memory *memory, const tg_sum *positive) {
    tg_code_writer *code = emitter->code;
    if (tg_sum_is_positive(code, positive)) {
        return;
    }
    const tg_term *so_far = memory->in_range ? memory->in_range : tg_code_integer(code, 1);
    memory->in_range =
        tg_code_define(code, "u8", "$ & ($ > 0)", so_far, tg_sum_term(code, positive));
}

static const tg_memory *buffer(tg_emitter *emitter, const tg_op *op) {
    const tg_value *ref = op->results.items[0];
    tg_memory *memory = new_memory(emitter, ref->dtype, &ref->shape);
    memory->block.buffer = ref;
    memory->pointer = emitter->backend->buffer(emitter, memory, op->attributes.number);
    take_dynamic_extents(emitter, memory, &ref->shape, op->operands.items);
    lay_out_densely(emitter, memory);
    return memory;
}

// How many of every `step`-th element lie among the first `count`.
static const tg_sum *count_steps(tg_emitter *emitter, const tg_sum *count, int64_t step) {
    tg_code_writer *code = emitter->code;
    // A count far below zero would wrap around when a position is taken from it.
    count = tg_sum_max(code, count, tg_sum_constant(code, 0));
    if (step == 1) {
        return count;
    }
    if (count->count == 0) {
        return tg_sum_constant(code, tg_ceil_div(count->constant, step));
    }
    const tg_term *rounded = tg_sum_term(code, tg_sum_plus(code, count, step - 1));
    return tg_sum_of(code,
                     tg_code_define(code, "i64", "$ / $", rounded, tg_code_integer(code, step)));
}

static const tg_memory *view_slice(tg_emitter *emitter, const tg_op *op, const tg_memory *whole) {
    tg_code_writer *code = emitter->code;
    const tg_value *ref = op->results.items[0];
    tg_memory *view = new_memory(emitter, ref->dtype, &ref->shape);
    view->in_range = whole->in_range;
    take_dynamic_extents(emitter, view, &ref->shape, op->operands.items + 1 + whole->rank);
    const tg_sum *offset = tg_sum_constant(code, 0);
    for (int i = 0, kept = 0; i < whole->rank; i++) {
        const tg_sum *start = tg_emit_index_of(emitter, op->operands.items[1 + i]);
        const tg_sum *left = tg_sum_sub(code, whole->extents[i], start);
        offset = tg_sum_add(code, offset, tg_sum_mul(code, start, whole->strides[i]));
        require(emitter, view, tg_sum_plus(code, start, 1));
        if (op->attributes.axis_set & 1U << i) {
            require(emitter, view, left);
        } else {
            int64_t step = op->attributes.steps[i];
            view->extents[kept] =
                tg_sum_min(code, view->extents[kept], count_steps(emitter, left, step));
            view->strides[kept++] = tg_sum_times(code, whole->strides[i], step);
        }
    }
    begin_at(emitter, view, whole, offset);
    return view;
}

static const tg_memory *view_as(tg_emitter *emitter, const tg_op *op, const tg_memory *whole) {
    const tg_value *ref = op->results.items[0];
    tg_memory *view = tg_emit_dense(emitter, ref->dtype, &ref->shape);
    view->block = whole->block;
    const char *type = emitter->backend->pointer_type(emitter, view);
    view->pointer = tg_code_define(emitter->code, type, "(@)$", type, whole->pointer);
    view->in_range = whole->in_range;
    for (int i = 0; i < whole->rank; i++) {
        require(emitter, view,
                tg_sum_plus(emitter->code, whole->extents[i],
                            1 - op->operands.items[0]->shape.extents[i]));
    }
    return view;
}

static const tg_memory *view_strided(tg_emitter *emitter, const tg_op *op, const tg_memory *whole) {
    const tg_value *ref = op->results.items[0];
    tg_value *const *operands = op->operands.items;
    tg_memory *view = new_memory(emitter, ref->dtype, &ref->shape);
    begin_at(emitter, view, whole, tg_emit_index_of(emitter, operands[1]));
    view->in_range = whole->in_range;
    for (int i = 0; i < view->rank; i++) {
        view->extents[i] = tg_emit_index_of(emitter, operands[2 + i]);
        view->strides[i] = tg_emit_index_of(emitter, operands[2 + view->rank + i]);
    }
    return view;
}

const tg_memory *tg_emit_ref(tg_emitter *emitter, const tg_op *op) {
    if (op->code == TG_OP_BUFFER) {
        return buffer(emitter, op);
    }
    const tg_memory *whole = emitter->bindings[op->operands.items[0]->id].memory;
    if (op->code == TG_OP_VIEW_SLICE) {
        return view_slice(emitter, op, whole);
    }
    return op->code == TG_OP_VIEW_AS ? view_as(emitter, op, whole)
                                     : view_strided(emitter, op, whole);
}
