// Finds what crosses the edge of each group, and writes the group down as a cluster.
#include <inttypes.h>

#include "base/hash.h"
#include "tensorflow/optimizer/passes.h"

typedef struct outliner {
    tg_arena *arena;
    tg_flow_group *group;
    tg_map seen;    // Tensors.
    tg_map symbols; // From TensorFlow's unknown extents to the cluster's.
    int symbol_count;
} outliner;

static tg_cluster_port make_port(tg_arena *arena, const tg_flow_tensor *tensor) {
    tg_input_def name = {tensor->node->def->name, tensor->port};
    return (tg_cluster_port){.tensor = tg_input_def_format(arena, name), .dtype = tensor->dtype};
}

static int64_t renumber(outliner *state, int64_t extent) {
    int64_t *symbol = tg_map_get(&state->symbols, &extent, sizeof extent);
    if (!symbol || extent == TG_DYNAMIC) {
        symbol = TG_NEW(state->arena, int64_t, 1);
        *symbol = tg_cluster_extent_of_symbol(state->symbol_count++);
        tg_map_put(state->arena, &state->symbols, &extent, sizeof extent, symbol);
    }
    return *symbol;
}

static void add_input(outliner *state, tg_flow_tensor *tensor) {
    tg_cluster_port port = make_port(state->arena, tensor);
    port.is_weight = tg_flow_is_weight(tensor);
    port.shape = tensor->shape;
    for (int axis = 0; axis < port.shape.rank; axis++) {
        if (port.shape.extents[axis] < 0) {
            port.shape.extents[axis] = renumber(state, port.shape.extents[axis]);
        }
    }
    TG_PUSH(state->arena, &state->group->cluster.inputs, port);
    TG_PUSH(state->arena, &state->group->inputs, tensor);
}

// The cluster takes over the control inputs of a copied constant, which tie it to its loop or
// branch, and of a NoOp that may itself have to wait for the cluster.
static void add_edge(outliner *state, tg_flow_tensor *tensor, tg_flow_tensors *pending) {
    tg_flow_group *group = state->group;
    tg_flow_node *source = tensor->node;
    if (source->group == group || !tg_flow_visit(state->arena, &state->seen, tensor)) {
        return;
    }

    if (source->is_copied || tg_flow_may_follow(source, group)) {
        if (tensor->port != TG_CONTROL_PORT) {
            TG_PUSH(state->arena, &group->cluster.nodes, source->def->encoded);
        }
        TG_FOR_EACH (input, &source->inputs) {
            TG_PUSH(state->arena, pending, *input);
        }
    } else if (tensor->port == TG_CONTROL_PORT) {
        TG_PUSH(state->arena, &group->control_inputs, tensor);
    } else {
        add_input(state, tensor);
    }
}

static void find_inputs(tg_arena *arena, tg_flow_group *group) {
    outliner state = {.arena = arena, .group = group};
    tg_flow_tensors pending = {0};
    TG_FOR_EACH (member, &group->members) {
        TG_FOR_EACH (input, &(*member)->inputs) {
            add_edge(&state, *input, &pending);
        }
        while (pending.count > 0) {
            add_edge(&state, pending.items[--pending.count], &pending);
        }
        TG_PUSH(arena, &group->cluster.nodes, (*member)->def->encoded);
    }
}

static void add_output(tg_arena *arena, tg_flow_tensor *tensor) {
    if (!tensor->is_output) {
        tg_cluster_ports *outputs = &tensor->node->group->cluster.outputs;
        tensor->is_output = true;
        tensor->output = outputs->count;
        TG_PUSH(arena, outputs, make_port(arena, tensor));
    }
}

static void find_outputs(tg_arena *arena, tg_flow_node *node) {
    if (node->group && node->is_preserved) {
        add_output(arena, node->outputs.items[0]);
    }
    for (int i = 0; i < node->def->data_input_count; i++) {
        tg_flow_tensor *input = node->inputs.items[i];
        if (input->node->group && input->node->group != node->group) {
            add_output(arena, input);
        }
    }
}

// A session shares the kernels of stateful nodes between its graphs by name, so the name has to
// stand for the content.
static void name_group(tg_arena *arena, tg_flow_group *group) {
    group->encoded = tg_cluster_encode(arena, &group->cluster);
    tg_digest digest = {0};
    tg_hash_bytes(&digest, group->encoded.data, group->encoded.size);
    const tg_flow_node *last = group->members.items[group->members.count - 1];
    group->name = tg_arena_format(arena, "%s/tegula_%016" PRIx64, last->def->name, digest.low);
}

void tg_flow_outline(tg_flow *flow) {
    TG_FOR_EACH (node, &flow->nodes) {
        find_outputs(flow->arena, *node);
    }
    TG_FOR_EACH (group, &flow->groups) {
        find_inputs(flow->arena, *group);
        (*group)->cluster.has_unknown_broadcast = (*group)->trial->has_unknown_broadcast;
        name_group(flow->arena, *group);
    }
}
