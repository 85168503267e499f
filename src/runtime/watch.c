#include "runtime/watch.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"

enum {
    ABOVE_ALL = 1,
    BELOW_ALL = 2,
    INFINITIES = ABOVE_ALL | BELOW_ALL,
    NANS = 4,
};

unsigned tg_watch_classify(tg_dtype dtype, tg_scalar value) {
    if (!tg_dtype_is(dtype, TG_KIND_FLOAT) || isfinite(value.real)) {
        return 0;
    }
    return isnan(value.real) ? NANS : value.real > 0 ? ABOVE_ALL : BELOW_ALL;
}

static bool checks_numerics(void) {
    const tg_settings *settings = NULL;
    tg_status_free(tg_settings_get(&settings));
    return settings->check_numerics;
}

bool tg_watch_is_on(void) {
    return tg_trace_is_on() || checks_numerics();
}

typedef struct finding {
    unsigned kinds;
    int64_t count;
} finding;

static finding scan(const char *data, const tg_trace_tensor *tensor, unsigned wanted) {
    finding found = {0};
    int size = tg_dtype_bytes(tensor->dtype);
    for (int64_t at = 0; at + size <= tensor->bytes; at += size) {
        unsigned kind =
            wanted & tg_watch_classify(tensor->dtype, tg_scalar_read(tensor->dtype, data + at));
        found.kinds |= kind;
        found.count += kind != 0;
    }
    return found;
}

static tg_status search(const tg_watch *watch, const tg_trace_tensor *tensor, unsigned wanted,
                        finding *out_found) {
    *out_found = (finding){0};
    if (!tg_dtype_is(tensor->dtype, TG_KIND_FLOAT) || tensor->bytes <= 0 || !wanted) {
        return NULL;
    }
    if (tensor->is_scattered) { // It may hold anything.
        out_found->kinds = wanted;
        return NULL;
    }
    if (!watch->stream) {
        *out_found = scan(tensor->address, tensor, wanted);
        return NULL;
    }
    char *copy = malloc((size_t)tensor->bytes);
    tg_status status =
        copy ? tg_stream_download_uncounted(watch->stream, copy, tensor->address, tensor->bytes)
             : tg_status_out_of_memory();
    if (!status) {
        *out_found = scan(copy, tensor, wanted);
    }
    free(copy);
    return status;
}

static tg_status prepare(tg_watch *watch, const tg_trace_tensor *tensor) {
    if (!tensor->is_fresh) {
        finding found;
        TG_TRY(search(watch, tensor, INFINITIES | NANS, &found));
        watch->excused |= found.kinds | (found.kinds ? INFINITIES : 0);
    } else if (tensor->bytes > 0 && watch->stream) {
        return tg_stream_fill(watch->stream, tensor->address, 0, tensor->bytes);
    } else if (tensor->bytes > 0) {
        memset(tensor->address, 0, (size_t)tensor->bytes);
    }
    return NULL;
}

static tg_status settle(const tg_watch *watch) {
    return watch->stream && tg_trace_times_devices() ? tg_stream_wait(watch->stream) : NULL;
}

tg_status tg_watch_begin(tg_watch *watch) {
    tg_trace_event *event = &watch->event;
    bool checks = checks_numerics();
    watch->excused &= INFINITIES;
    for (int i = 0; i < event->tensor_count; i++) {
        event->bytes += event->tensors[i].bytes;
        TG_TRY(checks ? prepare(watch, &event->tensors[i]) : NULL);
    }
    event->device = watch->stream ? tg_stream_device(watch->stream)->id : event->device;
    TG_TRY(settle(watch));
    event->start = tg_trace_now();
    return NULL;
}

tg_status tg_watch_end(tg_watch *watch) {
    const tg_trace_event *event = &watch->event;
    TG_TRY(settle(watch));
    tg_trace_emit(*event);
    unsigned wanted = checks_numerics() ? (INFINITIES | NANS) & ~watch->excused : 0;
    for (const tg_trace_tensor *tensor = event->tensors;
         tensor < event->tensors + event->tensor_count; tensor++) {
        finding found = {0};
        TG_TRY(tensor->is_written ? search(watch, tensor, wanted, &found) : NULL);
        if (found.count > 0) {
            return tg_status_make(
                TG_INVALID_ARGUMENT,
                "TEGULA_CHECK_NUMERICS: the kernel %s made %s from inputs that had none (%" PRId64
                " of %" PRId64 " elements); it computes %s",
                event->name, found.kinds & NANS ? "a NaN" : "an infinity", found.count,
                tensor->bytes / tg_dtype_bytes(tensor->dtype),
                event->detail   ? event->detail
                : event->origin ? event->origin
                                : "a function of the library");
        }
    }
    return NULL;
}
