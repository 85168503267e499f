// The steps of a refresh. Whatever cannot be kept is left out, and then each call computes it.
#include "graph/execute/refresh.h"

#include <string.h>

#include "graph/execute/derived.h"
#include "graph/execute/plan.h"
#include "trace/counters.h"

// The arrays have an element for each buffer.
typedef struct refresher {
    const tg_refresh *refresh;
    const tg_routine *routine;
    tg_arena arena;
    tg_binding *binding;
    tg_digest *keys;
    bool *marks;
    bool *is_available; // The cache has it already.
    bool *is_wanted;    // It is to be computed now. Of buffers with one key, only the first is.
    tg_entry **reserved;
    int reserved_count;
} refresher;

static void allocate_arrays(void *context) {
    refresher *work = context;
    int count = work->routine->buffer_count;
    work->keys = tg_arena_copy(&work->arena, work->refresh->seeds, count, sizeof *work->keys);
    work->marks = TG_NEW(&work->arena, bool, count);
    work->is_available = TG_NEW(&work->arena, bool, count);
    work->is_wanted = TG_NEW(&work->arena, bool, count);
    work->reserved = TG_NEW(&work->arena, tg_entry *, count);
    work->binding = tg_binding_create(work->routine);
    if (!work->binding) {
        tg_arena_check(&work->arena, tg_status_out_of_memory());
    }
}

// What is kept on a device serves one stream, so no call waits for another's work on it. Whether
// products round to TF32 is not in a kernel's digest.
static void bind_keys_to_device(refresher *work) {
    for (int i = 0; i < work->routine->buffer_count; i++) {
        tg_hash_integer(&work->keys[i], (intptr_t)work->routine->device);
        tg_hash_integer(&work->keys[i], (intptr_t)work->refresh->call->stream);
        tg_hash_integer(&work->keys[i], work->routine->graph->options.allows_tf32);
    }
}

static void hold_weights(refresher *work) {
    const tg_call *call = work->refresh->call;
    bool *is_unheld = work->refresh->is_unheld;
    TG_FOR_EACH (buffer, &work->routine->weights) {
        if (is_unheld[*buffer]) {
            continue;
        }
        int input = work->routine->buffers[*buffer].number;
        tg_hash_integer(&work->keys[*buffer], (intptr_t)call->inputs[input].data);
        work->binding->entries[*buffer] = tg_weight_cache_hold(work->keys[*buffer], call, input);
        is_unheld[*buffer] = !work->binding->entries[*buffer];
    }
}

static tg_entry *find_or_reserve(refresher *work, int buffer) {
    tg_entry *entry = tg_weight_cache_find(work->keys[buffer]);
    if (entry) {
        work->is_available[buffer] = entry->is_filled;
        return entry;
    }
    int64_t bytes = tg_size_estimate(work->routine->buffers[buffer].bytes);
    entry = tg_weight_cache_reserve(work->keys[buffer], bytes, work->refresh->cache_limit);
    if (entry) {
        work->is_wanted[buffer] = true;
        work->reserved[work->reserved_count++] = entry;
    }
    return entry;
}

static void gather_entries(refresher *work) {
    const tg_routine *routine = work->routine;
    bool *is_unkeepable = work->marks;
    memcpy(is_unkeepable, work->refresh->is_unheld, (size_t)routine->buffer_count);
    tg_derived_mark_dependents(routine, is_unkeepable);
    tg_derived_complete_keys(routine, work->keys);
    TG_FOR_EACH (buffer, &routine->keepable) {
        if (!is_unkeepable[*buffer]) {
            work->binding->entries[*buffer] = find_or_reserve(work, *buffer);
        }
    }
}

static void allocate_reserved(refresher *work) {
    bool has_all =
        work->routine->device
            ? tg_weight_cache_lease(work->reserved, work->reserved_count, work->refresh->call)
            : tg_weight_cache_allocate(work->reserved, work->reserved_count);
    if (has_all) {
        return;
    }
    work->reserved_count = 0;
    TG_FOR_EACH (buffer, &work->routine->keepable) {
        if (!work->is_available[*buffer]) {
            tg_binding_drop(work->binding, *buffer);
        }
    }
}

// Holding a weight costs its owner a copy at the next update, so it must serve some kept buffer.
static void drop_idle_weights(refresher *work) {
    const tg_routine *routine = work->routine;
    bool *is_useful = memset(work->marks, 0, (size_t)routine->buffer_count);
    TG_FOR_EACH (buffer, &routine->keepable) {
        is_useful[*buffer] = work->binding->entries[*buffer] != NULL;
    }
    tg_derived_mark_sources(routine, is_useful);
    TG_FOR_EACH (buffer, &routine->weights) {
        if (!is_useful[*buffer]) {
            tg_binding_drop(work->binding, *buffer);
        }
    }
}

static tg_status compute_reserved(refresher *work) {
    const tg_call *call = work->refresh->call;
    tg_plan *plan = NULL;
    TG_TRY(tg_plan_create(work->routine, call->inputs, work->is_available, work->is_wanted, &plan));
    bool only_copies = plan->launches.count == 0;
    tg_status status = tg_plan_run(plan, call, work->binding->memory);
    tg_plan_release(plan);
    TG_TRY(status);

    for (int i = 0; i < work->reserved_count; i++) {
        work->reserved[i]->is_filled = true;
    }
    tg_counter_add(TG_COUNTER_WEIGHT_REFRESHES, !only_copies);
    return NULL;
}

static tg_status fill_binding(refresher *work) {
    TG_TRY(tg_arena_run(&work->arena, allocate_arrays, work));
    if (work->routine->device) {
        bind_keys_to_device(work);
    }
    hold_weights(work);
    gather_entries(work);
    allocate_reserved(work);
    drop_idle_weights(work);
    tg_binding_seal(work->binding, work->refresh->call);
    return work->reserved_count ? compute_reserved(work) : NULL;
}

tg_status tg_refresh_run(const tg_refresh *refresh, tg_binding **out_binding) {
    refresher work = {.refresh = refresh, .routine = refresh->routine};
    tg_status status = fill_binding(&work);
    tg_arena_release(&work.arena);
    if (status) {
        tg_binding_release(work.binding);
        return status;
    }
    *out_binding = work.binding;
    return NULL;
}
