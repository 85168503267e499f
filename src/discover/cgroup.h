// The limits that control groups, of either version, put on this process.
#ifndef TG_DISCOVER_CGROUP_H
#define TG_DISCOVER_CGROUP_H

#include "discover/probe.h"

// The tightest from the process's own group up to the root, or INT64_MAX.
typedef struct tg_cgroup_limits {
    int64_t cpus; // The quota, rounded up.
    int64_t memory_bytes;
} tg_cgroup_limits;

tg_cgroup_limits tg_cgroup_read_limits(tg_arena *arena, const tg_probe *probe);

#endif
