// A short list in order of use, since the last plan nearly always serves again.
#include "graph/execute/plan_cache.h"

#include <string.h>

#include "trace/counters.h"

static void put_first(tg_plan_cache *cache, int overwritten, tg_cached_plan slot) {
    memmove(&cache->slots[1], &cache->slots[0], (size_t)overwritten * sizeof slot);
    cache->slots[0] = slot;
}

// Under the lock.
static tg_plan *find(tg_plan_cache *cache, tg_digest pattern, const tg_tensor *inputs) {
    for (int i = 0; i < TG_CACHED_PLANS && cache->slots[i].plan; i++) {
        tg_cached_plan slot = cache->slots[i];
        if (tg_hash_equal(slot.pattern, pattern) && tg_plan_suits(slot.plan, inputs)) {
            put_first(cache, i, slot);
            tg_plan_retain(slot.plan);
            return slot.plan;
        }
    }
    return NULL;
}

tg_status tg_plan_cache_get(tg_plan_cache *cache, const tg_binding *binding,
                            const tg_tensor *inputs, tg_plan **out_plan) {
    tg_lock_acquire(&cache->lock);
    *out_plan = find(cache, binding->pattern, inputs);
    tg_lock_release(&cache->lock);
    if (*out_plan) {
        return NULL;
    }

    tg_plan *made = NULL;
    TG_TRY(tg_plan_create(binding->routine, inputs, binding->is_kept, NULL, &made));
    tg_counter_add(TG_COUNTER_PLANS, 1);

    // Another thread may have made the same one meanwhile.
    tg_plan *unwanted = made;
    tg_lock_acquire(&cache->lock);
    *out_plan = find(cache, binding->pattern, inputs);
    if (!*out_plan) {
        unwanted = cache->slots[TG_CACHED_PLANS - 1].plan;
        put_first(cache, TG_CACHED_PLANS - 1, (tg_cached_plan){made, binding->pattern});
        tg_plan_retain(made);
        *out_plan = made;
    }
    tg_lock_release(&cache->lock);
    tg_plan_release(unwanted);
    return NULL;
}

void tg_plan_cache_clear(tg_plan_cache *cache) {
    for (int i = 0; i < TG_CACHED_PLANS; i++) {
        tg_plan_release(cache->slots[i].plan);
        cache->slots[i].plan = NULL;
    }
}
