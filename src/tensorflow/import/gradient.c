// The gradients of elementwise ops.
//
// Each takes the gradient of the op's result, and either the op's input x or its result y. Each
// gives what TensorFlow's CPU kernel does where one of those is NaN or infinite.
#include "tensorflow/import/op.h"

// The variant says which of the two inputs is the gradient.
enum {
    GRADIENT_FIRST,
    GRADIENT_SECOND
};

static tg_node *gradient_of(const tg_import_op *op) {
    tg_import_require_same_shape(op, op->inputs[0], op->inputs[1]);
    return op->inputs[op->variant];
}

static tg_node *value_of(const tg_import_op *op) {
    return op->inputs[1 - op->variant];
}

static tg_node *number(const tg_import_op *op, double value) {
    return tg_build_number(op->graph, op->inputs[0]->dtype, value);
}

static tg_node *is_positive(const tg_import_op *op) {
    return tg_build_binary(op->graph, TG_LT, number(op, 0), value_of(op));
}

static tg_node *scale_by(const tg_import_op *op, tg_node *slope) {
    return tg_build_binary(op->graph, TG_MUL, gradient_of(op), slope);
}

static tg_node *import_relu_grad(tg_import_op *op) {
    return scale_by(op, tg_build_select(op->graph, is_positive(op), number(op, 1), number(op, 0)));
}

static tg_node *import_relu6_grad(tg_import_op *op) {
    tg_node *is_below = tg_build_with_number(op->graph, TG_LT, value_of(op), 6);
    tg_node *is_linear = tg_build_binary(op->graph, TG_AND, is_positive(op), is_below);
    return scale_by(op, tg_build_select(op->graph, is_linear, number(op, 1), number(op, 0)));
}

static tg_node *import_leaky_relu_grad(tg_import_op *op) {
    tg_node *alpha = number(op, tg_attribute_float(op->def, "alpha", 0.2F));
    return scale_by(op, tg_build_select(op->graph, is_positive(op), number(op, 1), alpha));
}

static tg_node *import_elu_grad(tg_import_op *op) {
    tg_node *y = value_of(op);
    tg_node *curve = tg_build_with_number(op->graph, TG_ADD, y, 1);
    tg_node *is_negative = tg_build_with_number(op->graph, TG_LT, y, 0);
    return scale_by(op, tg_build_select(op->graph, is_negative, curve, number(op, 1)));
}

static tg_node *import_selu_grad(tg_import_op *op) {
    tg_node *y = value_of(op);
    tg_node *curve = tg_build_with_number(op->graph, TG_ADD, y, TG_SELU_SCALE * TG_SELU_ALPHA);
    tg_node *is_linear = tg_build_binary(op->graph, TG_LE, number(op, 0), y);
    return scale_by(op, tg_build_select(op->graph, is_linear, number(op, TG_SELU_SCALE), curve));
}

static tg_node *import_softplus_grad(tg_import_op *op) {
    return scale_by(op, tg_build_unary(op->graph, TG_LOGISTIC, value_of(op)));
}

static tg_node *import_softsign_grad(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *root =
        tg_build_with_number(graph, TG_ADD, tg_build_unary(graph, TG_ABS, value_of(op)), 1);
    return tg_build_binary(graph, TG_DIV, gradient_of(op),
                           tg_build_binary(graph, TG_MUL, root, root));
}

static tg_node *import_sigmoid_grad(tg_import_op *op) {
    tg_node *rest = tg_build_binary(op->graph, TG_SUB, number(op, 1), value_of(op));
    return scale_by(op, tg_build_binary(op->graph, TG_MUL, value_of(op), rest));
}

static tg_node *square_of_value(const tg_import_op *op) {
    return tg_build_binary(op->graph, TG_MUL, value_of(op), value_of(op));
}

static tg_node *import_tanh_grad(tg_import_op *op) {
    return scale_by(op, tg_build_binary(op->graph, TG_SUB, number(op, 1), square_of_value(op)));
}

// A gradient of 0 stays 0 at a pole.
static tg_node *keep_zeros(const tg_import_op *op, tg_node *result) {
    tg_node *is_zero = tg_build_with_number(op->graph, TG_EQ, gradient_of(op), 0);
    return tg_build_select(op->graph, is_zero, number(op, 0), result);
}

static tg_node *import_reciprocal_grad(tg_import_op *op) {
    return keep_zeros(op, scale_by(op, tg_build_unary(op->graph, TG_NEG, square_of_value(op))));
}

static tg_node *import_sqrt_grad(tg_import_op *op) {
    tg_node *slope = tg_build_binary(op->graph, TG_DIV, number(op, 0.5), value_of(op));
    return keep_zeros(op, scale_by(op, slope));
}

static tg_node *import_rsqrt_grad(tg_import_op *op) {
    tg_node *factor = tg_build_with_number(op->graph, TG_MUL, square_of_value(op), -0.5);
    return keep_zeros(op, tg_build_binary(op->graph, TG_MUL, scale_by(op, value_of(op)), factor));
}

static const tg_import_row rows[] = {
    {"EluGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_FIRST, import_elu_grad, NULL},
    {"InvGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_SECOND, import_reciprocal_grad, NULL},
    {"LeakyReluGrad", 2, TG_FLOATS, GRADIENT_FIRST, import_leaky_relu_grad, NULL},
    {"ReciprocalGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_SECOND, import_reciprocal_grad, NULL},
    {"Relu6Grad", 2, TG_NUMBERS, GRADIENT_FIRST, import_relu6_grad, NULL},
    {"ReluGrad", 2, TG_NUMBERS, GRADIENT_FIRST, import_relu_grad, NULL},
    {"RsqrtGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_SECOND, import_rsqrt_grad, NULL},
    {"SeluGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_FIRST, import_selu_grad, NULL},
    {"SigmoidGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_SECOND, import_sigmoid_grad, NULL},
    {"SoftplusGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_FIRST, import_softplus_grad, NULL},
    {"SoftsignGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_FIRST, import_softsign_grad, NULL},
    {"SqrtGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_SECOND, import_sqrt_grad, NULL},
    {"TanhGrad", 2, TG_FLOATS | TG_WIDENED, GRADIENT_SECOND, import_tanh_grad, NULL},
};

const tg_import_table tg_gradient_ops = {"Gradients of elementwise ops", rows, TG_COUNT_OF(rows)};
