// Each operation's shapes, its graph, and the formula that its results are held against.
#include <math.h>

#include "graph/window.h"
#include "problem.h"

static double input(const problem *p, int number, int64_t index) {
    return problem_read(p, &p->inputs[number], index);
}

// Matmul: rows, depth, columns.

static void shape_matmul(problem *p, int64_t rows, int64_t depth, int64_t columns) {
    p->inputs[0].shape = TG_SHAPE(rows, depth);
    p->inputs[1].shape = TG_SHAPE(depth, columns);
    p->output.shape = TG_SHAPE(rows, columns);
    p->flops = (double)(2 * rows * depth * columns);
}

static tg_node *build_matmul(tg_graph *graph, tg_node *const *inputs) {
    return tg_build_matmul(graph, inputs[0], inputs[1], false, false);
}

static double expect_matmul(const problem *p, int64_t index) {
    int64_t depth = p->sizes[1];
    int64_t columns = p->sizes[2];
    double sum = 0;
    for (int64_t k = 0; k < depth; k++) {
        sum +=
            input(p, 0, index / columns * depth + k) * input(p, 1, k * columns + index % columns);
    }
    return sum;
}

const operation matmul = {"matmul",
                          {{48, 32, 64}, {1024, 1024, 1024}, {4096, 4096, 4096}},
                          shape_matmul,
                          build_matmul,
                          expect_matmul};

// Convolution of 3 by 3 taps that keeps the image's shape: batch, side, channels.

static void shape_convolution(problem *p, int64_t batch, int64_t side, int64_t channels) {
    p->inputs[0].shape = p->output.shape = TG_SHAPE(batch, side, side, channels);
    p->inputs[1].shape = TG_SHAPE(3, 3, channels, channels);
    p->flops = (double)(2 * batch * side * side * 9 * channels * channels);
}

static tg_node *build_convolution(tg_graph *graph, tg_node *const *inputs) {
    tg_window window = {.rank = 2};
    for (int i = 0; i < window.rank; i++) {
        window.axes[i] = (tg_window_axis){inputs[1]->shape.at[i], .stride = 1, .dilation = 1};
        tg_build_center_windows(graph, &window.axes[i], inputs[0]->shape.at[1 + i]);
    }
    return tg_build_convolution(graph, inputs[0], inputs[1], &window);
}

static double expect_convolution(const problem *p, int64_t index) {
    int64_t side = p->sizes[1];
    int64_t channels = p->sizes[2];
    int64_t pixel = index / channels;
    double sum = 0;
    for (int tap = 0; tap < 9; tap++) {
        int64_t y = pixel / side % side + tap / 3 - 1;
        int64_t x = pixel % side + tap % 3 - 1;
        int64_t from = (pixel / (side * side) * side + y) * side + x;
        for (int64_t c = 0; c < channels && y >= 0 && y < side && x >= 0 && x < side; c++) {
            sum += input(p, 0, from * channels + c) *
                   input(p, 1, (tap * channels + c) * channels + index % channels);
        }
    }
    return sum;
}

const operation convolution = {"convolution",
                               {{2, 5, 16}, {4, 56, 64}, {64, 56, 128}},
                               shape_convolution,
                               build_convolution,
                               expect_convolution};

// Attention: heads, positions, width.

static void shape_attention(problem *p, int64_t heads, int64_t positions, int64_t width) {
    p->output.shape = TG_SHAPE(heads, positions, width);
    for (int i = 0; i < 3; i++) {
        p->inputs[i].shape = p->output.shape;
    }
    p->flops = (double)(4 * heads * positions * positions * width);
}

static tg_node *build_attention(tg_graph *graph, tg_node *const *inputs) {
    double width = (double)tg_size_estimate(inputs[0]->shape.at[2]);
    tg_node *scores = tg_build_matmul(graph, inputs[0], inputs[1], false, true);
    scores = tg_build_with_number(graph, TG_MUL, scores, 1 / sqrt(width));
    return tg_build_matmul(graph, tg_build_softmax(graph, scores), inputs[2], false, false);
}

static double expect_attention(const problem *p, int64_t index) {
    int64_t positions = p->sizes[1];
    int64_t width = p->sizes[2];
    int64_t query = index / width;
    int64_t first = query - query % positions;
    double sum = 0;
    double weights = 0;
    for (int64_t key = first; key < first + positions; key++) {
        double score = 0;
        for (int64_t k = 0; k < width; k++) {
            score += input(p, 0, query * width + k) * input(p, 1, key * width + k);
        }
        double weight = exp(score / sqrt((double)width));
        sum += weight * input(p, 2, key * width + index % width);
        weights += weight;
    }
    return sum / weights;
}

const operation attention = {"attention",
                             {{2, 40, 16}, {8, 512, 64}, {128, 2048, 64}},
                             shape_attention,
                             build_attention,
                             expect_attention};

// The rest: batch, rows, and the length of a row.

#define ROW_SIZES {{2, 5, 200}, {4, 1024, 1024}, {4, 4096, 4096}}

static void shape_softmax(problem *p, int64_t batch, int64_t rows, int64_t length) {
    p->inputs[0].shape = p->output.shape = TG_SHAPE(batch, rows, length);
}

static tg_node *build_softmax(tg_graph *graph, tg_node *const *inputs) {
    return tg_build_softmax(graph, inputs[0]);
}

static double expect_softmax(const problem *p, int64_t index) {
    int64_t length = p->sizes[2];
    double sum = 0;
    for (int64_t i = 0; i < length; i++) {
        sum += exp(input(p, 0, index - index % length + i));
    }
    return exp(input(p, 0, index)) / sum;
}

const operation softmax = {"softmax", ROW_SIZES, shape_softmax, build_softmax, expect_softmax};

static const double epsilon = 1e-5;

static void shape_layer_norm(problem *p, int64_t batch, int64_t rows, int64_t length) {
    shape_softmax(p, batch, rows, length);
    p->inputs[1].shape = p->inputs[2].shape = TG_SHAPE(length);
}

static tg_node *build_layer_norm(tg_graph *graph, tg_node *const *inputs) {
    uint32_t last = 1U << 2;
    tg_node *x = inputs[0];
    x = tg_build_binary(graph, TG_SUB, x, tg_build_mean(graph, x, last, true));
    tg_node *variance = tg_build_mean(graph, tg_build_binary(graph, TG_MUL, x, x), last, true);
    variance = tg_build_with_number(graph, TG_ADD, variance, epsilon);
    x = tg_build_binary(graph, TG_MUL, x, tg_build_unary(graph, TG_RSQRT, variance));
    return tg_build_binary(graph, TG_ADD, tg_build_binary(graph, TG_MUL, x, inputs[1]), inputs[2]);
}

static double expect_layer_norm(const problem *p, int64_t index) {
    int64_t length = p->sizes[2];
    int64_t column = index % length;
    double mean = 0;
    double square = 0;
    for (int64_t i = 0; i < length; i++) {
        double x = input(p, 0, index - column + i);
        mean += x / (double)length;
        square += x * x / (double)length;
    }
    double normal = (input(p, 0, index) - mean) / sqrt(square - mean * mean + epsilon);
    return normal * input(p, 1, column) + input(p, 2, column);
}

const operation layer_norm = {"layer_norm", ROW_SIZES, shape_layer_norm, build_layer_norm,
                              expect_layer_norm};

static void shape_elementwise(problem *p, int64_t batch, int64_t rows, int64_t length) {
    shape_softmax(p, batch, rows, length);
    p->inputs[1].shape = p->output.shape;
}

// SwiGLU.
static tg_node *build_elementwise(tg_graph *graph, tg_node *const *inputs) {
    tg_node *gate = tg_build_unary(graph, TG_LOGISTIC, inputs[0]);
    gate = tg_build_binary(graph, TG_MUL, gate, inputs[0]);
    return tg_build_binary(graph, TG_MUL, gate, inputs[1]);
}

static double expect_elementwise(const problem *p, int64_t index) {
    double x = input(p, 0, index);
    return x / (1 + exp(-x)) * input(p, 1, index);
}

const operation elementwise = {"elementwise", ROW_SIZES, shape_elementwise, build_elementwise,
                               expect_elementwise};
