// A chained hash table, and the memory of its entries.
#include "graph/execute/weight_cache.h"

#include <stdlib.h>

#include "base/integer.h"
#include "base/lock.h"
#include "base/pages.h"
#include "trace/counters.h"
#include "trace/events.h"

enum {
    BUCKETS = 4096,
    // From here, rounding a buffer up to whole pages wastes at most an eighth.
    PAGES_OF_A_BIG_BUFFER = 8
};

static tg_lock lock;
static tg_entry *buckets[BUCKETS];
static int64_t total_bytes;

static tg_entry **bucket_of(tg_digest key) {
    return &buckets[key.low % BUCKETS];
}

tg_entry *tg_weight_cache_find(tg_digest key) {
    tg_lock_acquire(&lock);
    tg_entry *entry = *bucket_of(key);
    while (entry && !tg_hash_equal(entry->key, key)) {
        entry = entry->next;
    }
    if (entry) {
        entry->references++;
    }
    tg_lock_release(&lock);
    return entry;
}

static void count_bytes(int64_t bytes) {
    total_bytes += bytes;
    tg_counter_add(TG_COUNTER_WEIGHT_CACHE_BYTES, bytes);
}

static tg_entry *add(tg_entry model, int64_t limit) {
    tg_entry *entry = malloc(sizeof *entry);
    tg_lock_acquire(&lock);
    bool fits = entry && model.bytes <= limit - total_bytes;
    if (fits) {
        *entry = model;
        entry->references = 1;
        entry->next = *bucket_of(entry->key);
        *bucket_of(entry->key) = entry;
        count_bytes(entry->bytes);
    }
    tg_lock_release(&lock);
    if (!fits) {
        free(entry);
        return NULL;
    }
    return entry;
}

tg_entry *tg_weight_cache_hold(tg_digest key, const tg_call *call, int input) {
    tg_entry *entry = tg_weight_cache_find(key);
    if (entry || !call->hold_weight) {
        return entry;
    }
    void *token = call->hold_weight(call->context, input);
    if (!token) {
        return NULL;
    }
    entry = add((tg_entry){.key = key, .token = token, .release_token = call->release}, INT64_MAX);
    if (!entry) {
        call->release(token);
    }
    return entry;
}

tg_entry *tg_weight_cache_reserve(tg_digest key, int64_t bytes, int64_t limit) {
    return add((tg_entry){.key = key, .bytes = bytes}, limit);
}

// Big buffers share one mapping, so that most of them lie on huge pages. Each has whole pages of
// it, and so can be unmapped alone.
static int64_t mapped_bytes(const tg_entry *entry) {
    bool is_big = entry->bytes >= PAGES_OF_A_BIG_BUFFER * tg_pages_round(1);
    return is_big ? tg_pages_round(entry->bytes) : 0;
}

bool tg_weight_cache_allocate(tg_entry *const *entries, int count) {
    int64_t block_bytes = 0;
    for (int i = 0; i < count; i++) {
        block_bytes += mapped_bytes(entries[i]);
    }
    char *next = block_bytes ? tg_pages_map(block_bytes) : NULL;

    bool has_all = true;
    for (int i = 0; i < count; i++) {
        tg_entry *entry = entries[i];
        if (!mapped_bytes(entry)) {
            int64_t bytes = tg_round_up(tg_max(entry->bytes, 1), TG_BUFFER_ALIGNMENT);
            entry->memory = aligned_alloc(TG_BUFFER_ALIGNMENT, (size_t)bytes);
        } else if (next) {
            entry->memory = next;
            next += mapped_bytes(entry);
        }
        has_all &= entry->memory != NULL;
        if (entry->memory) {
            TG_TRACE(ALLOCATE, "weights", .bytes = entry->bytes, .address = entry->memory);
        }
    }
    return has_all;
}

bool tg_weight_cache_lease(tg_entry *const *entries, int count, const tg_call *call) {
    for (int i = 0; i < count; i++) {
        tg_status status = tg_lease_to_keep(call, entries[i]->bytes, &entries[i]->lease);
        if (status) {
            tg_status_free(status);
            return false;
        }
        entries[i]->memory = entries[i]->lease.address;
    }
    return true;
}

void tg_entry_retain(tg_entry *entry) {
    tg_lock_acquire(&lock);
    entry->references++;
    tg_lock_release(&lock);
}

static void destroy(tg_entry *entry) {
    if (entry->memory && !entry->token && !entry->lease.address) {
        TG_TRACE(FREE, "weights", .bytes = entry->bytes, .address = entry->memory);
    }
    if (entry->token) {
        entry->release_token(entry->token);
    } else if (entry->lease.address) {
        tg_lease_end(&entry->lease);
    } else if (entry->memory && mapped_bytes(entry)) {
        tg_pages_unmap(entry->memory, mapped_bytes(entry));
    } else {
        free(entry->memory);
    }
    free(entry);
}

void tg_entry_release(tg_entry *entry) {
    tg_lock_acquire(&lock);
    bool is_last = --entry->references == 0;
    if (is_last) {
        tg_entry **link = bucket_of(entry->key);
        while (*link != entry) {
            link = &(*link)->next;
        }
        *link = entry->next;
        count_bytes(-entry->bytes);
    }
    tg_lock_release(&lock);
    if (is_last) {
        destroy(entry);
    }
}
