// A stream is an in-order queue, and an event the last marker that was put on one.
#include <stdlib.h>
#include <string.h>

#include "device/opencl/parts.h"

// A platform may hold commands back until a flush, which on some costs as much as a launch.
enum {
    COMMANDS_PER_FLUSH = 8
};

typedef struct opencl_event {
    const tg_opencl_device *device;
    pthread_mutex_t mutex;
    tg_cl_event marker; // NULL until it is recorded.
} opencl_event;

tg_status tg_opencl_submit(tg_opencl_stream *stream, int32_t error, const char *doing) {
    if (!error && ++stream->commands % COMMANDS_PER_FLUSH == 0) {
        error = tg_cl.Flush(stream->queue);
    }
    return tg_opencl_check(error, doing);
}

tg_status tg_opencl_create_stream(tg_driver_device *handle, tg_driver_stream **out_stream) {
    tg_opencl_device *device = (tg_opencl_device *)handle;
    TG_OPENCL_TAKE_TURN(device);
    int32_t error = 0;
    tg_cl_queue queue = tg_cl.CreateCommandQueue(device->context, device->id, 0, &error);
    TG_TRY(tg_opencl_check(error, "creating a queue"));
    tg_opencl_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        tg_cl.ReleaseCommandQueue(queue);
        return tg_status_out_of_memory();
    }
    *stream = (tg_opencl_stream){.device = device, .queue = queue};
    *out_stream = (tg_driver_stream *)stream;
    return NULL;
}

void tg_opencl_destroy_stream(tg_driver_stream *handle) {
    tg_opencl_stream *stream = (tg_opencl_stream *)handle;
    TG_OPENCL_TAKE_TURN(stream->device);
    tg_cl.ReleaseCommandQueue(stream->queue);
    free(stream);
}

int32_t tg_opencl_await(tg_cl_queue queue, int32_t error, tg_cl_event command) {
    if (error) {
        tg_cl.Finish(queue);
        return error;
    }
    error = tg_cl.WaitForEvents(1, &command);
    tg_cl.ReleaseEvent(command);
    return error;
}

tg_status tg_opencl_wait_stream(tg_driver_stream *handle) {
    const tg_opencl_stream *stream = (tg_opencl_stream *)handle;
    TG_OPENCL_TAKE_TURN(stream->device);
    tg_cl_event marker = NULL;
    int32_t error = tg_cl.EnqueueMarkerWithWaitList(stream->queue, 0, NULL, &marker);
    return tg_opencl_check(tg_opencl_await(stream->queue, error, marker), "waiting for a queue");
}

tg_status tg_opencl_copy(tg_driver_stream *handle, tg_direction direction, void *destination,
                         const void *source, int64_t bytes) {
    tg_opencl_stream *stream = (tg_opencl_stream *)handle;
    TG_OPENCL_TAKE_TURN(stream->device);
    tg_opencl_place to = {0};
    tg_opencl_place from = {0};
    if (direction != TG_TO_HOST) {
        TG_TRY(tg_opencl_locate(stream->device, destination, bytes, &to));
    }
    if (direction != TG_TO_DEVICE) {
        TG_TRY(tg_opencl_locate(stream->device, source, bytes, &from));
    }
    int32_t error = 0;
    if (direction == TG_TO_DEVICE) {
        error = tg_cl.EnqueueWriteBuffer(stream->queue, to.memory, false, (size_t)to.offset,
                                         (size_t)bytes, source, 0, NULL, NULL);
    } else if (direction == TG_TO_HOST) {
        error = tg_cl.EnqueueReadBuffer(stream->queue, from.memory, false, (size_t)from.offset,
                                        (size_t)bytes, destination, 0, NULL, NULL);
    } else if (destination != source) {
        error = tg_cl.EnqueueCopyBuffer(stream->queue, from.memory, to.memory, (size_t)from.offset,
                                        (size_t)to.offset, (size_t)bytes, 0, NULL, NULL);
    }
    return tg_opencl_submit(stream, error, "a copy");
}

tg_status tg_opencl_fill(tg_driver_stream *handle, void *address, uint8_t value, int64_t bytes) {
    tg_opencl_stream *stream = (tg_opencl_stream *)handle;
    TG_OPENCL_TAKE_TURN(stream->device);
    tg_opencl_place place = {0};
    TG_TRY(tg_opencl_locate(stream->device, address, bytes, &place));
    // Platforms store a pattern at a time, so it is as long as the alignment allows.
    _Alignas(16) uint8_t pattern[16];
    memset(pattern, value, sizeof pattern);
    size_t sizes = (size_t)place.offset | (size_t)bytes | sizeof pattern;
    int32_t error = tg_cl.EnqueueFillBuffer(stream->queue, place.memory, pattern, sizes & -sizes,
                                            (size_t)place.offset, (size_t)bytes, 0, NULL, NULL);
    return tg_opencl_submit(stream, error, "a fill");
}

// Events.

tg_status tg_opencl_create_event(tg_driver_device *handle, tg_driver_event **out_event) {
    opencl_event *event = malloc(sizeof *event);
    if (!event) {
        return tg_status_out_of_memory();
    }
    *event = (opencl_event){(tg_opencl_device *)handle, PTHREAD_MUTEX_INITIALIZER, NULL};
    *out_event = (tg_driver_event *)event;
    return NULL;
}

static void release_marker(tg_cl_event marker) {
    if (marker) {
        tg_cl.ReleaseEvent(marker);
    }
}

// The caller releases it. Another thread may record the event anew meanwhile.
static tg_cl_event hold_marker(opencl_event *event) {
    pthread_mutex_lock(&event->mutex);
    tg_cl_event marker = event->marker;
    if (marker) {
        tg_cl.RetainEvent(marker);
    }
    pthread_mutex_unlock(&event->mutex);
    return marker;
}

void tg_opencl_destroy_event(tg_driver_event *handle) {
    opencl_event *event = (opencl_event *)handle;
    TG_OPENCL_TAKE_TURN(event->device);
    release_marker(event->marker);
    free(event);
}

tg_status tg_opencl_record(tg_driver_stream *stream_handle, tg_driver_event *event_handle) {
    const tg_opencl_stream *stream = (tg_opencl_stream *)stream_handle;
    opencl_event *event = (opencl_event *)event_handle;
    TG_OPENCL_TAKE_TURN(stream->device);
    tg_cl_event marker = NULL;
    int32_t error = tg_cl.EnqueueMarkerWithWaitList(stream->queue, 0, NULL, &marker);
    TG_TRY(tg_opencl_check(error, "recording an event"));
    // Without a flush, neither a query nor another queue need ever see it pass.
    error = tg_cl.Flush(stream->queue);
    pthread_mutex_lock(&event->mutex);
    tg_cl_event earlier = event->marker;
    event->marker = marker;
    pthread_mutex_unlock(&event->mutex);
    release_marker(earlier);
    return tg_opencl_check(error, "recording an event");
}

tg_status tg_opencl_follow(tg_driver_stream *stream_handle, tg_driver_event *event_handle) {
    tg_opencl_stream *stream = (tg_opencl_stream *)stream_handle;
    TG_OPENCL_TAKE_TURN(stream->device);
    tg_cl_event marker = hold_marker((opencl_event *)event_handle);
    int32_t error = marker ? tg_cl.EnqueueBarrierWithWaitList(stream->queue, 1, &marker, NULL) : 0;
    release_marker(marker);
    return tg_opencl_submit(stream, error, "following an event");
}

tg_status tg_opencl_query_event(tg_driver_event *handle, int32_t *out_has_passed) {
    opencl_event *event = (opencl_event *)handle;
    TG_OPENCL_TAKE_TURN(event->device);
    tg_cl_event marker = hold_marker(event);
    int32_t state = TG_CL_COMPLETE;
    int32_t error = marker ? tg_cl.GetEventInfo(marker, TG_CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                sizeof state, &state, NULL)
                           : 0;
    release_marker(marker);
    *out_has_passed = state == TG_CL_COMPLETE;
    // A state below zero is the error that ended the work.
    return tg_opencl_check(error || state >= 0 ? error : state, "the work before an event");
}

tg_status tg_opencl_wait_event(tg_driver_event *handle) {
    opencl_event *event = (opencl_event *)handle;
    TG_OPENCL_TAKE_TURN(event->device);
    tg_cl_event marker = hold_marker(event);
    int32_t error = marker ? tg_cl.WaitForEvents(1, &marker) : 0;
    release_marker(marker);
    return tg_opencl_check(error, "the work before an event");
}
