// Asks the real machine.
#include "discover/probe.h"

#include <ctype.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/file.h"

enum {
    START_BYTES = 1024,
    MAX_FILE_BYTES = 4 << 20,
    MAX_CPUS = 8192,
};

static void ask_processor(tg_probe *probe) {
#if defined(__x86_64__)
    probe->architecture = TG_ARCHITECTURE_X86_64;
    uint32_t unused = 0;
    __get_cpuid(1, &unused, &unused, &probe->cpuid_1_ecx, &unused);
    __get_cpuid_count(7, 0, &unused, &probe->cpuid_7_ebx, &unused, &unused);
    if (probe->cpuid_1_ecx & bit_OSXSAVE) {
        uint32_t low = 0;
        uint32_t high = 0;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        probe->xcr0 = (uint64_t)high << 32 | low;
    }
#elif defined(__aarch64__)
    probe->architecture = TG_ARCHITECTURE_ARM64;
#else
    probe->architecture = TG_ARCHITECTURE_OTHER;
#endif
}

// Asks for the main thread's mask, since the caller may be a thread that is pinned to one core.
static void ask_affinity(tg_probe *probe) {
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(getpid(), sizeof mask, mask) != 0) {
        probe->allowed_cpus = (int)sysconf(_SC_NPROCESSORS_ONLN);
        return;
    }
    probe->allowed_cpus = CPU_COUNT_S(sizeof mask, mask);
    while (probe->first_cpu < MAX_CPUS && !CPU_ISSET_S(probe->first_cpu, sizeof mask, mask)) {
        probe->first_cpu++;
    }
}

tg_probe tg_probe_this_machine(void) {
    tg_probe probe = {.root = ""};
    ask_processor(&probe);
    ask_affinity(&probe);
    return probe;
}

static char *read_text(tg_arena *arena, const tg_probe *probe, const char *path, int64_t limit) {
    path = tg_arena_format(arena, "%s%s", probe->root, path);
    // These files do not tell their size, so a read that fills its buffer starts again.
    for (int64_t capacity = START_BYTES;; capacity *= 16) {
        char *text = TG_NEW(arena, char, capacity + 1);
        int64_t length = tg_file_read_start(AT_FDCWD, path, text, capacity);
        if (length < capacity || capacity >= limit) {
            while (length > 0 && isspace((unsigned char)text[length - 1])) {
                text[--length] = '\0';
            }
            return text;
        }
    }
}

char *tg_probe_read(tg_arena *arena, const tg_probe *probe, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *path = tg_arena_format_v(arena, format, arguments);
    va_end(arguments);
    return read_text(arena, probe, path, MAX_FILE_BYTES);
}

char *tg_probe_read_start(tg_arena *arena, const tg_probe *probe, const char *path) {
    return read_text(arena, probe, path, START_BYTES);
}
