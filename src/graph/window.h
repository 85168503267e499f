// Builds the gradients of convolutions and pooling. As in graph/build.h, images have their channels
// last, and `window` is always that of the forward op.
#ifndef TG_GRAPH_WINDOW_H
#define TG_GRAPH_WINDOW_H

#include "graph/build.h"

// Tells graph/layout.c that the last `channel_rank` axes of x are the channels of an image.
void tg_build_mark_image(tg_graph *graph, const tg_node *x, int channel_rank);

// 0 if x is not marked, as no view is.
int tg_build_channel_rank(const tg_graph *graph, const tg_node *x);

// x as an image whose channels are next to each other in memory. If x is a transposed view, that
// takes a copy, which the second function recognises.
tg_node *tg_build_along_channels(tg_graph *graph, tg_node *x);
bool tg_build_only_transposes(const tg_graph *graph, const tg_node *x);

// [batch, windows..., taps..., channels]
tg_node *tg_build_slide(tg_graph *graph, tg_node *x, const tg_window *window, tg_scalar padding);

// The axes of the taps in what `tg_build_slide` gives.
static inline uint32_t tg_window_tap_axes(const tg_window *window) {
    return ((1U << window->rank) - 1) << (window->rank + 1);
}

// The gradient of a convolution of x with respect to its filter, whose groups have `depth` inputs.
tg_node *tg_build_filter_gradient(tg_graph *graph, tg_node *x, tg_node *gradient,
                                  const tg_window *window, tg_size depth);

// A window's gradient goes to the first of its greatest taps, or to its first tap if that is NaN.
tg_node *tg_build_max_pool_gradient(tg_graph *graph, tg_node *x, tg_node *gradient,
                                    const tg_window *window);

// A window's gradient goes to every tap that is less than `tolerance` from its element of `pooled`.
tg_node *tg_build_tied_pool_gradient(tg_graph *graph, tg_node *x, tg_node *pooled,
                                     tg_node *gradient, const tg_window *window, double tolerance);

tg_node *tg_build_average_pool_gradient(tg_graph *graph, tg_node *gradient, const tg_window *window,
                                        const tg_extents *image);

#endif
