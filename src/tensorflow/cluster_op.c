// Passes TensorFlow's tensors to a cluster's executable, and its failures back.
#include "tensorflow/cluster_op.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/pages.h"
#include "tensorflow/abi.h"
#include "tensorflow/controls.h"
#include "tensorflow/variants.h"
#include "trace/counters.h"

typedef struct cluster_kernel {
    tg_arena arena;
    TF_Buffer *node_def; // The cluster points into it.
    tg_cluster cluster;
    tg_variants *variants;
    // From the session's config, which only a call can see.
    atomic_bool knows_session;
    atomic_int threads;
    _Atomic uint32_t disabled_patterns;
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
    kernel->variants = tg_variants_create(node.arena, &kernel->cluster, tg_controls_options());
}

static tg_status initialize_kernel(cluster_kernel *kernel, TF_OpKernelConstruction *construction,
                                   TF_Status *status) {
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

// By TensorFlow's rule: the session's setting, then the variable, then 0 for all.
static int choose_thread_limit(int64_t threads) {
    const char *variable = getenv("TF_NUM_INTRAOP_THREADS");
    if (threads == 0 && variable) {
        threads = strtol(variable, NULL, 10);
    }
    return (int)tg_min(tg_max(threads, 0), INT_MAX);
}

static tg_status read_session(cluster_kernel *kernel, const kernel_call *call) {
    TF_Buffer *config = tg_tf.NewBuffer();
    // A session with no config leaves the buffer empty, and that is no failure of the call.
    tg_tf.GetSerializedConfigProto(call->context, config, call->status);
    tg_tf.SetStatus(call->status, TF_OK, "");
    tg_session_controls session;
    tg_status status = tg_controls_read_config(config->data, config->length, &session);
    tg_tf.DeleteBuffer(config);
    TG_TRY(status);

    kernel->threads = choose_thread_limit(session.threads);
    kernel->disabled_patterns = session.disabled_patterns;
    kernel->knows_session = true;
    return NULL;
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
    tg_pages_prefer_huge(*out_data, bytes);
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
    if (!kernel->knows_session) {
        TG_TRY(read_session(kernel, call));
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
        .release = release_weight,
    };
    tg_graph_options options = tg_controls_options();
    options.disabled_patterns |= kernel->disabled_patterns;
    tg_counter_add(TG_COUNTER_CLUSTERS, 1);
    return tg_variants_run(kernel->variants, options, &request);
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
