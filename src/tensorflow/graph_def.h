// TensorFlow's GraphDef, NodeDef, AttrValue and TensorProto messages, read in place.
//
// Everything runs inside a run of the arena, and points into the bytes that were parsed.
#ifndef TG_TENSORFLOW_GRAPH_DEF_H
#define TG_TENSORFLOW_GRAPH_DEF_H

#include "base/dtype.h"
#include "tensorflow/wire.h"

// The numbers of the fields that are read or written.
enum {
    TG_GRAPH_DEF_NODE = 1,

    TG_NODE_DEF_NAME = 1,
    TG_NODE_DEF_OP = 2,
    TG_NODE_DEF_INPUT = 3,
    TG_NODE_DEF_DEVICE = 4,
    TG_NODE_DEF_ATTRIBUTE = 5,

    TG_MAP_ENTRY_KEY = 1,
    TG_MAP_ENTRY_VALUE = 2,

    // Of an AttrValue, and but for the first also of the list in it.
    TG_ATTRIBUTE_LIST = 1,
    TG_ATTRIBUTE_STRING = 2,
    TG_ATTRIBUTE_INTEGER = 3,
    TG_ATTRIBUTE_FLOAT = 4,
    TG_ATTRIBUTE_BOOL = 5,
    TG_ATTRIBUTE_TYPE = 6,
    TG_ATTRIBUTE_SHAPE = 7,
    TG_ATTRIBUTE_TENSOR = 8,
};

// Between TensorFlow's DataType numbers and dtypes. False for strings, resources and the like.
bool tg_dtype_from_tensorflow(int64_t type, tg_dtype *out_dtype);
int tg_dtype_to_tensorflow(tg_dtype dtype);

enum {
    TG_UNKNOWN_RANK = -1, // Also stands for a rank above TG_MAX_RANK.
    TG_CONTROL_PORT = -1,
};

// An unknown extent is negative.
typedef struct tg_shape_def {
    int rank;
    int64_t extents[TG_MAX_RANK];
} tg_shape_def;

tg_shape_def tg_shape_def_parse(tg_arena *arena, tg_bytes message);
tg_bytes tg_shape_def_encode(tg_arena *arena, const tg_shape_def *shape);

// With -1 for each unknown extent, which says nothing of which are equal.
tg_shape_def tg_shape_def_without_symbols(tg_shape_def shape);

typedef struct tg_tensor_def {
    tg_dtype dtype;
    tg_shape_def shape;
    int64_t count;
    tg_bytes encoded;
} tg_tensor_def;

// Reads no element. False if the tensor has no dtype of ours, or no rank.
bool tg_tensor_def_parse(tg_arena *arena, tg_bytes message, tg_tensor_def *out_tensor);

// A dense, aligned copy of the elements.
const void *tg_tensor_def_data(tg_arena *arena, const tg_tensor_def *tensor);

// Whether there are elements and all have the same bits. Does not expand a tensor stored as one.
bool tg_tensor_def_is_uniform(tg_arena *arena, const tg_tensor_def *tensor, tg_scalar *out_value);

tg_bytes tg_tensor_def_encode_vector(tg_arena *arena, tg_dtype dtype, const void *data, int count);

// "node", "node:port" or, with TG_CONTROL_PORT, "^node".
typedef struct tg_input_def {
    const char *node;
    int port;
} tg_input_def;

tg_input_def tg_input_def_parse(tg_arena *arena, tg_bytes text);
const char *tg_input_def_format(tg_arena *arena, tg_input_def input);

typedef struct tg_attribute_def {
    tg_bytes name;
    tg_bytes value; // An AttrValue.
} tg_attribute_def;

typedef struct tg_node_def {
    tg_arena *arena;
    const char *name;
    const char *op;
    const char *device;
    TG_LIST(tg_input_def) inputs; // Data inputs first, then control inputs.
    int data_input_count;
    TG_LIST(tg_attribute_def) attributes;
    tg_bytes encoded;
} tg_node_def;

tg_node_def tg_node_def_parse(tg_arena *arena, tg_bytes message);

typedef struct tg_graph_def {
    TG_LIST(tg_node_def) nodes;
    TG_LIST(tg_bytes) other_fields; // Encoded: the function library, versions and so on.
} tg_graph_def;

tg_graph_def tg_graph_def_parse(tg_arena *arena, tg_bytes message);

// Attributes. TensorFlow may strip one that has its default value, so an absent one gives
// `fallback`, or an empty list. One of another kind, or absent with no fallback, fails the run.

typedef TG_LIST(const char *) tg_strings;
typedef TG_LIST(float) tg_floats;

bool tg_attribute_exists(const tg_node_def *node, const char *name);
int64_t tg_attribute_integer(const tg_node_def *node, const char *name, int64_t fallback);
float tg_attribute_float(const tg_node_def *node, const char *name, float fallback);
bool tg_attribute_bool(const tg_node_def *node, const char *name, bool fallback);
const char *tg_attribute_string(const tg_node_def *node, const char *name, const char *fallback);
tg_bytes tg_attribute_bytes(const tg_node_def *node, const char *name);
tg_shape_def tg_attribute_shape(const tg_node_def *node, const char *name);

// These fail with TG_UNIMPLEMENTED if the type is no dtype of ours.
tg_dtype tg_attribute_dtype(const tg_node_def *node, const char *name, tg_dtype fallback);
tg_tensor_def tg_attribute_tensor(const tg_node_def *node, const char *name);

// False if `tg_attribute_tensor` would fail for that reason.
bool tg_attribute_find_tensor(const tg_node_def *node, const char *name, tg_tensor_def *out_tensor);

tg_integers tg_attribute_integers(const tg_node_def *node, const char *name);
tg_floats tg_attribute_floats(const tg_node_def *node, const char *name);
tg_strings tg_attribute_strings(const tg_node_def *node, const char *name);
tg_integers tg_attribute_types(const tg_node_def *node, const char *name); // DataType numbers.

// The AttrValue, or nothing.
tg_bytes tg_attribute_value(const tg_node_def *node, const char *name);

// Writing a NodeDef.

tg_text tg_node_def_start(tg_arena *arena, const char *name, const char *op, const char *device);
void tg_node_def_put_input(tg_arena *arena, tg_text *node, tg_input_def input);

// `value` is an AttrValue.
void tg_attribute_put(tg_arena *arena, tg_text *node, const char *name, tg_bytes value);
void tg_attribute_put_bytes(tg_arena *arena, tg_text *node, const char *name, int kind,
                            tg_bytes bytes);
void tg_attribute_put_dtype(tg_arena *arena, tg_text *node, const char *name, tg_dtype dtype);

#endif
