// Making, testing and pruning bindings.
#include "graph/execute/binding.h"

#include <stdlib.h>

#include "graph/execute/derived.h"

tg_binding *tg_binding_create(const tg_routine *routine) {
    size_t buffers = (size_t)routine->buffer_count;
    size_t weights = (size_t)routine->weights.count;
    tg_binding *binding =
        calloc(1, sizeof *binding + weights * sizeof(tg_held_weight) +
                      buffers * (sizeof(tg_entry *) + sizeof(void *) + sizeof(bool)));
    if (!binding) {
        return NULL;
    }
    atomic_init(&binding->references, 1);
    binding->routine = routine;
    binding->held = (tg_held_weight *)(binding + 1);
    binding->entries = (tg_entry **)(binding->held + weights);
    binding->memory = (void **)(binding->entries + buffers);
    binding->is_kept = (bool *)(binding->memory + buffers);
    return binding;
}

void tg_binding_retain(tg_binding *binding) {
    atomic_fetch_add(&binding->references, 1);
}

void tg_binding_drop(tg_binding *binding, int buffer) {
    if (binding->entries[buffer]) {
        tg_entry_release(binding->entries[buffer]);
        binding->entries[buffer] = NULL;
    }
}

void tg_binding_release(tg_binding *binding) {
    if (!binding || atomic_fetch_sub(&binding->references, 1) > 1) {
        return;
    }
    // The weights go last: once one is let go, its address may be another value's.
    TG_FOR_EACH (buffer, &binding->routine->keepable) {
        tg_binding_drop(binding, *buffer);
    }
    TG_FOR_EACH (buffer, &binding->routine->weights) {
        tg_binding_drop(binding, *buffer);
    }
    free(binding);
}

void tg_binding_seal(tg_binding *binding, const tg_call *call) {
    const tg_routine *routine = binding->routine;
    binding->stream = call->stream;
    TG_FOR_EACH (buffer, &routine->keepable) {
        const tg_entry *entry = binding->entries[*buffer];
        binding->is_kept[*buffer] = entry != NULL;
        binding->memory[*buffer] = entry ? entry->memory : NULL;
    }
    tg_hash_bytes(&binding->pattern, binding->is_kept, (size_t)routine->buffer_count);
    TG_FOR_EACH (buffer, &routine->weights) {
        if (binding->entries[*buffer]) {
            int input = routine->buffers[*buffer].number;
            binding->held[binding->held_count++] =
                (tg_held_weight){input, call->inputs[input].data};
        }
    }
}

bool tg_binding_suits(const tg_binding *binding, const tg_call *call) {
    for (int i = 0; i < binding->held_count; i++) {
        if (call->inputs[binding->held[i].input].data != binding->held[i].address) {
            return false;
        }
    }
    return call->stream == binding->stream || binding->routine->keepable.count == 0;
}

static bool is_stale(const tg_binding *binding, int buffer) {
    return binding->entries[buffer] && binding->entries[buffer]->is_stale;
}

bool tg_binding_has_stale(const tg_binding *binding) {
    TG_FOR_EACH (buffer, &binding->routine->weights) {
        if (is_stale(binding, *buffer)) {
            return true;
        }
    }
    return false;
}

tg_binding *tg_binding_without_stale(const tg_binding *binding) {
    const tg_routine *routine = binding->routine;
    bool *is_lost = calloc((size_t)routine->buffer_count, sizeof *is_lost);
    tg_binding *copy = is_lost ? tg_binding_create(routine) : NULL;
    if (copy) {
        TG_FOR_EACH (buffer, &routine->weights) {
            is_lost[*buffer] = is_stale(binding, *buffer);
        }
        tg_derived_mark_dependents(routine, is_lost);
        for (int i = 0; i < routine->buffer_count; i++) {
            if (binding->entries[i] && !is_lost[i]) {
                copy->entries[i] = binding->entries[i];
                tg_entry_retain(copy->entries[i]);
            }
        }
    }
    free(is_lost);
    return copy;
}
