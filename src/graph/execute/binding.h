// A set of held weights, with the derived buffers that are kept for them.
//
// It holds every weight that one of its buffers is made from, so the addresses in their keys cannot
// come to mean other values. It does not change once shared: a running call keeps the one that it
// began with, and a change of weights makes another.
#ifndef TG_GRAPH_EXECUTE_BINDING_H
#define TG_GRAPH_EXECUTE_BINDING_H

#include <stdatomic.h>

#include "graph/execute/routine.h"
#include "graph/execute/weight_cache.h"

typedef struct tg_held_weight {
    int input;
    const void *address;
} tg_held_weight;

typedef struct tg_binding {
    atomic_int references;
    const tg_routine *routine;
    const tg_stream *stream; // That fills the kept buffers. No other may read them.
    int64_t expiry;          // The call from which it is worth trying to keep more.
    tg_entry **entries;      // By buffer: a held weight, a kept buffer, or NULL.

    // The rest follows from the entries.
    void **memory;     // By buffer.
    bool *is_kept;     // By buffer.
    tg_digest pattern; // Of `is_kept`.
    int held_count;
    tg_held_weight *held;
} tg_binding;

// Empty and expired. NULL without memory.
tg_binding *tg_binding_create(const tg_routine *routine);
void tg_binding_retain(tg_binding *binding);
void tg_binding_release(tg_binding *binding);

// Releases a buffer's entry, if it has one. Only before the binding is shared.
void tg_binding_drop(tg_binding *binding, int buffer);

// Fills in what follows from the entries, which were made for `call`.
void tg_binding_seal(tg_binding *binding, const tg_call *call);

// Whether `call` has its stream, and the weights that it holds.
bool tg_binding_suits(const tg_binding *binding, const tg_call *call);

bool tg_binding_has_stale(const tg_binding *binding);

// An expired copy, without the stale weights and what is derived from them. NULL without memory.
tg_binding *tg_binding_without_stale(const tg_binding *binding);

#endif
