// What the parts of the builder share.
#ifndef TG_GRAPH_BUILD_NODE_H
#define TG_GRAPH_BUILD_NODE_H

#include "graph/build.h"

// Interns `node`, unless it is known to be empty: no kernel need see an op without elements.
tg_node *tg_build_node(tg_graph *graph, const tg_node *node);

tg_node *tg_build_zeros(tg_graph *graph, tg_dtype dtype, const tg_extents *shape);

bool tg_build_is_empty(const tg_extents *shape);

void tg_build_require_defined(tg_graph *graph, tg_math math, tg_dtype dtype);

// Fails if that would exceed TG_MAX_RANK.
void tg_build_append_extent(tg_graph *graph, tg_extents *shape, tg_size extent);

// A view of `x` that starts at its origin and so far has no axes.
tg_view tg_build_begin_view(tg_graph *graph, const tg_node *x);

void tg_build_append_view_axis(tg_graph *graph, tg_extents *shape, tg_view *view, tg_size extent,
                               int axis, tg_size step);

// For operands whose extents are already required to agree.
tg_node *tg_build_dot(tg_graph *graph, tg_node *a, tg_node *b, int batch_rank, int depth_rank);

#endif
