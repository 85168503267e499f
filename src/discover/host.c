// Describes the host from a probe's answers.
#include "discover/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/lock.h"
#include "discover/cgroup.h"

enum {
    MAX_CACHES = 16
};

// The bits that each set needs. Those of XCR0 say that the system saves its registers.
static const struct {
    tg_host_feature feature;
    uint32_t cpuid_1_ecx;
    uint32_t cpuid_7_ebx;
    uint64_t xcr0;
} x86_features[] = {
    {TG_HOST_SSE2, 0, 0, 0},
    // FMA, AVX and F16C; AVX2; XMM and YMM.
    {TG_HOST_AVX2, 1U << 12 | 1U << 28 | 1U << 29, 1U << 5, 0x06},
    // Also F, DQ, BW and VL; also masks and ZMM.
    {TG_HOST_AVX512, 1U << 12 | 1U << 28 | 1U << 29,
     1U << 5 | 1U << 16 | 1U << 17 | 1U << 30 | 1U << 31, 0xe6},
};

const char *const tg_host_feature_names[] = {"sse2", "avx2", "avx512", "neon", NULL};

static bool has_all(uint64_t bits, uint64_t wanted) {
    return (bits & wanted) == wanted;
}

static unsigned find_features(const tg_probe *probe) {
    if (probe->architecture != TG_ARCHITECTURE_X86_64) {
        return probe->architecture == TG_ARCHITECTURE_ARM64 ? TG_HOST_NEON : 0;
    }
    unsigned features = 0;
    for (int i = 0; i < TG_COUNT_OF(x86_features); i++) {
        if (has_all(probe->cpuid_1_ecx, x86_features[i].cpuid_1_ecx) &&
            has_all(probe->cpuid_7_ebx, x86_features[i].cpuid_7_ebx) &&
            has_all(probe->xcr0, x86_features[i].xcr0)) {
            features |= x86_features[i].feature;
        }
    }
    return features;
}

// Linux gives sizes in KiB, as "32K" or "1024 kB".
static int64_t parse_kibibytes(const char *text) {
    int64_t count = strtoll(text, NULL, 10);
    return count > 0 && count < INT64_MAX / 1024 ? count * 1024 : 0;
}

static void find_name(tg_arena *arena, const tg_probe *probe, tg_host *host) {
    const char *name =
        tg_probe_field(arena, tg_probe_read_start(arena, probe, "/proc/cpuinfo"), "model name");
    snprintf(host->name, sizeof host->name, "%s", name[0] ? name : "CPU");
}

static void find_caches(tg_arena *arena, const tg_probe *probe, tg_host *host) {
    const char *cpu = tg_arena_format(arena, "/sys/devices/system/cpu/cpu%d", probe->first_cpu);
    const char *siblings = tg_probe_read(arena, probe, "%s/topology/thread_siblings_list", cpu);
    for (int index = 0; index < MAX_CACHES; index++) {
        const char *cache = tg_arena_format(arena, "%s/cache/index%d", cpu, index);
        int64_t bytes = parse_kibibytes(tg_probe_read(arena, probe, "%s/size", cache));
        if (!bytes || strcmp(tg_probe_read(arena, probe, "%s/type", cache), "Instruction") == 0) {
            continue;
        }
        long level = strtol(tg_probe_read(arena, probe, "%s/level", cache), NULL, 10);
        const char *sharers = tg_probe_read(arena, probe, "%s/shared_cpu_list", cache);
        // A virtual machine with one core seems to have the socket's third level to itself.
        if (level == 1) {
            host->near_cache_bytes = bytes;
        } else if (level == 2 && strcmp(sharers, siblings) == 0) {
            host->core_cache_bytes = bytes;
        } else {
            host->shared_cache_bytes = bytes;
        }
    }
}

static void find_limits(tg_arena *arena, const tg_probe *probe, tg_host *host) {
    tg_cgroup_limits limits = tg_cgroup_read_limits(arena, probe);
    host->cpu_quota = limits.cpus == INT64_MAX ? 0 : limits.cpus;
    host->cpus = (int)tg_max(1, tg_min(probe->allowed_cpus, limits.cpus));
    const char *memory = tg_probe_read_start(arena, probe, "/proc/meminfo");
    host->memory_bytes =
        tg_min(parse_kibibytes(tg_probe_field(arena, memory, "MemTotal")), limits.memory_bytes);
}

typedef struct discovery {
    tg_arena arena;
    const tg_probe *probe;
    tg_host *host;
} discovery;

static void discover(void *context) {
    discovery *state = context;
    *state->host = (tg_host){.features = find_features(state->probe)};
    find_name(&state->arena, state->probe, state->host);
    find_caches(&state->arena, state->probe, state->host);
    find_limits(&state->arena, state->probe, state->host);
}

tg_status tg_host_discover(const tg_probe *probe, tg_host *out_host) {
    discovery state = {.probe = probe, .host = out_host};
    tg_status status = tg_arena_run(&state.arena, discover, &state);
    tg_arena_release(&state.arena);
    return status;
}

tg_status tg_host_get(const tg_host **out_host) {
    static tg_lock lock;
    static tg_host host;
    static bool is_known;

    tg_status status = NULL;
    tg_lock_acquire(&lock);
    if (!is_known) {
        tg_probe probe = tg_probe_this_machine();
        status = tg_host_discover(&probe, &host);
        is_known = !status;
    }
    tg_lock_release(&lock);
    *out_host = &host;
    return status;
}
