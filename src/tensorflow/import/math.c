// Elementwise ops: arithmetic, comparisons and activations.
#include <math.h>
#include <string.h>

#include "tensorflow/import/op.h"

enum {
    MAX_MULTIPLIED_POWER = 4
};

tg_node *tg_import_math(tg_import_op *op) {
    return tg_build_math(op->graph, (tg_math)op->variant, op->inputs);
}

tg_node *tg_import_swapped_math(tg_import_op *op) {
    return tg_build_binary(op->graph, (tg_math)op->variant, op->inputs[1], op->inputs[0]);
}

static bool always_broadcast(const tg_extents *a, const tg_extents *b) {
    for (int i = a->rank - 1, j = b->rank - 1; i >= 0 && j >= 0; i--, j--) {
        if (a->at[i] != b->at[j] && !tg_size_is(a->at[i], 1) && !tg_size_is(b->at[j], 1)) {
            return false;
        }
    }
    return true;
}

// Python's == asks for one scalar, and no error, if the shapes do not broadcast.
tg_node *tg_import_equality(tg_import_op *op) {
    tg_extents a = tg_build_shape(op->graph, op->inputs[0]);
    tg_extents b = tg_build_shape(op->graph, op->inputs[1]);
    tg_import_expect(op,
                     tg_attribute_bool(op->def, "incompatible_shape_error", true) ||
                         always_broadcast(&a, &b),
                     "shapes that are known to broadcast");
    return tg_import_math(op);
}

static tg_node *divide(tg_graph *graph, tg_math math, tg_node *a, tg_node *b) {
    tg_node *result = tg_build_binary(graph, math, a, b);
    if (tg_dtype_is(b->dtype, TG_KIND_INTEGER)) {
        b = tg_build_broadcast(graph, b, &result->shape);
        tg_build_check(graph, tg_build_with_number(graph, TG_NE, b, 0), b,
                       "integer division by zero");
    }
    return result;
}

tg_node *tg_import_divide(tg_import_op *op) {
    return divide(op->graph, (tg_math)op->variant, op->inputs[0], op->inputs[1]);
}

// Whether the truncated quotient that left `remainder` is one above the floor.
static tg_node *was_rounded_up(tg_graph *graph, tg_node *remainder, tg_node *divisor) {
    tg_node *is_negative = tg_build_with_number(graph, TG_LT, remainder, 0);
    tg_node *signs_differ =
        tg_build_binary(graph, TG_NE, is_negative, tg_build_with_number(graph, TG_LT, divisor, 0));
    return tg_build_binary(graph, TG_AND, signs_differ,
                           tg_build_with_number(graph, TG_NE, remainder, 0));
}

tg_node *tg_import_floor_div(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *quotient = divide(graph, TG_DIV, op->inputs[0], op->inputs[1]);
    if (tg_dtype_is(quotient->dtype, TG_KIND_FLOAT)) {
        return tg_build_unary(graph, TG_FLOOR, quotient);
    }
    tg_node *remainder = tg_build_math(graph, TG_REM, op->inputs);
    tg_node *excess = was_rounded_up(graph, remainder, op->inputs[1]);
    return tg_build_binary(graph, TG_SUB, quotient, tg_build_cast(graph, excess, quotient->dtype));
}

tg_node *tg_import_floor_mod(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *remainder = divide(graph, TG_REM, op->inputs[0], op->inputs[1]);
    tg_node *wrapped = tg_build_binary(graph, TG_ADD, remainder, op->inputs[1]);
    return tg_build_select(graph, was_rounded_up(graph, remainder, op->inputs[1]), wrapped,
                           remainder);
}

tg_node *tg_import_no_nan(tg_import_op *op) {
    tg_node *result = tg_import_math(op);
    tg_node *zero = tg_build_number(op->graph, result->dtype, 0);
    return tg_build_select(op->graph, tg_build_binary(op->graph, TG_EQ, op->inputs[1], zero), zero,
                           result);
}

static tg_node *reciprocal(tg_graph *graph, tg_node *x) {
    return tg_build_binary(graph, TG_DIV, tg_build_number(graph, x->dtype, 1), x);
}

tg_node *tg_import_pow(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_scalar value;
    double power = NAN;
    if (tg_build_is_splat(op->inputs[1], &value)) {
        power = tg_scalar_convert(value, op->inputs[1]->dtype, TG_F64).real;
    }
    bool is_float = tg_dtype_is(x->dtype, TG_KIND_FLOAT);
    if (power != floor(power) || fabs(power) > MAX_MULTIPLIED_POWER || power == 0 ||
        (power < 0 && !is_float)) {
        tg_import_expect(op, is_float, "a small constant power of an integer");
        return tg_build_math(graph, TG_POW, op->inputs);
    }
    tg_node *factor = power < 0 ? reciprocal(graph, x) : x;
    tg_node *result =
        tg_build_broadcast(graph, tg_build_number(graph, x->dtype, 1), &op->inputs[1]->shape);
    for (int i = 0; i < (int)fabs(power); i++) {
        result = tg_build_binary(graph, TG_MUL, factor, result);
    }
    return result;
}

tg_node *tg_import_square(tg_import_op *op) {
    return tg_build_binary(op->graph, TG_MUL, op->inputs[0], op->inputs[0]);
}

tg_node *tg_import_squared_difference(tg_import_op *op) {
    tg_node *difference = tg_build_math(op->graph, TG_SUB, op->inputs);
    return tg_build_binary(op->graph, TG_MUL, difference, difference);
}

tg_node *tg_import_reciprocal(tg_import_op *op) {
    return reciprocal(op->graph, op->inputs[0]);
}

tg_node *tg_import_tan(tg_import_op *op) {
    tg_node *sine = tg_build_math(op->graph, TG_SIN, op->inputs);
    return tg_build_binary(op->graph, TG_DIV, sine, tg_build_math(op->graph, TG_COS, op->inputs));
}

tg_node *tg_import_is_nan(tg_import_op *op) {
    return tg_build_binary(op->graph, TG_NE, op->inputs[0], op->inputs[0]);
}

tg_node *tg_import_compare_to_infinity(tg_import_op *op) {
    tg_node *magnitude = tg_build_math(op->graph, TG_ABS, op->inputs);
    return tg_build_with_number(op->graph, (tg_math)op->variant, magnitude, INFINITY);
}

tg_node *tg_import_add_n(tg_import_op *op) {
    tg_node *sum = op->inputs[0];
    for (int i = 1; i < op->input_count; i++) {
        tg_import_require_same_shape(op, sum, op->inputs[i]);
        sum = tg_build_binary(op->graph, TG_ADD, sum, op->inputs[i]);
    }
    return sum;
}

// Shapes `vector` to broadcast along `axis` of x.
static tg_node *along_axis(const tg_import_op *op, tg_node *vector, const tg_node *x, int axis) {
    tg_import_expect(op, vector->shape.rank == 1, "a vector");
    tg_build_require_equal(op->graph, x->shape.at[axis], vector->shape.at[0],
                           "an axis of size {} needs a vector of that size, not of {}");
    for (int i = axis + 1; i < x->shape.rank; i++) {
        vector = tg_build_insert_axis(op->graph, vector, 1);
    }
    return vector;
}

static int channel_axis(const tg_import_op *op, int rank) {
    tg_import_expect(op, rank >= 2, "a batch of channels");
    const char *format = tg_attribute_string(op->def, "data_format", "NHWC");
    return strncmp(format, "NC", 2) == 0 ? 1 : rank - 1;
}

tg_node *tg_import_bias_add(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_node *bias = along_axis(op, op->inputs[1], x, channel_axis(op, x->shape.rank));
    return tg_build_binary(op->graph, TG_ADD, x, bias);
}

// The variant is the number of outputs.
tg_node *tg_import_batch_norm(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_import_expect(op, !tg_attribute_bool(op->def, "is_training", true), "inference");
    tg_import_expect(
        op, x->shape.rank == (int)strlen(tg_attribute_string(op->def, "data_format", "NHWC")),
        "the rank of the data format");
    int axis = channel_axis(op, x->shape.rank);
    tg_node *scale = along_axis(op, op->inputs[1], x, axis);
    tg_node *offset = along_axis(op, op->inputs[2], x, axis);
    tg_node *mean = along_axis(op, op->inputs[3], x, axis);
    tg_node *variance = along_axis(op, op->inputs[4], x, axis);

    variance = tg_build_with_number(graph, TG_ADD, variance,
                                    tg_attribute_float(op->def, "epsilon", 1e-4F));
    scale = tg_build_binary(graph, TG_MUL, tg_build_unary(graph, TG_RSQRT, variance), scale);
    x = tg_build_binary(graph, TG_MUL, tg_build_binary(graph, TG_SUB, x, mean), scale);
    TG_PUSH(graph->arena, &op->outputs, tg_build_binary(graph, TG_ADD, x, offset));
    while (op->outputs.count < op->variant) {
        TG_PUSH(graph->arena, &op->outputs, NULL);
    }
    return NULL;
}

// The old Select, whose condition is a scalar, chooses rows, or has the values' shape.
tg_node *tg_import_select(tg_import_op *op) {
    tg_node *condition = op->inputs[0];
    tg_import_require_same_shape(op, op->inputs[1], op->inputs[2]);
    if (condition->shape.rank == 1 && op->inputs[1]->shape.rank > 0) {
        condition = along_axis(op, condition, op->inputs[1], 0);
    } else if (condition->shape.rank > 0) {
        tg_import_require_same_shape(op, condition, op->inputs[1]);
    }
    return tg_build_select(op->graph, condition, op->inputs[1], op->inputs[2]);
}

tg_node *tg_import_cast(tg_import_op *op) {
    tg_dtype dtype = tg_attribute_dtype(op->def, "DstT", TG_F32);
    tg_import_expect(op, tg_import_accepts(dtype), "a supported dtype");
    return tg_build_cast(op->graph, op->inputs[0], dtype);
}

tg_node *tg_import_relu(tg_import_op *op) {
    return tg_build_with_number(op->graph, TG_MAX, op->inputs[0], 0);
}

tg_node *tg_import_relu6(tg_import_op *op) {
    return tg_build_with_number(op->graph, TG_MIN, tg_import_relu(op), 6);
}

static tg_node *where_negative(const tg_import_op *op, tg_node *if_negative, tg_node *otherwise) {
    tg_node *is_negative = tg_build_with_number(op->graph, TG_LT, op->inputs[0], 0);
    return tg_build_select(op->graph, is_negative, if_negative, otherwise);
}

tg_node *tg_import_leaky_relu(tg_import_op *op) {
    float alpha = tg_attribute_float(op->def, "alpha", 0.2F);
    tg_node *x = op->inputs[0];
    return where_negative(op, tg_build_with_number(op->graph, TG_MUL, x, alpha), x);
}

tg_node *tg_import_elu(tg_import_op *op) {
    return where_negative(op, tg_build_math(op->graph, TG_EXPM1, op->inputs), op->inputs[0]);
}

tg_node *tg_import_selu(tg_import_op *op) {
    const double scale = 1.0507009873554805;
    const double alpha = 1.6732632423543772;
    tg_node *below = tg_build_math(op->graph, TG_EXPM1, op->inputs);
    below = tg_build_with_number(op->graph, TG_MUL, below, scale * alpha);
    return where_negative(op, below, tg_build_with_number(op->graph, TG_MUL, op->inputs[0], scale));
}

tg_node *tg_import_softplus(tg_import_op *op) {
    // From here on the result rounds to x, and further on exp(x) would overflow.
    const double linear_from = 16;
    tg_graph *graph = op->graph;
    tg_node *curve = tg_build_unary(graph, TG_LOG1P, tg_build_math(graph, TG_EXP, op->inputs));
    return tg_build_select(graph, tg_build_with_number(graph, TG_LT, op->inputs[0], linear_from),
                           curve, op->inputs[0]);
}

tg_node *tg_import_softsign(tg_import_op *op) {
    tg_node *magnitude = tg_build_math(op->graph, TG_ABS, op->inputs);
    return tg_build_binary(op->graph, TG_DIV, op->inputs[0],
                           tg_build_with_number(op->graph, TG_ADD, magnitude, 1));
}
