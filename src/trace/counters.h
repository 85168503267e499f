// The process-wide counters behind `tegula.stats()`. Any thread may use them.
#ifndef TG_TRACE_COUNTERS_H
#define TG_TRACE_COUNTERS_H

#include <stdint.h>

#define TG_COUNTERS(X)                                                                             \
    X(LAUNCHES, "launches")                     /* Kernels run. */                                 \
    X(COMPILES, "compiles")                     /* Runs of the compiler. */                        \
    X(CACHE_HITS, "cache_hits")                 /* Kernels loaded from the disk cache. */          \
    X(FALLBACKS, "fallbacks")                   /* Failures that left work to the framework. */    \
    X(CLUSTERS, "clusters")                     /* Cluster calls run. */                           \
    X(PLANS, "plans")                           /* Plans made for new extents. */                  \
    X(PRODUCT_FLOPS, "product_flops")           /* Matmul and convolution FLOPs run. */            \
    X(BYTES_TO_DEVICE, "bytes_to_device")       /* Of tensors, copied from the host. */            \
    X(BYTES_TO_HOST, "bytes_to_host")           /* Likewise, copied to it. */                      \
    X(DEVICE_LAUNCHES, "device_launches")       /* Those of `launches` not run by the host. */     \
    X(CPU_OPS, "cpu_ops")                       /* Of a device, run by the framework's CPU. */     \
    X(WEIGHT_REFRESHES, "weight_refreshes")     /* Times that weight-only work was done. */        \
    X(WEIGHT_CACHE_BYTES, "weight_cache_bytes") /* Held now, so it also goes down. */

typedef enum tg_counter {
#define X(name, text) TG_COUNTER_##name,
    TG_COUNTERS(X)
#undef X
    TG_COUNTER_COUNT
} tg_counter;

void tg_counter_add(tg_counter counter, int64_t amount);
int64_t tg_counter_read(tg_counter counter);
const char *tg_counter_name(tg_counter counter);

#endif
