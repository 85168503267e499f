// Zig's clang, which `tegula[cc]` installs: where it is, and what it must be told.
#ifndef TG_DEVICE_CPU_ZIG_H
#define TG_DEVICE_CPU_ZIG_H

#include <limits.h>
#include <stdbool.h>

// Looks for the package `ziglang` beside the one that holds this library.
bool tg_zig_find(char out_program[PATH_MAX]);

// By its name or path.
bool tg_zig_is(const char *program);

// These come before all other arguments. The list ends with NULL.
const char *const *tg_zig_arguments(void);

// Stands in for "-lm".
const char *tg_zig_math_library(void);

#endif
