// Random kernels give the same results interpreted, interpreted after the passes, and compiled.
#include <string.h>

#include "support/random_kernel.h"
#include "test.h"
#include "tile/passes.h"
#include "tile/passes/axes.h"
#include "tile/text.h"
#include "tile/types.h"

typedef struct sweep {
    tg_arena arena; // Of the present kernel.
    test_targets targets;
    bool compiles;
    int number;
    int splits;
    bool has_opcode[TG_OPCODE_COUNT];
    bool has_math[TG_MATH_COUNT];
    bool has_dtype[TG_DTYPE_COUNT];
} sweep;

static void record_coverage(sweep *s, const tg_kernel *kernel) {
    tg_op_list ops = {0};
    tg_region_flatten(&s->arena, &kernel->body, &ops);
    TG_FOR_EACH (op, &ops) {
        s->has_opcode[(*op)->code] = true;
        s->has_math[(*op)->attributes.math] = true;
        TG_FOR_EACH (result, &(*op)->results) {
            s->has_dtype[(*result)->dtype] = true;
        }
    }
}

static void check_round_trip(tg_arena *arena, const tg_kernel *kernel) {
    const char *text = tg_tile_format(arena, kernel);
    const tg_kernel *parsed = tg_tile_parse(arena, text, strlen(text));
    CHECK_STRING(tg_tile_format(arena, parsed), text);
    CHECK(tg_hash_equal(tg_tile_digest(parsed), tg_tile_digest(kernel)));
}

static void check_next_kernel(void *context) {
    sweep *s = context;
    bool is_plain = s->number % 4 == 0;
    test_kernel_case kernel_case =
        test_random_kernel(&s->arena, is_plain, s->targets.items[0].device);
    // The host's own instruction set gets the largest share.
    int64_t choice = test_random_between(-1, s->targets.count - 1);
    tg_target target = s->targets.items[choice < 0 ? 0 : choice];
    if (is_plain) {
        target.core_cache_bytes = test_random_between(8, 400);
    }
    const tg_kernel *lowered = test_case_check(&s->arena, &kernel_case, &target, s->compiles);
    s->splits += lowered->grid.count > kernel_case.kernel->grid.count;
    record_coverage(s, kernel_case.kernel);
    if (s->number % 8 == 1) {
        check_round_trip(&s->arena, kernel_case.kernel);
        check_round_trip(&s->arena, lowered);
    }
}

static sweep run_sweep(tg_arena *arena, int count, bool compiles) {
    sweep s = {.targets = test_chosen_targets(arena), .compiles = compiles};
    for (; s.number < count; s.number++) {
        test_note("kernel %d", s.number);
        CHECK_OK(tg_arena_run(&s.arena, check_next_kernel, &s));
        tg_arena_release(&s.arena);
    }
    return s;
}

TEST(passes_keep_the_results) {
    sweep s = run_sweep(arena, test_is_full() ? 20000 : 600, false);
    CHECK_THAT(s.splits > s.number / 40, "only %d kernels were split", s.splits);
    for (int code = 0; code < TG_OPCODE_COUNT; code++) {
        CHECK_THAT(s.has_opcode[code], "no kernel had a %s", tg_opcode_describe(code)->name);
    }
    for (int math = 0; math < TG_MATH_COUNT; math++) {
        CHECK_THAT(s.has_math[math], "no kernel had a %s", tg_math_describe(math)->name);
    }
    for (int dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        CHECK_THAT(s.has_dtype[dtype], "no kernel had a %s", tg_dtype_name(dtype));
    }
}

TEST(compiled_code_gives_the_same_results) {
    run_sweep(arena, test_is_full() ? 3000 : 50, true);
}
