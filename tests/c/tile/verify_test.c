// What is ill-formed is refused, with the reason, and the digest tells kernels apart.
#include <string.h>

#include "support/kernel_case.h"
#include "test.h"
#include "tile/builder.h"
#include "tile/passes.h"

typedef struct attempt {
    tg_arena *arena;
    const char *text;
    tg_kernel *kernel;
} attempt;

static void parse(void *context) {
    attempt *a = context;
    a->kernel = test_parse_kernel(a->arena, a->text);
}

static void verify(void *context) {
    const attempt *a = context;
    tg_tile_verify(a->arena, a->kernel);
}

static const char prelude[] = "arguments 1\nreads f32\nwrites f32\n{\n"
                              "%i = constant 0 : i64\n"
                              "%f = constant 0 : f32\n"
                              "%true = constant true : bool\n"
                              "%in = buffer 0 : ref f32[4, 6]\n"
                              "%out = buffer 1 : ref f32[4, 6]\n"
                              "%x = load %in, %i, %i, %f : f32[4, 6]\n"
                              "%y = load %in, %i, %i, %f : f32[6, 4]\n";

TEST(ill_typed_ops_are_refused) {
    static const char *const cases[][2] = {
        {"%r = argument 1 : i64", "a declared argument"},
        {"%r = program_id 0 : i64", "a declared grid axis"},
        {"%r = iota 0 : f32[4]", "an integer dtype"},
        {"%r = iota 1 : i32[4]", "an axis of its result"},
        {"%r = add %x, %y : f32[4, 6]", "have one shape; its operands are (f32[4, 6], f32[6, 4])"},
        {"%r = add %f, %i : f32", "operands of one dtype"},
        {"%r = add %x : f32[4, 6]", "more operands"},
        {"%r = add %x, %x : f32[6, 4]", "add: gives f32[4, 6], not f32[6, 4]"},
        {"%r = add %in, %x : f32[4, 6]", "a tile where it has a ref"},
        {"%r = exp %i : i64", "on which the function is defined"},
        {"%r = select %f, %x, %x : f32[4, 6]", "a bool condition"},
        {"%r = bitcast %f : i64", "one width"},
        {"%r = broadcast %x : f32[8, 6]", "extents that are 1"},
        {"%r = broadcast %f : f32[0]", "positive extents"},
        {"%r = broadcast %f : f32[4294967296, 4294967296]", "at most 2^48 elements"},
        {"%r = reshape %x : f32[25]", "as many elements"},
        {"%r = transpose %x axes=[0, 0] : f32[4, 4]", "a permutation"},
        {"%r = slice %x steps=[1, 2] : f32[4, 4]", "inside its operand"},
        {"%r = concatenate 0 %x, %y : f32[10, 6]", "differ only along its axis"},
        {"%r = reduce sub %x over=[0] : f32[6]", "a function that reduces"},
        {"%r = reduce add %x over=[2] : f32[4, 6]", "axes that exist"},
        {"%r = dot %x, %x, %x : f32[4, 6]", "[..., m, k]"},
        {"for %i, %f, %i (%j) {\n}", "i64 scalars"},
        {"%r = for %i, %i, %i, %x (%j, %c) {\nyield %y\n}", "the same types in and out"},
        {"for %i, %i, %i, %x (%j, %c) {\n}", "as many values"},
        {"while {\nyield %i\n} do {\n}", "yields a bool scalar"},
        {"%r = if %true {\nyield %in\n} else {\nyield %in\n}", "tiles, not refs"},
        {"if %i {\n}", "a bool scalar"},
        {"%r = buffer 2 : ref f32", "a declared buffer"},
        {"%r = buffer 0 : ref f32[?]", "more operands"},
        {"%r = scratch : ref f32[?]", "a static shape"},
        {"%r = view_slice %in, %i, %i steps=[0, 1] : ref f32[2, 2]", "steps from 1"},
        {"%r = view_slice %in, %i, %i drop=[0] : ref f32[2, 2]", "each axis that it keeps"},
        {"%r = view_as %in : ref f16[24]", "as many bytes"},
        {"%v = view_slice %in, %i, %i : ref f32[2, 3]\n%r = view_as %v : ref f32[6]",
         "a dense ref"},
        {"%r = load %in, %i, %f : f32[4]", "more operands"},
        {"%r = load %in, %i, %i, %f : f32[4]", "axes that its shape has"},
        {"%r = load %in, %i, %i, %i : f32[4, 6]", "a value of the ref's dtype"},
        {"store %out, %i, %i, %x, %x", "a bool mask"},
        {"store %in, %i, %i, %x @ \"k.py\":3",
         "k.py:3: store: writes buffer 0, which is read-only"},
        {"copy %out, %in", "read-only"},
        {"%r = atomic div %out, %i, %i, %x : f32[4, 6]", "reduces, or select"},
        {"%r = compare_swap %out, %f, %f : f32", "rank 0"},
        {"signal %out, %i", "i32 operands"},
        {"check \"\" %true, %x", "of the condition's shape"},
        {"print \"\" %x, %y", "have one shape"},
    };
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        test_note("%s", cases[i][0]);
        attempt a = {arena, tg_arena_format(arena, "%s%s\n}", prelude, cases[i][0]), NULL};
        CHECK_FAILS(tg_arena_run(arena, parse, &a), TG_INVALID_ARGUMENT, cases[i][1]);
    }
}

static void check_refused(tg_builder *b, const char *reason) {
    attempt a = {.arena = b->arena, .kernel = b->kernel};
    CHECK_FAILS(tg_arena_run(b->arena, verify, &a), TG_INVALID_ARGUMENT, reason);
}

TEST(a_value_cannot_leave_its_region) {
    tg_builder *b = tg_tile_begin(arena, "escape");
    tg_op *branch = tg_tile_begin_if(b, tg_tile_number(b, TG_BOOL, 1));
    tg_value *inner = tg_tile_index(b, 1);
    tg_tile_end(b, branch, NULL, 0);
    tg_tile_verify(arena, b->kernel);
    tg_tile_unary(b, TG_NEG, inner);
    check_refused(b, "neg: uses %1 where it is not defined");
}

TEST(a_value_cannot_come_from_another_kernel) {
    tg_builder *b = tg_tile_begin(arena, "borrower");
    tg_tile_binary(b, TG_ADD, tg_tile_index(b, 1),
                   tg_tile_index(tg_tile_begin(arena, "lender"), 1));
    check_refused(b, "not defined");
}

TEST(a_dynamic_grid_needs_its_argument) {
    tg_builder *b = tg_tile_begin(arena, "grid");
    tg_tile_declare_axis(b, (tg_grid_axis){.extent = TG_DYNAMIC});
    check_refused(b, "grid axis 0");
    tg_tile_declare_argument(b);
    tg_tile_verify(arena, b->kernel);
}

static const char digested[] = "arguments 2\ngrid parallel 3\nreads f32\nwrites f32\n{\n"
                               "%i = argument 0 size : i64 @ \"quiet.py\":1\n"
                               "%f = constant 0 : f32\n"
                               "%in = buffer 0 : ref f32[4, 6]\n"
                               "%x = load %in, %i, %i, %f axes=[0, 1] trusted=[0] : f32[4, 4]\n"
                               "%y = slice %x starts=[0, 1] steps=[1, 2] : f32[2, 2]\n"
                               "%z = add %y, %f : f32[2, 2]\n"
                               "print \"z\" %z @ \"loud.py\":7\n}";

static bool changes_digest(tg_arena *arena, const char *old, const char *new) {
    const char *at = strstr(digested, old);
    CHECK(at);
    const char *changed =
        tg_arena_format(arena, "%.*s%s%s", (int)(at - digested), digested, new, at + strlen(old));
    return !tg_hash_equal(tg_tile_digest(test_parse_kernel(arena, digested)),
                          tg_tile_digest(test_parse_kernel(arena, changed)));
}

TEST(the_digest_follows_behaviour_alone) {
    static const char *const changes[][2] = {
        {"arguments 2", "arguments 3"},
        {"parallel", "ordered"},
        {"parallel 3", "parallel 4"},
        {"reads", "writes"},
        {"writes f32", "writes i32"},
        {"writes f32", "writes f32 alias 0"},
        {"argument 0", "argument 1"},
        {" size", ""},
        {"constant 0", "constant -0"},
        {"[4, 6]", "[6, 4]"},
        {"axes=[0, 1]", "axes=[1, 0]"},
        {"trusted=[0]", "trusted=[1]"},
        {"starts=[0", "starts=[1"},
        {"steps=[1", "steps=[2"},
        {"add", "sub"},
        {"%y, %f", "%f, %y"},
        {"\"z\"", "\"y\""},
        {"loud", "louder"},
        {":7", ":8"},
    };
    for (int i = 0; i < TG_COUNT_OF(changes); i++) {
        CHECK_THAT(changes_digest(arena, changes[i][0], changes[i][1]), "%s is missed",
                   changes[i][1]);
    }
    CHECK(!changes_digest(arena, "quiet.py\":1", "silent.py\":2"));

    tg_kernel *kernel = test_parse_kernel(arena, digested);
    tg_digest digest = tg_tile_digest(kernel);
    kernel->name = "another";
    CHECK(tg_hash_equal(tg_tile_digest(kernel), digest));
}
