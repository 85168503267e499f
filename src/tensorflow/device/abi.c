#include "tensorflow/device/abi.h"

#include "device/cpu/processor.h"

tg_device_abi tg_tf_device;

tg_status tg_device_abi_load(void) {
    // Elsewhere on Linux its tensor lists abort on a plugin's device, by its list_kernels.h.
    if (!tg_cpu_is_pc()) {
        return tg_status_make(TG_UNAVAILABLE,
                              "TensorFlow does not support a plugin's devices on this processor");
    }
    const char *missing = NULL;
#define FIND(prefix, name)                                                                         \
    tg_tf_device.name = (__typeof__(tg_tf_device.name))tg_abi_find(prefix #name);                  \
    missing = missing || tg_tf_device.name ? missing : prefix #name;
#define X(name, result, parameters) FIND("TF_", name)
    TG_DEVICE_FUNCTIONS(X)
#undef X
#define X(name, result, parameters) FIND("TFE_", name)
    TG_DEVICE_EAGER_FUNCTIONS(X)
#undef X

    if (missing) {
        return tg_status_make(
            TG_UNAVAILABLE,
            "this TensorFlow %s lacks the function %s; install TensorFlow 2.22 or later, "
            "or 2.19 from the package tensorflow, not tensorflow-cpu",
            tg_tf.Version(), missing);
    }
    return NULL;
}
