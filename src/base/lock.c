// A thread that holds any lock also shares one gate, which a fork takes for itself.
#include "base/lock.h"

// It prefers the fork, which busy threads could otherwise hold off for ever.
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local int locks_held;

static void close_gate(void) {
    pthread_rwlock_wrlock(&gate);
}

static void open_gate(void) {
    pthread_rwlock_unlock(&gate);
}

// The child's thread has another id than the one that closed the gate, so it cannot open it.
static void replace_gate(void) {
    gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(close_gate, open_gate, replace_gate);
}

void tg_lock_acquire(tg_lock *lock) {
    if (locks_held++ == 0) {
        pthread_rwlock_rdlock(&gate);
    }
    pthread_mutex_lock(&lock->mutex);
}

void tg_lock_release(tg_lock *lock) {
    pthread_mutex_unlock(&lock->mutex);
    if (--locks_held == 0) {
        pthread_rwlock_unlock(&gate);
    }
}
