// Creating executables, and planning and running their calls, on programs written by hand.
#include <math.h>

#include "graph/execute/plan_cache.h"
#include "graph/execute/stock.h"
#include "support/handmade.h"
#include "trace/counters.h"

static tg_executable *create(void (*write)(handmade *made)) {
    tg_executable *executable = NULL;
    CHECK_OK(handmade_create(write, INT64_MAX, &executable));
    return executable;
}

// 12 times x, through ten temporaries.
static void write_chain(handmade *made) {
    int x = handmade_input(made, TG_DYNAMIC, false);
    int sum = x;
    for (int i = 0; i < 10; i++) {
        sum = handmade_sum(made, TG_BUFFER_TEMPORARY, sum, x);
    }
    handmade_sum(made, TG_BUFFER_OUTPUT, sum, x);
}

static void run_chain(tg_executable *executable, int64_t length) {
    array *x = array_create(length, (float)length);
    handmade_expect(executable, &x, 1, 12 * (float)length);
    array_release(x);
}

TEST(each_length_is_planned_once) {
    tg_executable *executable = create(write_chain);
    for (int round = 0; round < 3; round++) {
        for (int length = 0; length < TG_CACHED_PLANS; length++) {
            run_chain(executable, length);
        }
    }
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_PLANS), TG_CACHED_PLANS);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_PRODUCT_FLOPS),
                3 * 11 * TG_CACHED_PLANS * (TG_CACHED_PLANS - 1) / 2);
    tg_executable_destroy(executable);
}

TEST(the_plan_unused_for_longest_gives_way) {
    tg_executable *executable = create(write_chain);
    for (int length = 1; length <= 100; length++) {
        run_chain(executable, length);
        run_chain(executable, 1000);
    }
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_PLANS), 101);
    run_chain(executable, 1);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_PLANS), 102);
    tg_executable_destroy(executable);
}

TEST(a_chain_needs_two_buffers_and_gives_them_back) {
    enum {
        LENGTH = 1 << 18
    };

    tg_executable *executable = create(write_chain);
    run_chain(executable, LENGTH);
    CHECK_EQUAL(tg_stock_idle_bytes() / (LENGTH * (int64_t)sizeof(float)), 2);
    tg_executable_destroy(executable);
    CHECK_EQUAL(tg_stock_idle_bytes(), 0);
}

static void run_many_lengths(void *executable, int thread) {
    for (int i = 0; i < 300; i++) {
        run_chain(executable, (i + thread) % 50 * (i % 7 ? 1 : 1000));
    }
}

TEST(eight_threads_call_while_plans_come_and_go) {
    tg_executable *executable = create(write_chain);
    test_on_threads(8, run_many_lengths, executable);
    tg_executable_destroy(executable);
}

static void write_requirement(handmade *made) {
    int x = handmade_input(made, TG_DYNAMIC, false);
    int y = handmade_input(made, TG_DYNAMIC, false);
    tg_size *lengths = TG_NEW(made->graph->arena, tg_size, 2);
    lengths[0] = handmade_length(made, x);
    lengths[1] = handmade_length(made, y);
    TG_PUSH(made->graph->arena, &made->graph->requirements,
            (tg_requirement){tg_size_equal(lengths[0], lengths[1]), "lengths {} and {} differ",
                             "model/add", 2, lengths});
    handmade_add(made, x, y, handmade_output(made, lengths[0]), 0)->origin = "model/sum";
}

TEST(failures_name_the_op_and_the_values) {
    tg_executable *executable = create(write_requirement);
    array *three = array_create(3, 1);
    array *five = array_create(5, 2);
    array *result = NULL;
    CHECK_FAILS(handmade_call(executable, (array *[]){three, five}, 2, &result),
                TG_INVALID_ARGUMENT, "model/add: lengths 3 and 5 differ");
    handmade_expect(executable, (array *[]){five, five}, 2, 4);
    five->elements[4] = NAN;
    CHECK_FAILS(handmade_call(executable, (array *[]){five, five}, 2, &result), TG_INVALID_ARGUMENT,
                "model/sum: ");
    array_release(three);
    array_release(five);
    tg_executable_destroy(executable);
}

// Inputs of shapes [n], [n] and [4].
static void write_shared_unknown(handmade *made) {
    handmade_input(made, TG_DYNAMIC, false);
    tg_node twin = *made->graph->inputs.items[0].node;
    twin.attributes.number = 1;
    TG_PUSH(made->graph->arena, &made->graph->inputs,
            (tg_graph_input){tg_graph_intern(made->graph, &twin), false, NULL});
    handmade_input(made, 4, false);
}

static void check_refused(tg_executable *executable, const tg_tensor *inputs, const char *why) {
    CHECK(!tg_executable_accepts(executable, inputs));
    CHECK_FAILS(tg_executable_run(executable, &(tg_call){.inputs = inputs}), TG_INVALID_ARGUMENT,
                why);
}

TEST(inputs_must_have_the_ranks_and_extents_of_the_graph) {
    tg_executable *executable = create(write_shared_unknown);
    tg_tensor four = {.rank = 1, .extents = {4}};
    tg_tensor seven = {.rank = 1, .extents = {7}};
    tg_tensor negative = {.rank = 1, .extents = {-1}};
    tg_tensor matrix = {.rank = 2, .extents = {4, 1}};
    CHECK(tg_executable_accepts(executable, (tg_tensor[]){seven, seven, four}));
    CHECK_OK(tg_executable_run(executable, &(tg_call){.inputs = (tg_tensor[]){four, four, four}}));
    check_refused(executable, (tg_tensor[]){seven, four, four},
                  "axis 0 of input 1 has extent 4, but should have 7");
    check_refused(executable, (tg_tensor[]){seven, seven, seven},
                  "axis 0 of input 2 has extent 7, but should have 4");
    check_refused(executable, (tg_tensor[]){four, four, matrix}, "input 2 has rank 2");
    check_refused(executable, (tg_tensor[]){negative, negative, four}, "negative");
    tg_executable_destroy(executable);
}

// A temporary of the input's length squared, and an output of its length.
static void write_square(handmade *made) {
    int x = handmade_input(made, TG_DYNAMIC, false);
    tg_size length = handmade_length(made, x);
    int square = handmade_buffer(made, TG_BUFFER_TEMPORARY, tg_size_mul(length, length));
    handmade_add(made, x, x, square, 0);
    handmade_sum(made, TG_BUFFER_OUTPUT, square, x);
}

static tg_status refuse_output(void *context, int output, int rank, const int64_t *extents,
                               void **out_data) {
    (void)context, (void)rank, (void)extents, (void)out_data;
    return tg_status_make(TG_UNAVAILABLE, "no room for output %d", output);
}

static tg_status run_without_data(tg_executable *executable, int64_t length) {
    tg_tensor input = {.rank = 1, .extents = {length}};
    return tg_executable_run(executable,
                             &(tg_call){.inputs = &input, .allocate_output = refuse_output});
}

TEST(sizes_that_overflow_or_cannot_be_had_are_statuses) {
    tg_executable *executable = create(write_square);
    CHECK_FAILS(run_without_data(executable, INT64_MAX), TG_RESOURCE_EXHAUSTED, "output 0");
    CHECK_FAILS(run_without_data(executable, 1L << 40), TG_RESOURCE_EXHAUSTED, "too large");
    CHECK_FAILS(run_without_data(executable, 1L << 27), TG_RESOURCE_EXHAUSTED, "out of memory");
    CHECK_FAILS(run_without_data(executable, 10), TG_UNAVAILABLE, "no room for output 0");
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_LAUNCHES), 0);
    tg_executable_destroy(executable);
}

static void fail_in_graph_arena(handmade *made) {
    write_chain(made);
    tg_arena_fail(made->graph->arena, TG_UNIMPLEMENTED, "in the graph");
}

static void fail_in_kernel_arena(handmade *made) {
    write_chain(made);
    tg_arena_fail(made->kernel_arena, TG_UNIMPLEMENTED, "in a kernel");
}

static void derive_from_plain_input(handmade *made) {
    int x = handmade_input(made, 4, false);
    handmade_sum(made, TG_BUFFER_OUTPUT, x, handmade_sum(made, TG_BUFFER_DERIVED, x, x));
}

TEST(a_failure_in_either_arena_unwinds) {
    tg_executable *executable = NULL;
    CHECK_FAILS(handmade_create(fail_in_graph_arena, 0, &executable), TG_UNIMPLEMENTED, "graph");
    CHECK_FAILS(handmade_create(fail_in_kernel_arena, 0, &executable), TG_UNIMPLEMENTED, "kernel");
    CHECK_FAILS(handmade_create(derive_from_plain_input, 0, &executable), TG_INTERNAL, "weights");
    CHECK(!executable);
}
