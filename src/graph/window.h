// The part of the builder (graph/build.h) for sliding windows: convolutions, pooling and their
// gradients. Images are [batch, positions..., channels]. A gradient takes its forward op's window.
#ifndef TG_GRAPH_WINDOW_H
#define TG_GRAPH_WINDOW_H

#include "graph/build.h"

enum {
    TG_MAX_WINDOW_RANK = 3
};

typedef struct tg_window_axis {
    tg_size taps;
    int64_t stride;
    int64_t dilation;
    // These are set by one of the two functions below.
    tg_size before; // Padding.
    tg_size after;
    tg_size count; // Of windows.
} tg_window_axis;

typedef struct tg_window {
    int rank;
    tg_window_axis axes[TG_MAX_WINDOW_RANK];
} tg_window;

// Fits as many windows as it can into `extent` positions with the given padding.
void tg_build_fit_windows(tg_graph *graph, tg_window_axis *axis, tg_size extent, int64_t before,
                          int64_t after);

// Pads both ends, the second by at most one more, so that a window starts at every stride.
void tg_build_center_windows(tg_graph *graph, tg_window_axis *axis, tg_size extent);

// [batch, windows..., taps..., channels]
tg_node *tg_build_slide(tg_graph *graph, tg_node *x, const tg_window *window, tg_scalar padding);

// The axes of the taps in what `tg_build_slide` gives.
static inline uint32_t tg_window_tap_axes(const tg_window *window) {
    return ((1U << window->rank) - 1) << (window->rank + 1);
}

// Convolutions.

// The filter is [taps..., input channels of a group, output channels].
tg_node *tg_build_convolution(tg_graph *graph, tg_node *x, tg_node *filter,
                              const tg_window *window);

// The filter is [taps..., channels, outputs of each channel].
tg_node *tg_build_depthwise_convolution(tg_graph *graph, tg_node *x, tg_node *filter,
                                        const tg_window *window);

// The gradient, with respect to its input of `shape`, of the convolution whose result is like x.
tg_node *tg_build_transposed_convolution(tg_graph *graph, tg_node *x, tg_node *filter,
                                         const tg_window *window, const tg_extents *shape);

// The gradient of a convolution of x with respect to its filter, whose groups have `depth` inputs.
tg_node *tg_build_filter_gradient(tg_graph *graph, tg_node *x, tg_node *gradient,
                                  const tg_window *window, tg_size depth);

// Pooling.

// Padding takes no part in either. The maximum passes over NaN, and is never -infinity.
tg_node *tg_build_max_pool(tg_graph *graph, tg_node *x, const tg_window *window);
tg_node *tg_build_average_pool(tg_graph *graph, tg_node *x, const tg_window *window);

// A window's gradient goes to the first of its greatest taps, or to its first tap if that is NaN.
tg_node *tg_build_max_pool_gradient(tg_graph *graph, tg_node *x, tg_node *gradient,
                                    const tg_window *window);

// A window's gradient goes to every tap that is less than `tolerance` from its element of `pooled`.
tg_node *tg_build_tied_pool_gradient(tg_graph *graph, tg_node *x, tg_node *pooled,
                                     tg_node *gradient, const tg_window *window, double tolerance);

tg_node *tg_build_average_pool_gradient(tg_graph *graph, tg_node *gradient, const tg_window *window,
                                        const tg_extents *image);

// Layout.

// Tells graph/layout.c that the last `channel_rank` axes of x are the channels of an image.
void tg_build_mark_image(tg_graph *graph, const tg_node *x, int channel_rank);

// 0 if x is not marked, as no view is.
int tg_build_channel_rank(const tg_graph *graph, const tg_node *x);

// x as an image whose channels are next to each other in memory. If x is a transposed view, that
// takes a copy, which the second function recognises.
tg_node *tg_build_along_channels(tg_graph *graph, tg_node *x);
bool tg_build_only_transposes(const tg_graph *graph, const tg_node *x);

#endif
