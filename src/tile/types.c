// The typing rules of values, control flow and reports, and what all ops must satisfy.
#include <math.h>

#include "tile/typing.h"

void tg_typing_reject(const typing *t, const char *what) {
    tg_text operands = {0};
    for (int i = 0; i < t->count; i++) {
        tg_text_format(t->arena, &operands, "%s%s", i ? ", " : "",
                       tg_type_text(t->arena, tg_type_of(t->operands[i])));
    }
    tg_op_fail(t->arena, t->op, "needs %s; its operands are (%s)", what, tg_text_string(&operands));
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
    (rules[op->code] ? rules[op->code] : tg_typing_infer_memory)(&t);
    return t.result;
}
