// The kernels and the fusions that a training step relies on, against the reference.
#include "graph/window.h"
#include "support/devices.h"
#include "support/trial.h"

static tg_node *times(const trial *t, tg_node *a, tg_node *b) {
    return tg_build_binary(t->graph, TG_MUL, a, b);
}

static tg_node *plus(const trial *t, tg_node *a, tg_node *b) {
    return tg_build_binary(t->graph, TG_ADD, a, b);
}

static tg_node *weight_gradient(trial *t, tg_dtype dtype, int depth, int rows, int columns) {
    tg_node *x = trial_add(t, (trial_input_spec){.dtype = dtype, .shape = TG_SHAPE(depth, rows)});
    tg_node *dy =
        trial_add(t, (trial_input_spec){.dtype = dtype, .shape = TG_SHAPE(depth, columns)});
    return tg_build_matmul(t->graph, x, dy, true, false);
}

TEST(staged_products_of_any_block_and_depth) {
    for (int round = 0; round < (test_is_full() ? 60 : 4); round++) {
        int depth = PICK(9, 128, 129, 300, 700);
        int rows = PICK(2, 27, 133, 270);
        int columns = PICK(5, 64, 75, 260);
        trial *t = trial_begin(arena, "%d by %d, %d deep", rows, columns, depth);
        tg_build_output(t->graph,
                        weight_gradient(t, round % 4 ? TG_F32 : TG_F64, depth, rows, columns));
        trial_compare(t, (trial_unknowns){0});
        CHECK_EQUAL(trial_count(t, "staged"), 1);
        trial_end(t);
    }
}

TEST(a_deep_product_is_done_in_parts) {
    trial *t = trial_begin(arena, "unknown depth");
    t->ties_unknowns = true;
    tg_build_output(t->graph, weight_gradient(t, TG_F32, UNKNOWN_A, 13, 70));
    static const int depths[] = {0, 1, 128, 4095, 4096, 7001};
    for (int i = 0; i < TG_COUNT_OF(depths); i++) {
        trial_compare(t, (trial_unknowns){.a = depths[i]});
        CHECK_EQUAL(t->product_flops, 2 * depths[i] * 13 * 70);
    }
    CHECK_EQUAL(trial_count(t, "staged"), 1);
    trial_end(t);
}

// An operand of these extents, which lies in memory in any order, and perhaps with gaps.
static tg_node *scattered_operand(trial *t, tg_dtype dtype, tg_shape shape) {
    int order[TG_MAX_RANK];
    for (int i = 0; i < shape.rank; i++) {
        int place = PICK(i, (int)test_random_between(0, i));
        order[i] = order[place];
        order[place] = i;
    }
    trial_input_spec spec = {.dtype = dtype, .shape.rank = shape.rank};
    int sliced = (int)test_random_between(0, shape.rank - 1);
    for (int i = 0; i < shape.rank; i++) {
        spec.shape.extents[order[i]] = shape.extents[i] + (i == sliced && shape.extents[i] > 0);
    }
    tg_node *x = tg_build_rearrange(t->graph, trial_add(t, spec), shape.rank, order);
    return shape.extents[sliced] > 0 ? tg_build_slice(t->graph, x, sliced, trial_size(t, 1),
                                                      trial_size(t, shape.extents[sliced]), 1)
                                     : x;
}

TEST(staged_products_of_any_layout_and_dtype) {
    for (int round = 0; round < (test_is_full() ? 100 : 3); round++) {
        int batch = PICK(1, 1, 2, UNKNOWN_B);
        int taps = PICK(1, 3, 7, UNKNOWN_B);
        int run = PICK(2, 20, 64, 131, UNKNOWN_A);
        int rows = PICK(1, 5, 19);
        int columns = PICK(3, 16, 67, UNKNOWN_C);
        tg_dtype dtype = PICK(TG_F32, TG_F32, TG_F64, TG_I32, TG_I64);
        trial *t = trial_begin(arena, "%d of %d by %d, %d runs of %d, %s", batch, rows, columns,
                               taps, run, tg_dtype_name(dtype));
        t->ties_unknowns = PICK(0, 1);
        tg_node *a = scattered_operand(t, dtype, TG_SHAPE(batch, rows, taps, run));
        tg_node *b = scattered_operand(t, dtype, TG_SHAPE(batch, taps, run, columns));
        tg_build_output(t->graph, tg_build_einsum(t->graph, "nrtd,ntdc->nrc", a, b));
        static const trial_unknowns unknowns[] = {{150, 2, 9}, {0, 2, 1}, {1, 0, 3}, {3, 1, 0}};
        for (int i = 0; i < TG_COUNT_OF(unknowns); i++) {
            trial_compare(t, unknowns[i]);
        }
        trial_end(t);
    }
}

TEST(a_sum_over_batches_deepens_the_product) {
    trial *t = trial_begin(arena, "shared operand");
    tg_node *each = tg_build_matmul(t->graph, trial_input(t, TG_SHAPE(3, 5, 20, 17)),
                                    trial_input(t, TG_SHAPE(3, 5, 20, 33)), true, false);
    tg_build_output(t->graph, tg_build_reduce(t->graph, TG_ADD, each, 1, false));
    trial_compare(t, (trial_unknowns){0});
    CHECK_EQUAL(t->steps, 1);
    trial_end(t);
}

TEST(an_update_is_the_epilogue_of_its_gradient) {
    trial *t = trial_begin(arena, "two moments and a step");
    tg_node *gradient = weight_gradient(t, TG_F32, 200, 30, 48);
    tg_node *first = trial_input(t, TG_SHAPE(30, 48));
    tg_node *second = trial_input(t, TG_SHAPE(30, 48));
    tg_node *deltas[] = {tg_build_binary(t->graph, TG_SUB, gradient, first),
                         tg_build_binary(t->graph, TG_SUB, times(t, gradient, gradient), second)};
    tg_build_output(t->graph, deltas[0]);
    tg_build_output(t->graph, deltas[1]);
    tg_build_output(t->graph, times(t, plus(t, first, deltas[0]), plus(t, second, deltas[1])));
    trial_compare(t, (trial_unknowns){0});
    CHECK_EQUAL(t->steps, 1);
    trial_end(t);
}

TEST(sums_of_one_gradient_share_a_pass) {
    trial *t = trial_begin(arena, "gradients of a scale and a shift");
    tg_node *x = trial_input(t, TG_SHAPE(4, 32, 32, 40));
    tg_node *dy = trial_input(t, TG_SHAPE(4, 32, 32, 40));
    tg_build_output(t->graph, tg_build_reduce(t->graph, TG_ADD, dy, 7, false));
    tg_build_output(t->graph, tg_build_reduce(t->graph, TG_ADD, times(t, dy, x), 7, false));
    trial_compare(t, (trial_unknowns){0});
    CHECK_EQUAL(t->steps, 3); // Both in parts, and then each one's total.
    trial_end(t);
}

TEST(a_norm_keeps_its_statistics_and_not_its_differences) {
    trial *t = trial_begin(arena, "layer norm and a later use");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 48));
    tg_node *centered = tg_build_binary(graph, TG_SUB, x, tg_build_mean(graph, x, 2, true));
    tg_node *variance = tg_build_mean(graph, times(t, centered, centered), 2, true);
    tg_node *scale = tg_build_unary(graph, TG_RSQRT, variance);
    tg_node *y = tg_build_matmul(graph, times(t, centered, scale),
                                 trial_weight(t, TG_SHAPE(48, 48)), false, false);
    tg_build_output(graph, times(t, times(t, y, scale), centered));
    for (int rows = 0; rows < 20; rows += 19) {
        trial_compare(t, (trial_unknowns){.a = rows});
    }
    CHECK_EQUAL(t->steps, 2);
    trial_end(t);
}

typedef struct layer {
    int batch;
    int height;
    int width;
    int inputs;
    int outputs;
    bool is_padded;
} layer;

// A convolution with an epilogue, and both of its gradients.
static trial *begin_layer(tg_arena *arena, layer l) {
    trial *t = trial_begin(arena, "%d of %dx%d, %d to %d channels%s", l.batch, l.height, l.width,
                           l.inputs, l.outputs, l.is_padded ? ", padded" : "");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(l.batch, l.height, l.width, l.inputs));
    tg_node *filter = trial_input(t, TG_SHAPE(3, 3, l.inputs, l.outputs));
    tg_window window = {.rank = 2};
    for (int i = 0; i < 2; i++) {
        window.axes[i] = (tg_window_axis){.taps = trial_size(t, 3), .stride = 1, .dilation = 1};
        tg_build_fit_windows(graph, &window.axes[i], x->shape.at[i + 1], l.is_padded, l.is_padded);
    }
    tg_node *y = plus(t, tg_build_convolution(graph, x, filter, &window),
                      trial_input(t, TG_SHAPE(l.outputs)));
    y = tg_build_with_number(graph, TG_MAX, y, 0);
    tg_build_output(graph, y);
    tg_build_output(graph, tg_build_filter_gradient(graph, x, y, &window, x->shape.at[3]));
    tg_build_output(graph, tg_build_transposed_convolution(graph, y, filter, &window, &x->shape));
    return t;
}

// Groups multiply directly.
static void check_winograd(const trial *t) {
    const tg_device *device = test_device();
    bool has_groups = device && tg_target_has_groups(&device->target);
    CHECK_EQUAL(trial_count(t, "winograd"), has_groups ? 0 : 2);
    CHECK_EQUAL(trial_count(t, "winograd_gradient"), has_groups ? 0 : 1);
}

TEST(winograd_on_whole_and_ragged_tiles) {
    for (int round = 0; round < (test_is_full() ? 24 : 1); round++) {
        layer l = {PICK(6, 7),       PICK(12, 14, 17), PICK(12, 16, 21),
                   PICK(16, 32, 48), PICK(16, 48, 80), PICK(0, 1)};
        trial *t = begin_layer(arena, l);
        trial_compare(t, (trial_unknowns){0});
        check_winograd(t);
        trial_end(t);
    }
}

TEST(winograd_on_any_batch) {
    trial *t = begin_layer(arena, (layer){UNKNOWN_A, 8, 4, 16, 16, true});
    static const int batches[] = {0, 1, 13, 530};
    for (int i = 0; i < TG_COUNT_OF(batches) - !test_is_full(); i++) {
        trial_compare(t, (trial_unknowns){.a = batches[i]});
    }
    check_winograd(t);
    trial_end(t);
}

TEST(winograd_can_be_turned_off) {
    trial *t = begin_layer(arena, (layer){3, 16, 16, 16, 16, true});
    t->graph->options.disabled_patterns = 1U << TG_PATTERN_WINOGRAD;
    trial_compare(t, (trial_unknowns){0});
    CHECK_EQUAL(trial_count(t, "winograd") + trial_count(t, "winograd_gradient"), 0);
    trial_end(t);
}
