// Tegula's parsers, as libFuzzer and the seeded tests drive them.
#ifndef TG_TESTS_FUZZ_PARSERS_H
#define TG_TESTS_FUZZ_PARSERS_H

#include "tensorflow/wire.h"

typedef TG_LIST(tg_bytes) fuzz_seeds;

typedef struct fuzz_parser {
    const char *name;
    // Good inputs, from the test's stream of numbers.
    fuzz_seeds (*draw_seeds)(tg_arena *arena);
    // Gives whether the input was accepted. A refusal may also fail the run, and a broken promise
    // fails it with TG_INTERNAL.
    bool (*read)(tg_arena *arena, tg_bytes input);
} fuzz_parser;

extern const fuzz_parser fuzz_tile, fuzz_protobuf, fuzz_json, fuzz_visibility;

// Reads in an arena of its own. Gives the failure of that run.
TG_MUST_USE tg_status fuzz_read(const fuzz_parser *parser, tg_bytes input, bool *out_is_accepted);

// Fails the run with TG_INTERNAL.
#define FUZZ_PROMISE(arena, condition)                                                             \
    ((condition) ? (void)0                                                                         \
                 : tg_arena_fail(arena, TG_INTERNAL, "%s:%d: %s", __FILE__, __LINE__, #condition))

// Calls `work`, for which any failure but for want of memory is a broken promise.
void fuzz_must_pass(tg_arena *arena, void (*work)(void *context), void *context);

fuzz_seeds fuzz_seeds_of(tg_arena *arena, const char *const *texts, int count);

#endif
