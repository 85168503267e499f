// Sums and zeros of tensor lists and optionals, which the gradients of loops and branches need.
// These two are the `compute` of kernels without state.
#ifndef TG_TENSORFLOW_DEVICE_CONTAINERS_H
#define TG_TENSORFLOW_DEVICE_CONTAINERS_H

#include "tensorflow/abi.h"

// The optimizer gives it to the nodes whose variants are known to be such, and to hold numbers.
#define TG_CONTAINERS_LABEL "tegula_containers"

void tg_containers_add(void *kernel, TF_OpKernelContext *handle);
void tg_containers_make_zeros(void *kernel, TF_OpKernelContext *handle);

#endif
