// What the kernel of a single node keeps: its two ways to run.
#ifndef TG_TENSORFLOW_DEVICE_OP_KERNEL_H
#define TG_TENSORFLOW_DEVICE_OP_KERNEL_H

#include "tensorflow/abi.h"
#include "tensorflow/device/cpu_op.h"
#include "tensorflow/device/eager.h"

typedef struct tg_op_kernel {
    tg_eager *eager;
    tg_cpu_op *on_cpu;
} tg_op_kernel;

// These two serve a tg_kernel_functions. The first tells TensorFlow of a failure.
void *tg_op_kernel_create(TF_OpKernelConstruction *construction, tg_eager_import *import);
void tg_op_kernel_destroy(void *state);

#endif
