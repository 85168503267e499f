// Pooling, as reductions over a view of sliding windows, and its gradients.
#include "graph/build/window.h"

static tg_node *slide_for_maximum(tg_graph *graph, tg_node *x, const tg_window *window) {
    return tg_build_slide(graph, x, window, tg_math_identity(TG_MAX, x->dtype));
}

tg_node *tg_build_max_pool(tg_graph *graph, tg_node *x, const tg_window *window) {
    tg_node *taps = slide_for_maximum(graph, x, window);
    if (tg_dtype_is(x->dtype, TG_KIND_FLOAT)) {
        tg_node *least = tg_build_number(graph, x->dtype, -tg_dtype_greatest(x->dtype));
        taps = tg_build_select(graph, tg_build_binary(graph, TG_LT, least, taps), taps, least);
    }
    return tg_build_reduce(graph, TG_MAX, taps, tg_window_tap_axes(window), false);
}

// Where each window starts along axis `i` of an image. In the padding, that is negative.
static tg_node *window_starts(tg_graph *graph, const tg_window *window, int i) {
    const tg_window_axis *axis = &window->axes[i];
    tg_node *start = tg_build_iota(graph, window->rank + 2, i + 1, axis->count);
    start = tg_build_with_number(graph, TG_MUL, tg_build_cast(graph, start, TG_I32),
                                 (double)axis->stride);
    return tg_build_binary(graph, TG_SUB, start, tg_build_size(graph, TG_I32, axis->before));
}

// For each window, the number of its first tap that is in the image.
static tg_node *first_real_taps(tg_graph *graph, const tg_window *window) {
    tg_node *zero = tg_build_number(graph, TG_I32, 0);
    tg_node *number = zero;
    for (int i = 0; i < window->rank; i++) {
        tg_node *outside = tg_size_is(window->axes[i].before, 0)
                               ? zero
                               : tg_build_unary(graph, TG_NEG, window_starts(graph, window, i));
        number = tg_build_next_digit(graph, number, window->axes[i].taps,
                                     tg_build_binary(graph, TG_MAX, outside, zero));
    }
    return number;
}

static tg_node *number_taps(tg_graph *graph, const tg_window *window) {
    tg_node *number = tg_build_number(graph, TG_I32, 0);
    for (int i = 0; i < window->rank; i++) {
        tg_node *tap = tg_build_iota(graph, window->rank + 1, i, window->axes[i].taps);
        number = tg_build_next_digit(graph, number, window->axes[i].taps,
                                     tg_build_cast(graph, tap, TG_I32));
    }
    return number;
}

// For each window and channel, the number of the tap that gets the gradient.
static tg_node *find_winners(tg_graph *graph, tg_node *x, const tg_window *window) {
    tg_node *taps = slide_for_maximum(graph, x, window);
    tg_node *numbers = number_taps(graph, window);
    tg_node *first = first_real_taps(graph, window);
    tg_node *greatest = tg_build_across_taps(graph, tg_build_max_pool(graph, x, window), window);
    tg_node *is_first =
        tg_build_binary(graph, TG_EQ, numbers,
                        first->shape.rank > 0 ? tg_build_across_taps(graph, first, window) : first);
    tg_node *wins = tg_build_binary(
        graph, TG_OR, tg_build_binary(graph, TG_EQ, taps, greatest),
        tg_build_binary(graph, TG_AND, is_first, tg_build_binary(graph, TG_NE, taps, taps)));

    // Without a sign, -1 is last in the minimum. With one, it then gives way to the first tap.
    tg_node *none = tg_build_number(graph, TG_I32, -1);
    tg_node *entries = tg_build_cast(graph, tg_build_select(graph, wins, numbers, none), TG_U32);
    tg_node *winners = tg_build_reduce(graph, TG_MIN, entries, tg_window_tap_axes(window), false);
    return tg_build_binary(graph, TG_MAX, tg_build_cast(graph, winners, TG_I32), first);
}

static void require_pooled(tg_graph *graph, const tg_node *y, const tg_window *window,
                           const tg_extents *image) {
    int last = window->rank + 1;
    tg_build_require_windows(graph, y, window, image->at[0]);
    tg_build_require_equal(graph, y->shape.at[last], image->at[last],
                           "the gradient has {} channels and the image {}");
}

tg_node *tg_build_max_pool_gradient(tg_graph *graph, tg_node *x, tg_node *gradient,
                                    const tg_window *window) {
    tg_node *winners = find_winners(graph, x, window);
    require_pooled(graph, gradient, window, &x->shape);
    tg_holders holders = tg_build_holders(graph, window, &x->shape);
    tg_node *tap = tg_build_select(graph, holders.holds, tg_build_cast(graph, holders.tap, TG_I32),
                                   tg_build_number(graph, TG_I32, -1));
    tg_node *wins = tg_build_binary(graph, TG_EQ, tg_build_fetch(graph, winners, holders.window),
                                    tg_build_for_all_channels(graph, tap));
    return tg_build_sum_held(graph, tg_build_fetch(graph, gradient, holders.window), wins, window);
}

tg_node *tg_build_tied_pool_gradient(tg_graph *graph, tg_node *x, tg_node *pooled,
                                     tg_node *gradient, const tg_window *window, double tolerance) {
    tg_build_require_image(graph, x, window);
    require_pooled(graph, pooled, window, &x->shape);
    require_pooled(graph, gradient, window, &x->shape);
    tg_holders holders = tg_build_holders(graph, window, &x->shape);
    tg_node *gap = tg_build_binary(graph, TG_SUB, tg_build_across_taps(graph, x, window),
                                   tg_build_fetch(graph, pooled, holders.window));
    tg_node *ties =
        tg_build_with_number(graph, TG_LT, tg_build_unary(graph, TG_ABS, gap), tolerance);
    ties = tg_build_binary(graph, TG_AND, ties, tg_build_for_all_channels(graph, holders.holds));
    return tg_build_sum_held(graph, tg_build_fetch(graph, gradient, holders.window), ties, window);
}

// For each window along axis `i`, how many of its taps are among the image's `extent` positions.
static tg_node *count_real_taps(tg_graph *graph, const tg_window *window, int i, tg_size extent) {
    const tg_window_axis *axis = &window->axes[i];
    tg_node *taps = tg_build_size(graph, TG_I32, axis->taps);
    if (tg_size_is(axis->before, 0) && tg_size_is(axis->after, 0)) {
        return taps;
    }
    tg_node *start = window_starts(graph, window, i);
    tg_node *end = tg_build_binary(graph, TG_MIN, tg_build_binary(graph, TG_ADD, start, taps),
                                   tg_build_size(graph, TG_I32, extent));
    return tg_build_binary(graph, TG_SUB, end, tg_build_with_number(graph, TG_MAX, start, 0));
}

static tg_node *divide_among_taps(tg_graph *graph, tg_node *y, const tg_window *window,
                                  const tg_extents *image) {
    tg_node *count = tg_build_number(graph, y->dtype, 1);
    for (int i = 0; i < window->rank; i++) {
        tg_node *taps = count_real_taps(graph, window, i, image->at[i + 1]);
        count = tg_build_binary(graph, TG_MUL, tg_build_cast(graph, taps, y->dtype), count);
    }
    return tg_build_binary(graph, TG_DIV, y, count);
}

tg_node *tg_build_average_pool(tg_graph *graph, tg_node *x, const tg_window *window) {
    tg_node *taps = tg_build_slide(graph, x, window, tg_scalar_of(x->dtype, 0));
    tg_node *sums = tg_build_reduce(graph, TG_ADD, taps, tg_window_tap_axes(window), false);
    return divide_among_taps(graph, sums, window, &x->shape);
}

tg_node *tg_build_average_pool_gradient(tg_graph *graph, tg_node *gradient, const tg_window *window,
                                        const tg_extents *image) {
    require_pooled(graph, gradient, window, image);
    tg_holders holders = tg_build_holders(graph, window, image);
    tg_node *shares = divide_among_taps(graph, gradient, window, image);
    return tg_build_sum_held(graph, tg_build_fetch(graph, shares, holders.window),
                             tg_build_for_all_channels(graph, holders.holds), window);
}
