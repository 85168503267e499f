// The seam between discovery and the machine, so that tests can replay recorded machines.
#ifndef TG_DISCOVER_PROBE_H
#define TG_DISCOVER_PROBE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef enum tg_architecture {
    TG_ARCHITECTURE_OTHER,
    TG_ARCHITECTURE_X86_64,
    TG_ARCHITECTURE_ARM64,
} tg_architecture;

typedef struct tg_probe {
    const char *root; // Put before every path. Empty for this machine.
    tg_architecture architecture;
    // What the instructions CPUID and XGETBV answer, or 0.
    uint32_t cpuid_1_ecx;
    uint32_t cpuid_7_ebx;
    uint64_t xcr0;
    // The CPUs that the process may run on, and the number of the first.
    int allowed_cpus;
    int first_cpu;
} tg_probe;

tg_probe tg_probe_this_machine(void);

// The text of a file, without trailing white space. Empty if it is absent or cannot be read, and
// cut after 4 MiB.
TG_PRINTF(3) char *tg_probe_read(tg_arena *arena, const tg_probe *probe, const char *format, ...);

// The first KiB of a file, for listings that are slow to make in full.
char *tg_probe_read_start(tg_arena *arena, const tg_probe *probe, const char *path);

#endif
