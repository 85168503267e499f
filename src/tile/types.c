// The typing rule of each opcode.
#include "tile/types.h"

#include <math.h>

// Far above real use, and low enough that sizes in bytes cannot overflow.
#define MAX_ELEMENTS (INT64_C(1) << 48)

// Keeps the walk from a ref to its root short.
enum {
    MAX_VIEW_DEPTH = 64
};

typedef struct typing {
    tg_arena *arena;
    const tg_kernel *kernel;
    const tg_op *op;
    const tg_attributes *attributes;
    tg_value *const *operands;
    int count;
    tg_type result; // Starts as the stated type.
} typing;

static _Noreturn void reject(const typing *t, const char *need) {
    tg_text operands = {0};
    for (int i = 0; i < t->count; i++) {
        tg_text_format(t->arena, &operands, "%s%s", i ? ", " : "",
                       tg_type_text(t->arena, tg_type_of(t->operands[i])));
    }
    tg_op_fail(t->arena, t->op, "needs %s; its operands are (%s)", need, tg_text_string(&operands));
}

static inline void need(const typing *t, bool holds, const char *what) {
    if (!holds) {
        reject(t, what);
    }
}

static void need_count(const typing *t, int count) {
    need(t, t->count == count, t->count < count ? "more operands" : "fewer operands");
}

static bool is_scalar(const tg_value *value, tg_dtype dtype) {
    return value->dtype == dtype && value->shape.rank == 0;
}

static bool fits(const tg_value *value, const tg_shape *shape) {
    return value->shape.rank == 0 || tg_shape_equal(&value->shape, shape);
}

static void need_indices(const typing *t, int first, int count) {
    for (int i = first; i < first + count; i++) {
        need(t, is_scalar(t->operands[i], TG_I64), "indices that are i64 scalars");
    }
}

// The operands from `first` on are `count` indices.
static void need_last_indices(const typing *t, int first, int count) {
    need_count(t, first + count);
    need_indices(t, first, count);
}

static void need_number_below(const typing *t, int limit, const char *what) {
    need(t, t->attributes->number >= 0 && t->attributes->number < limit, what);
}

static void need_axis_set(const typing *t) {
    need(t, t->attributes->axis_set >> t->operands[0]->shape.rank == 0, "axes that exist");
}

static void need_valid_result(const typing *t) {
    const tg_type *type = &t->result;
    need(t, (unsigned)type->dtype < TG_DTYPE_COUNT, "a known dtype");
    need(t, (unsigned)type->shape.rank <= TG_MAX_RANK, "a result of at most 12 axes");
    int64_t elements = 1;
    for (int axis = 0; axis < type->shape.rank; axis++) {
        int64_t extent = type->shape.extents[axis];
        need(t, extent >= (type->is_ref ? TG_DYNAMIC : 1), "a result with positive extents");
        bool overflows = extent > 1 && __builtin_mul_overflow(elements, extent, &elements);
        need(t, !overflows && elements <= MAX_ELEMENTS, "a result of at most 2^48 elements");
    }
}

// Of the operands from `first` on, which must be scalars or share it.
static tg_shape common_shape(const typing *t, int first) {
    const tg_shape *shape = &TG_SCALAR;
    for (int i = first; i < t->count; i++) {
        shape = shape->rank ? shape : &t->operands[i]->shape;
        need(t, fits(t->operands[i], shape), "operands that are scalars or have one shape");
    }
    return *shape;
}

static void infer_argument(typing *t) {
    need_count(t, 0);
    need_number_below(t, t->kernel->argument_count, "a declared argument");
    t->result = (tg_type){.dtype = TG_I64};
}

static void infer_program_id(typing *t) {
    need_count(t, 0);
    need_number_below(t, t->kernel->grid.count, "a declared grid axis");
    t->result = (tg_type){.dtype = TG_I64};
}

static void infer_constant(typing *t) {
    need_count(t, 0);
    tg_dtype dtype = t->result.dtype;
    tg_scalar value = t->attributes->constant;
    bool is_real = tg_dtype_is(dtype, TG_KIND_FLOAT);
    tg_scalar held = tg_scalar_convert(value, is_real ? TG_F64 : TG_I64, dtype);
    need(t, held.integer == value.integer || (is_real && isnan(value.real)),
         "a value that its dtype can hold");
    t->result.shape = TG_SCALAR;
}

static void infer_iota(typing *t) {
    need_count(t, 0);
    need(t, tg_dtype_is(t->result.dtype, TG_KIND_INTEGER), "an integer dtype");
    need_number_below(t, t->result.shape.rank, "an axis of its result");
}

static const tg_math_info *need_function(const typing *t, tg_dtype dtype) {
    need(t, (unsigned)t->attributes->math < TG_MATH_COUNT, "a known function");
    const tg_math_info *info = tg_math_describe(t->attributes->math);
    need(t, tg_dtype_is(dtype, info->kinds), "a dtype on which the function is defined");
    return info;
}

static void infer_math(typing *t) {
    tg_dtype dtype = t->operands[t->count - 1]->dtype;
    const tg_math_info *info = need_function(t, dtype);
    need_count(t, info->arity);
    bool selects = t->attributes->math == TG_SELECT;
    need(t, !selects || t->operands[0]->dtype == TG_BOOL, "a bool condition");
    for (int i = selects; i < t->count; i++) {
        need(t, t->operands[i]->dtype == dtype, "operands of one dtype");
    }
    t->result.dtype = info->compares ? TG_BOOL : dtype;
    t->result.shape = common_shape(t, 0);
}

static void infer_cast(typing *t) {
    need_count(t, 1);
    t->result.shape = t->operands[0]->shape;
}

static void infer_bitcast(typing *t) {
    infer_cast(t);
    tg_dtype from = t->operands[0]->dtype;
    tg_dtype to = t->result.dtype;
    need(t, from != TG_BOOL && to != TG_BOOL && tg_dtype_bytes(from) == tg_dtype_bytes(to),
         "two number dtypes of one width");
}

// Starts the rule of an op that moves the elements of its one operand, and gives that one's shape.
static const tg_shape *moved_shape(typing *t) {
    need_count(t, 1);
    t->result.dtype = t->operands[0]->dtype;
    return &t->operands[0]->shape;
}

static void infer_broadcast(typing *t) {
    const tg_shape *from = moved_shape(t);
    need(t, from->rank == 0 || from->rank == t->result.shape.rank, "a scalar or the result's rank");
    for (int axis = 0; axis < from->rank; axis++) {
        need(t, from->extents[axis] == 1 || from->extents[axis] == t->result.shape.extents[axis],
             "extents that are 1 or the result's");
    }
}

static void infer_reshape(typing *t) {
    need(t, tg_shape_elements(moved_shape(t)) == tg_shape_elements(&t->result.shape),
         "as many elements as its result has");
}

static void infer_transpose(typing *t) {
    const tg_shape *from = moved_shape(t);
    t->result.shape = *from;
    uint32_t seen = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        int source = (uint8_t)t->attributes->axes[axis];
        need(t, source < from->rank && !tg_axis_is_in(seen, source), "a permutation of the axes");
        seen |= 1U << source;
        t->result.shape.extents[axis] = from->extents[source];
    }
}

static void infer_slice(typing *t) {
    const tg_shape *from = moved_shape(t);
    need(t, from->rank == t->result.shape.rank, "the result's rank");
    for (int axis = 0; axis < from->rank; axis++) {
        __int128 first = t->attributes->starts[axis];
        __int128 step = t->attributes->steps[axis];
        __int128 last = first + step * (t->result.shape.extents[axis] - 1);
        need(t,
             first >= 0 && last >= 0 && first < from->extents[axis] && last < from->extents[axis],
             "a slice that lies inside its operand");
    }
}

static void infer_concatenate(typing *t) {
    tg_type piece = tg_type_of(t->operands[0]);
    need_number_below(t, piece.shape.rank, "an axis of its operands");
    int axis = t->attributes->number;
    t->result = piece;
    for (int i = 1; i < t->count; i++) {
        piece.shape.extents[axis] = t->operands[i]->shape.extents[axis];
        need(t, tg_value_has_type(t->operands[i], &piece),
             "pieces that differ only along its axis");
        t->result.shape.extents[axis] += piece.shape.extents[axis];
        need_valid_result(t);
    }
}

static void infer_reduce(typing *t) {
    const tg_shape *from = moved_shape(t);
    need_function(t, t->result.dtype);
    need(t, tg_math_reduces(t->attributes->math), "a function that reduces");
    need_axis_set(t);
    tg_shape kept = TG_SCALAR;
    for (int axis = 0; axis < from->rank; axis++) {
        if (!tg_axis_is_in(t->attributes->axis_set, axis)) {
            kept.extents[kept.rank++] = from->extents[axis];
        }
    }
    t->result.shape = kept;
}

static void infer_dot(typing *t) {
    need_count(t, 3);
    t->result = tg_type_of(t->operands[2]);
    need(t, t->result.dtype != TG_BOOL, "a sum of numbers");
    int rank = t->result.shape.rank;
    need(t, rank >= 2 && t->operands[0]->shape.rank == rank, "operands of one rank, at least 2");
    tg_shape a = t->result.shape;
    tg_shape b = t->result.shape;
    a.extents[rank - 1] = b.extents[rank - 2] = t->operands[0]->shape.extents[rank - 1];
    need(t,
         tg_shape_equal(&a, &t->operands[0]->shape) && tg_shape_equal(&b, &t->operands[1]->shape),
         "the shapes [..., m, k], [..., k, n] and [..., m, n]");
}

// `values`, after their first `skipped`, have the types of the op's results.
static void need_result_types(const typing *t, const tg_values *values, int skipped) {
    const tg_values *results = &t->op->results;
    need(t, values->count - skipped == results->count, "as many values in and out of each region");
    for (int i = 0; i < results->count; i++) {
        tg_type type = tg_type_of(results->items[i]);
        need(t, !type.is_ref, "to yield tiles, not refs");
        need(t, tg_value_has_type(values->items[skipped + i], &type),
             "the same types in and out of each region");
    }
}

static void infer_for(typing *t) {
    const tg_region *body = &t->op->regions[0];
    need_indices(t, 0, 3);
    need_result_types(t, &t->op->operands, 3);
    need_result_types(t, &body->parameters, 1);
    need_result_types(t, &body->yields, 0);
    need(t, tg_value_has_type(body->parameters.items[0], &(tg_type){.dtype = TG_I64}),
         "an index as its first parameter");
}

static void infer_while(typing *t) {
    const tg_region *test = &t->op->regions[0];
    const tg_region *body = &t->op->regions[1];
    need_result_types(t, &t->op->operands, 0);
    need_result_types(t, &test->parameters, 0);
    need_result_types(t, &body->parameters, 0);
    need_result_types(t, &body->yields, 0);
    need(t,
         test->yields.count == 1 &&
             tg_value_has_type(test->yields.items[0], &(tg_type){.dtype = TG_BOOL}),
         "a first region that yields a bool scalar");
}

static void infer_if(typing *t) {
    need_count(t, 1);
    need(t, is_scalar(t->operands[0], TG_BOOL), "a bool scalar");
    for (int i = 0; i < 2; i++) {
        need(t, t->op->regions[i].parameters.count == 0, "regions without parameters");
        need_result_types(t, &t->op->regions[i].yields, 0);
    }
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

static void infer_print(typing *t) {
    need(t, t->count <= TG_MAX_REPORTED_VALUES, "at most 16 values");
    common_shape(t, 0);
}

static void infer_check(typing *t) {
    need(t, t->count - 1 <= TG_MAX_REPORTED_VALUES, "at most 16 values");
    need(t, t->operands[0]->dtype == TG_BOOL, "a bool condition");
    for (int i = 1; i < t->count; i++) {
        need(t, fits(t->operands[i], &t->operands[0]->shape),
             "values that are scalars or of the condition's shape");
    }
}

static void (*const rules[TG_OPCODE_COUNT])(typing *t) = {
    [TG_OP_ARGUMENT] = infer_argument,
    [TG_OP_PROGRAM_ID] = infer_program_id,
    [TG_OP_CONSTANT] = infer_constant,
    [TG_OP_IOTA] = infer_iota,
    [TG_OP_MATH] = infer_math,
    [TG_OP_CAST] = infer_cast,
    [TG_OP_BITCAST] = infer_bitcast,
    [TG_OP_BROADCAST] = infer_broadcast,
    [TG_OP_RESHAPE] = infer_reshape,
    [TG_OP_TRANSPOSE] = infer_transpose,
    [TG_OP_SLICE] = infer_slice,
    [TG_OP_CONCATENATE] = infer_concatenate,
    [TG_OP_REDUCE] = infer_reduce,
    [TG_OP_DOT] = infer_dot,
    [TG_OP_FOR] = infer_for,
    [TG_OP_WHILE] = infer_while,
    [TG_OP_IF] = infer_if,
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
    [TG_OP_WAIT] = infer_semaphore,
    [TG_OP_CHECK] = infer_check,
    [TG_OP_PRINT] = infer_print,
};

static void need_attributes(const typing *t, int uses) {
    need(t, !(uses & TG_USES_STARTS) || t->attributes->starts, "starts");
    need(t, !(uses & TG_USES_STEPS) || t->attributes->steps, "steps");
    need(t, !(uses & TG_USES_MESSAGE) || t->attributes->message, "a message");
}

tg_type tg_op_infer(tg_arena *arena, const tg_kernel *kernel, const tg_op *op,
                    const tg_type *stated) {
    const tg_opcode_info *info = tg_opcode_describe(op->code);
    typing t = {arena,  kernel, op, &op->attributes, op->operands.items, op->operands.count,
                *stated};
    need(&t, t.count >= info->least_operands, "more operands");
    for (int i = 0; i < t.count; i++) {
        need(&t, t.operands[i]->is_ref == (i < info->refs),
             i < info->refs ? "a ref where it has a tile" : "a tile where it has a ref");
    }
    need_attributes(&t, info->attributes);

    t.result.is_ref = op->code >= TG_OP_BUFFER && op->code <= TG_OP_VIEW_STRIDED;
    need_valid_result(&t);
    rules[op->code](&t);
    return t.result;
}
