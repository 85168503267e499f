// The thread pool: coverage, several callers, fork, and what workers take from their caller.
#include <fcntl.h>
#include <fenv.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "device/cpu/folder.h"
#include "device/cpu/pool.h"
#include "test.h"

enum {
    THREADS = 4,
    MAX_COUNT = 1000,
};

__attribute__((constructor)) static void ask_for_threads(void) {
    setenv("TEGULA_NUM_THREADS", "4", true);
}

static void visit(void *visits, int64_t begin, int64_t end) {
    CHECK(begin < end);
    for (int64_t i = begin; i < end; i++) {
        ((int *)visits)[i]++;
    }
}

static void check_coverage(int count, int threads) {
    int visits[MAX_COUNT] = {0};
    tg_pool_run(count, threads, visit, visits);
    for (int i = 0; i < MAX_COUNT; i++) {
        CHECK_EQUAL(visits[i], i < count);
    }
}

TEST(each_point_runs_once) {
    for (int count = 0; count <= MAX_COUNT; count++) {
        for (int threads = 0; threads <= THREADS + 1; threads++) {
            check_coverage(count, threads);
        }
    }
}

static void add_length(void *total, int64_t begin, int64_t end) {
    *(_Atomic int64_t *)total += end - begin;
}

TEST(the_largest_count_is_covered) {
    _Atomic int64_t total = 0;
    tg_pool_run(INT64_MAX, THREADS, add_length, &total);
    CHECK_EQUAL(total, INT64_MAX);
}

// A job of one point for each thread, which ends only if they all take part.
typedef struct meeting {
    int threads;
    atomic_int arrived;
    pid_t attendees[THREADS];
    int rounding[THREADS];
    bool blocks_signals[THREADS];
} meeting;

static void attend(void *context, int64_t begin, int64_t end) {
    meeting *held = context;
    CHECK_EQUAL(end, begin + 1);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    held->attendees[begin] = gettid();
    volatile float third = 1;
    third /= 3;
    held->rounding[begin] = third > 1.0 / 3 ? FE_TONEAREST : FE_DOWNWARD;
    held->blocks_signals[begin] = sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGCHLD);
    held->arrived++;
    while (held->arrived < held->threads) {
        sched_yield();
    }
}

static void meet(meeting *out_meeting) {
    *out_meeting = (meeting){.threads = THREADS};
    tg_pool_run(THREADS, THREADS, attend, out_meeting);
}

TEST(a_thread_gets_the_same_share_each_time) {
    meeting first;
    meet(&first);
    CHECK_EQUAL(first.attendees[0], gettid());
    for (int i = 0; i < 20; i++) {
        meeting next;
        meet(&next);
        CHECK(memcmp(next.attendees, first.attendees, sizeof first.attendees) == 0);
    }
}

TEST(workers_take_the_float_mode_and_no_signals) {
    const int modes[] = {FE_TONEAREST, FE_DOWNWARD, FE_TONEAREST};
    for (int turn = 0; turn < TG_COUNT_OF(modes); turn++) {
        fesetround(modes[turn]);
        meeting held;
        meet(&held);
        for (int i = 0; i < THREADS; i++) {
            CHECK_EQUAL(held.rounding[i], modes[turn]);
            CHECK_EQUAL(held.blocks_signals[i], i > 0);
        }
    }
}

static void call_often(void *context, int thread) {
    (void)context;
    for (int i = 0; i < 2000; i++) {
        tg_pool_begin_burst(THREADS);
        check_coverage((i * 37 + thread) % MAX_COUNT, 1 + (i + thread) % THREADS);
        tg_pool_end_burst();
    }
}

TEST(many_callers_share_the_workers) {
    test_on_threads(8, call_often, NULL);
}

// The first caller's meeting holds every worker until the second caller has finished a job.
static void block_or_pass(void *context, int thread) {
    meeting *held = context;
    if (thread == 0) {
        tg_pool_run(THREADS, THREADS, attend, held);
        return;
    }
    while (held->arrived < THREADS) {
        sched_yield();
    }
    check_coverage(MAX_COUNT, THREADS);
    held->arrived++;
}

TEST(a_caller_finishes_alone_while_the_workers_are_busy) {
    meeting held = {.threads = THREADS + 1};
    test_on_threads(2, block_or_pass, &held);
}

typedef struct census {
    int tasks;
    int workers;
    int awake;
} census;

static void count_task(void *context, const char *name) {
    census *counted = context;
    int task = openat(counted->tasks, name, O_RDONLY);
    char state[64] = {0};
    tg_file_read_start(task, "stat", state, sizeof state - 1);
    close(task);
    counted->workers += strstr(state, "(tegula)") != NULL;
    counted->awake += strstr(state, "(tegula) R") != NULL;
}

static census count_workers(void) {
    census counted = {.tasks = open("/proc/self/task", O_RDONLY)};
    tg_folder_list(counted.tasks, count_task, &counted);
    close(counted.tasks);
    return counted;
}

TEST(workers_start_late_and_sleep_when_idle) {
    check_coverage(MAX_COUNT, 1);
    CHECK_EQUAL(count_workers().workers, 0);
    // Even a burst that never ends lets them sleep, and a job wakes them again.
    tg_pool_begin_burst(100);
    for (int turn = 0; turn < 3; turn++) {
        meeting held;
        meet(&held);
        CHECK_EQUAL(count_workers().workers, THREADS - 1);
        while (count_workers().awake > 0) {
            tg_clock_sleep(TG_MILLISECOND);
        }
    }
}

static void meet_again(tg_arena *arena) {
    (void)arena;
    meeting held;
    meet(&held);
    check_coverage(MAX_COUNT, THREADS);
}

static void fork_or_call(void *forks, int thread) {
    while (*(atomic_int *)forks < 10) {
        if (thread == 0) {
            test_in_child(meet_again);
            ++*(atomic_int *)forks;
        } else {
            check_coverage(MAX_COUNT, THREADS);
        }
    }
}

TEST(a_child_forked_during_a_job_has_workers_of_its_own) {
    meet_again(arena);
    atomic_int forks = 0;
    test_on_threads(2, fork_or_call, &forks);
}
