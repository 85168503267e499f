// Tile kernels that apply every function and every cast to every dtype, a buffer for each result.
#include "graph/conformance/tiles.h"

enum {
    BLOCK = 200,
    // In units in the last place. These are what every dialect's library promises.
    DIVISION_BOUND = 3,
    FUNCTION_BOUND = 16,
};

typedef struct sheet {
    tg_arena *arena;
    TG_LIST(tg_tile_operand) operands;
    tg_text body;
} sheet;

static sheet begin_sheet(tg_arena *arena) {
    sheet s = {.arena = arena};
    tg_distribution from = {TG_DRAW_HOSTILE, -3, 3};
    TG_PUSH(arena, &s.operands, (tg_tile_operand){"x", "$", .from = from});
    TG_PUSH(arena, &s.operands, (tg_tile_operand){"y", "$", .from = from});
    tg_text_format(arena, &s.body,
                   "%%a = load %%x, %%first, %%zero : $[%d]\n"
                   "%%b = load %%y, %%first, %%zero : $[%d]\n",
                   BLOCK, BLOCK);
    return s;
}

// Stores the result of `op`, which is also "%NAME_value" from now on.
static void add_result(sheet *s, const char *name, const char *dtype, const char *op, int bound) {
    TG_PUSH(s->arena, &s->operands,
            (tg_tile_operand){name, dtype, .is_written = true, .error_bound = bound});
    tg_text_format(s->arena, &s->body,
                   "%%%s_value = %s : %s[%d]\nstore %%%s, %%first, %%%s_value\n", name, op, dtype,
                   BLOCK, name, name);
}

static void end_sheet(tg_listing *listing, sheet *s, tg_dtype dtype, const char *name,
                      const char *claim) {
    TG_PUSH(s->arena, &s->operands, (tg_tile_operand){0});
    tg_tile_row *row = TG_NEW(s->arena, tg_tile_row, 1);
    *row = (tg_tile_row){name,          name,
                         claim,         1U << dtype,
                         BLOCK,         s->operands.items,
                         s->body.items, .is_elementwise = true};
    tg_listing_add_tile_row(listing, &tg_conformance_elementwise, row);
}

static int bound_of(tg_math math, tg_dtype dtype) {
    if (!tg_dtype_is(dtype, TG_KIND_FLOAT) || math == TG_REM) {
        return 0;
    }
    if (math == TG_DIV || math == TG_SQRT || math == TG_FMA) {
        return DIVISION_BOUND;
    }
    return tg_math_describe(math)->cost > tg_math_describe(TG_DIV)->cost ? FUNCTION_BOUND : 0;
}

static void add_function(sheet *s, tg_math math, tg_dtype dtype) {
    const tg_math_info *info = tg_math_describe(math);
    // The sum in this fma does not cancel, so it matters little how often it rounds.
    const char *operands = math == TG_SELECT  ? "%eq_value, %a, %b"
                           : math == TG_FMA   ? "%a, %b, %mul_value"
                           : info->arity == 2 ? "%a, %b"
                                              : "%a";
    add_result(s, info->name, info->compares ? "bool" : "$",
               tg_arena_format(s->arena, "%s %s", info->name, operands), bound_of(math, dtype));
}

static void list_functions(tg_listing *listing, tg_dtype dtype) {
    sheet basic = begin_sheet(listing->arena);
    sheet higher = begin_sheet(listing->arena);
    for (tg_math math = 0; math < TG_MATH_COUNT; math++) {
        if (tg_dtype_is(dtype, tg_math_describe(math)->kinds)) {
            add_function(bound_of(math, dtype) == FUNCTION_BOUND ? &higher : &basic, math, dtype);
        }
    }
    if (tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        end_sheet(listing, &higher, dtype, "functions",
                  "exp, log, sin and the like are within 16 units in the last place");
    }
    end_sheet(listing, &basic, dtype, "arithmetic",
              "arithmetic is exact, and keeps NaN and infinities: no fast math");
}

static void list_casts(tg_listing *listing, tg_dtype dtype) {
    sheet s = begin_sheet(listing->arena);
    for (tg_dtype to = 0; to < TG_DTYPE_COUNT; to++) {
        if (to != dtype && tg_target_has_dtype(listing->target, to)) {
            const char *name = tg_dtype_name(to);
            add_result(&s, tg_arena_format(s.arena, "as_%s", name), name, "cast %a", 0);
        }
    }
    end_sheet(listing, &s, dtype, "casts", "casts round to nearest even, wrap or saturate");
}

static void list_rounding(tg_listing *listing, tg_dtype dtype) {
    sheet s = begin_sheet(listing->arena);
    tg_text_format(s.arena, &s.body,
                   "%%product = mul %%a, %%b : $[%d]\n%%sum = add %%a, %%b : $[%d]\n", BLOCK,
                   BLOCK);
    add_result(&s, "x_times_y_less_y", "$", "sub %product, %b", 0);
    add_result(&s, "x_plus_y_less_y", "$", "sub %sum, %b", 0);
    end_sheet(listing, &s, dtype, "rounding",
              "the compiler neither contracts nor reorders float arithmetic");
}

static void list(tg_listing *listing) {
    list_rounding(listing, TG_F32);
    list_rounding(listing, TG_F64);
    for (tg_dtype dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        list_functions(listing, dtype);
        list_casts(listing, dtype);
    }
}

const tg_conformance_part tg_conformance_elementwise = {list, tg_tile_row_run, tg_tile_row_kernels};
