// What the files of the fusion pass share. fusion.c decides who joins a group, and members.c
// writes a node that has joined into the group's formula.
#ifndef TG_GRAPH_FUSION_FUSER_H
#define TG_GRAPH_FUSION_FUSER_H

#include "graph/fusion/fusion.h"

// A group's need for a node's elements. `expression` is left blank until the node's turn comes.
typedef struct tg_read {
    tg_group *group;
    const tg_mapping *mapping;
    bool repeats;      // Some elements may be read at several points.
    bool needs_memory; // The generator reads it over and over, or at places that data chooses.
    tg_expression *expression;
} tg_read;

typedef TG_LIST(tg_read *) tg_reads;

typedef struct tg_fuser {
    tg_graph *graph;
    tg_fusion result;
    tg_reads *reads; // By node id.
    bool *is_free;   // By node id: so cheap, and so free of loads, that every reader computes it.
    bool *is_logit;  // By node id: on the short way from scores to attention, so never stored.
    tg_map known;    // Reads, by group, node and mapping.
} tg_fuser;

// The expression for `node` as `how` reads it, whose `expression` is ignored.
const tg_expression *tg_fuser_read(tg_fuser *fuser, const tg_node *node, tg_read how);

// Adds an axis to the group's space for each of the node's in `axis_set` that is not known to be 1.
tg_axes tg_fuser_add_axes(tg_group *group, const tg_node *node, uint32_t axis_set);

// Fills in the read's expression, and reads the node's operands in turn.
void tg_fuser_add_member(tg_fuser *fuser, const tg_node *node, const tg_read *read);

// The same for a scatter, scan or sort, which is always the root of its group.
void tg_fuser_add_sequence(tg_fuser *fuser, const tg_node *node, const tg_read *read);

#endif
