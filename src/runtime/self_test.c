#include "runtime/self_test.h"

#include <string.h>

#include "base/log.h"
#include "runtime/loaded.h"
#include "tile/builder.h"

typedef struct trial {
    tg_arena arena;
    tg_stream *stream;
    tg_target target;
    tg_dtype factor_dtype; // Of the product that is being tested.
} trial;

static void must(trial *test, tg_status status) {
    tg_arena_check(&test->arena, status);
}

// It is the stream's until that is destroyed.
static char *put_on_device(trial *test, const void *data, int64_t bytes) {
    void *address = NULL;
    must(test, tg_stream_borrow(test->stream, bytes, &address));
    must(test, tg_stream_upload_uncounted(test->stream, address, data, bytes));
    return address;
}

static void *take_from_device(trial *test, const void *address, int64_t bytes) {
    void *data = TG_NEW(&test->arena, char, bytes);
    must(test, tg_stream_download_uncounted(test->stream, data, address, bytes));
    return data;
}

static _Noreturn void fail(trial *test, const char *what) {
    tg_arena_fail(&test->arena, TG_INTERNAL, "%s: %s", test->target.device->id, what);
}

// The offsets and lengths are odd, as those of slices may be.
static void test_copies(void *context) {
    enum {
        BYTES = 1000
    };

    trial *test = context;
    uint8_t expected[BYTES];
    for (int i = 0; i < BYTES; i++) {
        expected[i] = (uint8_t)(i % 251);
    }
    char *address = put_on_device(test, expected, BYTES);
    must(test, tg_stream_fill(test->stream, address + 101, 0xfe, 77));
    memset(expected + 101, 0xfe, 77);
    must(test, tg_stream_copy(test->stream, TG_WITHIN_DEVICE, address + 603, address + 5, 301));
    memcpy(expected + 603, expected + 5, 301);
    if (memcmp(take_from_device(test, address + 1, BYTES - 1), expected + 1, BYTES - 1) != 0) {
        fail(test, "copies gave wrong bytes");
    }
}

// Kernels. Their numbers are whole and small, so every order of summation gives the same bits.

typedef struct matrix {
    tg_dtype dtype;
    int rows;
    int columns;
} matrix;

// Of 8 bits at most, which every float holds. No two rows or columns are alike.
static int element(int row, int column, int limit) {
    return (row * row * 7 + column * column * 3 + row * column + row) % (2 * limit + 1) - limit;
}

static void *put_matrix(trial *test, matrix type, int limit) {
    int64_t size = tg_dtype_bytes(type.dtype);
    char *data = TG_NEW(&test->arena, char, size *type.rows *type.columns);
    for (int i = 0; i < type.rows * type.columns; i++) {
        tg_scalar value = {.real = element(i / type.columns, i % type.columns, limit)};
        tg_scalar_write(type.dtype, value, data + i * size);
    }
    return put_on_device(test, data, size * type.rows * type.columns);
}

static tg_value *declare_matrix(tg_builder *builder, matrix type, bool is_written) {
    int number = tg_tile_declare_buffer(builder, type.dtype, is_written);
    return tg_tile_buffer(builder, number, TG_SHAPE(type.rows, type.columns), NULL);
}

static tg_value *load_all(tg_builder *builder, tg_value *ref) {
    return tg_tile_load(builder, tg_tile_window(builder, ref, NULL), ref->shape);
}

static void store(tg_builder *builder, tg_value *ref, tg_value *const *starts, tg_value *value) {
    tg_access access = tg_tile_window(builder, ref, starts);
    access.value = value;
    tg_tile_store(builder, access);
}

static void run(trial *test, const tg_kernel *kernel, void *const *buffers,
                const int64_t *arguments) {
    const tg_loaded_kernel *loaded = NULL;
    must(test, tg_runtime_load(&test->target, &kernel, 1, &loaded));
    tg_queue queue = {.stream = test->stream};
    tg_status status = tg_runtime_enqueue_uncounted(&queue, loaded, buffers, arguments, NULL);
    must(test, tg_status_first(status, tg_runtime_finish(&queue)));
}

// Each program sums the rows of a square times its transpose, which passes through local memory,
// and adds the argument.
static const tg_kernel *build_reduction(tg_arena *arena, matrix squares, matrix sums) {
    tg_builder *builder = tg_tile_begin(arena, "self_test");
    int argument = tg_tile_declare_argument(builder);
    tg_tile_declare_axis(builder, (tg_grid_axis){.extent = squares.rows / squares.columns});
    tg_value *input = declare_matrix(builder, squares, false);
    tg_value *output = declare_matrix(builder, sums, true);
    tg_shape square = TG_SHAPE(squares.columns, squares.columns);
    tg_value *local = tg_tile_scratch(builder, TG_F32, square);

    tg_value *side = tg_tile_index(builder, squares.columns);
    tg_value *starts[] = {tg_tile_binary(builder, TG_MUL, tg_tile_program_id(builder, 0), side),
                          tg_tile_index(builder, 0)};
    tg_value *x = tg_tile_load(builder, tg_tile_window(builder, input, starts), square);
    store(builder, local, NULL, x);
    tg_value *turned = tg_tile_transpose(builder, load_all(builder, local), (int8_t[]){1, 0});
    tg_value *sum = tg_tile_reduce(builder, TG_ADD, tg_tile_binary(builder, TG_MUL, x, turned),
                                   tg_axis_range(1, 1));
    tg_value *addend = tg_tile_cast(builder, tg_tile_argument(builder, argument, false), TG_F32);
    sum = tg_tile_binary(builder, TG_ADD, sum, addend);
    store(builder, output, starts, tg_tile_reshape(builder, sum, TG_SHAPE(squares.columns, 1)));
    return builder->kernel;
}

static void test_reduction(void *context) {
    enum {
        SIDE = 16,
        ROWS = 3 * SIDE,
        LIMIT = 100,
        ADDEND = -5,
    };

    trial *test = context;
    matrix squares = {TG_F32, ROWS, SIDE};
    matrix sums = {TG_F32, ROWS, 1};
    void *buffers[] = {put_matrix(test, squares, LIMIT), put_matrix(test, sums, 0)};
    run(test, build_reduction(&test->arena, squares, sums), buffers, (int64_t[]){ADDEND});
    const float *results = take_from_device(test, buffers[1], ROWS * sizeof(float));
    for (int row = 0; row < ROWS; row++) {
        int sum = ADDEND;
        for (int i = 0; i < SIDE; i++) {
            sum += element(row, i, LIMIT) * element(row - row % SIDE + i, row % SIDE, LIMIT);
        }
        if (results[row] != (float)sum) {
            fail(test, "a kernel gave a wrong answer");
        }
    }
}

static const tg_kernel *build_product(tg_arena *arena, matrix a, matrix b, matrix result) {
    tg_builder *builder = tg_tile_begin(arena, "self_test_product");
    tg_value *left = load_all(builder, declare_matrix(builder, a, false));
    tg_value *right = load_all(builder, declare_matrix(builder, b, false));
    tg_value *output = declare_matrix(builder, result, true);
    store(builder, output, NULL, tg_tile_dot(builder, left, right, load_all(builder, output)));
    return builder->kernel;
}

// The plain path gives these exact sums, so the matrix instructions must too.
static void test_product(void *context) {
    enum {
        ROWS = 32,
        COLUMNS = 64,
        DEPTH = 48,
        LIMIT = 125,
    };

    trial *test = context;
    matrix a = {test->factor_dtype, ROWS, DEPTH};
    matrix b = {test->factor_dtype, DEPTH, COLUMNS};
    matrix sums = {TG_F32, ROWS, COLUMNS};
    void *buffers[] = {put_matrix(test, a, LIMIT), put_matrix(test, b, LIMIT / 2 + 1),
                       put_matrix(test, sums, LIMIT)};
    run(test, build_product(&test->arena, a, b, sums), buffers, NULL);
    const float *results = take_from_device(test, buffers[2], sizeof(float) * ROWS * COLUMNS);
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int sum = element(i / COLUMNS, i % COLUMNS, LIMIT);
        for (int k = 0; k < DEPTH; k++) {
            sum += element(i / COLUMNS, k, LIMIT) * element(k, i % COLUMNS, LIMIT / 2 + 1);
        }
        if (results[i] != (float)sum) {
            fail(test, "they gave a wrong answer");
        }
    }
}

static void test_matrix_instructions(trial *test, tg_group_limits *limits) {
    static const tg_dtype dtypes[] = {TG_F16, TG_BF16, TG_F32};
    test->target.group.allows_tf32 = true;
    for (int i = 0; i < TG_COUNT_OF(dtypes); i++) {
        test->factor_dtype = dtypes[i];
        tg_status status = tg_target_has_matrix(&test->target, dtypes[i])
                               ? tg_arena_run(&test->arena, test_product, test)
                               : NULL;
        if (status) {
            // Only the first is a warning, as they tend to fail together.
            bool is_first = limits->matrix_dtypes == test->target.group.matrix_dtypes;
            tg_log_write(is_first ? TG_LOG_WARNING : TG_LOG_INFO,
                         "the matrix instructions for %s stay off: %s", tg_dtype_name(dtypes[i]),
                         tg_status_message(status));
            limits->matrix_dtypes &= ~(1U << dtypes[i]);
            tg_status_free(status);
        }
    }
}

static tg_status run_tests(trial *test, tg_device *device) {
    TG_TRY(tg_arena_run(&test->arena, test_copies, test));
    TG_TRY(tg_arena_run(&test->arena, test_reduction, test));
    test_matrix_instructions(test, &device->target.group);
    // An instruction that it lacks may have cost the device.
    return tg_arena_run(&test->arena, test_copies, test);
}

tg_status tg_runtime_self_test(tg_device *device) {
    trial test = {.target = device->target};
    TG_TRY(tg_stream_create(device, &test.stream));
    tg_status status = run_tests(&test, device);
    tg_stream_destroy(test.stream);
    tg_arena_release(&test.arena);
    return tg_status_annotate(status, "the self-test failed");
}
