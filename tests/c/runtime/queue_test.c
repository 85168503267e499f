// Launches on a device: reports, spills and arguments in memory. The stand-in runs work only once
// it is waited for, so it shows what is given back or overwritten too early.
#include <stdlib.h>

#include "runtime/loaded.h"
#include "support/devices.h"
#include "support/stand_in.h"
#include "test.h"
#include "tile/builder.h"
#include "trace/counters.h"

static tg_device *start(void) {
    return test_device() ? test_device() : test_stand_in("musa");
}

// Opens a kernel whose grid has as many points as argument 0 says.
static tg_builder *begin_points(tg_arena *arena, int argument_count) {
    tg_builder *builder = tg_tile_begin(arena, "test");
    for (int i = 0; i < argument_count; i++) {
        tg_tile_declare_argument(builder);
    }
    tg_tile_declare_axis(builder, (tg_grid_axis){.extent = TG_DYNAMIC, .argument = 0});
    return builder;
}

static const tg_loaded_kernel *load(const tg_target *target, const tg_kernel *kernel) {
    const tg_loaded_kernel *loaded = NULL;
    CHECK_OK(tg_runtime_load(target, &kernel, 1, &loaded));
    return loaded;
}

// Prints each point, and fails at those from argument 1 on.
static const tg_loaded_kernel *load_reporting(tg_arena *arena, const tg_device *device) {
    tg_builder *builder = begin_points(arena, 2);
    builder->location = (tg_location){"model.py", 12};
    tg_value *values[] = {tg_tile_program_id(builder, 0), tg_tile_argument(builder, 1, false)};
    tg_tile_print(builder, "{} of {}", values, 2);
    tg_tile_check(builder, tg_tile_binary(builder, TG_LT, values[0], values[1]),
                  "{} is not below {}", values, 2);
    tg_tile_print(builder, "passed", NULL, 0);
    return load(&device->target, builder->kernel);
}

static void expect_finish(tg_queue *queue, const char *failure, const char *lines) {
    char *text = NULL;
    size_t length = 0;
    tg_runtime_redirect_prints(open_memstream(&text, &length));
    CHECK_FAILS(tg_runtime_finish(queue), failure ? TG_INVALID_ARGUMENT : TG_OK,
                failure ? failure : "");
    CHECK(fclose(tg_runtime_redirect_prints(NULL)) == 0);
    CHECK_STRING(text, lines);
    free(text);
}

TEST(the_earliest_failure_is_given_after_the_prints_up_to_it) {
    tg_device *device = start();
    const tg_loaded_kernel *kernel = load_reporting(arena, device);
    tg_queue queue = {.stream = test_stream(device)};
    CHECK_OK(tg_runtime_enqueue(&queue, kernel, NULL, (int64_t[]){2, 9}, "first"));
    CHECK_OK(tg_runtime_enqueue(&queue, kernel, NULL, (int64_t[]){0, 0}, "empty"));
    CHECK_OK(tg_runtime_enqueue(&queue, kernel, NULL, (int64_t[]){3, 1}, "second"));
    CHECK_OK(tg_runtime_enqueue(&queue, kernel, NULL, (int64_t[]){100, 0}, "third"));
    expect_finish(&queue, "second: model.py:12: 1 is not below 1",
                  "0 of 9\npassed\n1 of 9\npassed\n0 of 1\npassed\n1 of 1\n2 of 1\n");

    // The next call borrows the same reports.
    CHECK_OK(tg_runtime_enqueue(&queue, kernel, NULL, (int64_t[]){1, 1}, NULL));
    expect_finish(&queue, NULL, "0 of 1\npassed\n");
    expect_finish(&queue, NULL, "");
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_DEVICE_LAUNCHES), 5);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_LAUNCHES), 5);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_BYTES_TO_HOST), 0);
}

TEST(a_kernel_runs_only_where_it_was_loaded) {
    tg_device *device = start();
    tg_device *host = test_require_device("cpu");
    const int64_t arguments[] = {1, 0};
    tg_queue queue = {.stream = test_stream(host)};
    const tg_loaded_kernel *kernel = load_reporting(arena, device);
    CHECK_FAILS(tg_runtime_enqueue(&queue, kernel, NULL, arguments, NULL), TG_INTERNAL, "another");
    CHECK_FAILS(tg_runtime_launch(kernel, NULL, arguments, 1), TG_INTERNAL, "on the host");
    CHECK_FAILS(tg_runtime_enqueue(&queue, load_reporting(arena, host), NULL, arguments, "here"),
                TG_INVALID_ARGUMENT, "here: model.py:12: 0 is not below 0");
}

enum {
    SIDE = 16,
    POINTS = 150,
    ARGUMENTS = 200,
};

// Transposes each square by way of scratch, and adds the last argument.
static const tg_kernel *build_turning(tg_arena *arena) {
    tg_builder *builder = begin_points(arena, ARGUMENTS);
    int number = tg_tile_declare_buffer(builder, TG_I64, true);
    tg_value *buffer = tg_tile_buffer(builder, number, TG_SHAPE(POINTS, SIDE, SIDE), NULL);
    tg_value *zero = tg_tile_index(builder, 0);
    tg_shape shape = TG_SHAPE(1, SIDE, SIDE);
    tg_access square =
        tg_tile_window(builder, buffer, (tg_value *[]){tg_tile_program_id(builder, 0), zero, zero});
    tg_access scratch = tg_tile_window(builder, tg_tile_scratch(builder, TG_I64, shape), NULL);
    tg_access filling = scratch;
    filling.value = tg_tile_load(builder, square, shape);
    tg_tile_store(builder, filling);
    tg_value *turned =
        tg_tile_transpose(builder, tg_tile_load(builder, scratch, shape), (int8_t[]){0, 2, 1});
    square.value =
        tg_tile_binary(builder, TG_ADD, turned, tg_tile_argument(builder, ARGUMENTS - 1, false));
    tg_tile_store(builder, square);
    return builder->kernel;
}

TEST(launches_that_spill_and_have_arguments_in_memory_follow_each_other) {
    tg_device *device = start();
    tg_target target = device->target;
    target.group.local_bytes = 256;
    target.group.parameter_bytes = 256;
    const tg_loaded_kernel *kernel = load(&target, build_turning(arena));
    CHECK(kernel->facts.workspace_bytes > 0 && kernel->facts.has_arguments_in_memory);

    static int64_t numbers[POINTS * SIDE * SIDE];
    for (int i = 0; i < TG_COUNT_OF(numbers); i++) {
        numbers[i] = i;
    }
    tg_queue queue = {.stream = test_stream(device)};
    void *address = NULL;
    CHECK_OK(tg_stream_borrow(queue.stream, sizeof numbers, &address));
    CHECK_OK(tg_stream_upload(queue.stream, address, numbers, sizeof numbers));
    int64_t arguments[ARGUMENTS] = {POINTS};
    for (int64_t addend = 1; addend <= 100; addend *= 10) {
        arguments[ARGUMENTS - 1] = addend;
        CHECK_OK(tg_runtime_enqueue(&queue, kernel, &address, arguments, NULL));
    }
    CHECK_OK(tg_runtime_finish(&queue));
    CHECK_OK(tg_stream_download(queue.stream, numbers, address, sizeof numbers));
    for (int i = 0; i < TG_COUNT_OF(numbers); i++) {
        CHECK_EQUAL(numbers[i], i - i % (SIDE * SIDE) + i % SIDE * SIDE + i / SIDE % SIDE + 111);
    }
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_BYTES_TO_DEVICE), sizeof numbers);
}
