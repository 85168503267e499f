// Channels-first networks, against the reference and against their channels-last twins.
#include "graph/passes.h"
#include "graph/window.h"
#include "support/trial.h"

// Builds the same network in either format, the way that an importer does.
typedef struct network {
    trial *trial;
    tg_graph *graph;
    bool is_first;
    int channel_axis;
    int height_axis;
} network;

static tg_node *enter(const network *net, tg_node *x) {
    return tg_build_move_axis(net->graph, x, net->channel_axis, 3);
}

static tg_node *leave(const network *net, tg_node *image) {
    tg_build_mark_image(net->graph, image, 1);
    return tg_build_move_axis(net->graph, image, 3, net->channel_axis);
}

static tg_window window_of(const network *net, const tg_node *image, int taps, int stride) {
    tg_window window = {.rank = 2};
    for (int i = 0; i < 2; i++) {
        window.axes[i] =
            (tg_window_axis){.taps = trial_size(net->trial, taps), .stride = stride, .dilation = 1};
        tg_build_center_windows(net->graph, &window.axes[i], image->shape.at[i + 1]);
    }
    return window;
}

static tg_node *convolve(const network *net, tg_node *x, int taps, int outputs) {
    tg_node *image = enter(net, x);
    tg_window window = window_of(net, image, taps, 1);
    tg_shape filter = TG_SHAPE(taps, taps, tg_size_estimate(image->shape.at[3]), outputs);
    return leave(
        net, tg_build_convolution(net->graph, image, trial_weight(net->trial, filter), &window));
}

static tg_node *with_channels(const network *net, tg_math math, tg_node *x) {
    int64_t count = tg_size_estimate(x->shape.at[net->channel_axis]);
    tg_shape shape = net->is_first ? TG_SHAPE(count, 1, 1) : TG_SHAPE(count);
    return tg_build_binary(net->graph, math, x, trial_weight(net->trial, shape));
}

static tg_node *relu(const network *net, tg_node *x) {
    return tg_build_with_number(net->graph, TG_MAX, x, 0);
}

static tg_node *normalized_layer(const network *net, tg_node *x, int taps, int outputs) {
    tg_node *y = convolve(net, x, taps, outputs);
    return relu(net, with_channels(net, TG_ADD, with_channels(net, TG_MUL, y)));
}

static tg_node *pool_globally(const network *net, tg_node *x, bool keeps_axes) {
    return tg_build_mean(net->graph, x, tg_axis_range(net->height_axis, 2), keeps_axes);
}

static tg_node *build_residual(const network *net, tg_node *x) {
    tg_graph *graph = net->graph;
    x = normalized_layer(net, x, 3, 16);
    tg_node *sum = tg_build_binary(graph, TG_ADD, normalized_layer(net, x, 1, 16), x);
    tg_node *gate =
        tg_build_unary(graph, TG_LOGISTIC, convolve(net, pool_globally(net, sum, true), 1, 16));
    tg_node *gated = tg_build_binary(graph, TG_MUL, gate, sum);
    return pool_globally(net, normalized_layer(net, gated, 3, 8), false);
}

static tg_node *normalize_groups(const network *net, tg_node *x) {
    tg_graph *graph = net->graph;
    int axis = net->channel_axis;
    tg_node *groups = tg_build_split_axis(graph, x, axis, trial_size(net->trial, 2), NULL);
    tg_node *means = tg_build_mean(graph, groups, tg_axis_range(1, 4) & ~(1U << axis), true);
    return tg_build_merge_axes(graph, tg_build_binary(graph, TG_SUB, groups, means), axis);
}

static tg_node *build_moves(const network *net, tg_node *x) {
    tg_graph *graph = net->graph;
    tg_size one = trial_size(net->trial, 1);
    tg_node *a = normalized_layer(net, x, 3, 16);
    tg_node *b = tg_build_slice(graph, a, net->channel_axis, one, trial_size(net->trial, 4), 2);
    x = tg_build_concat(graph, (tg_node *[]){a, relu(net, b)}, 2, net->channel_axis);
    x = tg_build_pad(graph, x, net->height_axis, one, one, tg_build_number(graph, TG_F32, 0));
    tg_node *rows = tg_build_constant(graph, TG_I32, 1, (int64_t[]){5}, (int32_t[]){0, 3, 3, 7, 1});
    x = tg_build_gather_clamped(graph, normalize_groups(net, x), rows, net->height_axis, 0);
    x = tg_build_scan(graph, TG_ADD, x, net->height_axis + 1);
    x = tg_build_softmax(graph, enter(net, convolve(net, x, 1, 16)));
    x = tg_build_move_axis(graph, x, 3, net->channel_axis);
    return pool_globally(net, tg_build_binary(graph, TG_MUL, x, x), false);
}

// A convolution, a centring over the batch, a ReLU and a pooling, and then the way back.
static tg_node *build_training(const network *net, tg_node *x) {
    tg_graph *graph = net->graph;
    uint32_t others = tg_axis_range(0, 4) & ~(1U << net->channel_axis);
    tg_node *y = convolve(net, x, 3, 16);
    tg_node *active =
        relu(net, tg_build_binary(graph, TG_SUB, y, tg_build_mean(graph, y, others, true)));
    tg_window pooling = window_of(net, enter(net, active), 2, 2);
    tg_node *pooled = leave(net, tg_build_average_pool(graph, enter(net, active), &pooling));

    tg_node *filter = trial_input(net->trial, TG_SHAPE(3, 3, 16, 16));
    tg_window window = window_of(net, enter(net, pooled), 3, 1);
    tg_node *gradient = enter(net, with_channels(net, TG_MUL, pooled));
    gradient = tg_build_transposed_convolution(graph, gradient, filter, &window, &gradient->shape);
    gradient = leave(
        net, tg_build_average_pool_gradient(graph, gradient, &pooling, &enter(net, active)->shape));
    gradient = tg_build_binary(graph, TG_MUL, gradient, active);
    tg_build_output(graph, tg_build_reduce(graph, TG_ADD, gradient, others, false));
    window = window_of(net, enter(net, x), 3, 1);
    return tg_build_filter_gradient(graph, enter(net, x), enter(net, gradient), &window,
                                    enter(net, x)->shape.at[3]);
}

typedef tg_node *network_builder(const network *net, tg_node *x);

static int count_steps(tg_arena *arena, network_builder *build, bool is_first, int64_t batch) {
    trial *t = trial_begin(arena, "channels %s", is_first ? "first" : "last");
    network net = {t, t->graph, is_first, is_first ? 1 : 3, is_first ? 2 : 1};
    tg_node *x = trial_input(t, is_first ? TG_SHAPE(batch, 3, 6, 7) : TG_SHAPE(batch, 6, 7, 3));
    tg_build_output(t->graph, build(&net, x));
    trial_compare(t, (trial_unknowns){.a = 2});
    int steps = t->steps;
    trial_end(t);
    return steps;
}

// The input is transposed as it is padded, so not even that takes a kernel.
static void check_twins(tg_arena *arena, network_builder *build) {
    int64_t batch = PICK(1, 3, UNKNOWN_A);
    CHECK_EQUAL(count_steps(arena, build, true, batch), count_steps(arena, build, false, batch));
}

TEST(a_residual_network_takes_the_steps_of_its_twin) {
    check_twins(arena, build_residual);
}

TEST(moves_and_reductions_take_the_steps_of_their_twins) {
    check_twins(arena, build_moves);
}

TEST(gradients_take_the_steps_of_their_twins) {
    check_twins(arena, build_training);
}

static tg_node *build_unpadded(const network *net, tg_node *x) {
    return normalized_layer(net, x, 1, 16);
}

TEST(each_edge_takes_one_transpose) {
    CHECK_EQUAL(count_steps(arena, build_unpadded, false, 2), 1);
    CHECK_EQUAL(count_steps(arena, build_unpadded, true, 2), 3);
}

TEST(other_transposes_stay_as_they_are) {
    trial *t = trial_begin(arena, "a transposed product");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(2, 5, 6, 7));
    x = tg_build_matmul(graph, x, trial_weight(t, TG_SHAPE(7, 8)), false, false);
    tg_node *result = tg_build_unary(graph, TG_TANH, tg_build_move_axis(graph, x, 3, 1));
    tg_build_output(graph, result);
    trial_compare(t, (trial_unknowns){0});
    tg_pass_choose_layouts(graph);
    CHECK(graph->outputs.items[0] == result);
    trial_end(t);
}

static int below(int count) {
    return (int)test_random_between(0, count - 1);
}

static tg_node *gather_at_random(trial *t, tg_node *x, int axis) {
    tg_shape shape = {.rank = below(3), .extents = {3, 2}};
    tg_node *indices = trial_add(t, (trial_input_spec){TG_I32, shape, .highest = 3});
    return tg_build_gather_clamped(t->graph, x, indices, axis, 0);
}

static tg_node *apply_at_random(trial *t, tg_node *x) {
    tg_graph *graph = t->graph;
    int rank = x->shape.rank;
    int axis = below(rank);
    bool is_even = tg_size_is(tg_size_mod(x->shape.at[axis], trial_size(t, 2)), 0);
    switch (below(10)) {
    case 0:
        return tg_build_reduce(graph, TG_MAX, x, 1U << axis | 1U << below(rank),
                               rank < 4 || below(2));
    case 1:
        return tg_build_concat(graph, (tg_node *[]){tg_build_unary(graph, TG_TANH, x), x}, 2, axis);
    case 2:
        return rank > 1 && rank < 5 ? gather_at_random(t, x, axis) : x;
    case 3:
        return axis < rank - 1 ? tg_build_merge_axes(graph, x, axis) : x;
    case 4:
        return is_even ? tg_build_split_axis(graph, x, axis, trial_size(t, 2), NULL) : x;
    case 5:
        return tg_build_scan(graph, TG_MIN, x, axis);
    case 6:
        return tg_build_softmax(graph, x);
    case 7:
        return tg_build_binary(graph, TG_SUB, tg_build_reverse(graph, x, axis), x);
    case 8:
        return tg_build_binary(graph, TG_SUB, tg_build_mean(graph, x, 1U << axis, true), x);
    default:
        return tg_build_move_axis(graph, x, axis, below(rank));
    }
}

TEST(any_ops_on_a_transposed_image_keep_their_values) {
    for (int i = 0; i < (test_is_full() ? 200 : 10); i++) {
        trial *t = trial_begin(arena, "chain %d", i);
        tg_node *x = trial_input(t, TG_SHAPE(PICK(1, 2, UNKNOWN_A), PICK(1, 3), 2, PICK(4, 6)));
        tg_build_mark_image(t->graph, x, 1);
        x = tg_build_move_axis(t->graph, x, 3, below(3));
        for (int step = 0; step < 6; step++) {
            x = apply_at_random(t, x);
        }
        tg_build_output(t->graph, x);
        trial_compare(t, (trial_unknowns){.a = 3});
        trial_compare(t, (trial_unknowns){.a = 0});
        trial_end(t);
    }
}
