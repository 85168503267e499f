// Registers the kernels for state.
//
// Of the kernels that TensorFlow has for all devices, four run host code on the device's memory,
// and are replaced here: AssignAddVariableOp, AssignSubVariableOp, the debugger's Copy, and
// FakeParam, which would construct objects there. Those of tensor lists go through the stream, and
// AssignVariableOp only takes a reference (see locks.h). Reference variables, TensorArrays, tables
// and iterators lack kernels, and so stay on the CPU.
#include "tensorflow/device/variables.h"

#include <string.h>

#include "tensorflow/device/abi.h"
#include "tensorflow/device/containers.h"
#include "tensorflow/device/op_kernel.h"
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

static void *create(TF_OpKernelConstruction *construction) {
    return tg_op_kernel_create(construction, tg_updates_import);
}

static tg_status update_or_decline(const tg_op_kernel *kernel, tg_context *context) {
    const tg_update *update = tg_updates_find(tg_cpu_op_name(kernel->on_cpu));
    tg_status failure = tg_update_op_run(update, kernel->eager, context);
    if (tg_status_code(failure) != TG_UNIMPLEMENTED) {
        return failure;
    }
    tg_status_free(failure);
    return tg_cpu_op_run(kernel->on_cpu, context);
}

static void update_on_device(void *state, TF_OpKernelContext *handle) {
    tg_context context;
    tg_status failure = tg_context_begin(handle, true, &context);
    tg_context_end(&context, failure ? failure : update_or_decline(state, &context));
}

static void run_on_cpu(void *state, TF_OpKernelContext *handle) {
    const tg_op_kernel *kernel = state;
    tg_context context;
    tg_status failure = tg_context_begin(handle, true, &context);
    tg_context_end(&context, failure ? failure : tg_cpu_op_run(kernel->on_cpu, &context));
}

static void pass_on(void *state, TF_OpKernelContext *handle) {
    const tg_op_kernel *kernel = state;
    tg_context context;
    tg_status failure = tg_context_begin(handle, true, &context);
    tg_context_end(&context, failure ? failure : tg_cpu_op_pass(kernel->on_cpu, &context));
}

static const tg_kernel_functions on_device = {create, update_on_device, tg_op_kernel_destroy};
static const tg_kernel_functions on_cpu = {create, run_on_cpu, tg_op_kernel_destroy};
static const tg_kernel_functions passing = {create, pass_on, tg_op_kernel_destroy};
static const tg_kernel_functions adding = {.compute = tg_containers_add};
static const tg_kernel_functions zeroing = {.compute = tg_containers_make_zeros};

// Sets of TF_DataType. Plain types are those whose elements can be copied as bytes.
enum {
    VARIANT = 1 << TG_TYPE_VARIANT,
    OBJECTS = 1 << TG_TYPE_STRING | 1 << TG_TYPE_RESOURCE | VARIANT,
    PLAIN = ((1 << 24) - 2) & ~OBJECTS, // From float32, which is 1, to uint64.
};

// An optional may hold a dataset, which cannot leave the CPU. OptionalHasValue is used on what
// iterators give, and is better left with them.
static const tg_plain_kernel others[] = {
    {.op = "AddN", .types = VARIANT, .functions = &adding, .label = TG_CONTAINERS_LABEL},
    {.op = "ZerosLike", .types = VARIANT, .functions = &zeroing, .label = TG_CONTAINERS_LABEL},
    {.op = "OptionalFromValue",
     .attribute = "Toutput_types",
     .types = PLAIN,
     .functions = &passing},
    {.op = "OptionalGetValue", .attribute = "output_types", .types = PLAIN, .functions = &passing},
    {.op = "OptionalNone", .functions = &passing},
    {.op = "FakeParam", .types = OBJECTS, .functions = &passing},
    {.op = "Copy", .types = PLAIN, .is_on_host = true, .functions = &on_cpu},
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
    const tg_update *update = tg_updates_find(op);
    uint32_t dtypes = update ? update->dtypes : 0;
    tg_registry_add(registry, op, dtypes, &on_device);
    tg_plain_kernel rest = {.op = op,
                            .types = PLAIN & ~tg_registry_types_of(dtypes),
                            .is_on_host = true,
                            .functions = &on_cpu};
    tg_registry_add_plain(registry, &rest);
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
