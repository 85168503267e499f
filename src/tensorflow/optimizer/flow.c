// Links the nodes of a GraphDef, sorts them, and finds what is fed, needed and passed on.
#include "tensorflow/optimizer/flow.h"

#include <string.h>

#include "tensorflow/controls.h"
#include "tensorflow/device/platform.h"

enum {
    MAX_COPIED_ELEMENTS = 128,
    MAX_COPIED_BYTES = 4096, // Of the NodeDef of a larger constant that repeats one value.
    MAX_OUTPUTS = 1 << 16,   // Of a node. An edge that names a port makes all those before it.
};

tg_flow_tensor *tg_flow_output(tg_arena *arena, tg_flow_node *node, int port) {
    if (port == TG_CONTROL_PORT) {
        return &node->control;
    }
    if (port >= MAX_OUTPUTS) {
        tg_arena_fail(arena, TG_UNIMPLEMENTED, "node '%s' has more than %d outputs",
                      node->def->name, MAX_OUTPUTS);
    }
    while (node->outputs.count <= port) {
        tg_flow_tensor *tensor = TG_NEW(arena, tg_flow_tensor, 1);
        tensor->node = node;
        tensor->port = node->outputs.count;
        tensor->shape.rank = TG_UNKNOWN_RANK;
        tensor->origin = tensor;
        TG_PUSH(arena, &node->outputs, tensor);
    }
    return node->outputs.items[port];
}

bool tg_flow_is_op(const tg_flow_node *node, const char *op, int data_input_count) {
    return strcmp(node->def->op, op) == 0 && node->def->data_input_count == data_input_count;
}

bool tg_flow_is_back_edge(const tg_flow_tensor *input, const tg_flow_node *user) {
    return input->node->role == TG_ROLE_NEXT_ITERATION && user->role == TG_ROLE_MERGE;
}

bool tg_flow_is_weight(const tg_flow_tensor *tensor) {
    const tg_flow_node *source = tensor->origin->node;
    source = source->pushed ? source->pushed->origin->node : source;
    return source->gives_weight && !source->is_changing;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_on_local(const tg_flow_node *node, const char *type) {
    const char *device = tg_controls_local_device(node->def->device);
    return device && starts_with(device, type);
}

bool tg_flow_is_on_local_cpu(const tg_flow_node *node) {
    return is_on_local(node, "CPU:");
}

bool tg_flow_is_on_device(const tg_flow_node *node) {
    return is_on_local(node, TG_DEVICE_TYPE ":");
}

bool tg_flow_is_local(const tg_flow_node *node) {
    return tg_flow_is_on_local_cpu(node) || tg_flow_is_on_device(node);
}

bool tg_flow_share_device(const tg_flow_node *a, const tg_flow_node *b) {
    return strcmp(a->def->device, b->def->device) == 0;
}

bool tg_flow_is_transparent(const tg_flow_node *node) {
    return node->is_copied || node->role == TG_ROLE_NO_OP;
}

bool tg_flow_may_follow(const tg_flow_node *node, const tg_flow_group *group) {
    return tg_flow_is_transparent(node) && node->position.stage == group->position.stage &&
           node->position.site == group->position.site;
}

bool tg_flow_has_visited(const tg_map *visited, const void *address) {
    return tg_map_get(visited, (const void *)&address, sizeof address) != NULL;
}

bool tg_flow_visit(tg_arena *arena, tg_map *visited, const void *address) {
    if (tg_flow_has_visited(visited, address)) {
        return false;
    }
    tg_map_put(arena, visited, (const void *)&address, sizeof address, visited);
    return true;
}

static tg_flow_node *find_node(tg_arena *arena, const tg_map *by_name, const char *name) {
    tg_flow_node *node = tg_map_get(by_name, name, strlen(name));
    if (!node) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "the graph has no node '%s'", name);
    }
    return node;
}

static void check_inputs(tg_arena *arena, const tg_flow_node *node) {
    if (node->def->data_input_count < tg_role_least_inputs(node->role)) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "node '%s' lacks an input", node->def->name);
    }
}

static void link_inputs(tg_arena *arena, const tg_map *by_name, tg_flow_node *node) {
    TG_FOR_EACH (input, &node->def->inputs) {
        tg_flow_node *source = find_node(arena, by_name, input->node);
        TG_PUSH(arena, &node->inputs, tg_flow_output(arena, source, input->port));
    }
    check_inputs(arena, node);
}

static void join_frame(tg_arena *arena, tg_map *frames, tg_flow_node *enter) {
    tg_bytes name = tg_attribute_bytes(enter->def, "frame_name");
    enter->frame = tg_map_get(frames, name.data, name.size);
    if (!enter->frame) {
        enter->frame = TG_NEW(arena, tg_frame, 1);
        tg_map_put(arena, frames, name.data, name.size, enter->frame);
    }
    TG_PUSH(arena, &enter->frame->enters, enter);
}

static tg_flow_node *make_node(tg_flow *flow, const tg_node_def *def) {
    tg_flow_node *node = TG_NEW(flow->arena, tg_flow_node, 1);
    node->def = def;
    node->role = tg_role_of(def->op);
    node->control = (tg_flow_tensor){.node = node, .port = TG_CONTROL_PORT};
    TG_PUSH(flow->arena, &flow->nodes, node);
    return node;
}

// Edges are written anew from the names, and must lead to the same nodes when they are read.
static void check_name(tg_arena *arena, const tg_map *by_name, const char *name) {
    tg_input_def edge = tg_input_def_parse(arena, (tg_bytes){name, strlen(name)});
    if (strcmp(edge.node, name) != 0 || tg_map_get(by_name, name, strlen(name))) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "no edge could name the node '%s'", name);
    }
}

static tg_map make_nodes(tg_flow *flow) {
    tg_arena *arena = flow->arena;
    tg_map by_name = {0};
    tg_map frames = {0};
    TG_FOR_EACH (def, &flow->def.nodes) {
        check_name(arena, &by_name, def->name);
        tg_flow_node *node = make_node(flow, def);
        if (node->role == TG_ROLE_ENTER) {
            join_frame(arena, &frames, node);
        }
        tg_map_put(arena, &by_name, def->name, strlen(def->name), node);
    }
    TG_FOR_EACH (node, &flow->nodes) {
        link_inputs(arena, &by_name, *node);
    }
    return by_name;
}

static void list_users(tg_flow *flow) {
    TG_FOR_EACH (node, &flow->nodes) {
        (*node)->users.count = 0;
        TG_FOR_EACH (output, &(*node)->outputs) {
            (*output)->is_used = false;
        }
    }
    TG_FOR_EACH (node, &flow->nodes) {
        TG_FOR_EACH (input, &(*node)->inputs) {
            (*input)->is_used = true;
            TG_PUSH(flow->arena, &(*input)->node->users, *node);
            (*node)->unsorted_inputs += !tg_flow_is_back_edge(*input, *node);
        }
    }
}

// Any value in a loop may come to depend on any of its inputs, so they all enter together.
static void make_ready(tg_arena *arena, tg_flow_nodes *ready, tg_flow_node *node) {
    if (node->role != TG_ROLE_ENTER) {
        TG_PUSH(arena, ready, node);
    } else if (++node->frame->ready_count == node->frame->enters.count) {
        node->frame->ready_count = 0;
        TG_FOR_EACH (enter, &node->frame->enters) {
            TG_PUSH(arena, ready, *enter);
        }
    }
}

static void sort_nodes(tg_flow *flow) {
    list_users(flow);
    tg_flow_nodes ready = {0};
    for (int i = flow->nodes.count - 1; i >= 0; i--) {
        if (flow->nodes.items[i]->unsorted_inputs == 0) {
            make_ready(flow->arena, &ready, flow->nodes.items[i]);
        }
    }
    tg_flow_nodes sorted = {0};
    while (ready.count > 0) {
        tg_flow_node *node = ready.items[--ready.count];
        TG_PUSH(flow->arena, &sorted, node);
        TG_FOR_EACH (user, &node->users) {
            if (!tg_flow_is_back_edge(&node->control, *user) && --(*user)->unsorted_inputs == 0) {
                make_ready(flow->arena, &ready, *user);
            }
        }
    }
    if (sorted.count != flow->nodes.count) {
        tg_arena_fail(flow->arena, TG_INVALID_ARGUMENT, "the graph has a cycle that is no loop");
    }
    flow->nodes = sorted;
}

// Grappler does not list the feeds. A function has none, and fetches only its results. In a
// session, any preserved node may be one. Returns whether this is a session.
static bool mark_endpoints(tg_arena *arena, const tg_map *by_name, const tg_strings *preserved,
                           const tg_strings *fetched) {
    bool is_session = false;
    TG_FOR_EACH (name, fetched) {
        tg_flow_node *node = find_node(arena, by_name, *name);
        node->is_fetched = true;
        is_session |= node->role != TG_ROLE_RESULT;
    }
    TG_FOR_EACH (name, preserved) {
        // An earlier pass may have removed a node that nothing needs.
        tg_flow_node *node = tg_map_get(by_name, *name, strlen(*name));
        if (node) {
            node->is_preserved = true;
            node->may_be_fed = is_session;
        }
    }
    return is_session;
}

// What leads only to a feed is still in the graph, but will not run, and perhaps could not.
static void mark_needed(tg_flow *flow) {
    tg_flow_nodes pending = {0};
    TG_FOR_EACH (node, &flow->nodes) {
        if ((*node)->is_preserved) {
            TG_PUSH(flow->arena, &pending, *node);
        }
    }
    while (pending.count > 0) {
        tg_flow_node *node = pending.items[--pending.count];
        if (node->is_needed || (node->may_be_fed && !node->is_fetched)) {
            continue;
        }
        node->is_needed = true;
        TG_FOR_EACH (input, &node->inputs) {
            TG_PUSH(flow->arena, &pending, (*input)->node);
        }
    }
}

static bool is_small_constant(tg_arena *arena, const tg_flow_node *node) {
    tg_tensor_def tensor;
    tg_scalar value;
    return node->role == TG_ROLE_CONSTANT &&
           tg_attribute_find_tensor(node->def, "value", &tensor) &&
           (tensor.count <= MAX_COPIED_ELEMENTS ||
            (node->def->encoded.size <= MAX_COPIED_BYTES &&
             tg_tensor_def_is_uniform(arena, &tensor, &value)));
}

static void classify(tg_arena *arena, tg_flow_node *node, bool is_session) {
    node->gives_weight = node->role == TG_ROLE_READ
                             ? !is_session
                             : node->role == TG_ROLE_CONSTANT && !node->may_be_fed;
    node->is_copied = !node->may_be_fed && is_small_constant(arena, node);
    node->follows_input = node->may_be_fed || node->role == TG_ROLE_ENTER ||
                          (node->def->data_input_count == 0 && node->role != TG_ROLE_CONSTANT);
    for (int i = 0; i < node->def->data_input_count; i++) {
        node->follows_input |= node->inputs.items[i]->node->follows_input;
    }
}

// The input whose buffer comes out again, or NULL.
static const tg_flow_tensor *find_passed_input(tg_flow_node *node) {
    switch (node->may_be_fed ? TG_ROLE_COMPUTE : node->role) {
    case TG_ROLE_IDENTITY:
    case TG_ROLE_SWITCH:
    case TG_ROLE_ENTER:
    case TG_ROLE_NEXT_ITERATION:
        return node->inputs.items[0];
    default:
        return NULL;
    }
}

// For the Merge of a loop variable that each iteration hands back unchanged: its first value.
static const tg_flow_tensor *find_invariant(const tg_flow_node *node) {
    if (node->role != TG_ROLE_MERGE || node->def->data_input_count != 2 || node->may_be_fed) {
        return NULL;
    }
    for (int i = 0; i < 2; i++) {
        const tg_flow_tensor *input = node->inputs.items[i];
        if (tg_flow_is_back_edge(input, node) && input->origin->node == node &&
            input->origin->port == 0) {
            return node->inputs.items[1 - i];
        }
    }
    return NULL;
}

// The second sweep sees where the back edges came from in the first.
static void find_origins(tg_flow *flow) {
    TG_FOR_EACH (node, &flow->nodes) {
        TG_FOR_EACH (output, &(*node)->outputs) {
            (*output)->origin = *output;
        }
    }
    for (int sweep = 0; sweep < 2; sweep++) {
        TG_FOR_EACH (node, &flow->nodes) {
            const tg_flow_tensor *passed = find_passed_input(*node);
            const tg_flow_tensor *invariant = find_invariant(*node);
            TG_FOR_EACH (output, &(*node)->outputs) {
                if (passed || (invariant && (*output)->port == 0)) {
                    (*output)->origin = (passed ? passed : invariant)->origin;
                }
            }
        }
    }
}

static void analyze(tg_flow *flow) {
    TG_FOR_EACH (node, &flow->nodes) {
        classify(flow->arena, *node, flow->is_session);
    }
    find_origins(flow);
}

tg_flow *tg_flow_create(tg_arena *arena, tg_bytes graph_def, const tg_strings *preserved,
                        const tg_strings *fetched) {
    tg_flow *flow = TG_NEW(arena, tg_flow, 1);
    flow->arena = arena;
    flow->def = tg_graph_def_parse(arena, graph_def);
    tg_map by_name = make_nodes(flow);
    sort_nodes(flow);
    flow->is_session = mark_endpoints(arena, &by_name, preserved, fetched);
    mark_needed(flow);
    analyze(flow);
    return flow;
}

static const tg_node_def *define(tg_arena *arena, const tg_text *message) {
    tg_node_def def = tg_node_def_parse(arena, tg_bytes_of_text(message));
    return tg_arena_copy(arena, &def, 1, sizeof def);
}

static const tg_node_def *define_op(tg_arena *arena, const char *name, const char *op,
                                    const char *device, tg_bytes attributes) {
    tg_text message = tg_node_def_start(arena, name, op, device);
    tg_text_append(arena, &message, attributes.data, (int64_t)attributes.size);
    return define(arena, &message);
}

tg_flow_node *tg_flow_add_node(tg_flow *flow, const tg_flow_node *near, const char *op,
                               tg_bytes attributes) {
    tg_arena *arena = flow->arena;
    const char *name = tg_arena_format(arena, "%s/tegula_%d", near->def->name, flow->added_count++);
    tg_flow_node *node = make_node(flow, define_op(arena, name, op, near->def->device, attributes));
    node->is_added = true;
    node->is_needed = true;
    return node;
}

tg_flow_node *tg_flow_copy_node(tg_flow *flow, const tg_flow_node *node) {
    tg_arena *arena = flow->arena;
    tg_text attributes = {0};
    TG_FOR_EACH (attribute, &node->def->attributes) {
        tg_attribute_put(arena, &attributes, tg_bytes_to_string(arena, attribute->name),
                         attribute->value);
    }
    tg_flow_node *copy = tg_flow_add_node(flow, node, node->def->op, tg_bytes_of_text(&attributes));
    copy->frame = node->frame;
    copy->site = node->site;
    TG_FOR_EACH (input, &node->inputs) {
        TG_PUSH(arena, &copy->inputs, *input);
        TG_PUSH(arena, &(*input)->node->users, copy);
    }
    TG_FOR_EACH (output, &node->outputs) {
        tg_flow_tensor *tensor = tg_flow_output(arena, copy, (*output)->port);
        *tensor = **output;
        tensor->node = copy;
    }
    return copy;
}

void tg_flow_move_output(tg_arena *arena, tg_flow_tensor *tensor, tg_flow_node *node) {
    tensor->node = node;
    tensor->port = node->outputs.count;
    TG_PUSH(arena, &node->outputs, tensor);
}

void tg_flow_run_after(tg_arena *arena, tg_flow_node *node, tg_flow_node *earlier) {
    TG_FOR_EACH (input, &node->inputs) {
        if (*input == &earlier->control) {
            return;
        }
    }
    TG_PUSH(arena, &node->inputs, &earlier->control);
}

void tg_flow_redefine(tg_flow *flow, tg_flow_node *node, const char *op, tg_bytes attributes) {
    node->def = define_op(flow->arena, node->def->name, op, node->def->device, attributes);
    node->role = tg_role_of(op);
}

void tg_flow_make_no_op(tg_flow *flow, tg_flow_node *node) {
    tg_flow_tensors controls = {0};
    TG_FOR_EACH (input, &node->inputs) {
        if ((*input)->port == TG_CONTROL_PORT) {
            TG_PUSH(flow->arena, &controls, *input);
        }
    }
    tg_flow_redefine(flow, node, "NoOp", (tg_bytes){0});
    node->inputs = controls;
    node->outputs = (tg_flow_tensors){0};
}

static bool has_its_defined_inputs(const tg_flow_node *node) {
    bool agree = node->inputs.count == node->def->inputs.count;
    for (int i = 0; agree && i < node->inputs.count; i++) {
        const tg_flow_tensor *input = node->inputs.items[i];
        tg_input_def defined = node->def->inputs.items[i];
        agree = input->port == defined.port && strcmp(input->node->def->name, defined.node) == 0;
    }
    return agree;
}

static tg_text copy_without(tg_arena *arena, const tg_node_def *def, int number) {
    tg_text message = {0};
    tg_bytes rest = def->encoded;
    for (tg_wire_field field; tg_wire_next(arena, &rest, &field);) {
        if (field.number != number) {
            tg_text_append(arena, &message, field.encoded.data, (int64_t)field.encoded.size);
        }
    }
    return message;
}

void tg_flow_move_to_device(tg_flow *flow, tg_flow_node *node, const char *device) {
    tg_text message = copy_without(flow->arena, node->def, TG_NODE_DEF_DEVICE);
    tg_wire_put_string(flow->arena, &message, TG_NODE_DEF_DEVICE, device);
    node->def = define(flow->arena, &message);
}

void tg_flow_add_attributes(tg_flow *flow, tg_flow_node *node, tg_bytes attributes) {
    tg_text message = {0};
    tg_text_append(flow->arena, &message, node->def->encoded.data,
                   (int64_t)node->def->encoded.size);
    tg_text_append(flow->arena, &message, attributes.data, (int64_t)attributes.size);
    node->def = define(flow->arena, &message);
}

static void redefine_inputs(tg_arena *arena, tg_flow_node *node) {
    tg_text message = copy_without(arena, node->def, TG_NODE_DEF_INPUT);
    TG_FOR_EACH (input, &node->inputs) {
        tg_node_def_put_input(arena, &message,
                              (tg_input_def){(*input)->node->def->name, (*input)->port});
    }
    node->def = define(arena, &message);
}

void tg_flow_relink(tg_flow *flow) {
    TG_FOR_EACH (node, &flow->nodes) {
        if (!has_its_defined_inputs(*node)) {
            redefine_inputs(flow->arena, *node);
        }
        check_inputs(flow->arena, *node); // It may have come from a function.
    }
    sort_nodes(flow);
    analyze(flow);
}
