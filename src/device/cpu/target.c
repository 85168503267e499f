// The table of instruction sets, and the choice of one for a host.
#include "device/cpu/target.h"

#include <strings.h>

#include "base/integer.h"

// For hosts that do not tell: small enough for any 64-bit processor in use.
enum {
    USUAL_NEAR_CACHE_BYTES = 32 * 1024,
    USUAL_CORE_CACHE_BYTES = 256 * 1024,
};

// The code of a named target is cut for so many. It runs on as many as there are.
enum {
    ASSUMED_THREADS = 8
};

// Of those that a host has, the last is the best.
static const struct {
    const char *name;
    unsigned features;
    int vector_bytes;
    int vector_registers;
    int core_cache_kibibytes; // Of the servers that have this set and no better.
    const char *flags[6];
} isas[] = {
    [TG_ISA_GENERIC] = {NULL, 0, 16, 16, 256, {NULL}},
    [TG_ISA_SSE2] = {"sse2", TG_HOST_SSE2, 16, 16, 256, {"-msse2"}},
    // The default tuning of gcc before 11 splits every unaligned vector load in two.
    [TG_ISA_AVX2] = {"avx2", TG_HOST_AVX2, 32, 16, 512, {"-mavx2", "-mfma", "-mtune=haswell"}},
    [TG_ISA_AVX512] = {"avx512",
                       TG_HOST_AVX512,
                       64,
                       32,
                       1024,
                       {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"}},
    [TG_ISA_NEON] = {"neon", TG_HOST_NEON, 16, 32, 1024, {NULL}},
};

bool tg_cpu_supports(const tg_host *host, tg_isa isa) {
    return (host->features & isas[isa].features) == isas[isa].features;
}

const char *const *tg_cpu_isa_flags(tg_isa isa) {
    return isas[isa].flags;
}

void tg_cpu_set_isa(tg_target *target, tg_isa isa) {
    target->isa = isa;
    target->vector_bytes = isas[isa].vector_bytes;
    target->vector_registers = isas[isa].vector_registers;
    target->converts_f16 = isa == TG_ISA_AVX2 || isa == TG_ISA_AVX512;
}

// Tegula's own variable is taken at its word. OpenMP's can only lower the count.
static int count_threads(const tg_host *host, const tg_settings *settings) {
    if (settings->threads) {
        return settings->threads;
    }
    int limit = settings->openmp_threads ? settings->openmp_threads : TG_MAX_THREADS;
    return (int)tg_min(host->cpus, limit);
}

tg_target tg_cpu_target(const tg_host *host, const tg_settings *settings) {
    tg_target target = {
        .near_cache_bytes =
            host->near_cache_bytes ? host->near_cache_bytes : USUAL_NEAR_CACHE_BYTES,
        .core_cache_bytes =
            host->core_cache_bytes ? host->core_cache_bytes : USUAL_CORE_CACHE_BYTES,
        .threads = count_threads(host, settings),
    };
    for (int isa = 0; isa < TG_COUNT_OF(isas); isa++) {
        if (tg_cpu_supports(host, isa)) {
            tg_cpu_set_isa(&target, isa);
        }
    }
    return target;
}

tg_status tg_cpu_name_target(const tg_host *host, const char *name, tg_target *target) {
    for (int isa = 0; isa < TG_COUNT_OF(isas); isa++) {
        if (!isas[isa].name || strcasecmp(isas[isa].name, name) != 0) {
            continue;
        }
        if (!tg_cpu_supports(host, isa)) {
            return tg_status_make(TG_FAILED_PRECONDITION,
                                  "TEGULA_TARGET names %s, which this processor (%s) lacks; name "
                                  "an instruction set that it has, or unset the variable",
                                  isas[isa].name, host->name);
        }
        tg_cpu_set_isa(target, isa);
        target->near_cache_bytes = USUAL_NEAR_CACHE_BYTES;
        target->core_cache_bytes = (int64_t)isas[isa].core_cache_kibibytes * 1024;
        target->assumed_threads = ASSUMED_THREADS;
        return NULL;
    }
    return tg_status_make(TG_INVALID_ARGUMENT,
                          "TEGULA_TARGET=\"%s\" is not understood; use sse2, avx2, avx512 or neon",
                          name);
}

tg_status tg_cpu_host_target(tg_target *out_target) {
    const tg_settings *settings = NULL;
    const tg_host *host = NULL;
    TG_TRY(tg_settings_get(&settings));
    TG_TRY(tg_host_get(&host));
    *out_target = tg_cpu_target(host, settings);
    return settings->target ? tg_cpu_name_target(host, settings->target, out_target) : NULL;
}
