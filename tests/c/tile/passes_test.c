// What the simplifying passes remove, and what they must leave.
#include "support/kernel_case.h"
#include "test.h"
#include "tile/passes.h"

static const char prelude[] = "arguments 1\nreads f32\nwrites f32\nreads f32 alias 1\n{\n"
                              "%0 = constant 0 : i64\n"
                              "%1 = constant 1 : i64\n"
                              "%n = argument 0 : i64\n"
                              "%zero = constant 0 : f32\n"
                              "%in = buffer 0 : ref f32[8]\n"
                              "%out = buffer 1 : ref f32[8]\n"
                              "%alias = buffer 2 : ref f32[8]\n"
                              "%x = load %in, %n, %zero : f32[8]\n";

// A piece of a kernel, and how many ops of one name it should lower to.
typedef struct example {
    const char *text;
    const char *name;
    int count;
} example;

static void check_examples(tg_arena *arena, const example *examples, int count) {
    tg_target target = test_host_targets(arena).items[0];
    for (const example *e = examples; e < examples + count; e++) {
        test_note("%s", e->text);
        tg_kernel *kernel =
            test_parse_kernel(arena, tg_arena_format(arena, "%s%s\n}", prelude, e->text));
        CHECK_EQUAL(test_count_ops(arena, tg_tile_lower(arena, kernel, &target, true), e->name),
                    e->count);
    }
}

#define USED "\nprint \"\" %r"

TEST(only_exact_identities_are_folded) {
    static const example examples[] = {
        {"%c = constant -0 : f32\n%r = add %c, %x : f32[8]" USED, "add", 0},
        {"%r = add %x, %zero : f32[8]" USED, "add", 1},
        {"%r = sub %x, %zero : f32[8]" USED, "sub", 0},
        {"%r = sub %zero, %x : f32[8]" USED, "sub", 1},
        {"%r = sub %x, %x : f32[8]" USED, "sub", 1},
        {"%r = mul %x, %zero : f32[8]" USED, "mul", 1},
        {"%r = eq %x, %x : bool[8]" USED, "eq", 1},
        {"%r = mul %n, %0 : i64" USED, "mul", 0},
        {"%r = div %n, %1 : i64" USED, "div", 0},
        {"%r = div %1, %n : i64" USED, "div", 1},
        {"%c = constant -inf : f32\n%r = max %x, %c : f32[8]" USED, "max", 0},
        {"%b = broadcast %1 : i64[8]\n%c = cast %b : f32[8]\n%r = mul %x, %c : f32[8]" USED, "mul",
         0},
        {"%c = constant 2 : f16\n%r = exp %c : f16" USED, "constant", 1},
        {"%b = bitcast %x : i32[8]\n%r = bitcast %b : f32[8]" USED, "bitcast", 0},
        {"%b = reshape %x : f32[2, 4]\n%r = reshape %b : f32[8]" USED, "reshape", 0},
        {"%c = lt %0, %1 : bool\ncheck \"\" %c", "check", 0},
        {"%c = lt %1, %0 : bool\ncheck \"\" %c", "check", 1},
        {"%c = lt %1, %0 : bool\nif %c {\nprint \"\"\n}", "print", 0},
        {"for %0, %1, %1 (%r) {" USED "\n}", "for", 0},
        {"for %1, %1, %1 (%r) {" USED "\n}", "print", 0},
        {"for %0, %1, %0 (%r) {" USED "\n}", "for", 1},
    };
    check_examples(arena, examples, TG_COUNT_OF(examples));
}

#define LOAD(name, ref) "%" name " = load %" ref ", %0, %zero : f32[8]\nprint \"\" %" name "\n"
#define STORE "store %out, %0, %x\n"

// Where there is a store, %x is one of the loads.
TEST(loads_merge_only_where_no_write_comes_between) {
    static const example examples[] = {
        {LOAD("a", "out") LOAD("b", "out"), "load", 1},
        {LOAD("a", "in") STORE LOAD("b", "in"), "load", 2},
        {LOAD("a", "out") STORE LOAD("b", "out"), "load", 3},
        {LOAD("a", "alias") STORE LOAD("b", "alias"), "load", 3},
        {LOAD("a", "out") "for %0, %n, %1 (%i) {\n" LOAD("b", "out") STORE "}", "load", 3},
        {LOAD("a", "out") "%c = lt %0, %n : bool\nif %c {\n" STORE "}\n" LOAD("b", "out"), "load",
         3},
    };
    check_examples(arena, examples, TG_COUNT_OF(examples));
}

TEST(repeats_merge_only_in_scope) {
    static const example examples[] = {
        {"%a = neg %x : f32[8]\n%b = neg %x : f32[8]\nprint \"\" %a, %b", "neg", 1},
        {"%a = neg %x : f32[8]\nprint \"\" %a\nfor %0, %n, %1 (%i) {\n%r = neg %x : f32[8]" USED
         "\n}",
         "neg", 1},
        {"for %0, %n, %1 (%i) {\n%r = neg %x : f32[8]" USED "\n}\n%r = neg %x : f32[8]" USED, "neg",
         2},
        {"%a = scratch : ref f32[8]\n%b = scratch : ref f32[8]\ncopy %a, %b", "scratch", 2},
    };
    check_examples(arena, examples, TG_COUNT_OF(examples));
}

TEST(only_what_has_no_effect_is_dead) {
    static const example examples[] = {
        {"%r = exp %x : f32[8]", "load", 0},
        {"%r = for %0, %n, %1, %x (%i, %c) {\n%d = neg %c : f32[8]\nyield %d\n}", "for", 0},
        {"%r = atomic add %out, %0, %x : f32[8]", "atomic", 1},
        {"for %0, %n, %1 (%i) {\nprefetch %in, %i\n}", "prefetch", 1},
    };
    check_examples(arena, examples, TG_COUNT_OF(examples));
}
