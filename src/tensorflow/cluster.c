// Writes a cluster down, reads it back, and turns it into a graph.
#include "tensorflow/cluster.h"

#include <string.h>

#include "tensorflow/import.h"

enum {
    CLUSTER_INPUT = 1,
    CLUSTER_OUTPUT,
    CLUSTER_NODE,
    CLUSTER_HAS_HOST_SIDE,
    CLUSTER_HAS_DEVICE_SIDE,
    CLUSTER_HAS_UNKNOWN_BROADCAST,
};

enum {
    PORT_TENSOR = 1,
    PORT_TYPE,
    PORT_SHAPE,
    PORT_IS_WEIGHT,
    PORT_IS_ON_DEVICE,
};

static void put_ports(tg_arena *arena, tg_text *message, int number,
                      const tg_cluster_ports *ports) {
    TG_FOR_EACH (port, ports) {
        tg_text fields = {0};
        tg_wire_put_string(arena, &fields, PORT_TENSOR, port->tensor);
        tg_wire_put_integer(arena, &fields, PORT_TYPE, tg_dtype_to_tensorflow(port->dtype));
        tg_wire_put_bytes(arena, &fields, PORT_SHAPE, tg_shape_def_encode(arena, &port->shape));
        tg_wire_put_integer(arena, &fields, PORT_IS_WEIGHT, port->is_weight);
        tg_wire_put_integer(arena, &fields, PORT_IS_ON_DEVICE, port->side == TG_SIDE_DEVICE);
        tg_wire_put_bytes(arena, message, number, tg_bytes_of_text(&fields));
    }
}

tg_bytes tg_cluster_encode(tg_arena *arena, const tg_cluster *cluster) {
    tg_text message = {0};
    put_ports(arena, &message, CLUSTER_INPUT, &cluster->inputs);
    put_ports(arena, &message, CLUSTER_OUTPUT, &cluster->outputs);
    TG_FOR_EACH (node, &cluster->nodes) {
        tg_wire_put_bytes(arena, &message, CLUSTER_NODE, *node);
    }
    tg_wire_put_integer(arena, &message, CLUSTER_HAS_HOST_SIDE, cluster->has_side[TG_SIDE_HOST]);
    tg_wire_put_integer(arena, &message, CLUSTER_HAS_DEVICE_SIDE,
                        cluster->has_side[TG_SIDE_DEVICE]);
    tg_wire_put_integer(arena, &message, CLUSTER_HAS_UNKNOWN_BROADCAST,
                        cluster->has_unknown_broadcast);
    return tg_bytes_of_text(&message);
}

static tg_cluster_port parse_port(tg_arena *arena, tg_bytes message) {
    tg_cluster_port port = {
        .tensor = tg_bytes_to_string(arena, tg_wire_find(arena, message, PORT_TENSOR).bytes),
        .shape = tg_shape_def_parse(arena, tg_wire_find(arena, message, PORT_SHAPE).bytes),
        .is_weight = tg_wire_find(arena, message, PORT_IS_WEIGHT).bits != 0,
        .side =
            tg_wire_find(arena, message, PORT_IS_ON_DEVICE).bits ? TG_SIDE_DEVICE : TG_SIDE_HOST,
    };
    int64_t type = (int64_t)tg_wire_find(arena, message, PORT_TYPE).bits;
    if (!tg_dtype_from_tensorflow(type, &port.dtype) || port.shape.rank == TG_UNKNOWN_RANK) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "'%s' has no type or no rank", port.tensor);
    }
    return port;
}

tg_cluster tg_cluster_parse(tg_arena *arena, tg_bytes message) {
    tg_cluster cluster = {0};
    for (tg_wire_field field; tg_wire_next(arena, &message, &field);) {
        switch (field.number) {
        case CLUSTER_INPUT:
            TG_PUSH(arena, &cluster.inputs, parse_port(arena, field.bytes));
            break;
        case CLUSTER_OUTPUT:
            TG_PUSH(arena, &cluster.outputs, parse_port(arena, field.bytes));
            break;
        case CLUSTER_NODE:
            TG_PUSH(arena, &cluster.nodes, field.bytes);
            break;
        case CLUSTER_HAS_HOST_SIDE:
            cluster.has_side[TG_SIDE_HOST] = field.bits != 0;
            break;
        case CLUSTER_HAS_DEVICE_SIDE:
            cluster.has_side[TG_SIDE_DEVICE] = field.bits != 0;
            break;
        case CLUSTER_HAS_UNKNOWN_BROADCAST:
            cluster.has_unknown_broadcast = field.bits != 0;
            break;
        default:
            tg_arena_fail(arena, TG_INVALID_ARGUMENT,
                          "this build of Tegula did not make the cluster");
        }
    }
    return cluster;
}

static tg_node *find_value(tg_arena *arena, const tg_map *values, const char *tensor) {
    tg_node *value = tg_map_get(values, tensor, strlen(tensor));
    if (!value) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "the cluster has no tensor '%s'", tensor);
    }
    return value;
}

static void import_node(tg_importer *importer, tg_map *values, const tg_node_def *node) {
    tg_arena *arena = node->arena;
    tg_node **inputs = TG_NEW(arena, tg_node *, node->data_input_count);
    for (int i = 0; i < node->data_input_count; i++) {
        inputs[i] = find_value(arena, values, tg_input_def_format(arena, node->inputs.items[i]));
    }
    tg_nodes outputs = tg_import_node(importer, node, inputs);
    for (int port = 0; port < outputs.count; port++) {
        const char *tensor = tg_input_def_format(arena, (tg_input_def){node->name, port});
        tg_map_put(arena, values, tensor, strlen(tensor), outputs.items[port]);
    }
}

// By id: the device's if the node needs an element that is there.
static const tg_side *find_sides(const tg_graph *graph, const tg_side *input_sides) {
    tg_side *sides = TG_NEW(graph->arena, tg_side, graph->nodes.count);
    TG_FOR_EACH (item, &graph->nodes) {
        const tg_node *node = *item;
        if (node->kind == TG_NODE_INPUT) {
            sides[node->id] = input_sides[node->attributes.number];
        }
        for (int i = 0; i < node->operand_count; i++) {
            if (sides[node->operands[i]->id] == TG_SIDE_DEVICE) {
                sides[node->id] = TG_SIDE_DEVICE;
            }
        }
    }
    return sides;
}

tg_nodes tg_cluster_checks_of(const tg_graph *graph, const tg_side *input_sides, tg_side side) {
    const tg_side *sides = find_sides(graph, input_sides);
    tg_nodes checks = {0};
    TG_FOR_EACH (check, &graph->checks) {
        if (sides[(*check)->id] == side) {
            TG_PUSH(graph->arena, &checks, *check);
        }
    }
    return checks;
}

// The optimizer has seen to this for the shapes that it knew.
static void expect_only_host_memory(const tg_graph *graph, const tg_side *input_sides) {
    const tg_side *sides = find_sides(graph, input_sides);
    bool reads_device = false;
    TG_FOR_EACH (output, &graph->outputs) {
        reads_device |= sides[(*output)->id] == TG_SIDE_DEVICE;
    }
    TG_FOR_EACH (symbol, &graph->symbols) {
        reads_device |= symbol->is_element && input_sides[symbol->input] == TG_SIDE_DEVICE;
    }
    if (reads_device) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT,
                      "with these shapes, a size depends on a tensor in the device's memory");
    }
}

void tg_cluster_build(tg_graph *graph, const tg_cluster *cluster, tg_side side) {
    tg_arena *arena = graph->arena;
    tg_map values = {0};
    tg_side *input_sides = TG_NEW(arena, tg_side, cluster->inputs.count);
    TG_FOR_EACH (input, &cluster->inputs) {
        input_sides[graph->inputs.count] = input->side;
        tg_node *value =
            tg_build_input(graph, input->dtype, input->shape.rank, input->shape.extents,
                           input->is_weight && input->side == side);
        tg_map_put(arena, &values, input->tensor, strlen(input->tensor), value);
    }

    tg_importer *importer = tg_importer_create(graph);
    TG_FOR_EACH (encoded, &cluster->nodes) {
        tg_node_def node = tg_node_def_parse(arena, *encoded);
        import_node(importer, &values, &node);
    }

    TG_FOR_EACH (output, &cluster->outputs) {
        if (output->side == side) {
            tg_build_output(graph, find_value(arena, &values, output->tensor));
        }
    }
    if (cluster->has_side[TG_SIDE_HOST] && cluster->has_side[TG_SIDE_DEVICE]) {
        graph->checks = tg_cluster_checks_of(graph, input_sides, side);
    }
    if (side == TG_SIDE_HOST) {
        expect_only_host_memory(graph, input_sides);
    }
}
