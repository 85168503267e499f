// Folds constants, and identities that hold exactly for every operand, NaN and signed zeros too.
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

static bool equals(const tg_value *x, tg_scalar wanted) {
    tg_scalar constant;
    return tg_value_is_constant(x, &constant) && constant.integer == wanted.integer;
}

static bool is_number(const tg_value *x, double number) {
    return equals(x, tg_scalar_of(x->dtype, number));
}

// The scalar that `x` repeats, or else `x`.
static tg_value *unbroadcast(tg_value *x) {
    bool repeats = x->op->code == TG_OP_BROADCAST && x->op->operands.items[0]->shape.rank == 0;
    return repeats ? x->op->operands.items[0] : x;
}

// Whether math(x, y) is x for every x.
static bool is_neutral(tg_math math, const tg_value *y) {
    switch (math) {
    case TG_ADD:
        return is_number(y, -0.0);
    case TG_SUB:
    case TG_SHL:
    case TG_SHR:
        return is_number(y, 0);
    case TG_DIV:
        return is_number(y, 1);
    default:
        return tg_math_reduces(math) && equals(y, tg_math_identity(math, y->dtype));
    }
}

// Whether math(x, y) is y for every x.
static bool absorbs(tg_math math, const tg_value *y) {
    if (!tg_dtype_is(y->dtype, TG_KIND_BITS)) {
        return false;
    }
    if (math == TG_OR) {
        return equals(y, tg_math_identity(TG_AND, y->dtype));
    }
    return (math == TG_MUL || math == TG_AND) && is_number(y, 0);
}

static tg_value *fold_binary(tg_math math, tg_value *x, tg_value *y) {
    bool commutes = tg_math_reduces(math);
    if (is_neutral(math, y) || (commutes && absorbs(math, x))) {
        return x;
    }
    if (absorbs(math, y) || (commutes && is_neutral(math, x))) {
        return y;
    }
    return NULL;
}

static tg_value *fold_select(tg_value *condition, tg_value *x, tg_value *y) {
    if (x == y || is_number(condition, 1)) {
        return x;
    }
    return is_number(condition, 0) ? y : NULL;
}

static tg_value *fold_math(tg_builder *b, const tg_op *op) {
    tg_math math = op->attributes.math;
    int count = op->operands.count;
    tg_value *x[3] = {0};
    tg_scalar constants[3] = {0};
    bool is_constant = true;
    for (int i = 0; i < count; i++) {
        x[i] = unbroadcast(op->operands.items[i]);
        is_constant &= tg_value_is_constant(x[i], &constants[i]);
    }
    if (is_constant) {
        tg_scalar result = tg_math_evaluate(math, op->operands.items[count - 1]->dtype, constants);
        return tg_tile_constant(b, op->results.items[0]->dtype, result);
    }
    tg_value *simpler = count == 2                        ? fold_binary(math, x[0], x[1])
                        : count == 3 && math == TG_SELECT ? fold_select(x[0], x[1], x[2])
                                                          : NULL;
    return simpler ? simpler : tg_tile_math(b, math, x);
}

static tg_value *fold_cast(tg_builder *b, tg_value *x, tg_dtype dtype) {
    tg_scalar constant;
    if (tg_value_is_constant(x, &constant)) {
        return tg_tile_constant(b, dtype, tg_scalar_convert(constant, x->dtype, dtype));
    }
    // Every dtype holds a bool.
    bool was_bool = x->op->code == TG_OP_CAST && x->op->operands.items[0]->dtype == TG_BOOL;
    return tg_tile_cast(b, was_bool ? x->op->operands.items[0] : x, dtype);
}

static tg_value *fold_bitcast(tg_builder *b, tg_value *x, tg_dtype dtype) {
    if (x->op->code == TG_OP_BITCAST) {
        x = x->op->operands.items[0];
    }
    tg_scalar constant;
    if (tg_value_is_constant(x, &constant)) {
        uint64_t bits = 0;
        uint64_t bits_kept = 0;
        tg_scalar_write(x->dtype, constant, &bits);
        constant = tg_scalar_read(dtype, &bits);
        tg_scalar_write(dtype, constant, &bits_kept);
        // A scalar does not hold every NaN of a narrow float.
        if (bits_kept == bits) {
            return tg_tile_constant(b, dtype, constant);
        }
    }
    return tg_tile_bitcast(b, x, dtype);
}

static bool is_identity(const int8_t *axes, int rank) {
    for (int axis = 0; axis < rank; axis++) {
        if (axes[axis] != axis) {
            return false;
        }
    }
    return true;
}

// For an op that only rearranges the elements of `x`.
static tg_value *fold_movement(tg_builder *b, const tg_op *op, tg_value *x) {
    if (x->shape.rank == 0) {
        return x;
    }
    tg_value *source = x->op->code == op->code ? x->op->operands.items[0] : x;
    if (op->code == TG_OP_TRANSPOSE) {
        int8_t axes[TG_MAX_RANK] = {0};
        for (int axis = 0; axis < x->shape.rank; axis++) {
            int8_t from = op->attributes.axes[axis];
            axes[axis] = (int8_t)(source == x ? from : x->op->attributes.axes[from]);
        }
        return is_identity(axes, x->shape.rank) ? source : tg_tile_transpose(b, source, axes);
    }
    if (op->code == TG_OP_RESHAPE) {
        return tg_tile_reshape(b, source, op->results.items[0]->shape);
    }
    return op->code == TG_OP_BROADCAST ? source : NULL;
}

// Gives what broadcasts to the op's result, or NULL to keep the op.
static tg_value *fold_value(tg_builder *b, const tg_op *op) {
    tg_value *const *operands = op->operands.items;
    switch (op->code) {
    case TG_OP_MATH:
        return fold_math(b, op);
    case TG_OP_CAST:
        return fold_cast(b, unbroadcast(operands[0]), op->results.items[0]->dtype);
    case TG_OP_BITCAST:
        return fold_bitcast(b, unbroadcast(operands[0]), op->results.items[0]->dtype);
    case TG_OP_BROADCAST:
    case TG_OP_RESHAPE:
    case TG_OP_TRANSPOSE:
    case TG_OP_SLICE:
        return fold_movement(b, op, unbroadcast(operands[0]));
    case TG_OP_CONCATENATE:
        return op->operands.count == 1 ? operands[0] : NULL;
    default:
        return NULL;
    }
}

static void fold_access(tg_rewriter *rewriter, const tg_op *op) {
    tg_value *mask = tg_op_access(op).mask;
    tg_op simpler = *op;
    simpler.operands.count -= mask && is_number(mask, 1);
    tg_rewrite_keep(rewriter, &simpler);
}

// A loop that is known to run at most once is no loop.
static void fold_for(tg_rewriter *rewriter, const tg_op *op) {
    tg_value *const *operands = op->operands.items;
    tg_scalar lower;
    tg_scalar upper;
    tg_scalar step;
    if (!tg_value_is_constant(operands[0], &lower) || !tg_value_is_constant(operands[1], &upper) ||
        !tg_value_is_constant(operands[2], &step) ||
        (__int128)lower.integer + step.integer < upper.integer) {
        tg_rewrite_keep(rewriter, op);
    } else if (lower.integer >= upper.integer) {
        tg_rewrite_replace(rewriter, op, operands + 3);
    } else {
        tg_value **arguments = tg_arena_copy(rewriter->builder->arena, operands + 2,
                                             op->operands.count - 2, sizeof(tg_value *));
        arguments[0] = operands[0];
        tg_rewrite_replace(rewriter, op, tg_rewrite_region(rewriter, op->regions, arguments));
    }
}

static void fold(tg_rewriter *rewriter, const tg_op *op) {
    tg_scalar condition;
    if (tg_op_is_access(op)) {
        fold_access(rewriter, op);
    } else if (op->code == TG_OP_FOR) {
        fold_for(rewriter, op);
    } else if (op->code == TG_OP_IF && tg_value_is_constant(op->operands.items[0], &condition)) {
        const tg_region *taken = &op->regions[condition.integer ? 0 : 1];
        tg_rewrite_replace(rewriter, op, tg_rewrite_region(rewriter, taken, NULL));
    } else if (op->code != TG_OP_CHECK || !is_number(op->operands.items[0], 1)) {
        tg_value *value = fold_value(rewriter->builder, op);
        if (value) {
            value = tg_tile_broadcast(rewriter->builder, value, op->results.items[0]->shape);
        }
        tg_rewrite_replace_or_keep(rewriter, op, value);
    }
}

tg_kernel *tg_tile_fold(tg_arena *arena, const tg_kernel *kernel) {
    return tg_tile_rewrite(arena, kernel, fold, NULL);
}
