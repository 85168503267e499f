// What the runtime keeps of a kernel once its IR is gone.
#ifndef TG_RUNTIME_LOADED_H
#define TG_RUNTIME_LOADED_H

#include <stdatomic.h>

#include "device/cpu/entry.h"
#include "runtime/report.h"
#include "runtime/runtime.h"

typedef struct tg_launch_facts {
    TG_LIST(tg_grid_axis) grid;
    double cycles;           // Roughly, of one step.
    int64_t workspace_bytes; // For each of the host's threads, or what each group spills.
    TG_LIST(tg_report_site) sites;
    // For groups alone.
    int buffer_count;
    int argument_count;
    int group_size;
    bool has_arguments_in_memory;
} tg_launch_facts;

// The host's kernels have the first, and a device's the second.
typedef struct tg_kernel_code {
    tg_cpu_entry entry;
    tg_driver_kernel *handle;
} tg_kernel_code;

struct tg_loaded_kernel {
    atomic_bool is_loaded; // From then on nothing here changes.
    tg_device *device;     // NULL for the host.
    tg_kernel_code code;
    tg_launch_facts facts;
    tg_digest digest;
    bool has_facts;
    bool is_loading;
};

// Of the grid's parallel axes.
TG_MUST_USE tg_status tg_runtime_count_points(const tg_loaded_kernel *kernel,
                                              const int64_t *arguments, int64_t *out_points);

// `tg_runtime_launch` and `tg_runtime_enqueue`, but left out of the counters.
TG_MUST_USE tg_status tg_runtime_launch_uncounted(const tg_loaded_kernel *kernel,
                                                  void *const *buffers, const int64_t *arguments,
                                                  int threads);
TG_MUST_USE tg_status tg_runtime_enqueue_uncounted(tg_queue *queue, const tg_loaded_kernel *kernel,
                                                   void *const *buffers, const int64_t *arguments,
                                                   const char *origin);

#endif
