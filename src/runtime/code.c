// Takes what it can from the cache, compiles the rest in a temporary folder, and stores that.
#include "runtime/code.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/integer.h"
#include "base/settings.h"
#include "device/cpu/compiler.h"
#include "runtime/cache.h"
#include "trace/counters.h"
#include "trace/events.h"
#include "trace/progress.h"

enum {
    COMPILE_SECONDS_LIMIT = 300
};

typedef struct miss {
    tg_code_request *request;
    size_t length;
    tg_digest key;
    tg_cache_name name;
    const tg_compilation *compilation; // Shared by equal sources.
} miss;

typedef struct batch {
    const tg_target *target;
    const tg_settings *settings;
    tg_cache cache;
    miss *misses;
    int miss_count;
    tg_compilation *compilations;
    int compilation_count;
} batch;

static void look_up(batch *work, tg_code_request *request) {
    tg_digest key = tg_compiler_digest(work->target->isa, request->source);
    tg_cache_name name = tg_cache_name_of(key);
    tg_cache_log_source(work->cache, key, request->name, request->source);
    request->code.entry = tg_cache_load(work->cache, key);
    if (request->code.entry) {
        tg_counter_add(TG_COUNTER_CACHE_HITS, 1);
    } else {
        work->misses[work->miss_count++] =
            (miss){request, strlen(request->source), key, name, NULL};
    }
}

// The longest first, so that no core is left with a long one at the end. Equal ones are adjacent.
static int compare_misses(const void *a, const void *b) {
    const miss *first = a;
    const miss *second = b;
    if (first->length != second->length) {
        return first->length > second->length ? -1 : 1;
    }
    return strcmp(first->name.text, second->name.text);
}

static void list_compilations(batch *work) {
    qsort(work->misses, (size_t)work->miss_count, sizeof(miss), compare_misses);
    tg_compilation *last = NULL;
    for (int i = 0; i < work->miss_count; i++) {
        miss *missed = &work->misses[i];
        if (!last || strcmp(last->name, missed->name.text) != 0) {
            last = &work->compilations[work->compilation_count++];
            *last = (tg_compilation){.source = missed->request->source, .name = missed->name.text};
        }
        missed->compilation = last;
    }
}

// How well a folder suits as the place to compile in.
enum {
    FULL,
    CANNOT_HOLD_CODE,
    FIT,
};

static int judge_parent(const char *path) {
    return !tg_folder_has_room(path)       ? FULL
           : tg_folder_may_hold_code(path) ? FIT
                                           : CANNOT_HOLD_CODE;
}

static tg_status create_work_folder(const batch *work, tg_temporary_folder *out_folder) {
    const char *parents[] = {work->settings->temporary_dir, "/tmp",
                             work->cache.folder >= 0 ? work->settings->cache_dir : NULL};
    tg_status failure = NULL;
    for (int wanted = FIT; wanted >= FULL; wanted--) {
        for (int i = 0; i < TG_COUNT_OF(parents); i++) {
            if (parents[i] && judge_parent(parents[i]) == wanted) {
                tg_status status = tg_folder_create_temporary(parents[i], out_folder);
                if (!status) {
                    tg_status_free(failure);
                    return NULL;
                }
                failure = tg_status_first(failure, status);
            }
        }
    }
    return tg_status_annotate(failure, "nowhere to compile; set TMPDIR to a writable folder");
}

// A cache on a mount with noexec has entries that load only from elsewhere.
static void load_copies(batch *work, int folder) {
    int left = 0;
    for (int i = 0; i < work->miss_count; i++) {
        const miss *missed = &work->misses[i];
        if (tg_cache_copy(work->cache, missed->key, folder)) {
            tg_status_free(tg_folder_load(folder, missed->name.text, &missed->request->code.entry));
            unlinkat(folder, missed->name.text, 0);
        }
        if (missed->request->code.entry) {
            tg_counter_add(TG_COUNTER_CACHE_HITS, 1);
        } else {
            work->misses[left++] = *missed;
        }
    }
    work->miss_count = left;
}

// The cache comes first, because it is often the temporary folder that forbids running code.
static tg_status load_compiled(const batch *work, const miss *missed, int folder) {
    tg_cache_store(work->cache, missed->key, folder);
    missed->request->code.entry = tg_cache_load(work->cache, missed->key);
    if (missed->request->code.entry) {
        return NULL;
    }
    return tg_status_annotate(
        tg_folder_load(folder, missed->name.text, &missed->request->code.entry),
        "cannot load compiled code; set TEGULA_CACHE_DIR to a private "
        "folder that may hold programs");
}

static tg_status compile_misses(batch *work, const tg_temporary_folder *folder) {
    int64_t start = tg_clock_now();
    list_compilations(work);
    tg_compiler compiler = {
        .program = work->settings->compiler,
        .isa = work->target->isa,
        .processes = (int)tg_max(1, tg_min(work->target->threads, TG_MAX_THREADS)),
        .time_limit = (int64_t)COMPILE_SECONDS_LIMIT * TG_SECOND,
        .folder = folder,
    };
    int64_t traced = tg_trace_begin();
    tg_progress_begin(work->compilation_count);
    tg_status status = tg_compiler_run(&compiler, work->compilations, work->compilation_count);
    tg_progress_end();
    TG_TRACE(COMPILE, "compile", .start = traced, .count = work->compilation_count);
    // What did compile is kept even if something else did not.
    for (int i = 0; i < work->miss_count; i++) {
        if (work->misses[i].compilation->is_done) {
            status =
                tg_status_first(status, load_compiled(work, &work->misses[i], folder->descriptor));
        }
    }
    tg_cache_trim(work->cache, TG_CACHE_MAX_BYTES);
    if (!status) {
        tg_log_write(TG_LOG_INFO, "compiled %d kernels in %.2f s", work->compilation_count,
                     (double)(tg_clock_now() - start) / TG_SECOND);
    }
    return status;
}

static tg_status obtain_misses(batch *work) {
    tg_temporary_folder folder;
    TG_TRY(create_work_folder(work, &folder));
    load_copies(work, folder.descriptor);
    tg_status status = work->miss_count > 0 ? compile_misses(work, &folder) : NULL;
    tg_folder_remove_temporary(&folder);
    return status;
}

// Whoever names a target counts on the cache, and must hear why it did not serve.
static tg_status blame_cache(const batch *work, tg_status status) {
    const tg_settings *settings = work->settings;
    if (!status || !settings->target) {
        return status;
    }
    if (work->cache.folder >= 0) {
        return tg_status_annotate(status, "the cache in %s lacks a kernel for %s",
                                  settings->cache_dir, settings->target);
    }
    tg_status cause = tg_cache_check(settings->cache_dir);
    status = tg_status_annotate(status, "the cache is not used (%s)", tg_status_message(cause));
    tg_status_free(cause);
    return status;
}

static tg_status obtain(batch *work, tg_code_request *requests, int count) {
    for (int i = 0; i < count; i++) {
        look_up(work, &requests[i]);
    }
    tg_status status = work->miss_count > 0 ? blame_cache(work, obtain_misses(work)) : NULL;
    for (int i = 0; i < count; i++) {
        requests[i].is_done = requests[i].code.entry;
    }
    return status;
}

tg_status tg_code_obtain(const tg_target *target, tg_code_request *requests, int count) {
    const tg_settings *settings = NULL;
    TG_TRY(tg_settings_get(&settings));
    batch work = {
        .target = target, .settings = settings, .cache = tg_cache_open(settings->cache_dir)};
    work.misses = calloc((size_t)count, sizeof *work.misses);
    work.compilations = calloc((size_t)count, sizeof *work.compilations);
    tg_status status = work.misses && work.compilations ? obtain(&work, requests, count)
                                                        : tg_status_out_of_memory();
    free(work.compilations);
    free(work.misses);
    tg_cache_close(work.cache);
    return status;
}
