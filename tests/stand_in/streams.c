// Streams and events. Work runs as late as it may: when it is waited for, on the thread that waits.
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum {
    MAX_PENDING = 1024, // A real queue is finite too.
    NON_BLOCKING = 1,
};

typedef struct task {
    struct task *next;
    result (*run)(device *owner, void *work);
    _Alignas(16) char work[];
} task;

// Events may outlive it, so it is never freed.
struct stream {
    stream *next;
    device *owner; // NULL once it is destroyed.
    task *first;
    task *last;
    int64_t queued;
    int64_t done;
};

// The first `count` tasks of a stream.
typedef struct event {
    const device *owner;
    stream *queue;
    int64_t count;
} event;

static stream *streams;

static void advance(stream *queue, int64_t count) {
    while (queue && queue->done < count) {
        task *next = queue->first;
        device *owner = queue->owner;
        queue->first = next->next;
        if (!owner->loss) {
            result outcome =
                has_fault("lost_device") ? LAUNCH_FAILED : next->run(owner, next->work);
            owner->loss = owner->loss ? owner->loss : outcome;
        }
        queue->done++;
        free(next);
    }
}

static result check_stream(const device *current, const stream *queue) {
    return queue && queue->owner == current
               ? SUCCESS
               : complain(INVALID_HANDLE, "the stream is not of the current context");
}

static result check_event(const device *current, const event *mark) {
    return mark->owner == current
               ? SUCCESS
               : complain(INVALID_HANDLE, "the event is not of the current context");
}

result enqueue(device *current, stream *queue, result (*run)(device *owner, void *work),
               const void *work, size_t bytes) {
    TRY(check_stream(current, queue));
    task *added = calloc(1, sizeof *added + bytes);
    added->run = run;
    memcpy(added->work, work, bytes);
    *(queue->first ? &queue->last->next : &queue->first) = added;
    queue->last = added;
    advance(queue, ++queue->queued - MAX_PENDING);
    return SUCCESS;
}

API(StreamCreate)(stream **out_stream, unsigned flags) {
    IN_CONTEXT;
    if (flags != NON_BLOCKING) {
        return complain(INVALID_VALUE, "the stream would wait for the default stream");
    }
    *out_stream = malloc(sizeof(stream));
    **out_stream = (stream){.next = streams, .owner = current};
    streams = *out_stream;
    return SUCCESS;
}

API(StreamSynchronize)(stream *queue) {
    IN_CONTEXT;
    TRY(check_stream(current, queue));
    advance(queue, queue->queued);
    return current->loss;
}

API(StreamDestroy_v2)(stream *queue) {
    IN_CONTEXT;
    TRY(check_stream(current, queue));
    advance(queue, queue->queued);
    queue->owner = NULL;
    return SUCCESS;
}

API(CtxSynchronize)(void) {
    IN_CONTEXT;
    for (stream *queue = streams; queue; queue = queue->next) {
        if (queue->owner == current) {
            advance(queue, queue->queued);
        }
    }
    return current->loss;
}

API(EventCreate)(event **out_event, unsigned flags) {
    IN_CONTEXT;
    TRY(flags <= 3 ? SUCCESS : INVALID_VALUE);
    *out_event = malloc(sizeof(event));
    **out_event = (event){.owner = current};
    return SUCCESS;
}

// Also on a device that is lost, or a leak checker would blame the caller.
API(EventDestroy_v2)(event *mark) {
    free(mark);
    return SUCCESS;
}

API(EventRecord)(event *mark, stream *queue) {
    IN_CONTEXT;
    TRY(check_stream(current, queue));
    TRY(check_event(current, mark));
    *mark = (event){current, queue, queue->queued};
    return SUCCESS;
}

static result run_wait(device *owner, void *work) {
    const event *mark = work;
    advance(mark->queue, mark->count);
    return owner->loss;
}

API(StreamWaitEvent)(stream *queue, event *mark, unsigned flags) {
    IN_CONTEXT;
    TRY(flags == 0 ? SUCCESS : INVALID_VALUE);
    return enqueue(current, queue, run_wait, mark, sizeof *mark);
}

API(EventSynchronize)(event *mark) {
    IN_CONTEXT;
    TRY(check_event(current, mark));
    return run_wait(current, mark);
}

// Each query runs one task, so that whoever polls gets there.
API(EventQuery)(event *mark) {
    IN_CONTEXT;
    TRY(check_event(current, mark));
    if (!mark->queue || mark->queue->done >= mark->count) {
        return SUCCESS;
    }
    advance(mark->queue, mark->queue->done + 1);
    return NOT_READY;
}
