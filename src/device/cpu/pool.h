// The process's worker threads. They start when first needed, and again after a fork.
//
// Any number of threads may call at once. A caller works on its own job and is helped by the
// workers that are free, so it never waits for another caller.
#ifndef TG_DEVICE_CPU_POOL_H
#define TG_DEVICE_CPU_POOL_H

#include <stdint.h>

typedef void (*tg_pool_work)(void *context, int64_t begin, int64_t end);

// Covers 0 to `count` with calls of `work` on at most `threads` threads, the caller's among them,
// all in the caller's floating-point mode. Returns when every call has.
void tg_pool_run(int64_t count, int threads, tg_pool_work work, void *context);

// An optional pair around a burst of jobs on up to `threads` threads. `begin` wakes workers ahead
// of the first job and keeps them alert between jobs. After the last `end` they soon sleep, and
// leave the cores to the framework.
void tg_pool_begin_burst(int threads);
void tg_pool_end_burst(void);

#endif
