// Passes TensorFlow's tensors to a cluster's executable, and its failures back.
#include "tensorflow/cluster_op.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/integer.h"
#include "tensorflow/abi.h"
#include "tensorflow/variants.h"
#include "trace/counters.h"

enum {
    CONFIG_INTRA_OP_THREADS = 2, // The field of a ConfigProto.
    THREADS_NOT_READ = -1,
};

typedef struct cluster_kernel {
    tg_arena arena;
    TF_Buffer *node_def; // The cluster points into it.
    tg_cluster cluster;
    tg_variants *variants;
    atomic_int threads;
} cluster_kernel;

typedef struct kernel_call {
    const cluster_kernel *kernel;
    TF_OpKernelContext *context;
    TF_Status *status;
} kernel_call;

static void check_types(const tg_node_def *node, const char *name, const tg_cluster_ports *ports) {
    tg_integers types = tg_attribute_types(node, name);
    bool agree = types.count == ports->count;
    for (int i = 0; agree && i < types.count; i++) {
        agree = types.items[i] == tg_dtype_to_tensorflow(ports->items[i].dtype);
    }
    if (!agree) {
        tg_arena_fail(node->arena, TG_INVALID_ARGUMENT, "'%s' does not fit the cluster", name);
    }
}

static void read_cluster(void *context) {
    cluster_kernel *kernel = context;
    tg_bytes encoded = {kernel->node_def->data, kernel->node_def->length};
    tg_node_def node = tg_node_def_parse(&kernel->arena, encoded);
    kernel->cluster = tg_cluster_parse(node.arena, tg_attribute_bytes(&node, TG_CLUSTER_ATTRIBUTE));
    check_types(&node, TG_CLUSTER_INPUT_TYPES, &kernel->cluster.inputs);
    check_types(&node, TG_CLUSTER_OUTPUT_TYPES, &kernel->cluster.outputs);
    kernel->variants = tg_variants_create(node.arena, &kernel->cluster);
}

static tg_status initialize_kernel(cluster_kernel *kernel, TF_OpKernelConstruction *construction,
                                   TF_Status *status) {
    kernel->threads = THREADS_NOT_READ;
    kernel->node_def = tg_tf.OpKernelConstruction_GetNodeDef(construction, status);
    TG_TRY(tg_abi_get_status(status));
    return tg_arena_run(&kernel->arena, read_cluster, kernel);
}

// TensorFlow destroys the kernel also after a failure.
static void *create_kernel(TF_OpKernelConstruction *construction) {
    TF_Status *status = tg_tf.NewStatus();
    cluster_kernel *kernel = calloc(1, sizeof *kernel);
    tg_status failure =
        kernel ? initialize_kernel(kernel, construction, status) : tg_status_out_of_memory();
    if (failure) {
        tg_abi_set_status(status, failure);
        tg_tf.OpKernelConstruction_Failure(construction, status);
    }
    tg_tf.DeleteStatus(status);
    return kernel;
}

static void destroy_kernel(void *state) {
    cluster_kernel *kernel = state;
    if (!kernel) {
        return;
    }
    if (kernel->variants) {
        tg_variants_destroy(kernel->variants);
    }
    tg_tf.DeleteBuffer(kernel->node_def);
    tg_arena_release(&kernel->arena);
    free(kernel);
}

typedef struct config_reader {
    tg_arena arena;
    TF_Buffer *config;
    int64_t threads;
} config_reader;

static void read_config(void *context) {
    config_reader *reader = context;
    tg_bytes config = {reader->config->data, reader->config->length};
    reader->threads = (int64_t)tg_wire_find(&reader->arena, config, CONFIG_INTRA_OP_THREADS).bits;
}

// By TensorFlow's rule: the session's setting, then the variable, then 0 for all.
static int read_thread_limit(const kernel_call *call) {
    config_reader reader = {.config = tg_tf.NewBuffer()};
    // A session with no config leaves the buffer empty, and that is no failure of the call.
    tg_tf.GetSerializedConfigProto(call->context, reader.config, call->status);
    tg_tf.SetStatus(call->status, TF_OK, "");
    tg_status_free(tg_arena_run(&reader.arena, read_config, &reader));
    tg_tf.DeleteBuffer(reader.config);

    const char *variable = getenv("TF_NUM_INTRAOP_THREADS");
    if (reader.threads == 0 && variable) {
        reader.threads = strtol(variable, NULL, 10);
    }
    return (int)tg_min(tg_max(reader.threads, 0), INT_MAX);
}

// The context keeps its own reference to each input until the call is over.
static tg_status read_input(const kernel_call *call, int input, tg_tensor *out_tensor) {
    TF_Tensor *tensor = NULL;
    tg_tf.GetInput(call->context, input, &tensor, call->status);
    TG_TRY(tg_abi_get_status(call->status));

    out_tensor->data = tg_tf.TensorData(tensor);
    out_tensor->rank = tg_tf.NumDims(tensor);
    for (int axis = 0; axis < tg_min(out_tensor->rank, TG_MAX_RANK); axis++) {
        out_tensor->extents[axis] = tg_tf.Dim(tensor, axis);
    }
    tg_tf.DeleteTensor(tensor);

    if (out_tensor->rank > TG_MAX_RANK) {
        const tg_cluster_port *port = &call->kernel->cluster.inputs.items[input];
        return tg_status_make(TG_INVALID_ARGUMENT, "'%s' has rank %d, not %d", port->tensor,
                              out_tensor->rank, port->shape.rank);
    }
    return NULL;
}

static tg_status allocate_output(void *context, int output, int rank, const int64_t *extents,
                                 void **out_data) {
    const kernel_call *call = context;
    const tg_cluster_port *port = &call->kernel->cluster.outputs.items[output];
    // TensorFlow aborts on a shape that overflows, even if a later extent is 0.
    int64_t bytes = tg_dtype_bytes(port->dtype);
    for (int axis = 0; axis < rank; axis++) {
        if (__builtin_mul_overflow(bytes, extents[axis], &bytes)) {
            return tg_status_make(TG_INVALID_ARGUMENT, "the shape of '%s' overflows", port->tensor);
        }
    }

    TF_Tensor *tensor =
        tg_tf.AllocateOutput(call->context, output, tg_dtype_to_tensorflow(port->dtype), extents,
                             rank, (size_t)bytes, call->status);
    TG_TRY(tg_status_annotate(tg_abi_get_status(call->status), "%s", port->tensor));
    *out_data = tg_tf.TensorData(tensor);
    tg_tf.DeleteTensor(tensor);
    return NULL;
}

// While a variable's buffer has another reference, TensorFlow updates a copy of it.
static void *hold_weight(void *context, int input) {
    const kernel_call *call = context;
    TF_Tensor *tensor = NULL;
    tg_tf.GetInput(call->context, input, &tensor, call->status);
    return tensor;
}

static void release_weight(void *token) {
    tg_tf.DeleteTensor(token);
}

static tg_status run_cluster(cluster_kernel *kernel, kernel_call *call, tg_tensor *inputs) {
    if (kernel->threads == THREADS_NOT_READ) {
        kernel->threads = read_thread_limit(call);
    }
    for (int i = 0; i < kernel->cluster.inputs.count; i++) {
        TG_TRY(read_input(call, i, &inputs[i]));
    }
    tg_call request = {
        .inputs = inputs,
        .threads = kernel->threads,
        .context = call,
        .allocate_output = allocate_output,
        .hold_weight = hold_weight,
        .release_weight = release_weight,
    };
    tg_counter_add(TG_COUNTER_CLUSTERS, 1);
    return tg_variants_run(kernel->variants, &request);
}

static void compute(void *state, TF_OpKernelContext *context) {
    cluster_kernel *kernel = state;
    kernel_call call = {kernel, context, tg_tf.NewStatus()};
    tg_tensor *inputs = malloc((size_t)tg_max(kernel->cluster.inputs.count, 1) * sizeof *inputs);
    tg_status failure = inputs ? run_cluster(kernel, &call, inputs) : tg_status_out_of_memory();
    if (failure) {
        tg_abi_set_status(call.status, failure);
        tg_tf.OpKernelContext_Failure(context, call.status);
    }
    free(inputs);
    tg_tf.DeleteStatus(call.status);
}

static void define_op(TF_Status *status) {
    TF_OpDefinitionBuilder *op = tg_tf.NewOpDefinitionBuilder(TG_CLUSTER_OP);
    tg_tf.OpDefinitionBuilderAddInput(op, "inputs: " TG_CLUSTER_INPUT_TYPES);
    tg_tf.OpDefinitionBuilderAddOutput(op, "outputs: " TG_CLUSTER_OUTPUT_TYPES);
    tg_tf.OpDefinitionBuilderAddAttr(op, TG_CLUSTER_INPUT_TYPES ": list(type) >= 0");
    tg_tf.OpDefinitionBuilderAddAttr(op, TG_CLUSTER_OUTPUT_TYPES ": list(type) >= 0");
    tg_tf.OpDefinitionBuilderAddAttr(op, TG_CLUSTER_ATTRIBUTE ": string");
    tg_tf.OpDefinitionBuilderSetShapeInferenceFunction(op,
                                                       tg_tf.ShapeInferenceContextSetUnknownShape);
    // A cluster is pure. But constant folding would run it with no session, where asking for the
    // session's config crashes.
    tg_tf.OpDefinitionBuilderSetIsStateful(op, true);
    tg_tf.RegisterOpDefinition(op, status);
}

tg_status tg_cluster_op_register(void) {
    TF_Status *status = tg_tf.NewStatus();
    define_op(status);
    if (tg_tf.GetCode(status) == TF_OK) {
        TF_KernelBuilder *builder =
            tg_tf.NewKernelBuilder(TG_CLUSTER_OP, "CPU", create_kernel, compute, destroy_kernel);
        tg_tf.RegisterKernelBuilder(TG_CLUSTER_OP, builder, status);
    }
    tg_status failure = tg_abi_get_status(status);
    tg_tf.DeleteStatus(status);
    return failure;
}
