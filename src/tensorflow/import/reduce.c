// Reductions and softmax.
#include <math.h>

#include "tensorflow/import/op.h"

static uint32_t reduced_axes(const tg_import_op *op) {
    tg_import_expect(op, op->inputs[1]->shape.rank <= 1, "a list of axes");
    return tg_import_read_axis_set(op, 1, op->inputs[0]->shape.rank);
}

static tg_node *import_reduce(tg_import_op *op) {
    tg_math math = (tg_math)op->variant;
    bool keeps_axes = tg_attribute_bool(op->def, "keep_dims", false);
    tg_node *x = tg_build_unbroadcast(op->graph, math, op->inputs[0], op->inputs[1], keeps_axes);
    return x ? x : tg_build_reduce(op->graph, math, op->inputs[0], reduced_axes(op), keeps_axes);
}

static tg_node *import_mean(tg_import_op *op) {
    return tg_build_mean(op->graph, op->inputs[0], reduced_axes(op),
                         tg_attribute_bool(op->def, "keep_dims", false));
}

// The first position of the greatest or least element.
static tg_node *import_arg_extreme(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_math math = (tg_math)op->variant;
    tg_node *x = op->inputs[0];
    x = x->dtype == TG_BOOL ? tg_build_cast(graph, x, TG_I32) : x;
    int axis = tg_import_read_axis(op, 1, x->shape.rank);
    tg_size extent = x->shape.at[axis];
    TG_REQUIRE(graph, tg_size_less(tg_import_size(op, 0), extent),
               "there is no extreme among {} elements", extent);
    if (tg_dtype_is(x->dtype, TG_KIND_FLOAT)) {
        // TensorFlow starts from the worst finite value, and NaN never improves on anything.
        double limit = tg_dtype_greatest(x->dtype);
        tg_node *worst = tg_build_number(graph, x->dtype, math == TG_MAX ? -limit : limit);
        tg_node *is_better =
            tg_build_binary(graph, TG_LT, math == TG_MAX ? worst : x, math == TG_MAX ? x : worst);
        x = tg_build_select(graph, is_better, x, worst);
    }
    tg_dtype wanted = tg_attribute_dtype(op->def, "output_type", TG_I64);
    tg_dtype dtype = wanted == TG_I64 ? TG_I64 : TG_I32;
    tg_node *is_best =
        tg_build_binary(graph, TG_EQ, x, tg_build_reduce(graph, math, x, 1U << axis, true));
    tg_node *positions =
        tg_build_cast(graph, tg_build_iota(graph, x->shape.rank, axis, extent), dtype);
    positions = tg_build_select(graph, is_best, positions, tg_build_size(graph, dtype, extent));
    positions = tg_build_reduce(graph, TG_MIN, positions, 1U << axis, false);
    return tg_build_cast(graph, positions, wanted);
}

// Whether fewer than k classes of a row score above its target. It is not so if the target is out
// of range, or any score is not finite.
static tg_node *in_top_k(const tg_import_op *op, tg_node *k) {
    tg_graph *graph = op->graph;
    tg_node *scores = op->inputs[0];
    tg_node *targets = tg_build_cast(graph, op->inputs[1], TG_I64);
    tg_import_expect(op, scores->shape.rank == 2 && k->shape.rank == 0, "a matrix and one k");
    tg_node *own =
        tg_build_gather_clamped(graph, scores, tg_import_along_axis(op, targets, scores, 0), 1, 1);
    tg_node *above = tg_build_cast(graph, tg_build_binary(graph, TG_LT, own, scores), TG_I32);
    above = tg_build_cast(graph, tg_build_reduce(graph, TG_ADD, above, 1U << 1, false), TG_I64);
    tg_node *result = tg_build_binary(graph, TG_LT, above, tg_build_cast(graph, k, TG_I64));

    tg_node *is_finite =
        tg_build_with_number(graph, TG_LT, tg_build_unary(graph, TG_ABS, scores), INFINITY);
    result = tg_build_binary(graph, TG_AND, result,
                             tg_build_reduce(graph, TG_AND, is_finite, 1U << 1, false));
    return tg_build_binary(graph, TG_AND, result,
                           tg_build_is_within(graph, targets, scores->shape.at[1]));
}

static tg_node *import_in_top_k(tg_import_op *op) {
    tg_scalar k = {.integer = tg_attribute_integer(op->def, "k", 0)};
    return in_top_k(op, tg_build_scalar(op->graph, TG_I64, k));
}

static tg_node *import_in_top_k_v2(tg_import_op *op) {
    return in_top_k(op, op->inputs[2]);
}

static tg_node *import_euclidean_norm(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *squares = tg_build_binary(graph, TG_MUL, op->inputs[0], op->inputs[0]);
    tg_node *sum = tg_build_reduce(graph, TG_ADD, squares, reduced_axes(op),
                                   tg_attribute_bool(op->def, "keep_dims", false));
    tg_node *real =
        tg_dtype_is(sum->dtype, TG_KIND_FLOAT) ? sum : tg_build_cast(graph, sum, TG_F64);
    return tg_build_cast(graph, tg_build_unary(graph, TG_SQRT, real), sum->dtype);
}

static tg_node *import_softmax(tg_import_op *op) {
    return tg_build_softmax(op->graph, op->inputs[0]);
}

static tg_node *import_log_softmax(tg_import_op *op) {
    return tg_build_log_softmax(op->graph, op->inputs[0]);
}

static const tg_import_row rows[] = {
    {"All", 2, TG_BOOLS, TG_AND, import_reduce, NULL},
    {"Any", 2, TG_BOOLS, TG_OR, import_reduce, NULL},
    {"ArgMax", 2, TG_NUMBERS | TG_BOOLS, TG_MAX, import_arg_extreme, NULL},
    {"ArgMin", 2, TG_NUMBERS | TG_BOOLS, TG_MIN, import_arg_extreme, NULL},
    {"EuclideanNorm", 2, TG_NUMBERS | TG_WIDENED, 0, import_euclidean_norm, NULL},
    {"InTopK", 2, TG_INTEGERS, 0, import_in_top_k, NULL},
    {"InTopKV2", 3, TG_INTEGERS, 0, import_in_top_k_v2, NULL},
    {"LogSoftmax", 1, TG_FLOATS, 0, import_log_softmax, NULL},
    {"Max", 2, TG_NUMBERS, TG_MAX, import_reduce, NULL},
    {"Mean", 2, TG_NUMBERS, 0, import_mean, NULL},
    {"Min", 2, TG_NUMBERS, TG_MIN, import_reduce, NULL},
    {"Prod", 2, TG_NUMBERS, TG_MUL, import_reduce, NULL},
    {"Softmax", 1, TG_FLOATS, 0, import_softmax, NULL},
    {"Sum", 2, TG_NUMBERS, TG_ADD, import_reduce, NULL},
};

const tg_import_table tg_reduce_ops = {"Reductions", rows, TG_COUNT_OF(rows)};
