// A short and repeatable run of what `make fuzz` does: each parser reads its seeds, and then
// damaged copies of them.
#include "fuzz/parsers.h"
#include "test.h"

static tg_bytes draw_seed(const fuzz_seeds *seeds) {
    return seeds->items[test_random_between(0, seeds->count - 1)];
}

// Puts a byte, a piece of another seed or nothing in the place of a few bytes. Most changes keep
// the length, since in a binary message any other spoils all that follows.
static tg_bytes damage(tg_arena *arena, tg_bytes input, tg_bytes other) {
    int64_t size = (int64_t)input.size;
    int64_t start = test_random_between(0, size - 1);
    int64_t cut =
        test_random() % 2 ? 1 : test_random_between(1, size - start < 8 ? size - start : 8);
    int64_t from = test_random_between(0, (int64_t)other.size - 1);
    int64_t added = test_random() % 4 ? cut : test_random_between(0, 24);
    added = added < (int64_t)other.size - from ? added : (int64_t)other.size - from;

    tg_text text = {0};
    tg_text_append(arena, &text, input.data, start);
    if (cut == 1 && test_random() % 2) {
        char flipped = (char)(input.data[start] ^ 1 << test_random() % 8);
        tg_text_append(arena, &text, &flipped, 1);
    } else {
        tg_text_append(arena, &text, other.data + from, added);
    }
    tg_text_append(arena, &text, input.data + start + cut, size - start - cut);
    return tg_bytes_of_text(&text);
}

static bool is_accepted(const fuzz_parser *parser, tg_bytes input) {
    bool accepted = false;
    tg_status status = fuzz_read(parser, input, &accepted);
    CHECK_THAT(tg_status_code(status) != TG_INTERNAL, "%s", tg_status_message(status));
    tg_status_free(status);
    return accepted;
}

typedef struct damage_round {
    tg_arena arena;
    const fuzz_parser *parser;
    const fuzz_seeds *seeds;
    int accepted;
} damage_round;

static void read_damaged(void *context) {
    damage_round *work = context;
    tg_bytes input = draw_seed(work->seeds);
    for (int64_t left = test_random_between(1, 2); left > 0 && input.size > 0; left--) {
        input = damage(&work->arena, input, draw_seed(work->seeds));
    }
    work->accepted += is_accepted(work->parser, input);
}

// Gives how many of the seeds were accepted.
static int fuzz(tg_arena *arena, const fuzz_parser *parser, int rounds) {
    fuzz_seeds seeds = parser->draw_seeds(arena);
    int good_seeds = 0;
    TG_FOR_EACH (seed, &seeds) {
        test_note("seed %d", (int)(seed - seeds.items));
        good_seeds += is_accepted(parser, *seed);
    }
    rounds *= test_is_full() ? 20 : 1;
    damage_round work = {.parser = parser, .seeds = &seeds};
    for (int i = 0; i < rounds; i++) {
        test_note("round %d", i);
        CHECK_OK(tg_arena_run(&work.arena, read_damaged, &work));
        tg_arena_release(&work.arena);
    }
    CHECK(work.accepted > 0 && work.accepted < rounds);
    return good_seeds;
}

TEST(tile_text) {
    CHECK(fuzz(arena, &fuzz_tile, 500) > 20);
}

TEST(protobuf) {
    CHECK(fuzz(arena, &fuzz_protobuf, 10000) > 150);
}

TEST(json) {
    CHECK_EQUAL(fuzz(arena, &fuzz_json, 10000), 4);
}

TEST(visibility_lists) {
    CHECK(fuzz(arena, &fuzz_visibility, 5000) > 50);
}
