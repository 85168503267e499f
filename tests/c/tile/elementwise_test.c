// Every function and cast on every dtype, at the values where they go wrong.
#include <float.h>
#include <math.h>

#include "support/kernel_case.h"
#include "test.h"
#include "tile/builder.h"

static const double reals[] = {
    0, 1, 0.5, 1.5, 2.5, 3, 7, 8, 31, 32, 64, 127.5, 128, 255.5, 256, 65504, 65520, 0x1p24, 0x1p31,
    0x1p32, 0x1p63, 0x1p64, 0x1p-14, 0x1p-24, 0x1p-25, FLT_MIN, FLT_MAX, FLT_TRUE_MIN, DBL_MAX,
    INFINITY, NAN,
    // Just past a tie of f16 and of bf16, which f32 cannot tell from the tie.
    1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-8 + 0x1p-40, 0x1p-25 + 0x1p-60};
static const int64_t integers[] = {0x1010001, 0x1010000, 0x4040000000000001, 0x4000004000000001};

enum {
    REAL_COUNT = 2 * TG_COUNT_OF(reals),
    VALUE_COUNT = REAL_COUNT + 2 * TG_COUNT_OF(integers),
    PAIR_COUNT = VALUE_COUNT * VALUE_COUNT
};

static tg_scalar special_value(tg_dtype dtype, int64_t i) {
    int sign = i % 2 ? -1 : 1;
    if (i < REAL_COUNT) {
        return tg_scalar_of(dtype, sign * reals[i / 2]);
    }
    return tg_scalar_convert((tg_scalar){.integer = sign * integers[(i - REAL_COUNT) / 2]}, TG_I64,
                             dtype);
}

// Builds a kernel whose programs each take one tile, or one scalar, of every buffer.
typedef struct table {
    tg_builder *b;
    test_kernel_case kernel_case;
    int64_t count;
    tg_shape tile;
    tg_value *start;
} table;

static table begin_table(tg_arena *arena, int64_t count, tg_shape tile) {
    table t = {.b = tg_tile_begin(arena, "table"), .count = count, .tile = tile};
    t.kernel_case.kernel = t.b->kernel;
    int64_t size = tg_shape_elements(&tile);
    int axis = tg_tile_declare_axis(t.b, (tg_grid_axis){.extent = count / size});
    t.start = tg_tile_binary(t.b, TG_MUL, tg_tile_program_id(t.b, axis), tg_tile_index(t.b, size));
    return t;
}

static test_block *add_column(table *t, tg_dtype dtype, bool is_written, tg_access *out_access) {
    int number = tg_tile_declare_buffer(t->b, dtype, is_written);
    *out_access =
        tg_tile_window(t->b, tg_tile_buffer(t->b, number, TG_SHAPE(t->count), NULL), &t->start);
    out_access->axes[0] = t->tile.rank ? 0 : TG_NO_AXIS;
    return test_case_add_buffer(t->b->arena, &t->kernel_case, dtype, t->count);
}

static tg_value *add_input(table *t, tg_dtype dtype, char **out_contents) {
    tg_access access;
    *out_contents = add_column(t, dtype, false, &access)->contents;
    return tg_tile_load(t->b, access, t->tile);
}

static test_block *add_output(table *t, tg_value *value) {
    tg_access access;
    test_block *block = add_column(t, value->dtype, true, &access);
    access.value = value;
    tg_tile_store(t->b, access);
    block->keeps_zero_signs = true;
    return block;
}

static tg_value *add_specials(table *t, tg_dtype dtype, int64_t period) {
    char *contents = NULL;
    tg_value *x = add_input(t, dtype, &contents);
    for (int64_t i = 0; i < t->count; i++) {
        tg_scalar_write(dtype, special_value(dtype, i / period % VALUE_COUNT),
                        contents + i * tg_dtype_bytes(dtype));
    }
    return x;
}

static void add_function(table *t, tg_math math, tg_value *x, tg_value *y) {
    tg_value *operands[3] = {x, y};
    if (math == TG_SELECT || math == TG_FMA) {
        // This product is exact, so it does not matter how often FMA rounds.
        operands[0] =
            math == TG_FMA ? tg_tile_number(t->b, x->dtype, -1) : tg_tile_cast(t->b, y, TG_BOOL);
        operands[2] = x;
    }
    test_block *block = add_output(t, tg_tile_math(t->b, math, operands));
    block->is_approximate = math >= TG_RSQRT;
}

// Functions of two operands get every pair. The others, and the casts, get every value.
static void check_dtype(tg_arena *arena, tg_dtype dtype, bool takes_pairs, tg_shape tile,
                        const tg_target *target) {
    test_note("%s, rank %d", tg_dtype_name(dtype), tile.rank);
    table t = begin_table(arena, takes_pairs ? PAIR_COUNT : VALUE_COUNT, tile);
    tg_value *x = add_specials(&t, dtype, 1);
    tg_value *y = takes_pairs ? add_specials(&t, dtype, VALUE_COUNT) : x;
    for (tg_math math = 0; math < TG_MATH_COUNT; math++) {
        const tg_math_info *info = tg_math_describe(math);
        if (tg_dtype_is(dtype, info->kinds) && (info->arity > 1) == takes_pairs) {
            add_function(&t, math, x, y);
        }
    }
    for (tg_dtype to = 0; to < TG_DTYPE_COUNT && !takes_pairs; to++) {
        add_output(&t, tg_tile_cast(t.b, x, to));
    }
    test_case_check(arena, &t.kernel_case, target, true);
}

// The short run takes turns among the targets, and between tiles and scalars.
static void check_dtypes(tg_arena *arena, bool takes_pairs) {
    test_targets targets = test_chosen_targets(arena);
    int ways = 2 * targets.count;
    int64_t turn = test_random_between(0, ways);
    for (tg_dtype dtype = 0; dtype < TG_DTYPE_COUNT; dtype++, turn++) {
        for (int way = 0; way < ways; way++) {
            if (test_is_full() || way == turn % ways || (way == 0 && dtype == TG_F32)) {
                tg_shape tile = way % 2 ? TG_SCALAR : TG_SHAPE(VALUE_COUNT / 2);
                check_dtype(arena, dtype, takes_pairs, tile, &targets.items[way / 2]);
            }
        }
    }
}

TEST(unary_functions_and_casts) {
    check_dtypes(arena, false);
}

TEST(functions_of_pairs) {
    check_dtypes(arena, true);
}

// Each 16-bit value, the tie between it and the next, and both neighbours of that tie.
static void check_rounding(tg_arena *arena, tg_dtype half, const tg_target *target) {
    int step = test_is_full() ? 1 : 13;
    table t = begin_table(arena, (int64_t)4 * (65536 / step), TG_SHAPE(4));
    char *contents = NULL;
    tg_value *x = add_input(&t, TG_F32, &contents);
    float *values = (float *)contents;
    for (int64_t i = 0; i < t.count; i += 4) {
        uint16_t bits[2] = {(uint16_t)(i / 4 * step), (uint16_t)(i / 4 * step + 1)};
        double low = tg_scalar_read(half, &bits[0]).real;
        float tie = (float)((low + tg_scalar_read(half, &bits[1]).real) / 2);
        values[i] = (float)low;
        values[i + 1] = nextafterf(tie, 0);
        values[i + 2] = tie;
        values[i + 3] = nextafterf(tie, 2 * tie);
    }
    tg_value *rounded = tg_tile_cast(t.b, x, half);
    add_output(&t, rounded);
    add_output(&t, tg_tile_cast(t.b, rounded, TG_F32));
    test_case_check(arena, &t.kernel_case, target, true);
}

TEST(halves_round_to_nearest_even) {
    tg_target target = test_chosen_targets(arena).items[0];
    check_rounding(arena, TG_F16, &target);
    check_rounding(arena, TG_BF16, &target);
}

// The reference itself, at the corners that math.h describes.
TEST(integer_corners_are_as_stated) {
    static const struct {
        tg_math math;
        tg_dtype dtype;
        int64_t a, b, result;
    } corners[] = {
        {TG_ADD, TG_I8, 127, 1, -128},   {TG_DIV, TG_I32, -7, 2, -3},
        {TG_REM, TG_I32, -7, 2, -1},     {TG_DIV, TG_I32, 5, 0, -1},
        {TG_DIV, TG_U8, 5, 0, 255},      {TG_REM, TG_I64, 5, 0, 5},
        {TG_DIV, TG_I8, -128, -1, -128}, {TG_REM, TG_I64, INT64_MIN, -1, 0},
        {TG_SHL, TG_I16, 1, 16, 0},      {TG_SHL, TG_I8, 1, -1, 0},
        {TG_SHR, TG_I8, -8, 100, -1},    {TG_SHR, TG_U64, -1, 63, 1},
        {TG_LT, TG_U64, 1, -1, 1},       {TG_MAX, TG_U64, 1, -1, -1},
        {TG_ABS, TG_I8, -128, 0, -128},  {TG_NOT, TG_BOOL, 1, 0, 0},
    };

    for (int i = 0; i < TG_COUNT_OF(corners); i++) {
        test_note("corner %d", i);
        tg_scalar operands[] = {{.integer = corners[i].a}, {.integer = corners[i].b}};
        CHECK_EQUAL(tg_math_evaluate(corners[i].math, corners[i].dtype, operands).integer,
                    corners[i].result);
    }
}

TEST(float_corners_are_as_stated) {
    static const struct {
        tg_math math;
        tg_dtype dtype;
        double a, b, result;
    } corners[] = {
        {TG_MIN, TG_F32, 1, NAN, NAN},        {TG_MIN, TG_F32, NAN, 1, NAN},
        {TG_MAX, TG_F64, 1, NAN, NAN},        {TG_ROUND, TG_F32, 2.5, 0, 2},
        {TG_ROUND, TG_F32, -3.5, 0, -4},      {TG_SIGN, TG_F32, NAN, 0, NAN},
        {TG_REM, TG_F32, -7, 2, -1},          {TG_ADD, TG_F16, 2048, 1, 2048},
        {TG_MUL, TG_F16, 256, 256, INFINITY}, {TG_LOGISTIC, TG_F64, -INFINITY, 0, 0},
    };

    for (int i = 0; i < TG_COUNT_OF(corners); i++) {
        test_note("corner %d", i);
        tg_scalar operands[] = {{.real = corners[i].a}, {.real = corners[i].b}};
        CHECK_CLOSE(tg_math_evaluate(corners[i].math, corners[i].dtype, operands).real,
                    corners[i].result, 0);
    }
}
