// Chooses the order in which nodes run.
//
// Depth-first order suits a chain of layers. But it would put off a layer's gradients and update
// until the whole backward pass is over. So whatever makes much data into little, or is needed only
// as an output, runs as soon as it can: it finds its operands in the cache and frees their memory.
#include <stdlib.h>

#include "graph/fusion/fuser.h"

enum {
    MANY_TERMS = 64
};

typedef struct entry {
    tg_node *node;
    tg_turn turn;
    int position;
} entry;

static int compare_turns(tg_turn a, tg_turn b) {
    return a.after != b.after ? a.after - b.after : a.depth - b.depth;
}

static int compare_entries(const void *first, const void *second) {
    const entry *a = first;
    const entry *b = second;
    int order = compare_turns(a->turn, b->turn);
    return order ? order : a->position - b->position;
}

static bool exceeds(tg_size size, int64_t limit) {
    return !tg_size_is_constant(size, NULL) || tg_size_estimate(size) > limit;
}

static bool shrinks(const tg_graph *graph, const tg_node *node) {
    if (node->kind == TG_NODE_REDUCE) {
        const tg_node *x = node->operands[0];
        tg_size terms = tg_size_div(tg_graph_elements(graph, x, 0, x->shape.rank),
                                    tg_graph_elements(graph, node, 0, node->shape.rank));
        return !tg_graph_reduces_rows(node) && exceeds(terms, MANY_TERMS - 1);
    }
    if (node->kind == TG_NODE_STAGED) {
        const tg_node *a = node->operands[0];
        int first_row = node->attributes.batch_rank;
        int first_depth = a->shape.rank - node->attributes.depth_rank;
        tg_size rows = tg_graph_elements(graph, a, first_row, first_depth - first_row);
        return exceeds(tg_graph_elements(graph, a, first_depth, node->attributes.depth_rank),
                       tg_size_estimate(rows));
    }
    return node->kind == TG_NODE_WINOGRAD_GRADIENT || node->kind == TG_NODE_CHECK;
}

// Nodes of these kinds are not pulled forward for the sake of what follows them.
static bool keeps_its_turn(const tg_node *node) {
    switch (node->kind) {
    case TG_NODE_DOT:
    case TG_NODE_STAGED:
    case TG_NODE_WINOGRAD:
    case TG_NODE_ATTENTION:
    case TG_NODE_SCATTER:
    case TG_NODE_SCAN:
    case TG_NODE_SORT:
    case TG_NODE_KERNEL:
        return true;
    default:
        return false;
    }
}

static tg_turn after_operands(const tg_node *node, const tg_turn *earliest) {
    tg_turn turn = {0};
    for (int i = 0; i < node->operand_count; i++) {
        tg_turn other = earliest[node->operands[i]->id];
        turn = compare_turns(turn, other) < 0 ? other : turn;
    }
    return turn;
}

static tg_turn *choose_turns(const tg_graph *graph, const tg_schedule *schedule) {
    bool *is_output = TG_NEW(graph->arena, bool, graph->nodes.count);
    TG_FOR_EACH (output, &graph->outputs) {
        is_output[(*output)->id] = true;
    }
    tg_turn *earliest = TG_NEW(graph->arena, tg_turn, graph->nodes.count);
    tg_turn *turns = TG_NEW(graph->arena, tg_turn, graph->nodes.count);
    for (int position = 0; position < schedule->nodes.count; position++) {
        const tg_node *node = schedule->nodes.items[position];
        int id = node->id;
        earliest[id] = after_operands(node, earliest);
        turns[id] = (tg_turn){.after = position + 1};
        if (is_output[id] && schedule->users[node->operands[0]->id] > 1) {
            // Another kernel will store the operand, most likely in this copy's place.
            turns[id].after = schedule->nodes.count + 1;
        } else if (schedule->is_fixed[id]) {
            continue;
        } else if (is_output[id] || shrinks(graph, node)) {
            earliest[id].depth++;
            turns[id] = earliest[id];
        } else if (keeps_its_turn(node)) {
            earliest[id] = turns[id];
        }
    }
    return turns;
}

const tg_turn *tg_fuser_reorder(const tg_graph *graph, tg_schedule *schedule) {
    tg_nodes *nodes = &schedule->nodes;
    tg_turn *turns = choose_turns(graph, schedule);
    entry *entries = TG_NEW(graph->arena, entry, nodes->count);
    for (int position = nodes->count - 1; position >= 0; position--) {
        tg_node *node = nodes->items[position];
        entries[position] = (entry){node, turns[node->id], position};
        for (int i = 0; i < node->operand_count; i++) {
            tg_turn *turn = &turns[node->operands[i]->id];
            *turn = compare_turns(turns[node->id], *turn) < 0 ? turns[node->id] : *turn;
        }
    }
    qsort(entries, (size_t)nodes->count, sizeof *entries, compare_entries);
    for (int position = 0; position < nodes->count; position++) {
        nodes->items[position] = entries[position].node;
    }
    return turns;
}
