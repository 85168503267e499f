// Activations.
#include "tensorflow/import/op.h"

static tg_node *import_relu(tg_import_op *op) {
    return tg_build_with_number(op->graph, TG_MAX, op->inputs[0], 0);
}

static tg_node *import_relu6(tg_import_op *op) {
    return tg_build_with_number(op->graph, TG_MIN, import_relu(op), 6);
}

static tg_node *where_negative(const tg_import_op *op, tg_node *if_negative, tg_node *otherwise) {
    tg_node *is_negative = tg_build_with_number(op->graph, TG_LT, op->inputs[0], 0);
    return tg_build_select(op->graph, is_negative, if_negative, otherwise);
}

static tg_node *import_leaky_relu(tg_import_op *op) {
    float alpha = tg_attribute_float(op->def, "alpha", 0.2F);
    tg_node *x = op->inputs[0];
    return where_negative(op, tg_build_with_number(op->graph, TG_MUL, x, alpha), x);
}

static tg_node *import_elu(tg_import_op *op) {
    return where_negative(op, tg_build_math(op->graph, TG_EXPM1, op->inputs), op->inputs[0]);
}

static tg_node *import_selu(tg_import_op *op) {
    tg_node *below = tg_build_math(op->graph, TG_EXPM1, op->inputs);
    below = tg_build_with_number(op->graph, TG_MUL, below, TG_SELU_SCALE * TG_SELU_ALPHA);
    return where_negative(op, below,
                          tg_build_with_number(op->graph, TG_MUL, op->inputs[0], TG_SELU_SCALE));
}

static tg_node *import_softplus(tg_import_op *op) {
    // From here on the result rounds to x, and further on exp(x) would overflow.
    const double linear_from = op->inputs[0]->dtype == TG_F64 ? 36 : 16;
    tg_graph *graph = op->graph;
    tg_node *curve = tg_build_unary(graph, TG_LOG1P, tg_build_math(graph, TG_EXP, op->inputs));
    return tg_build_select(graph, tg_build_with_number(graph, TG_LT, op->inputs[0], linear_from),
                           curve, op->inputs[0]);
}

static tg_node *import_softsign(tg_import_op *op) {
    tg_node *magnitude = tg_build_math(op->graph, TG_ABS, op->inputs);
    return tg_build_binary(op->graph, TG_DIV, op->inputs[0],
                           tg_build_with_number(op->graph, TG_ADD, magnitude, 1));
}

static const tg_import_row rows[] = {
    {"Elu", 1, TG_FLOATS, 0, import_elu, NULL},
    {"LeakyRelu", 1, TG_FLOATS, 0, import_leaky_relu, NULL},
    {"Relu", 1, TG_NUMBERS, 0, import_relu, NULL},
    {"Relu6", 1, TG_NUMBERS, 0, import_relu6, NULL},
    {"Selu", 1, TG_FLOATS | TG_WIDENED, 0, import_selu, NULL},
    {"Softplus", 1, TG_FLOATS | TG_WIDENED, 0, import_softplus, NULL},
    {"Softsign", 1, TG_FLOATS | TG_WIDENED, 0, import_softsign, NULL},
};

const tg_import_table tg_activation_ops = {"Activations", rows, TG_COUNT_OF(rows)};
