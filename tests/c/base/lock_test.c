// Locks exclude each other's threads, and a forked child finds them free and their data whole.
#include <sched.h>
#include <stdatomic.h>

#include "base/lock.h"
#include "test.h"

static tg_lock outer;
static tg_lock inner;
static volatile int first;
static volatile int second;

static void step_both(tg_arena *arena) {
    (void)arena;
    tg_lock_acquire(&outer);
    CHECK_EQUAL(first++, second);
    sched_yield();
    tg_lock_acquire(&inner);
    second++;
    tg_lock_release(&inner);
    tg_lock_release(&outer);
}

static void fork_or_step(void *forks, int thread) {
    while (*(atomic_int *)forks < 20) {
        if (thread == 0) {
            test_in_child(step_both);
            ++*(atomic_int *)forks;
        } else {
            step_both(NULL);
        }
    }
}

TEST(forks_land_between_critical_sections) {
    atomic_int forks = 0;
    test_on_threads(4, fork_or_step, &forks);
}
