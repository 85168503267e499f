// Runs the system's C compiler on generated source, several processes at once and with no shell.
#ifndef TG_DEVICE_CPU_COMPILER_H
#define TG_DEVICE_CPU_COMPILER_H

#include "base/hash.h"
#include "device/cpu/folder.h"
#include "device/target.h"

typedef struct tg_compilation {
    const char *source;
    const char *name; // Of the shared object to make.
    bool is_done;     // Set once that is whole. What is done already is skipped.
} tg_compilation;

typedef struct tg_compiler {
    const char *program; // A name or path, or NULL to try cc, gcc, clang and Zig in turn.
    tg_isa isa;
    int processes;      // The most at once, from 1 to TG_MAX_THREADS.
    int64_t time_limit; // For each, in nanoseconds.
    const tg_temporary_folder *folder;
} tg_compiler;

// Starts the compilations in the order given, and no more after one has failed. Once one has run
// out of time, this process starts none again.
TG_MUST_USE tg_status tg_compiler_run(const tg_compiler *compiler, tg_compilation *compilations,
                                      int count);

// Stands for the source, the flags and the architecture. Which compiler ran is left out, so that
// a cache can serve where there is none.
tg_digest tg_compiler_digest(tg_isa isa, const char *source);

#endif
