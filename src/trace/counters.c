// Holds the counters.
#include "trace/counters.h"

#include <stdatomic.h>

static _Atomic int64_t values[TG_COUNTER_COUNT];

static const char *const names[] = {
#define X(name, text) text,
    TG_COUNTERS(X)
#undef X
};

void tg_counter_add(tg_counter counter, int64_t amount) {
    atomic_fetch_add_explicit(&values[counter], amount, memory_order_relaxed);
}

int64_t tg_counter_read(tg_counter counter) {
    return atomic_load_explicit(&values[counter], memory_order_relaxed);
}

const char *tg_counter_name(tg_counter counter) {
    return names[counter];
}
