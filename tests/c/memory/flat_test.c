// What Tegula holds does not grow with the number of calls, of shapes or of executables.
#include "memory/heap.h"
#include "memory/layer.h"
#include "tegula/ops.h"
#include "test.h"
#include "trace/counters.h"

enum {
    CALLS = 10000,
    SHAPES = 1000,
    // After so many, every bounded cache is full.
    SETTLING_CALLS = 100,
};

static tg_executable *layer;

// No call after the first few may leave more held than one of those did.
static void check_flat(void (*call)(int number), int count) {
    int64_t most = INT64_MIN;
    for (int i = 0; i < SETTLING_CALLS; i++) {
        call(i);
        most = heap_held_bytes() > most ? heap_held_bytes() : most;
    }
    int64_t compiles = tg_counter_read(TG_COUNTER_COMPILES);
    for (int i = SETTLING_CALLS; i < SETTLING_CALLS + count; i++) {
        call(i);
        CHECK_THAT(heap_held_bytes() <= most, "%ld more bytes are held after call %d",
                   (long)(heap_held_bytes() - most), i);
    }
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_COMPILES), compiles);
}

static void check_layer_is_flat(void (*call)(int number), int count) {
    CHECK_OK(layer_create(NULL, &layer));
    check_flat(call, count);
    tg_executable_destroy(layer);
    CHECK_EQUAL(layer_held_weights(), 0);
}

static void call_alike(int number) {
    (void)number;
    CHECK_OK(layer_call(layer, NULL, 5, 0));
}

TEST(calls_alike) {
    check_layer_is_flat(call_alike, CALLS);
}

static void call_with_new_weights(int number) {
    CHECK_OK(layer_call(layer, NULL, 5, number / 7 % 2));
}

TEST(calls_whose_weights_change) {
    check_layer_is_flat(call_with_new_weights, CALLS);
}

// The largest comes first, and all others come once.
static int count_rows(int number) {
    return LAYER_MAX_ROWS - number % LAYER_MAX_ROWS;
}

static void call_with_new_rows(int number) {
    CHECK_OK(layer_call(layer, NULL, count_rows(number), 0));
}

TEST(shapes_of_a_graph) {
    check_layer_is_flat(call_with_new_rows, SHAPES);
    CHECK(tg_counter_read(TG_COUNTER_PLANS) > SHAPES);
}

static void normalize_new_length(int number) {
    static float zeros[LAYER_MAX_ROWS];
    static float results[LAYER_MAX_ROWS];
    int length = count_rows(number);
    tg_array x = {zeros, TG_F32, .rank = 1, .extents = {length}};
    tg_array out = {results, TG_F32, .rank = 1, .extents = {length}};
    CHECK_OK(tg_ops_softmax(NULL, &x, &out));
    CHECK_CLOSE(results[length - 1], 1.0 / length, 1e-6);
}

TEST(shapes_in_the_kernel_library) {
    check_flat(normalize_new_length, SHAPES);
}

static void create_and_call(int number) {
    CHECK_OK(layer_create(NULL, &layer));
    call_alike(number);
    tg_executable_destroy(layer);
}

TEST(executables_that_come_and_go) {
    check_flat(create_and_call, SETTLING_CALLS);
}
