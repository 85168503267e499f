// Biases and batch normalisation: ops that take a vector for the channels.
#include <math.h>
#include <string.h>

#include "graph/precision.h"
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

static uint32_t other_axes(const tg_import_op *op, int rank) {
    return tg_axis_range(0, rank) & ~(1U << channel_axis(op, rank));
}

static tg_node *sum_each_channel(const tg_import_op *op, tg_node *x) {
    return tg_build_reduce(op->graph, TG_ADD, x, other_axes(op, x->shape.rank), false);
}

static tg_node *import_bias_gradient(tg_import_op *op) {
    return sum_each_channel(op, op->inputs[0]);
}

// Batch norm's vectors are f32 whatever the dtype of its image, and so is its arithmetic.
static tg_node *read_batch(const tg_import_op *op, int input) {
    tg_node *x = op->inputs[input];
    const char *format = tg_attribute_string(op->def, "data_format", "NHWC");
    tg_import_expect(op, x->shape.rank == (int)strlen(format), "the rank of the data format");
    return tg_build_widen(op->graph, x);
}

static tg_node *read_vector(const tg_import_op *op, int input, const tg_node *x) {
    tg_import_along_axis(op, op->inputs[input], x, channel_axis(op, x->shape.rank));
    return op->inputs[input];
}

static tg_node *with_vector(const tg_import_op *op, tg_math math, tg_node *x, tg_node *vector) {
    return tg_build_binary(op->graph, math, x,
                           tg_import_along_axis(op, vector, x, channel_axis(op, x->shape.rank)));
}

// How many elements each channel has.
static tg_size count_samples(const tg_import_op *op, const tg_node *x) {
    tg_extents shape = tg_build_shape(op->graph, x);
    shape.at[channel_axis(op, shape.rank)] = tg_import_size(op, 1);
    return tg_size_product(op->graph->sizes, shape.at, shape.rank);
}

static tg_node *divide_by(tg_graph *graph, tg_node *x, tg_size count) {
    return tg_build_binary(graph, TG_DIV, x, tg_build_size(graph, x->dtype, count));
}

static tg_node *inverse_deviation(const tg_import_op *op, tg_node *variance) {
    float epsilon = tg_attribute_float(op->def, "epsilon", 1e-4F);
    return tg_build_unary(op->graph, TG_RSQRT,
                          tg_build_with_number(op->graph, TG_ADD, variance, epsilon));
}

static bool is_training(const tg_import_op *op) {
    return tg_attribute_bool(op->def, "is_training", true);
}

// Moves the running statistic in `input` towards the batch's. With a factor of 1 it may be empty.
static tg_node *update_statistic(const tg_import_op *op, int input, const tg_node *x,
                                 tg_node *of_batch) {
    tg_graph *graph = op->graph;
    float factor = tg_attribute_float(op->def, "exponential_avg_factor", 1);
    tg_import_expect(op, op->inputs[input]->shape.rank == 1, "a vector");
    if (factor == 1) {
        return of_batch;
    }
    tg_node *kept = tg_build_with_number(graph, TG_MUL, read_vector(op, input, x), 1 - factor);
    return tg_build_binary(graph, TG_ADD, kept,
                           tg_build_with_number(graph, TG_MUL, of_batch, factor));
}

typedef struct statistics {
    tg_node *mean;
    tg_node *variance;
    tg_node *running_mean;
    tg_node *running_variance;
} statistics;

static statistics measure_batch(const tg_import_op *op, tg_node *x) {
    tg_graph *graph = op->graph;
    tg_size count = count_samples(op, x);
    tg_node *mean = divide_by(graph, sum_each_channel(op, x), count);
    tg_node *centered = with_vector(op, TG_SUB, x, mean);
    tg_node *squares = sum_each_channel(op, tg_build_binary(graph, TG_MUL, centered, centered));

    // The running variance is the unbiased one. That of a single sample is 0, and of none NaN.
    tg_size freedom = tg_size_sub(count, tg_size_less(tg_import_size(op, 1), count));
    return (statistics){mean, divide_by(graph, squares, count), update_statistic(op, 3, x, mean),
                        update_statistic(op, 4, x, divide_by(graph, squares, freedom))};
}

// Here too, an empty batch makes the running statistics NaN.
static statistics read_statistics(const tg_import_op *op, const tg_node *x) {
    tg_graph *graph = op->graph;
    tg_node *mean = read_vector(op, 3, x);
    tg_node *variance = read_vector(op, 4, x);
    tg_node *has_samples = tg_build_size(graph, TG_BOOL, count_samples(op, x));
    tg_node *nan = tg_build_number(graph, mean->dtype, NAN);
    return (statistics){mean, variance, tg_build_select(graph, has_samples, mean, nan),
                        tg_build_select(graph, has_samples, variance, nan)};
}

// The variant is the number of outputs. The reserve spaces are as TensorFlow's gradient wants them:
// the mean, the biased variance, and a scalar that it ignores.
static tg_node *import_batch_norm(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = read_batch(op, 0);
    statistics found = is_training(op) ? measure_batch(op, x) : read_statistics(op, x);
    tg_node *scale = tg_build_binary(graph, TG_MUL, inverse_deviation(op, found.variance),
                                     read_vector(op, 1, x));
    tg_node *y = with_vector(op, TG_MUL, with_vector(op, TG_SUB, x, found.mean), scale);
    y = with_vector(op, TG_ADD, y, op->inputs[2]);
    tg_node *outputs[] = {tg_build_cast(graph, y, op->inputs[0]->dtype),
                          found.running_mean,
                          found.running_variance,
                          found.mean,
                          found.variance,
                          tg_build_number(graph, TG_F32, 0)};
    for (int i = 0; i < op->variant; i++) {
        TG_PUSH(graph->arena, &op->outputs, outputs[i]);
    }
    return NULL;
}

static tg_node *import_batch_norm_gradient(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_import_require_same_shape(op, op->inputs[0], op->inputs[1]);
    tg_node *gradient = read_batch(op, 0);
    tg_node *x = read_batch(op, 1);
    tg_node *inverse = inverse_deviation(op, read_vector(op, 4, x));
    tg_node *normal = with_vector(op, TG_MUL, with_vector(op, TG_SUB, x, op->inputs[3]), inverse);
    tg_node *of_scale = sum_each_channel(op, tg_build_binary(graph, TG_MUL, gradient, normal));
    tg_node *of_offset = sum_each_channel(op, gradient);
    if (is_training(op)) {
        tg_size count = count_samples(op, x);
        gradient = with_vector(op, TG_SUB, gradient, divide_by(graph, of_offset, count));
        gradient =
            tg_build_binary(graph, TG_SUB, gradient,
                            with_vector(op, TG_MUL, normal, divide_by(graph, of_scale, count)));
    }
    tg_node *scale = tg_build_binary(graph, TG_MUL, inverse, read_vector(op, 2, x));
    tg_node *of_x = with_vector(op, TG_MUL, gradient, scale);
    tg_node *nothing = tg_build_broadcast(graph, tg_build_number(graph, TG_F32, 0),
                                          &(tg_extents){1, {tg_import_size(op, 0)}});
    tg_node *outputs[] = {tg_build_cast(graph, of_x, op->inputs[0]->dtype), of_scale, of_offset,
                          nothing, nothing};
    for (int i = 0; i < TG_COUNT_OF(outputs); i++) {
        TG_PUSH(graph->arena, &op->outputs, outputs[i]);
    }
    return NULL;
}

enum {
    SINGLE = 1 << TG_F32,
};

static const tg_import_row rows[] = {
    {"BiasAdd", 2, TG_ALL_NUMBERS, 0, import_bias_add, NULL},
    {"BiasAddGrad", 1, TG_ALL_NUMBERS, 0, import_bias_gradient, NULL},
    {"BiasAddV1", 2, TG_ALL_NUMBERS, 0, import_bias_add, NULL},
    {"FusedBatchNorm", 5, SINGLE, 5, import_batch_norm, NULL},
    {"FusedBatchNormGrad", 5, SINGLE, 0, import_batch_norm_gradient, NULL},
    {"FusedBatchNormGradV2", 5, SINGLE | TG_HALVES, 0, import_batch_norm_gradient, NULL},
    {"FusedBatchNormGradV3", 6, SINGLE | TG_HALVES, 0, import_batch_norm_gradient, NULL},
    {"FusedBatchNormV2", 5, SINGLE | TG_HALVES, 5, import_batch_norm, NULL},
    {"FusedBatchNormV3", 5, SINGLE | TG_HALVES, 6, import_batch_norm, NULL},
};

const tg_import_table tg_norm_ops = {"Biases and batch normalisation", rows, TG_COUNT_OF(rows)};
