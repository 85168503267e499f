// The typing rules of refs, views and accesses.
#include "tile/typing.h"

// Keeps the walk from a ref to its root short.
enum {
    MAX_VIEW_DEPTH = 64
};

// The operands from `first` on are `count` indices.
static void need_last_indices(const typing *t, int first, int count) {
    need_count(t, first + count);
    need_indices(t, first, count);
}

static void infer_buffer(typing *t) {
    need_number_below(t, t->kernel->buffers.count, "a declared buffer");
    need_last_indices(t, 0, tg_shape_dynamic_count(&t->result.shape));
    t->result.dtype = t->kernel->buffers.items[t->attributes->number].dtype;
}

static void infer_scratch(typing *t) {
    need_count(t, 0);
    need(t, tg_shape_dynamic_count(&t->result.shape) == 0, "a static shape");
}

static void need_shallow_view(const typing *t) {
    int depth = 0;
    for (const tg_op *view = t->op; tg_opcode_describe(view->code)->refs; depth++) {
        view = view->operands.items[0]->op;
    }
    need(t, depth <= MAX_VIEW_DEPTH, "views that nest at most 64 deep");
}

static void infer_view_slice(typing *t) {
    need_shallow_view(t);
    int rank = t->operands[0]->shape.rank;
    need_axis_set(t);
    need(t, t->result.shape.rank == rank - __builtin_popcount(t->attributes->axis_set),
         "an extent for each axis that it keeps");
    need_last_indices(t, 1, rank + tg_shape_dynamic_count(&t->result.shape));
    for (int axis = 0; axis < rank; axis++) {
        int64_t step = t->attributes->steps[axis];
        need(t, step >= 1 && step <= MAX_ELEMENTS, "steps from 1 to 2^48");
    }
    t->result.dtype = t->operands[0]->dtype;
}

// Whether a slice of dense memory is dense: whole axes, then a part of one, then single positions.
static bool keeps_density(const tg_op *slice) {
    const tg_shape *from = &slice->operands.items[0]->shape;
    const tg_shape *to = &slice->results.items[0]->shape;
    int kept = to->rank;
    bool is_whole = true;
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        int64_t extent = tg_axis_is_in(slice->attributes.axis_set, axis) ? 1 : to->extents[--kept];
        if (extent != 1 && (!is_whole || slice->attributes.steps[axis] != 1)) {
            return false;
        }
        is_whole &= extent == from->extents[axis] && extent != TG_DYNAMIC;
    }
    return true;
}

static bool is_dense(const tg_value *ref) {
    while (ref->op->code == TG_OP_VIEW_SLICE && keeps_density(ref->op)) {
        ref = ref->op->operands.items[0];
    }
    return ref->op->code != TG_OP_VIEW_SLICE && ref->op->code != TG_OP_VIEW_STRIDED;
}

static void infer_view_as(typing *t) {
    need_shallow_view(t);
    need_count(t, 1);
    const tg_value *ref = t->operands[0];
    need(t, tg_shape_dynamic_count(&ref->shape) + tg_shape_dynamic_count(&t->result.shape) == 0,
         "static shapes");
    need(t, is_dense(ref), "a dense ref");
    need(t,
         tg_shape_elements(&ref->shape) * tg_dtype_bytes(ref->dtype) ==
             tg_shape_elements(&t->result.shape) * tg_dtype_bytes(t->result.dtype),
         "as many bytes as its result has");
}

static void infer_view_strided(typing *t) {
    need_shallow_view(t);
    need_last_indices(t, 1, 1 + 2 * t->result.shape.rank);
    t->result.dtype = t->operands[0]->dtype;
    for (int axis = 0; axis < t->result.shape.rank; axis++) {
        t->result.shape.extents[axis] = TG_DYNAMIC;
    }
}

static void infer_access(typing *t) {
    int rank = t->operands[0]->shape.rank;
    need_count(t, t->count > rank + 2 ? rank + 3 : rank + 2);
    need_axis_set(t);
    tg_access access = tg_op_access(t->op);
    if (t->op->code != TG_OP_LOAD) {
        t->result.shape = access.value->shape;
    }
    t->result.dtype = access.ref->dtype;

    const tg_shape *shape = &t->result.shape;
    for (int i = 1; i < t->count; i++) {
        need(t, fits(t->operands[i], shape), "operands that are scalars or of the access's shape");
    }
    for (int axis = 0; axis < rank; axis++) {
        need(t, access.indices[axis]->dtype == TG_I64, "i64 indices");
        need(t, access.axes[axis] >= TG_NO_AXIS && access.axes[axis] < shape->rank,
             "to run along axes that its shape has");
    }
    need(t, access.value->dtype == access.ref->dtype, "a value of the ref's dtype");
    need(t, !access.mask || access.mask->dtype == TG_BOOL, "a bool mask");
}

static void infer_atomic(typing *t) {
    infer_access(t);
    need_function(t, t->result.dtype);
    need(t, tg_math_reduces(t->attributes->math) || t->attributes->math == TG_SELECT,
         "a function that reduces, or select");
}

static void infer_compare_swap(typing *t) {
    need_count(t, 3);
    t->result = (tg_type){.dtype = t->operands[0]->dtype};
    for (int i = 0; i < 3; i++) {
        need(t, is_scalar(t->operands[i], t->result.dtype), "operands of rank 0 and one dtype");
    }
}

static void infer_prefetch(typing *t) {
    need_last_indices(t, 1, t->operands[0]->shape.rank);
}

static void infer_copy(typing *t) {
    need_count(t, 2);
    tg_type type = tg_type_of(t->operands[0]);
    need(t, tg_value_has_type(t->operands[1], &type), "refs of one shape and dtype");
}

static void infer_semaphore(typing *t) {
    need_count(t, 2);
    need(t, is_scalar(t->operands[0], TG_I32) && is_scalar(t->operands[1], TG_I32),
         "i32 operands of rank 0");
}

static void (*const rules[TG_OPCODE_COUNT])(typing *t) = {
    [TG_OP_BUFFER] = infer_buffer,
    [TG_OP_SCRATCH] = infer_scratch,
    [TG_OP_VIEW_SLICE] = infer_view_slice,
    [TG_OP_VIEW_AS] = infer_view_as,
    [TG_OP_VIEW_STRIDED] = infer_view_strided,
    [TG_OP_LOAD] = infer_access,
    [TG_OP_STORE] = infer_access,
    [TG_OP_ATOMIC] = infer_atomic,
    [TG_OP_COMPARE_SWAP] = infer_compare_swap,
    [TG_OP_PREFETCH] = infer_prefetch,
    [TG_OP_COPY] = infer_copy,
    [TG_OP_SIGNAL] = infer_semaphore,
    [TG_OP_AWAIT] = infer_semaphore,
    [TG_OP_WAIT] = infer_semaphore,
};

void tg_typing_infer_memory(typing *t) {
    rules[t->op->code](t);
}
