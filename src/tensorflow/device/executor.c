#include "tensorflow/device/executor.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/log.h"
#include "tensorflow/device/platform.h"

enum {
    RELAY_BYTES = 16 << 20
};

// TensorFlow does not say which device a copy is bound for, so that is found by the address.
typedef struct region {
    struct region *next;
    const tg_offer *owner;
    char *start;
    uint64_t size;
} region;

static pthread_mutex_t regions_mutex = PTHREAD_MUTEX_INITIALIZER;
static region *regions;

static tg_offer *offer_of(const SP_Device *device) {
    return device->device_handle;
}

static void report(TF_Status *status, tg_status failure) {
    if (failure) {
        tg_abi_set_status(status, failure);
    }
}

// For a function that has no way to give the cause.
static bool succeeds(tg_status failure, tg_log_level level) {
    if (failure) {
        tg_log_write(level, "%s", tg_status_message(failure));
        tg_status_free(failure);
    }
    return !failure;
}

// Memory.

// After a failure TensorFlow asks for less, so a region soon fits the device's largest allocation.
static void allocate(const SP_Device *device, uint64_t size, int64_t space,
                     SP_DeviceMemoryBase *out_memory) {
    (void)space;
    *out_memory = (SP_DeviceMemoryBase){.struct_size = sizeof *out_memory};
    const tg_offer *offer = offer_of(device);
    region *added = malloc(sizeof *added);
    void *start = NULL;
    if (!added ||
        !succeeds(tg_device_allocate(offer->device, (int64_t)size, &start), TG_LOG_DEBUG) ||
        !start) {
        free(added);
        return;
    }
    pthread_mutex_lock(&regions_mutex);
    *added = (region){regions, offer, start, size};
    regions = added;
    pthread_mutex_unlock(&regions_mutex);
    out_memory->opaque = start;
    out_memory->size = size;
}

static region **find_region(const void *address) {
    region **link = &regions;
    while (*link && (uintptr_t)address - (uintptr_t)(*link)->start >= (*link)->size) {
        link = &(*link)->next;
    }
    return link;
}

static void deallocate(const SP_Device *device, SP_DeviceMemoryBase *memory) {
    pthread_mutex_lock(&regions_mutex);
    region **link = find_region(memory->opaque);
    region *removed = *link;
    if (removed) {
        *link = removed->next;
    }
    pthread_mutex_unlock(&regions_mutex);
    if (removed) {
        tg_device_release(offer_of(device)->device, removed->start);
        free(removed);
    }
}

static const tg_offer *find_owner(const void *address, const tg_offer *fallback) {
    pthread_mutex_lock(&regions_mutex);
    const region *found = *find_region(address);
    const tg_offer *owner = found ? found->owner : fallback;
    pthread_mutex_unlock(&regions_mutex);
    return owner;
}

// What comes just before the host memory that TensorFlow is given.
typedef struct host_block {
    void *start;
    bool is_pinned;
} host_block;

// TensorFlow aborts unless it is aligned as a device's memory is. Pinned memory is scarce, and
// other memory is only slower.
static void *allocate_on_host(const SP_Device *device, uint64_t size) {
    int64_t bytes = (int64_t)(size + sizeof(host_block)) + TG_DEVICE_ALIGNMENT;
    host_block block = {0};
    block.is_pinned = succeeds(
        tg_device_allocate_pinned(offer_of(device)->device, bytes, &block.start), TG_LOG_INFO);
    block.start = block.is_pinned ? block.start : malloc((size_t)bytes);
    if (!block.start) {
        return NULL;
    }
    char *memory = (char *)block.start + sizeof block;
    memory += -(uintptr_t)memory % TG_DEVICE_ALIGNMENT;
    ((host_block *)memory)[-1] = block;
    return memory;
}

static void release_on_host(const SP_Device *device, void *memory) {
    host_block block = memory ? ((host_block *)memory)[-1] : (host_block){0};
    if (block.is_pinned) {
        tg_device_release_pinned(offer_of(device)->device, block.start);
    } else {
        free(block.start);
    }
}

// TensorFlow's allocator keeps its own.
static TF_Bool give_no_statistics(const SP_Device *device, SP_AllocatorStats *statistics) {
    (void)device, (void)statistics;
    return false;
}

static TF_Bool give_memory(const SP_Device *device, int64_t *out_free, int64_t *out_total) {
    *out_free = offer_of(device)->free_bytes;
    *out_total = offer_of(device)->total_bytes;
    return true;
}

// Streams and events.

static void create_stream(const SP_Device *device, SP_Stream *out_stream, TF_Status *status) {
    (void)status;
    tg_platform_put_to_use(offer_of(device));
    *out_stream = (SP_Stream)offer_of(device)->stream;
}

static void keep_stream(const SP_Device *device, SP_Stream stream) {
    (void)device, (void)stream;
}

static void follow_stream(const SP_Device *device, SP_Stream dependent, SP_Stream other,
                          TF_Status *status) {
    (void)device, (void)dependent, (void)other, (void)status;
}

// A failure given here would make the next copy abort.
static void give_no_failure(const SP_Device *device, SP_Stream stream, TF_Status *status) {
    (void)device, (void)stream, (void)status;
}

static void create_event(const SP_Device *device, SP_Event *out_event, TF_Status *status) {
    (void)status;
    *out_event = device->device_handle;
}

static void keep_event(const SP_Device *device, SP_Event event) {
    (void)device, (void)event;
}

static SE_EventStatus query_event(const SP_Device *device, SP_Event event) {
    (void)device, (void)event;
    return SE_EVENT_COMPLETE;
}

static void pass_event(const SP_Device *device, SP_Stream stream, SP_Event event,
                       TF_Status *status) {
    (void)device, (void)stream, (void)event, (void)status;
}

static void wait_device(const SP_Device *device, TF_Status *status) {
    report(status, tg_stream_wait(offer_of(device)->stream));
}

static void wait_stream(const SP_Device *device, SP_Stream stream, TF_Status *status) {
    (void)stream;
    wait_device(device, status);
}

static void wait_event(const SP_Device *device, SP_Event event, TF_Status *status) {
    (void)event;
    wait_device(device, status);
}

static TF_Bool call_host(const SP_Device *device, SP_Stream stream,
                         void (*callback)(void *, TF_Status *), void *argument) {
    (void)stream;
    bool has_run = succeeds(tg_stream_wait(offer_of(device)->stream), TG_LOG_WARNING);
    TF_Status *status = tg_tf.NewStatus();
    callback(argument, status);
    tg_tf.DeleteStatus(status);
    return has_run;
}

// Copies.

static void download(const SP_Device *device, SP_Stream stream, void *destination,
                     const SP_DeviceMemoryBase *source, uint64_t size, TF_Status *status) {
    (void)stream;
    report(status, tg_stream_download(offer_of(device)->stream, destination, source->opaque,
                                      (int64_t)size));
}

static void upload(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *destination,
                   const void *source, uint64_t size, TF_Status *status) {
    (void)stream;
    report(status,
           tg_stream_upload(offer_of(device)->stream, destination->opaque, source, (int64_t)size));
}

// Two devices may have nothing in common but the host.
static tg_status relay(const tg_offer *to, char *destination, const tg_offer *from,
                       const char *source, int64_t size) {
    void *buffer = malloc((size_t)tg_min(size + 1, RELAY_BYTES));
    tg_status status = buffer ? NULL : tg_status_out_of_memory();
    for (int64_t done = 0; !status && done < size; done += RELAY_BYTES) {
        int64_t bytes = tg_min(size - done, RELAY_BYTES);
        status = tg_stream_download(from->stream, buffer, source + done, bytes);
        status = status ? status : tg_stream_upload(to->stream, destination + done, buffer, bytes);
    }
    free(buffer);
    return status;
}

static void copy(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *destination,
                 const SP_DeviceMemoryBase *source, uint64_t size, TF_Status *status) {
    (void)stream;
    const tg_offer *from = offer_of(device);
    const tg_offer *to = find_owner(destination->opaque, from);
    report(status, to == from
                       ? tg_stream_copy(to->stream, TG_WITHIN_DEVICE, destination->opaque,
                                        source->opaque, (int64_t)size)
                       : relay(to, destination->opaque, from, source->opaque, (int64_t)size));
}

static void download_now(const SP_Device *device, void *destination,
                         const SP_DeviceMemoryBase *source, uint64_t size, TF_Status *status) {
    download(device, NULL, destination, source, size, status);
}

static void upload_now(const SP_Device *device, SP_DeviceMemoryBase *destination,
                       const void *source, uint64_t size, TF_Status *status) {
    upload(device, NULL, destination, source, size, status);
}

static void copy_now(const SP_Device *device, SP_DeviceMemoryBase *destination,
                     const SP_DeviceMemoryBase *source, uint64_t size, TF_Status *status) {
    copy(device, NULL, destination, source, size, status);
}

static void fill(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *memory,
                 uint8_t value, uint64_t size, TF_Status *status) {
    (void)stream;
    report(status, tg_stream_fill(offer_of(device)->stream, memory->opaque, value, (int64_t)size));
}

static void fill_zeros(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *memory,
                       uint64_t size, TF_Status *status) {
    fill(device, stream, memory, 0, size, status);
}

// What TensorFlow wants to be there, but only its own GPU kernels and XLA use.

static void refuse(TF_Status *status, const char *what) {
    report(status, tg_status_make(TG_UNIMPLEMENTED, "Tegula's devices have no %s", what));
}

static void fill_words(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *memory,
                       uint32_t value, uint64_t size, TF_Status *status) {
    (void)device, (void)stream, (void)memory, (void)value, (void)size;
    refuse(status, "fill of words");
}

static void create_timer(const SP_Device *device, SP_Timer *out_timer, TF_Status *status) {
    (void)device, (void)out_timer;
    refuse(status, "timers");
}

static void destroy_timer(const SP_Device *device, SP_Timer timer) {
    (void)device, (void)timer;
}

static void mark_timer(const SP_Device *device, SP_Stream stream, SP_Timer timer,
                       TF_Status *status) {
    (void)device, (void)stream, (void)timer;
    refuse(status, "timers");
}

void tg_executor_describe(SP_StreamExecutor *out_executor) {
    *out_executor = (SP_StreamExecutor){
        .struct_size = TG_SIZE_THROUGH(SP_StreamExecutor, host_callback),
        .allocate = allocate,
        .deallocate = deallocate,
        .host_memory_allocate = allocate_on_host,
        .host_memory_deallocate = release_on_host,
        .get_allocator_stats = give_no_statistics,
        .device_memory_usage = give_memory,
        .create_stream = create_stream,
        .destroy_stream = keep_stream,
        .create_stream_dependency = follow_stream,
        .get_stream_status = give_no_failure,
        .create_event = create_event,
        .destroy_event = keep_event,
        .get_event_status = query_event,
        .record_event = pass_event,
        .wait_for_event = pass_event,
        .create_timer = create_timer,
        .destroy_timer = destroy_timer,
        .start_timer = mark_timer,
        .stop_timer = mark_timer,
        .memcpy_dtoh = download,
        .memcpy_htod = upload,
        .memcpy_dtod = copy,
        .sync_memcpy_dtoh = download_now,
        .sync_memcpy_htod = upload_now,
        .sync_memcpy_dtod = copy_now,
        .block_host_for_event = wait_event,
        .block_host_until_done = wait_stream,
        .synchronize_all_activity = wait_device,
        .mem_zero = fill_zeros,
        .memset = fill,
        .memset32 = fill_words,
        .host_callback = call_host,
    };
}
