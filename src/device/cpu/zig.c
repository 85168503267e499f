#include "device/cpu/zig.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if defined(__aarch64__)
#define ARCHITECTURE "aarch64"
#else
#define ARCHITECTURE "x86_64"
#endif

// Left alone, Zig uses every instruction of this very processor, and spends long on building its
// own C library.
static const char *const arguments[] = {"cc",        "-target", (ARCHITECTURE "-linux-none"),
                                        "-nostdlib", "-g0",     "-fomit-frame-pointer",
                                        NULL};

static const char *file_of(const void *address) {
    Dl_info library;
    return dladdr(address, &library) ? library.dli_fname : "";
}

bool tg_zig_find(char out_program[PATH_MAX]) {
    const char *own = file_of((const void *)arguments);
    const char *slash = strrchr(own, '/');
    return slash &&
           snprintf(out_program, PATH_MAX, "%.*s/../ziglang/zig", (int)(slash - own), own) <
               PATH_MAX &&
           access(out_program, F_OK) == 0;
}

bool tg_zig_is(const char *program) {
    const char *slash = strrchr(program, '/');
    const char *name = slash ? slash + 1 : program;
    return strcmp(name, "zig") == 0 || strcmp(name, "python-zig") == 0;
}

const char *const *tg_zig_arguments(void) {
    return arguments;
}

// An image with no compiler has no libm.so to link to, but this process has loaded the real one.
const char *tg_zig_math_library(void) {
    return file_of((const void *)erfc);
}
