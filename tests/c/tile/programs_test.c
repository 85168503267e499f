// The kernels in this folder against plain C: interpreted, lowered, and compiled for each target.
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "emit/cpu.h"
#include "support/kernel_case.h"
#include "test.h"
#include "tile/builder.h"
#include "tile/passes.h"

enum {
    THREADS = 4
};

typedef TG_LIST(test_outcome) outcomes;

static outcomes run_every_way(tg_arena *arena, const test_kernel_case *c, int64_t cache_bytes) {
    outcomes all = {0};
    TG_PUSH(arena, &all, test_case_interpret(arena, c, c->kernel));
    test_targets targets = test_chosen_targets(arena);
    TG_FOR_EACH (target, &targets) {
        target->core_cache_bytes = cache_bytes ? cache_bytes : target->core_cache_bytes;
        TG_PUSH(arena, &all, test_case_launch(arena, c, target, THREADS));
    }
    TG_PUSH(arena, &all,
            test_case_interpret(arena, c, tg_tile_lower(arena, c->kernel, targets.items, true)));
    return all;
}

// Adds a buffer, and gives the values that it holds.
static const double *add_random(tg_arena *arena, test_kernel_case *c, tg_dtype dtype,
                                int64_t count) {
    char *contents = test_case_add_buffer(arena, c, dtype, count)->contents;
    double *values = TG_NEW(arena, double, count);
    for (int64_t i = 0; i < count; i++) {
        tg_scalar value = tg_scalar_of(dtype, test_random_real(-2, 2));
        tg_scalar_write(dtype, value, contents + i * tg_dtype_bytes(dtype));
        values[i] = value.real;
    }
    return values;
}

static void check_floats(const outcomes *all, int block, const double *expected, int64_t count) {
    TG_FOR_EACH (outcome, all) {
        CHECK_STRING(outcome->failure, "");
        for (int64_t i = 0; i < count; i++) {
            CHECK_CLOSE(((const float *)outcome->blocks[block])[i], expected[i], 1e-5);
        }
    }
}

static double inner_product(const double *a, const double *b, int64_t b_stride, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += a[i] * b[i * b_stride];
    }
    return sum;
}

static void softmax(double *scores, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        scores[i] = exp(scores[i]);
        total += scores[i];
    }
    for (int64_t i = 0; i < count; i++) {
        scores[i] /= total;
    }
}

static void check_attention(tg_arena *arena, int64_t heads, int64_t length) {
    const int64_t depth = 24;
    test_note("%d heads of length %d", (int)heads, (int)length);
    test_kernel_case c = {.kernel = test_read_kernel(arena, "flash_attention.tile")};
    int64_t arguments[] = {heads, length, tg_ceil_div(length, 16), tg_ceil_div(length, 32)};
    c.arguments.items = arguments;
    int64_t count = heads * length * depth;
    const double *queries = add_random(arena, &c, TG_F32, count);
    const double *keys = add_random(arena, &c, TG_F32, count);
    const double *values = add_random(arena, &c, TG_BF16, count);
    add_random(arena, &c, TG_F32, count);

    double *expected = TG_NEW(arena, double, count);
    double *scores = TG_NEW(arena, double, length);
    for (int64_t row = 0; row < heads * length; row++) {
        int64_t visible = row % length + 1;
        int64_t head_start = row / length * length * depth;
        for (int64_t key = 0; key < visible; key++) {
            scores[key] = 0.25 * inner_product(queries + row * depth,
                                               keys + head_start + key * depth, 1, depth);
        }
        softmax(scores, visible);
        for (int64_t i = 0; i < depth; i++) {
            expected[row * depth + i] =
                inner_product(scores, values + head_start + i, depth, visible);
        }
    }
    outcomes all = run_every_way(arena, &c, 0);
    check_floats(&all, 3, expected, count);
}

TEST(flash_attention) {
    check_attention(arena, 2, 75);
    check_attention(arena, 1, 32);
    check_attention(arena, 3, 1);
}

TEST(whole_arrays_are_split_over_threads) {
    const int64_t rows = 201;
    const int64_t columns = 48;
    test_kernel_case c = {.kernel = test_read_kernel(arena, "whole_softmax.tile")};
    const double *x = add_random(arena, &c, TG_F32, rows * columns);
    const double *w = add_random(arena, &c, TG_F32, columns * columns);
    double *expected = TG_NEW(arena, double, rows *columns);
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t i = 0; i < columns; i++) {
            expected[row * columns + i] = inner_product(x + row * columns, w + i, columns, columns);
        }
        softmax(expected + row * columns, columns);
    }

    // A quarter of this cache holds 21 rows.
    tg_target target = test_chosen_targets(arena).items[0];
    target.core_cache_bytes = 16384;
    const tg_kernel *lowered = tg_tile_lower(arena, c.kernel, &target, true);
    CHECK_EQUAL(lowered->grid.count, 1);
    CHECK_EQUAL(lowered->grid.items[0].extent, 10);
    outcomes all = run_every_way(arena, &c, target.core_cache_bytes);
    check_floats(&all, 0, expected, rows * columns);
}

TEST(histogram) {
    const int64_t count = 5003;
    test_kernel_case c = {.kernel = test_read_kernel(arena, "histogram.tile")};
    int64_t arguments[] = {count, tg_ceil_div(count, 50)};
    c.arguments.items = arguments;
    int32_t *labels = (int32_t *)test_case_add_buffer(arena, &c, TG_I32, count)->contents;
    test_case_add_buffer(arena, &c, TG_I32, 7);
    test_case_add_buffer(arena, &c, TG_F16, 7);
    int32_t expected[8] = {0};
    for (int64_t i = 0; i < count; i++) {
        // The label -1 passes the check, and is out of range.
        labels[i] = (int32_t)test_random_between(-1, 6);
        expected[1 + labels[i]]++;
    }
    outcomes all = run_every_way(arena, &c, 0);
    TG_FOR_EACH (outcome, &all) {
        CHECK_STRING(outcome->failure, "");
        for (int64_t bin = 0; bin < 7; bin++) {
            CHECK_EQUAL(((const int32_t *)outcome->blocks[1])[bin], expected[1 + bin]);
            CHECK_EQUAL(tg_scalar_read(TG_F16, outcome->blocks[2] + 2 * bin).real,
                        expected[1 + bin]);
        }
    }

    labels[1234] = 9;
    labels[4321] = 8;
    all = run_every_way(arena, &c, 0);
    TG_FOR_EACH (outcome, &all) {
        CHECK_STRING(outcome->failure, "count.py:12: labels[1234] = 9 is not below 7");
    }
}

// Each step reads the last at two places. Computing it at both would double the code each time.
TEST(a_chain_of_stencils_takes_linear_code) {
    const int64_t steps = 14;
    const int64_t width = 40;
    tg_builder *b = tg_tile_begin(arena, "stencils");
    tg_value *ref =
        tg_tile_buffer(b, tg_tile_declare_buffer(b, TG_F32, true), TG_SHAPE(width), NULL);
    tg_access access = tg_tile_window(b, ref, NULL);
    tg_value *x = tg_tile_load(b, access, TG_SHAPE(width));
    for (int64_t step = 1; step <= steps; step++) {
        tg_value *left = tg_tile_slice(b, x, (int64_t[]){0}, NULL, TG_SHAPE(width - step));
        tg_value *right = tg_tile_slice(b, x, (int64_t[]){1}, NULL, TG_SHAPE(width - step));
        x = tg_tile_binary(b, TG_ADD, left, right);
    }
    access.value = x;
    tg_tile_store(b, access);

    tg_target target = test_chosen_targets(arena).items[0];
    tg_cpu_source source =
        tg_emit_cpu(arena, tg_tile_lower(arena, b->kernel, &target, true), &target);
    CHECK_THAT(strlen(source.text) < 50000, "the source has %zu bytes", strlen(source.text));
    test_kernel_case c = {.kernel = b->kernel};
    add_random(arena, &c, TG_F32, width);
    test_case_check(arena, &c, &target, true);
}
