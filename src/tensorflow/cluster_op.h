// The op that stands for a cluster in TensorFlow's graph, and its kernel for the CPU.
#ifndef TG_TENSORFLOW_CLUSTER_OP_H
#define TG_TENSORFLOW_CLUSTER_OP_H

#include "base/status.h"

// TensorFlow aborts the process if this is done twice.
TG_MUST_USE tg_status tg_cluster_op_register(void);

#endif
