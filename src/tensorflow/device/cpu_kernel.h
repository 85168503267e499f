// Calls TensorFlow's own CPU kernels, on the calling thread.
#ifndef TG_TENSORFLOW_DEVICE_CPU_KERNEL_H
#define TG_TENSORFLOW_DEVICE_CPU_KERNEL_H

#include "tensorflow/device/abi.h"
#include "tensorflow/wire.h"

typedef struct tg_cpu_attribute {
    const char *name;
    tg_bytes value; // An AttrValue.
} tg_cpu_attribute;

// The kernel takes its tensors for the host's, wherever they are.
typedef struct tg_cpu_call {
    const char *op;
    int attribute_count;
    const tg_cpu_attribute *attributes;
    int input_count;
    TF_Tensor *const *inputs;
    int output_count;
    TF_Tensor **outputs; // The caller deletes those that are set, also after a failure.
} tg_cpu_call;

TG_MUST_USE tg_status tg_cpu_kernel_run(const tg_cpu_call *call, TF_Status *status);

// Gives the handle of a new variable of the CPU, which lasts as long as that.
TG_MUST_USE tg_status tg_cpu_kernel_make_variable(TF_Tensor *value, TF_Status *status,
                                                  TF_Tensor **out_handle);
TG_MUST_USE tg_status tg_cpu_kernel_read_variable(TF_Tensor *handle, TF_DataType type,
                                                  TF_Status *status, TF_Tensor **out_value);

#endif
