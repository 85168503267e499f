// The memory of one compilation, freed all at once, and the one way out of it when it fails.
//
// Compiler code makes thousands of small allocations and owns nothing else, so it does not check
// each. It runs inside `tg_arena_run`: a failed allocation, or `tg_arena_fail`, unwinds to the
// innermost run, which returns the status. Hence the rule for every function that takes an arena,
// or an object that lives in one: call it only inside a run, and hold no lock, file or heap block
// across the call.
#ifndef TG_BASE_ARENA_H
#define TG_BASE_ARENA_H

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

// All zeros is an empty arena. One thread uses it at a time.
typedef struct tg_arena {
    struct tg_arena_block *blocks;
    char *next;
    size_t left;
    struct tg_arena_run *run;
} tg_arena;

void tg_arena_release(tg_arena *arena);

// Frees what was allocated since `earlier` was copied from the arena.
void tg_arena_rewind(tg_arena *arena, tg_arena earlier);

// Calls `work`. Runs nest, and what was allocated before a failure stays valid.
TG_MUST_USE tg_status tg_arena_run(tg_arena *arena, void (*work)(void *context), void *context);

_Noreturn TG_PRINTF(3) void tg_arena_fail(tg_arena *arena, tg_code code, const char *format, ...);

// Ends the run with `status`, unless it is success.
void tg_arena_check(tg_arena *arena, tg_status status);

// Zeroed, and aligned to 16 bytes.
__attribute__((returns_nonnull)) void *tg_arena_allocate(tg_arena *arena, int64_t count,
                                                         size_t size);
__attribute__((returns_nonnull)) void *tg_arena_copy(tg_arena *arena, const void *data,
                                                     int64_t count, size_t size);
TG_PRINTF(2) char *tg_arena_format(tg_arena *arena, const char *format, ...);
char *tg_arena_format_v(tg_arena *arena, const char *format, va_list arguments);

#define TG_NEW(arena, type, count) ((type *)tg_arena_allocate(arena, count, sizeof(type)))

#endif
