// A device of any driver, and its memory. Devices last as long as the process.
//
// A failure's message starts with the device's id. Sizes may be 0.
#ifndef TG_DEVICE_DEVICE_H
#define TG_DEVICE_DEVICE_H

#include <pthread.h>

#include "base/status.h"
#include "device/target.h"

enum {
    TG_DEVICE_ALIGNMENT = 256
};

typedef struct tg_device {
    char id[32]; // Like "opencl:1".
    const tg_driver *driver;
    int ordinal; // The driver's own, which the id need not have.
    tg_device_description description;
    // These are set once it is open. The host's target names no device: its kernels are launched
    // as they are without one, and its streams finish each piece of work at once.
    tg_driver_device *handle;
    tg_target target;
    int process; // The `tg_device_process` in which it was described.
    // Held while its kernels are compiled. A driver may fork to run its compiler, so this is no
    // tg_lock, and is taken only after `tg_device_check`.
    pthread_mutex_t loading;
    struct tg_stream *_Atomic shared_stream; // Once it has been asked for.
} tg_device;

// For a driver whose devices have been counted. Fails if the description makes no sense.
TG_MUST_USE tg_status tg_device_describe(const tg_driver *driver, int ordinal,
                                         tg_device *out_device);
// Whether the vendor's own library has hidden what its variable hides.
bool tg_device_follows_variables(const tg_device *device);
// At most once. runtime/devices.h gives devices that are open and have passed a self-test.
TG_MUST_USE tg_status tg_device_open(tg_device *device);

// A number above 0 that changes in the child of a fork.
int tg_device_process(void);
// No driver but the host's outlives a fork. Fails unless `process` is this one.
TG_MUST_USE tg_status tg_device_check_process(const tg_driver *driver, int process);
// Comes before every call to the driver.
TG_MUST_USE tg_status tg_device_check(const tg_device *device);
bool tg_device_is_usable(const tg_device *device);

// Consumes what the driver returned, and puts the device's id before the message of a failure.
TG_MUST_USE tg_status tg_device_blame(const tg_device *device, tg_status status);

static inline bool tg_device_is_host(const tg_device *device) {
    return !device->target.device;
}

// Gives NULL for 0 bytes. Too little memory is TG_RESOURCE_EXHAUSTED, naming request and limit.
TG_MUST_USE tg_status tg_device_allocate(tg_device *device, int64_t bytes, void **out_address);
// Work that is under way may still use the memory.
void tg_device_release(tg_device *device, void *address);

TG_MUST_USE tg_status tg_device_count_free_bytes(tg_device *device, int64_t *out_bytes);

TG_MUST_USE tg_status tg_device_allocate_pinned(tg_device *device, int64_t bytes,
                                                void **out_memory);
void tg_device_release_pinned(tg_device *device, void *memory);

#endif
