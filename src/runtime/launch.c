// Spreads the grid of a host kernel over the pool.
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/integer.h"
#include "device/cpu/pool.h"
#include "runtime/loaded.h"
#include "trace/counters.h"

// Each thread keeps the largest workspace that it has needed, until it ends.

static _Thread_local struct {
    void *memory;
    int64_t bytes;
} workspace;

static pthread_key_t workspace_owner;
static bool has_workspace_owner;

static void free_workspace(void *memory) {
    free(memory);
    workspace.memory = NULL;
    workspace.bytes = 0;
}

__attribute__((constructor)) static void watch_thread_exits(void) {
    has_workspace_owner = pthread_key_create(&workspace_owner, free_workspace) == 0;
}

static tg_status grow_workspace(int64_t bytes) {
    bytes = tg_round_up(bytes, TG_CPU_WORKSPACE_ALIGNMENT);
    void *memory = aligned_alloc(TG_CPU_WORKSPACE_ALIGNMENT, (size_t)bytes);
    if (!memory || !has_workspace_owner || pthread_setspecific(workspace_owner, memory) != 0) {
        free(memory);
        return tg_status_make(TG_RESOURCE_EXHAUSTED,
                              "out of memory for a kernel's workspace of %" PRId64 " bytes", bytes);
    }
    free(workspace.memory);
    workspace.memory = memory;
    workspace.bytes = bytes;
    return NULL;
}

// Reports.

// That of one range of the grid.
typedef struct range_reporter {
    tg_cpu_reporter base;
    const tg_report_site *sites;
    tg_waiter *waiter; // Or NULL.
    tg_status failure;
} range_reporter;

static void report(tg_cpu_reporter *base, int64_t number, const tg_scalar *values) {
    range_reporter *reporter = (range_reporter *)base;
    const tg_report_site *site = &reporter->sites[number];
    if (!site->is_check) {
        tg_report_print(site, values);
    } else if (!reporter->failure) {
        reporter->failure = tg_report_failure(site, values);
    }
}

static int await(tg_cpu_reporter *base, const void *semaphore, int32_t amount) {
    range_reporter *reporter = (range_reporter *)base;
    tg_waiter *waiter = reporter->waiter;
    reporter->failure = waiter ? waiter->await(waiter, semaphore, amount) : NULL;
    return reporter->failure != NULL;
}

// Launches.

typedef struct launch {
    const tg_loaded_kernel *kernel;
    void *const *buffers;
    const int64_t *arguments;
    tg_waiter *waiter;
    // Only ranges after a failure are skipped, so the error is the same on any number of threads.
    _Atomic int64_t failed_begin;
    tg_status failure;
    pthread_mutex_t failing;
} launch;

static void record_failure(launch *running, int64_t begin, tg_status failure) {
    pthread_mutex_lock(&running->failing);
    if (begin < running->failed_begin) {
        running->failed_begin = begin;
        running->failure = tg_status_first(failure, running->failure);
    } else {
        tg_status_free(failure);
    }
    pthread_mutex_unlock(&running->failing);
}

static void run_range(void *context, int64_t begin, int64_t end) {
    launch *running = context;
    if (begin > running->failed_begin) {
        return;
    }
    const tg_loaded_kernel *kernel = running->kernel;
    range_reporter reporter = {
        {report, await}, kernel->facts.sites.items, .waiter = running->waiter};
    if (workspace.bytes < kernel->facts.workspace_bytes) {
        reporter.failure = grow_workspace(kernel->facts.workspace_bytes);
    }
    if (!reporter.failure) {
        kernel->code.entry(running->buffers, running->arguments, begin, end, workspace.memory,
                           &reporter.base);
    }
    if (reporter.failure) {
        record_failure(running, begin, reporter.failure);
    }
}

static int64_t extent_of(const tg_grid_axis *axis, const int64_t *arguments) {
    return axis->extent == TG_DYNAMIC ? arguments[axis->argument] : axis->extent;
}

int tg_runtime_threads(const tg_loaded_kernel *kernel, const int64_t *arguments, int most) {
    // What waking one more thread adds. With n threads a launch takes about cycles / n + n times
    // this, which is least where n is the root of their ratio.
    const double cycles_per_thread = 10000;
    double cycles = kernel->facts.cycles;
    TG_FOR_EACH (axis, &kernel->facts.grid) {
        cycles *= (double)tg_max(0, extent_of(axis, arguments));
    }
    return (int)fmax(1, fmin(most, sqrt(cycles / cycles_per_thread)));
}

tg_status tg_runtime_count_points(const tg_loaded_kernel *kernel, const int64_t *arguments,
                                  int64_t *out_points) {
    bool overflows = false;
    *out_points = 1;
    TG_FOR_EACH (axis, &kernel->facts.grid) {
        int64_t extent = axis->is_ordered ? 1 : extent_of(axis, arguments);
        if (extent <= 0) {
            *out_points = 0;
            return NULL;
        }
        overflows |= __builtin_mul_overflow(*out_points, extent, out_points);
    }
    return overflows ? tg_status_make(TG_INVALID_ARGUMENT, "the grid has 2^63 points or more")
                     : NULL;
}

static tg_status run_grid(const tg_loaded_kernel *kernel, void *const *buffers,
                          const int64_t *arguments, int threads, tg_waiter *waiter) {
    if (kernel->device) {
        return tg_status_make(TG_INTERNAL, "a kernel for %s was launched on the host",
                              kernel->device->id);
    }
    int64_t points = 0;
    TG_TRY(tg_runtime_count_points(kernel, arguments, &points));
    launch running = {kernel,
                      buffers,
                      arguments,
                      waiter,
                      .failed_begin = INT64_MAX,
                      .failing = PTHREAD_MUTEX_INITIALIZER};
    tg_pool_run(points, threads, run_range, &running);
    return running.failure;
}

tg_status tg_runtime_launch_uncounted(const tg_loaded_kernel *kernel, void *const *buffers,
                                      const int64_t *arguments, int threads) {
    return run_grid(kernel, buffers, arguments, threads, NULL);
}

tg_status tg_runtime_launch(const tg_loaded_kernel *kernel, void *const *buffers,
                            const int64_t *arguments, int threads) {
    tg_counter_add(TG_COUNTER_LAUNCHES, 1);
    return run_grid(kernel, buffers, arguments, threads, NULL);
}

tg_status tg_runtime_launch_waiting(const tg_loaded_kernel *kernel, void *const *buffers,
                                    const int64_t *arguments, tg_waiter *waiter) {
    tg_counter_add(TG_COUNTER_LAUNCHES, 1);
    return run_grid(kernel, buffers, arguments, 1, waiter);
}
