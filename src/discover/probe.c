// Asks the real machine.
#include "discover/probe.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/clock.h"
#include "base/file.h"
#include "base/settings.h"

enum {
    START_BYTES = 1024,
    MAX_FILE_BYTES = 4 << 20,
    MAX_CPUS = 8192,
    TOOL_SECONDS = 5,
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
    tg_probe probe = {.root = "", .tool_time_limit = (int64_t)TOOL_SECONDS * TG_SECOND};
    ask_processor(&probe);
    ask_affinity(&probe);
    return probe;
}

tg_probe tg_probe_chosen(void) {
    tg_probe probe = tg_probe_this_machine();
    probe.root = tg_settings_sysroot();
    return probe;
}

// Declares `path`, from the function's format and the arguments after it.
#define FORMAT_PATH(arena, format)                                                                 \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    char *path = tg_arena_format_v(arena, format, arguments);                                      \
    va_end(arguments)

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
    FORMAT_PATH(arena, format);
    return read_text(arena, probe, path, MAX_FILE_BYTES);
}

char *tg_probe_read_start(tg_arena *arena, const tg_probe *probe, const char *path) {
    return read_text(arena, probe, path, START_BYTES);
}

char *tg_probe_read_link(tg_arena *arena, const tg_probe *probe, const char *format, ...) {
    FORMAT_PATH(arena, format);
    char target[PATH_MAX];
    ssize_t length =
        readlink(tg_arena_format(arena, "%s%s", probe->root, path), target, sizeof target);
    return tg_arena_format(arena, "%.*s", length < 0 ? 0 : (int)length, target);
}

typedef struct walk {
    tg_arena *arena;
    DIR *folder;
    tg_names names;
} walk;

static void read_names(void *context) {
    walk *work = context;
    for (struct dirent *entry = readdir(work->folder); entry; entry = readdir(work->folder)) {
        if (entry->d_name[0] != '.') {
            TG_PUSH(work->arena, &work->names, tg_arena_format(work->arena, "%s", entry->d_name));
        }
    }
}

// Shorter names come first, which puts numbers in order.
static int compare_names(const void *a, const void *b) {
    const char *first = *(const char *const *)a;
    const char *second = *(const char *const *)b;
    int longer = (int)strlen(first) - (int)strlen(second);
    return longer ? longer : strcmp(first, second);
}

tg_names tg_probe_list(tg_arena *arena, const tg_probe *probe, const char *format, ...) {
    FORMAT_PATH(arena, format);
    walk work = {arena, .folder = opendir(tg_arena_format(arena, "%s%s", probe->root, path))};
    if (work.folder) {
        tg_status status = tg_arena_run(arena, read_names, &work);
        closedir(work.folder);
        tg_arena_check(arena, status);
    }
    if (work.names.count > 0) {
        qsort((void *)work.names.items, (size_t)work.names.count, sizeof(char *), compare_names);
    }
    return work.names;
}

tg_numbers tg_probe_list_numbers(tg_arena *arena, const tg_probe *probe, const char *format, ...) {
    FORMAT_PATH(arena, format);
    const char *prefix = basename(path);
    size_t length = strlen(prefix);
    tg_names names = tg_probe_list(arena, probe, "%.*s", (int)(prefix - path), path);
    tg_numbers numbers = {0};
    TG_FOR_EACH (name, &names) {
        const char *digits = strncmp(*name, prefix, length) == 0 ? *name + length : "";
        if (tg_probe_number(digits) >= 0 && !digits[strspn(digits, "0123456789")]) {
            TG_PUSH(arena, &numbers, tg_probe_number(digits));
        }
    }
    return numbers;
}

int tg_probe_check_node(tg_arena *arena, const tg_probe *probe, const char *path) {
    path = tg_arena_format(arena, "%s%s", probe->root, path);
    struct stat info;
    if (stat(path, &info) != 0) {
        return errno == EACCES ? EACCES : ENOENT;
    }
    return S_ISDIR(info.st_mode) ? ENOENT : access(path, R_OK | W_OK) == 0 ? 0 : EACCES;
}

char *tg_probe_field(tg_arena *arena, const char *listing, const char *key) {
    size_t length = strlen(key);
    for (const char *line = listing; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        size_t gap = strncmp(line, key, length) == 0 ? strspn(line + length, " \t:") : 0;
        if (gap > 0) {
            line += length + gap;
            return tg_arena_format(arena, "%.*s", (int)strcspn(line, "\n"), line);
        }
    }
    return TG_NEW(arena, char, 1);
}

int tg_probe_number(const char *text) {
    char *end = NULL;
    long number = strtol(text, &end, 10);
    return end == text || number < 0 || number > INT_MAX / 2 ? -1 : (int)number;
}
