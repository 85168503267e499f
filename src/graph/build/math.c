// Elementwise ops, checks and reductions.
#include "graph/build/node.h"
#include "graph/precision.h"

static void require_kind(tg_graph *graph, const char *name, tg_dtype dtype, tg_kind kinds) {
    if (!tg_dtype_is(dtype, kinds)) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "%s is not defined on %s", name,
                      tg_dtype_name(dtype));
    }
}

void tg_build_require_defined(tg_graph *graph, tg_math math, tg_dtype dtype) {
    const tg_math_info *info = tg_math_describe(math);
    require_kind(graph, info->name, dtype, info->kinds);
}

// Whether `math` with the splat `b` as its second operand gives the first, bit for bit.
static bool changes_nothing(tg_math math, const tg_node *b) {
    tg_scalar value;
    if (!tg_build_is_splat(b, &value)) {
        return false;
    }
    bool is_zero = value.integer == 0;
    bool is_one = value.integer == tg_scalar_of(b->dtype, 1).integer;
    switch (math) {
    case TG_ADD: // The float -0 + 0 is 0.
        return is_zero && !tg_dtype_is(b->dtype, TG_KIND_FLOAT);
    case TG_SUB:
    case TG_OR:
        return is_zero;
    case TG_MUL:
    case TG_DIV:
        return is_one;
    case TG_AND:
        return is_one && b->dtype == TG_BOOL;
    default:
        return false;
    }
}

// A simpler node with the value of `node`, or NULL.
static tg_node *simplify_math(tg_graph *graph, const tg_node *node) {
    tg_math math = node->attributes.math;
    tg_node *last = node->operands[node->operand_count - 1];
    tg_scalar values[3] = {0};
    int splat_count = 0;
    while (splat_count < node->operand_count &&
           tg_build_is_splat(node->operands[splat_count], &values[splat_count])) {
        splat_count++;
    }
    if (splat_count == node->operand_count) {
        tg_scalar value = tg_math_evaluate(math, last->dtype, values);
        return tg_build_broadcast(graph, tg_build_scalar(graph, node->dtype, value), &node->shape);
    }
    if (math == TG_SELECT && splat_count > 0) {
        return node->operands[values[0].integer ? 1 : 2];
    }
    return changes_nothing(math, last) ? node->operands[0] : NULL;
}

tg_node *tg_build_math(tg_graph *graph, tg_math math, tg_node *const *operands) {
    const tg_math_info *info = tg_math_describe(math);
    tg_dtype dtype = operands[info->arity - 1]->dtype;
    tg_build_require_defined(graph, math, dtype);
    tg_node *broadcast[3] = {0};
    tg_node node = {.kind = TG_NODE_MATH,
                    .dtype = info->compares ? TG_BOOL : dtype,
                    .operand_count = info->arity,
                    .operands = broadcast,
                    .attributes.math = math};
    for (int i = 0; i < info->arity; i++) {
        if (operands[i]->dtype != (math == TG_SELECT && i == 0 ? TG_BOOL : dtype)) {
            tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "operand %d of %s must not be %s", i,
                          info->name, tg_dtype_name(operands[i]->dtype));
        }
        node.shape = tg_build_common_shape(graph, &node.shape, &operands[i]->shape);
    }
    for (int i = 0; i < info->arity; i++) {
        broadcast[i] = tg_build_broadcast(graph, operands[i], &node.shape);
    }
    tg_node *simpler = simplify_math(graph, &node);
    return simpler ? simpler : tg_build_node(graph, &node);
}

tg_node *tg_build_unary(tg_graph *graph, tg_math math, tg_node *x) {
    return tg_build_math(graph, math, (tg_node *[]){x, x, x});
}

tg_node *tg_build_binary(tg_graph *graph, tg_math math, tg_node *a, tg_node *b) {
    return tg_build_math(graph, math, (tg_node *[]){a, b, b});
}

tg_node *tg_build_with_number(tg_graph *graph, tg_math math, tg_node *a, double b) {
    return tg_build_binary(graph, math, a, tg_build_number(graph, a->dtype, b));
}

tg_node *tg_build_select(tg_graph *graph, tg_node *condition, tg_node *if_true, tg_node *if_false) {
    return tg_build_math(graph, TG_SELECT, (tg_node *[]){condition, if_true, if_false});
}

tg_node *tg_build_cast(tg_graph *graph, tg_node *x, tg_dtype dtype) {
    if (x->dtype == dtype) {
        return x;
    }
    // An f32 holds any half.
    if (x->kind == TG_NODE_CAST && x->dtype == TG_F32 && tg_is_half(dtype) &&
        x->operands[0]->dtype == dtype) {
        return x->operands[0];
    }
    tg_node node = {.kind = TG_NODE_CAST,
                    .dtype = dtype,
                    .shape = tg_build_shape(graph, x),
                    .operand_count = 1,
                    .operands = &x};
    tg_scalar value;
    if (tg_build_is_splat(x, &value)) {
        tg_node *scalar = tg_build_scalar(graph, dtype, tg_scalar_convert(value, x->dtype, dtype));
        return tg_build_broadcast(graph, scalar, &node.shape);
    }
    return tg_build_node(graph, &node);
}

void tg_build_check(tg_graph *graph, tg_node *condition, tg_node *value, const char *message) {
    tg_scalar holds;
    if (tg_build_is_empty(&condition->shape) ||
        (tg_build_is_splat(condition, &holds) && holds.integer)) {
        return;
    }
    if (tg_build_has_sizes(graph, condition, false) && tg_build_has_sizes(graph, value, false)) {
        int count;
        const tg_size *conditions = tg_build_sizes_of(graph, condition, &count);
        const tg_size *values = tg_build_sizes_of(graph, value, &count);
        for (int i = 0; i < count; i++) {
            tg_build_require(graph, conditions[i], message, &values[i]);
        }
        return;
    }
    tg_graph_intern(graph, &(tg_node){.kind = TG_NODE_CHECK,
                                      .dtype = TG_BOOL,
                                      .shape = tg_build_shape(graph, condition),
                                      .operand_count = 2,
                                      .operands = (tg_node *[]){condition, value},
                                      .attributes.message = message});
}

static tg_size reduced_count(tg_graph *graph, const tg_node *x, uint32_t axis_set) {
    tg_size count = tg_size_constant(graph->sizes, 1);
    for (int i = 0; i < x->shape.rank; i++) {
        if (axis_set >> i & 1) {
            count = tg_size_mul(count, tg_build_resolve(graph, x->shape.at[i]));
        }
    }
    return count;
}

tg_node *tg_build_reduce(tg_graph *graph, tg_math math, tg_node *x, uint32_t axis_set,
                         bool keeps_axes) {
    tg_build_require_defined(graph, math, x->dtype);
    if (tg_is_half(x->dtype)) {
        tg_node *wide = tg_build_cast(graph, x, TG_F32);
        wide = tg_build_reduce(graph, math, wide, axis_set, keeps_axes);
        return tg_build_cast_source(graph, wide, x->dtype);
    }
    tg_node node = {.kind = TG_NODE_REDUCE,
                    .dtype = x->dtype,
                    .operand_count = 1,
                    .operands = &x,
                    .attributes = {.axis_set = axis_set, .math = math}};
    int order[TG_MAX_RANK];
    int kept[TG_MAX_RANK];
    for (int i = 0; i < x->shape.rank; i++) {
        order[i] = axis_set >> i & 1 ? TG_NO_AXIS : node.shape.rank;
        if (order[i] != TG_NO_AXIS) {
            kept[order[i]] = i;
            tg_build_append_extent(graph, &node.shape, x->shape.at[i]);
        }
    }
    tg_size count = reduced_count(graph, x, axis_set);
    tg_node *result;
    if (tg_size_is(count, 0)) {
        tg_node *identity = tg_build_scalar(graph, x->dtype, tg_math_identity(math, x->dtype));
        result = tg_build_broadcast(graph, identity, &node.shape);
    } else if (tg_size_is(count, 1)) {
        result = tg_build_rearrange(graph, x, node.shape.rank, kept);
    } else {
        result = tg_build_node(graph, &node);
    }
    return keeps_axes ? tg_build_rearrange(graph, result, x->shape.rank, order) : result;
}

tg_node *tg_build_mean(tg_graph *graph, tg_node *x, uint32_t axis_set, bool keeps_axes) {
    require_kind(graph, "mean", x->dtype, TG_KIND_NUMBER);
    tg_size count = reduced_count(graph, x, axis_set);
    tg_dtype wide = tg_is_half(x->dtype) ? TG_F32 : x->dtype;
    if (tg_dtype_is(x->dtype, TG_KIND_INTEGER)) {
        // The mean of no integers is 0.
        count = tg_size_max(count, tg_size_constant(graph->sizes, 1));
        wide = tg_dtype_is(x->dtype, TG_KIND_SIGNED) ? TG_I64 : TG_U64;
    }
    tg_node *sum =
        tg_build_reduce(graph, TG_ADD, tg_build_cast(graph, x, wide), axis_set, keeps_axes);
    tg_node *mean = tg_build_binary(graph, TG_DIV, sum, tg_build_size(graph, wide, count));
    return tg_build_cast(graph, mean, x->dtype);
}

static uint32_t softmax_axis_set(tg_graph *graph, const tg_node *x) {
    require_kind(graph, "softmax", x->dtype, TG_KIND_FLOAT);
    if (x->shape.rank == 0) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "softmax needs an axis");
    }
    return 1U << (x->shape.rank - 1);
}

tg_node *tg_build_softmax(tg_graph *graph, tg_node *x) {
    softmax_axis_set(graph, x);
    tg_node *wide = tg_build_widen(graph, x);
    tg_node node = {.kind = TG_NODE_SOFTMAX,
                    .dtype = wide->dtype,
                    .shape = tg_build_shape(graph, x),
                    .operand_count = 1,
                    .operands = &wide};
    return tg_build_cast(graph, tg_build_node(graph, &node), x->dtype);
}

tg_node *tg_build_log_softmax(tg_graph *graph, tg_node *x) {
    uint32_t last = softmax_axis_set(graph, x);
    tg_node *wide = tg_build_widen(graph, x);
    tg_node *shifted =
        tg_build_binary(graph, TG_SUB, wide, tg_build_reduce(graph, TG_MAX, wide, last, true));
    tg_node *sum =
        tg_build_reduce(graph, TG_ADD, tg_build_unary(graph, TG_EXP, shifted), last, true);
    wide = tg_build_binary(graph, TG_SUB, shifted, tg_build_unary(graph, TG_LOG, sum));
    return tg_build_cast(graph, wide, x->dtype);
}
