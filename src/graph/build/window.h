// What convolutions and pooling share.
#ifndef TG_GRAPH_BUILD_WINDOW_H
#define TG_GRAPH_BUILD_WINDOW_H

#include "graph/build/node.h"
#include "graph/window.h"

void tg_build_require_image(tg_graph *graph, const tg_node *x, const tg_window *window);

// Requires that y is [batch, windows..., any channels].
void tg_build_require_windows(tg_graph *graph, const tg_node *y, const tg_window *window,
                              tg_size batch);

tg_size tg_window_tap_count(tg_graph *graph, const tg_window *window);

// Gives x an axis of extent 1 for each axis of taps.
tg_node *tg_build_across_taps(tg_graph *graph, tg_node *x, const tg_window *window);

static inline tg_node *tg_build_for_all_channels(tg_graph *graph, tg_node *x) {
    return tg_build_insert_axis(graph, x, x->shape.rank);
}

// number * base + digit
tg_node *tg_build_next_digit(tg_graph *graph, tg_node *number, tg_size base, tg_node *digit);

// A gradient is gathered, not scattered: each position looks up the few windows that may hold it.
// So it needs no order among threads, and fuses with the ops that follow.
//
// All three are [positions..., candidates...]. Windows and taps are numbered in row-major order.
typedef struct tg_holders {
    tg_node *window;
    tg_node *tap;
    tg_node *holds; // Where this is false, the other two mean nothing.
} tg_holders;

tg_holders tg_build_holders(tg_graph *graph, const tg_window *window, const tg_extents *image);

// Gathers from y, with all the axes between its batch and its channels taken as one.
tg_node *tg_build_fetch(tg_graph *graph, tg_node *y, tg_node *numbers);

// Sums over the candidates of [batch, positions..., candidates..., channels].
tg_node *tg_build_sum_held(tg_graph *graph, tg_node *terms, tg_node *is_held,
                           const tg_window *window);

// The gradient of `tg_build_slide`: adds each tap to the position that it came from.
tg_node *tg_build_add_windows(tg_graph *graph, tg_node *taps, const tg_window *window,
                              const tg_extents *image);

// A convolution of operands that are known to fit.
tg_node *tg_build_convolve_groups(tg_graph *graph, tg_node *x, tg_node *filter,
                                  const tg_window *window, tg_size groups);

// How many groups of `depth` there are in `channels`.
tg_size tg_build_count_groups(tg_graph *graph, tg_size channels, tg_size depth);

// Splits the last axis into groups, and puts those first. The second undoes that.
tg_node *tg_build_groups_first(tg_graph *graph, tg_node *x, tg_size groups);
tg_node *tg_build_groups_last(tg_graph *graph, tg_node *x);

#endif
