// The process's table of held weights and of the buffers derived from them, which executables of
// one model share. An entry goes with its last reference.
#ifndef TG_GRAPH_EXECUTE_WEIGHT_CACHE_H
#define TG_GRAPH_EXECUTE_WEIGHT_CACHE_H

#include "base/hash.h"
#include "graph/execute/lease.h"

typedef struct tg_entry {
    struct tg_entry *next;
    tg_digest key;
    int references;

    // A held weight has these.
    void *token;
    void (*release_token)(void *token);
    bool is_stale; // Set for a moment, before a refresh.

    // A derived buffer, or a constant on a device, has these.
    void *memory;
    tg_lease lease; // Of memory on a device.
    int64_t bytes;
    bool is_filled; // Before the refresh that reserved it ends, or else it is gone.
} tg_entry;

// These give a new reference or NULL. One thread at a time calls them, for a whole refresh.
tg_entry *tg_weight_cache_find(tg_digest key);
tg_entry *tg_weight_cache_hold(tg_digest key, const tg_call *call, int input);
// Without memory so far. NULL if the cache's buffers would pass `limit` bytes together.
tg_entry *tg_weight_cache_reserve(tg_digest key, int64_t bytes, int64_t limit);

// Gives reserved entries their memory, side by side in this order. False if some could not get it.
bool tg_weight_cache_allocate(tg_entry *const *entries, int count);
// Likewise on the call's device.
bool tg_weight_cache_lease(tg_entry *const *entries, int count, const tg_call *call);

void tg_entry_retain(tg_entry *entry);
void tg_entry_release(tg_entry *entry);

#endif
