#include "graph/conformance/graphs.h"

#include <math.h>

#include "graph/build_bits.h"
#include "graph/window.h"

enum {
    A = TG_UNKNOWN_A,
    B = TG_UNKNOWN_B,
    C = TG_UNKNOWN_C,
};

// Inputs.

static tg_node *weights(tg_sample *s, tg_shape shape) {
    return tg_sample_add(s, (tg_sample_input){s->item->dtype, shape, {TG_DRAW_REAL, -1, 1}, true});
}

// However many of these are summed, one that is dropped shows.
static tg_node *terms(tg_sample *s, tg_shape shape) {
    return tg_sample_wholes(s, s->item->dtype, shape, -3, 3);
}

static tg_size size(const tg_sample *s, int64_t value) {
    return tg_size_constant(s->graph->sizes, value);
}

// Of 3 by 3 taps, over an image that is padded by 1.
static tg_window window_over(tg_sample *s, const tg_node *image, int64_t stride) {
    tg_window window = {.rank = 2};
    for (int i = 0; i < window.rank; i++) {
        window.axes[i] = (tg_window_axis){.taps = size(s, 3), .stride = stride, .dilation = 1};
        tg_build_fit_windows(s->graph, &window.axes[i], image->shape.at[i + 1], 1, 1);
    }
    return window;
}

static tg_node *add_bias_and_clip(tg_sample *s, tg_node *x, int64_t columns) {
    x = tg_build_binary(s->graph, TG_ADD, x, tg_sample_reals(s, TG_SHAPE(columns)));
    return tg_build_with_number(s->graph, TG_MAX, x, 0);
}

// Maps.

static tg_node *elementwise(tg_sample *s) {
    tg_node *x = add_bias_and_clip(s, tg_sample_reals(s, TG_SHAPE(A, B)), B);
    tg_build_output(s->graph, tg_build_with_number(s->graph, TG_LE, x, 0));
    return tg_build_unary(s->graph, TG_TANH, x);
}

static tg_node *transpose(tg_sample *s) {
    return tg_build_move_axis(
        s->graph, tg_sample_wholes(s, s->item->dtype, TG_SHAPE(A, B, C), -99, 99), 1, 2);
}

// A table of fewer than 20 rows makes the call fail.
static tg_node *gather(tg_sample *s) {
    tg_node *table = tg_sample_reals(s, TG_SHAPE(A, B));
    return tg_build_gather(s->graph, table, tg_sample_wholes(s, TG_I32, TG_SHAPE(C), 0, 19), 0, 0);
}

static tg_node *concatenate(tg_sample *s) {
    tg_node *first = terms(s, TG_SHAPE(A, B));
    tg_node *second = tg_build_reverse(s->graph, terms(s, TG_SHAPE(A, C)), 1);
    return tg_build_concat(s->graph, (tg_node *[]){first, second}, 2, 1);
}

// Reductions.

static tg_node *softmax(tg_sample *s) {
    return tg_build_softmax(s->graph, tg_sample_reals(s, TG_SHAPE(A, B)));
}

static tg_node *layer_norm(tg_sample *s) {
    tg_graph *graph = s->graph;
    tg_node *x = tg_sample_reals(s, TG_SHAPE(A, 200));
    x = tg_build_binary(graph, TG_SUB, x, tg_build_mean(graph, x, 1 << 1, true));
    tg_node *variance = tg_build_mean(graph, tg_build_binary(graph, TG_MUL, x, x), 1 << 1, true);
    x = tg_build_binary(graph, TG_MUL, x, tg_build_unary(graph, TG_RSQRT, variance));
    return tg_build_binary(graph, TG_MUL, x, weights(s, TG_SHAPE(200)));
}

static tg_node *row_sums(tg_sample *s) {
    return tg_build_reduce(s->graph, TG_ADD, terms(s, TG_SHAPE(A, B)), 1 << 1, false);
}

static tg_node *total(tg_sample *s) {
    return tg_build_reduce(s->graph, TG_ADD, terms(s, TG_SHAPE(A, B)), tg_axis_range(0, 2), false);
}

static tg_node *column_sums(tg_sample *s) {
    return tg_build_reduce(s->graph, TG_ADD, terms(s, TG_SHAPE(A, B)), 1 << 0, false);
}

static tg_node *max_pool(tg_sample *s) {
    tg_node *image = tg_sample_reals(s, TG_SHAPE(A, B, C, 20));
    tg_window window = window_over(s, image, 2);
    return tg_build_max_pool(s->graph, image, &window);
}

static tg_node *depthwise(tg_sample *s) {
    tg_node *image = tg_sample_reals(s, TG_SHAPE(A, B, C, 20));
    tg_window window = window_over(s, image, 1);
    return tg_build_depthwise_convolution(s->graph, image, weights(s, TG_SHAPE(3, 3, 20, 1)),
                                          &window);
}

// Products.

static tg_node *matmul(tg_sample *s) {
    tg_node *a = tg_sample_reals(s, TG_SHAPE(A, B));
    return tg_build_matmul(s->graph, a, tg_sample_reals(s, TG_SHAPE(B, C)), false, false);
}

static tg_node *dense(tg_sample *s) {
    tg_node *x = tg_sample_reals(s, TG_SHAPE(A, 40));
    x = tg_build_matmul(s->graph, x, weights(s, TG_SHAPE(40, 72)), false, false);
    return add_bias_and_clip(s, x, 72);
}

static tg_node *batched_matmul(tg_sample *s) {
    tg_node *a = tg_sample_reals(s, TG_SHAPE(A, B, 24));
    return tg_build_matmul(s->graph, a, tg_sample_reals(s, TG_SHAPE(A, C, 24)), false, true);
}

static tg_node *convolution(tg_sample *s) {
    tg_node *x = tg_sample_reals(s, TG_SHAPE(A, B, C, 5));
    tg_window window = window_over(s, x, 2);
    x = tg_build_convolution(s->graph, x, weights(s, TG_SHAPE(3, 3, 5, 24)), &window);
    return add_bias_and_clip(s, x, 24);
}

static tg_node *weight_gradient(tg_sample *s) {
    tg_node *x = tg_sample_reals(s, TG_SHAPE(A, B));
    return tg_build_matmul(s->graph, x, tg_sample_reals(s, TG_SHAPE(A, C)), true, false);
}

static tg_node *filter_gradient(tg_sample *s) {
    tg_node *x = tg_sample_reals(s, TG_SHAPE(A, 7, 5, 6));
    tg_window window = window_over(s, x, 1);
    return tg_build_filter_gradient(s->graph, x, tg_sample_reals(s, TG_SHAPE(A, 7, 5, 20)), &window,
                                    size(s, 6));
}

// A convolution in a graph that trains.
static tg_node *trained_convolution(tg_sample *s) {
    tg_node *x = tg_sample_reals(s, TG_SHAPE(A, 8, 4, 16));
    tg_window window = window_over(s, x, 1);
    tg_node *y =
        tg_build_convolution(s->graph, x, tg_sample_reals(s, TG_SHAPE(3, 3, 16, 16)), &window);
    tg_build_output(s->graph, y);
    return tg_build_filter_gradient(s->graph, x, y, &window, size(s, 16));
}

// Its operands are laid out as batch, position, head and width.
static tg_node *attend(tg_sample *s, int64_t width, bool is_causal) {
    tg_graph *graph = s->graph;
    tg_node *queries = tg_sample_reals(s, TG_SHAPE(A, B, 2, width));
    tg_node *keys = tg_sample_reals(s, TG_SHAPE(A, C, 2, width));
    tg_node *values = tg_sample_reals(s, TG_SHAPE(A, C, 2, width));
    tg_node *logits = tg_build_einsum(graph, "bqhd,bkhd->bhqk", queries, keys);
    logits = tg_build_with_number(graph, TG_MUL, logits, 0.25);
    if (is_causal) {
        tg_node *key = tg_build_iota(graph, 4, 3, logits->shape.at[3]);
        tg_node *query = tg_build_iota(graph, 4, 2, logits->shape.at[2]);
        logits = tg_build_select(graph, tg_build_binary(graph, TG_LE, key, query), logits,
                                 tg_build_number(graph, logits->dtype, -INFINITY));
    }
    return tg_build_einsum(graph, "bhqk,bkhd->bqhd", tg_build_softmax(graph, logits), values);
}

static tg_node *attention(tg_sample *s) {
    return attend(s, 32, false);
}

static tg_node *causal_attention(tg_sample *s) {
    return attend(s, 20, true);
}

static tg_node *wide_attention(tg_sample *s) {
    return attend(s, 128, false);
}

// Sequences.

// Some rows get several updates, and some indices name none.
static tg_node *scatter(tg_sample *s, tg_math math) {
    tg_node *x = terms(s, TG_SHAPE(A, B));
    tg_node *indices = tg_sample_wholes(s, TG_I64, TG_SHAPE(C), -2, 40);
    return tg_build_scatter(s->graph, math, x, 1, indices, terms(s, TG_SHAPE(C, B)));
}

static tg_node *scatter_add(tg_sample *s) {
    return scatter(s, TG_ADD);
}

static tg_node *scatter_replace(tg_sample *s) {
    return scatter(s, TG_SELECT);
}

static tg_node *scan_rows(tg_sample *s) {
    return tg_build_scan(s->graph, TG_ADD, terms(s, TG_SHAPE(A, B)), 1);
}

static tg_node *scan_columns(tg_sample *s) {
    return tg_build_scan(s->graph, TG_ADD, terms(s, TG_SHAPE(A, B)), 0);
}

// The last input only says how many to take.
static tg_node *top(tg_sample *s) {
    tg_node *x = tg_sample_wholes(s, s->item->dtype, TG_SHAPE(A, B), -50, 50);
    return tg_build_sort(s->graph, x, terms(s, TG_SHAPE(C))->shape.at[0]);
}

// The counter carries from its lower half into its upper one.
static tg_node *random_words(tg_sample *s) {
    tg_node *key = tg_sample_wholes(s, TG_U64, TG_SCALAR, -1e15, 1e15);
    tg_node *low = tg_sample_wholes(s, TG_U64, TG_SCALAR, -40, -1);
    tg_node *high = tg_sample_wholes(s, TG_U64, TG_SCALAR, -1, 1);
    return tg_build_random_words(s->graph, key, low, high, terms(s, TG_SHAPE(A))->shape.at[0]);
}

// The table.

enum {
    PLAIN = TG_IN_F32 | TG_IN_KNOWN,
    FLOATS = PLAIN | TG_IN_HALVES,
    PRODUCTS = FLOATS | TG_IN_TF32,
};

// clang-format off
const tg_graph_row tg_graph_rows[] = {
    {"elementwise", elementwise, TG_FAMILY_MAP, FLOATS | TG_IN_F64,
     SIZES(AT(7, 149), AT(0, 5), AT(3, 0), AT(1, 1), AT(2, 1024), AT(300, 3), AT(3, 4099))},
    {"transpose", transpose, TG_FAMILY_MAP, PLAIN | TG_IN_EVERY_WIDTH,
     SIZES(AT(2, 35, 19), AT(2, 0, 3), AT(1, 1, 1), AT(1, 64, 128), AT(3, 129, 63))},
    {"gather", gather, TG_FAMILY_MAP, PLAIN | TG_IN_BF16,
     SIZES(AT(20, 37, 23), AT(9, 4, 60), AT(20, 8, 0), AT(20, 1, 700), AT(21, 1025, 3))},
    {"concatenate", concatenate, TG_FAMILY_MAP, PLAIN | TG_IN_I8,
     SIZES(AT(5, 37, 70), AT(3, 0, 2), AT(0, 3, 2), AT(2, 256, 257))},

    {"softmax", softmax, TG_FAMILY_ROWS, FLOATS | TG_IN_F64,
     SIZES(AT(5, 149), AT(0, 7), AT(2, 0), AT(3, 1), AT(130, 31), AT(9, 256), AT(2, 5003),
           AT(1, 33001))},
    {"layer_norm", layer_norm, TG_FAMILY_ROWS, FLOATS,
     SIZES(AT(5), AT(0), AT(1), AT(64), AT(259))},
    {"row_sums", row_sums, TG_FAMILY_ROWS, FLOATS | TG_IN_I32,
     SIZES(AT(5, 300), AT(3, 0), AT(0, 3), AT(257, 5), AT(8, 1024), AT(1, 40001))},
    {"total", total, TG_FAMILY_ROWS, PLAIN | TG_IN_I64,
     SIZES(AT(7, 300), AT(0, 3), AT(1, 1), AT(513, 257))},

    {"column_sums", column_sums, TG_FAMILY_WINDOWS, FLOATS | TG_IN_I32,
     SIZES(AT(37, 70), AT(0, 5), AT(5, 0), AT(1, 1), AT(256, 128), AT(5003, 3), AT(3, 1025))},
    {"max_pool", max_pool, TG_FAMILY_WINDOWS, FLOATS,
     SIZES(AT(2, 7, 6), AT(0, 4, 4), AT(1, 1, 1), AT(3, 33, 32))},
    {"depthwise", depthwise, TG_FAMILY_WINDOWS, FLOATS,
     SIZES(AT(1, 5, 6), AT(0, 4, 4), AT(1, 1, 1), AT(2, 17, 32))},

    {"matmul", matmul, TG_FAMILY_MATMUL, PRODUCTS | TG_IN_F64 | TG_IN_I32,
     SIZES(AT(35, 37, 21), AT(3, 0, 5), AT(0, 3, 5), AT(3, 5, 0), AT(1, 70, 130), AT(128, 64, 128),
           AT(129, 33, 257), AT(63, 515, 1))},
    {"dense", dense, TG_FAMILY_PACK, PRODUCTS,
     SIZES(AT(19), AT(0), AT(1), AT(128), AT(257))},
    {"batched_matmul", batched_matmul, TG_FAMILY_MATMUL, PRODUCTS,
     SIZES(AT(2, 35, 21), AT(0, 3, 4), AT(5, 1, 1), AT(2, 64, 129))},
    {"convolution", convolution, TG_FAMILY_MATMUL, PRODUCTS,
     SIZES(AT(2, 7, 6), AT(0, 4, 4), AT(1, 1, 1), AT(3, 33, 16))},

    {"weight_gradient", weight_gradient, TG_FAMILY_STAGED, PRODUCTS,
     SIZES(AT(37, 35, 21), AT(0, 3, 5), AT(5, 0, 3), AT(1, 1, 1), AT(64, 128, 64), AT(33, 129, 65),
           AT(4099, 5, 9))},
    {"filter_gradient", filter_gradient, TG_FAMILY_STAGED, PRODUCTS,
     SIZES(AT(1), AT(0), AT(9), AT(125))},
    {"winograd", trained_convolution, TG_FAMILY_WINOGRAD, TG_IN_F32,
     SIZES(AT(3), AT(0), AT(1), AT(16))},
    {"winograd_gradient", trained_convolution, TG_FAMILY_WINOGRAD_GRADIENT, TG_IN_F32,
     SIZES(AT(2), AT(0), AT(65))},

    {"attention", attention, TG_FAMILY_ATTENTION, PRODUCTS,
     SIZES(AT(1, 19, 70), AT(0, 3, 3), AT(1, 0, 3), AT(2, 1, 1), AT(1, 64, 128), AT(1, 129, 65))},
    {"causal_attention", causal_attention, TG_FAMILY_ATTENTION, PRODUCTS,
     SIZES(AT(1, 35, 35), AT(0, 3, 3), AT(2, 1, 1), AT(1, 130, 130))},
    {"wide_attention", wide_attention, TG_FAMILY_ATTENTION, TG_IN_F32 | TG_IN_F16 | TG_IN_TF32,
     SIZES(AT(1, 5, 19), AT(0, 3, 3), AT(1, 65, 66))},

    {"scatter_add", scatter_add, TG_FAMILY_SCATTER, FLOATS | TG_IN_I32,
     SIZES(AT(37, 21, 30), AT(5, 3, 0), AT(0, 3, 4), AT(41, 1, 700), AT(300, 257, 65))},
    {"scatter_replace", scatter_replace, TG_FAMILY_SCATTER, PLAIN | TG_IN_I8,
     SIZES(AT(37, 21, 60), AT(5, 3, 0), AT(41, 1, 700), AT(33, 256, 65))},
    {"scan_rows", scan_rows, TG_FAMILY_SCAN, PLAIN | TG_IN_F16 | TG_IN_I32,
     SIZES(AT(5, 70), AT(3, 0), AT(0, 3), AT(257, 1), AT(2, 1025))},
    {"scan_columns", scan_columns, TG_FAMILY_SCAN, PLAIN | TG_IN_BF16,
     SIZES(AT(19, 70), AT(0, 3), AT(1, 1), AT(5, 256), AT(130, 257))},
    {"top", top, TG_FAMILY_SORT, FLOATS | TG_IN_I32,
     SIZES(AT(3, 70, 5), AT(0, 4, 2), AT(2, 4, 0), AT(1, 1, 1), AT(65, 16, 16), AT(2, 1025, 33))},
    {"random_words", random_words, TG_FAMILY_PHILOX, PLAIN,
     SIZES(AT(301), AT(0), AT(1), AT(1024), AT(9001))},
    {0},
};
// clang-format on
