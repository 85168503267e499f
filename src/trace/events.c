#include "trace/events.h"

#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/lock.h"

const char *tg_trace_kind_name(tg_trace_kind kind) {
#define X(name, text) text,
    static const char *const names[] = {TG_TRACE_KINDS(X)};
#undef X
    return names[kind];
}

// Listeners.

tg_listener *_Atomic tg_trace_listeners;
static tg_lock lock;
static atomic_int timing_listeners;

void tg_trace_lock(void) {
    tg_lock_acquire(&lock);
}

void tg_trace_unlock(void) {
    tg_lock_release(&lock);
}

void tg_trace_add_listener(tg_listener *listener) {
    tg_trace_lock();
    listener->next = tg_trace_listeners;
    tg_trace_listeners = listener;
    timing_listeners += listener->times_devices;
    tg_trace_unlock();
}

void tg_trace_remove_listener(tg_listener *listener) {
    tg_trace_lock();
    tg_listener head = {.next = tg_trace_listeners};
    for (tg_listener *before = &head; before->next; before = before->next) {
        if (before->next == listener) {
            before->next = listener->next;
            timing_listeners -= listener->times_devices;
            break;
        }
    }
    tg_trace_listeners = head.next;
    tg_trace_unlock();
}

bool tg_trace_times_devices(void) {
    return timing_listeners > 0;
}

// Events.

static _Thread_local int own_thread;

static void forget_thread(void) {
    own_thread = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_thread);
}

int64_t tg_trace_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * TG_SECOND + now.tv_nsec;
}

typedef struct delivery {
    tg_listener *listener;
    const tg_trace_event *event;
} delivery;

static void deliver(void *context) {
    const delivery *one = context;
    one->listener->hear(one->listener, one->event);
}

void tg_trace_emit(tg_trace_event event) {
    int64_t now = tg_trace_now();
    event.start = event.start && event.start < now ? event.start : now;
    event.duration = now - event.start;
    event.device = event.device ? event.device : "cpu:0";
    event.thread = own_thread = own_thread ? own_thread : gettid();
    tg_trace_lock();
    for (tg_listener *each = tg_trace_listeners; each; each = each->next) {
        tg_status status = tg_arena_run(&each->arena, deliver, &(delivery){each, &event});
        each->dropped += status != NULL;
        tg_status_free(status);
    }
    tg_trace_unlock();
}

static void put_tensor(tg_arena *arena, tg_text *json, const tg_trace_tensor *tensor) {
    tg_json_put(arena, json, "{\"dtype\": ");
    tg_json_put_string(arena, json, tg_dtype_name(tensor->dtype));
    tg_json_put_integer(arena, json, ", \"bytes\": ", tensor->bytes);
    tg_json_put_integer(arena, json, ", \"address\": ", (intptr_t)tensor->address);
    tg_json_put(arena, json, tensor->is_written ? ", \"written\": true}" : ", \"written\": false}");
}

void tg_trace_put_members(tg_arena *arena, tg_text *json, const tg_trace_event *event) {
    const char *const texts[][2] = {{", \"device\": ", event->device},
                                    {", \"origin\": ", event->origin},
                                    {", \"detail\": ", event->detail}};
    for (int i = 0; i < TG_COUNT_OF(texts); i++) {
        if (texts[i][1]) {
            tg_json_put(arena, json, texts[i][0]);
            tg_json_put_string(arena, json, texts[i][1]);
        }
    }

    const struct {
        const char *key;
        int64_t value;
    } numbers[] = {{", \"count\": ", event->count},
                   {", \"bytes\": ", event->bytes},
                   {", \"flops\": ", event->flops},
                   {", \"address\": ", (intptr_t)event->address}};

    for (int i = 0; i < TG_COUNT_OF(numbers); i++) {
        if (numbers[i].value) {
            tg_json_put_integer(arena, json, numbers[i].key, numbers[i].value);
        }
    }
    for (int i = 0; i < event->tensor_count; i++) {
        tg_json_put(arena, json, i ? ", " : ", \"tensors\": [");
        put_tensor(arena, json, &event->tensors[i]);
    }
    tg_json_put(arena, json, event->tensor_count ? "]" : "");
}

tg_trace_event tg_trace_copy(tg_arena *arena, const tg_trace_event *event) {
    tg_trace_event copy = *event;
    const char **strings[] = {&copy.name, &copy.detail, &copy.origin, &copy.device};
    for (int i = 0; i < TG_COUNT_OF(strings); i++) {
        *strings[i] = *strings[i] ? tg_arena_format(arena, "%s", *strings[i]) : NULL;
    }
    copy.tensor_count = 0;
    copy.tensors = NULL;
    return copy;
}
