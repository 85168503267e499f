// The text form reads back exactly, and bad text is refused with its place.
#include <string.h>

#include "support/random_kernel.h"
#include "test.h"
#include "tile/builder.h"
#include "tile/passes.h"
#include "tile/text.h"

typedef struct attempt {
    tg_arena *arena;
    const char *text;
    size_t size;
    const tg_kernel *kernel;
} attempt;

static void parse(void *context) {
    attempt *a = context;
    a->kernel = tg_tile_parse(a->arena, a->text, a->size);
    tg_tile_verify(a->arena, a->kernel);
}

static tg_status try_text(tg_arena *arena, const char *text) {
    return tg_arena_run(arena, parse, &(attempt){arena, text, strlen(text), NULL});
}

#define HEADER "tegula tile 1\nkernel \"k\"\n"

// Exported programs store this form, so this text must stay readable.
TEST(the_printed_form_is_stable) {
    static const char text[] = "tegula tile 1\n"
                               "kernel \"a \\\"name\\\" \\\\ \\x0a\\xc3\\xa9\"\n"
                               "arguments 1\n"
                               "grid parallel 2\n"
                               "grid ordered argument 0\n"
                               "reads f32\n"
                               "writes f32 alias 0\n"
                               "{\n"
                               "  %0 = argument 0 size : i64 @ \"k.py\":3\n"
                               "  %1 = constant 0.1 : f32 @:4\n"
                               "  %2 = constant nan_0xfff4000000000123 : f64\n"
                               "  %3 = constant 18446744073709551615 : u64\n"
                               "  %4 = buffer 1 %0 : ref f32[?, 8]\n"
                               "  %5 = view_slice %4, %0, %0 steps=[1, 2] drop=[0] : ref f32[4]\n"
                               "  %10 = for %0, %0, %0, %1 (%6, %7) {\n"
                               "    %8 = load %5, %6, %7 axes=[1] trusted=[0] : f32[2, 4]\n"
                               "    %9 = reduce max %8 over=[0, 1] : f32\n"
                               "    yield %9\n"
                               "  }\n"
                               "  %14 = while %10 (%11) {\n"
                               "    %12 = lt %11, %1 : bool\n"
                               "    if %12 {\n"
                               "      print \"{}\" %11\n"
                               "    }\n"
                               "    yield %12\n"
                               "  } do (%13) {\n"
                               "    yield %1\n"
                               "  }\n"
                               "}\n";
    const tg_kernel *kernel = tg_tile_parse(arena, text, strlen(text));
    CHECK_STRING(kernel->name, "a \"name\" \\ \n\xc3\xa9");
    CHECK_EQUAL(kernel->body.ops.items[2]->attributes.constant.integer, 0xfff4000000000123);
    CHECK_STRING(tg_tile_format(arena, kernel), text);
}

TEST(constants_keep_every_bit) {
    tg_builder *b = tg_tile_begin(arena, "constants");
    for (int i = 0; i < 4000; i++) {
        tg_dtype dtype = (tg_dtype)(i % TG_DTYPE_COUNT);
        tg_tile_constant(b, dtype, test_random_scalar(dtype));
    }
    const char *text = tg_tile_format(arena, b->kernel);
    const tg_kernel *parsed = tg_tile_parse(arena, text, strlen(text));
    for (int i = 0; i < b->kernel->body.ops.count; i++) {
        CHECK_EQUAL(parsed->body.ops.items[i]->attributes.constant.integer,
                    b->kernel->body.ops.items[i]->attributes.constant.integer);
    }
}

TEST(errors_give_line_and_column) {
    static const char *const cases[][2] = {
        {"", "line 1, column 1: expected 'tegula', found the end of the text"},
        {"tegula tile 2\n", "line 1, column 13: this text has version 2"},
        {"tegula tile 1\nkernel \"k\n", "line 2, column 8: this string is not closed"},
        {"tegula tile 1\nkernel \"a\\x00\"", "line 2, column 10: an escape is"},
        {HEADER "grid parallel argument 0\n", "line 3, column 24: expected an integer"},
        {HEADER "reads f8\n", "line 3, column 7: expected a dtype, found 'f8'"},
        {HEADER "{\n  frob\n}", "line 4, column 3: expected an op, found 'frob'"},
        {HEADER "{\n  \x01\n}", "line 4, column 3: byte 0x01 is out of place"},
        {HEADER "{\n", "line 4, column 1: expected an op, found the end of the text"},
        {HEADER "{\n}\n}", "line 5, column 1: expected the end of the text"},
        {HEADER "{\n  yield\n}", "line 4, column 3: expected '}'"},
        {HEADER "{\n  %a = neg %b : f32\n}", "line 4, column 12: %b is not defined here"},
        {HEADER "{\n  %a = constant 128 : i8\n}", "line 4, column 17: '128' is not a value of i8"},
        {HEADER "{\n  %a = constant -1 : u64\n}", "not a value of u64"},
        {HEADER "{\n  %a = constant nan_0x1 : f32\n}", "not a value of f32"},
        {HEADER "{\n  constant 1 : i8\n}", "line 4, column 3: there are 0 names for 1 values"},
        {HEADER "{\n%a = constant 1 : i8\n%a = neg %a : i8\n}", "line 5, column 1: %a is already"},
        {HEADER "{\n%a = constant 1 : i8\n%b = exp %a : i8\n}", "line 5, column 6: exp: needs"},
        {HEADER
         "{\n%a = constant true : bool\nif %a {\n%b = not %a : bool\n}\n%c = not %b : bool\n}",
         "line 8, column 10: %b is not defined here"},
        {HEADER "{\n%a = iota 0 : i8[1,1,1,1,1,1,1,1,1,1,1,1,1]\n}", "at most 12 axes"},
    };
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        CHECK_FAILS(try_text(arena, cases[i][0]), TG_INVALID_ARGUMENT, cases[i][1]);
    }
}

static const char *repeat(tg_arena *arena, const char *piece, int count) {
    tg_text text = {0};
    for (int i = 0; i < count; i++) {
        tg_text_format(arena, &text, "%s", piece);
    }
    return tg_text_string(&text);
}

static const char *nested(tg_arena *arena, int depth) {
    return tg_arena_format(arena, HEADER "{\n%%a = constant true : bool\n%s%s}",
                           repeat(arena, "if %a {\n", depth), repeat(arena, "}\n", depth));
}

static const char *views(tg_arena *arena, int depth) {
    tg_text text = {0};
    tg_text_format(arena, &text, HEADER "{\n%%0 = scratch : ref i8\n");
    for (int i = 0; i < depth; i++) {
        tg_text_format(arena, &text, "%%%d = view_as %%%d : ref i8\n", i + 1, i);
    }
    return tg_arena_format(arena, "%s}", text.items);
}

TEST(limits_are_enforced) {
    CHECK_OK(try_text(arena, nested(arena, TG_TEXT_MAX_NESTING)));
    CHECK_FAILS(try_text(arena, nested(arena, TG_TEXT_MAX_NESTING + 1)), TG_INVALID_ARGUMENT,
                "nest more than 64");
    CHECK_OK(try_text(arena, views(arena, 64)));
    CHECK_FAILS(try_text(arena, views(arena, 65)), TG_INVALID_ARGUMENT, "nest at most 64");

    const char *axes = repeat(arena, "grid ordered 1\n", TG_TEXT_MAX_GRID_AXES + 1);
    CHECK_FAILS(try_text(arena, tg_arena_format(arena, HEADER "%s", axes)), TG_INVALID_ARGUMENT,
                "at most 32 axes");
    const char *buffers = repeat(arena, "reads i8\n", TG_TEXT_MAX_PARAMETERS + 1);
    CHECK_FAILS(try_text(arena, tg_arena_format(arena, HEADER "%s", buffers)), TG_INVALID_ARGUMENT,
                "at most 4096 buffers");

    size_t size = TG_TEXT_MAX_BYTES + 1;
    attempt huge = {arena, TG_NEW(arena, char, (int64_t)size), size, NULL};
    CHECK_FAILS(tg_arena_run(arena, parse, &huge), TG_INVALID_ARGUMENT, "the limit is");
}

// The sanitizers watch the reads: the copy has no terminator.
TEST(damaged_text_is_refused_or_well_formed) {
    static const char replacements[] = "0123456789%-?,:[]{}() \n\"\\@";
    int refused = 0;
    int trials = test_is_full() ? 40000 : 1000;
    const char *text = NULL;
    for (int trial = 0; trial < trials; trial++) {
        if (trial % 100 == 0) {
            text = tg_tile_format(arena, test_random_kernel(arena, false, false).kernel);
        }
        tg_arena own = {0};
        int64_t size =
            trial % 10 ? (int64_t)strlen(text) : test_random_between(1, (int64_t)strlen(text));
        char *damaged = tg_arena_copy(arena, text, size, 1);
        damaged[test_random_between(0, size - 1)] =
            replacements[test_random_between(0, sizeof replacements - 1)];
        attempt a = {&own, damaged, (size_t)size, NULL};
        tg_status status = tg_arena_run(&own, parse, &a);
        if (status) {
            // The verifier finds nothing that the parser has let through.
            CHECK(!a.kernel);
            CHECK_FAILS(status, TG_INVALID_ARGUMENT, ", column ");
            refused++;
        }
        tg_arena_release(&own);
    }
    CHECK(refused > trials / 2 && refused < trials);
}
