// The devices that TensorFlow knows as /device:TEGULA:N.
#ifndef TG_TENSORFLOW_DEVICE_PLATFORM_H
#define TG_TENSORFLOW_DEVICE_PLATFORM_H

#include "device/stream.h"
#include "tensorflow/device/platform_abi.h"

#define TG_DEVICE_TYPE "TEGULA"

// Device mode is on if this is not 0. It is settled before any graph meets a device.
int tg_platform_count(void);

// By TensorFlow's number, which skips the devices that it was told not to see. NULL if there is no
// such device.
tg_device *tg_platform_device(int ordinal);

// By a node's device, such as "/job:localhost/replica:0/task:0/device:TEGULA:0". NULL for any other
// type of device.
tg_device *tg_platform_find(const char *name);

// The most that TensorFlow's allocator takes of the device, unless a session's config says less.
int64_t tg_platform_memory_limit(const tg_device *device);

// An SP_Stream is a tg_stream.
static inline tg_stream *tg_platform_stream(SP_Stream stream) {
    return (tg_stream *)stream;
}

// While they are hidden from a thread, the sessions that it makes get no devices.
void tg_platform_set_hidden(bool is_hidden);

// The rest is for setting device mode up.

// A device as TensorFlow is offered it.
typedef struct tg_offer {
    tg_device *device;
    tg_stream *stream;
    int64_t free_bytes;
    int64_t total_bytes;
} tg_offer;

// Offers those that TEGULA_DEVICES names.
TG_MUST_USE tg_status tg_platform_offer(void);

// Before TensorFlow has been told of them.
void tg_platform_withdraw(void);

// It cannot fail, since TensorFlow would abort. Only the first call gives the devices.
void tg_platform_describe(SE_PlatformRegistrationParams *parameters);

// TensorFlow makes its devices in the order of their numbers.
void tg_platform_put_to_use(const tg_offer *offer);

// Whether TensorFlow has made a device, and with it an allocator.
bool tg_platform_is_in_use(void);

#endif
