// Runs a kernel on a device for arrays that are on the host, by copying them there and back.
#ifndef TG_XLA_ON_DEVICE_H
#define TG_XLA_ON_DEVICE_H

#include "runtime/runtime.h"

// Two with the same data and size are one array on the device too.
typedef struct tg_host_array {
    void *data;
    int64_t bytes;
    bool is_read;
    bool is_written;
} tg_host_array;

// That of the first device that TEGULA_DEVICES names. NULL if that is the host, or there is none.
TG_MUST_USE tg_status tg_xla_find_stream(tg_stream **out_stream);

// There is an array for each of the kernel's buffers. Waits until those that it writes are back.
TG_MUST_USE tg_status tg_xla_run_on_device(tg_stream *stream, const tg_loaded_kernel *kernel,
                                           const tg_host_array *arrays, int count,
                                           const int64_t *arguments);

#endif
