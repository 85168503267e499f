// The devices that TensorFlow knows as /device:TEGULA:N.
#ifndef TG_TENSORFLOW_DEVICE_PLATFORM_H
#define TG_TENSORFLOW_DEVICE_PLATFORM_H

#include "device/stream.h"
#include "tensorflow/device/abi.h"

#define TG_DEVICE_TYPE "TEGULA"

// Device mode is on if this is not 0. It is settled before any kernel or optimizer is registered.
int tg_platform_count(void);

// NULL if there is no such device.
tg_device *tg_platform_device(int ordinal);

// By a node's device, such as "/job:localhost/replica:0/task:0/device:TEGULA:0". NULL for any other
// type of device.
tg_device *tg_platform_find(const char *name);

// The most that TensorFlow's allocator can have of the device.
int64_t tg_platform_memory_limit(const tg_device *device);

// An SP_Stream is a tg_stream.
static inline tg_stream *tg_platform_stream(SP_Stream stream) {
    return (tg_stream *)stream;
}

#endif
