// Statuses, the arena and what lives in it, and digests.
#include <string.h>

#include "base/hash.h"
#include "base/list.h"
#include "base/map.h"
#include "test.h"

TEST(statuses_carry_code_and_context) {
    CHECK_OK(tg_status_annotate(NULL, "unused"));
    CHECK_FAILS(tg_status_annotate(tg_status_make(TG_NOT_FOUND, "no %s", "key"), "step %d", 3),
                TG_NOT_FOUND, "step 3: no key");
    CHECK_FAILS(tg_status_annotate(tg_status_out_of_memory(), "here"), TG_RESOURCE_EXHAUSTED,
                "here: out of memory");
    CHECK_FAILS(
        tg_status_first(tg_status_make(TG_INTERNAL, "a"), tg_status_make(TG_NOT_FOUND, "b")),
        TG_INTERNAL, "a");
    CHECK_FAILS(tg_status_first(NULL, tg_status_make(TG_NOT_FOUND, "b")), TG_NOT_FOUND, "b");
}

TEST(allocations_are_zeroed_aligned_and_apart) {
    for (int i = 0; i < 500; i++) {
        int64_t bytes = test_random_between(0, i % 10 ? 100 : 50000);
        char *memory = TG_NEW(arena, char, bytes);
        CHECK_EQUAL((uintptr_t)memory % 16, 0);
        CHECK(!memchr(memory, 1, (size_t)bytes));
        memset(memory, 1, (size_t)bytes);
    }
}

static void fail_on_purpose(void *arena) {
    tg_arena_fail(arena, TG_UNIMPLEMENTED, "inner %d", 1);
}

static void pass_failure_on(void *arena) {
    tg_arena_check(arena, NULL);
    tg_arena_check(arena, tg_status_annotate(tg_arena_run(arena, fail_on_purpose, arena), "outer"));
    FAIL("the run went on");
}

TEST(a_rewind_keeps_what_came_before_and_gives_zeros_again) {
    const char *kept = tg_arena_format(arena, "kept");
    tg_arena before = *arena;
    for (int round = 0; round < 3; round++) {
        for (int size = 1; size < 100000; size *= 3) {
            char *bytes = TG_NEW(arena, char, size);
            CHECK(bytes[0] == 0 && bytes[size - 1] == 0);
            memset(bytes, 1, (size_t)size);
        }
        tg_arena_rewind(arena, before);
        CHECK(arena->blocks == before.blocks);
    }
    CHECK(strcmp(kept, "kept") == 0);
}

TEST(a_failure_ends_only_the_innermost_run) {
    const char *kept = tg_arena_format(arena, "kept");
    CHECK_FAILS(tg_arena_run(arena, pass_failure_on, arena), TG_UNIMPLEMENTED, "outer: inner 1");
    CHECK_STRING(kept, "kept");
}

static void allocate_too_much(void *arena) {
    TG_NEW(arena, int64_t, INT64_MAX / 2);
}

static void allocate_less_than_nothing(void *arena) {
    TG_NEW(arena, char, -1);
}

TEST(impossible_sizes_are_failures) {
    CHECK_FAILS(tg_arena_run(arena, allocate_too_much, arena), TG_RESOURCE_EXHAUSTED, "memory");
    CHECK_FAILS(tg_arena_run(arena, allocate_less_than_nothing, arena), TG_RESOURCE_EXHAUSTED,
                "memory");
}

TEST(lists_keep_their_items_as_they_grow) {
    TG_LIST(int) list = {0};
    for (int i = 0; i < 1000; i++) {
        TG_PUSH(arena, &list, i);
    }
    int next = 0;
    TG_FOR_EACH (item, &list) {
        CHECK_EQUAL(*item, next++);
    }
    CHECK_EQUAL(next, 1000);
}

TEST(text_of_any_length_is_whole) {
    tg_text text = {0};
    CHECK_STRING(tg_text_string(&text), "");
    size_t length = 0;
    for (int width = 1; width < 300; width++) {
        tg_text_format(arena, &text, "%*d", width, 7);
        length += (size_t)width;
        CHECK_EQUAL(strlen(text.items), length);
        CHECK_EQUAL(text.items[length - 1], '7');
    }
}

TEST(maps_copy_keys_and_replace_values) {
    tg_map map = {0};
    char values[1000];
    CHECK(!tg_map_get(&map, "", 0));
    for (int key = 0; key < 1000; key++) {
        tg_map_put(arena, &map, &key, sizeof key, values);
        tg_map_put(arena, &map, &key, sizeof key, &values[key]);
    }
    tg_map_put(arena, &map, "", 0, &map);
    for (int key = 0; key < 2000; key++) {
        CHECK(tg_map_get(&map, &key, sizeof key) == (key < 1000 ? &values[key] : NULL));
    }
    CHECK(tg_map_get(&map, "", 0) == &map);
    CHECK_EQUAL(map.count, 1001);
}

static tg_digest digest_in_two(const char *bytes, size_t cut, size_t size) {
    tg_digest digest = {0};
    tg_hash_bytes(&digest, bytes, cut);
    tg_hash_bytes(&digest, bytes + cut, size - cut);
    return digest;
}

TEST(every_bit_and_cut_changes_both_halves_of_a_digest) {
    char bytes[21] = {0};
    tg_digest plain = digest_in_two(bytes, 0, sizeof bytes);
    for (size_t i = 0; i < 8 * sizeof bytes; i++) {
        tg_digest cut = digest_in_two(bytes, 1 + i / 8, sizeof bytes);
        bytes[i / 8] = (char)(1 << i % 8);
        tg_digest flipped = digest_in_two(bytes, 0, sizeof bytes);
        bytes[i / 8] = 0;
        CHECK(cut.low != plain.low && cut.high != plain.high);
        CHECK(flipped.low != plain.low && flipped.high != plain.high);
    }
}
