// Dots of any shape, dtype and size in a group, against the interpreter. They run on the stand-in
// for CUDA, or on the device that TEGULA_TEST_DEVICE names.
#include <string.h>

#include "emit/gpu.h"
#include "support/devices.h"
#include "support/kernel_case.h"
#include "support/stand_in.h"
#include "test.h"
#include "tile/builder.h"
#include "tile/passes.h"

typedef struct product {
    tg_dtype dtype;
    int64_t batches;
    int64_t rows;
    int64_t columns;
    int64_t depth;
} product;

static tg_target choose_target(void) {
    tg_device *device = test_device();
    tg_target target = (device ? device : test_stand_in("cuda"))->target;
    target.group.allows_tf32 = test_random_between(0, 1);
    return target;
}

// Of small whole numbers, so that every order of summing gives the same.
static tg_value *add_buffer(tg_builder *builder, test_kernel_case *c, tg_dtype dtype,
                            tg_shape shape, bool is_written) {
    int64_t count = tg_shape_elements(&shape);
    char *contents = test_case_add_buffer(builder->arena, c, dtype, count)->contents;
    for (int64_t i = 0; i < count; i++) {
        tg_scalar_write(dtype, tg_scalar_of(dtype, (double)test_random_between(-3, 3)),
                        contents + i * tg_dtype_bytes(dtype));
    }
    return tg_tile_buffer(builder, tg_tile_declare_buffer(builder, dtype, is_written), shape, NULL);
}

static tg_value *load(tg_builder *builder, tg_value *ref) {
    return tg_tile_load(builder, tg_tile_window(builder, ref, NULL), ref->shape);
}

static tg_value *add_factor(tg_builder *builder, test_kernel_case *c, product p, int64_t rows,
                            int64_t columns) {
    bool is_turned = test_random_between(0, 1);
    tg_shape shape = TG_SHAPE(p.batches, is_turned ? columns : rows, is_turned ? rows : columns);
    tg_value *tile = load(builder, add_buffer(builder, c, p.dtype, shape, false));
    return is_turned ? tg_tile_transpose(builder, tile, (int8_t[]){0, 2, 1}) : tile;
}

// With more than one trip the factors are stored tiles, and the sums are carried.
static tg_gpu_source try_product(tg_arena *arena, const tg_target *target, product p, int trips) {
    test_note("%d of %d by %d, %d deep, %s, %d trips", (int)p.batches, (int)p.rows, (int)p.columns,
              (int)p.depth, tg_dtype_name(p.dtype), trips);
    tg_builder *builder = tg_tile_begin(arena, "dot");
    test_kernel_case c = {.kernel = builder->kernel};
    tg_value *a = add_factor(builder, &c, p, p.rows, p.depth);
    tg_value *b = add_factor(builder, &c, p, p.depth, p.columns);
    tg_dtype dtype = p.dtype == TG_F16 || p.dtype == TG_BF16 ? TG_F32 : p.dtype;
    tg_value *sums = add_buffer(builder, &c, dtype, TG_SHAPE(p.batches, p.rows, p.columns), true);
    tg_value *sum = load(builder, sums);
    tg_op *loop =
        tg_tile_begin_for(builder, tg_tile_index(builder, 0), tg_tile_index(builder, trips),
                          tg_tile_index(builder, 1), &sum, 1);
    sum = tg_tile_dot(builder, a, b, tg_tile_loop_carried(loop, 0));
    sum = tg_tile_end(builder, loop, &sum, 1)[0];
    tg_access result = tg_tile_window(builder, sums, NULL);
    result.value = sum;
    tg_tile_store(builder, result);

    test_outcome expected = test_case_interpret(arena, &c, c.kernel);
    test_outcome actual = test_case_launch(arena, &c, target, 1);
    test_case_compare(arena, &c, &expected, &actual, "the device's");
    return tg_emit_gpu(arena, tg_tile_lower(arena, c.kernel, target, true), target);
}

static int64_t pick(const int64_t *choices, int count) {
    return choices[test_random_between(0, count - 1)];
}

TEST(any_shape_and_dtype) {
    static const int64_t dtypes[] = {TG_F32, TG_F32, TG_F16, TG_BF16,
                                     TG_F64, TG_I8,  TG_I32, TG_I64};
    static const int64_t extents[] = {2, 3, 8, 12, 17, 32, 45, 64};
    for (int round = 0; round < (test_is_full() ? 200 : 6); round++) {
        tg_target target = choose_target();
        product p = {(tg_dtype)pick(dtypes, 8), test_random_between(1, 3), pick(extents, 8),
                     pick(extents, 8), pick(extents, 8)};
        try_product(arena, &target, p, 1 + round % 2);
    }
}

TEST(whole_squares_take_matrix_instructions) {
    static const int64_t dtypes[] = {TG_F16, TG_BF16, TG_F32};
    static const int64_t extents[] = {16, 32, 48, 64, 80};
    for (int round = 0; round < (test_is_full() ? 120 : 8); round++) {
        tg_target target = choose_target();
        // Operands that local memory has no room for are read where they were spilled.
        target.group.local_bytes = round % 4 == 3 ? 4096 : target.group.local_bytes;
        product p = {(tg_dtype)dtypes[round % 3], test_random_between(1, 3), pick(extents, 5),
                     pick(extents, 5), pick(extents, 5)};
        tg_gpu_source source = try_product(arena, &target, p, (int)test_random_between(1, 2));
        CHECK_EQUAL(strstr(source.text, "mma.sync") != NULL,
                    tg_target_has_matrix(&target, p.dtype));
    }
}

TEST(results_too_large_for_the_registers) {
    static const product cases[] = {
        {TG_F32, 1, 144, 160, 16}, {TG_F16, 2, 96, 144, 16}, {TG_I32, 3, 67, 101, 5}};
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        tg_target target = choose_target();
        target.group.size = target.group.size > 64 ? 64 : target.group.size;
        try_product(arena, &target, cases[i], 1 + i % 2);
    }
}

TEST(operands_too_deep_for_local_memory_come_in_slices) {
    static const product cases[] = {{TG_F32, 1, 48, 40, 400}, {TG_BF16, 2, 32, 48, 320}};
    for (int round = 0; round < TG_COUNT_OF(cases) * (test_is_full() ? 8 : 1); round++) {
        tg_target target = choose_target();
        target.group.local_bytes = 28 << 10;
        tg_gpu_source source = try_product(arena, &target, cases[round % 2], 1);
        CHECK(source.spill_bytes == 0 || target.group.size < 64);
    }
}

// A kernel whose tiles are batches of matrices with sides that suit matrix instructions.
typedef struct chain {
    tg_builder *builder;
    test_kernel_case *kernel_case;
    product factors; // Only its dtype and batches.
} chain;

static int64_t pick_side(void) {
    static const int64_t sides[] = {16, 16, 32, 32, 48, 64, 96};
    return pick(sides, TG_COUNT_OF(sides));
}

// Modulo 8, which keeps every value exact in any dtype.
static tg_value *keep_small(tg_builder *builder, tg_value *x) {
    tg_value *eight = tg_tile_number(builder, TG_F32, 8);
    tg_value *wraps = tg_tile_unary(builder, TG_FLOOR, tg_tile_binary(builder, TG_DIV, x, eight));
    return tg_tile_binary(builder, TG_SUB, x, tg_tile_binary(builder, TG_MUL, wraps, eight));
}

// Either factor may be NULL, for one from memory.
static tg_value *multiply(const chain *c, tg_value *a, tg_value *b, product p) {
    tg_builder *builder = c->builder;
    a = a ? tg_tile_cast(builder, a, c->factors.dtype)
          : add_factor(builder, c->kernel_case, c->factors, p.rows, p.depth);
    b = b ? tg_tile_cast(builder, b, c->factors.dtype)
          : add_factor(builder, c->kernel_case, c->factors, p.depth, p.columns);
    return tg_tile_dot(builder, a, b,
                       tg_tile_broadcast(builder, tg_tile_number(builder, TG_F32, 1),
                                         TG_SHAPE(c->factors.batches, p.rows, p.columns)));
}

static tg_value *add_totals(tg_builder *builder, tg_value *x) {
    uint32_t axis_set = (uint32_t)test_random_between(1, 6);
    tg_shape kept = x->shape;
    for (int axis = 0; axis < kept.rank; axis++) {
        kept.extents[axis] = tg_axis_is_in(axis_set, axis) ? 1 : kept.extents[axis];
    }
    tg_value *totals = tg_tile_reshape(builder, tg_tile_reduce(builder, TG_ADD, x, axis_set), kept);
    return tg_tile_binary(builder, TG_ADD, x, tg_tile_broadcast(builder, totals, x->shape));
}

static tg_value *extend(const chain *c, tg_value *x) {
    int64_t rows = x->shape.extents[1];
    int64_t columns = x->shape.extents[2];
    switch (test_random_between(0, 5)) {
    case 0:
        return multiply(c, x, NULL,
                        (product){.rows = rows, .columns = pick_side(), .depth = columns});
    case 1:
        return multiply(c, NULL, x,
                        (product){.rows = pick_side(), .columns = columns, .depth = rows});
    case 2:
        return tg_tile_transpose(c->builder, x, (int8_t[]){0, 2, 1});
    case 3:
        return tg_tile_reshape(c->builder, x, TG_SHAPE(c->factors.batches, columns, rows));
    default:
        return add_totals(c->builder, x);
    }
}

// Random kernels seldom have such sides.
TEST(the_sums_of_matrix_instructions_feed_other_ops) {
    static const tg_dtype dtypes[] = {TG_F16, TG_BF16, TG_F32};
    for (int round = 0; round < (test_is_full() ? 90 : 6); round++) {
        tg_target target = choose_target();
        target.group.allows_tf32 = true;
        target.group.item_registers /= 1 << test_random_between(0, 2);
        target.group.local_bytes /= 1 << test_random_between(0, 2);
        tg_builder *builder = tg_tile_begin(arena, "chain");
        test_kernel_case kernel_case = {.kernel = builder->kernel};
        chain c = {builder, &kernel_case, {dtypes[round % 3], .batches = 1 + round % 2}};
        tg_value *x = multiply(&c, NULL, NULL,
                               (product){.rows = pick_side(), .columns = pick_side(), .depth = 16});
        for (int i = 0; i < 3; i++) {
            x = extend(&c, keep_small(builder, x));
        }
        tg_access result = tg_tile_window(
            builder, add_buffer(builder, &kernel_case, TG_F32, x->shape, true), NULL);
        result.value = x;
        tg_tile_store(builder, result);

        test_outcome expected = test_case_interpret(arena, &kernel_case, kernel_case.kernel);
        test_outcome actual = test_case_launch(arena, &kernel_case, &target, 1);
        test_case_compare(arena, &kernel_case, &expected, &actual, "the device's");
    }
}
