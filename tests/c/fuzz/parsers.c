#include "fuzz/parsers.h"

#include <string.h>

typedef struct reading {
    tg_arena arena;
    const fuzz_parser *parser;
    tg_bytes input;
    bool is_accepted;
} reading;

// The copy has nothing after it, so the sanitizers see a read beyond its end.
static void read_copy(void *context) {
    reading *r = context;
    const char *copy = tg_arena_copy(&r->arena, r->input.data, (int64_t)r->input.size, 1);
    r->is_accepted = r->parser->read(&r->arena, (tg_bytes){copy, r->input.size});
}

tg_status fuzz_read(const fuzz_parser *parser, tg_bytes input, bool *out_is_accepted) {
    reading r = {.parser = parser, .input = input};
    tg_status status = tg_arena_run(&r.arena, read_copy, &r);
    tg_arena_release(&r.arena);
    *out_is_accepted = r.is_accepted;
    return status;
}

void fuzz_must_pass(tg_arena *arena, void (*work)(void *context), void *context) {
    tg_status status = tg_arena_run(arena, work, context);
    if (status && tg_status_code(status) != TG_RESOURCE_EXHAUSTED) {
        tg_status cause = status;
        status = tg_status_make(TG_INTERNAL, "%s", tg_status_message(cause));
        tg_status_free(cause);
    }
    tg_arena_check(arena, status);
}

fuzz_seeds fuzz_seeds_of(tg_arena *arena, const char *const *texts, int count) {
    fuzz_seeds seeds = {0};
    for (int i = 0; i < count; i++) {
        TG_PUSH(arena, &seeds, (tg_bytes){texts[i], strlen(texts[i])});
    }
    return seeds;
}
