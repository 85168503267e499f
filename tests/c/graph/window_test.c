// Convolutions and pooling, against the reference.
#include "graph/window.h"
#include "support/trial.h"

typedef enum layer_kind {
    CONVOLUTION,
    DEPTHWISE,
    TRANSPOSED,
    MAX_POOL,
    AVERAGE_POOL,
    FILTER_GRADIENT,
    POOL_GRADIENTS,
} layer_kind;

typedef struct layer {
    layer_kind kind;
    int rank;
    int taps[TG_MAX_WINDOW_RANK];
    int stride;
    int dilation;
    bool is_padded;
    int groups;
    int outputs; // Of each group, or of each channel if it is depthwise.
    bool has_plain_filter;
} layer;

static tg_window window_of(trial *t, const layer *l, const tg_node *x) {
    tg_window window = {.rank = l->rank};
    for (int i = 0; i < l->rank; i++) {
        window.axes[i] = (tg_window_axis){
            .taps = trial_size(t, l->taps[i]), .stride = l->stride, .dilation = l->dilation};
        if (l->is_padded) {
            tg_build_center_windows(t->graph, &window.axes[i], x->shape.at[i + 1]);
        } else {
            tg_build_fit_windows(t->graph, &window.axes[i], x->shape.at[i + 1], 0, 0);
        }
    }
    return window;
}

static tg_node *filter_of(trial *t, const layer *l, int64_t inputs, int64_t outputs) {
    tg_shape shape = {.rank = l->rank + 2};
    for (int i = 0; i < l->rank; i++) {
        shape.extents[i] = l->taps[i];
    }
    shape.extents[l->rank] = inputs;
    shape.extents[l->rank + 1] = outputs;
    return l->has_plain_filter ? trial_input(t, shape) : trial_weight(t, shape);
}

static tg_node *apply(trial *t, const layer *l, tg_node *x) {
    tg_graph *graph = t->graph;
    tg_window window = window_of(t, l, x);
    int64_t channels = tg_size_estimate(x->shape.at[l->rank + 1]);
    if (l->kind == MAX_POOL || l->kind == AVERAGE_POOL) {
        return (l->kind == MAX_POOL ? tg_build_max_pool : tg_build_average_pool)(graph, x, &window);
    }
    if (l->kind == POOL_GRADIENTS) {
        tg_node *y = tg_build_max_pool(graph, x, &window);
        tg_build_output(graph, tg_build_average_pool_gradient(graph, y, &window, &x->shape));
        return tg_build_max_pool_gradient(graph, x, y, &window);
    }
    if (l->kind == DEPTHWISE) {
        return tg_build_depthwise_convolution(graph, x, filter_of(t, l, channels, l->outputs),
                                              &window);
    }
    tg_node *filter = filter_of(t, l, channels / l->groups, (int64_t)l->outputs * l->groups);
    tg_node *y = tg_build_convolution(graph, x, filter, &window);
    if (l->kind == FILTER_GRADIENT) {
        return tg_build_filter_gradient(graph, x, y, &window, filter->shape.at[l->rank]);
    }
    return l->kind == TRANSPOSED
               ? tg_build_transposed_convolution(graph, y, filter, &window, &x->shape)
               : y;
}

static layer random_layer(layer_kind kind) {
    bool pools = kind == MAX_POOL || kind == AVERAGE_POOL || kind == POOL_GRADIENTS;
    layer l = {.kind = kind, .rank = PICK(1, 2, 2, 2, 2, 3), .stride = PICK(1, 1, 1, 2, 2, 3)};
    l.dilation = pools ? 1 : PICK(1, 1, 1, 2);
    l.is_padded = PICK(0, 1, 1);
    l.groups = pools || kind == DEPTHWISE ? 1 : PICK(1, 1, 1, 2, 3);
    l.outputs = kind == DEPTHWISE ? PICK(1, 1, 1, 2) : PICK(1, 3, 8, 16, 21, 32, 50);
    l.has_plain_filter = PICK(0, 0, 0, 1);
    int taps = l.rank == 3 ? PICK(1, 2, 3) : PICK(1, 2, 3, 3, 3, 5);
    for (int i = 0; i < l.rank; i++) {
        l.taps[i] = PICK(taps, taps, taps, 1);
    }
    return l;
}

static void try_random_layer(tg_arena *arena, layer_kind kind) {
    layer l = random_layer(kind);
    int64_t least = l.is_padded ? 1 : 4L * l.dilation + 1;
    int64_t most = least + (l.rank == 3 ? 4 : 14);
    bool has_unknown_positions = PICK(0, 0, 1);
    tg_shape shape = {l.rank + 2, {PICK(1, 2, UNKNOWN_A)}};
    for (int i = 1; i <= l.rank; i++) {
        shape.extents[i] =
            has_unknown_positions ? PICK(UNKNOWN_B, UNKNOWN_C) : test_random_between(least, most);
    }
    int channels = l.groups * (l.rank == 3 ? PICK(1, 5) : PICK(1, 3, 4, 8, 16, 19, 40));
    shape.extents[l.rank + 1] = channels;

    trial *t = trial_begin(
        arena,
        "layer kind %d on %s: taps %d %d %d, stride %d, dilation %d, padded %d, %d groups of %d",
        kind, trial_shape_text(arena, shape), l.taps[0], l.taps[1], l.taps[2], l.stride, l.dilation,
        l.is_padded, l.groups, l.outputs);
    tg_build_output(t->graph, apply(t, &l, trial_input(t, shape)));
    for (int batch = 0; batch < 3; batch++) {
        int64_t extent = test_random_between(least, most);
        trial_compare(t, (trial_unknowns){batch, extent, batch == 1 ? least : most});
    }
    trial_end(t);
}

static void sweep(tg_arena *arena, layer_kind kind, int cases) {
    for (int i = 0; i < cases * (test_is_full() ? 10 : 1); i++) {
        try_random_layer(arena, kind);
    }
}

TEST(convolutions) {
    sweep(arena, CONVOLUTION, 10);
}

TEST(depthwise_convolutions) {
    sweep(arena, DEPTHWISE, 4);
}

TEST(filter_gradients) {
    sweep(arena, FILTER_GRADIENT, 4);
}

TEST(pool_gradients) {
    sweep(arena, POOL_GRADIENTS, 4);
}

TEST(transposed_convolutions) {
    sweep(arena, TRANSPOSED, 1);
}

TEST(pooling) {
    sweep(arena, MAX_POOL, 2);
    sweep(arena, AVERAGE_POOL, 2);
}

// Rows that tiles fill and do not, with taps that are all unrolled and that are not.
TEST(windows_that_overlap_along_a_known_row) {
    static const layer_kind kinds[] = {DEPTHWISE, MAX_POOL, DEPTHWISE, AVERAGE_POOL};
    for (int i = 0; i < (test_is_full() ? 60 : 2); i++) {
        layer l = {kinds[i % 4], 2, {PICK(1, 3, 5), PICK(3, 4, 7)}, PICK(1, 2), 1, PICK(0, 1), 1, 1,
                   false};
        tg_shape shape = TG_SHAPE(PICK(2, UNKNOWN_A), PICK(5, 8), PICK(9, 16, 23), PICK(3, 32, 41));
        trial *t = trial_begin(arena, "kind %d on %s: taps %d %d, stride %d, padded %d", l.kind,
                               trial_shape_text(arena, shape), l.taps[0], l.taps[1], l.stride,
                               l.is_padded);
        tg_build_output(t->graph, apply(t, &l, trial_input(t, shape)));
        trial_compare(t, (trial_unknowns){.a = 3});
        trial_end(t);
    }
}

TEST(wide_convolutions_of_three_by_three) {
    for (int i = 0; i < (test_is_full() ? 12 : 1); i++) {
        layer l = {CONVOLUTION, 2, {3, 3}, 1, 1, PICK(1, 1, 0), 1, PICK(32, 64, 80), false};
        tg_shape shape =
            TG_SHAPE(PICK(1, UNKNOWN_A), PICK(7, 14, 23), PICK(7, 14, 18), PICK(32, 64, 130));
        trial *t = trial_begin(arena, "%s to %d channels, padded %d",
                               trial_shape_text(arena, shape), l.outputs, l.is_padded);
        tg_build_output(t->graph, apply(t, &l, trial_input(t, shape)));
        trial_compare(t, (trial_unknowns){.a = 2});
        trial_end(t);
    }
}

static tg_node *normalize_and_clip(trial *t, tg_node *x) {
    tg_graph *graph = t->graph;
    tg_shape shape = TG_SHAPE(tg_size_estimate(x->shape.at[3]));
    tg_node *variance = trial_add(t, (trial_input_spec){TG_F32, shape, true, 0.5, 2, false});
    tg_node *scale = tg_build_unary(graph, TG_RSQRT, variance);
    scale = tg_build_binary(graph, TG_MUL, scale, trial_weight(t, shape));
    tg_node *mean = tg_build_binary(graph, TG_MUL, trial_weight(t, shape), scale);
    tg_node *shift = tg_build_binary(graph, TG_SUB, trial_weight(t, shape), mean);
    x = tg_build_binary(graph, TG_ADD, tg_build_binary(graph, TG_MUL, x, scale), shift);
    return tg_build_with_number(graph, TG_MIN, tg_build_with_number(graph, TG_MAX, x, 0), 6);
}

TEST(batch_norm_and_activation_join_the_convolution) {
    for (layer_kind kind = CONVOLUTION; kind <= DEPTHWISE; kind++) {
        layer l = {kind, 2, {3, 3}, 2, 1, false, 1, kind == DEPTHWISE ? 1 : 24, false};
        trial *t = trial_begin(arena, "normalized layer of kind %d", kind);
        tg_node *x = trial_input(t, TG_SHAPE(2, 13, 12, 20));
        trial_finish(t, normalize_and_clip(t, apply(t, &l, x)));
        CHECK_EQUAL(t->steps, 1);
    }
}

TEST(a_small_network_serves_eight_threads) {
    const layer stem = {CONVOLUTION, 2, {3, 3}, 2, 1, true, 1, 12, false};
    const layer widen = {CONVOLUTION, 2, {1, 1}, 1, 1, false, 1, 20, false};
    const layer depthwise = {DEPTHWISE, 2, {3, 3}, 1, 1, true, 1, 1, false};
    const layer narrow = {CONVOLUTION, 2, {3, 3}, 1, 1, true, 1, 12, false};
    const layer pool = {MAX_POOL, 2, {3, 3}, 2, 1, true, 1, 1, false};
    trial *t = trial_begin(arena, "network");
    tg_graph *graph = t->graph;
    tg_node *x = apply(t, &stem, trial_input(t, TG_SHAPE(UNKNOWN_A, 21, 18, 3)));
    tg_node *y = normalize_and_clip(t, apply(t, &widen, x));
    y = apply(t, &narrow, normalize_and_clip(t, apply(t, &depthwise, y)));
    y = tg_build_binary(graph, TG_ADD, x, y);
    y = apply(t, &pool, tg_build_concat(graph, (tg_node *[]){x, y}, 2, 3));
    tg_build_output(graph, y);
    tg_build_output(graph, tg_build_mean(graph, y, 1 << 1 | 1 << 2, false));
    t->callers = 8;
    for (int batch = 0; batch < 4; batch++) {
        trial_compare(t, (trial_unknowns){.a = batch});
    }
    trial_end(t);
}
