#include "tensorflow/device/kernels.h"

#include <stdlib.h>

#include "base/integer.h"
#include "base/log.h"
#include "tensorflow/cluster_op.h"
#include "tensorflow/context.h"
#include "tensorflow/device/collectives.h"
#include "tensorflow/device/op_kernel.h"
#include "tensorflow/device/platform.h"
#include "tensorflow/device/registry.h"
#include "tensorflow/device/variables.h"
#include "tensorflow/import/op.h"

static void *create(TF_OpKernelConstruction *construction) {
    return tg_op_kernel_create(construction, tg_import_node);
}

static tg_status run_on_device(tg_op_kernel *kernel, tg_context *context, int count,
                               tg_tensor *inputs, tg_dtype *dtypes) {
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
static tg_status recover(const tg_op_kernel *kernel, tg_context *context, tg_status cause) {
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

static tg_status run(tg_op_kernel *kernel, tg_context *context) {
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

// TensorFlow's own, behind `sync_devices`, waits only for its own GPUs.
static void synchronize(void *kernel, TF_OpKernelContext *handle) {
    (void)kernel;
    tg_context context;
    tg_status status = tg_context_begin(handle, true, &context);
    tg_context_end(&context, status ? status : tg_stream_wait(context.stream));
}

// What TensorFlow has for all devices stays: those kernels share buffers, or work on the host.
static void add_kernels(void *arena) {
    static const tg_kernel_functions functions = {create, compute, tg_op_kernel_destroy};
    tg_registry *registry = tg_registry_create(arena);
    tg_variables_register(registry);
    tg_collectives_register(registry);
    tg_registry_add(registry, "SyncDevice", TG_ALL_DTYPES,
                    &(tg_kernel_functions){.compute = synchronize});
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
    TG_TRY(tg_collectives_define());
    tg_arena arena = {0};
    tg_status status = tg_arena_run(&arena, add_kernels, &arena);
    tg_arena_release(&arena);
    TG_TRY(status);
    TG_TRY(tg_cluster_op_register_on(TG_DEVICE_TYPE));
    return tg_registry_finish();
}
