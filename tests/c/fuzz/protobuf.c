// TensorFlow's messages. A GraphDef goes through the optimizer, which reads its functions,
// attributes and constants. What comes out can be read again, and so can its clusters.
#include "fuzz/graphs.h"
#include "tensorflow/optimizer/passes.h"

enum {
    GRAPH_LIBRARY = 2,
    LIBRARY_FUNCTION = 1,
};

// The last in the graph's library.
static tg_bytes function;

static tg_bytes find_function(tg_arena *arena, const char *name) {
    (void)arena;
    (void)name;
    return function;
}

// In place of Grappler's inference, a node's attributes give its outputs' dtype and shape.
static void describe_outputs(const tg_flow_node *node) {
    tg_tensor_def told = {.dtype = tg_attribute_dtype(node->def, "T", TG_F32),
                          .shape.rank = TG_UNKNOWN_RANK};
    if (node->role == TG_ROLE_CONSTANT) {
        told = tg_attribute_tensor(node->def, "value");
    } else if (tg_attribute_exists(node->def, "shape")) {
        told.shape = tg_attribute_shape(node->def, "shape");
    }
    TG_FOR_EACH (output, &node->outputs) {
        (*output)->has_dtype = true;
        (*output)->dtype = told.dtype;
        (*output)->shape = told.shape;
    }
}

static tg_flow *load(tg_arena *arena, tg_bytes graph_def) {
    tg_graph_def graph = tg_graph_def_parse(arena, graph_def);
    tg_strings results = {0};
    TG_FOR_EACH (node, &graph.nodes) {
        if (tg_role_of(node->op) == TG_ROLE_RESULT) {
            TG_PUSH(arena, &results, node->name);
        }
    }
    return tg_flow_create(arena, graph_def, &results, &results);
}

static void read_back(void *context) {
    const tg_flow *flow = context;
    tg_arena *arena = flow->arena;
    tg_text joined = {0};
    tg_pieces pieces = tg_flow_rewrite(flow);
    TG_FOR_EACH (piece, &pieces.list) {
        tg_text_append(arena, &joined, piece->data, (int64_t)piece->size);
    }
    load(arena, tg_bytes_of_text(&joined));
    TG_FOR_EACH (group, &flow->groups) {
        tg_cluster cluster = tg_cluster_parse(arena, (*group)->encoded);
        FUZZ_PROMISE(arena, cluster.nodes.count == (*group)->cluster.nodes.count);
    }
}

static bool read_graph(tg_arena *arena, tg_bytes graph_def) {
    tg_flow *flow = load(arena, graph_def);
    if (!tg_flow_screen(flow)) {
        return false;
    }
    TG_FOR_EACH (node, &flow->nodes) {
        describe_outputs(*node);
    }
    tg_bytes library = tg_wire_find(arena, graph_def, GRAPH_LIBRARY).bytes;
    function = tg_wire_find(arena, library, LIBRARY_FUNCTION).bytes;
    tg_flow_open_calls(flow, find_function, &(tg_map){0});
    tg_flow_cluster(flow, TG_CLUSTER_ALL);
    fuzz_must_pass(arena, read_back, flow);
    return flow->groups.count > 0;
}

const fuzz_parser fuzz_protobuf = {"protobuf", fuzz_draw_graphs, read_graph};
