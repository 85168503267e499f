// Making a graph, and keeping one copy of each of its nodes.
#include "graph/graph.h"

#include "base/hash.h"

tg_graph *tg_graph_create(tg_arena *arena) {
    tg_graph *graph = TG_NEW(arena, tg_graph, 1);
    graph->arena = arena;
    graph->sizes = tg_size_pool_create(arena);
    return graph;
}

static int64_t constant_bytes(const tg_node *node) {
    int64_t bytes = tg_dtype_bytes(node->dtype);
    for (int i = 0; i < node->shape.rank; i++) {
        bytes *= tg_size_estimate(node->shape.at[i]);
    }
    return bytes;
}

static void hash_sizes(tg_digest *digest, const tg_size *sizes, int count) {
    tg_hash_bytes(digest, sizes, (size_t)count * sizeof(tg_size));
}

static tg_digest hash_node(const tg_node *node) {
    const tg_node_attributes *attributes = &node->attributes;
    int64_t numbers[] = {node->kind,
                         node->dtype,
                         attributes->number,
                         attributes->batch_rank,
                         attributes->depth_rank,
                         attributes->axis_set,
                         attributes->math,
                         attributes->scalar.integer,
                         (int64_t)(intptr_t)attributes->outline};
    tg_digest digest = {0};
    tg_hash_bytes(&digest, numbers, sizeof numbers);
    hash_sizes(&digest, node->shape.at, node->shape.rank);
    hash_sizes(&digest, &attributes->size, 1);
    for (int i = 0; i < node->operand_count; i++) {
        tg_hash_integer(&digest, node->operands[i]->id);
    }
    if (attributes->data) {
        tg_hash_bytes(&digest, attributes->data, (size_t)constant_bytes(node));
    }
    if (attributes->message) {
        tg_hash_string(&digest, attributes->message);
    }
    if (attributes->view) {
        tg_hash_bytes(&digest, attributes->view->axes, (size_t)node->shape.rank);
        hash_sizes(&digest, attributes->view->steps, node->shape.rank);
        hash_sizes(&digest, attributes->view->starts, node->operands[0]->shape.rank);
        tg_hash_integer(&digest, attributes->view->coverage);
    }
    return digest;
}

static tg_node *copy_node(tg_arena *arena, const tg_node *node) {
    tg_node *copy = tg_arena_copy(arena, node, 1, sizeof *node);
    tg_node_attributes *attributes = &copy->attributes;
    copy->operands = tg_arena_copy(arena, node->operands, node->operand_count, sizeof(tg_node *));
    if (attributes->data) {
        attributes->data = tg_arena_copy(arena, attributes->data, constant_bytes(node), 1);
    }
    if (attributes->message) {
        attributes->message = tg_arena_format(arena, "%s", attributes->message);
    }
    if (attributes->view) {
        attributes->view = tg_arena_copy(arena, attributes->view, 1, sizeof(tg_view));
    }
    return copy;
}

tg_node *tg_graph_intern(tg_graph *graph, const tg_node *node) {
    tg_digest digest = hash_node(node);
    tg_node *interned = tg_map_get(&graph->interned, &digest, sizeof digest);
    if (interned) {
        return interned;
    }
    interned = copy_node(graph->arena, node);
    interned->id = graph->nodes.count;
    interned->origin = node->origin ? node->origin : graph->origin;
    TG_PUSH(graph->arena, &graph->nodes, interned);
    tg_map_put(graph->arena, &graph->interned, &digest, sizeof digest, interned);
    if (node->kind == TG_NODE_CHECK) {
        TG_PUSH(graph->arena, &graph->checks, interned);
    }
    return interned;
}
