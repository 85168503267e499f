// The processor and memory that this process may use.
#ifndef TG_DISCOVER_HOST_H
#define TG_DISCOVER_HOST_H

#include "discover/probe.h"

// Instruction sets that the processor has and the operating system has turned on.
typedef enum tg_host_feature {
    TG_HOST_SSE2 = 1,
    TG_HOST_AVX2 = 2,   // With FMA.
    TG_HOST_AVX512 = 4, // F, BW, DQ and VL.
    TG_HOST_NEON = 8,
} tg_host_feature;

// By bit. Ends with NULL.
extern const char *const tg_host_feature_names[];

// Sizes are 0 where the machine does not tell.
typedef struct tg_host {
    char name[64];
    unsigned features;
    int64_t near_cache_bytes;   // The first-level data cache of one core.
    int64_t core_cache_bytes;   // Its second-level cache, unless other cores share that.
    int64_t shared_cache_bytes; // The last level.
    int64_t cpu_quota;          // The cgroup's, rounded up, or 0.
    int cpus;                   // At least 1, within the affinity mask and the cgroup's quota.
    int64_t memory_bytes;       // The machine's, or the cgroup's limit if that is less.
} tg_host;

TG_MUST_USE tg_status tg_host_discover(const tg_probe *probe, tg_host *out_host);

// This machine, as it was at the first call.
TG_MUST_USE tg_status tg_host_get(const tg_host **out_host);

#endif
