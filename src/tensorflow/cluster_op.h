// The op that stands for a cluster in TensorFlow's graph, and its kernel.
#ifndef TG_TENSORFLOW_CLUSTER_OP_H
#define TG_TENSORFLOW_CLUSTER_OP_H

#include "base/status.h"

// Defines the op, with a kernel for the CPU. TensorFlow aborts the process if this is done twice.
TG_MUST_USE tg_status tg_cluster_op_register(void);

// Adds a kernel for another type of device.
TG_MUST_USE tg_status tg_cluster_op_register_on(const char *device_type);

#endif
