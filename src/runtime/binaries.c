// Takes a device's binaries from the cache, or has its driver compile them, and loads them.
#include <fenv.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/settings.h"
#include "device/cpu/pool.h"
#include "runtime/cache.h"
#include "runtime/code.h"
#include "trace/counters.h"
#include "trace/events.h"
#include "trace/progress.h"

typedef struct job {
    tg_code_request *request;
    tg_digest key;
    const struct job *original; // The first with the same source.
    tg_status status;
} job;

typedef struct batch {
    const tg_device *device;
    tg_cache cache;
    job *jobs;
    int count;
    atomic_int taken;
    atomic_int compiled;
    atomic_bool has_failed;
} batch;

static tg_digest key_of(const tg_device *device, const char *source) {
    tg_digest key = {0};
    tg_hash_string(&key, device->driver->name);
    tg_hash_string(&key, device->description.compiler);
    tg_hash_string(&key, source);
    return key;
}

static tg_status load(const tg_device *device, tg_code_request *request, tg_binary binary) {
    tg_driver_kernel *handle = NULL;
    TG_TRY(device->driver->load(device->handle, binary.bytes, binary.count, &handle));
    request->code.handle = handle;
    request->is_done = true;
    return NULL;
}

// A binary that the driver refuses is a miss: its `compiler` may not tell all.
static void load_cached(const batch *work, const job *each) {
    tg_binary binary = tg_cache_read(work->cache, each->key);
    if (binary.bytes) {
        tg_status_free(load(work->device, each->request, binary));
        tg_counter_add(TG_COUNTER_CACHE_HITS, each->request->is_done);
        free(binary.bytes);
    }
}

static tg_status compile(batch *work, const job *each) {
    const tg_device *device = work->device;
    tg_binary binary = {0};
    tg_counter_add(TG_COUNTER_COMPILES, 1);
    work->compiled++;
    TG_TRY(device->driver->compile(device->handle, each->request->source, &binary.bytes,
                                   &binary.count));
    tg_status status = load(device, each->request, binary);
    if (!status) {
        tg_cache_write(work->cache, each->key, binary);
    }
    free(binary.bytes);
    return status;
}

// Frameworks' threads flush subnormals. NVRTC would then fold constants wrongly, into the cache.
static tg_status obtain(batch *work, const job *each) {
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    load_cached(work, each);
    tg_status status = each->request->is_done ? NULL : compile(work, each);
    fesetenv(&callers);
    return status;
}

// Builds differ too much in length to share them out ahead, so each thread takes the next.
static void take_jobs(void *context, int64_t begin, int64_t end) {
    (void)begin;
    (void)end;
    batch *work = context;
    for (int i = work->taken++; i < work->count && !work->has_failed; i = work->taken++) {
        job *each = &work->jobs[i];
        if (each->original == each) {
            each->status = obtain(work, each);
            if (each->status) {
                work->has_failed = true;
            }
        }
        tg_progress_advance(1);
    }
}

static void list_jobs(batch *work, tg_code_request *requests) {
    for (int i = 0; i < work->count; i++) {
        job *each = &work->jobs[i];
        *each = (job){&requests[i], key_of(work->device, requests[i].source), work->jobs, NULL};
        while (!tg_hash_equal(each->original->key, each->key)) {
            each->original++;
        }
        tg_cache_log_source(work->cache, each->key, requests[i].name, requests[i].source);
    }
}

static tg_status collect_results(const batch *work) {
    tg_status status = NULL;
    for (const job *each = work->jobs; each < work->jobs + work->count; each++) {
        each->request->code = each->original->request->code;
        each->request->is_done = each->original->request->is_done;
        status = tg_status_first(
            status, tg_status_annotate(each->status, "kernel %s", each->request->name));
    }
    return status;
}

tg_status tg_code_obtain_binaries(const tg_target *target, tg_code_request *requests, int count) {
    const tg_settings *settings = NULL;
    TG_TRY(tg_settings_get(&settings));
    batch work = {.device = target->device, .count = count};
    work.jobs = calloc((size_t)count, sizeof *work.jobs);
    if (!work.jobs) {
        return tg_status_out_of_memory();
    }
    int64_t start = tg_clock_now();
    work.cache = tg_cache_open(settings->cache_dir);
    list_jobs(&work, requests);
    int64_t traced = tg_trace_begin();
    tg_progress_begin(count);
    tg_pool_run(count, target->threads, take_jobs, &work);
    tg_progress_end();
    tg_status status = collect_results(&work);
    if (work.compiled > 0) {
        TG_TRACE(COMPILE, "compile", .device = work.device->id, .start = traced,
                 .count = work.compiled);
        tg_cache_trim(work.cache, TG_CACHE_MAX_BYTES);
    }
    if (work.compiled > 0 && !status) {
        tg_log_write(TG_LOG_INFO, "compiled %d kernels for %s in %.2f s", work.compiled,
                     work.device->id, (double)(tg_clock_now() - start) / TG_SECOND);
    }
    tg_cache_close(work.cache);
    free(work.jobs);
    return status;
}
