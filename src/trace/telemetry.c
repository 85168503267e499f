#include "trace/telemetry.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "trace/events.h"

enum {
    MAX_FRAMES = 32,
    MAX_BUFFERED_BYTES = 1 << 28,
};

// But for `file` and `options`, which do not change while it is on, this is under the trace's lock.
static struct {
    tg_listener listener;
    tg_telemetry_options options;
    int file; // Negative while it is off.
    int process;
    tg_text lines;
    tg_text spare; // The writer's.
    int line_count;
    int64_t logged;
    bool has_writer; // A forked child starts its own.
    bool is_ending;
    pthread_t writer;
    sem_t urge;
} state = {.file = -1};

// The writer.

// Gives how many lines did not go in whole. Half a line would spoil the next one, and is taken
// back.
static int write_lines(const tg_text *lines) {
    int64_t written = tg_file_write(state.file, lines->items, lines->count);
    int lost = 0;
    for (int64_t i = written; i < lines->count; i++) {
        lost += lines->items[i] == '\n';
    }
    const char *end = lost && written ? memrchr(lines->items, '\n', (size_t)written) : NULL;
    int64_t half = lost ? written - (end ? end + 1 - lines->items : 0) : 0;
    if (half > 0 && ftruncate(state.file, lseek(state.file, 0, SEEK_CUR) - half) != 0) {
        tg_file_write(state.file, "\n", 1);
    }
    return lost;
}

static void *keep_writing(void *unused) {
    for (bool is_last = false; !is_last;) {
        int64_t due = tg_trace_now() + (int64_t)state.options.flush_interval_ms * TG_MILLISECOND;
        sem_timedwait(&state.urge, &(struct timespec){due / TG_SECOND, due % TG_SECOND});
        tg_trace_lock();
        tg_text taken = state.lines;
        state.lines = state.spare;
        state.lines.count = state.line_count = 0;
        state.spare = taken;
        is_last = state.is_ending;
        tg_trace_unlock();

        int lost = write_lines(&taken);
        tg_trace_lock();
        state.logged -= lost;
        state.listener.dropped += lost;
        tg_trace_unlock();
    }
    return unused;
}

// It takes no signals, so a closed pipe or a limit on files is only a failed write.
static bool start_writer(void) {
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    sem_init(&state.urge, 0, 0);
    state.process = getpid();
    state.has_writer = pthread_create(&state.writer, NULL, keep_writing, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return state.has_writer;
}

// Lines.

static void put_stack(tg_arena *arena, tg_text *json) {
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    tg_json_put(arena, json, ", \"stack\": [");
    for (int i = 0; i < count; i++) {
        Dl_info info = {0};
        char frame[512];
        dladdr(frames[i], &info);
        snprintf(frame, sizeof frame, "%s+%#tx %s", info.dli_fname ? basename(info.dli_fname) : "",
                 (char *)frames[i] - (char *)info.dli_fbase, info.dli_sname ? info.dli_sname : "");
        tg_json_put(arena, json, i ? ", " : "");
        tg_json_put_string(arena, json, frame);
    }
    tg_json_put(arena, json, "]");
}

static void hear(tg_listener *listener, const tg_trace_event *event) {
    bool is_full =
        state.line_count >= state.options.buffer_size || state.lines.count > MAX_BUFFERED_BYTES;
    if (is_full || !(state.has_writer || start_writer())) {
        listener->dropped++;
        return;
    }
    tg_arena *arena = &listener->arena;
    tg_text json = state.lines; // A failure must leave no half of a line.
    tg_json_put_integer(arena, &json, "{\"time_ns\": ", event->start);
    tg_json_put(arena, &json, ", \"kind\": ");
    tg_json_put_string(arena, &json, tg_trace_kind_name(event->kind));
    tg_json_put(arena, &json, ", \"name\": ");
    tg_json_put_string(arena, &json, event->name);
    tg_json_put_integer(arena, &json, ", \"duration_ns\": ", event->duration);
    tg_json_put_integer(arena, &json, ", \"process\": ", state.process);
    tg_json_put_integer(arena, &json, ", \"thread\": ", event->thread);
    tg_trace_put_members(arena, &json, event);
    if (state.options.include_stack_trace) {
        put_stack(arena, &json);
    }
    tg_json_put(arena, &json, "}\n");
    state.lines = json;
    state.logged++;
    if (++state.line_count == (state.options.buffer_size + 1) / 2) {
        sem_post(&state.urge);
    }
}

// Starting and stopping. One who holds this waits for the writer, so it cannot be a tg_lock.

static pthread_mutex_t configuring = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_settled;

static void stop(void) {
    if (state.file < 0) {
        return;
    }
    tg_trace_remove_listener(&state.listener);
    tg_trace_lock();
    state.is_ending = true;
    tg_trace_unlock();
    if (state.has_writer) {
        sem_post(&state.urge);
        pthread_join(state.writer, NULL);
    }
    close(state.file);
    tg_trace_lock();
    tg_arena_release(&state.listener.arena);
    state.lines = state.spare = (tg_text){0};
    state.has_writer = state.is_ending = false;
    state.file = -1;
    tg_trace_unlock();
}

static void stop_at_exit(void) {
    tg_status_free(tg_telemetry_configure(&(tg_telemetry_options){0}));
}

static void start_anew_in_child(void) {
    pthread_mutex_init(&configuring, NULL);
    state.has_writer = false;
    state.lines.count = state.line_count = 0;
    state.logged = state.listener.dropped = 0;
}

static void watch_process(void) {
    pthread_atfork(NULL, NULL, start_anew_in_child);
    atexit(stop_at_exit);
}

static tg_status open_log(const tg_telemetry_options *options, int *out_file) {
    if (options->buffer_size < 1 || options->flush_interval_ms < 1) {
        return tg_status_make(TG_INVALID_ARGUMENT, "%s must be 1 or more",
                              options->buffer_size < 1 ? "buffer_size" : "flush_interval_ms");
    }
    *out_file =
        open(options->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0600);
    return *out_file < 0 ? tg_status_make(TG_UNAVAILABLE, "cannot open log_path %s: %s",
                                          options->log_path, strerror(errno))
                         : NULL;
}

tg_status tg_telemetry_configure(const tg_telemetry_options *options) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int file = -1;
    TG_TRY(options->enabled ? open_log(options, &file) : NULL);
    is_settled = true;
    pthread_mutex_lock(&configuring);
    stop();
    if (options->enabled) {
        pthread_once(&once, watch_process);
        tg_trace_lock();
        state.listener = (tg_listener){.hear = hear};
        state.options = *options;
        state.options.log_path = NULL;
        state.file = file;
        state.logged = state.line_count = 0;
        tg_trace_unlock();
        tg_trace_add_listener(&state.listener);
    }
    pthread_mutex_unlock(&configuring);
    return NULL;
}

void tg_telemetry_follow_settings(void) {
    if (is_settled || atomic_exchange(&is_settled, true)) {
        return;
    }
    const tg_settings *settings = NULL;
    tg_status_free(tg_settings_get(&settings));
    tg_status status =
        settings->telemetry.enabled ? tg_telemetry_configure(&settings->telemetry) : NULL;
    if (status) {
        tg_log_write(TG_LOG_WARNING, "TEGULA_TELEMETRY is ignored: %s", tg_status_message(status));
        tg_status_free(status);
    }
}

tg_telemetry_health tg_telemetry_check(void) {
    tg_trace_lock();
    tg_telemetry_health health = {state.file >= 0, state.logged, state.listener.dropped};
    tg_trace_unlock();
    return health;
}
