// Convolutions and their filters' gradients, as products over a view of sliding windows.
#include "graph/build/window.h"
#include "graph/precision.h"

static tg_node *slide(tg_graph *graph, tg_node *x, const tg_window *window) {
    return tg_build_slide(graph, x, window, tg_scalar_of(x->dtype, 0));
}

tg_node *tg_build_groups_first(tg_graph *graph, tg_node *x, tg_size groups) {
    int last = x->shape.rank - 1;
    return tg_build_move_axis(graph, tg_build_split_axis(graph, x, last, groups, NULL), last, 0);
}

tg_node *tg_build_groups_last(tg_graph *graph, tg_node *x) {
    int axis = x->shape.rank - 2;
    return tg_build_merge_axes(graph, tg_build_move_axis(graph, x, 0, axis), axis);
}

tg_size tg_build_count_groups(tg_graph *graph, tg_size channels, tg_size depth) {
    tg_size zero = tg_size_constant(graph->sizes, 0);
    channels = tg_build_resolve(graph, channels);
    depth = tg_build_resolve(graph, depth);
    if (channels == depth) {
        return tg_size_constant(graph->sizes, 1);
    }
    tg_size is_multiple = tg_size_min(tg_size_less(zero, tg_size_min(channels, depth)),
                                      tg_size_equal(tg_size_mod(channels, depth), zero));
    TG_REQUIRE(graph, is_multiple,
               "the input's {} channels are no positive multiple of the filter's {}", channels,
               depth);
    return tg_size_div(channels, depth);
}

static tg_node *sum_products(tg_graph *graph, tg_node *a, tg_node *b, uint32_t axis_set) {
    tg_node *products =
        tg_build_binary(graph, TG_MUL, tg_build_widen(graph, a), tg_build_widen(graph, b));
    return tg_build_cast(graph, tg_build_reduce(graph, TG_ADD, products, axis_set, false),
                         a->dtype);
}

tg_node *tg_build_convolve_groups(tg_graph *graph, tg_node *x, tg_node *filter,
                                  const tg_window *window, tg_size groups) {
    int rank = window->rank;
    tg_size depth = tg_build_resolve(graph, filter->shape.at[rank]);
    if (tg_size_is(groups, 1)) {
        return tg_build_dot(graph, slide(graph, x, window), filter, 0, rank + 1);
    }
    if (tg_size_is(depth, 1)) {
        filter =
            tg_build_split_axis(graph, tg_build_drop_axis(graph, filter, rank), rank, groups, NULL);
        return tg_build_depthwise_convolution(graph, x, filter, window);
    }
    tg_node *windows = tg_build_groups_first(graph, slide(graph, x, window), groups);
    tg_build_require_equal(graph, windows->shape.at[windows->shape.rank - 1], depth,
                           "a group has {} channels in the input and {} in the filter");
    filter = tg_build_groups_first(graph, filter, groups);
    return tg_build_groups_last(graph, tg_build_dot(graph, windows, filter, 1, rank + 1));
}

tg_node *tg_build_convolution(tg_graph *graph, tg_node *x, tg_node *filter,
                              const tg_window *window) {
    tg_build_require_image(graph, x, window);
    tg_build_require_image(graph, filter, window);
    tg_size groups =
        tg_build_count_groups(graph, x->shape.at[window->rank + 1], filter->shape.at[window->rank]);
    return tg_build_convolve_groups(graph, x, filter, window, groups);
}

tg_node *tg_build_depthwise_convolution(tg_graph *graph, tg_node *x, tg_node *filter,
                                        const tg_window *window) {
    tg_build_require_image(graph, x, window);
    tg_build_require_image(graph, filter, window);
    int last = window->rank + 1;
    tg_build_require_equal(graph, x->shape.at[last], filter->shape.at[last - 1],
                           "the input has {} channels and the filter {}");
    tg_node *windows = slide(graph, x, window);
    bool multiplies = !tg_size_is(tg_build_resolve(graph, filter->shape.at[last]), 1);
    if (multiplies) {
        windows = tg_build_insert_axis(graph, windows, windows->shape.rank);
    } else {
        filter = tg_build_drop_axis(graph, filter, last);
    }
    tg_node *sums = sum_products(graph, windows, filter, tg_window_tap_axes(window));
    return multiplies ? tg_build_merge_axes(graph, sums, last) : sums;
}

// For groups of one input each.
static tg_node *depthwise_filter_gradient(tg_graph *graph, tg_node *windows, tg_node *gradient,
                                          const tg_window *window, tg_size groups) {
    int last = window->rank + 1;
    gradient = tg_build_along_channels(graph, gradient);
    bool multiplies = tg_build_resolve(graph, gradient->shape.at[last]) != groups;
    if (multiplies) {
        windows = tg_build_insert_axis(graph, windows, windows->shape.rank);
        gradient = tg_build_split_axis(graph, gradient, last, groups, NULL);
    }
    tg_node *sums = sum_products(graph, windows, tg_build_across_taps(graph, gradient, window),
                                 tg_axis_range(0, last));
    sums = multiplies ? tg_build_merge_axes(graph, sums, window->rank) : sums;
    return tg_build_insert_axis(graph, sums, window->rank);
}

tg_node *tg_build_filter_gradient(tg_graph *graph, tg_node *x, tg_node *gradient,
                                  const tg_window *window, tg_size depth) {
    int last = window->rank + 1;
    tg_node *windows = slide(graph, x, window);
    tg_build_require_windows(graph, gradient, window, x->shape.at[0]);
    tg_size groups = tg_build_count_groups(graph, x->shape.at[last], depth);
    bool is_grouped = !tg_size_is(groups, 1);
    if (is_grouped && tg_size_is(tg_build_resolve(graph, depth), 1)) {
        return depthwise_filter_gradient(graph, windows, gradient, window, groups);
    }
    if (is_grouped) {
        windows = tg_build_groups_first(graph, windows, groups);
        gradient = tg_build_groups_first(graph, gradient, groups);
    }
    // The batch and the windows are the depth of the product.
    for (int i = 0; i < last; i++) {
        windows = tg_build_move_axis(graph, windows, is_grouped, windows->shape.rank - 1);
    }
    tg_node *product = tg_build_dot(graph, windows, gradient, is_grouped, last);
    return is_grouped ? tg_build_groups_last(graph, product) : product;
}
