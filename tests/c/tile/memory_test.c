// Refs and accesses against results worked out from ir.h, which grounds the interpreter too.
#include "support/kernel_case.h"
#include "test.h"
#include "tile/interpreter.h"

// The input holds 0 to 11. The argument is 1.
static const char prelude[] = "arguments 1\nreads i32\nwrites i32\n{\n"
                              "%-1 = constant -1 : i64\n"
                              "%0 = constant 0 : i64\n"
                              "%1 = argument 0 : i64\n"
                              "%2 = constant 2 : i64\n"
                              "%6 = constant 6 : i64\n"
                              "%huge = constant 9223372036854775807 : i64\n"
                              "%no = constant -9 : i32\n"
                              "%in = buffer 0 : ref i32[3, 4]\n"
                              "%out = buffer 1 : ref i32[6]\n";

static test_kernel_case make_case(tg_arena *arena, const char *text) {
    test_note("%s", text);
    test_kernel_case c = {
        .kernel = test_parse_kernel(arena, tg_arena_format(arena, "%s%s\n}", prelude, text))};
    TG_PUSH(arena, &c.arguments, 1);
    int32_t *input = (int32_t *)test_case_add_buffer(arena, &c, TG_I32, 12)->contents;
    for (int i = 0; i < 12; i++) {
        input[i] = i;
    }
    test_case_add_buffer(arena, &c, TG_I32, 6);
    return c;
}

#define SHOWN " : i32[6]\nstore %out, %0, %r"
#define NOTHING {-9, -9, -9, -9, -9, -9}

TEST(ranges_and_views_are_as_stated) {
    static const struct {
        const char *text;
        int32_t output[6];
    } cases[] = {
        {"%r = load %in, %1, %-1, %no axes=[-1, 0]" SHOWN, {-9, 4, 5, 6, 7, -9}},
        {"%r = load %in, %0, %1, %no axes=[0, 0]" SHOWN, {1, 6, 11, -9, -9, -9}},
        {"%r = load %in, %0, %huge, %no axes=[-1, 0]" SHOWN, NOTHING},
        {"%v = view_slice %in, %2, %1 steps=[1, 2] drop=[0] : ref i32[6]\n%r = load %v, %0, "
         "%no" SHOWN,
         {9, 11, -9, -9, -9, -9}},
        {"%v = view_slice %in, %0, %0, %2 drop=[1] : ref i32[?]\n%r = load %v, %0, %no" SHOWN,
         {0, 4, -9, -9, -9, -9}},
        {"%v = view_slice %in, %1, %-1 drop=[0] : ref i32[6]\n%r = load %v, %0, %no" SHOWN,
         NOTHING},
        {"%v = view_slice %in, %-1, %0 drop=[0] : ref i32[6]\n%r = load %v, %0, %no" SHOWN,
         NOTHING},
        {"%far = sub %huge, %1 : i64\n%v = view_slice %in, %0, %far drop=[0] : ref i32[6]\n"
         "%r = load %v, %6, %no" SHOWN,
         NOTHING},
        {"%v = view_slice %in, %1, %0 : ref i32[2, 4]\n%w = view_as %v : ref i32[8]\n"
         "%r = load %w, %1, %no" SHOWN,
         {5, 6, 7, 8, 9, 10}},
        {"%v = view_slice %in, %2, %0 : ref i32[2, 4]\n%w = view_as %v : ref i32[8]\n"
         "%r = load %w, %0, %no" SHOWN,
         NOTHING},
        {"%v = view_strided %in, %6, %6, %-1 : ref i32[?]\n%r = load %v, %1, %no" SHOWN,
         {5, 4, 3, 2, 1, -9}},
        {"%all = broadcast %no : i32[6]\nstore %out, %0, %all\n"
         "%v = view_slice %in, %0, %2 drop=[0] : ref i32[4]\n%w = view_slice %out, %1 : ref "
         "i32[4]\n"
         "copy %v, %w",
         {-9, 2, 3, 0, 0, -9}},
        {"%x = iota 0 : i32[4]\n%old = atomic add %out, %0, %x axes=[-1] : i32[4]\n"
         "store %out, %2, %old",
         {6, 0, 0, 0, 1, 3}},
    };

    tg_target target = test_chosen_targets(arena).items[0];
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        test_kernel_case c = make_case(arena, cases[i].text);
        test_outcome outcome = test_case_interpret(arena, &c, c.kernel);
        for (int j = 0; j < 6; j++) {
            CHECK_EQUAL(((const int32_t *)outcome.blocks[1])[j], cases[i].output[j]);
        }
        test_case_check(arena, &c, &target, true);
    }
}

TEST(a_wait_that_could_never_end_is_a_fault) {
    test_kernel_case c =
        make_case(arena, "%s = view_slice %out, %0 drop=[0] : ref i32\n"
                         "%two = constant 2 : i32\n%three = constant 3 : i32\n"
                         "signal %s, %three\nwait %s, %two\nwait %s, %two @ \"k.py\":9");
    CHECK_STRING(test_case_interpret(arena, &c, c.kernel).failure,
                 "k.py:9: waiting for 2 from a semaphore that holds 1");
    test_case_check(arena, &c, test_chosen_targets(arena).items, true);
}

TEST(the_interpreter_finds_broken_promises) {
    static const char *const cases[][2] = {
        {"%r = load %in, %0, %0, %no axes=[-1, 0] trusted=[1]" SHOWN, "a trusted position"},
        {"%v = view_strided %in, %2, %6, %2 : ref i32[?]\n%r = load %v, %0, %no" SHOWN,
         "outside its buffer"},
        {"%v = buffer 1 : ref i32[7]\nstore %v, %6, %no axes=[-1]", "outside its buffer"},
        {"%f = constant 128 : f32\n%r = cast %f : i8", "a cast is out of range"},
    };
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        test_kernel_case c = make_case(arena, cases[i][0]);
        void *buffers[] = {c.blocks.items[0].contents, c.blocks.items[1].contents};
        tg_interpreter_launch launch = {buffers, (int64_t[]){48, 24}, c.arguments.items,
                                        .is_lowered = true};
        CHECK_FAILS(tg_tile_interpret(arena, c.kernel, &launch, NULL), TG_FAILED_PRECONDITION,
                    cases[i][1]);
    }
}
