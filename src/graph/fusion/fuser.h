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

// When a node runs: after so many of the depth-first order, and then after so many hastened ones.
typedef struct tg_turn {
    int after;
    int depth;
} tg_turn;

typedef struct tg_traits {
    bool is_free;             // So cheap, and so free of loads, that every reader computes it.
    bool is_logit;            // On the short way from scores to attention, so never stored.
    bool is_kept_apart;       // From its readers, by the user's wish.
    int most_repeats;         // So many readers had better each compute it than load it.
    const tg_node *row_total; // A reduction along rows that it is an elementwise function of.
} tg_traits;

typedef struct tg_fuser {
    tg_graph *graph;
    tg_fusion result;
    tg_reads *reads; // By node id, as are the next two.
    tg_traits *traits;
    const tg_turn *turns;
    tg_map known; // Reads, by group, node and mapping.
} tg_fuser;

// These prepare the fuser, in this order.
const tg_turn *tg_fuser_reorder(const tg_graph *graph, tg_schedule *schedule);
tg_traits *tg_fuser_find_traits(const tg_graph *graph, const tg_schedule *schedule);
void tg_fuser_break_patterns(tg_fuser *fuser);

// A group of which a reduction can be one more result, or NULL.
tg_group *tg_fuser_find_siblings(const tg_fuser *fuser, const tg_node *node);

// The expression for `node` as `how` reads it: a new one, unless `how` brings a blank of its own.
const tg_expression *tg_fuser_read(tg_fuser *fuser, const tg_node *node, tg_read how);

// Adds an axis to the group's space for each of the node's in `axis_set` that is not known to be 1.
tg_axes tg_fuser_add_axes(tg_group *group, const tg_node *node, uint32_t axis_set);

// Fills in the read's expression, and reads the node's operands in turn.
void tg_fuser_add_member(tg_fuser *fuser, const tg_node *node, const tg_read *read);

// The same for a scatter, scan or sort, which is always the root of its group.
void tg_fuser_add_sequence(tg_fuser *fuser, const tg_node *node, const tg_read *read);

// An outlined kernel's results come first, since fusion goes backwards.
void tg_fuser_note_result(const tg_node *result);
void tg_fuser_add_outlined(tg_fuser *fuser, const tg_node *kernel, int position);

#endif
