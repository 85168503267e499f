// Memory, streams, events and kernels, in a card's primary context.
//
// Other libraries of the process share that context, and may have made another one current. So it
// is pushed for each call and popped again.
#include "device/cuda/driver.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "device/cuda/card.h"

enum {
    MAX_PARAMETERS = 512
};

struct tg_driver_device {
    const tg_cuda_sdk *sdk;
    tg_cuda_card card;
    tg_cu_context context;
};

struct tg_driver_stream {
    const tg_driver_device *device;
    tg_cu_stream handle;
};

struct tg_driver_event {
    const tg_driver_device *device;
    tg_cu_event handle;
};

struct tg_driver_kernel {
    tg_cu_function function;
    // The module's image, aligned. A driver that loads lazily may read it at any time.
    _Alignas(16) char image[];
};

static tg_status enter(const tg_driver_device *device) {
    return TG_CU_CALL(device->sdk, CtxPushCurrent, device->context);
}

// Passes `status` on.
static tg_status leave(const tg_driver_device *device, tg_status status) {
    tg_cu_context popped = NULL;
    return tg_status_first(status, TG_CU_CALL(device->sdk, CtxPopCurrent, &popped));
}

#define WITHIN(device, work)                                                                       \
    __extension__({                                                                                \
        tg_status entered_ = enter(device);                                                        \
        entered_ ? entered_ : leave(device, work);                                                 \
    })

#define CALL(device, name, ...) WITHIN(device, TG_CU_CALL((device)->sdk, name, __VA_ARGS__))

static tg_cu_address address_of(const void *pointer) {
    return (uintptr_t)pointer;
}

static tg_status open_device(const tg_cuda_sdk *sdk, int32_t ordinal,
                             tg_driver_device **out_device) {
    tg_driver_device *device = calloc(1, sizeof *device);
    if (!device) {
        return tg_status_out_of_memory();
    }
    device->sdk = sdk;
    tg_status status = tg_cuda_find_card(sdk, ordinal, &device->card);
    if (!status) {
        status = TG_CU_CALL(sdk, DevicePrimaryCtxRetain, &device->context, device->card.handle);
    }
    if (status) {
        free(device);
        return status;
    }
    *out_device = device;
    return NULL;
}

// Memory.

static tg_status allocate(tg_driver_device *device, int64_t bytes, void **out_address) {
    tg_cu_address address = 0;
    TG_TRY(CALL(device, MemAlloc, &address, (size_t)tg_round_up(bytes, sizeof(uint32_t))));
    *out_address = (void *)(uintptr_t)address;
    return NULL;
}

// Freeing is not promised to wait for work that uses the memory. If the wait fails, so has the
// work.
static void release(tg_driver_device *device, void *address) {
    tg_status_free(CALL(device, CtxSynchronize));
    tg_status_free(CALL(device, MemFree, address_of(address)));
}

static tg_status count_free_bytes(tg_driver_device *device, int64_t *out_bytes) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    TG_TRY(CALL(device, MemGetInfo, &free_bytes, &total_bytes));
    *out_bytes = (int64_t)free_bytes;
    return NULL;
}

static tg_status allocate_pinned(tg_driver_device *device, int64_t bytes, void **out_memory) {
    return CALL(device, MemHostAlloc, out_memory, (size_t)bytes, 0);
}

static void release_pinned(tg_driver_device *device, void *memory) {
    tg_status_free(CALL(device, CtxSynchronize));
    tg_status_free(CALL(device, MemFreeHost, memory));
}

// Streams. They do not wait for the default stream, which is other libraries'.

static tg_status create_stream(tg_driver_device *device, tg_driver_stream **out_stream) {
    tg_driver_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        return tg_status_out_of_memory();
    }
    stream->device = device;
    tg_status status = CALL(device, StreamCreate, &stream->handle, TG_CU_NON_BLOCKING_STREAM);
    if (status) {
        free(stream);
        return status;
    }
    *out_stream = stream;
    return NULL;
}

static void destroy_stream(tg_driver_stream *stream) {
    tg_status_free(CALL(stream->device, StreamDestroy, stream->handle));
    free(stream);
}

static tg_status wait_stream(tg_driver_stream *stream) {
    return CALL(stream->device, StreamSynchronize, stream->handle);
}

static tg_status copy(tg_driver_stream *stream, tg_direction direction, void *destination,
                      const void *source, int64_t bytes) {
    const tg_driver_device *device = stream->device;
    tg_cu_address to = address_of(destination);
    tg_cu_address from = address_of(source);
    if (direction == TG_TO_DEVICE) {
        return CALL(device, MemcpyHtoDAsync, to, source, (size_t)bytes, stream->handle);
    }
    if (direction == TG_TO_HOST) {
        return CALL(device, MemcpyDtoHAsync, destination, from, (size_t)bytes, stream->handle);
    }
    return CALL(device, MemcpyDtoDAsync, to, from, (size_t)bytes, stream->handle);
}

static tg_status fill(tg_driver_stream *stream, void *address, uint8_t value, int64_t bytes) {
    return CALL(stream->device, MemsetD8Async, address_of(address), value, (size_t)bytes,
                stream->handle);
}

// Events.

static tg_status create_event(tg_driver_device *device, tg_driver_event **out_event) {
    tg_driver_event *event = calloc(1, sizeof *event);
    if (!event) {
        return tg_status_out_of_memory();
    }
    event->device = device;
    tg_status status = CALL(device, EventCreate, &event->handle, TG_CU_UNTIMED_EVENT);
    if (status) {
        free(event);
        return status;
    }
    *out_event = event;
    return NULL;
}

static void destroy_event(tg_driver_event *event) {
    tg_status_free(CALL(event->device, EventDestroy, event->handle));
    free(event);
}

static tg_status record(tg_driver_stream *stream, tg_driver_event *event) {
    return CALL(stream->device, EventRecord, event->handle, stream->handle);
}

static tg_status follow(tg_driver_stream *stream, tg_driver_event *event) {
    return CALL(stream->device, StreamWaitEvent, stream->handle, event->handle, 0);
}

static tg_status query_event(tg_driver_event *event, int32_t *out_has_passed) {
    const tg_cuda_sdk *sdk = event->device->sdk;
    TG_TRY(enter(event->device));
    tg_cu_result result = sdk->call.EventQuery(event->handle);
    *out_has_passed = result == 0;
    return leave(event->device,
                 result == TG_CU_NOT_READY ? NULL : tg_cuda_status(sdk, "EventQuery", result));
}

static tg_status wait_event(tg_driver_event *event) {
    return CALL(event->device, EventSynchronize, event->handle);
}

// Kernels.

static tg_status compile(tg_driver_device *device, const char *source, void **out_binary,
                         int64_t *out_bytes) {
    return tg_cuda_compile(&device->card.compiler, source, out_binary, out_bytes);
}

static tg_status load_image(const tg_cuda_sdk *sdk, tg_driver_kernel *kernel) {
    tg_cu_module module = NULL;
    tg_cu_result result = sdk->call.ModuleLoadData(&module, kernel->image);
    // MUSA's own code loads what MTRTC makes in either way.
    if (result != 0 && sdk->dialect == TG_DIALECT_MUSA && sdk->call.ModuleLoadFatBinary &&
        sdk->call.ModuleLoadFatBinary(&module, kernel->image) == 0) {
        result = 0;
    }
    TG_TRY(tg_cuda_status(sdk, "ModuleLoadData", result));
    tg_status status =
        TG_CU_CALL(sdk, ModuleGetFunction, &kernel->function, module, TG_KERNEL_NAME);
    if (status) {
        sdk->call.ModuleUnload(module);
    }
    return status;
}

static tg_status load(tg_driver_device *device, const void *binary, int64_t bytes,
                      tg_driver_kernel **out_kernel) {
    // PTX is read up to a zero.
    tg_driver_kernel *kernel = calloc(1, sizeof *kernel + (size_t)bytes + 1);
    if (!kernel) {
        return tg_status_out_of_memory();
    }
    memcpy(kernel->image, binary, (size_t)bytes);
    tg_status status = WITHIN(device, load_image(device->sdk, kernel));
    if (status) {
        free(kernel);
        return status;
    }
    *out_kernel = kernel;
    return NULL;
}

static tg_status launch(tg_driver_stream *stream, tg_driver_kernel *kernel,
                        const tg_driver_launch *work) {
    int count = work->buffer_count + work->argument_count;
    if (count > MAX_PARAMETERS) {
        return tg_status_make(TG_INVALID_ARGUMENT, "a kernel cannot have %d parameters", count);
    }
    void *parameters[MAX_PARAMETERS];
    for (int i = 0; i < count; i++) {
        parameters[i] = i < work->buffer_count ? (void *)&work->buffers[i]
                                               : (void *)&work->arguments[i - work->buffer_count];
    }
    return CALL(stream->device, LaunchKernel, kernel->function, (unsigned)work->groups, 1, 1,
                (unsigned)work->group_size, 1, 1, 0, stream->handle, parameters, NULL);
}

// The two tables. Their first functions have no device that could tell them the SDK.

#define SHARED_MEMBERS                                                                             \
    .version = TG_DRIVER_VERSION, .allocate = allocate, .release = release,                        \
    .count_free_bytes = count_free_bytes, .allocate_pinned = allocate_pinned,                      \
    .release_pinned = release_pinned, .create_stream = create_stream,                              \
    .destroy_stream = destroy_stream, .wait_stream = wait_stream, .copy = copy, .fill = fill,      \
    .create_event = create_event, .destroy_event = destroy_event, .record = record,                \
    .follow = follow, .query_event = query_event, .wait_event = wait_event, .compile = compile,    \
    .load = load, .launch = launch

static tg_status count_cuda(int32_t *out_count) {
    return tg_cuda_load(&tg_cuda, out_count);
}

static tg_status describe_cuda(int32_t ordinal, tg_device_description *out_description) {
    return tg_cuda_describe(&tg_cuda, ordinal, out_description);
}

static tg_status open_cuda(int32_t ordinal, tg_driver_device **out_device) {
    return open_device(&tg_cuda, ordinal, out_device);
}

const tg_driver *tg_cuda_driver(void) {
    static const tg_driver driver = {
        .name = "cuda",
        .count_devices = count_cuda,
        .describe = describe_cuda,
        .open = open_cuda,
        SHARED_MEMBERS,
    };
    return &driver;
}

static tg_status count_musa(int32_t *out_count) {
    return tg_cuda_load(&tg_musa, out_count);
}

static tg_status describe_musa(int32_t ordinal, tg_device_description *out_description) {
    return tg_cuda_describe(&tg_musa, ordinal, out_description);
}

static tg_status open_musa(int32_t ordinal, tg_driver_device **out_device) {
    return open_device(&tg_musa, ordinal, out_device);
}

const tg_driver *tg_musa_driver(void) {
    static const tg_driver driver = {
        .name = "musa",
        .count_devices = count_musa,
        .describe = describe_musa,
        .open = open_musa,
        SHARED_MEMBERS,
    };
    return &driver;
}
