// Half precision. Kernels store halves, but sum and multiply them in f32.
#ifndef TG_GRAPH_PRECISION_H
#define TG_GRAPH_PRECISION_H

#include "graph/graph.h"

static inline bool tg_is_half(tg_dtype dtype) {
    return dtype == TG_F16 || dtype == TG_BF16;
}

// A cast that, if x is a view of all of a tensor, converts that tensor and is still a view. So a
// broadcast or sliding windows are not written out.
tg_node *tg_build_cast_source(tg_graph *graph, tg_node *x, tg_dtype dtype);

// That cast to f32 if x is a half, and otherwise x.
tg_node *tg_build_widen(tg_graph *graph, tg_node *x);

// The half that x only widens, seen through x's view if it has one. Otherwise x.
tg_node *tg_build_unwiden(tg_graph *graph, tg_node *x);

// Rounds an f32 operand of a product as the graph's options say. It stays an f32.
tg_node *tg_build_lower_factor(tg_graph *graph, tg_node *x);

#endif
