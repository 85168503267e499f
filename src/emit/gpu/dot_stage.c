// Brings the operands of a dot to local memory, in rows that are padded against bank conflicts.
// Where it has no room for them, they come a slice of the depth at a time.
#include "base/integer.h"
#include "emit/gpu/dot.h"

enum {
    LEAST_SLICE = 8,
    MOST_VISITS = 256, // To the values that an operand is computed from.
};

static int depth_axis(const tg_gpu_stage *stage) {
    return stage->value->shape.rank - (stage->is_a ? 1 : 2);
}

// The axis along which neighbouring items compute the value.
static int axis_of_items(const tg_emitter *emitter, const tg_value *value) {
    return tg_layout_contiguous_axis(emitter->group->plans[value->id].layout);
}

// Whether any item can compute any element, since nothing on the way is in registers alone.
static bool is_open_to_all(const tg_emitter *emitter, const tg_value *value, int *visits) {
    const tg_binding *binding = &emitter->bindings[value->id];
    if (value->is_ref || value->shape.rank == 0 || binding->memory) {
        return true;
    }
    bool result = !binding->held && ++*visits <= MOST_VISITS;
    for (int i = 0; result && i < value->op->operands.count; i++) {
        result = is_open_to_all(emitter, value->op->operands.items[i], visits);
    }
    return result;
}

// An operand keeps the order in which it is computed, so that whole vectors are written, except
// that plain multiplication needs b's vectors along its columns.
static tg_gpu_stage begin_stage(const tg_emitter *emitter, const tg_op *dot, int number,
                                bool is_matrix) {
    const tg_value *value = dot->operands.items[number];
    const tg_memory *memory = emitter->bindings[value->id].memory;
    return (tg_gpu_stage){
        .value = value,
        .is_a = number == 0,
        .is_turned =
            (number == 0 || is_matrix) && axis_of_items(emitter, value) == value->shape.rank - 2,
        .is_sliced = !memory && is_open_to_all(emitter, value, &(int){0}),
        .shape = value->shape,
        .memory = memory,
    };
}

// Rows that are an odd number of vectors apart start in different banks.
static int64_t vector_stride(const tg_emitter *emitter, tg_dtype dtype, int64_t length) {
    int64_t lanes = tg_max(1, emitter->target->vector_bytes / tg_dtype_bytes(dtype));
    return length % (2 * lanes) == 0 ? length + lanes : length;
}

static tg_shape shape_in_memory(const tg_emitter *emitter, const tg_gpu_stage *stage,
                                bool is_matrix) {
    tg_dtype dtype = stage->value->dtype;
    tg_shape shape = stage->shape;
    int last = shape.rank - 1;
    int64_t length = stage->shape.extents[last - stage->is_turned];
    shape.extents[last - 1] = stage->shape.extents[last - !stage->is_turned];
    shape.extents[last] = is_matrix
                              ? tg_gpu_matrix_stride(dtype, length, stage->is_a != stage->is_turned)
                              : vector_stride(emitter, dtype, length);
    return shape;
}

// Gives the bytes that the stages then take.
static int64_t cut(const tg_emitter *emitter, tg_gpu_stage *stages, int64_t slice, bool is_matrix) {
    int64_t bytes = 0;
    for (tg_gpu_stage *stage = stages; stage < stages + 2; stage++) {
        if (stage->is_sliced) {
            stage->shape.extents[depth_axis(stage)] = slice;
        }
        tg_shape shape = shape_in_memory(emitter, stage, is_matrix);
        bytes += stage->memory
                     ? 0
                     : tg_round_up(tg_shape_elements(&shape) * tg_dtype_bytes(stage->value->dtype),
                                   tg_gpu_alignment(emitter));
    }
    return bytes;
}

// The longest that fits. If none does, the whole depth is spilled.
static int64_t choose_slice(tg_emitter *emitter, tg_gpu_stage *stages, int64_t depth,
                            bool is_matrix) {
    int64_t room = tg_gpu_free_local_bytes(emitter);
    int64_t unit = is_matrix ? TG_MATRIX_SIDE : LEAST_SLICE;
    if (depth % unit != 0) {
        return depth;
    }
    for (int64_t units = depth / unit; units > 0; units--) {
        if (depth % (units * unit) == 0 && cut(emitter, stages, units * unit, is_matrix) <= room) {
            return units * unit;
        }
    }
    return depth;
}

static const tg_memory *borrow(tg_emitter *emitter, const tg_gpu_stage *stage, bool is_matrix) {
    int last = stage->shape.rank - 1;
    tg_shape shape = shape_in_memory(emitter, stage, is_matrix);
    tg_memory *memory = tg_gpu_borrow(emitter, stage->value->dtype, &shape);
    if (stage->is_turned) {
        const tg_sum *stride = memory->strides[last - 1];
        memory->strides[last - 1] = memory->strides[last];
        memory->strides[last] = stride;
    }
    for (int axis = last - 1; axis <= last; axis++) {
        memory->extents[axis] = tg_sum_constant(emitter->code, stage->shape.extents[axis]);
    }
    return memory;
}

int64_t tg_gpu_stage_operands(tg_emitter *emitter, const tg_op *dot, bool is_matrix,
                              tg_gpu_stage *out_stages) {
    for (int i = 0; i < 2; i++) {
        out_stages[i] = begin_stage(emitter, dot, i, is_matrix);
    }
    int64_t depth = out_stages[0].shape.extents[depth_axis(&out_stages[0])];
    // Sums that are in memory would have to be fetched again for each slice.
    bool may_slice = emitter->group->plans[dot->results.items[0]->id].in_registers;
    int64_t slice = may_slice ? choose_slice(emitter, out_stages, depth, is_matrix) : depth;
    cut(emitter, out_stages, slice, is_matrix);
    for (tg_gpu_stage *stage = out_stages; stage < out_stages + 2; stage++) {
        stage->is_sliced &= slice < depth;
        if (stage->memory) {
            continue;
        }
        stage->memory = borrow(emitter, stage, is_matrix);
        if (!stage->is_sliced) {
            tg_gpu_fill(emitter, stage->memory, stage->value);
        }
    }
    return slice;
}

typedef struct slice_copy {
    const tg_gpu_stage *stage;
    const tg_sum *first;
} slice_copy;

static void copy_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const slice_copy *copy = context;
    int axis = depth_axis(copy->stage);
    tg_point *source = tg_emit_copy_point(emitter, point);
    source->layout = NULL;
    source->at[axis] = tg_sum_add(emitter->code, point->at[axis], copy->first);
    tg_gpu_write(emitter, copy->stage->memory, point,
                 tg_emit_value(emitter, copy->stage->value, source));
}

const tg_memory *tg_gpu_stage_slice(tg_emitter *emitter, const tg_gpu_stage *stage,
                                    const tg_sum *first) {
    if (!stage->is_sliced) {
        const tg_sum *stride = stage->memory->strides[depth_axis(stage)];
        return tg_emit_shift(emitter, stage->memory, tg_sum_mul(emitter->code, first, stride));
    }
    const tg_layout *layout =
        tg_gpu_plain_layout(emitter, &stage->shape, axis_of_items(emitter, stage->value));
    tg_gpu_run(emitter, &(tg_gpu_nest){.layout = layout,
                                       .is_for_owners = true,
                                       .body = copy_point,
                                       .context = &(slice_copy){stage, first}});
    return stage->memory;
}
