#include "device/stream.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/lock.h"
#include "trace/counters.h"
#include "trace/events.h"

enum {
    // The host fills one while the device reads the others.
    STAGES = 4,
    STAGE_BYTES = 2 << 20,
    // A borrower takes no block that is more than this many times what it needs.
    MAX_SLACK = 4,
};

// Pinned memory that uploads fill from its start.
typedef struct stage {
    char *memory;
    tg_event *emptied;
    int64_t used;
} stage;

typedef struct block {
    struct block *next;
    void *address;
    int64_t bytes;
    bool is_lent;
} block;

struct tg_stream {
    tg_device *device;
    tg_driver_stream *handle;

    // Held across calls to the driver, and so no tg_lock: see `tg_device.loading`.
    pthread_mutex_t staging;
    stage stages[STAGES];
    int current_stage;

    tg_lock lending;
    block *blocks;
};

struct tg_event {
    tg_device *device;
    tg_driver_event *handle;
};

// Calls a function of the device's driver.
#define CALL(device, function, ...)                                                                \
    (tg_device_is_usable(device)                                                                   \
         ? tg_device_blame(device, (device)->driver->function(__VA_ARGS__))                        \
         : tg_device_check(device))

// A driver without events finishes each piece of work at once.
static bool has_events(const tg_device *device) {
    return device->driver->create_event;
}

tg_status tg_stream_create(tg_device *device, tg_stream **out_stream) {
    *out_stream = NULL;
    tg_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        return tg_status_out_of_memory();
    }
    *stream = (tg_stream){.device = device, .staging = PTHREAD_MUTEX_INITIALIZER};
    tg_status status = CALL(device, create_stream, device->handle, &stream->handle);
    if (status) {
        free(stream);
        return status;
    }
    *out_stream = stream;
    return NULL;
}

static void release_blocks(tg_device *device, block *blocks) {
    while (blocks) {
        block *next = blocks->next;
        tg_device_release(device, blocks->address);
        free(blocks);
        blocks = next;
    }
}

void tg_stream_destroy(tg_stream *stream) {
    if (!stream) {
        return;
    }
    tg_device *device = stream->device;
    tg_status_free(tg_stream_wait(stream));
    for (int i = 0; i < STAGES; i++) {
        tg_event_destroy(stream->stages[i].emptied);
        tg_device_release_pinned(device, stream->stages[i].memory);
    }
    release_blocks(device, stream->blocks);
    if (tg_device_is_usable(device)) {
        device->driver->destroy_stream(stream->handle);
    }
    free(stream);
}

tg_status tg_stream_shared(tg_device *device, tg_stream **out_stream) {
    if (!device->shared_stream) {
        tg_stream *created = NULL;
        tg_stream *none = NULL;
        TG_TRY(tg_stream_create(device, &created));
        if (!atomic_compare_exchange_strong(&device->shared_stream, &none, created)) {
            tg_stream_destroy(created);
        }
    }
    *out_stream = device->shared_stream;
    return NULL;
}

tg_device *tg_stream_device(const tg_stream *stream) {
    return stream->device;
}

tg_status tg_stream_wait(tg_stream *stream) {
    return CALL(stream->device, wait_stream, stream->handle);
}

tg_status tg_stream_fill(tg_stream *stream, void *address, uint8_t value, int64_t bytes) {
    return bytes > 0 ? CALL(stream->device, fill, stream->handle, address, value, bytes) : NULL;
}

tg_status tg_stream_launch(tg_stream *stream, tg_driver_kernel *kernel,
                           const tg_driver_launch *launch) {
    if (tg_device_is_host(stream->device)) {
        return tg_status_make(TG_INTERNAL, "the host's kernels do not go through a driver");
    }
    return CALL(stream->device, launch, stream->handle, kernel, launch);
}

// Copies.

static tg_status copy(tg_stream *stream, tg_direction direction, void *destination,
                      const void *source, int64_t bytes) {
    if (bytes <= 0) {
        return NULL;
    }
    return CALL(stream->device, copy, stream->handle, direction, destination, source, bytes);
}

// Makes the current stage one that has room.
static tg_status prepare_stage(tg_stream *stream) {
    stage *current = &stream->stages[stream->current_stage];
    if (current->used == STAGE_BYTES) {
        stage *next = &stream->stages[(stream->current_stage + 1) % STAGES];
        TG_TRY(tg_event_record(current->emptied, stream));
        TG_TRY(next->emptied ? tg_event_wait(next->emptied) : NULL);
        next->used = 0;
        stream->current_stage = (int)(next - stream->stages);
        current = next;
    }
    if (!current->emptied) {
        TG_TRY(tg_event_create(stream->device, &current->emptied));
    }
    if (!current->memory) {
        void *memory = NULL;
        TG_TRY(tg_device_allocate_pinned(stream->device, STAGE_BYTES, &memory));
        current->memory = memory;
    }
    return NULL;
}

static tg_status upload_in_stages(tg_stream *stream, char *destination, const char *source,
                                  int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        TG_TRY(prepare_stage(stream));
        stage *current = &stream->stages[stream->current_stage];
        char *staged = current->memory + current->used;
        int64_t count = tg_min(bytes - done, STAGE_BYTES - current->used);
        memcpy(staged, source + done, (size_t)count);
        current->used += tg_round_up(count, TG_DEVICE_ALIGNMENT);
        TG_TRY(copy(stream, TG_TO_DEVICE, destination + done, staged, count));
        done += count;
    }
    return NULL;
}

tg_status tg_stream_upload_uncounted(tg_stream *stream, void *destination, const void *source,
                                     int64_t bytes) {
    if (!has_events(stream->device)) {
        return copy(stream, TG_TO_DEVICE, destination, source, bytes);
    }
    TG_TRY(tg_device_check(stream->device));
    pthread_mutex_lock(&stream->staging);
    tg_status status = upload_in_stages(stream, destination, source, bytes);
    pthread_mutex_unlock(&stream->staging);
    return status;
}

tg_status tg_stream_download_uncounted(tg_stream *stream, void *destination, const void *source,
                                       int64_t bytes) {
    TG_TRY(copy(stream, TG_TO_HOST, destination, source, bytes));
    return bytes > 0 ? tg_stream_wait(stream) : NULL;
}

// A copy that is timed starts and ends with the stream idle.
static int64_t begin_copy(tg_stream *stream) {
    tg_status_free(tg_trace_times_devices() ? tg_stream_wait(stream) : NULL); // It will recur.
    return tg_trace_begin();
}

static tg_status end_copy(tg_stream *stream, tg_direction direction, const void *destination,
                          int64_t bytes, int64_t start) {
    static const char *const names[] = {[TG_TO_DEVICE] = "copy to device",
                                        [TG_TO_HOST] = "copy to host",
                                        [TG_WITHIN_DEVICE] = "copy within device"};
    if (direction != TG_WITHIN_DEVICE) {
        tg_counter_add(
            direction == TG_TO_HOST ? TG_COUNTER_BYTES_TO_HOST : TG_COUNTER_BYTES_TO_DEVICE, bytes);
    }
    TG_TRY(tg_trace_times_devices() ? tg_stream_wait(stream) : NULL);
    TG_TRACE(COPY, names[direction], .device = stream->device->id, .start = start, .bytes = bytes,
             .address = destination);
    return NULL;
}

tg_status tg_stream_copy(tg_stream *stream, tg_direction direction, void *destination,
                         const void *source, int64_t bytes) {
    int64_t start = begin_copy(stream);
    TG_TRY(copy(stream, direction, destination, source, bytes));
    return end_copy(stream, direction, destination, bytes, start);
}

tg_status tg_stream_upload(tg_stream *stream, void *destination, const void *source,
                           int64_t bytes) {
    int64_t start = begin_copy(stream);
    TG_TRY(tg_stream_upload_uncounted(stream, destination, source, bytes));
    return end_copy(stream, TG_TO_DEVICE, destination, bytes, start);
}

tg_status tg_stream_download(tg_stream *stream, void *destination, const void *source,
                             int64_t bytes) {
    int64_t start = begin_copy(stream);
    TG_TRY(tg_stream_download_uncounted(stream, destination, source, bytes));
    return end_copy(stream, TG_TO_HOST, destination, bytes, start);
}

// Lending. Allocating and releasing may each wait for the whole device, so work that repeats must
// soon need neither.

static void *lend_best_fit(tg_stream *stream, int64_t bytes) {
    tg_lock_acquire(&stream->lending);
    block *best = NULL;
    for (block *each = stream->blocks; each; each = each->next) {
        bool fits = !each->is_lent && each->bytes >= bytes && each->bytes / MAX_SLACK <= bytes;
        if (fits && (!best || each->bytes < best->bytes)) {
            best = each;
        }
    }
    if (best) {
        best->is_lent = true;
    }
    tg_lock_release(&stream->lending);
    return best ? best->address : NULL;
}

static void release_idle(tg_stream *stream, int64_t fewest_bytes, int64_t most_bytes) {
    block *idle = NULL;
    tg_lock_acquire(&stream->lending);
    for (block **link = &stream->blocks; *link;) {
        block *each = *link;
        if (each->is_lent || each->bytes < fewest_bytes || each->bytes > most_bytes) {
            link = &each->next;
        } else {
            *link = each->next;
            each->next = idle;
            idle = each;
        }
    }
    tg_lock_release(&stream->lending);
    release_blocks(stream->device, idle);
}

static tg_status allocate_block(tg_stream *stream, block *added) {
    // The new block can stand in for these.
    release_idle(stream, added->bytes / MAX_SLACK, added->bytes);
    tg_status status = tg_device_allocate(stream->device, added->bytes, &added->address);
    if (tg_status_code(status) != TG_RESOURCE_EXHAUSTED) {
        return status;
    }
    tg_status_free(status);
    release_idle(stream, 0, INT64_MAX);
    TG_TRY(tg_stream_wait(stream));
    return tg_device_allocate(stream->device, added->bytes, &added->address);
}

tg_status tg_stream_borrow(tg_stream *stream, int64_t bytes, void **out_address) {
    *out_address = NULL;
    TG_TRY(tg_device_check(stream->device));
    if (bytes == 0) {
        return NULL;
    }
    bytes = tg_max(bytes, TG_DEVICE_ALIGNMENT);
    *out_address = lend_best_fit(stream, bytes);
    if (*out_address) {
        return NULL;
    }

    block *added = malloc(sizeof *added);
    if (!added) {
        return tg_status_out_of_memory();
    }
    *added = (block){.bytes = bytes, .is_lent = true};
    tg_status status = allocate_block(stream, added);
    if (status) {
        free(added);
        return status;
    }
    *out_address = added->address;
    tg_lock_acquire(&stream->lending);
    added->next = stream->blocks;
    stream->blocks = added;
    tg_lock_release(&stream->lending);
    return NULL;
}

void tg_stream_give_back(tg_stream *stream, void *address) {
    if (!address) {
        return;
    }
    tg_lock_acquire(&stream->lending);
    for (block *each = stream->blocks; each; each = each->next) {
        if (each->address == address) {
            each->is_lent = false;
        }
    }
    tg_lock_release(&stream->lending);
}

// Events.

tg_status tg_event_create(tg_device *device, tg_event **out_event) {
    *out_event = NULL;
    tg_event *event = malloc(sizeof *event);
    if (!event) {
        return tg_status_out_of_memory();
    }
    *event = (tg_event){.device = device};
    tg_status status =
        has_events(device) ? CALL(device, create_event, device->handle, &event->handle) : NULL;
    if (status) {
        free(event);
        return status;
    }
    *out_event = event;
    return NULL;
}

void tg_event_destroy(tg_event *event) {
    if (event && has_events(event->device) && tg_device_is_usable(event->device)) {
        event->device->driver->destroy_event(event->handle);
    }
    free(event);
}

static tg_status check_same_device(const tg_stream *stream, const tg_event *event) {
    if (stream->device == event->device) {
        return NULL;
    }
    return tg_status_make(TG_INVALID_ARGUMENT, "%s: the event is of %s", stream->device->id,
                          event->device->id);
}

tg_status tg_event_record(tg_event *event, tg_stream *stream) {
    TG_TRY(check_same_device(stream, event));
    tg_device *device = event->device;
    TG_TRACE(EVENT, "record", .device = device->id, .address = event);
    return has_events(device) ? CALL(device, record, stream->handle, event->handle) : NULL;
}

tg_status tg_stream_follow(tg_stream *stream, tg_event *event) {
    TG_TRY(check_same_device(stream, event));
    tg_device *device = event->device;
    TG_TRACE(EVENT, "follow", .device = device->id, .address = event);
    return has_events(device) ? CALL(device, follow, stream->handle, event->handle) : NULL;
}

tg_status tg_event_query(tg_event *event, bool *out_has_passed) {
    tg_device *device = event->device;
    int32_t has_passed = !has_events(device);
    tg_status status = has_passed ? NULL : CALL(device, query_event, event->handle, &has_passed);
    *out_has_passed = has_passed && !status;
    return status;
}

tg_status tg_event_wait(tg_event *event) {
    TG_TRACE(EVENT, "wait", .device = event->device->id, .address = event);
    return has_events(event->device) ? CALL(event->device, wait_event, event->handle) : NULL;
}
