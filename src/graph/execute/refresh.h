// Makes the binding for a call's weights: holds them, finds what the cache has for them, and
// computes the rest.
#ifndef TG_GRAPH_EXECUTE_REFRESH_H
#define TG_GRAPH_EXECUTE_REFRESH_H

#include "graph/execute/binding.h"

typedef struct tg_refresh {
    const tg_routine *routine;
    const tg_digest *seeds; // From `tg_derived_seeds`.
    const tg_call *call;
    int64_t cache_limit;
    // By buffer: the weights to leave unheld. Those that cannot be held are added.
    bool *is_unheld;
} tg_refresh;

// One runs at a time in the process. The binding is sealed, and its expiry left to the caller.
TG_MUST_USE tg_status tg_refresh_run(const tg_refresh *refresh, tg_binding **out_binding);

#endif
