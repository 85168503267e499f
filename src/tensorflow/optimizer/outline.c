// Finds what crosses the edge of each group, and writes the group down as a cluster.
#include <inttypes.h>

#include "base/hash.h"
#include "tensorflow/optimizer/passes.h"

typedef struct outliner {
    tg_arena *arena;
    tg_flow_group *group;
    tg_map seen;    // Tensors.
    tg_map planned; // The trial's inputs whose elements are read when a call is planned.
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

static bool is_on_device(const tg_flow_group *group) {
    return tg_flow_is_on_device(group->members.items[0]);
}

// A tensor that goes to a device's memory, or comes from it, is a new copy in each call.
static bool is_passed_as_it_is(const tg_flow_group *group, const tg_flow_tensor *tensor,
                               tg_side side) {
    const tg_flow_node *source = tensor->origin->node;
    if (!is_on_device(group)) {
        return !tg_flow_is_on_device(source);
    }
    return side == TG_SIDE_DEVICE && tg_flow_share_device(source, group->members.items[0]);
}

static void add_input(outliner *state, tg_flow_tensor *tensor) {
    const tg_flow_group *group = state->group;
    tg_cluster_port port = make_port(state->arena, tensor);
    bool gives_sizes = tg_flow_has_visited(&state->planned, tg_flow_group_value(group, tensor));
    port.side = is_on_device(group) && !gives_sizes ? tensor->side : TG_SIDE_HOST;
    port.is_weight = tg_flow_is_weight(tensor) && is_passed_as_it_is(group, tensor, port.side);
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
    TG_FOR_EACH (symbol, &group->trial->symbols) {
        if (symbol->is_element) {
            tg_flow_visit(arena, &state.planned, group->trial->inputs.items[symbol->input].node);
        }
    }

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

static void add_output(tg_arena *arena, tg_flow_tensor *tensor, tg_side side) {
    tg_flow_group *group = tensor->node->group;
    tg_cluster_port port = make_port(arena, tensor);
    port.side = is_on_device(group) ? tensor->side : TG_SIDE_HOST;
    if (!tensor->is_output && port.side == side) {
        tensor->is_output = true;
        tensor->output = group->cluster.outputs.count;
        TG_PUSH(arena, &group->cluster.outputs, port);
        group->cluster.has_side[side] = true;
    }
}

static void find_outputs(tg_arena *arena, tg_flow_node *node, tg_side side) {
    if (node->group && node->is_preserved) {
        add_output(arena, node->outputs.items[0], side);
    }
    for (int i = 0; i < node->def->data_input_count; i++) {
        tg_flow_tensor *input = node->inputs.items[i];
        if (input->node->group && input->node->group != node->group) {
            add_output(arena, input, side);
        }
    }
}

// A side runs for its outputs or for its checks. Either would test the shapes.
static void choose_sides(tg_arena *arena, tg_flow_group *group) {
    tg_cluster *cluster = &group->cluster;
    tg_side *input_sides = TG_NEW(arena, tg_side, group->trial->inputs.count);
    for (int i = 0; i < group->inputs.count; i++) {
        const tg_node *value = tg_flow_group_value(group, group->inputs.items[i]);
        input_sides[value->attributes.number] = cluster->inputs.items[i].side;
    }
    for (tg_side side = 0; side < TG_SIDE_COUNT; side++) {
        cluster->has_side[side] |= tg_cluster_checks_of(group->trial, input_sides, side).count > 0;
    }
    cluster->has_side[TG_SIDE_HOST] |= !cluster->has_side[TG_SIDE_DEVICE];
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
    for (tg_side side = 0; side < TG_SIDE_COUNT; side++) {
        TG_FOR_EACH (node, &flow->nodes) {
            find_outputs(flow->arena, *node, side);
        }
    }
    TG_FOR_EACH (group, &flow->groups) {
        find_inputs(flow->arena, *group);
        choose_sides(flow->arena, *group);
        (*group)->cluster.has_unknown_broadcast = (*group)->trial->has_unknown_broadcast;
        name_group(flow->arena, *group);
    }
}
