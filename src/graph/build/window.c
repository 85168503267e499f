// Where windows lie in an image: the view that slides them, and the way back from a position to the
// windows that hold it.
#include "graph/build/window.h"

// A known number of candidates up to this is faster than an unknown one that may be less.
enum {
    FEW_CANDIDATES = 3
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

void tg_build_require_image(tg_graph *graph, const tg_node *x, const tg_window *window) {
    if (x->shape.rank != window->rank + 2) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "an image or a filter must have %d axes",
                      window->rank + 2);
    }
}

void tg_build_require_windows(tg_graph *graph, const tg_node *y, const tg_window *window,
                              tg_size batch) {
    tg_build_require_image(graph, y, window);
    tg_build_require_equal(graph, y->shape.at[0], batch,
                           "the gradient has a batch of {} and the image of {}");
    for (int i = 0; i < window->rank; i++) {
        tg_build_require_equal(graph, y->shape.at[i + 1], window->axes[i].count,
                               "the gradient has {} positions for {} windows");
    }
}

tg_node *tg_build_slide(tg_graph *graph, tg_node *x, const tg_window *window, tg_scalar padding) {
    tg_build_require_image(graph, x, window);
    tg_node *value = tg_build_scalar(graph, x->dtype, padding);
    for (int i = window->rank - 1; i >= 0; i--) {
        x = tg_build_pad(graph, x, i + 1, window->axes[i].before, window->axes[i].after, value);
    }
    x = tg_build_along_channels(graph, x);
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

tg_node *tg_build_across_taps(tg_graph *graph, tg_node *x, const tg_window *window) {
    for (int i = 0; i < window->rank; i++) {
        x = tg_build_insert_axis(graph, x, window->rank + 1);
    }
    return x;
}

tg_node *tg_build_next_digit(tg_graph *graph, tg_node *number, tg_size base, tg_node *digit) {
    number = tg_build_binary(graph, TG_MUL, number, tg_build_size(graph, number->dtype, base));
    return tg_build_binary(graph, TG_ADD, number, digit);
}

// Where the windows that may hold `position` would start. Without dilation they are the last that
// starts by then and a few before it. With it, there is one for each tap.
static tg_node *candidate_starts(tg_graph *graph, const tg_window_axis *axis, tg_node *position,
                                 int candidate_axis) {
    tg_size stride = tg_size_constant(graph->sizes, axis->stride);
    tg_size count = axis->taps;
    int64_t step = axis->dilation;
    if (axis->dilation == 1) {
        tg_node *past = tg_build_with_number(graph, TG_REM, position, (double)axis->stride);
        tg_size last = tg_size_mul(tg_size_plus(axis->count, -1), stride);
        position = tg_build_binary(graph, TG_MIN, tg_build_binary(graph, TG_SUB, position, past),
                                   tg_build_size(graph, TG_I64, last));
        count = tg_size_ceil_div(axis->taps, stride);
        if (tg_size_is_constant(axis->count, NULL) || tg_size_estimate(count) > FEW_CANDIDATES) {
            count = tg_size_min(count, axis->count);
        }
        step = axis->stride;
    }
    tg_node *candidates = tg_build_iota(graph, position->shape.rank, candidate_axis, count);
    return tg_build_binary(graph, TG_SUB, position,
                           tg_build_with_number(graph, TG_MUL, candidates, (double)step));
}

static tg_node *and_below(tg_graph *graph, tg_node *condition, tg_node *x, tg_size limit) {
    tg_node *is_below = tg_build_binary(graph, TG_LT, x, tg_build_size(graph, x->dtype, limit));
    return tg_build_binary(graph, TG_AND, condition, is_below);
}

tg_holders tg_build_holders(tg_graph *graph, const tg_window *window, const tg_extents *image) {
    tg_node *zero = tg_build_number(graph, TG_I64, 0);
    tg_holders holders = {zero, zero, tg_build_number(graph, TG_BOOL, 1)};
    for (int i = 0; i < window->rank; i++) {
        const tg_window_axis *axis = &window->axes[i];
        tg_node *position = tg_build_binary(
            graph, TG_ADD, tg_build_iota(graph, 2 * window->rank, i, image->at[i + 1]),
            tg_build_size(graph, TG_I64, axis->before));
        tg_node *start = candidate_starts(graph, axis, position, window->rank + i);
        tg_node *tap = tg_build_with_number(
            graph, TG_DIV, tg_build_binary(graph, TG_SUB, position, start), (double)axis->dilation);
        tg_node *number = tg_build_with_number(
            graph, TG_DIV, tg_build_binary(graph, TG_MAX, start, zero), (double)axis->stride);
        tg_node *starts_there = tg_build_binary(
            graph, TG_EQ, start, tg_build_with_number(graph, TG_MUL, number, (double)axis->stride));
        tg_node *holds = tg_build_binary(graph, TG_AND, holders.holds, starts_there);
        holders.holds =
            and_below(graph, and_below(graph, holds, tap, axis->taps), number, axis->count);
        holders.window = tg_build_next_digit(graph, holders.window, axis->count, number);
        holders.tap = tg_build_next_digit(graph, holders.tap, axis->taps, tap);
    }
    return holders;
}

tg_node *tg_build_fetch(tg_graph *graph, tg_node *y, tg_node *numbers) {
    int last = y->shape.rank - 1;
    tg_extents shape = tg_build_shape(graph, y);
    tg_extents flat = {
        3, {shape.at[0], tg_size_product(graph->sizes, shape.at + 1, last - 1), shape.at[last]}};
    return tg_build_gather_clamped(graph, tg_build_reshape(graph, y, &flat), numbers, 1, 0);
}

tg_node *tg_build_sum_held(tg_graph *graph, tg_node *terms, tg_node *is_held,
                           const tg_window *window) {
    terms = tg_build_select(graph, is_held, terms, tg_build_number(graph, terms->dtype, 0));
    return tg_build_reduce(graph, TG_ADD, terms, tg_window_tap_axes(window), false);
}

tg_node *tg_build_add_windows(tg_graph *graph, tg_node *taps, const tg_window *window,
                              const tg_extents *image) {
    tg_holders holders = tg_build_holders(graph, window, image);
    tg_size count = tg_window_tap_count(graph, window);
    tg_node *numbers = tg_build_next_digit(graph, holders.window, count, holders.tap);
    return tg_build_sum_held(graph, tg_build_fetch(graph, taps, numbers),
                             tg_build_for_all_channels(graph, holders.holds), window);
}

tg_size tg_window_tap_count(tg_graph *graph, const tg_window *window) {
    tg_size count = tg_size_constant(graph->sizes, 1);
    for (int i = 0; i < window->rank; i++) {
        count = tg_size_mul(count, window->axes[i].taps);
    }
    return count;
}
