#include "tensorflow/device/registry.h"

#include <string.h>

#include "base/map.h"
#include "tensorflow/device/platform.h"

// The fields of OpDef, its ArgDef, KernelDef and its AttrConstraint.
enum {
    OP_NAME = 1,
    OP_INPUT = 2,
    OP_OUTPUT = 3,

    ARGUMENT_NAME = 1,
    ARGUMENT_TYPE = 3,
    ARGUMENT_TYPE_ATTRIBUTE = 4,

    KERNEL_OP = 1,
    KERNEL_DEVICE = 2,
    KERNEL_CONSTRAINT = 3,
    KERNEL_HOST_ARGUMENT = 4,
    KERNEL_LABEL = 5,

    CONSTRAINT_NAME = 1,
    CONSTRAINT_VALUES = 2,
};

enum {
    ALL_DTYPES = (1 << TG_DTYPE_COUNT) - 1,
    HOST_DTYPES = 1 << TG_I32,
};

// The attributes that can be an op's own type, the likeliest first.
static const char *const own_types[] = {"dtype", "T", "SrcT", "Tparams"};

// The inputs whose elements decide a shape or a loop, by the names that all ops give them.
static const char *const host_inputs[] = {
    "axis",         "begin",       "block_shape",
    "crops",        "delta",       "depth",
    "dimension",    "dims",        "end",
    "filter_sizes", "input_sizes", "k",
    "limit",        "multiples",   "num_lower",
    "num_segments", "num_upper",   "output_shape",
    "paddings",     "perm",        "reduction_indices",
    "shape",        "shift",       "size",
    "size_splits",  "start",       "strides",
};

struct tg_registry {
    tg_arena *arena;
    tg_map ops;     // From a name to the bytes of its OpDef.
    tg_map kernels; // TensorFlow's own.
    tg_strings names;
};

typedef struct argument {
    tg_bytes name;
    bool is_input;
    int64_t type;
    int attribute; // Its place among the op's, or -1 if it has `type`.
} argument;

typedef struct signature {
    const char *op;
    TG_LIST(argument) arguments;
    tg_strings attributes; // Those that give an argument its type.
    int own;               // The place of the op's own type among them, or -1.
    bool takes_resource;
} signature;

typedef struct copying {
    tg_arena *arena;
    const TF_Buffer *buffer;
    tg_bytes result;
} copying;

static void copy(void *context) {
    copying *job = context;
    size_t size = job->buffer->length;
    job->result = (tg_bytes){tg_arena_copy(job->arena, job->buffer->data, (int64_t)size, 1), size};
}

static tg_bytes move_to_arena(tg_arena *arena, TF_Buffer *buffer) {
    copying job = {.arena = arena, .buffer = buffer};
    tg_status status = buffer && buffer->length > 0 ? tg_arena_run(arena, copy, &job) : NULL;
    tg_tf.DeleteBuffer(buffer);
    tg_arena_check(arena, status);
    return job.result;
}

// Reading TensorFlow's kernels.

static bool is_for(tg_arena *arena, tg_bytes kernel, const char *device) {
    return tg_bytes_are(tg_wire_find(arena, kernel, KERNEL_DEVICE).bytes, device) &&
           tg_wire_find(arena, kernel, KERNEL_LABEL).bytes.size == 0;
}

typedef TG_LIST(tg_bytes) kernel_list;

// From the name of each op that has any kernel, to a kernel_list of those that the device can run.
// Asking for one op's takes TensorFlow as long as this.
static tg_map index_kernels(tg_arena *arena) {
    TF_Status *status = tg_tf.NewStatus();
    TF_Buffer *buffer = tg_tf_device.GetAllRegisteredKernels(status);
    tg_tf.DeleteStatus(status);
    tg_bytes all = move_to_arena(arena, buffer);

    tg_map index = {0};
    for (tg_wire_field field; tg_wire_next(arena, &all, &field);) {
        tg_bytes op = tg_wire_find(arena, field.bytes, KERNEL_OP).bytes;
        kernel_list *kernels = tg_map_get(&index, op.data, op.size);
        if (!kernels) {
            kernels = TG_NEW(arena, kernel_list, 1);
            tg_map_put(arena, &index, op.data, op.size, kernels);
        }
        if (is_for(arena, field.bytes, TG_DEVICE_TYPE) || is_for(arena, field.bytes, "DEFAULT")) {
            TG_PUSH(arena, kernels, field.bytes);
        }
    }
    return index;
}

// Of an AttrValue that holds one type or a list of them.
static tg_integers read_types(tg_arena *arena, tg_bytes value) {
    tg_wire_field list = tg_wire_find(arena, value, TG_ATTRIBUTE_LIST);
    return tg_wire_repeated(arena, list.number ? list.bytes : value, TG_ATTRIBUTE_TYPE,
                            TG_WIRE_VARINT);
}

static bool contains(tg_integers types, int64_t type) {
    TG_FOR_EACH (each, &types) {
        if (*each == type) {
            return true;
        }
    }
    return false;
}

// An attribute that the node lacks is taken to fit.
static bool fits(const tg_node_def *node, tg_bytes kernel) {
    tg_arena *arena = node->arena;
    for (tg_wire_field field; tg_wire_next(arena, &kernel, &field);) {
        if (field.number != KERNEL_CONSTRAINT) {
            continue;
        }
        tg_bytes name = tg_wire_find(arena, field.bytes, CONSTRAINT_NAME).bytes;
        tg_integers allowed =
            read_types(arena, tg_wire_find(arena, field.bytes, CONSTRAINT_VALUES).bytes);
        tg_integers types =
            read_types(arena, tg_attribute_value(node, tg_bytes_to_string(arena, name)));
        TG_FOR_EACH (type, &types) {
            if (!contains(allowed, *type)) {
                return false;
            }
        }
    }
    return true;
}

static bool has_kernel(const tg_node_def *node, const kernel_list *kernels) {
    TG_FOR_EACH (kernel, kernels) {
        if (fits(node, *kernel)) {
            return true;
        }
    }
    return false;
}

static tg_arena lasting_arena;
static tg_map all_kernels;

static void index_all_kernels(void *context) {
    (void)context;
    all_kernels = index_kernels(&lasting_arena);
}

tg_status tg_registry_finish(void) {
    return tg_arena_run(&lasting_arena, index_all_kernels, NULL);
}

bool tg_registry_has_kernel(const tg_node_def *node) {
    const kernel_list *kernels = tg_map_get(&all_kernels, node->op, strlen(node->op));
    return !kernels || tg_attribute_exists(node, "_kernel") || has_kernel(node, kernels);
}

// Reading TensorFlow's ops.

tg_registry *tg_registry_create(tg_arena *arena) {
    tg_registry *registry = TG_NEW(arena, tg_registry, 1);
    registry->arena = arena;
    registry->kernels = index_kernels(arena);
    tg_bytes ops = move_to_arena(arena, tg_tf_device.GetAllOpList());
    for (tg_wire_field field; tg_wire_next(arena, &ops, &field);) {
        tg_bytes name = tg_wire_find(arena, field.bytes, OP_NAME).bytes;
        tg_map_put(arena, &registry->ops, name.data, name.size,
                   tg_arena_copy(arena, &field.bytes, 1, sizeof field.bytes));
        TG_PUSH(arena, &registry->names, tg_bytes_to_string(arena, name));
    }
    return registry;
}

static int find_name(const char *const *names, int count, tg_bytes name) {
    for (int i = 0; i < count; i++) {
        if (tg_bytes_are(name, names[i])) {
            return i;
        }
    }
    return -1;
}

static argument read_argument(tg_arena *arena, signature *op, tg_wire_field field) {
    tg_bytes attribute = tg_wire_find(arena, field.bytes, ARGUMENT_TYPE_ATTRIBUTE).bytes;
    if (attribute.size > 0 &&
        find_name(op->attributes.items, op->attributes.count, attribute) < 0) {
        TG_PUSH(arena, &op->attributes, tg_bytes_to_string(arena, attribute));
    }
    return (argument){
        .name = tg_wire_find(arena, field.bytes, ARGUMENT_NAME).bytes,
        .is_input = field.number == OP_INPUT,
        .type = (int64_t)tg_wire_find(arena, field.bytes, ARGUMENT_TYPE).bits,
        .attribute = find_name(op->attributes.items, op->attributes.count, attribute),
    };
}

static bool find_signature(const tg_registry *registry, const char *name, signature *out_op) {
    tg_arena *arena = registry->arena;
    const tg_bytes *found = tg_map_get(&registry->ops, name, strlen(name));
    *out_op = (signature){.op = name, .own = -1};
    tg_bytes rest = found ? *found : (tg_bytes){0};
    for (tg_wire_field field; tg_wire_next(arena, &rest, &field);) {
        if (field.number == OP_INPUT || field.number == OP_OUTPUT) {
            TG_PUSH(arena, &out_op->arguments, read_argument(arena, out_op, field));
        }
    }
    TG_FOR_EACH (each, &out_op->arguments) {
        out_op->takes_resource |= each->is_input && each->type == TG_TYPE_RESOURCE;
    }
    for (int i = 0; i < TG_COUNT_OF(own_types) && out_op->own < 0; i++) {
        out_op->own = find_name(out_op->attributes.items, out_op->attributes.count,
                                (tg_bytes){own_types[i], strlen(own_types[i])});
    }
    return found;
}

tg_strings tg_registry_list_resource_ops(const tg_registry *registry) {
    tg_strings ops = {0};
    TG_FOR_EACH (name, &registry->names) {
        signature op;
        if (find_signature(registry, *name, &op) && op.takes_resource) {
            TG_PUSH(registry->arena, &ops, *name);
        }
    }
    return ops;
}

// Registering. An op has a kernel for each `variant`, the set of its attributes that are int32.

static bool is_on_host(const signature *op, const argument *each, uint32_t variant) {
    return (op->own >= 0 && variant >> op->own & 1) ||
           (each->attribute >= 0 ? variant >> each->attribute & 1
                                 : each->type == tg_dtype_to_tensorflow(TG_I32)) ||
           // The `delta` of an update is a gradient.
           (each->is_input && !op->takes_resource &&
            find_name(host_inputs, TG_COUNT_OF(host_inputs), each->name) >= 0);
}

uint32_t tg_registry_types_of(uint32_t dtypes) {
    uint32_t types = 0;
    for (int dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        types |= (dtypes >> dtype & 1) << tg_dtype_to_tensorflow(dtype);
    }
    return types;
}

static void put_constraint(tg_arena *arena, tg_text *kernel, const char *name, uint32_t types) {
    tg_text list = {0};
    for (int type = 0; type < 32; type++) {
        if (types >> type & 1) {
            tg_wire_put_integer(arena, &list, TG_ATTRIBUTE_TYPE, type);
        }
    }
    tg_text value = {0};
    tg_wire_put_bytes(arena, &value, TG_ATTRIBUTE_LIST, tg_bytes_of_text(&list));
    tg_text constraint = {0};
    tg_wire_put_string(arena, &constraint, CONSTRAINT_NAME, name);
    tg_wire_put_bytes(arena, &constraint, CONSTRAINT_VALUES, tg_bytes_of_text(&value));
    tg_wire_put_bytes(arena, kernel, KERNEL_CONSTRAINT, tg_bytes_of_text(&constraint));
}

static tg_text start_kernel(tg_arena *arena, const signature *op) {
    // TensorFlow reads this up to its first zero, and with no empty field it has none.
    tg_text kernel = {0};
    tg_wire_put_string(arena, &kernel, KERNEL_OP, op->op);
    tg_wire_put_string(arena, &kernel, KERNEL_DEVICE, TG_DEVICE_TYPE);
    return kernel;
}

static void submit_kernel(tg_arena *arena, const signature *op, const tg_text *kernel,
                          const tg_kernel_functions *functions) {
    TF_Status *status = tg_tf.NewStatus();
    TF_KernelBuilder *builder = tg_tf.NewKernelBuilder(op->op, TG_DEVICE_TYPE, functions->create,
                                                       functions->compute, functions->destroy);
    tg_tf_device.RegisterKernelBuilderWithKernelDef(kernel->items, op->op, builder, status);
    tg_status failure = tg_abi_get_status(status);
    tg_tf.DeleteStatus(status);
    tg_arena_check(arena, failure);
}

static void add_variant(tg_arena *arena, const signature *op, uint32_t own_dtypes, uint32_t variant,
                        const tg_kernel_functions *functions) {
    tg_text kernel = start_kernel(arena, op);
    for (int i = 0; i < op->attributes.count; i++) {
        uint32_t dtypes = (i == op->own ? own_dtypes : ALL_DTYPES) &
                          (variant >> i & 1 ? HOST_DTYPES : ALL_DTYPES & ~HOST_DTYPES);
        if (!dtypes) {
            return;
        }
        put_constraint(arena, &kernel, op->attributes.items[i], tg_registry_types_of(dtypes));
    }
    TG_FOR_EACH (each, &op->arguments) {
        if (is_on_host(op, each, variant)) {
            tg_wire_put_bytes(arena, &kernel, KERNEL_HOST_ARGUMENT, each->name);
        }
    }
    submit_kernel(arena, op, &kernel, functions);
}

void tg_registry_add(tg_registry *registry, const char *op, uint32_t dtypes,
                     const tg_kernel_functions *functions) {
    signature found;
    if (!dtypes || !find_signature(registry, op, &found)) {
        return;
    }
    for (uint32_t variant = 0; variant < 1U << found.attributes.count; variant++) {
        add_variant(registry->arena, &found, dtypes, variant, functions);
    }
}

void tg_registry_add_plain(tg_registry *registry, const tg_plain_kernel *plain) {
    tg_arena *arena = registry->arena;
    signature op;
    if (!find_signature(registry, plain->op, &op)) {
        return;
    }
    tg_text kernel = start_kernel(arena, &op);
    if (plain->attribute || op.own >= 0) {
        put_constraint(arena, &kernel,
                       plain->attribute ? plain->attribute : op.attributes.items[op.own],
                       plain->types);
    }
    if (plain->label) {
        tg_wire_put_string(arena, &kernel, KERNEL_LABEL, plain->label);
    }
    for (int i = 0; plain->is_on_host && i < op.arguments.count; i++) {
        tg_wire_put_bytes(arena, &kernel, KERNEL_HOST_ARGUMENT, op.arguments.items[i].name);
    }
    submit_kernel(arena, &op, &kernel, plain->functions);
}

static int count_host_arguments(tg_arena *arena, tg_bytes kernel) {
    int count = 0;
    for (tg_wire_field field; tg_wire_next(arena, &kernel, &field);) {
        count += field.number == KERNEL_HOST_ARGUMENT;
    }
    return count;
}

uint32_t tg_registry_list_dtypes(const tg_registry *registry, const char *op) {
    tg_arena *arena = registry->arena;
    signature found;
    const kernel_list *kernels = tg_map_get(&registry->kernels, op, strlen(op));
    if (!kernels || !find_signature(registry, op, &found)) {
        return 0;
    }
    uint32_t dtypes = 0;
    for (int dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        tg_text encoded = tg_node_def_start(arena, op, op, "");
        TG_FOR_EACH (name, &found.attributes) {
            if (name - found.attributes.items == found.own) {
                tg_attribute_put_dtype(arena, &encoded, *name, dtype);
            }
        }
        tg_node_def node = tg_node_def_parse(arena, tg_bytes_of_text(&encoded));
        // Some for int32, such as ZerosLike's, would have the host write to the device's memory.
        int wanted = found.own >= 0 && dtype == TG_I32 ? found.arguments.count : 0;
        TG_FOR_EACH (kernel, kernels) {
            bool is_good = fits(&node, *kernel) && count_host_arguments(arena, *kernel) >= wanted;
            dtypes |= (uint32_t)is_good << dtype;
        }
    }
    return dtypes;
}
