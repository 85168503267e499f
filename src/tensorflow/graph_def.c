// The part of graph_def.h that reads and writes graphs, nodes and attributes.
#include "tensorflow/graph_def.h"

#include <string.h>

enum {
    MAX_PORT_DIGITS = 9,

    // The fields of a TensorProto that are written.
    TENSOR_TYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4,
};

tg_shape_def tg_shape_def_without_symbols(tg_shape_def shape) {
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.extents[axis] = shape.extents[axis] < 0 ? -1 : shape.extents[axis];
    }
    return shape;
}

tg_bytes tg_tensor_def_encode_vector(tg_arena *arena, tg_dtype dtype, const void *data, int count) {
    tg_text tensor = {0};
    tg_wire_put_integer(arena, &tensor, TENSOR_TYPE, tg_dtype_to_tensorflow(dtype));
    tg_wire_put_bytes(arena, &tensor, TENSOR_SHAPE,
                      tg_shape_def_encode(arena, &(tg_shape_def){1, {count}}));
    tg_wire_put_bytes(arena, &tensor, TENSOR_CONTENT,
                      (tg_bytes){data, (size_t)count * (size_t)tg_dtype_bytes(dtype)});
    return tg_bytes_of_text(&tensor);
}

tg_input_def tg_input_def_parse(tg_arena *arena, tg_bytes text) {
    char *name = tg_bytes_to_string(arena, text);
    if (name[0] == '^') {
        return (tg_input_def){name + 1, TG_CONTROL_PORT};
    }
    char *colon = strrchr(name, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (digits == 0 || digits > MAX_PORT_DIGITS || colon[1 + digits] != '\0') {
        return (tg_input_def){name, 0};
    }
    int port = 0;
    for (size_t i = 1; i <= digits; i++) {
        port = port * 10 + (colon[i] - '0');
    }
    *colon = '\0';
    return (tg_input_def){name, port};
}

const char *tg_input_def_format(tg_arena *arena, tg_input_def input) {
    if (input.port == TG_CONTROL_PORT) {
        return tg_arena_format(arena, "^%s", input.node);
    }
    return input.port == 0 ? input.node : tg_arena_format(arena, "%s:%d", input.node, input.port);
}

static void add_input(tg_node_def *node, tg_bytes text) {
    tg_input_def input = tg_input_def_parse(node->arena, text);
    if (input.port != TG_CONTROL_PORT && node->data_input_count++ != node->inputs.count) {
        tg_arena_fail(node->arena, TG_INVALID_ARGUMENT,
                      "node '%s' has a data input after a control input", node->name);
    }
    TG_PUSH(node->arena, &node->inputs, input);
}

static void add_attribute(tg_node_def *node, tg_bytes entry) {
    tg_attribute_def attribute = {
        .name = tg_wire_find(node->arena, entry, TG_MAP_ENTRY_KEY).bytes,
        .value = tg_wire_find(node->arena, entry, TG_MAP_ENTRY_VALUE).bytes,
    };
    TG_PUSH(node->arena, &node->attributes, attribute);
}

tg_node_def tg_node_def_parse(tg_arena *arena, tg_bytes message) {
    tg_node_def node = {.arena = arena, .name = "", .op = "", .device = "", .encoded = message};
    for (tg_wire_field field; tg_wire_next(arena, &message, &field);) {
        switch (field.number) {
        case TG_NODE_DEF_NAME:
            node.name = tg_bytes_to_string(arena, field.bytes);
            break;
        case TG_NODE_DEF_OP:
            node.op = tg_bytes_to_string(arena, field.bytes);
            break;
        case TG_NODE_DEF_INPUT:
            add_input(&node, field.bytes);
            break;
        case TG_NODE_DEF_DEVICE:
            node.device = tg_bytes_to_string(arena, field.bytes);
            break;
        case TG_NODE_DEF_ATTRIBUTE:
            add_attribute(&node, field.bytes);
            break;
        default:
            break;
        }
    }
    return node;
}

tg_graph_def tg_graph_def_parse(tg_arena *arena, tg_bytes message) {
    tg_graph_def graph = {0};
    for (tg_wire_field field; tg_wire_next(arena, &message, &field);) {
        if (field.number == TG_GRAPH_DEF_NODE) {
            TG_PUSH(arena, &graph.nodes, tg_node_def_parse(arena, field.bytes));
        } else {
            TG_PUSH(arena, &graph.other_fields, field.encoded);
        }
    }
    return graph;
}

static const tg_attribute_def *find_attribute(const tg_node_def *node, const char *name) {
    TG_FOR_EACH (attribute, &node->attributes) {
        if (tg_bytes_are(attribute->name, name)) {
            return attribute;
        }
    }
    return NULL;
}

bool tg_attribute_exists(const tg_node_def *node, const char *name) {
    return find_attribute(node, name) != NULL;
}

static tg_wire_field require(const tg_node_def *node, const char *name, int kind) {
    const tg_attribute_def *attribute = find_attribute(node, name);
    if (!attribute) {
        tg_arena_fail(node->arena, TG_INVALID_ARGUMENT, "attribute '%s' is missing", name);
    }
    tg_wire_field field = tg_wire_find(node->arena, attribute->value, kind);
    bool is_empty_list = kind == TG_ATTRIBUTE_LIST && attribute->value.size == 0;
    if (field.number != kind && !is_empty_list) {
        tg_arena_fail(node->arena, TG_INVALID_ARGUMENT, "attribute '%s' is of the wrong kind",
                      name);
    }
    return field;
}

static float float_from_bits(uint64_t bits) {
    uint32_t low = (uint32_t)bits;
    float value = 0;
    memcpy(&value, &low, sizeof value);
    return value;
}

int64_t tg_attribute_integer(const tg_node_def *node, const char *name, int64_t fallback) {
    if (!tg_attribute_exists(node, name)) {
        return fallback;
    }
    return (int64_t)require(node, name, TG_ATTRIBUTE_INTEGER).bits;
}

float tg_attribute_float(const tg_node_def *node, const char *name, float fallback) {
    if (!tg_attribute_exists(node, name)) {
        return fallback;
    }
    return float_from_bits(require(node, name, TG_ATTRIBUTE_FLOAT).bits);
}

bool tg_attribute_bool(const tg_node_def *node, const char *name, bool fallback) {
    if (!tg_attribute_exists(node, name)) {
        return fallback;
    }
    return require(node, name, TG_ATTRIBUTE_BOOL).bits != 0;
}

const char *tg_attribute_string(const tg_node_def *node, const char *name, const char *fallback) {
    if (!tg_attribute_exists(node, name)) {
        return fallback;
    }
    return tg_bytes_to_string(node->arena, tg_attribute_bytes(node, name));
}

tg_bytes tg_attribute_bytes(const tg_node_def *node, const char *name) {
    return require(node, name, TG_ATTRIBUTE_STRING).bytes;
}

tg_shape_def tg_attribute_shape(const tg_node_def *node, const char *name) {
    return tg_shape_def_parse(node->arena, require(node, name, TG_ATTRIBUTE_SHAPE).bytes);
}

tg_dtype tg_attribute_dtype(const tg_node_def *node, const char *name, tg_dtype fallback) {
    if (!tg_attribute_exists(node, name)) {
        return fallback;
    }
    tg_dtype dtype = fallback;
    if (!tg_dtype_from_tensorflow((int64_t)require(node, name, TG_ATTRIBUTE_TYPE).bits, &dtype)) {
        tg_arena_fail(node->arena, TG_UNIMPLEMENTED, "the type in '%s' is not supported", name);
    }
    return dtype;
}

bool tg_attribute_find_tensor(const tg_node_def *node, const char *name,
                              tg_tensor_def *out_tensor) {
    return tg_tensor_def_parse(node->arena, require(node, name, TG_ATTRIBUTE_TENSOR).bytes,
                               out_tensor);
}

tg_tensor_def tg_attribute_tensor(const tg_node_def *node, const char *name) {
    tg_tensor_def tensor;
    if (!tg_attribute_find_tensor(node, name, &tensor)) {
        tg_arena_fail(node->arena, TG_UNIMPLEMENTED, "the type or rank of '%s' is not supported",
                      name);
    }
    return tensor;
}

static tg_bytes find_list(const tg_node_def *node, const char *name) {
    if (!tg_attribute_exists(node, name)) {
        return (tg_bytes){0};
    }
    return require(node, name, TG_ATTRIBUTE_LIST).bytes;
}

tg_integers tg_attribute_integers(const tg_node_def *node, const char *name) {
    return tg_wire_repeated(node->arena, find_list(node, name), TG_ATTRIBUTE_INTEGER,
                            TG_WIRE_VARINT);
}

tg_floats tg_attribute_floats(const tg_node_def *node, const char *name) {
    tg_integers words =
        tg_wire_repeated(node->arena, find_list(node, name), TG_ATTRIBUTE_FLOAT, TG_WIRE_FIXED32);
    tg_floats values = {TG_NEW(node->arena, float, words.count), words.count, words.count};
    for (int i = 0; i < words.count; i++) {
        uint32_t bits = (uint32_t)words.items[i];
        memcpy(&values.items[i], &bits, sizeof bits);
    }
    return values;
}

tg_integers tg_attribute_types(const tg_node_def *node, const char *name) {
    return tg_wire_repeated(node->arena, find_list(node, name), TG_ATTRIBUTE_TYPE, TG_WIRE_VARINT);
}

tg_strings tg_attribute_strings(const tg_node_def *node, const char *name) {
    tg_bytes list = find_list(node, name);
    tg_strings values = {0};
    for (tg_wire_field field; tg_wire_next(node->arena, &list, &field);) {
        if (field.number == TG_ATTRIBUTE_STRING) {
            TG_PUSH(node->arena, &values, tg_bytes_to_string(node->arena, field.bytes));
        }
    }
    return values;
}

tg_bytes tg_attribute_value(const tg_node_def *node, const char *name) {
    const tg_attribute_def *attribute = find_attribute(node, name);
    return attribute ? attribute->value : (tg_bytes){0};
}

tg_text tg_node_def_start(tg_arena *arena, const char *name, const char *op, const char *device) {
    tg_text node = {0};
    tg_wire_put_string(arena, &node, TG_NODE_DEF_NAME, name);
    tg_wire_put_string(arena, &node, TG_NODE_DEF_OP, op);
    tg_wire_put_string(arena, &node, TG_NODE_DEF_DEVICE, device);
    return node;
}

void tg_node_def_put_input(tg_arena *arena, tg_text *node, tg_input_def input) {
    tg_wire_put_string(arena, node, TG_NODE_DEF_INPUT, tg_input_def_format(arena, input));
}

void tg_attribute_put(tg_arena *arena, tg_text *node, const char *name, tg_bytes value) {
    tg_text entry = {0};
    tg_wire_put_string(arena, &entry, TG_MAP_ENTRY_KEY, name);
    tg_wire_put_bytes(arena, &entry, TG_MAP_ENTRY_VALUE, value);
    tg_wire_put_bytes(arena, node, TG_NODE_DEF_ATTRIBUTE, tg_bytes_of_text(&entry));
}

void tg_attribute_put_bytes(tg_arena *arena, tg_text *node, const char *name, int kind,
                            tg_bytes bytes) {
    tg_text value = {0};
    tg_wire_put_bytes(arena, &value, kind, bytes);
    tg_attribute_put(arena, node, name, tg_bytes_of_text(&value));
}

void tg_attribute_put_dtype(tg_arena *arena, tg_text *node, const char *name, tg_dtype dtype) {
    tg_text value = {0};
    tg_wire_put_integer(arena, &value, TG_ATTRIBUTE_TYPE, tg_dtype_to_tensorflow(dtype));
    tg_attribute_put(arena, node, name, tg_bytes_of_text(&value));
}
