// A mutex that is safe across fork: a fork waits until no thread holds any, so the child finds
// them all free and what they guard whole. Locks may nest.
//
// A waiting fork stops threads at their first lock. So whoever holds one must not fork, nor wait
// for a thread that has yet to take one: work given to the thread pool takes none.
#ifndef TG_BASE_LOCK_H
#define TG_BASE_LOCK_H

#include <pthread.h>

// All zeros is a free lock, and nothing needs to be destroyed.
typedef struct tg_lock {
    pthread_mutex_t mutex;
} tg_lock;

void tg_lock_acquire(tg_lock *lock);
void tg_lock_release(tg_lock *lock);

#endif
