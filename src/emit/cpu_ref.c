// Refs and stored tiles as a pointer, extents and strides. No code runs to make a view.
#include "base/integer.h"
#include "device/cpu/entry.h"
#include "emit/cpu_emitter.h"

static tg_memory *new_memory(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape,
                             const tg_term *pointer) {
    tg_memory *memory = TG_NEW(emitter->arena, tg_memory, 1);
    *memory = (tg_memory){
        .dtype = dtype, .rank = shape->rank, .pointer = pointer, .padded_axis = TG_NO_AXIS};
    for (int i = 0; i < shape->rank; i++) {
        memory->extents[i] = tg_sum_constant(emitter->code, shape->extents[i]);
    }
    return memory;
}

static void take_dynamic_extents(tg_emitter *emitter, tg_memory *memory, const tg_shape *shape,
                                 tg_value *const *dynamic) {
    for (int i = 0; i < shape->rank; i++) {
        if (shape->extents[i] == TG_DYNAMIC) {
            memory->extents[i] = tg_cpu_index_of(emitter, *dynamic++);
        }
    }
}

// Gives the number of elements.
static const tg_sum *lay_out_densely(tg_emitter *emitter, tg_memory *memory) {
    const tg_sum *stride = tg_sum_constant(emitter->code, 1);
    for (int i = memory->rank - 1; i >= 0; i--) {
        memory->strides[i] = stride;
        stride = tg_sum_mul(emitter->code, stride, memory->extents[i]);
    }
    return stride;
}

static tg_memory *allocate(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape,
                           bool is_padded, int last) {
    tg_code_writer *code = emitter->code;
    tg_memory *memory = new_memory(emitter, dtype, shape, NULL);
    if (is_padded && shape->rank > 0) {
        int axis = tg_storage_lane_axis(shape);
        memory->padded_axis = axis;
        memory->extents[axis] =
            tg_sum_constant(code, tg_round_up(shape->extents[axis], emitter->lanes));
    }
    // A whole vector may be read from any element.
    int64_t elements = lay_out_densely(emitter, memory)->constant + emitter->lanes;
    int64_t bytes = tg_round_up(elements * tg_dtype_bytes(dtype), TG_CPU_WORKSPACE_ALIGNMENT);
    int64_t offset = tg_workspace_place(emitter->arena, &emitter->workspace, bytes,
                                        emitter->position, (int)tg_max(last, emitter->position));
    const char *type = tg_cpu_pointer_type(dtype);
    memory->pointer =
        tg_code_define(code, type, "(@)(workspace + $)", type, tg_code_integer(code, offset));
    return memory;
}

tg_memory *tg_cpu_allocate(tg_emitter *emitter, const tg_value *value, bool is_padded) {
    return allocate(emitter, value->dtype, &value->shape, is_padded,
                    emitter->storage[value->id].last);
}

tg_memory *tg_cpu_borrow(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape) {
    return allocate(emitter, dtype, shape, true, emitter->position);
}

const tg_memory *tg_cpu_reshape(tg_emitter *emitter, const tg_memory *memory,
                                const tg_shape *shape) {
    tg_memory *result = new_memory(emitter, memory->dtype, shape, memory->pointer);
    lay_out_densely(emitter, result);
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
    const tg_term *number = tg_code_integer(emitter->code, op->attributes.number);
    tg_memory *memory = new_memory(
        emitter, ref->dtype, &ref->shape,
        tg_code_define(emitter->code, tg_cpu_pointer_type(ref->dtype), "buffers[$]", number));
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
    tg_memory *view = new_memory(emitter, ref->dtype, &ref->shape, NULL);
    view->in_range = whole->in_range;
    take_dynamic_extents(emitter, view, &ref->shape, op->operands.items + 1 + whole->rank);
    const tg_sum *offset = tg_sum_constant(code, 0);
    for (int i = 0, kept = 0; i < whole->rank; i++) {
        const tg_sum *start = tg_cpu_index_of(emitter, op->operands.items[1 + i]);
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
    view->pointer = tg_sum_offset(code, tg_cpu_pointer_type(ref->dtype), whole->pointer, offset);
    return view;
}

static const tg_memory *view_as(tg_emitter *emitter, const tg_op *op, const tg_memory *whole) {
    const tg_value *ref = op->results.items[0];
    const char *type = tg_cpu_pointer_type(ref->dtype);
    tg_memory *view = new_memory(emitter, ref->dtype, &ref->shape,
                                 tg_code_define(emitter->code, type, "(@)$", type, whole->pointer));
    lay_out_densely(emitter, view);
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
    const tg_term *pointer = tg_sum_offset(emitter->code, tg_cpu_pointer_type(ref->dtype),
                                           whole->pointer, tg_cpu_index_of(emitter, operands[1]));
    tg_memory *view = new_memory(emitter, ref->dtype, &ref->shape, pointer);
    view->in_range = whole->in_range;
    for (int i = 0; i < view->rank; i++) {
        view->extents[i] = tg_cpu_index_of(emitter, operands[2 + i]);
        view->strides[i] = tg_cpu_index_of(emitter, operands[2 + view->rank + i]);
    }
    return view;
}

const tg_memory *tg_cpu_ref(tg_emitter *emitter, const tg_op *op) {
    const tg_value *ref = op->results.items[0];
    if (op->code == TG_OP_BUFFER) {
        return buffer(emitter, op);
    }
    if (op->code == TG_OP_SCRATCH) {
        return tg_cpu_allocate(emitter, ref, false);
    }
    const tg_memory *whole = emitter->bindings[op->operands.items[0]->id].memory;
    if (op->code == TG_OP_VIEW_SLICE) {
        return view_slice(emitter, op, whole);
    }
    return op->code == TG_OP_VIEW_AS ? view_as(emitter, op, whole)
                                     : view_strided(emitter, op, whole);
}
