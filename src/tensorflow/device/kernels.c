#include "tensorflow/device/kernels.h"

#include <stdlib.h>

#include "base/integer.h"
#include "base/log.h"
#include "tensorflow/cluster_op.h"
#include "tensorflow/context.h"
#include "tensorflow/device/cpu_op.h"
#include "tensorflow/device/eager.h"
#include "tensorflow/device/platform.h"
#include "tensorflow/device/registry.h"
#include "tensorflow/device/variables.h"
#include "tensorflow/import/op.h"

typedef struct op_kernel {
    tg_eager *eager;
    tg_cpu_op *on_cpu;
} op_kernel;

static tg_status initialize_kernel(op_kernel *kernel, TF_OpKernelConstruction *construction,
                                   TF_Status *status) {
    TF_Buffer *buffer = tg_tf.OpKernelConstruction_GetNodeDef(construction, status);
    TG_TRY(tg_abi_get_status(status));
    tg_bytes node_def = {buffer->data, buffer->length};
    tg_status failure = tg_eager_create(node_def, tg_import_node, &kernel->eager);
    failure = failure ? failure : tg_cpu_op_create(node_def, &kernel->on_cpu);
    tg_tf.DeleteBuffer(buffer);
    return failure;
}

// TensorFlow destroys the kernel also after a failure.
static void *create_kernel(TF_OpKernelConstruction *construction) {
    TF_Status *status = tg_tf.NewStatus();
    op_kernel *kernel = calloc(1, sizeof *kernel);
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
    op_kernel *kernel = state;
    if (kernel) {
        tg_eager_destroy(kernel->eager);
        tg_cpu_op_destroy(kernel->on_cpu);
        free(kernel);
    }
}

static tg_status run_on_device(op_kernel *kernel, tg_context *context, int count, tg_tensor *inputs,
                               tg_dtype *dtypes) {
    for (int i = 0; i < count; i++) {
        TF_DataType type = 0;
        TG_TRY(tg_context_read_input(context, i, &inputs[i], &type));
        if (!tg_dtype_from_tensorflow(type, &dtypes[i])) {
            return tg_status_make(TG_UNIMPLEMENTED, "an input has the unsupported type %d", type);
        }
    }
    tg_call call = tg_context_call(context, inputs);
    return tg_eager_run(kernel->eager, count, dtypes, &call);
}

static bool is_all_on_host(const tg_context *context) {
    bool is_on_host = true;
    for (int i = tg_tf.NumOutputs(context->handle) - 1; is_on_host && i >= 0; i--) {
        is_on_host = tg_tf_device.IsHostMemoryOutput(context->handle, i, context->status);
    }
    for (int i = tg_tf.NumInputs(context->handle) - 1; is_on_host && i >= 0; i--) {
        is_on_host = tg_tf_device.IsHostMemoryInput(context->handle, i, context->status);
    }
    return is_on_host;
}

// The CPU runs what was declined, and says in TensorFlow's words what is wrong with bad input.
static tg_status recover(const op_kernel *kernel, tg_context *context, tg_status cause) {
    tg_code code = tg_status_code(cause);
    if (code != TG_UNIMPLEMENTED && code != TG_INVALID_ARGUMENT) {
        return cause;
    }
    tg_log_write(TG_LOG_DEBUG, "not on the device: %s", tg_status_message(cause));
    tg_status status = tg_cpu_op_run(kernel->on_cpu, context);
    if (context->has_outputs) {
        return tg_status_first(status, cause);
    }
    tg_status_free(cause);
    return status;
}

static tg_status run(op_kernel *kernel, tg_context *context) {
    if (is_all_on_host(context)) {
        return tg_cpu_op_pass(kernel->on_cpu, context);
    }
    int count = tg_tf.NumInputs(context->handle);
    tg_tensor *inputs = malloc((size_t)tg_max(count, 1) * (sizeof(tg_tensor) + sizeof(tg_dtype)));
    if (!inputs) {
        return tg_status_out_of_memory();
    }
    tg_status status = run_on_device(kernel, context, count, inputs, (tg_dtype *)(inputs + count));
    free(inputs);
    return recover(kernel, context, status);
}

static void compute(void *kernel, TF_OpKernelContext *handle) {
    tg_context context;
    tg_status status = tg_context_begin(handle, true, &context);
    tg_context_end(&context, status ? status : run(kernel, &context));
}

// What TensorFlow has for all devices stays: those kernels share buffers, or work on the host.
static void add_kernels(void *arena) {
    static const tg_kernel_functions functions = {create_kernel, compute, destroy_kernel};
    tg_registry *registry = tg_registry_create(arena);
    tg_variables_register(registry);
    for (const tg_import_table *const *table = tg_import_tables; *table; table++) {
        for (const tg_import_row *row = (*table)->rows; row < (*table)->rows + (*table)->count;
             row++) {
            uint32_t covered = tg_registry_list_dtypes(registry, row->name);
            tg_registry_add(registry, row->name, row->dtypes & TG_ALL_DTYPES & ~covered,
                            &functions);
        }
    }
}

tg_status tg_kernels_register(void) {
    tg_arena arena = {0};
    tg_status status = tg_arena_run(&arena, add_kernels, &arena);
    tg_arena_release(&arena);
    TG_TRY(status);
    TG_TRY(tg_cluster_op_register_on(TG_DEVICE_TYPE));
    return tg_registry_finish();
}
