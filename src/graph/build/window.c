// Convolutions and pooling, as products and reductions over a view of sliding windows.
#include <math.h>

#include "base/integer.h"
#include "graph/build/node.h"

// Each phase of a transposed convolution is a convolution of its own.
enum {
    MAX_PHASES = 64
};

static tg_size span_of(const tg_window_axis *axis) {
    return tg_size_plus(tg_size_times(tg_size_plus(axis->taps, -1), axis->dilation), 1);
}

void tg_build_fit_windows(tg_graph *graph, tg_window_axis *axis, tg_size extent, int64_t before,
                          int64_t after) {
    axis->before = tg_size_constant(graph->sizes, before);
    axis->after = tg_size_constant(graph->sizes, after);
    tg_size stride = tg_size_constant(graph->sizes, axis->stride);
    tg_size padded = tg_size_add(extent, tg_size_add(axis->before, axis->after));
    tg_size slack = tg_size_sub(padded, span_of(axis));

    // An image that is a little too small has no windows. One that is smaller still is an error.
    TG_REQUIRE(graph, tg_size_less(tg_size_times(stride, -2), slack),
               "a window of {} does not fit an image of {}", span_of(axis), padded);
    axis->count =
        tg_size_max(tg_size_plus(tg_size_div(slack, stride), 1), tg_size_constant(graph->sizes, 0));
}

void tg_build_center_windows(tg_graph *graph, tg_window_axis *axis, tg_size extent) {
    axis->count = tg_size_ceil_div(extent, tg_size_constant(graph->sizes, axis->stride));
    tg_size last_start = tg_size_times(tg_size_plus(axis->count, -1), axis->stride);
    tg_size padding = tg_size_max(tg_size_sub(tg_size_add(last_start, span_of(axis)), extent),
                                  tg_size_constant(graph->sizes, 0));
    axis->before = tg_size_div(padding, tg_size_constant(graph->sizes, 2));
    axis->after = tg_size_ceil_div(padding, tg_size_constant(graph->sizes, 2));
}

static void require_image(tg_graph *graph, const tg_node *x, const tg_window *window) {
    if (x->shape.rank != window->rank + 2 || !tg_dtype_is(x->dtype, TG_KIND_FLOAT)) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT,
                      "an image or a filter must have %d axes of floats", window->rank + 2);
    }
}

// [batch, windows..., taps..., channels]
static tg_node *slide(tg_graph *graph, tg_node *x, const tg_window *window, double padding) {
    require_image(graph, x, window);
    tg_node *value = tg_build_number(graph, x->dtype, padding);
    for (int i = window->rank - 1; i >= 0; i--) {
        x = tg_build_pad(graph, x, i + 1, window->axes[i].before, window->axes[i].after, value);
    }
    tg_size one = tg_size_constant(graph->sizes, 1);
    tg_extents shape = {0};
    tg_view view = tg_build_begin_view(graph, x);
    tg_build_append_view_axis(graph, &shape, &view, x->shape.at[0], 0, one);
    for (int i = 0; i < window->rank; i++) {
        tg_build_append_view_axis(graph, &shape, &view, window->axes[i].count, i + 1,
                                  tg_size_times(one, window->axes[i].stride));
    }
    for (int i = 0; i < window->rank; i++) {
        tg_build_append_view_axis(graph, &shape, &view, window->axes[i].taps, i + 1,
                                  tg_size_times(one, window->axes[i].dilation));
    }
    int channels = window->rank + 1;
    tg_build_append_view_axis(graph, &shape, &view, x->shape.at[channels], channels, one);
    return tg_build_view(graph, x, &shape, &view);
}

static uint32_t tap_axis_set(const tg_window *window) {
    return ((1U << window->rank) - 1) << (window->rank + 1);
}

// Splits the last axis into groups, and puts those first.
static tg_node *groups_first(tg_graph *graph, tg_node *x, tg_size groups) {
    int last = x->shape.rank - 1;
    return tg_build_move_axis(graph, tg_build_split_axis(graph, x, last, groups, NULL), last, 0);
}

tg_node *tg_build_convolution(tg_graph *graph, tg_node *x, tg_node *filter,
                              const tg_window *window) {
    require_image(graph, x, window);
    require_image(graph, filter, window);
    int rank = window->rank;
    tg_size zero = tg_size_constant(graph->sizes, 0);
    tg_size channels = tg_build_resolve(graph, x->shape.at[rank + 1]);
    tg_size depth = tg_build_resolve(graph, filter->shape.at[rank]);
    tg_size groups = tg_size_div(channels, depth);
    TG_REQUIRE(graph,
               tg_size_min(tg_size_less(zero, tg_size_min(channels, depth)),
                           tg_size_equal(tg_size_mod(channels, depth), zero)),
               "the input's {} channels are no positive multiple of the filter's {}", channels,
               depth);
    if (tg_size_is(groups, 1)) {
        return tg_build_dot(graph, slide(graph, x, window, 0), filter, 0, rank + 1);
    }
    if (tg_size_is(depth, 1)) {
        filter =
            tg_build_split_axis(graph, tg_build_drop_axis(graph, filter, rank), rank, groups, NULL);
        return tg_build_depthwise_convolution(graph, x, filter, window);
    }
    tg_node *windows = groups_first(graph, slide(graph, x, window, 0), groups);
    tg_build_require_equal(graph, windows->shape.at[windows->shape.rank - 1], depth,
                           "a group has {} channels in the input and {} in the filter");
    tg_node *product =
        tg_build_dot(graph, windows, groups_first(graph, filter, groups), 1, rank + 1);
    return tg_build_merge_axes(graph, tg_build_move_axis(graph, product, 0, rank + 1), rank + 1);
}

tg_node *tg_build_depthwise_convolution(tg_graph *graph, tg_node *x, tg_node *filter,
                                        const tg_window *window) {
    require_image(graph, x, window);
    require_image(graph, filter, window);
    int last = window->rank + 1;
    tg_build_require_equal(graph, x->shape.at[last], filter->shape.at[last - 1],
                           "the input has {} channels and the filter {}");
    tg_node *windows = slide(graph, x, window, 0);
    bool multiplies = !tg_size_is(tg_build_resolve(graph, filter->shape.at[last]), 1);
    if (multiplies) {
        windows = tg_build_insert_axis(graph, windows, windows->shape.rank);
    } else {
        filter = tg_build_drop_axis(graph, filter, last);
    }
    tg_node *products = tg_build_binary(graph, TG_MUL, windows, filter);
    tg_node *sums = tg_build_reduce(graph, TG_ADD, products, tap_axis_set(window), false);
    return multiplies ? tg_build_merge_axes(graph, sums, last) : sums;
}

tg_node *tg_build_max_pool(tg_graph *graph, tg_node *x, const tg_window *window) {
    tg_node *taps = slide(graph, x, window, -INFINITY);
    tg_node *least = tg_build_number(graph, x->dtype, -INFINITY);
    taps = tg_build_select(graph, tg_build_binary(graph, TG_LT, least, taps), taps, least);
    return tg_build_reduce(graph, TG_MAX, taps, tap_axis_set(window), false);
}

// For each window along axis `i`, how many of its taps are in the image.
static tg_node *count_real_taps(tg_graph *graph, const tg_node *x, const tg_window *window, int i) {
    const tg_window_axis *axis = &window->axes[i];
    tg_node *taps = tg_build_size(graph, x->dtype, axis->taps);
    if (tg_size_is(axis->before, 0) && tg_size_is(axis->after, 0)) {
        return taps;
    }
    tg_node *start = tg_build_iota(graph, x->shape.rank, i + 1, axis->count);
    start = tg_build_with_number(graph, TG_MUL, tg_build_cast(graph, start, TG_I32),
                                 (double)axis->stride);
    start = tg_build_binary(graph, TG_SUB, start, tg_build_size(graph, TG_I32, axis->before));
    tg_node *end = tg_build_binary(graph, TG_ADD, start, tg_build_size(graph, TG_I32, axis->taps));
    end = tg_build_binary(graph, TG_MIN, end, tg_build_size(graph, TG_I32, x->shape.at[i + 1]));
    start = tg_build_with_number(graph, TG_MAX, start, 0);
    return tg_build_cast(graph, tg_build_binary(graph, TG_SUB, end, start), x->dtype);
}

tg_node *tg_build_average_pool(tg_graph *graph, tg_node *x, const tg_window *window) {
    tg_node *sums =
        tg_build_reduce(graph, TG_ADD, slide(graph, x, window, 0), tap_axis_set(window), false);
    tg_node *count = tg_build_number(graph, x->dtype, 1);
    for (int i = 0; i < window->rank; i++) {
        count = tg_build_binary(graph, TG_MUL, count_real_taps(graph, x, window, i), count);
    }
    return tg_build_binary(graph, TG_DIV, sums, count);
}

// A transposed convolution. Position `row * stride + phase` of the result takes tap t from position
// `row + (phase + shift - t) / stride` of x, for every t that makes the division exact.
typedef struct transposed_axis {
    int64_t taps;
    int64_t stride;
    int64_t shift;   // The forward convolution's leading padding, if that is known. Else 0.
    int64_t padding; // Put before x, for all phases alike.
    tg_size rows;
} transposed_axis;

// Gives [batch, rows..., channels], with an axis of phases after each of the rows from `axis` on.
static tg_node *convolve_phases(tg_graph *graph, tg_node *x, tg_node *filter,
                                const transposed_axis *axes, tg_window window, int axis) {
    if (axis == window.rank) {
        return tg_build_dot(graph, slide(graph, x, &window, 0), filter, 0, window.rank + 1);
    }
    const transposed_axis *along = &axes[axis];
    tg_size zero = tg_size_constant(graph->sizes, 0);
    tg_node *phases[MAX_PHASES];
    for (int phase = 0; phase < along->stride; phase++) {
        int64_t first_tap = (phase + along->shift) % along->stride;
        int64_t count = tg_ceil_div(tg_max(along->taps - first_tap, 0), along->stride);
        int64_t start = (phase + along->shift) / along->stride - (count - 1) + along->padding;
        tg_size taps = tg_size_plus(zero, count);
        tg_size last_tap = tg_size_plus(zero, first_tap + (count - 1) * along->stride);
        tg_node *phase_filter = tg_build_slice(graph, filter, axis, last_tap, taps, -along->stride);
        tg_node *phase_x = tg_build_slice(graph, x, axis + 1, tg_size_plus(zero, start),
                                          tg_size_plus(along->rows, tg_max(count - 1, 0)), 1);
        window.axes[axis] = (tg_window_axis){taps, 1, 1, zero, zero, along->rows};
        tg_node *result = convolve_phases(graph, phase_x, phase_filter, axes, window, axis + 1);
        phases[phase] = tg_build_insert_axis(graph, result, axis + 2);
    }
    return tg_build_concat(graph, phases, (int)along->stride, axis + 2);
}

// Also pads `x` for it.
static transposed_axis plan_phases(tg_graph *graph, tg_node **x, const tg_window_axis *forward,
                                   int axis, tg_size extent) {
    transposed_axis along = {.stride = forward->stride};
    if (!tg_size_is_constant(forward->taps, &along.taps) || forward->dilation != 1) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED,
                      "a transposed convolution with unknown or dilated taps");
    }
    tg_size count = tg_build_require_equal(graph, (*x)->shape.at[axis], forward->count,
                                           "the gradient has {} positions and the result {}");
    tg_size_is_constant(forward->before, &along.shift);
    tg_size positions = tg_size_add(extent, tg_size_plus(forward->before, -along.shift));
    along.rows = tg_size_ceil_div(positions, tg_size_constant(graph->sizes, along.stride));
    along.padding = tg_max(along.taps - 1 - along.shift, 0) / along.stride;
    tg_size reach = tg_size_plus(along.rows, tg_ceil_div(along.shift, along.stride));
    tg_size after = tg_size_max(tg_size_sub(reach, count), tg_size_constant(graph->sizes, 0));
    *x = tg_build_pad(graph, *x, axis, tg_size_constant(graph->sizes, along.padding), after,
                      tg_build_number(graph, (*x)->dtype, 0));
    return along;
}

tg_node *tg_build_transposed_convolution(tg_graph *graph, tg_node *x, tg_node *filter,
                                         const tg_window *window, const tg_extents *shape) {
    require_image(graph, x, window);
    require_image(graph, filter, window);
    int last = window->rank + 1;
    tg_build_require_equal(graph, x->shape.at[last], filter->shape.at[last],
                           "the gradient has {} channels and the filter {}");
    tg_extents whole = {.rank = last + 1};
    whole.at[0] = tg_build_require_equal(graph, x->shape.at[0], shape->at[0],
                                         "the gradient has a batch of {} and the result of {}");
    whole.at[last] = tg_build_require_equal(graph, shape->at[last], filter->shape.at[last - 1],
                                            "the result has {} channels and the filter {}");
    transposed_axis axes[TG_MAX_WINDOW_RANK] = {0};
    int64_t phase_count = 1;
    for (int i = 0; i < window->rank; i++) {
        phase_count *= tg_min(window->axes[i].stride, MAX_PHASES + 1);
        if (phase_count > MAX_PHASES) {
            tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "a transposed convolution's wide stride");
        }
        axes[i] = plan_phases(graph, &x, &window->axes[i], i + 1, shape->at[i + 1]);
        whole.at[i + 1] = tg_size_times(tg_build_resolve(graph, axes[i].rows), axes[i].stride);
    }
    filter = tg_build_move_axis(graph, filter, last, last - 1);
    tg_node *result =
        tg_build_reshape(graph, convolve_phases(graph, x, filter, axes, *window, 0), &whole);
    for (int i = 0; i < window->rank; i++) {
        tg_size start = tg_size_plus(window->axes[i].before, -axes[i].shift);
        result = tg_build_slice(graph, result, i + 1, start, shape->at[i + 1], 1);
    }
    return result;
}
