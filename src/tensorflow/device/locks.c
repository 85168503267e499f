#include "tensorflow/device/locks.h"

// TensorFlow's callback, which owns both tensors.
static void copy_buffer(TF_OpKernelContext *handle, TF_Tensor *source, TF_Tensor *destination) {
    tg_context context;
    tg_status failure = tg_context_begin(handle, true, &context);
    if (!failure) {
        failure = tg_stream_copy(context.stream, TG_WITHIN_DEVICE, tg_tf.TensorData(destination),
                                 tg_tf.TensorData(source), (int64_t)tg_tf.TensorByteSize(source));
    }
    tg_context_end(&context, failure);
    tg_tf.DeleteTensor(source);
    tg_tf.DeleteTensor(destination);
}

static tg_status find_variables(const tg_context *context, tg_locks *locks) {
    int count = tg_tf.NumInputs(context->handle);
    for (int i = 0; i < count; i++) {
        if (tg_tf_device.InputDatatype(context->handle, i) != TG_TYPE_RESOURCE) {
            continue;
        }
        if (locks->count == TG_MAX_LOCKED) {
            return tg_status_make(TG_UNIMPLEMENTED, "the op has more than %d variables",
                                  TG_MAX_LOCKED);
        }
        locks->inputs[locks->count++] = i;
    }
    return NULL;
}

tg_status tg_locks_acquire(tg_context *context, tg_locks *out_locks) {
    *out_locks = (tg_locks){0};
    TG_TRY(find_variables(context, out_locks));
    if (out_locks->count == 0) {
        return NULL;
    }
    // TF_AssignUpdateVariable would be shorter, but it aborts if the variable does not exist.
    tg_tf_device.MaybeLockVariableInputMutexesInOrder(
        context->handle, /* do_lock */ true, /* sparse */ false, out_locks->inputs,
        (size_t)out_locks->count, copy_buffer, &out_locks->holder, context->status);
    TG_TRY(tg_abi_get_status(context->status));
    for (int i = 0; i < out_locks->count; i++) {
        tg_tf_device.GetInputTensorFromVariable(
            context->handle, out_locks->inputs[i], /* lock_held */ true, /* is_variant */ false,
            /* sparse */ false, copy_buffer, &out_locks->values[i], context->status);
        TG_TRY(tg_abi_get_status(context->status));
    }
    return NULL;
}

void tg_locks_release(tg_locks *locks) {
    // First, or the next to have the lock would find the buffer shared.
    for (int i = 0; i < locks->count; i++) {
        tg_tf.DeleteTensor(locks->values[i]);
    }
    tg_tf_device.ReleaseVariableInputLockHolder(locks->holder);
}
