// A thread passes one gate on the way to its first lock. A fork closes it, and waits for those
// inside to leave.
#include "base/lock.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

static struct {
    atomic_int inside;
    atomic_bool is_closed;
    pthread_mutex_t closer; // Held for as long as it is closed.
} gate = {.closer = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local int locks_held;

static void close_gate(void) {
    pthread_mutex_lock(&gate.closer);
    gate.is_closed = true;
    while (gate.inside > 0) {
        tg_clock_sleep(TG_MILLISECOND / 10);
    }
}

static void open_gate(void) {
    gate.is_closed = false;
    pthread_mutex_unlock(&gate.closer);
}

// A thread that the child does not have may have been about to turn back.
static void open_gate_in_child(void) {
    gate.inside = 0;
    open_gate();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(close_gate, open_gate, open_gate_in_child);
}

static void pass_gate(void) {
    for (gate.inside++; gate.is_closed; gate.inside++) {
        gate.inside--;
        pthread_mutex_lock(&gate.closer);
        pthread_mutex_unlock(&gate.closer);
    }
}

void tg_lock_acquire(tg_lock *lock) {
    if (locks_held++ == 0) {
        pass_gate();
    }
    pthread_mutex_lock(&lock->mutex);
}

void tg_lock_release(tg_lock *lock) {
    pthread_mutex_unlock(&lock->mutex);
    if (--locks_held == 0) {
        gate.inside--;
    }
}
