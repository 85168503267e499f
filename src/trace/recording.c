#include "trace/recording.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"

enum {
    WRITTEN_AT_ONCE = 1 << 20
};

// Gives where the position of the first such event is kept, which is -1 if there is none yet.
static int *find_like(tg_recording *recording, const tg_trace_event *event) {
    tg_arena *arena = &recording->listener.arena;
    tg_text *key = &recording->key;
    const char *const strings[] = {tg_trace_kind_name(event->kind), event->name, event->detail,
                                   event->origin, event->device};
    key->count = 0;
    for (int i = 0; i < TG_COUNT_OF(strings); i++) {
        const char *text = strings[i] ? strings[i] : "";
        tg_text_append(arena, key, text, (int64_t)strlen(text) + 1);
    }
    int *position = tg_map_get(&recording->positions, key->items, (size_t)key->count);
    if (!position) {
        position = TG_NEW(arena, int, 1);
        *position = -1;
        tg_map_put(arena, &recording->positions, key->items, (size_t)key->count, position);
    }
    return position;
}

static void hear(tg_listener *listener, const tg_trace_event *event) {
    tg_recording *recording = (tg_recording *)listener;
    if (recording->events.count == TG_MAX_RECORDED) {
        listener->dropped++;
        return;
    }
    int *position = find_like(recording, event);
    if (*position < 0) {
        while (recording->repeats.count <= recording->events.count) {
            TG_PUSH(&listener->arena, &recording->repeats, 1);
        }
        TG_PUSH(&listener->arena, &recording->events, tg_trace_copy(&listener->arena, event));
        *position = recording->events.count - 1;
        return;
    }
    tg_trace_event *first = &recording->events.items[*position];
    if (recording->is_summary) {
        first->duration += event->duration;
        first->bytes += event->bytes;
        first->flops += event->flops;
        recording->repeats.items[*position]++;
        return;
    }
    tg_trace_event kept = {event->kind,   first->name,  first->detail,   first->origin,
                           first->device, event->start, event->duration, event->thread,
                           event->count,  event->bytes, event->flops,    .address = event->address};
    TG_PUSH(&listener->arena, &recording->events, kept);
}

tg_status tg_recording_start(bool is_summary, tg_recording **out_recording) {
    tg_recording *recording = malloc(sizeof *recording);
    if (!recording) {
        return tg_status_out_of_memory();
    }
    *recording = (tg_recording){{hear, .times_devices = true}, .is_summary = is_summary};
    tg_trace_add_listener(&recording->listener);
    *out_recording = recording;
    return NULL;
}

void tg_recording_stop(tg_recording *recording) {
    tg_trace_remove_listener(&recording->listener);
}

void tg_recording_destroy(tg_recording *recording) {
    if (recording) {
        tg_recording_stop(recording);
        tg_arena_release(&recording->listener.arena);
        free(recording);
    }
}

// Chrome's traces.

typedef struct writing {
    tg_arena arena;
    const tg_recording *recording;
    int file;
    tg_text json;
} writing;

static void flush(writing *work) {
    if (tg_file_write(work->file, work->json.items, work->json.count) < work->json.count) {
        tg_arena_fail(&work->arena, TG_UNAVAILABLE, "cannot write the trace: %s", strerror(errno));
    }
    work->json.count = 0;
}

static void put_event(writing *work, const tg_trace_event *event, int64_t epoch) {
    tg_arena *arena = &work->arena;
    tg_text *json = &work->json;
    int64_t start = event->start - epoch;
    tg_json_put(arena, json, ",\n{\"name\": ");
    tg_json_put_string(arena, json, event->name);
    // In microseconds, and whatever the locale's decimal point is.
    tg_text_format(arena, json,
                   ", \"cat\": \"%s\", \"ph\": \"X\", \"pid\": %d, \"tid\": %d, \"ts\": %lld.%03d, "
                   "\"dur\": %lld.%03d, \"args\": {\"kind\": \"%s\"",
                   tg_trace_kind_name(event->kind), getpid(), event->thread,
                   (long long)(start / TG_MICROSECOND), (int)(start % TG_MICROSECOND),
                   (long long)(event->duration / TG_MICROSECOND),
                   (int)(event->duration % TG_MICROSECOND), tg_trace_kind_name(event->kind));
    tg_trace_put_members(arena, json, event);
    tg_json_put(arena, json, "}}");
}

static void write_trace(void *context) {
    writing *work = context;
    int64_t epoch = INT64_MAX;
    TG_FOR_EACH (event, &work->recording->events) {
        epoch = event->start < epoch ? event->start : epoch;
    }
    tg_text_format(&work->arena, &work->json,
                   "{\"dropped\": %lld, \"traceEvents\": [\n{\"name\": \"process_name\", \"ph\": "
                   "\"M\", \"pid\": %d, \"args\": {\"name\": \"Tegula\"}}",
                   (long long)work->recording->listener.dropped, getpid());
    TG_FOR_EACH (event, &work->recording->events) {
        put_event(work, event, epoch);
        if (work->json.count > WRITTEN_AT_ONCE) {
            flush(work);
        }
    }
    tg_json_put(&work->arena, &work->json, "\n]}\n");
    flush(work);
}

tg_status tg_recording_write_trace(const tg_recording *recording, int file) {
    writing work = {.recording = recording, .file = file};
    tg_status status = tg_arena_run(&work.arena, write_trace, &work);
    tg_arena_release(&work.arena);
    return status;
}
