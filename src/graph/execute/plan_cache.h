// The plans that one executable used last. Any number of threads may ask at once.
#ifndef TG_GRAPH_EXECUTE_PLAN_CACHE_H
#define TG_GRAPH_EXECUTE_PLAN_CACHE_H

#include "base/lock.h"
#include "graph/execute/binding.h"
#include "graph/execute/plan.h"

enum {
    TG_CACHED_PLANS = 32
};

typedef struct tg_cached_plan {
    tg_plan *plan;
    tg_digest pattern; // Of the binding that it was made for.
} tg_cached_plan;

// All zeros is empty.
typedef struct tg_plan_cache {
    tg_lock lock;
    tg_cached_plan slots[TG_CACHED_PLANS]; // The most recently used first.
} tg_plan_cache;

// Finds or makes the plan for accepted inputs and the binding's routine. The caller releases it.
TG_MUST_USE tg_status tg_plan_cache_get(tg_plan_cache *cache, const tg_binding *binding,
                                        const tg_tensor *inputs, tg_plan **out_plan);

// Not while another thread uses it.
void tg_plan_cache_clear(tg_plan_cache *cache);

#endif
