// Writes the GraphDef in which each group is one node. What does not change is copied as it was.
#include "tensorflow/optimizer/passes.h"

static void add_piece(tg_arena *arena, tg_pieces *pieces, tg_bytes piece) {
    if (piece.size > 0) {
        TG_PUSH(arena, &pieces->list, piece);
        pieces->size += piece.size;
    }
}

static void add_node_header(tg_arena *arena, tg_pieces *graph, size_t size) {
    tg_text header = {0};
    tg_wire_put_header(arena, &header, TG_GRAPH_DEF_NODE, size);
    add_piece(arena, graph, tg_bytes_of_text(&header));
}

static void add_node(tg_arena *arena, tg_pieces *graph, tg_bytes node) {
    add_node_header(arena, graph, node.size);
    add_piece(arena, graph, node);
}

// A preserved member lives on as an Identity of its name, and is read there.
static bool has_moved(const tg_flow_tensor *tensor) {
    return tensor->node->group && !tensor->node->is_preserved;
}

static void put_inputs(tg_arena *arena, tg_text *node, const tg_flow_tensors *inputs) {
    tg_map awaited = {0};
    TG_FOR_EACH (item, inputs) {
        const tg_flow_tensor *tensor = *item;
        const tg_flow_group *group = tensor->node->group;
        if (!has_moved(tensor)) {
            tg_node_def_put_input(arena, node,
                                  (tg_input_def){tensor->node->def->name, tensor->port});
        } else if (tensor->port != TG_CONTROL_PORT) {
            tg_node_def_put_input(arena, node, (tg_input_def){group->name, tensor->output});
        } else if (tg_flow_visit(arena, &awaited, group)) {
            tg_node_def_put_input(arena, node, (tg_input_def){group->name, TG_CONTROL_PORT});
        }
    }
}

static void add_kept_node(tg_arena *arena, tg_pieces *graph, const tg_flow_node *node) {
    bool is_rewired = false;
    TG_FOR_EACH (input, &node->inputs) {
        is_rewired |= has_moved(*input);
    }
    if (!is_rewired) {
        add_node(arena, graph, node->def->encoded);
        return;
    }

    tg_pieces fields = {0};
    tg_bytes rest = node->def->encoded;
    for (tg_wire_field field; tg_wire_next(arena, &rest, &field);) {
        if (field.number != TG_NODE_DEF_INPUT) {
            add_piece(arena, &fields, field.encoded);
        }
    }
    tg_text inputs = {0};
    put_inputs(arena, &inputs, &node->inputs);
    add_piece(arena, &fields, tg_bytes_of_text(&inputs));

    add_node_header(arena, graph, fields.size);
    TG_FOR_EACH (field, &fields.list) {
        add_piece(arena, graph, *field);
    }
}

static void add_stand_in(tg_arena *arena, tg_pieces *graph, const tg_flow_node *member) {
    const tg_flow_tensor *tensor = member->outputs.items[0];
    tg_text node = tg_node_def_start(arena, member->def->name, "Identity", member->def->device);
    tg_node_def_put_input(arena, &node, (tg_input_def){member->group->name, tensor->output});
    tg_attribute_put_dtype(arena, &node, "T", tensor->dtype);
    add_node(arena, graph, tg_bytes_of_text(&node));
}

static void put_types(tg_arena *arena, tg_text *node, const char *name,
                      const tg_cluster_ports *ports) {
    tg_text list = {0};
    TG_FOR_EACH (port, ports) {
        tg_wire_put_integer(arena, &list, TG_ATTRIBUTE_TYPE, tg_dtype_to_tensorflow(port->dtype));
    }
    tg_attribute_put_bytes(arena, node, name, TG_ATTRIBUTE_LIST, tg_bytes_of_text(&list));
}

static void put_host_memory(tg_arena *arena, tg_text *node, const char *name,
                            const tg_cluster_ports *ports) {
    tg_text list = {0};
    for (int i = 0; i < ports->count; i++) {
        if (ports->items[i].side == TG_SIDE_HOST) {
            tg_wire_put_integer(arena, &list, TG_ATTRIBUTE_INTEGER, i);
        }
    }
    tg_attribute_put_bytes(arena, node, name, TG_ATTRIBUTE_LIST, tg_bytes_of_text(&list));
}

static void add_cluster(tg_arena *arena, tg_pieces *graph, const tg_flow_group *group) {
    tg_text node =
        tg_node_def_start(arena, group->name, TG_CLUSTER_OP, group->members.items[0]->def->device);
    put_inputs(arena, &node, &group->inputs);
    put_inputs(arena, &node, &group->control_inputs);
    put_types(arena, &node, TG_CLUSTER_INPUT_TYPES, &group->cluster.inputs);
    put_types(arena, &node, TG_CLUSTER_OUTPUT_TYPES, &group->cluster.outputs);
    if (tg_flow_is_on_device(group->members.items[0])) {
        put_host_memory(arena, &node, TG_HOST_INPUTS, &group->cluster.inputs);
        put_host_memory(arena, &node, TG_HOST_OUTPUTS, &group->cluster.outputs);
    }
    tg_attribute_put_bytes(arena, &node, TG_CLUSTER_ATTRIBUTE, TG_ATTRIBUTE_STRING, group->encoded);
    add_node(arena, graph, tg_bytes_of_text(&node));
}

tg_pieces tg_flow_rewrite(const tg_flow *flow) {
    tg_pieces graph = {0};
    TG_FOR_EACH (node, &flow->nodes) {
        if (!(*node)->group) {
            add_kept_node(flow->arena, &graph, *node);
        } else if ((*node)->is_preserved) {
            add_stand_in(flow->arena, &graph, *node);
        }
    }
    TG_FOR_EACH (group, &flow->groups) {
        add_cluster(flow->arena, &graph, *group);
    }
    TG_FOR_EACH (field, &flow->def.other_fields) {
        add_piece(flow->arena, &graph, *field);
    }
    return graph;
}
