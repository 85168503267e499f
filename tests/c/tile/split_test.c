// Oversized tiles are cut where that is safe, and nowhere else.
#include "support/kernel_case.h"
#include "test.h"
#include "tile/passes.h"

// A 32 x 32 tile of i32 is twice the cache, and a piece may take 4 of its rows.
enum {
    CACHE_BYTES = 2048,
    ELEMENTS = 40 * 32
};

static const char prelude[] = "grid ordered 2\nreads i32\nwrites i32\nreads i32 alias 1\n{\n"
                              "%0 = constant 0 : i64\n"
                              "%1 = constant 1 : i64\n"
                              "%32 = constant 32 : i64\n"
                              "%step = program_id 0 : i64\n"
                              "%zero = constant 0 : i32\n"
                              "%in = buffer 0 : ref i32[40, 32]\n"
                              "%out = buffer 1 : ref i32[40, 32]\n"
                              "%x = load %in, %0, %0, %zero : i32[32, 32]\n"
                              "%old = load %out, %0, %0, %zero : i32[32, 32]\n";

// Checks the results too, and gives the number of pieces.
static int64_t count_pieces(tg_arena *arena, const char *text, int64_t cache_bytes) {
    test_note("%s", text);
    test_kernel_case c = {
        .kernel = test_parse_kernel(arena, tg_arena_format(arena, "%s%s\n}", prelude, text))};
    for (int i = 0; i < 2; i++) {
        int32_t *contents = (int32_t *)test_case_add_buffer(arena, &c, TG_I32, ELEMENTS)->contents;
        for (int j = 0; j < ELEMENTS; j++) {
            contents[j] = (int32_t)test_random();
        }
    }
    TG_PUSH(arena, &c.buffers, (test_buffer){1, 32, ELEMENTS - 32});

    tg_target target = {.vector_bytes = 16, .core_cache_bytes = cache_bytes};
    const tg_kernel *lowered = test_case_check(arena, &c, &target, false);
    int64_t pieces = 1;
    for (int axis = 1; axis < lowered->grid.count; axis++) {
        CHECK(!lowered->grid.items[axis].is_ordered);
        pieces *= lowered->grid.items[axis].extent;
    }
    return pieces;
}

#define SCRATCH "%s = scratch : ref i32[32, 32]\n"
#define STORED "\nstore %out, %0, %0, %r"

TEST(tiles_that_fit_are_left_alone) {
    CHECK_EQUAL(count_pieces(arena, "store %out, %0, %0, %x", 4096), 1);
    CHECK_EQUAL(count_pieces(arena, "store %out, %0, %0, %x", 4095), 8);
}

TEST(independent_axes_are_cut) {
    static const char *const texts[] = {
        "%r = add %old, %x : i32[32, 32]" STORED,
        "%i = iota 0 : i32[32, 32]\n%r = add %x, %i : i32[32, 32]" STORED,
        "%r = transpose %x axes=[1, 0] : i32[32, 32]" STORED,
        "%r = reduce add %x over=[1] : i32[32]" STORED " axes=[0, -1]",
        "%r = reduce add %x over=[0] : i32[32]" STORED " axes=[-1, 0]",
        "%r = slice %x starts=[31, 0] steps=[-1, 1] : i32[32, 32]" STORED,
        "%r = for %0, %32, %1, %x (%i, %c) {\n%d = mul %c, %old : i32[32, 32]\nyield %d\n}" STORED,
        "%v = view_slice %out, %1, %step : ref i32[32, 32]\nstore %v, %0, %0, %x",
        SCRATCH "store %s, %0, %0, %x\n%r = load %s, %0, %0, %zero : i32[32, 32]" STORED,
    };
    for (int i = 0; i < TG_COUNT_OF(texts); i++) {
        CHECK_EQUAL(count_pieces(arena, texts[i], CACHE_BYTES), 8);
    }
}

TEST(the_last_piece_may_be_short) {
    const char *text = "%r = load %in, %0, %0, %zero : i32[37, 32]" STORED " trusted=[0, 1]";
    CHECK_EQUAL(count_pieces(arena, text, CACHE_BYTES), 10);
}

TEST(a_dot_is_cut_along_rows_and_columns) {
    const char *text =
        "%w = load %in, %1, %0, %zero : i32[32, 32]\n%r = dot %x, %w, %old : i32[32, 32]" STORED;
    CHECK_EQUAL(count_pieces(arena, text, CACHE_BYTES), 8 * 8);
}

TEST(one_program_of_much_work_is_cut_for_the_threads) {
    static const char text[] =
        "grid parallel %d\nreads f32\nwrites f32\n{\n"
        "%%0 = constant 0 : i64\n%%zero = constant 0 : f32\n"
        "%%in = buffer 0 : ref f32[256, 256]\n%%out = buffer 1 : ref f32[256, 256]\n"
        "%%x = load %%in, %%0, %%0, %%zero : f32[256, 256]\n"
        "%%r = %s %%x : f32[256, 256]\nstore %%out, %%0, %%0, %%r\n}";

    static const struct {
        int programs;
        const char *function;
        int axes;
    } examples[] = {{1, "tanh", 2}, {1, "neg", 1}, {8, "tanh", 1}};

    tg_target target = {.vector_bytes = 16, .core_cache_bytes = 1 << 20, .threads = 2};
    for (int i = 0; i < TG_COUNT_OF(examples); i++) {
        tg_kernel *kernel = test_parse_kernel(
            arena, tg_arena_format(arena, text, examples[i].programs, examples[i].function));
        CHECK_EQUAL(tg_tile_lower(arena, kernel, &target, true)->grid.count, examples[i].axes);
    }
}

TEST(what_cannot_be_proved_safe_is_left_alone) {
    static const char *const texts[] = {
        // Values cross between pieces.
        "%t = transpose %x axes=[1, 0] : i32[32, 32]\n%r = add %x, %t : i32[32, 32]" STORED,
        "%s = reduce add %x over=[0, 1] : i32\n%r = add %x, %s : i32[32, 32]" STORED,
        "%r = dot %x, %x, %x : i32[32, 32]" STORED,
        // Memory does.
        "%r = transpose %old axes=[1, 0] : i32[32, 32]" STORED,
        "store %out, %1, %1, %old",
        "store %out, %step, %step, %x",
        "%alias = buffer 2 : ref i32[39, 32]\n%r = load %alias, %0, %0, %zero : i32[32, 32]" STORED,
        "%v = view_strided %out, %0, %32, %32, %1, %1 : ref i32[?, ?]\nstore %v, %0, %0, %x",
        "%s = load %out, %1, %1, %zero axes=[-1, -1] : i32\n%r = add %x, %s : i32[32, 32]" STORED,
        SCRATCH "store %s, %0, %0, %x\n%y = load %s, %1, %1, %zero : i32[32, 32]\n"
                "%r = add %x, %y : i32[32, 32]" STORED,
        // Each piece would repeat an effect.
        "store %out, %0, %0, %x\nprint \"once\"",
        "%r = atomic add %out, %0, %0, %x : i32[32, 32]",
    };
    for (int i = 0; i < TG_COUNT_OF(texts); i++) {
        CHECK_EQUAL(count_pieces(arena, texts[i], CACHE_BYTES), 1);
    }
}
