// The seam between discovery and the machine, so that tests can replay recorded machines.
#ifndef TG_DISCOVER_PROBE_H
#define TG_DISCOVER_PROBE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/list.h"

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
    int64_t tool_time_limit; // In nanoseconds.
} tg_probe;

tg_probe tg_probe_this_machine(void);

// The same, but with the files under TEGULA_SYSROOT if that is set.
tg_probe tg_probe_chosen(void);

// The text of a file, without trailing white space. Empty if it is absent or cannot be read, and
// cut after 4 MiB.
TG_PRINTF(3) char *tg_probe_read(tg_arena *arena, const tg_probe *probe, const char *format, ...);

// The first KiB of a file, for listings that are slow to make in full.
char *tg_probe_read_start(tg_arena *arena, const tg_probe *probe, const char *path);

// Where a symbolic link points, or "".
TG_PRINTF(3)
char *tg_probe_read_link(tg_arena *arena, const tg_probe *probe, const char *format, ...);

typedef TG_LIST(const char *) tg_names;
typedef TG_LIST(int) tg_numbers;

// These are sorted, and empty if the folder cannot be read. The first takes a folder, and the
// second the start of a path, like "/dev/sda", and gives the numbers that complete it.
TG_PRINTF(3)
tg_names tg_probe_list(tg_arena *arena, const tg_probe *probe, const char *format, ...);
TG_PRINTF(3)
tg_numbers tg_probe_list_numbers(tg_arena *arena, const tg_probe *probe, const char *format, ...);

// 0 if the process may read and write it, ENOENT if it is absent or a folder, or else EACCES. It is
// not opened, since that could wake or claim the device.
int tg_probe_check_node(tg_arena *arena, const tg_probe *probe, const char *path);

// The rest of the line that starts with `key`, after any colon and spaces, or "".
char *tg_probe_field(tg_arena *arena, const char *listing, const char *key);

// The number that the text starts with, after any spaces. -1 if it is negative, too large or
// absent.
int tg_probe_number(const char *text);

#endif
