#include "tensorflow/profiler.h"

#include <string.h>

#include "base/log.h"
#include "tensorflow/wire.h"
#include "trace/recording.h"

// Fields, each after the name of its message.
enum {
    SPACE_PLANE = 1,
    PLANE_ID = 1,
    PLANE_NAME = 2,
    PLANE_LINE = 3,
    PLANE_EVENT_METADATA = 4,
    PLANE_STAT_METADATA = 5,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    METADATA_ID = 1,
    METADATA_NAME = 2,
    LINE_ID = 1,
    LINE_NAME = 2,
    LINE_TIMESTAMP_NS = 3,
    LINE_EVENT = 4,
    EVENT_METADATA_ID = 1,
    EVENT_OFFSET_PS = 2,
    EVENT_DURATION_PS = 3,
    EVENT_STAT = 4,
    STAT_METADATA_ID = 1,
    STAT_INTEGER = 4,
    STAT_STRING = 5,
};

enum {
    PICOSECONDS = 1000 // In a nanosecond.
};

// The ids of stats count from 1 through both lists. Viewers know the first and the last two.
static const char *const text_stats[] = {"tf_op", "nodes", "kind"};
static const char *const number_stats[] = {"flops", "bytes_accessed"};

typedef struct line {
    int thread;
    tg_text events;
} line;

typedef struct plane {
    const char *device;
    TG_LIST(line) lines;
    tg_map names; // To the id of each.
    int name_count;
    tg_text metadata;
} plane;

// TensorFlow runs one session of its profiler at a time.
static struct {
    tg_recording *recording;
    int64_t start;
    tg_arena arena;
    TG_LIST(plane) planes;
    tg_text space;
} session;

static void put_metadata(tg_text *message, int field, int id, const char *name) {
    tg_arena *arena = &session.arena;
    tg_text value = {0};
    tg_wire_put_integer(arena, &value, METADATA_ID, id);
    tg_wire_put_string(arena, &value, METADATA_NAME, name);
    tg_text entry = {0};
    tg_wire_put_integer(arena, &entry, ENTRY_KEY, id);
    tg_wire_put_bytes(arena, &entry, ENTRY_VALUE, tg_bytes_of_text(&value));
    tg_wire_put_bytes(arena, message, field, tg_bytes_of_text(&entry));
}

static plane *find_plane(const char *device) {
    TG_FOR_EACH (each, &session.planes) {
        if (strcmp(each->device, device) == 0) {
            return each;
        }
    }
    TG_PUSH(&session.arena, &session.planes, (plane){.device = device});
    return &session.planes.items[session.planes.count - 1];
}

static line *find_line(plane *owner, int thread) {
    TG_FOR_EACH (each, &owner->lines) {
        if (each->thread == thread) {
            return each;
        }
    }
    TG_PUSH(&session.arena, &owner->lines, (line){.thread = thread});
    return &owner->lines.items[owner->lines.count - 1];
}

static int find_name(plane *owner, const char *name) {
    int *id = tg_map_get(&owner->names, name, strlen(name));
    if (!id) {
        id = TG_NEW(&session.arena, int, 1);
        *id = ++owner->name_count;
        tg_map_put(&session.arena, &owner->names, name, strlen(name), id);
        put_metadata(&owner->metadata, PLANE_EVENT_METADATA, *id, name);
    }
    return *id;
}

// `message` and `stat` are room to work in.
static void add_event(const tg_trace_event *event, tg_text *message, tg_text *stat) {
    tg_arena *arena = &session.arena;
    plane *owner = find_plane(event->device);
    message->count = 0;
    tg_wire_put_integer(arena, message, EVENT_METADATA_ID, find_name(owner, event->name));
    tg_wire_put_integer(arena, message, EVENT_OFFSET_PS,
                        (event->start - session.start) * PICOSECONDS);
    tg_wire_put_integer(arena, message, EVENT_DURATION_PS, event->duration * PICOSECONDS);
    const char *const texts[] = {event->origin, event->detail, tg_trace_kind_name(event->kind)};
    const int64_t numbers[] = {event->flops, event->bytes};
    for (int i = 0; i < TG_COUNT_OF(texts) + TG_COUNT_OF(numbers); i++) {
        stat->count = 0;
        tg_wire_put_integer(arena, stat, STAT_METADATA_ID, i + 1);
        if (i >= TG_COUNT_OF(texts)) {
            tg_wire_put_integer(arena, stat, STAT_INTEGER, numbers[i - TG_COUNT_OF(texts)]);
        } else if (texts[i]) {
            tg_wire_put_string(arena, stat, STAT_STRING, texts[i]);
        } else {
            continue;
        }
        tg_wire_put_bytes(arena, message, EVENT_STAT, tg_bytes_of_text(stat));
    }
    tg_wire_put_bytes(arena, &find_line(owner, event->thread)->events, LINE_EVENT,
                      tg_bytes_of_text(message));
}

static void put_plane(plane *whole) {
    tg_arena *arena = &session.arena;
    tg_text *message = &whole->metadata;
    tg_wire_put_integer(arena, message, PLANE_ID, whole - session.planes.items);
    tg_wire_put_string(arena, message, PLANE_NAME,
                       tg_arena_format(arena, "/device:CUSTOM:Tegula %s", whole->device));
    for (int i = 0, texts = TG_COUNT_OF(text_stats); i < texts + TG_COUNT_OF(number_stats); i++) {
        put_metadata(message, PLANE_STAT_METADATA, i + 1,
                     i < texts ? text_stats[i] : number_stats[i - texts]);
    }
    TG_FOR_EACH (each, &whole->lines) {
        tg_wire_put_integer(arena, &each->events, LINE_ID, each->thread);
        tg_wire_put_string(arena, &each->events, LINE_NAME,
                           tg_arena_format(arena, "From thread %d", each->thread));
        tg_wire_put_integer(arena, &each->events, LINE_TIMESTAMP_NS, session.start);
        tg_wire_put_bytes(arena, message, PLANE_LINE, tg_bytes_of_text(&each->events));
    }
    tg_wire_put_bytes(arena, &session.space, SPACE_PLANE, tg_bytes_of_text(message));
}

static void encode(void *unused) {
    (void)unused;
    tg_text room[2] = {0};
    TG_FOR_EACH (event, &session.recording->events) {
        bool takes_time = event->kind == TG_TRACE_LAUNCH || event->kind == TG_TRACE_COPY ||
                          event->kind == TG_TRACE_COMPILE;
        if (takes_time && event->start >= session.start) {
            add_event(event, &room[0], &room[1]);
        }
    }
    TG_FOR_EACH (each, &session.planes) {
        put_plane(each);
    }
}

static void forget(void) {
    tg_recording_destroy(session.recording);
    tg_arena_release(&session.arena);
    memset(&session, 0, sizeof session);
}

// The rest of the profile is still of use.
static void warn(tg_status status) {
    if (status) {
        tg_log_write(TG_LOG_WARNING, "the profile lacks Tegula's kernels: %s",
                     tg_status_message(status));
        tg_status_free(status);
        forget();
    }
}

static void start(const TP_Profiler *profiler, TF_Status *status) {
    (void)status;
    if (profiler->ext) {
        forget();
        session.start = tg_trace_now();
        warn(tg_recording_start(false, &session.recording));
    }
}

static void stop(const TP_Profiler *profiler, TF_Status *status) {
    (void)status;
    if (profiler->ext && session.recording) {
        tg_recording_stop(session.recording);
        warn(tg_arena_run(&session.arena, encode, NULL));
    }
}

// It is called without a buffer first, for the size.
static void collect(const TP_Profiler *profiler, uint8_t *buffer, size_t *size, TF_Status *status) {
    (void)status;
    size_t count = profiler->ext ? (size_t)session.space.count : 0;
    if (buffer && count > 0 && count <= *size) {
        memcpy(buffer, session.space.items, count);
        forget();
    }
    *size = count;
}

static void keep_profiler(TP_Profiler *profiler) {
    (void)profiler;
}

static void keep_functions(TP_ProfilerFns *functions) {
    (void)functions;
}

void tg_profiler_describe(TF_ProfilerRegistrationParams *parameters, bool is_wanted) {
    parameters->struct_size = sizeof *parameters;
    *parameters->profiler =
        (TP_Profiler){sizeof(TP_Profiler), is_wanted ? &session : NULL, "TEGULA"};
    *parameters->profiler_fns =
        (TP_ProfilerFns){sizeof(TP_ProfilerFns), NULL, start, stop, collect};
    parameters->destroy_profiler = keep_profiler;
    parameters->destroy_profiler_fns = keep_functions;
}
