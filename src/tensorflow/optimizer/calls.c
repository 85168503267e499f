// Opens Keras' calls of functions that are one convolution, or its gradients, compiled with XLA.
//
// Keras makes these for the grouped and channels-first convolutions that TensorFlow's own CPU
// kernels refuse. An opened call is therefore good only if its convolutions all end up in clusters.
#include <string.h>

#include "base/log.h"
#include "tensorflow/optimizer/passes.h"

// The numbers of fields.
enum {
    GRAPH_LIBRARY = 2,
    LIBRARY_FUNCTION = 1,
    FUNCTION_SIGNATURE = 1,
    FUNCTION_NODE = 3,
    FUNCTION_RESULT = 4,
    SIGNATURE_INPUT = 2,
    SIGNATURE_OUTPUT = 3,
    ATTRIBUTE_FUNCTION = 10,
    NAME = 1, // Of a signature, of its inputs and outputs, and of a function in an attribute.
};

enum {
    MAX_BODY_NODES = 128
};

// TensorFlow puts a Python function's name into those of its traces and their gradients. The last
// is Keras 2's. A function of another name is the user's own, who has asked for XLA.
static const char *const keras_names[] = {"__conv_xla_", "__run_conv_",
                                          "__jit_compiled_convolution_op_"};

typedef enum part {
    FOREIGN,
    GLUE,
    INDEXING, // Glue only if it works on integers.
    FORWARD,
    INPUT_GRADIENT,
    FILTER_GRADIENT,
    PART_COUNT,
} part;

// Each has one list of outputs, so the index in a function's "node:list:index" is the port.
static const struct {
    const char *op;
    part part;
} parts[] = {
    {"Conv2D", FORWARD},
    {"Conv3D", FORWARD},
    {"Conv2DBackpropInput", INPUT_GRADIENT},
    {"Conv3DBackpropInputV2", INPUT_GRADIENT},
    {"Conv2DBackpropFilter", FILTER_GRADIENT},
    {"Conv3DBackpropFilterV2", FILTER_GRADIENT},
    {"BatchToSpaceND", GLUE},
    {"Cast", GLUE},
    {"Const", GLUE},
    {"ExpandDims", GLUE},
    {"Identity", GLUE},
    {"NoOp", GLUE},
    {"ReadVariableOp", GLUE},
    {"Reshape", GLUE},
    {"Shape", GLUE},
    {"ShapeN", GLUE},
    {"SpaceToBatchND", GLUE},
    {"Squeeze", GLUE},
    {"Transpose", GLUE},
    {"AddV2", INDEXING},
    {"ConcatV2", INDEXING},
    {"FloorMod", INDEXING},
    {"InvertPermutation", INDEXING},
    {"Pack", INDEXING},
    {"StridedSlice", INDEXING},
    {"Sub", INDEXING},
};

typedef struct function {
    TG_LIST(tg_node_def) nodes;
    tg_strings parameters;
    tg_strings results; // The tensors that it returns.
} function;

static part part_of(const tg_node_def *node) {
    part found = FOREIGN;
    for (int i = 0; i < TG_COUNT_OF(parts); i++) {
        found = strcmp(parts[i].op, node->op) == 0 ? parts[i].part : found;
    }
    if (found != INDEXING) {
        return found;
    }
    int64_t type =
        (int64_t)tg_wire_find(node->arena, tg_attribute_value(node, "T"), TG_ATTRIBUTE_TYPE).bits;
    return type == tg_dtype_to_tensorflow(TG_I32) || type == tg_dtype_to_tensorflow(TG_I64)
               ? GLUE
               : FOREIGN;
}

static bool is_one_convolution(const function *body) {
    int counts[PART_COUNT] = {0};
    TG_FOR_EACH (node, &body->nodes) {
        counts[part_of(node)]++;
    }
    int backward = counts[INPUT_GRADIENT] | counts[FILTER_GRADIENT];
    return counts[FOREIGN] == 0 && counts[FORWARD] + backward == 1 &&
           body->nodes.count <= MAX_BODY_NODES;
}

// Reading a function.

static const char *name_in(tg_arena *arena, tg_bytes message) {
    return tg_bytes_to_string(arena, tg_wire_find(arena, message, NAME).bytes);
}

static function parse_function(tg_arena *arena, tg_bytes message) {
    function body = {0};
    tg_map results = {0};
    tg_bytes signature = tg_wire_find(arena, message, FUNCTION_SIGNATURE).bytes;
    for (tg_wire_field field; tg_wire_next(arena, &message, &field);) {
        if (field.number == FUNCTION_NODE) {
            TG_PUSH(arena, &body.nodes, tg_node_def_parse(arena, field.bytes));
        } else if (field.number == FUNCTION_RESULT) {
            tg_bytes key = tg_wire_find(arena, field.bytes, TG_MAP_ENTRY_KEY).bytes;
            tg_bytes value = tg_wire_find(arena, field.bytes, TG_MAP_ENTRY_VALUE).bytes;
            tg_map_put(arena, &results, key.data, key.size, tg_bytes_to_string(arena, value));
        }
    }
    for (tg_wire_field field; tg_wire_next(arena, &signature, &field);) {
        if (field.number == SIGNATURE_INPUT) {
            TG_PUSH(arena, &body.parameters, name_in(arena, field.bytes));
        } else if (field.number == SIGNATURE_OUTPUT) {
            const char *name = name_in(arena, field.bytes);
            const char *tensor = tg_map_get(&results, name, strlen(name));
            TG_PUSH(arena, &body.results, tensor ? tensor : "");
        }
    }
    return body;
}

// A set of the encoded signatures in the graph's library.
static tg_map list_signatures(const tg_flow *flow) {
    tg_arena *arena = flow->arena;
    tg_map signatures = {0};
    TG_FOR_EACH (encoded, &flow->def.other_fields) {
        tg_bytes library = tg_wire_find(arena, *encoded, GRAPH_LIBRARY).bytes;
        for (tg_wire_field field; tg_wire_next(arena, &library, &field);) {
            if (field.number == LIBRARY_FUNCTION) {
                tg_bytes signature = tg_wire_find(arena, field.bytes, FUNCTION_SIGNATURE).bytes;
                tg_map_put(arena, &signatures, signature.data, signature.size, (void *)flow);
            }
        }
    }
    return signatures;
}

// Opening a call.

typedef struct opening {
    tg_flow *flow;
    tg_arena *arena;
    tg_flow_node *call;
    tg_map arguments; // By the parameter's name.
    tg_map nodes;     // By their names in the function.
} opening;

static tg_flow_tensor *find_tensor(const opening *state, tg_input_def input) {
    size_t length = strcspn(input.node, ":");
    tg_flow_node *node = tg_map_get(&state->nodes, input.node, length);
    tg_flow_tensor *argument = tg_map_get(&state->arguments, input.node, length);
    if (node && (input.port == TG_CONTROL_PORT || !argument || input.node[length])) {
        return tg_flow_output(state->arena, node, input.port);
    }
    if (!argument || input.port != 0) {
        tg_arena_fail(state->arena, TG_INVALID_ARGUMENT, "the function of '%s' has no tensor '%s'",
                      state->call->def->name, input.node);
    }
    return argument;
}

static tg_flow_node *add_identity(const opening *state, int64_t type, tg_flow_tensor *input) {
    tg_text value = {0};
    tg_wire_put_integer(state->arena, &value, TG_ATTRIBUTE_TYPE, type);
    tg_text attributes = {0};
    tg_attribute_put(state->arena, &attributes, "T", tg_bytes_of_text(&value));
    tg_flow_node *node =
        tg_flow_add_node(state->flow, state->call, "Identity", tg_bytes_of_text(&attributes));
    TG_PUSH(state->arena, &node->inputs, input);
    return node;
}

// The body starts when the call would have. A Switch is live whichever branch it takes.
static tg_flow_node *add_entry(const opening *state) {
    tg_integers types = tg_attribute_types(state->call->def, "Tin");
    tg_flow_node *entry = tg_flow_add_node(state->flow, state->call, "NoOp", (tg_bytes){0});
    entry->is_entry = true;
    for (int i = 0; i < state->call->inputs.count; i++) {
        tg_flow_tensor *input = state->call->inputs.items[i];
        tg_flow_node *source = input->node;
        if (source->role == TG_ROLE_SWITCH && i < types.count) {
            source = add_identity(state, types.items[i], input);
            source->only_orders = true;
        }
        tg_flow_run_after(state->arena, entry, source);
    }
    return entry;
}

static tg_flow_node *copy_node(const opening *state, const tg_node_def *def) {
    tg_text attributes = {0};
    TG_FOR_EACH (attribute, &def->attributes) {
        if (attribute->name.size > 0 && attribute->name.data[0] != '_') {
            tg_attribute_put(state->arena, &attributes,
                             tg_bytes_to_string(state->arena, attribute->name), attribute->value);
        }
    }
    return tg_flow_add_node(state->flow, state->call, def->op, tg_bytes_of_text(&attributes));
}

// TensorFlow has inferred nothing inside the call.
static void describe_read(tg_arena *arena, tg_flow_node *read) {
    const tg_node_def *handle = read->inputs.items[0]->origin->node->def;
    tg_bytes list =
        tg_wire_find(arena, tg_attribute_value(handle, "_handle_shapes"), TG_ATTRIBUTE_LIST).bytes;
    tg_wire_field shape = tg_wire_find(arena, list, TG_ATTRIBUTE_SHAPE);
    tg_wire_field type =
        tg_wire_find(arena, tg_attribute_value(read->def, "dtype"), TG_ATTRIBUTE_TYPE);

    tg_flow_tensor *value = tg_flow_output(arena, read, 0);
    value->has_dtype = tg_dtype_from_tensorflow((int64_t)type.bits, &value->dtype);
    if (shape.number == TG_ATTRIBUTE_SHAPE) {
        value->shape = tg_shape_def_parse(arena, shape.bytes);
    }
}

// Gives the nodes that must have run when the call is over.
static tg_flow_nodes copy_body(opening *state, const function *body) {
    tg_arena *arena = state->arena;
    tg_flow_nodes copies = {0};
    TG_FOR_EACH (def, &body->nodes) {
        TG_PUSH(arena, &copies, copy_node(state, def));
        tg_map_put(arena, &state->nodes, def->name, strlen(def->name),
                   copies.items[copies.count - 1]);
    }

    tg_flow_node *entry = add_entry(state);
    tg_flow_nodes effects = {0};
    TG_PUSH(arena, &effects, entry);
    for (int i = 0; i < copies.count; i++) {
        tg_flow_node *node = copies.items[i];
        TG_FOR_EACH (input, &body->nodes.items[i].inputs) {
            TG_PUSH(arena, &node->inputs, find_tensor(state, *input));
        }
        tg_flow_run_after(arena, node, entry);
        if (node->role == TG_ROLE_READ && body->nodes.items[i].data_input_count == 1) {
            describe_read(arena, node);
            TG_PUSH(arena, &effects, node);
        } else if (part_of(node->def) >= FORWARD) {
            TG_PUSH(arena, &state->flow->opened, (tg_opened){state->call->def->name, node});
        }
    }
    return effects;
}

// The call lives on as a NoOp, which its results and its control edges wait for.
static void open_call(tg_flow *flow, tg_flow_node *call, const function *body) {
    tg_arena *arena = flow->arena;
    opening state = {.flow = flow, .arena = arena, .call = call};
    for (int i = 0; i < body->parameters.count; i++) {
        const char *name = body->parameters.items[i];
        tg_map_put(arena, &state.arguments, name, strlen(name), call->inputs.items[i]);
    }
    tg_flow_nodes effects = copy_body(&state, body);

    tg_integers types = tg_attribute_types(call->def, "Tout");
    TG_FOR_EACH (output, &call->outputs) {
        const char *name = body->results.items[(*output)->port];
        tg_flow_tensor *result =
            find_tensor(&state, tg_input_def_parse(arena, (tg_bytes){name, strlen(name)}));
        tg_flow_node *identity = add_identity(&state, types.items[(*output)->port], result);
        tg_flow_run_after(arena, identity, call);
        tg_flow_move_output(arena, *output, identity);
    }

    call->inputs.count = 0;
    tg_flow_make_no_op(flow, call);
    TG_FOR_EACH (effect, &effects) {
        tg_flow_run_after(arena, call, *effect);
    }
}

static bool is_compiled_call(const tg_flow_node *node) {
    const char *op = node->def->op;
    return (strcmp(op, "PartitionedCall") == 0 || strcmp(op, "StatefulPartitionedCall") == 0) &&
           tg_attribute_bool(node->def, "_XlaMustCompile", false) && node->is_needed &&
           tg_flow_is_local(node);
}

static bool is_of_keras(const char *name) {
    bool is_found = false;
    for (int i = 0; i < TG_COUNT_OF(keras_names); i++) {
        is_found |= strstr(name, keras_names[i]) != NULL;
    }
    return is_found;
}

static bool fits(const tg_flow_node *call, const function *body) {
    return body->parameters.count == call->def->data_input_count &&
           body->results.count >= call->outputs.count &&
           body->results.count == tg_attribute_types(call->def, "Tout").count;
}

// The signature shows that the function which was found is the one that the graph means.
static void try_call(tg_flow *flow, tg_flow_node *call, tg_function_finder *find,
                     const tg_map *signatures) {
    tg_arena *arena = flow->arena;
    tg_bytes callee =
        tg_wire_find(arena, tg_attribute_value(call->def, "f"), ATTRIBUTE_FUNCTION).bytes;
    const char *name = name_in(arena, callee);
    tg_bytes definition = is_of_keras(name) ? find(arena, name) : (tg_bytes){0};
    tg_bytes signature = tg_wire_find(arena, definition, FUNCTION_SIGNATURE).bytes;
    if (signature.size > 0 && tg_map_get(signatures, signature.data, signature.size)) {
        function body = parse_function(arena, definition);
        if (is_one_convolution(&body) && fits(call, &body)) {
            open_call(flow, call, &body);
        }
    }
}

// A function computes every gradient, also those that its caller has no use for.
static void drop_unused_copies(tg_flow *flow) {
    for (int i = flow->nodes.count - 1; i >= 0; i--) {
        tg_flow_node *node = flow->nodes.items[i];
        node->is_needed &= !node->is_added;
        TG_FOR_EACH (user, &node->users) {
            node->is_needed |= node->is_added && (*user)->is_needed;
        }
    }
    int count = 0;
    TG_FOR_EACH (node, &flow->nodes) {
        if ((*node)->is_needed || !(*node)->is_added) {
            flow->nodes.items[count++] = *node;
        }
    }
    flow->nodes.count = count;
    tg_flow_relink(flow);
}

// A session has functions of its own.
void tg_flow_open_calls(tg_flow *flow, tg_function_finder *find, const tg_map *closed) {
    tg_map signatures = list_signatures(flow);
    for (int i = 0, count = flow->is_session ? 0 : flow->nodes.count; i < count; i++) {
        tg_flow_node *node = flow->nodes.items[i];
        const char *name = node->def->name;
        if (is_compiled_call(node) && !tg_map_get(closed, name, strlen(name))) {
            try_call(flow, node, find, &signatures);
        }
    }
    if (flow->opened.count > 0) {
        tg_flow_relink(flow);
        drop_unused_copies(flow);
        flow->has_hidden_shapes = true;
        tg_flow_screen(flow);
    }
}

bool tg_flow_check_calls(const tg_flow *flow, tg_map *closed) {
    bool all_passed = true;
    TG_FOR_EACH (opened, &flow->opened) {
        if (opened->convolution->is_needed && !opened->convolution->group) {
            tg_log_write(TG_LOG_INFO, "left to XLA: %s: %s", opened->call,
                         opened->convolution->refusal);
            tg_map_put(flow->arena, closed, opened->call, strlen(opened->call), closed);
            all_passed = false;
        }
    }
    return all_passed;
}
