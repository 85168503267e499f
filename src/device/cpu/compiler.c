#include "device/cpu/compiler.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "device/cpu/target.h"
#include "device/cpu/zig.h"
#include "trace/counters.h"
#include "trace/progress.h"

enum {
    MAX_ARGUMENTS = 40
};

static const char *const common_flags[] = {
    // What the emitter's source relies on.
    "-std=gnu11", "-O2", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno",
    // A shared object with nothing in it but the kernel.
    "-shared", "-fPIC", "-nostartfiles", "-fno-asynchronous-unwind-tables", "-fno-stack-protector",
    // No temporary assembly, and no warnings.
    "-pipe", "-w", NULL};

tg_digest tg_compiler_digest(tg_isa isa, const char *source) {
    tg_digest digest = {0};
    struct utsname system = {0};
    uname(&system);
    tg_hash_string(&digest, system.machine);
    for (const char *const *flag = common_flags; *flag; flag++) {
        tg_hash_string(&digest, *flag);
    }
    for (const char *const *flag = tg_cpu_isa_flags(isa); *flag; flag++) {
        tg_hash_string(&digest, *flag);
    }
    tg_hash_string(&digest, source);
    return digest;
}

// The paths of one compilation's files. `offset` skips the folder's part of each.
typedef struct files {
    char source[PATH_MAX + NAME_MAX];
    char object[PATH_MAX + NAME_MAX];
    char log[PATH_MAX + NAME_MAX];
    size_t offset;
} files;

static void name_files(const tg_compiler *compiler, const tg_compilation *compilation,
                       files *out_files) {
    const char *folder = compiler->folder->path;
    snprintf(out_files->source, sizeof out_files->source, "%s/%s.c", folder, compilation->name);
    snprintf(out_files->object, sizeof out_files->object, "%s/%s", folder, compilation->name);
    snprintf(out_files->log, sizeof out_files->log, "%s/%s.log", folder, compilation->name);
    out_files->offset = strlen(folder) + 1;
}

static int append(const char **arguments, int count, const char *const *more) {
    while (*more) {
        arguments[count++] = *more++;
    }
    return count;
}

typedef struct process {
    tg_compilation *compilation;
    tg_process child;
} process;

// All that a compiler writes stays in the folder, so it needs no home and leaves nothing behind.
static int spawn(const tg_compiler *compiler, const files *paths, int log, tg_process *out_child) {
    static const char *const places[] = {"TMPDIR", "ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"};
    char texts[TG_COUNT_OF(places)][PATH_MAX + NAME_MAX];
    const char *changes[TG_COUNT_OF(places) + 1] = {0};
    for (int i = 0; i < TG_COUNT_OF(places); i++) {
        snprintf(texts[i], sizeof texts[i], "%s=%s", places[i], compiler->folder->path);
        changes[i] = texts[i];
    }
    const char **environment = tg_process_change_environment(changes);
    if (!environment) {
        return ENOMEM;
    }

    bool is_zig = tg_zig_is(compiler->program);
    const char *arguments[MAX_ARGUMENTS] = {compiler->program};
    int count = is_zig ? append(arguments, 1, tg_zig_arguments()) : 1;
    count = append(arguments, count, common_flags);
    count = append(arguments, count, tg_cpu_isa_flags(compiler->isa));
    const char *library = is_zig ? tg_zig_math_library() : "-lm";
    append(arguments, count, (const char *[]){paths->source, "-o", paths->object, library, NULL});

    int error = tg_process_start(
        &(tg_command){arguments, environment, log, log, compiler->time_limit}, out_child);
    free((void *)environment);
    return error;
}

static tg_status lack_room(const tg_compiler *compiler, int error) {
    return tg_status_make(TG_FAILED_PRECONDITION,
                          "cannot write to %s: %s; make room there or set TMPDIR",
                          compiler->folder->path, strerror(error));
}

// TG_NOT_FOUND means that there is no such program.
static tg_status start(const tg_compiler *compiler, tg_compilation *compilation,
                       process *out_process) {
    int folder = compiler->folder->descriptor;
    files paths;
    name_files(compiler, compilation, &paths);
    // Another program may have had a try.
    unlinkat(folder, paths.source + paths.offset, 0);
    unlinkat(folder, compilation->name, 0);

    int log = -1;
    if (tg_file_create(folder, paths.source + paths.offset, compilation->source,
                       (int64_t)strlen(compilation->source))) {
        log = openat(folder, paths.log + paths.offset, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                     0600);
    }
    if (log < 0) {
        return lack_room(compiler, errno);
    }

    out_process->compilation = compilation;
    int error = spawn(compiler, &paths, log, &out_process->child);
    close(log);
    if (error == ENOMEM) {
        return tg_status_out_of_memory();
    }
    if (error) {
        return tg_status_make(error == ENOENT ? TG_NOT_FOUND : TG_UNAVAILABLE,
                              "cannot run the C compiler \"%s\": %s", compiler->program,
                              strerror(error));
    }
    tg_counter_add(TG_COUNTER_COMPILES, 1);
    return NULL;
}

// A linker puts the table of sections last. To load a file that was cut short would crash.
static bool is_whole_object(int folder, const char *name) {
    Elf64_Ehdr header;
    struct stat info;
    return tg_file_read_start(folder, name, &header, sizeof header) == sizeof header &&
           memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && fstatat(folder, name, &info, 0) == 0 &&
           header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize <= (uint64_t)info.st_size;
}

static tg_status judge(const tg_compiler *compiler, tg_compilation *compilation, bool has_failed) {
    int folder = compiler->folder->descriptor;
    compilation->is_done = !has_failed && is_whole_object(folder, compilation->name);
    if (compilation->is_done) {
        return NULL;
    }
    // The compiler could not even write its complaint.
    if (!tg_folder_has_room(compiler->folder->path)) {
        return lack_room(compiler, ENOSPC);
    }
    files paths;
    name_files(compiler, compilation, &paths);
    tg_quotation said = tg_process_quote(folder, paths.log + paths.offset);
    return tg_status_make(TG_UNAVAILABLE, "the C compiler \"%s\" failed (%s)", compiler->program,
                          said.text);
}

// A compiler that hangs would cost its whole time limit again for every graph.
static atomic_bool has_timed_out;

// Gives whether the process has ended, and then how it went.
static bool has_ended(const tg_compiler *compiler, const process *running, tg_status *out_status) {
    tg_process_state state = tg_process_poll(&running->child);
    if (state == TG_PROCESS_RUNNING) {
        return false;
    }
    if (state != TG_PROCESS_TIMED_OUT) {
        *out_status = judge(compiler, running->compilation, state == TG_PROCESS_FAILED);
        return true;
    }
    has_timed_out = true;
    *out_status = tg_status_make(TG_FAILED_PRECONDITION,
                                 "the C compiler \"%s\" did not finish within %g seconds; set "
                                 "TEGULA_CC to another",
                                 compiler->program, (double)compiler->time_limit / TG_SECOND);
    return true;
}

static tg_status run_program(const tg_compiler *compiler, tg_compilation *compilations, int count) {
    process running[TG_MAX_THREADS];
    int running_count = 0;
    int next = 0;
    tg_status status = NULL;
    for (;;) {
        for (; !status && next < count && running_count < compiler->processes; next++) {
            if (!compilations[next].is_done) {
                status = start(compiler, &compilations[next], &running[running_count]);
                running_count += !status;
            }
        }
        if (running_count == 0) {
            return status;
        }
        tg_clock_sleep(TG_PROCESS_POLL_INTERVAL);
        tg_progress_advance(0);
        for (int i = running_count - 1; i >= 0; i--) {
            tg_status ending = NULL;
            if (has_ended(compiler, &running[i], &ending)) {
                status = tg_status_first(status, ending);
                tg_progress_advance(running[i].compilation->is_done);
                running[i] = running[--running_count];
            }
        }
    }
}

// A program that is missing or broken gives way to the next. A lack of time or room does not.
static tg_status run_usual_programs(tg_compiler compiler, tg_compilation *compilations, int count) {
    char zig[PATH_MAX];
    const char *programs[] = {"cc", "gcc", "clang", tg_zig_find(zig) ? zig : "python-zig"};
    tg_status broken = NULL;
    for (int i = 0; i < TG_COUNT_OF(programs); i++) {
        compiler.program = programs[i];
        tg_status status = run_program(&compiler, compilations, count);
        if (tg_status_code(status) == TG_NOT_FOUND) {
            tg_status_free(status);
        } else if (tg_status_code(status) == TG_UNAVAILABLE) {
            broken = tg_status_first(broken, status);
        } else {
            tg_status_free(broken);
            return status;
        }
    }
    return broken ? broken
                  : tg_status_make(TG_NOT_FOUND, "no C compiler (cc, gcc or clang) is on PATH");
}

tg_status tg_compiler_run(const tg_compiler *compiler, tg_compilation *compilations, int count) {
    if (has_timed_out && count > 0) {
        return tg_status_make(TG_FAILED_PRECONDITION,
                              "the C compiler did not finish in time earlier, "
                              "and is not run again; set TEGULA_CC to another");
    }
    tg_status cause = compiler->program ? run_program(compiler, compilations, count)
                                        : run_usual_programs(*compiler, compilations, count);
    if (tg_status_code(cause) != TG_NOT_FOUND && tg_status_code(cause) != TG_UNAVAILABLE) {
        return cause;
    }
    tg_status status = tg_status_make(
        TG_UNAVAILABLE,
        "%s; install gcc or clang, or tegula[cc], or set TEGULA_CC to one that works",
        tg_status_message(cause));
    tg_status_free(cause);
    return status;
}
