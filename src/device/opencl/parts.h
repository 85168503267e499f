// What the files of the OpenCL driver share. tegula/driver.h says what the table's functions do.
#ifndef TG_DEVICE_OPENCL_PARTS_H
#define TG_DEVICE_OPENCL_PARTS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "device/opencl/abi.h"
#include "tegula/driver.h"

// The most that one made-up address reaches.
#define TG_OPENCL_MAX_BYTES ((int64_t)1 << 37)

typedef struct tg_opencl_device {
    tg_cl_platform platform;
    tg_cl_device id;
    tg_device_description description;
    const char *unfitness; // Why it cannot run kernels, or NULL.
    const char *options;   // For its compiler.
    bool takes_turns;      // Its library is not safe for threads.
    bool caches_sources;   // It keeps what it builds, and its binaries cost a second build.
    bool builds_at_launch; // On a thread of its own, at the first launch of each kernel.
    // These are set once it is open.
    tg_cl_context context;
    tg_cl_queue service; // For allocating and pinning.
    _Atomic int64_t allocated_bytes;
} tg_opencl_device;

typedef struct tg_opencl_stream {
    tg_opencl_device *device;
    tg_cl_queue queue;
    atomic_uint commands; // So far, modulo 2^32.
} tg_opencl_stream;

// Keeps other threads out of the device's library until the block ends, if it needs that.
#define TG_OPENCL_TAKE_TURN(device)                                                                \
    __attribute__((cleanup(tg_opencl_end_turn), unused)) bool has_turn_ =                          \
        tg_opencl_begin_turn(device)
bool tg_opencl_begin_turn(const tg_opencl_device *device);
void tg_opencl_end_turn(const bool *has_turn);

// Fills in what follows from `platform` and `id`, without opening the device.
void tg_opencl_examine(tg_opencl_device *device);

// Memory.

typedef struct tg_opencl_place {
    tg_cl_memory memory;
    int64_t offset;
} tg_opencl_place;

// Fails unless the `bytes` from `address` on are inside one block of the device.
TG_MUST_USE tg_status tg_opencl_locate(const tg_opencl_device *device, const void *address,
                                       int64_t bytes, tg_opencl_place *out_place);

tg_status tg_opencl_allocate(tg_driver_device *handle, int64_t bytes, void **out_address);
void tg_opencl_release(tg_driver_device *handle, void *address);
tg_status tg_opencl_count_free_bytes(tg_driver_device *handle, int64_t *out_bytes);
tg_status tg_opencl_allocate_pinned(tg_driver_device *handle, int64_t bytes, void **out_memory);
void tg_opencl_release_pinned(tg_driver_device *handle, void *memory);

// Streams and events.

// Follows each command, with its result.
TG_MUST_USE tg_status tg_opencl_submit(tg_opencl_stream *stream, int32_t error, const char *doing);

// Waits for a queue's last command, whose enqueuing gave `error`, and releases its event.
// `clFinish` alone need not tell of work that failed, such as a copy that never wrote its bytes.
int32_t tg_opencl_await(tg_cl_queue queue, int32_t error, tg_cl_event command);

tg_status tg_opencl_create_stream(tg_driver_device *handle, tg_driver_stream **out_stream);
void tg_opencl_destroy_stream(tg_driver_stream *handle);
tg_status tg_opencl_wait_stream(tg_driver_stream *handle);
tg_status tg_opencl_copy(tg_driver_stream *handle, tg_direction direction, void *destination,
                         const void *source, int64_t bytes);
tg_status tg_opencl_fill(tg_driver_stream *handle, void *address, uint8_t value, int64_t bytes);

tg_status tg_opencl_create_event(tg_driver_device *handle, tg_driver_event **out_event);
void tg_opencl_destroy_event(tg_driver_event *handle);
tg_status tg_opencl_record(tg_driver_stream *stream_handle, tg_driver_event *event_handle);
tg_status tg_opencl_follow(tg_driver_stream *stream_handle, tg_driver_event *event_handle);
tg_status tg_opencl_query_event(tg_driver_event *handle, int32_t *out_has_passed);
tg_status tg_opencl_wait_event(tg_driver_event *handle);

// Kernels.

tg_status tg_opencl_compile(tg_driver_device *handle, const char *source, void **out_binary,
                            int64_t *out_bytes);
tg_status tg_opencl_load(tg_driver_device *handle, const void *binary, int64_t bytes,
                         tg_driver_kernel **out_kernel);
tg_status tg_opencl_launch(tg_driver_stream *stream_handle, tg_driver_kernel *kernel_handle,
                           const tg_driver_launch *launch);

#endif
