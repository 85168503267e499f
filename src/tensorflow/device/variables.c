// Registers the kernels for state.
//
// Of the kernels that TensorFlow has for all devices, three run host code on the device's memory,
// and are replaced here: AssignAddVariableOp, AssignSubVariableOp and the debugger's Copy. Those of
// tensor lists go through the stream, and AssignVariableOp only takes a reference (see locks.h).
// Reference variables, TensorArrays, tables and iterators lack kernels, and so stay on the CPU.
#include "tensorflow/device/variables.h"

#include <stdlib.h>
#include <string.h>

#include "tensorflow/device/abi.h"
#include "tensorflow/device/containers.h"
#include "tensorflow/device/cpu_op.h"
#include "tensorflow/device/update_op.h"

// An OpDef does not tell a variable from an iterator or a queue, but these names do.
static const char *const families[] = {
    "AssignAdd",
    "AssignSub",
    "ResourceApply",
    "ResourceCountUpTo",
    "ResourceGather",
    "ResourceScatter",
    "ResourceSparseApply",
    "ResourceStridedSliceAssign",
    "Rng",
    "Stateful",
};

typedef struct state_kernel {
    tg_cpu_op *cpu_op;
    const tg_update *update; // NULL if only the CPU can run the op.
    tg_eager *eager;
} state_kernel;

static const tg_update *find_update(const char *op) {
    for (const tg_update *update = tg_updates; update->op; update++) {
        if (strcmp(update->op, op) == 0) {
            return update;
        }
    }
    return NULL;
}

static tg_status initialize(state_kernel *kernel, tg_bytes node_def) {
    TG_TRY(tg_cpu_op_create(node_def, &kernel->cpu_op));
    kernel->update = find_update(tg_cpu_op_name(kernel->cpu_op));
    return kernel->update ? tg_eager_create(node_def, kernel->update->import, &kernel->eager)
                          : NULL;
}

// TensorFlow destroys the kernel also after a failure.
static void *create(TF_OpKernelConstruction *construction) {
    TF_Status *status = tg_tf.NewStatus();
    TF_Buffer *node_def = tg_tf.OpKernelConstruction_GetNodeDef(construction, status);
    state_kernel *kernel = calloc(1, sizeof *kernel);
    tg_status failure = kernel ? tg_abi_get_status(status) : tg_status_out_of_memory();
    if (!failure) {
        failure = initialize(kernel, (tg_bytes){node_def->data, node_def->length});
    }
    if (failure) {
        tg_abi_set_status(status, failure);
        tg_tf.OpKernelConstruction_Failure(construction, status);
    }
    tg_tf.DeleteBuffer(node_def);
    tg_tf.DeleteStatus(status);
    return kernel;
}

static void destroy(void *state) {
    state_kernel *kernel = state;
    if (!kernel) {
        return;
    }
    if (kernel->eager) {
        tg_eager_destroy(kernel->eager);
    }
    tg_cpu_op_destroy(kernel->cpu_op);
    free(kernel);
}

static tg_status update_or_decline(const state_kernel *kernel, tg_context *context) {
    tg_status failure = tg_update_op_run(kernel->update, kernel->eager, context);
    if (tg_status_code(failure) != TG_UNIMPLEMENTED) {
        return failure;
    }
    tg_status_free(failure);
    return tg_cpu_op_run(kernel->cpu_op, context);
}

static void update_on_device(void *state, TF_OpKernelContext *handle) {
    tg_context context;
    tg_status failure = tg_context_begin(handle, true, &context);
    tg_context_end(&context, failure ? failure : update_or_decline(state, &context));
}

static void run_on_cpu(void *state, TF_OpKernelContext *handle) {
    const state_kernel *kernel = state;
    tg_context context;
    tg_status failure = tg_context_begin(handle, true, &context);
    tg_context_end(&context, failure ? failure : tg_cpu_op_run(kernel->cpu_op, &context));
}

static void pass_on(void *state, TF_OpKernelContext *handle) {
    const state_kernel *kernel = state;
    tg_context context;
    tg_status failure = tg_context_begin(handle, true, &context);
    tg_context_end(&context, failure ? failure : tg_cpu_op_pass(kernel->cpu_op, &context));
}

static const tg_kernel_functions on_device = {create, update_on_device, destroy};
static const tg_kernel_functions on_cpu = {create, run_on_cpu, destroy};
static const tg_kernel_functions passing = {create, pass_on, destroy};
static const tg_kernel_functions adding = {.compute = tg_containers_add};
static const tg_kernel_functions zeroing = {.compute = tg_containers_make_zeros};

// Sets of TF_DataType. Plain types are those whose elements can be copied as bytes.
enum {
    VARIANT = 1 << TG_TYPE_VARIANT,
    PLAIN = ((1 << 24) - 2) & ~(1 << TG_TYPE_STRING | 1 << TG_TYPE_RESOURCE | VARIANT),
};

// OptionalHasValue is used on what iterators give, and is better left with them.
static const tg_plain_kernel others[] = {
    {"AddN", NULL, VARIANT, false, &adding},
    {"ZerosLike", NULL, VARIANT, false, &zeroing},
    {"OptionalFromValue", "Toutput_types", PLAIN | VARIANT, false, &passing},
    {"OptionalGetValue", "output_types", PLAIN | VARIANT, false, &passing},
    {"OptionalNone", NULL, 0, false, &passing},
    {"Copy", NULL, PLAIN, true, &on_cpu},
};

static bool takes_variables(const char *op) {
    for (int i = 0; i < TG_COUNT_OF(families); i++) {
        if (strncmp(op, families[i], strlen(families[i])) == 0) {
            return true;
        }
    }
    return false;
}

static void register_variable_op(tg_registry *registry, const char *op) {
    const tg_update *update = find_update(op);
    uint32_t dtypes = update ? update->dtypes : 0;
    tg_registry_add(registry, op, dtypes, &on_device);
    uint32_t other_types = PLAIN & ~tg_registry_types_of(dtypes);
    tg_registry_add_plain(registry, &(tg_plain_kernel){op, NULL, other_types, true, &on_cpu});
}

void tg_variables_register(tg_registry *registry) {
    tg_strings ops = tg_registry_list_resource_ops(registry);
    TG_FOR_EACH (op, &ops) {
        if (takes_variables(*op)) {
            register_variable_op(registry, *op);
        }
    }
    for (int i = 0; i < TG_COUNT_OF(others); i++) {
        tg_registry_add_plain(registry, &others[i]);
    }
}
