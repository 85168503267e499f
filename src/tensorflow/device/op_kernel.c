#include "tensorflow/device/op_kernel.h"

#include <stdlib.h>

static tg_status initialize_kernel(tg_op_kernel *kernel, TF_OpKernelConstruction *construction,
                                   tg_eager_import *import, TF_Status *status) {
    TF_Buffer *buffer = tg_tf.OpKernelConstruction_GetNodeDef(construction, status);
    TG_TRY(tg_abi_get_status(status));
    tg_bytes node_def = {buffer->data, buffer->length};
    tg_status failure = tg_eager_create(node_def, import, &kernel->eager);
    failure = failure ? failure : tg_cpu_op_create(node_def, &kernel->on_cpu);
    tg_tf.DeleteBuffer(buffer);
    return failure;
}

// TensorFlow destroys the kernel also after a failure.
void *tg_op_kernel_create(TF_OpKernelConstruction *construction, tg_eager_import *import) {
    TF_Status *status = tg_tf.NewStatus();
    tg_op_kernel *kernel = calloc(1, sizeof *kernel);
    tg_status failure = kernel ? initialize_kernel(kernel, construction, import, status)
                               : tg_status_out_of_memory();
    if (failure) {
        tg_abi_set_status(status, failure);
        tg_tf.OpKernelConstruction_Failure(construction, status);
    }
    tg_tf.DeleteStatus(status);
    return kernel;
}

void tg_op_kernel_destroy(void *state) {
    tg_op_kernel *kernel = state;
    if (kernel) {
        tg_eager_destroy(kernel->eager);
        tg_cpu_op_destroy(kernel->on_cpu);
        free(kernel);
    }
}
