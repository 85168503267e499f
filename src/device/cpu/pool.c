// A job lives on its caller's stack, cut into one share for each thread. The caller offers it
// through the mailboxes of free workers and starts on the first share. Each thread eats its own
// share from the front and then the others' from the back, so with one caller a thread gets the
// same part of every job, and a worker that is late or absent only leaves more to the rest. At the
// end the caller takes back the offers that were not taken, and waits for those that were.
#include "device/cpu/pool.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/integer.h"
#include "base/lock.h"
#include "device/cpu/processor.h"
#include "device/cpu/target.h"
#include "device/target.h"

enum {
    // The finest that a share is cut, to bound the traffic between cores near a job's end.
    PIECES_PER_SHARE = 64,
    // Set in a mailbox once its job has been taken.
    TAKEN = 1,
};

// How long a thread that waits goes on spinning.
enum {
    SPIN_BEFORE_YIELDING = 20 * TG_MICROSECOND,
    SPIN_OUTSIDE_BURST = 50 * TG_MICROSECOND,
    SPIN_INSIDE_BURST = 2 * TG_MILLISECOND,
    SPINS_PER_CLOCK_READ = 32,
    NAP = 50 * TG_MICROSECOND,
};

typedef struct span {
    uint32_t begin;
    uint32_t end;
} span;

// The pieces of a job that one thread starts on and that no thread has claimed yet.
typedef struct share {
    _Alignas(TG_CACHE_LINE) _Atomic span left;
    // A worker has to fetch this line anyway, so each has its own copy of what the job is.
    uint32_t pieces;
    int number;
    int share_count;
    int64_t count;
    uint64_t float_mode;
    tg_pool_work work;
    void *context;
    struct worker *taker;
} share;

typedef struct worker {
    // 0 if the worker is free, else the address of the share offered to it, perhaps with TAKEN.
    _Alignas(TG_CACHE_LINE) atomic_uintptr_t mailbox;
    atomic_bool is_asleep;
    sem_t alarm;
    pthread_t thread;
    int shunned_cpu; // The one that it may not run on, or -1.
} worker;

static struct {
    worker workers[TG_MAX_THREADS - 1];
    _Alignas(TG_CACHE_LINE) atomic_int started;
    atomic_bool is_complete; // No more workers may, or can, be started.
    _Alignas(TG_CACHE_LINE) atomic_int bursts;
    tg_lock starting;
} pool;

// Sharing out a job.

static int64_t start_of_piece(const share *own, uint32_t piece) {
    return own->count / own->pieces * piece + own->count % own->pieces * piece / own->pieces;
}

// Claims a third of what is left: few claims, yet small ones at the end.
static bool claim(share *from, bool from_front, span *out_claimed) {
    span left = atomic_load_explicit(&from->left, memory_order_relaxed);
    while (left.begin < left.end) {
        uint32_t size = (left.end - left.begin + 2) / 3;
        uint32_t cut = from_front ? left.begin + size : left.end - size;
        span front = {left.begin, cut};
        span back = {cut, left.end};
        if (atomic_compare_exchange_weak(&from->left, &left, from_front ? back : front)) {
            *out_claimed = from_front ? front : back;
            return true;
        }
    }
    return false;
}

// Does one claim's work, or gives false if none is left. `*visited` counts the empty shares.
static bool work_once(share *own, int *visited) {
    share *shares = own - own->number;
    for (; *visited < own->share_count; ++*visited) {
        span claimed;
        if (claim(&shares[(own->number + *visited) % own->share_count], *visited == 0, &claimed)) {
            own->work(own->context, start_of_piece(own, claimed.begin),
                      start_of_piece(own, claimed.end));
            return true;
        }
    }
    return false;
}

// Waiting.

typedef struct spinner {
    int spins;
    int64_t since;
} spinner;

// Spins once. Gives the time spent so far on the turns that read the clock, else 0.
static int64_t spin(spinner *state) {
    tg_cpu_pause();
    if (++state->spins < SPINS_PER_CLOCK_READ) {
        return 0;
    }
    int64_t now = tg_clock_now();
    *state = (spinner){.since = state->since ? state->since : now};
    // The thread that is waited for may need this very core.
    if (now - state->since > SPIN_BEFORE_YIELDING) {
        sched_yield();
    }
    return now - state->since;
}

// Lets a worker run wherever the process may, except on `cpu`.
static void shun(worker *which, int cpu) {
    cpu_set_t mask;
    if (sched_getaffinity(getpid(), sizeof mask, &mask) != 0) {
        return;
    }
    if (cpu >= 0 && CPU_COUNT(&mask) > 1) {
        CPU_CLR(cpu, &mask);
    }
    pthread_setaffinity_np(which->thread, sizeof mask, &mask);
    which->shunned_cpu = cpu;
}

// Whoever clears `is_asleep` from another thread owes one post of the alarm. If the framework's
// threads have not yet left the other cores, the kernel would queue the worker behind its waker,
// and take milliseconds to move it.
static void wake(worker *sleeper) {
    if (atomic_load(&sleeper->is_asleep) && atomic_exchange(&sleeper->is_asleep, false)) {
        int cpu = sched_getcpu();
        if (cpu != sleeper->shunned_cpu) {
            shun(sleeper, cpu);
        }
        sem_post(&sleeper->alarm);
    }
}

static void sleep_until_woken(worker *self) {
    atomic_store(&self->is_asleep, true);
    if (atomic_load(&self->mailbox) && atomic_exchange(&self->is_asleep, false)) {
        return;
    }
    while (sem_wait(&self->alarm) != 0) {
    }
}

// The workers' side.

static share *take_offer(worker *self) {
    spinner spinning = {0};
    for (;;) {
        uintptr_t offer = atomic_load_explicit(&self->mailbox, memory_order_relaxed);
        if (offer) {
            // The share's line and the mailbox's then cross between the cores together.
            __builtin_prefetch((share *)offer, true);
            if (atomic_compare_exchange_strong(&self->mailbox, &offer, offer | TAKEN)) {
                return (share *)offer;
            }
        }
        int64_t waited = spin(&spinning);
        if (waited > SPIN_OUTSIDE_BURST && (waited > SPIN_INSIDE_BURST || pool.bursts == 0)) {
            sleep_until_woken(self);
            spinning = (spinner){0};
        }
    }
}

static _Noreturn void *serve(void *argument) {
    worker *self = argument;
    pthread_setname_np(pthread_self(), "tegula");
    // A thread inherits the affinity of the one that started it, which may be pinned to one core.
    self->thread = pthread_self();
    shun(self, -1);
    for (;;) {
        share *own = take_offer(self);
        tg_cpu_set_float_mode(own->float_mode);
        for (int visited = 0; work_once(own, &visited);) {
        }
        atomic_store_explicit(&self->mailbox, 0, memory_order_release);
    }
}

// Starting workers.

static void forget_workers(void) {
    pool.started = 0;
    pool.is_complete = false;
    pool.bursts = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

// The new thread blocks every signal, so that the host's handlers run on the host's threads.
static bool start_worker(worker *fresh) {
    fresh->mailbox = 0;
    fresh->is_asleep = false;
    sem_init(&fresh->alarm, 0, 0);

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, serve, fresh) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_detach(thread);
    }
    return started;
}

static int most_workers(void) {
    tg_target target = {.threads = 1};
    tg_status_free(tg_cpu_host_target(&target));
    return target.threads - 1;
}

// Gives the number of workers, having started up to `wanted` if it could.
static int have_workers(int wanted) {
    if (pool.started < wanted && !pool.is_complete) {
        int most = most_workers();
        tg_lock_acquire(&pool.starting);
        while (pool.started < wanted && !pool.is_complete) {
            if (pool.started < most && start_worker(&pool.workers[pool.started])) {
                pool.started++;
            } else {
                pool.is_complete = true;
            }
        }
        tg_lock_release(&pool.starting);
    }
    return pool.started;
}

// The callers' side.

static bool offer(worker *to, share *offered) {
    if (atomic_load_explicit(&to->mailbox, memory_order_relaxed)) {
        return false;
    }
    offered->taker = to;
    uintptr_t none = 0;
    if (!atomic_compare_exchange_strong(&to->mailbox, &none, (uintptr_t)offered)) {
        return false;
    }
    wake(to);
    return true;
}

// Offers the shares from `offered` on, and gives the first that is still without a thread. Workers
// that other callers keep busy are passed over, and the pool grows in their place.
static int recruit(share *shares, int count, int offered) {
    for (int i = 0; offered < count && i < have_workers(i + 1); i++) {
        if (offer(&pool.workers[i], &shares[offered])) {
            offered++;
        }
    }
    return offered;
}

static void dismiss(const share *offered) {
    worker *taker = offered->taker;
    uintptr_t mailbox = atomic_load(&taker->mailbox);
    if (mailbox == (uintptr_t)offered) {
        atomic_compare_exchange_strong(&taker->mailbox, &mailbox, 0);
    }
    spinner spinning = {0};
    while (atomic_load(&taker->mailbox) == ((uintptr_t)offered | TAKEN)) {
        if (spin(&spinning) > SPIN_INSIDE_BURST) {
            tg_clock_sleep(NAP);
        }
    }
}

static void run_shared(int64_t count, int threads, tg_pool_work work, void *context) {
    share shares[threads];
    uint32_t pieces = (uint32_t)tg_min(count, (int64_t)threads * PIECES_PER_SHARE);
    uint64_t float_mode = tg_cpu_float_mode();
    for (int i = 0; i < threads; i++) {
        shares[i] = (share){
            .pieces = pieces,
            .number = i,
            .share_count = threads,
            .count = count,
            .float_mode = float_mode,
            .work = work,
            .context = context,
        };
        atomic_init(&shares[i].left, ((span){pieces * i / threads, pieces * (i + 1) / threads}));
    }

    int offered = 1;
    int visited = 0;
    do {
        // Tried again between claims, because a worker that was busy may have come free.
        offered = recruit(shares, threads, offered);
    } while (work_once(&shares[0], &visited));

    for (int i = 1; i < offered; i++) {
        dismiss(&shares[i]);
    }
}

void tg_pool_run(int64_t count, int threads, tg_pool_work work, void *context) {
    threads = (int)tg_min(threads, count);
    if (threads > 1) {
        threads = (int)tg_min(threads, have_workers(threads - 1) + 1);
    }
    if (threads > 1) {
        run_shared(count, threads, work, context);
    } else if (count > 0) {
        work(context, 0, count);
    }
}

void tg_pool_begin_burst(int threads) {
    pool.bursts++;
    int64_t workers = tg_min(threads - 1, have_workers(threads - 1));
    for (int i = 0; i < workers; i++) {
        wake(&pool.workers[i]);
    }
}

void tg_pool_end_burst(void) {
    pool.bursts--;
}
