// The device's kernels for state: variables, tensor lists and optionals.
//
// An op on a variable must run where the variable is, so each needs a kernel, if only one that goes
// to the CPU. Any other op without one is placed on the CPU by TensorFlow.
#ifndef TG_TENSORFLOW_DEVICE_VARIABLES_H
#define TG_TENSORFLOW_DEVICE_VARIABLES_H

#include "tensorflow/device/registry.h"

void tg_variables_register(tg_registry *registry);

#endif
