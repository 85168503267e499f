// How compiled CPU code is called. The emitter repeats these declarations in each source.
#ifndef TG_DEVICE_CPU_ENTRY_H
#define TG_DEVICE_CPU_ENTRY_H

#include <stdint.h>

#include "base/dtype.h"

#define TG_CPU_ENTRY_NAME "tegula_kernel"

enum {
    TG_CPU_WORKSPACE_ALIGNMENT = 64
};

typedef struct tg_cpu_reporter {
    // Called for each `print`, and for a `check` that fails. `site` counts those ops in the kernel.
    void (*report)(struct tg_cpu_reporter *reporter, int64_t site, const tg_scalar *values);
    // Called for each `await`. Gives 1 if the launch has failed.
    int (*await)(struct tg_cpu_reporter *reporter, const void *semaphore, int32_t amount);
} tg_cpu_reporter;

// Runs points `begin` to `end` of the grid's parallel axes, numbered in row-major order, each
// through all of the ordered axes. `workspace` is the calling thread's own. Gives 0, or 1 after
// reporting a failed check.
typedef int (*tg_cpu_entry)(void *const *buffers, const int64_t *arguments, int64_t begin,
                            int64_t end, void *workspace, tg_cpu_reporter *reporter);

#endif
