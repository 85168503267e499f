// The process's table of kernels, and the passes and emission of those that it lacks.
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "device/cpu/pool.h"
#include "device/cpu/target.h"
#include "emit/cpu.h"
#include "emit/gpu.h"
#include "runtime/code.h"
#include "runtime/loaded.h"
#include "tile/passes.h"
#include "tile/text.h"
#include "trace/dump.h"
#include "trace/telemetry.h"

static struct {
    tg_lock lock;
    tg_arena arena;
    tg_map kernels;
} table;

// One load compiles at a time, since it takes every core. The next finds its results in the table.
// This is the host's lock for that, and each device has its own.
static tg_lock loading;

static tg_lock translating;

// The pool's threads fill this on behalf of whoever holds `translating`, which keeps forks away.
static struct {
    pthread_mutex_t mutex;
    tg_arena arena;
} kept = {.mutex = PTHREAD_MUTEX_INITIALIZER};

typedef struct lookup {
    const tg_target *target;
    tg_digest digest;
    tg_loaded_kernel *found;
} lookup;

static void find_or_add(void *context) {
    lookup *wanted = context;
    const tg_target *target = wanted->target;
    int64_t key[] = {
        (int64_t)wanted->digest.low,
        (int64_t)wanted->digest.high,
        (intptr_t)target->device,
        target->group.dialect,
        target->group.size,
        target->group.multiple,
        target->group.item_registers,
        target->group.compute_units,
        target->group.local_bytes,
        target->group.parameter_bytes,
        target->group.has_f64,
        target->group.has_wide_atomics,
        target->group.matrix_dtypes,
        target->group.allows_tf32,
        target->isa,
        target->vector_bytes,
        target->vector_registers,
        target->converts_f16,
        target->near_cache_bytes,
        target->core_cache_bytes,
        tg_target_code_threads(target),
        target->group.loops_over_items,
        target->has_exponentials,
    };
    wanted->found = tg_map_get(&table.kernels, key, sizeof key);
    if (!wanted->found) {
        wanted->found = TG_NEW(&table.arena, tg_loaded_kernel, 1);
        wanted->found->digest = wanted->digest;
        wanted->found->device = target->device;
        tg_map_put(&table.arena, &table.kernels, key, sizeof key, wanted->found);
    }
}

// One kernel on its way to source text.
typedef struct translation {
    const tg_target *target;
    const tg_kernel *kernel;
    tg_loaded_kernel *loaded;
    tg_arena arena;
    const tg_kernel *lowered; // These two live in the arena.
    tg_op_list sites;
    tg_launch_facts facts; // But for its lists.
    char *source;          // On the heap.
    tg_status status;
} translation;

static const char *keep_string(const char *string) {
    return string ? tg_arena_format(&kept.arena, "%s", string) : NULL;
}

static tg_report_site keep_site(const tg_op *op) {
    tg_report_site site = {
        .is_check = op->code == TG_OP_CHECK,
        .message = keep_string(op->attributes.message),
        .location = {keep_string(op->location.file), op->location.line},
    };
    for (int i = site.is_check ? 1 : 0; i < op->operands.count; i++) {
        TG_PUSH(&kept.arena, &site.dtypes, op->operands.items[i]->dtype);
    }
    return site;
}

static void keep_facts(void *context) {
    const translation *done = context;
    tg_launch_facts facts = done->facts;
    TG_FOR_EACH (axis, &done->lowered->grid) {
        TG_PUSH(&kept.arena, &facts.grid, *axis);
    }
    TG_FOR_EACH (op, &done->sites) {
        TG_PUSH(&kept.arena, &facts.sites, keep_site(*op));
    }
    done->loaded->facts = facts;
    done->loaded->has_facts = true;
}

static const char *emit_for_host(translation *work) {
    tg_cpu_source emitted = tg_emit_cpu(&work->arena, work->lowered, work->target);
    work->sites = emitted.sites;
    work->facts = (tg_launch_facts){
        .cycles = tg_tile_work(work->lowered) * sizeof(float) / work->target->vector_bytes,
        .workspace_bytes = emitted.workspace_bytes,
    };
    return emitted.text;
}

static const char *emit_for_groups(translation *work) {
    tg_gpu_source emitted = tg_emit_gpu(&work->arena, work->lowered, work->target);
    work->sites = emitted.sites;
    work->facts = (tg_launch_facts){
        .workspace_bytes = emitted.spill_bytes,
        .buffer_count = work->lowered->buffers.count,
        .argument_count = work->lowered->argument_count,
        .group_size = emitted.group_size,
        .has_arguments_in_memory = emitted.has_arguments_in_memory,
    };
    return emitted.text;
}

static void dump(translation *work, const char *source) {
    const char *const files[][2] = {
        {"tile", tg_tile_format(&work->arena, work->kernel)},
        {"lowered.tile", tg_tile_format(&work->arena, work->lowered)},
        {"c", source},
    };
    for (int i = 0, number = tg_dump_next(); i < TG_COUNT_OF(files); i++) {
        tg_dump_write(number, work->kernel->name, files[i][0], files[i][1],
                      (int64_t)strlen(files[i][1]));
    }
}

static void translate(void *context) {
    translation *work = context;
    if (TG_VERIFY_PASSES) {
        tg_tile_verify(&work->arena, work->kernel);
    }
    work->lowered = tg_tile_lower(&work->arena, work->kernel, work->target, TG_VERIFY_PASSES);
    const char *source = work->target->device ? emit_for_groups(work) : emit_for_host(work);
    if (tg_dump_is_on()) {
        dump(work, source);
    }
    // A load that failed to compile has left them already.
    if (!work->loaded->has_facts) {
        pthread_mutex_lock(&kept.mutex);
        tg_status status = tg_arena_run(&kept.arena, keep_facts, work);
        pthread_mutex_unlock(&kept.mutex);
        tg_arena_check(&work->arena, status);
    }
    work->source = strdup(source);
    if (!work->source) {
        tg_arena_check(&work->arena, tg_status_out_of_memory());
    }
}

static void translate_range(void *translations, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        translation *work = (translation *)translations + i;
        work->status = tg_status_annotate(tg_arena_run(&work->arena, translate, work), "kernel %s",
                                          work->kernel->name);
        tg_arena_release(&work->arena);
    }
}

static tg_status build(const tg_target *target, translation *translations,
                       tg_code_request *requests, int count) {
    tg_lock_acquire(&translating);
    tg_pool_run(count, target->threads, translate_range, translations);
    tg_lock_release(&translating);
    tg_status status = NULL;
    for (int i = 0; i < count; i++) {
        status = tg_status_first(status, translations[i].status);
        requests[i] = (tg_code_request){.name = translations[i].kernel->name,
                                        .source = translations[i].source};
    }
    if (!status && count > 0) {
        status = target->device ? tg_code_obtain_binaries(target, requests, count)
                                : tg_code_obtain(target, requests, count);
    }
    for (int i = 0; i < count; i++) {
        translations[i].loaded->is_loading = false;
        translations[i].loaded->code = requests[i].code;
        translations[i].loaded->is_loaded = requests[i].is_done;
        free(translations[i].source);
    }
    return status;
}

static void begin_loading(tg_device *device) {
    if (device) {
        pthread_mutex_lock(&device->loading);
    } else {
        tg_lock_acquire(&loading);
    }
}

static void end_loading(tg_device *device) {
    if (device) {
        pthread_mutex_unlock(&device->loading);
    } else {
        tg_lock_release(&loading);
    }
}

static tg_status load_missing(const tg_target *target, const tg_kernel *const *kernels, int count,
                              const tg_loaded_kernel **records) {
    translation *translations = calloc((size_t)count, sizeof *translations);
    tg_code_request *requests = calloc((size_t)count, sizeof *requests);
    tg_status status = NULL;
    if (translations && requests) {
        begin_loading(target->device);
        int missing = 0;
        for (int i = 0; i < count; i++) {
            tg_loaded_kernel *loaded = (tg_loaded_kernel *)records[i];
            if (!loaded->is_loaded && !loaded->is_loading) {
                loaded->is_loading = true;
                translations[missing++] =
                    (translation){.target = target, .kernel = kernels[i], .loaded = loaded};
            }
        }
        status = build(target, translations, requests, missing);
        end_loading(target->device);
    } else {
        status = tg_status_out_of_memory();
    }
    free(requests);
    free(translations);
    return status;
}

static tg_status check_target(const tg_target *target) {
    if (target->device) {
        return tg_device_check(target->device);
    }
    if (tg_target_has_groups(target)) {
        return tg_status_make(TG_FAILED_PRECONDITION, "the target has groups but names no device");
    }
    const tg_host *host = NULL;
    TG_TRY(tg_host_get(&host));
    if (!tg_cpu_supports(host, target->isa)) {
        return tg_status_make(TG_FAILED_PRECONDITION,
                              "this processor lacks the instruction set of the target");
    }
    return NULL;
}

tg_status tg_runtime_load(const tg_target *target, const tg_kernel *const *kernels, int count,
                          const tg_loaded_kernel **out_loaded) {
    TG_TRY(check_target(target));
    tg_telemetry_follow_settings();
    bool is_complete = true;
    for (int i = 0; i < count; i++) {
        lookup wanted = {.target = target, .digest = tg_tile_digest(kernels[i])};
        tg_lock_acquire(&table.lock);
        tg_status status = tg_arena_run(&table.arena, find_or_add, &wanted);
        tg_lock_release(&table.lock);
        TG_TRY(status);
        out_loaded[i] = wanted.found;
        is_complete = is_complete && wanted.found->is_loaded;
    }
    tg_status status = is_complete ? NULL : load_missing(target, kernels, count, out_loaded);
    return target->device ? tg_device_blame(target->device, status) : status;
}

tg_status tg_runtime_host_target(tg_target *out_target) {
    return tg_cpu_host_target(out_target);
}

tg_digest tg_runtime_digest(const tg_loaded_kernel *kernel) {
    return kernel->digest;
}
