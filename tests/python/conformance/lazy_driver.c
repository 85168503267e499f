// The example driver, but work runs only when something waits for it. That is within the contract,
// and makes every mistake of order show. The variable FAULT plants one mistake.
#define tg_driver_get get_example
#include "../../../examples/driver/example.c" // NOLINT(bugprone-suspicious-include)
#undef tg_driver_get

#include <pthread.h>

static bool has_fault(const char *name) {
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

// Stands for so much of a stream's work.
struct tg_driver_event {
    tg_driver_stream *stream;
    int64_t count;
};

// One of a wait, a fill, a copy and a launch.
typedef struct work {
    struct work *next;
    tg_driver_event awaited;
    void *destination;
    const void *source;
    uint8_t value;
    int64_t bytes;
    tg_driver_kernel *kernel;
    int64_t groups;
    void *buffers[64];
    int64_t arguments[512];
} work;

struct tg_driver_stream {
    work *first;
    work **end;
    int64_t added;
    int64_t done;
};

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static tg_driver_stream streams[4096]; // Events may outlive a stream, so none is used again.
static atomic_int stream_count;
static int64_t latest_argument;

static void run_launch(work *w) {
    w->arguments[0] = has_fault("shared_arguments") ? latest_argument : w->arguments[0];
    tg_driver_launch request = {w->groups - has_fault("lost_group"), .buffers = w->buffers,
                                .arguments = w->arguments};
    host->discard(launch(NULL, w->kernel, &request));
    char *first = w->buffers[0];
    if (first && (has_fault("stray_write") || has_fault("spoiled_input"))) {
        first[-has_fault("stray_write")]++;
    }
}

static void run_until(tg_driver_event event) {
    pthread_mutex_lock(&mutex);
    for (tg_driver_stream *s = event.stream; s && s->first && s->done < event.count; s->done++) {
        work *w = s->first;
        s->first = w->next;
        s->end = s->first ? s->end : &s->first;
        run_until(w->awaited);
        if (w->kernel) {
            run_launch(w);
        } else if (w->source) {
            memcpy(w->destination, w->source, (size_t)w->bytes);
        } else if (w->destination) {
            memset(w->destination, w->value, (size_t)w->bytes);
        }
        free(w);
    }
    pthread_mutex_unlock(&mutex);
}

static tg_status add(tg_driver_stream *stream, const work *model) {
    work *w = malloc(sizeof *w);
    if (!w) {
        return host->fail(TG_RESOURCE_EXHAUSTED, "out of memory");
    }
    *w = *model;
    pthread_mutex_lock(&mutex);
    *stream->end = w;
    stream->end = &w->next;
    stream->added++;
    latest_argument = w->kernel ? w->arguments[0] : latest_argument;
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static tg_driver_event all_of(tg_driver_stream *stream) {
    pthread_mutex_lock(&mutex);
    tg_driver_event event = {stream, stream->added};
    pthread_mutex_unlock(&mutex);
    return event;
}

// Memory.

static tg_status lazy_allocate(tg_driver_device *device, int64_t bytes, void **out_address) {
    if (has_fault("wrong_code") && bytes > MEMORY_BYTES) {
        return host->fail(TG_INTERNAL, "no");
    }
    int skew = has_fault("misaligned") ? 64 : 0;
    tg_status status = allocate(device, bytes + skew, out_address);
    *out_address = status ? NULL : (char *)*out_address + skew;
    return status;
}

static void lazy_release(tg_driver_device *device, void *address) {
    for (int i = 0; i < stream_count && !has_fault("early_release"); i++) {
        run_until(all_of(&streams[i]));
    }
    if (has_fault("early_release")) {
        *(char *)address ^= 1; // As its next owner might.
    } else if (!has_fault("leak") && !has_fault("misaligned")) {
        release(device, address);
    }
}

// Streams.

static tg_status lazy_create_stream(tg_driver_device *device, tg_driver_stream **out_stream) {
    (void)device;
    *out_stream = &streams[stream_count++];
    (*out_stream)->end = &(*out_stream)->first;
    return NULL;
}

static tg_status lazy_wait_stream(tg_driver_stream *stream) {
    run_until(all_of(stream));
    return NULL;
}

static tg_status lazy_copy(tg_driver_stream *stream, tg_direction direction, void *destination,
                           const void *source, int64_t bytes) {
    if (direction == TG_TO_DEVICE && has_fault("early_upload")) {
        return copy(stream, direction, destination, source, bytes);
    }
    bytes -= direction == TG_WITHIN_DEVICE && has_fault("copies_words") ? bytes % 4 : 0;
    return add(stream, &(work){.destination = destination, .source = source, .bytes = bytes});
}

static tg_status lazy_fill(tg_driver_stream *stream, void *address, uint8_t value, int64_t bytes) {
    value = has_fault("fills_zeros") ? 0 : value;
    return add(stream, &(work){.destination = address, .value = value, .bytes = bytes});
}

// Events.

static tg_status create_event(tg_driver_device *device, tg_driver_event **out_event) {
    (void)device;
    *out_event = calloc(1, sizeof **out_event);
    return *out_event ? NULL : host->fail(TG_RESOURCE_EXHAUSTED, "out of memory");
}

static void destroy_event(tg_driver_event *event) {
    free(event);
}

static tg_status record(tg_driver_stream *stream, tg_driver_event *event) {
    *event = has_fault("records_once") && event->stream ? *event : all_of(stream);
    return NULL;
}

static tg_status follow(tg_driver_stream *stream, tg_driver_event *event) {
    return has_fault("idle_follow") ? NULL : add(stream, &(work){.awaited = *event});
}

// Each query lets one piece of work run.
static tg_status query_event(tg_driver_event *event, int32_t *out_has_passed) {
    pthread_mutex_lock(&mutex);
    *out_has_passed = !has_fault("new_event_is_pending");
    if (event->stream && event->stream->done < event->count) {
        *out_has_passed = has_fault("hasty_query");
        run_until((tg_driver_event){event->stream, event->stream->done + 1});
    }
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static tg_status wait_event(tg_driver_event *event) {
    run_until(has_fault("idle_wait") ? (tg_driver_event){0} : *event);
    return NULL;
}

// Kernels.

static tg_status lazy_describe(int32_t ordinal, tg_device_description *out_description) {
    tg_status status = describe(ordinal, out_description);
    if (has_fault("fast_math")) {
        strcpy(out_description->compiler, "cc -ffast-math"); // NOLINT
    }
    if (has_fault("no_f64")) {
        out_description->features = 0;
    }
    return status;
}

static tg_status lazy_compile(tg_driver_device *device, const char *source, void **out_binary,
                              int64_t *out_bytes) {
    if (has_fault("no_log") && strstr(source, "#error")) {
        return host->fail(TG_INTERNAL, "the build \"failed\"\n\xff");
    }
    char *text = NULL;
    const char *options = has_fault("fast_math") ? "#pragma GCC optimize(\"fast-math\")" : "";
    if (asprintf(&text, "%s\n%s", options, source) < 0) {
        return host->fail(TG_RESOURCE_EXHAUSTED, "out of memory");
    }
    tg_status status = compile(device, text, out_binary, out_bytes);
    free(text);
    return status;
}

static tg_status lazy_launch(tg_driver_stream *stream, tg_driver_kernel *kernel,
                             const tg_driver_launch *request) {
    work w = {.kernel = kernel, .groups = request->groups};
    memcpy(w.buffers, request->buffers, (size_t)request->buffer_count * sizeof(void *));
    for (int i = 0; i < request->argument_count; i++) {
        int64_t argument = request->arguments[i];
        w.arguments[i] = has_fault("narrow_arguments") ? (int32_t)argument : argument;
    }
    return add(stream, &w);
}

TG_API const tg_driver *tg_driver_get(const tg_driver_host *given_host) {
    static tg_driver driver;
    driver = *get_example(given_host);
    driver.name = "lazy";
    driver.describe = lazy_describe;
    driver.allocate = lazy_allocate;
    driver.release = lazy_release;
    driver.create_stream = lazy_create_stream;
    driver.wait_stream = lazy_wait_stream;
    driver.copy = lazy_copy;
    driver.fill = lazy_fill;
    driver.create_event = create_event;
    driver.destroy_event = destroy_event;
    driver.record = record;
    driver.follow = follow;
    driver.query_event = query_event;
    driver.wait_event = wait_event;
    driver.compile = lazy_compile;
    driver.launch = lazy_launch;
    return &driver;
}
