// Passes TensorFlow's tensors to a cluster's executables, and its failures back.
#include "tensorflow/cluster_op.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/integer.h"
#include "tensorflow/context.h"
#include "tensorflow/controls.h"
#include "tensorflow/device/platform.h"
#include "tensorflow/variants.h"
#include "trace/counters.h"

typedef struct kernel_side {
    tg_variants *variants; // NULL if the cluster has no such side.
    tg_device *device;
    int first_output;
} kernel_side;

typedef struct cluster_kernel {
    tg_arena arena;
    TF_Buffer *node_def; // The cluster points into it.
    tg_cluster cluster;
    kernel_side sides[TG_SIDE_COUNT];
    // From the session's config, which only a call can see.
    atomic_bool knows_session;
    atomic_int threads;
    _Atomic uint32_t disabled_patterns;
} cluster_kernel;

typedef struct kernel_call {
    tg_context context; // First, since the executable's callbacks take a pointer to it.
    const cluster_kernel *kernel;
    const kernel_side *side;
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

static void prepare_side(cluster_kernel *kernel, const tg_node_def *node, tg_side side) {
    kernel_side *own = &kernel->sides[side];
    own->device = side == TG_SIDE_DEVICE ? tg_platform_find(node->device) : NULL;
    if (side == TG_SIDE_DEVICE && !own->device) {
        tg_arena_fail(node->arena, TG_INVALID_ARGUMENT, "the cluster was not made for '%s'",
                      node->device);
    }
    TG_FOR_EACH (output, &kernel->cluster.outputs) {
        own->first_output += output->side < side;
    }
    own->variants = tg_variants_create(node->arena, &kernel->cluster, side, own->device,
                                       tg_controls_options_on(own->device));
}

static void read_cluster(void *context) {
    cluster_kernel *kernel = context;
    tg_bytes encoded = {kernel->node_def->data, kernel->node_def->length};
    tg_node_def node = tg_node_def_parse(&kernel->arena, encoded);
    kernel->cluster = tg_cluster_parse(node.arena, tg_attribute_bytes(&node, TG_CLUSTER_ATTRIBUTE));
    check_types(&node, TG_CLUSTER_INPUT_TYPES, &kernel->cluster.inputs);
    check_types(&node, TG_CLUSTER_OUTPUT_TYPES, &kernel->cluster.outputs);
    for (tg_side side = 0; side < TG_SIDE_COUNT; side++) {
        if (kernel->cluster.has_side[side]) {
            prepare_side(kernel, &node, side);
        }
    }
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
    for (tg_side side = 0; side < TG_SIDE_COUNT; side++) {
        if (kernel->sides[side].variants) {
            tg_variants_destroy(kernel->sides[side].variants);
        }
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

static tg_status read_session(cluster_kernel *kernel, const tg_context *context) {
    TF_Buffer *config = tg_tf.NewBuffer();
    // A session with no config leaves the buffer empty, and that is no failure of the call.
    tg_tf.GetSerializedConfigProto(context->handle, config, context->status);
    tg_tf.SetStatus(context->status, TF_OK, "");
    tg_session_controls session;
    tg_status status = tg_controls_read_config(config->data, config->length, &session);
    tg_tf.DeleteBuffer(config);
    TG_TRY(status);

    kernel->threads = choose_thread_limit(session.threads);
    kernel->disabled_patterns = session.disabled_patterns;
    kernel->knows_session = true;
    return NULL;
}

static tg_status read_input(kernel_call *call, int input, tg_tensor *out_tensor) {
    TG_TRY(tg_context_read_input(&call->context, input, out_tensor, NULL));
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
    int port = call->side->first_output + output;
    return tg_status_annotate(tg_context_allocate_output(context, port, rank, extents, out_data),
                              "%s", call->kernel->cluster.outputs.items[port].tensor);
}

static tg_status run_side(cluster_kernel *kernel, kernel_call *call, tg_tensor *inputs) {
    if (!kernel->knows_session) {
        TG_TRY(read_session(kernel, &call->context));
    }
    for (int i = 0; i < kernel->cluster.inputs.count; i++) {
        TG_TRY(read_input(call, i, &inputs[i]));
    }
    tg_call request = tg_context_call(&call->context, inputs);
    request.threads = kernel->threads;
    request.allocate_output = allocate_output;
    tg_graph_options options = tg_controls_options_on(call->side->device);
    options.disabled_patterns |= kernel->disabled_patterns;
    return tg_variants_run(call->side->variants, options, &request);
}

// False if it has failed, which TensorFlow has then been told.
static bool compute_side(cluster_kernel *kernel, const kernel_side *side,
                         TF_OpKernelContext *handle) {
    kernel_call call = {.kernel = kernel, .side = side};
    tg_tensor *inputs = malloc((size_t)tg_max(kernel->cluster.inputs.count, 1) * sizeof *inputs);
    tg_status failure = tg_context_begin(handle, side->device != NULL, &call.context);
    if (!failure) {
        failure = inputs ? run_side(kernel, &call, inputs) : tg_status_out_of_memory();
    }
    bool has_passed = !failure;
    tg_context_end(&call.context, failure);
    free(inputs);
    return has_passed;
}

static void compute(void *state, TF_OpKernelContext *handle) {
    cluster_kernel *kernel = state;
    tg_counter_add(TG_COUNTER_CLUSTERS, 1);
    for (tg_side side = 0; side < TG_SIDE_COUNT; side++) {
        if (kernel->sides[side].variants && !compute_side(kernel, &kernel->sides[side], handle)) {
            return;
        }
    }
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

tg_status tg_cluster_op_register_on(const char *device_type) {
    TF_Status *status = tg_tf.NewStatus();
    TF_KernelBuilder *builder =
        tg_tf.NewKernelBuilder(TG_CLUSTER_OP, device_type, create_kernel, compute, destroy_kernel);
    tg_tf.RegisterKernelBuilder(TG_CLUSTER_OP, builder, status);
    tg_status failure = tg_abi_get_status(status);
    tg_tf.DeleteStatus(status);
    return failure;
}

tg_status tg_cluster_op_register(void) {
    TF_Status *status = tg_tf.NewStatus();
    define_op(status);
    tg_status failure = tg_abi_get_status(status);
    tg_tf.DeleteStatus(status);
    return failure ? failure : tg_cluster_op_register_on("CPU");
}
