// Builds the gradients of convolutions and pooling. As in graph/build.h, images have their channels
// last, and `window` is always that of the forward op.
#ifndef TG_GRAPH_WINDOW_H
#define TG_GRAPH_WINDOW_H

#include "graph/build.h"

// [batch, windows..., taps..., channels]
tg_node *tg_build_slide(tg_graph *graph, tg_node *x, const tg_window *window, tg_scalar padding);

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
