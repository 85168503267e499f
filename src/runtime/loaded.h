// What the runtime keeps of a kernel once its IR is gone.
#ifndef TG_RUNTIME_LOADED_H
#define TG_RUNTIME_LOADED_H

#include "device/cpu/entry.h"
#include "runtime/runtime.h"

// A check or a print.
typedef struct tg_site {
    bool is_check;
    const char *message;
    tg_location location;
    TG_LIST(tg_dtype) dtypes; // Of the values that it reports.
} tg_site;

typedef struct tg_launch_facts {
    TG_LIST(tg_grid_axis) grid;
    double cycles; // Roughly, of one step.
    int64_t workspace_bytes;
    TG_LIST(tg_site) sites;
} tg_launch_facts;

struct tg_loaded_kernel {
    // NULL until the kernel has been loaded. From then on nothing here changes.
    _Atomic tg_cpu_entry entry;
    tg_launch_facts facts;
    tg_digest digest;
    bool has_facts;
    bool is_loading;
};

// `tg_runtime_launch`, but left out of the counters.
TG_MUST_USE tg_status tg_runtime_launch_uncounted(const tg_loaded_kernel *kernel,
                                                  void *const *buffers, const int64_t *arguments,
                                                  int threads);

#endif
