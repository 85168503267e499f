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

#define INDICES                                                                                    \
    "%3 = constant 3 : i32\n%8 = constant 8 : i32\n%m = cast %n : i32\n%iota = iota 0 : i32[4]\n"
#define BELOW(x, bound) "%c = lt %" x ", %" bound " : bool\ncheck \"\" %c\n"

TEST(comparisons_that_bounds_decide_are_removed) {
    static const example examples[] = {
        {INDICES "%i = add %iota, %3 : i32[4]\n%r = lt %i, %8 : bool[4]" USED, "lt", 0},
        {INDICES "%i = mul %iota, %3 : i32[4]\n%r = lt %i, %8 : bool[4]" USED, "lt", 1},
        {INDICES BELOW("m", "3") "%r = lt %m, %8 : bool" USED, "lt", 1},
        {INDICES BELOW("m", "8") "%r = lt %m, %3 : bool" USED, "lt", 2},
        // The sum may wrap around.
        {INDICES "%i = add %m, %3 : i32\n%r = lt %m, %i : bool" USED, "lt", 1},
        {INDICES BELOW("m", "8") "%i = add %m, %3 : i32\n%r = lt %m, %i : bool" USED, "lt", 1},
        // What a branch knows ends with it.
        {INDICES "%c = lt %m, %3 : bool\nif %c {\n%r = le %m, %8 : bool" USED "\n}", "le", 0},
        {INDICES "%c = lt %m, %3 : bool\nif %c {\nprint \"\"\n}\n%r = le %m, %8 : bool" USED, "le",
         1},
        // A mask vouches for the positions that it lets through.
        {INDICES
         "%i = mul %iota, %3 : i32[4]\n%mask = lt %i, %3 : bool[4]\n%off = not %mask : bool[4]\n"
         "%in_range = lt %i, %8 : bool[4]\n%c = or %in_range, %off : bool[4]\ncheck \"\" %c",
         "check", 0},
    };
    check_examples(arena, examples, TG_COUNT_OF(examples));
}

TEST(accesses_become_windows_on_their_buffers) {
    static const example examples[] = {
        {INDICES "%i = add %iota, %3 : i32[4]\n%w = cast %i : i64[4]\n"
                 "%r = load %in, %w, %zero axes=[-1] : f32[4]" USED,
         "iota", 0},
        {"%v = view_slice %in, %1 : ref f32[4]\n%r = load %v, %0, %zero : f32[4]" USED,
         "view_slice", 0},
        {"%v = view_slice %in, %1 : ref f32[4]\n%r = load %v, %1, %zero : f32[4]" USED,
         "view_slice", 1},
        {"%v = view_slice %in, %n : ref f32[4]\n%r = load %v, %0, %zero : f32[4]" USED,
         "view_slice", 1},
    };
    check_examples(arena, examples, TG_COUNT_OF(examples));
}

#define COUNTING(step)                                                                             \
    INDICES "%one = constant 1 : i32\n%r = while %3 (%i) {\n%c = lt %i, %m : bool\nyield %c\n"     \
            "} do (%i) {\nprint \"\" %i\n%j = add %i, %" step " : i32\nyield %j\n}" USED

TEST(a_while_that_counts_by_one_becomes_a_for) {
    static const example examples[] = {{COUNTING("one"), "while", 0}, {COUNTING("3"), "while", 1}};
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
