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
    for (int round = 0; round < (test_is_full() ? 200 : 10); round++) {
        tg_target target = choose_target();
        product p = {(tg_dtype)pick(dtypes, 8), test_random_between(1, 3), pick(extents, 8),
                     pick(extents, 8), pick(extents, 8)};
        try_product(arena, &target, p, 1 + round % 2);
    }
}

TEST(whole_squares_take_matrix_instructions) {
    static const int64_t dtypes[] = {TG_F16, TG_BF16, TG_F32};
    static const int64_t extents[] = {16, 32, 48, 64, 80};
    for (int round = 0; round < (test_is_full() ? 120 : 12); round++) {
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
