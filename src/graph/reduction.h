// Arranges a reduction so that its kernel reads memory in order and can use every thread or group.
#ifndef TG_GRAPH_REDUCTION_H
#define TG_GRAPH_REDUCTION_H

#include "device/target.h"
#include "graph/graph.h"

// Each gives nodes that compute what the given one does.
tg_node *tg_reduction_lower(tg_graph *graph, const tg_target *target, const tg_node *node);
// For a dot of one column, whose panel would be nearly all padding.
tg_node *tg_reduction_from_dot(tg_graph *graph, const tg_target *target, const tg_node *dot);

#endif
