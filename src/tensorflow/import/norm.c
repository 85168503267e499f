// Biases and batch normalisation: ops that take a vector for the channels.
#include <string.h>

#include "tensorflow/import/op.h"

static int channel_axis(const tg_import_op *op, int rank) {
    tg_import_expect(op, rank >= 2, "a batch of channels");
    const char *format = tg_attribute_string(op->def, "data_format", "NHWC");
    return strncmp(format, "NC", 2) == 0 ? 1 : rank - 1;
}

static tg_node *import_bias_add(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_node *bias = tg_import_along_axis(op, op->inputs[1], x, channel_axis(op, x->shape.rank));
    return tg_build_binary(op->graph, TG_ADD, x, bias);
}

static tg_node *import_bias_gradient(tg_import_op *op) {
    tg_node *gradient = op->inputs[0];
    int rank = gradient->shape.rank;
    uint32_t others = tg_axis_range(0, rank) & ~(1U << channel_axis(op, rank));
    return tg_build_reduce(op->graph, TG_ADD, gradient, others, false);
}

// The variant is the number of outputs.
static tg_node *import_batch_norm(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_import_expect(op, !tg_attribute_bool(op->def, "is_training", true), "inference");
    tg_import_expect(
        op, x->shape.rank == (int)strlen(tg_attribute_string(op->def, "data_format", "NHWC")),
        "the rank of the data format");
    int axis = channel_axis(op, x->shape.rank);
    tg_node *scale = tg_import_along_axis(op, op->inputs[1], x, axis);
    tg_node *offset = tg_import_along_axis(op, op->inputs[2], x, axis);
    tg_node *mean = tg_import_along_axis(op, op->inputs[3], x, axis);
    tg_node *variance = tg_import_along_axis(op, op->inputs[4], x, axis);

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

static const tg_import_row rows[] = {
    {"BiasAdd", 2, TG_NUMBERS, 0, import_bias_add, NULL},
    {"BiasAddGrad", 1, TG_NUMBERS, 0, import_bias_gradient, NULL},
    {"BiasAddV1", 2, TG_NUMBERS, 0, import_bias_add, NULL},
    {"FusedBatchNorm", 5, TG_FLOATS, 5, import_batch_norm, NULL},
    {"FusedBatchNormV2", 5, TG_FLOATS, 5, import_batch_norm, NULL},
    {"FusedBatchNormV3", 5, TG_FLOATS, 6, import_batch_norm, NULL},
};

const tg_import_table tg_norm_ops = {"Biases and batch normalisation", rows, TG_COUNT_OF(rows)};
