// Walking a graph, and rebuilding it through a rule.
#ifndef TG_GRAPH_REWRITE_H
#define TG_GRAPH_REWRITE_H

#include "graph/graph.h"

// The nodes that the checks and outputs need.
typedef struct tg_schedule {
    tg_nodes nodes; // Each after its operands, and as soon after them as depth-first order allows.
    int *users;     // By id: how many operands and outputs it is.
    // By id: whether it is the same in every call for as long as the weights are.
    bool *is_fixed;
} tg_schedule;

tg_schedule tg_graph_schedule(tg_graph *graph);

// Gives what replaces `original`. `rebuilt` is a copy of it on the operands' replacements, which
// the rule may change and intern.
typedef tg_node *tg_rule(tg_graph *graph, const tg_node *original, tg_node *rebuilt, void *context);

void tg_graph_rewrite(tg_graph *graph, const tg_schedule *schedule, tg_rule *rule, void *context);

// Interns a rebuilt node. A view whose operand has become a view is composed with it.
tg_node *tg_graph_rebuild(tg_graph *graph, const tg_node *rebuilt);

// The same elements, with extent 1 along each axis that only repeats them.
tg_node *tg_graph_without_repeats(tg_graph *graph, tg_node *node);

// The number of elements along `count` axes from `first` on.
tg_size tg_graph_elements(const tg_graph *graph, const tg_node *node, int first, int count);

static inline bool tg_graph_is_elementwise(const tg_node *node) {
    return node->kind == TG_NODE_MATH || node->kind == TG_NODE_CAST ||
           node->kind == TG_NODE_BITCAST;
}

// NULL unless the node is an input that has strides of its own.
static inline const tg_size *tg_graph_input_strides(const tg_graph *graph, const tg_node *node) {
    return node->kind == TG_NODE_INPUT ? graph->inputs.items[node->attributes.number].strides
                                       : NULL;
}

// How many axes of a dot's result are columns.
int tg_graph_column_rank(const tg_node *dot);

// Whether a reduction runs along the innermost axis of its operand.
bool tg_graph_reduces_rows(const tg_node *reduce);

#endif
