// Notices changed weights by their addresses, drops what is stale, and asks for a refresh.
#include "graph/execute/keeper.h"

#include "base/integer.h"
#include "base/lock.h"
#include "graph/execute/derived.h"
#include "graph/execute/refresh.h"

// Times are counted in calls of the executable.
typedef struct weight_history {
    bool is_held; // By the last refresh.
    const void *address;
    int64_t held_since;
    bool is_suspect; // Its last value did not last.
    int64_t pause;   // The last one's length, or 0.
    int64_t paused_until;
} weight_history;

struct tg_keeper {
    const tg_routine *routine;
    const tg_digest *seeds;
    int64_t cache_limit;

    tg_lock lock;
    int64_t calls;
    tg_binding *current; // To change it, take the refresh lock too.

    // Under the refresh lock.
    weight_history *histories; // By buffer.
    bool *is_unheld;           // By buffer.
    bool is_listed;
    tg_keeper *next;
};

// Threads that need the same work on weights take turns, so it is done once and stored once.
static tg_lock refresh_lock;
static tg_keeper *keepers; // Those that have held a weight.

tg_keeper *tg_keeper_make(const tg_routine *routine, int64_t cache_limit) {
    tg_arena *arena = routine->graph->arena;
    tg_keeper *keeper = TG_NEW(arena, tg_keeper, 1);
    keeper->routine = routine;
    keeper->seeds = tg_derived_seeds(routine);
    keeper->cache_limit = cache_limit;
    keeper->histories = TG_NEW(arena, weight_history, routine->buffer_count);
    keeper->is_unheld = TG_NEW(arena, bool, routine->buffer_count);
    return keeper;
}

// Takes over the caller's reference.
static void replace_binding(tg_keeper *keeper, tg_binding *binding) {
    tg_lock_acquire(&keeper->lock);
    tg_binding *old = keeper->current;
    keeper->current = binding;
    tg_lock_release(&keeper->lock);
    tg_binding_release(old);
}

int64_t tg_keeper_calls(const tg_keeper *keeper) {
    return keeper->calls;
}

void tg_keeper_retire(tg_keeper *keeper) {
    if (keeper->is_listed) {
        tg_lock_acquire(&refresh_lock);
        tg_keeper **link = &keepers;
        while (*link != keeper) {
            link = &(*link)->next;
        }
        *link = keeper->next;
        tg_lock_release(&refresh_lock);
    }
    replace_binding(keeper, NULL);
}

static void begin_pause(weight_history *history, int64_t now) {
    history->pause = tg_min(tg_max(2 * history->pause, TG_SHORTEST_PAUSE), TG_LONGEST_PAUSE);
    history->paused_until = now + history->pause;
}

static void note_change(weight_history *history, int64_t now) {
    bool was_brief = now - history->held_since < TG_STEADY_CALLS;
    if (!was_brief) {
        history->pause = 0;
    } else if (history->is_suspect) {
        begin_pause(history, now);
    }
    history->is_suspect = was_brief;
    history->is_held = false;
}

static const void *address_of(const tg_keeper *keeper, int buffer, const tg_call *call) {
    return call->inputs[keeper->routine->buffers[buffer].number].data;
}

// Gives whether a weight that is still held has changed.
static bool mark_changes(tg_keeper *keeper, const tg_call *call, int64_t now) {
    bool has_marked = false;
    TG_FOR_EACH (buffer, &keeper->routine->weights) {
        weight_history *history = &keeper->histories[*buffer];
        if (history->is_held && history->address != address_of(keeper, *buffer, call)) {
            note_change(history, now);
            if (keeper->current && keeper->current->entries[*buffer]) {
                keeper->current->entries[*buffer]->is_stale = has_marked = true;
            }
        }
    }
    return has_marked;
}

// Frees the old copies before new ones are made. Other executables of the model hold them too, and
// may not be called again for long, so they lose them now as well.
static void drop_stale(tg_keeper *keeper) {
    tg_binding *old = keeper->current;
    tg_binding_retain(old);
    for (tg_keeper *other = keepers; other; other = other->next) {
        if (other->current && tg_binding_has_stale(other->current)) {
            replace_binding(other, tg_binding_without_stale(other->current));
        }
    }
    TG_FOR_EACH (buffer, &keeper->routine->weights) {
        if (old->entries[*buffer]) {
            old->entries[*buffer]->is_stale = false;
        }
    }
    tg_binding_release(old);
}

static void note_holds(tg_keeper *keeper, const tg_binding *binding, const tg_call *call,
                       int64_t now) {
    TG_FOR_EACH (buffer, &keeper->routine->weights) {
        weight_history *history = &keeper->histories[*buffer];
        if (!history->is_held) {
            history->address = address_of(keeper, *buffer, call);
            history->held_since = now;
        }
        history->is_held = binding->entries[*buffer] != NULL;
        if (keeper->is_unheld[*buffer] && history->paused_until <= now) {
            begin_pause(history, now); // The caller could not hold it.
        }
    }
}

// When a pause ends, or the cache may have found room.
static int64_t choose_expiry(const tg_keeper *keeper, const tg_binding *binding, int64_t now) {
    int64_t expiry = INT64_MAX;
    TG_FOR_EACH (buffer, &keeper->routine->keepable) {
        if (!binding->is_kept[*buffer]) {
            expiry = now + TG_LONGEST_PAUSE;
        }
    }
    TG_FOR_EACH (buffer, &keeper->routine->weights) {
        if (keeper->is_unheld[*buffer]) {
            expiry = tg_min(expiry, keeper->histories[*buffer].paused_until);
        }
    }
    return expiry;
}

static tg_status rebind(tg_keeper *keeper, const tg_call *call, int64_t now,
                        tg_binding **out_binding) {
    if (mark_changes(keeper, call, now)) {
        drop_stale(keeper);
    }
    TG_FOR_EACH (buffer, &keeper->routine->weights) {
        keeper->is_unheld[*buffer] = keeper->histories[*buffer].paused_until > now;
    }
    tg_refresh refresh = {keeper->routine, keeper->seeds, call, keeper->cache_limit,
                          keeper->is_unheld};
    tg_binding *binding = NULL;
    TG_TRY(tg_refresh_run(&refresh, &binding));

    if (binding->held_count && !keeper->is_listed) {
        keeper->is_listed = true;
        keeper->next = keepers;
        keepers = keeper;
    }
    note_holds(keeper, binding, call, now);
    binding->expiry = choose_expiry(keeper, binding, now);
    tg_binding_retain(binding);
    replace_binding(keeper, binding);
    *out_binding = binding;
    return NULL;
}

// Counts `new_calls`, and gives the current binding if it still serves, or NULL.
static tg_binding *reuse(tg_keeper *keeper, const tg_call *call, int new_calls, int64_t *out_now) {
    tg_lock_acquire(&keeper->lock);
    *out_now = keeper->calls += new_calls;
    tg_binding *binding = keeper->current;
    if (binding) {
        tg_binding_retain(binding);
    }
    tg_lock_release(&keeper->lock);

    if (binding && *out_now < binding->expiry && tg_binding_suits(binding, call)) {
        return binding;
    }
    tg_binding_release(binding);
    return NULL;
}

tg_status tg_keeper_bind(tg_keeper *keeper, const tg_call *call, tg_binding **out_binding) {
    int64_t now = 0;
    *out_binding = reuse(keeper, call, 1, &now);
    if (*out_binding) {
        return NULL;
    }
    // Another thread may do the work while this one waits.
    tg_lock_acquire(&refresh_lock);
    *out_binding = reuse(keeper, call, 0, &now);
    tg_status status = *out_binding ? NULL : rebind(keeper, call, now, out_binding);
    tg_lock_release(&refresh_lock);
    return status;
}
