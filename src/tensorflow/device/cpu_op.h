// Runs a node of the device by TensorFlow's CPU kernel, from inside a kernel of the device.
#ifndef TG_TENSORFLOW_DEVICE_CPU_OP_H
#define TG_TENSORFLOW_DEVICE_CPU_OP_H

#include "tensorflow/context.h"
#include "tensorflow/wire.h"

typedef struct tg_cpu_op tg_cpu_op;

// Copies `node_def`.
TG_MUST_USE tg_status tg_cpu_op_create(tg_bytes node_def, tg_cpu_op **out_op);
void tg_cpu_op_destroy(tg_cpu_op *op);

// Like "MatMul".
const char *tg_cpu_op_name(const tg_cpu_op *op);

// Reads the context's inputs and sets its outputs, unless it has them, each in the memory where it
// lives. A resource must be a variable: it stays locked while a copy of it stands in on the CPU,
// and takes that copy's value if the op succeeds. Any number of threads may call it at once.
TG_MUST_USE tg_status tg_cpu_op_run(const tg_cpu_op *op, tg_context *context);

// The tensors stay where they are. For an op that has them all in host memory, or passes them on
// without looking at their elements.
TG_MUST_USE tg_status tg_cpu_op_pass(const tg_cpu_op *op, tg_context *context);

#endif
