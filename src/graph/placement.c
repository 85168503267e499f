#include "graph/placement.h"

typedef struct placer {
    tg_graph *graph;
    const tg_fusion *fusion;
    tg_program *program;
    const tg_layout **layouts;
    bool *is_reshaped; // By id: some reshape would be this very memory, if it is dense.
} placer;

static tg_layout *dense_layout(const placer *pass, const tg_node *node, int buffer,
                               tg_size offset) {
    tg_layout *layout = TG_NEW(pass->graph->arena, tg_layout, 1);
    *layout = (tg_layout){.buffer = buffer, .offset = offset};
    for (int j = 0; j < node->shape.rank; j++) {
        layout->strides[j] = tg_graph_elements(pass->graph, node, j + 1, node->shape.rank - j - 1);
    }
    return layout;
}

static bool is_dense(const placer *pass, const tg_node *node, const tg_layout *layout) {
    for (int j = 0; j < node->shape.rank; j++) {
        if (!tg_size_is(node->shape.at[j], 1) &&
            layout->strides[j] !=
                tg_graph_elements(pass->graph, node, j + 1, node->shape.rank - j - 1)) {
            return false;
        }
    }
    return true;
}

static void give_buffer(placer *pass, const tg_node *node, tg_program_buffer buffer) {
    buffer.bytes = tg_size_times(tg_graph_elements(pass->graph, node, 0, node->shape.rank),
                                 tg_dtype_bytes(node->dtype));
    tg_layout *layout = dense_layout(pass, node, pass->program->buffers.count,
                                     tg_size_constant(pass->graph->sizes, 0));
    const tg_size *strides = tg_graph_input_strides(pass->graph, node);
    for (int j = 0; strides && j < node->shape.rank; j++) {
        layout->strides[j] = strides[j];
    }
    pass->layouts[node->id] = layout;
    TG_PUSH(pass->graph->arena, &pass->program->buffers, buffer);
}

static void give_own_buffer(placer *pass, const tg_node *node) {
    tg_program_buffer buffer = {.kind = pass->fusion->schedule.is_fixed[node->id]
                                            ? TG_BUFFER_DERIVED
                                            : TG_BUFFER_TEMPORARY};
    if (node->kind == TG_NODE_INPUT) {
        buffer = (tg_program_buffer){.kind = TG_BUFFER_INPUT, .number = node->attributes.number};
    }
    if (node->kind == TG_NODE_CONSTANT) {
        buffer = (tg_program_buffer){.kind = TG_BUFFER_CONSTANT, .data = node->attributes.data};
    }
    give_buffer(pass, node, buffer);
}

static void place_pieces(placer *pass, const tg_node *concat) {
    tg_layout next = *pass->layouts[concat->id];
    int axis = concat->attributes.number;
    for (int i = 0; i < concat->operand_count; i++) {
        const tg_node *piece = concat->operands[i];
        pass->layouts[piece->id] = tg_arena_copy(pass->graph->arena, &next, 1, sizeof next);
        next.offset =
            tg_size_add(next.offset, tg_size_mul(piece->shape.at[axis], next.strides[axis]));
    }
}

// The stored node whose elements a copy merely repeats, or NULL.
static const tg_node *source_of(const placer *pass, const tg_node *copy) {
    return pass->fusion->is_stored[copy->operands[0]->id] ? copy->operands[0] : NULL;
}

// Whether a reshape can share the memory of a node that is placed without regard to it.
static bool is_alias(const placer *pass, const tg_node *node) {
    if (node->kind != TG_NODE_RESHAPE) {
        return false;
    }
    const tg_node *source = source_of(pass, node->operands[0]);
    return source && !tg_graph_input_strides(pass->graph, source) &&
           (source->operand_count == 0 || pass->fusion->schedule.users[source->id] > 1);
}

static void offer_place(placer *pass, const tg_node *copy) {
    const tg_node *source = source_of(pass, copy);
    const bool *is_fixed = pass->fusion->schedule.is_fixed;
    if (!source || pass->layouts[source->id] || source->operand_count == 0 ||
        is_alias(pass, source) || is_fixed[source->id] != is_fixed[copy->id]) {
        return;
    }
    const tg_layout *layout = pass->layouts[copy->id];
    bool must_be_dense = pass->is_reshaped[source->id] || source->kind == TG_NODE_RESHAPE;
    if (!must_be_dense || is_dense(pass, source, layout)) {
        pass->layouts[source->id] = layout;
    }
}

// From the outputs backwards, so that a node's place is known before its operands are offered it.
static void place_backwards(placer *pass, const tg_node *node) {
    if (is_alias(pass, node) || (node->kind == TG_NODE_COPY && !pass->layouts[node->id])) {
        return;
    }
    if (!pass->layouts[node->id]) {
        give_own_buffer(pass, node);
    }
    const tg_layout *layout = pass->layouts[node->id];
    if (node->kind == TG_NODE_COPY) {
        offer_place(pass, node);
    }
    if (node->kind == TG_NODE_CONCAT) {
        place_pieces(pass, node);
    }
    if (node->kind == TG_NODE_RESHAPE) {
        pass->layouts[node->operands[0]->id] =
            dense_layout(pass, node->operands[0], layout->buffer, layout->offset);
    }
}

const tg_layout **tg_place_nodes(tg_graph *graph, const tg_fusion *fusion, tg_program *program) {
    const tg_nodes *nodes = &fusion->schedule.nodes;
    placer pass = {graph, fusion, program,
                   TG_NEW(graph->arena, const tg_layout *, graph->nodes.count),
                   TG_NEW(graph->arena, bool, graph->nodes.count)};
    TG_FOR_EACH (node, nodes) {
        if (is_alias(&pass, *node)) {
            pass.is_reshaped[source_of(&pass, (*node)->operands[0])->id] = true;
        }
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        give_buffer(&pass, graph->outputs.items[i],
                    (tg_program_buffer){.kind = TG_BUFFER_OUTPUT, .number = i});
    }
    for (int i = nodes->count - 1; i >= 0; i--) {
        if (fusion->is_stored[nodes->items[i]->id]) {
            place_backwards(&pass, nodes->items[i]);
        }
    }
    TG_FOR_EACH (node, nodes) {
        if (!is_alias(&pass, *node)) {
            continue;
        }
        const tg_node *copy = (*node)->operands[0];
        const tg_layout *shared = pass.layouts[copy->id] = pass.layouts[copy->operands[0]->id];
        pass.layouts[(*node)->id] = dense_layout(&pass, *node, shared->buffer, shared->offset);
    }
    return pass.layouts;
}
