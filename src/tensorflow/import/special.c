// Elementwise ops beyond arithmetic: transcendental functions, bits, and tests of values.
#include <math.h>
#include <string.h>

#include "graph/build_bits.h"
#include "tensorflow/import/op.h"

static tg_node *import_math(tg_import_op *op) {
    return tg_build_math(op->graph, (tg_math)op->variant, op->inputs);
}

// x * f(y), or x / y for TG_DIV, but 0 wherever x is.
static tg_node *import_unless_zero(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_math math = (tg_math)op->variant;
    tg_node *x = op->inputs[0];
    tg_node *result = math == TG_DIV ? import_math(op)
                                     : tg_build_binary(graph, TG_MUL, x,
                                                       tg_build_unary(graph, math, op->inputs[1]));
    return tg_build_select(graph, tg_build_with_number(graph, TG_EQ, x, 0), x, result);
}

// TensorFlow clamps the count.
static tg_node *import_shift(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *count = tg_build_with_number(graph, TG_MAX, op->inputs[1], 0);
    count = tg_build_with_number(graph, TG_MIN, count, 8 * tg_dtype_bytes(count->dtype) - 1);
    return tg_build_binary(graph, (tg_math)op->variant, op->inputs[0], count);
}

static tg_node *import_population_count(tg_import_op *op) {
    return tg_build_cast(op->graph, import_math(op), TG_U8);
}

static tg_node *import_bitcast(tg_import_op *op) {
    return tg_build_bitcast(op->graph, op->inputs[0], tg_attribute_dtype(op->def, "type", TG_F32));
}

static tg_node *import_is_nan(tg_import_op *op) {
    return tg_build_binary(op->graph, TG_NE, op->inputs[0], op->inputs[0]);
}

static tg_node *import_compare_to_infinity(tg_import_op *op) {
    tg_node *magnitude = tg_build_math(op->graph, TG_ABS, op->inputs);
    return tg_build_with_number(op->graph, (tg_math)op->variant, magnitude, INFINITY);
}

static tg_node *import_approximate_equal(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_import_require_same_shape(op, op->inputs[0], op->inputs[1]);
    tg_node *distance = tg_build_unary(graph, TG_ABS, tg_build_math(graph, TG_SUB, op->inputs));
    return tg_build_with_number(graph, TG_LE, distance,
                                tg_attribute_float(op->def, "tolerance", 1e-5F));
}

static void check_numerics(const tg_import_op *op, tg_node *is_fine, const char *fault) {
    const char *message = tg_attribute_string(op->def, "message", "");
    tg_import_expect(op, !strstr(message, "{}"), "a message with no place for a value");
    tg_build_check(op->graph, is_fine, op->inputs[0],
                   tg_arena_format(op->graph->arena, "%s : Tensor had %s values", message, fault));
}

static tg_node *import_check_numerics(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    check_numerics(op, tg_build_binary(op->graph, TG_EQ, x, x), "NaN");
    check_numerics(op, import_compare_to_infinity(op), "Inf");
    return x;
}

// How many boundaries are not above x. NaN is beyond them all.
static tg_node *import_bucketize(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_floats boundaries = tg_attribute_floats(op->def, "boundaries");
    for (int i = 1; i < boundaries.count; i++) {
        tg_import_expect(op, boundaries.items[i - 1] <= boundaries.items[i], "sorted boundaries");
    }
    tg_dtype dtype = op->inputs[0]->dtype == TG_F64 ? TG_F64 : TG_F32;
    int last = op->inputs[0]->shape.rank;
    tg_node *x = tg_build_insert_axis(graph, tg_build_cast(graph, op->inputs[0], dtype), last);
    tg_node *limits =
        tg_build_constant(graph, TG_F32, 1, &(int64_t){boundaries.count}, boundaries.items);
    tg_node *is_below = tg_build_binary(graph, TG_LT, x, tg_build_cast(graph, limits, dtype));
    tg_node *passed = tg_build_cast(graph, tg_build_unary(graph, TG_NOT, is_below), TG_I32);
    return tg_build_reduce(graph, TG_ADD, passed, 1U << last, false);
}

static const tg_import_row rows[] = {
    {"Acos", 1, TG_FLOATS, TG_ACOS, import_math, NULL},
    {"Acosh", 1, TG_FLOATS, TG_ACOSH, import_math, NULL},
    {"ApproximateEqual", 2, TG_FLOATS & ~TG_HALVES, 0, import_approximate_equal, NULL},
    {"Asin", 1, TG_FLOATS, TG_ASIN, import_math, NULL},
    {"Asinh", 1, TG_FLOATS, TG_ASINH, import_math, NULL},
    {"Atan", 1, TG_FLOATS, TG_ATAN, import_math, NULL},
    {"Atan2", 2, TG_FLOATS, TG_ATAN2, import_math, NULL},
    {"Atanh", 1, TG_FLOATS, TG_ATANH, import_math, NULL},
    {"Bitcast", 1, TG_ALL_NUMBERS, 0, import_bitcast, NULL},
    {"BitwiseAnd", 2, TG_ALL_INTEGERS, TG_AND, import_math, NULL},
    {"BitwiseOr", 2, TG_ALL_INTEGERS, TG_OR, import_math, NULL},
    {"BitwiseXor", 2, TG_ALL_INTEGERS, TG_XOR, import_math, NULL},
    {"Bucketize", 1, TG_NUMBERS & ~TG_HALVES, 0, import_bucketize, NULL},
    {"CheckNumerics", 1, TG_FLOATS, TG_NE, import_check_numerics, "No `{}` in the message"},
    {"Cos", 1, TG_FLOATS, TG_COS, import_math, NULL},
    {"Cosh", 1, TG_FLOATS, TG_COSH, import_math, NULL},
    {"Erf", 1, TG_FLOATS, TG_ERF, import_math, NULL},
    {"Erfc", 1, TG_FLOATS, TG_ERFC, import_math, NULL},
    {"Exp", 1, TG_FLOATS, TG_EXP, import_math, NULL},
    {"Expm1", 1, TG_FLOATS, TG_EXPM1, import_math, NULL},
    {"Invert", 1, TG_ALL_INTEGERS, TG_NOT, import_math, NULL},
    {"IsFinite", 1, TG_FLOATS, TG_LT, import_compare_to_infinity, NULL},
    {"IsInf", 1, TG_FLOATS, TG_EQ, import_compare_to_infinity, NULL},
    {"IsNan", 1, TG_FLOATS, 0, import_is_nan, NULL},
    {"LeftShift", 2, TG_ALL_INTEGERS, TG_SHL, import_shift, NULL},
    {"Log", 1, TG_FLOATS, TG_LOG, import_math, NULL},
    {"Log1p", 1, TG_FLOATS, TG_LOG1P, import_math, NULL},
    {"PopulationCount", 1, TG_ALL_INTEGERS, TG_POPCOUNT, import_population_count, NULL},
    {"RightShift", 2, TG_ALL_INTEGERS, TG_SHR, import_shift, NULL},
    {"Sigmoid", 1, TG_FLOATS, TG_LOGISTIC, import_math, NULL},
    {"Sin", 1, TG_FLOATS, TG_SIN, import_math, NULL},
    {"Sinh", 1, TG_FLOATS, TG_SINH, import_math, NULL},
    {"Tan", 1, TG_FLOATS, TG_TAN, import_math, NULL},
    {"Tanh", 1, TG_FLOATS, TG_TANH, import_math, NULL},
    {"Xdivy", 2, TG_FLOATS, TG_DIV, import_unless_zero, NULL},
    {"Xlog1py", 2, TG_FLOATS | TG_WIDENED, TG_LOG1P, import_unless_zero, NULL},
    {"Xlogy", 2, TG_FLOATS | TG_WIDENED, TG_LOG, import_unless_zero, NULL},
};

const tg_import_table tg_special_ops = {"Functions, bits and tests", rows, TG_COUNT_OF(rows)};
