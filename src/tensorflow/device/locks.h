// Gives a kernel the buffers of the variables among its inputs, for it alone.
//
// Access is always what TensorFlow calls dense: a buffer that has another reference, such as a read
// or a held weight, is first replaced by a copy. Sparse access would switch the variable to
// copy-on-read for good, in which every read copies it and TensorFlow's own AssignVariableOp
// touches device memory from the host. Dense access makes at most one copy for each read.
#ifndef TG_TENSORFLOW_DEVICE_LOCKS_H
#define TG_TENSORFLOW_DEVICE_LOCKS_H

#include "tensorflow/context.h"
#include "tensorflow/device/abi.h"

enum {
    TG_MAX_LOCKED = 8
};

typedef struct tg_locks {
    TF_VariableInputLockHolder *holder;
    int count;
    int inputs[TG_MAX_LOCKED]; // Ascending.
    TF_Tensor *values[TG_MAX_LOCKED];
} tg_locks;

// Takes every input that is a resource for a variable. Call `tg_locks_release` also if this fails.
// The stream keeps the order of what is put on it meanwhile, so nothing need have run by then.
TG_MUST_USE tg_status tg_locks_acquire(tg_context *context, tg_locks *out_locks);
void tg_locks_release(tg_locks *locks);

#endif
