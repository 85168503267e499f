// Fusion by structure: divides a lowered graph into groups, each the formula of one kernel.
//
// Nodes are taken from the outputs backwards. A node joins the group that reads it if that computes
// no element twice and a generator exists for the result. A cheap one may join several groups.
// Otherwise it is stored, as one more result of the first group that reads it or by a group of its
// own. Views cost nothing: they only change the mapping by which a node is read.
#ifndef TG_GRAPH_FUSION_FUSION_H
#define TG_GRAPH_FUSION_FUSION_H

#include "graph/fusion/mapping.h"
#include "graph/rewrite.h"

// An access to a stored node. Its place is filled in once the node has one.
typedef struct tg_transfer {
    const tg_node *node;
    const tg_mapping *mapping;
    tg_expression *load; // NULL for a store.
    int result;          // Which of the formula's results a store is.
} tg_transfer;

typedef struct tg_group {
    const tg_node *root;
    int position; // The root's in the schedule, which is when the group runs.
    int member_count;
    TG_LIST(const tg_node *) members; // From the last computed to the first.
    tg_formula formula;
    TG_LIST(tg_transfer) transfers;
} tg_group;

typedef struct tg_fusion {
    tg_schedule schedule;
    TG_LIST(tg_group *) groups; // Last to run first.
    bool *is_stored;            // By node id.
} tg_fusion;

tg_fusion tg_fuse(tg_graph *graph);

#endif
