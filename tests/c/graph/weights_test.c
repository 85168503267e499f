// Keeping, sharing and refreshing work on weights, on programs written by hand.
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "graph/execute/keeper.h"
#include "graph/execute/stock.h"
#include "support/handmade.h"
#include "trace/counters.h"

enum {
    LENGTH = 1 << 14,
    BYTES = LENGTH * sizeof(float)
};

enum {
    X,
    U,
    V,
    BIAS,
    INPUT_COUNT
};

// x + 3u + 2v + bias, in three steps after three on weights, of which two are kept.
static void write_model(handmade *made) {
    int x = handmade_input(made, LENGTH, false);
    int u = handmade_input(made, LENGTH, true);
    int v = handmade_input(made, LENGTH, true);
    int bias = handmade_input(made, LENGTH, true);
    int two_u = handmade_sum(made, TG_BUFFER_DERIVED, u, u);
    int three_u = handmade_sum(made, TG_BUFFER_DERIVED, two_u, u);
    int two_v = handmade_sum(made, TG_BUFFER_DERIVED, v, v);
    int sum = handmade_sum(made, TG_BUFFER_TEMPORARY, x, three_u);
    sum = handmade_sum(made, TG_BUFFER_TEMPORARY, sum, two_v);
    handmade_sum(made, TG_BUFFER_OUTPUT, sum, bias);
}

typedef struct model {
    tg_executable *executable;
    array *inputs[INPUT_COUNT];
} model;

static tg_executable *create(void (*write)(handmade *made), int64_t cache_limit) {
    tg_executable *executable = NULL;
    CHECK_OK(handmade_create(write, cache_limit, &executable));
    return executable;
}

static model begin(void (*write)(handmade *made), int64_t cache_limit) {
    model m = {.executable = create(write, cache_limit)};
    for (int i = 0; i < INPUT_COUNT; i++) {
        m.inputs[i] = array_create(LENGTH, (float)(i + 1));
    }
    return m;
}

static int64_t kept_buffers(void) {
    return tg_counter_read(TG_COUNTER_WEIGHT_CACHE_BYTES) / BYTES;
}

static bool is_held(const model *m, int input) {
    return m->inputs[input]->references > 1;
}

static void end(model *m) {
    tg_executable_destroy(m->executable);
    for (int i = 0; i < INPUT_COUNT; i++) {
        CHECK(!is_held(m, i));
        array_release(m->inputs[i]);
    }
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_WEIGHT_CACHE_BYTES), 0);
}

// Gives the number of launches.
static int run(tg_executable *executable, array *const *inputs) {
    float expected = inputs[X]->elements[0] + 3 * inputs[U]->elements[0] +
                     2 * inputs[V]->elements[0] + inputs[BIAS]->elements[0];
    return handmade_expect(executable, inputs, INPUT_COUNT, expected);
}

static int call(const model *m) {
    return run(m->executable, m->inputs);
}

TEST(work_is_done_once_and_only_its_weights_are_held) {
    model m = begin(write_model, INT64_MAX);
    CHECK_EQUAL(call(&m), 6);
    for (int i = 0; i < 2 * TG_LONGEST_PAUSE; i++) {
        array_assign(&m.inputs[X], (float)i);
        array_assign(&m.inputs[BIAS], (float)i);
        CHECK_EQUAL(call(&m), 3);
    }
    CHECK(!is_held(&m, X) && is_held(&m, U) && is_held(&m, V) && !is_held(&m, BIAS));
    CHECK_EQUAL(kept_buffers(), 2);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_WEIGHT_REFRESHES), 1);
    end(&m);
}

TEST(a_change_redoes_only_what_depends_on_it) {
    // The limit leaves no room for a stale copy beside a new one.
    model m = begin(write_model, 2 * (int64_t)BYTES);
    call(&m);
    for (int round = 0; round < 10; round++) {
        int changed = round % 2 ? U : V;
        array_assign(&m.inputs[changed], (float)(10 + round));
        CHECK_EQUAL(call(&m), changed == U ? 5 : 4);
        for (int i = 0; i < TG_STEADY_CALLS; i++) {
            CHECK_EQUAL(call(&m), 3);
        }
    }
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_PLANS), 1);
    end(&m);
}

TEST(executables_of_one_model_share_their_work) {
    model m = begin(write_model, INT64_MAX);
    tg_executable *first = create(write_model, INT64_MAX);
    CHECK_EQUAL(run(first, m.inputs), 6);
    CHECK_EQUAL(call(&m), 3);
    CHECK_EQUAL(kept_buffers(), 2);
    tg_executable_destroy(first);
    CHECK_EQUAL(call(&m), 3);
    end(&m);
}

TEST(an_idle_executable_loses_its_stale_copies_too) {
    model m = begin(write_model, INT64_MAX);
    tg_executable *idle = create(write_model, INT64_MAX);
    run(idle, m.inputs);
    call(&m);
    array *old = m.inputs[V];
    m.inputs[V] = array_create(LENGTH, 50);
    call(&m);
    CHECK_EQUAL(kept_buffers(), 2);
    CHECK_EQUAL(old->references, 1);
    CHECK_EQUAL(run(idle, m.inputs), 3);
    array_release(old);
    tg_executable_destroy(idle);
    end(&m);
}

static void write_twins(handmade *made) {
    int u = handmade_input(made, LENGTH, true);
    int v = handmade_input(made, LENGTH, true);
    int two_u = handmade_sum(made, TG_BUFFER_DERIVED, u, u);
    handmade_sum(made, TG_BUFFER_OUTPUT, two_u, handmade_sum(made, TG_BUFFER_DERIVED, v, v));
}

TEST(one_weight_in_two_places_is_worked_on_once) {
    model m = begin(write_model, INT64_MAX);
    tg_executable *twins = create(write_twins, INT64_MAX);
    CHECK_EQUAL(handmade_expect(twins, (array *[]){m.inputs[U], m.inputs[U]}, 2, 8), 2);
    CHECK_EQUAL(kept_buffers(), 1);
    CHECK_EQUAL(handmade_expect(twins, (array *[]){m.inputs[U], m.inputs[V]}, 2, 10), 3);
    tg_executable_destroy(twins);
    end(&m);
}

static float constant;

// 2 (u + constant).
static void write_with_constant(handmade *made) {
    int u = handmade_input(made, LENGTH, true);
    int sum = handmade_sum(made, TG_BUFFER_DERIVED, u, handmade_constant(made, LENGTH, constant));
    handmade_sum(made, TG_BUFFER_OUTPUT, sum, sum);
}

TEST(work_with_other_constants_is_not_shared) {
    array *u = array_create(LENGTH, 1);
    tg_executable *executables[4];
    for (int i = 0; i < TG_COUNT_OF(executables); i++) {
        constant = (float)(i % 2);
        executables[i] = create(write_with_constant, INT64_MAX);
        CHECK_EQUAL(handmade_expect(executables[i], &u, 1, 2 + 2 * constant), i < 2 ? 2 : 1);
    }
    for (int i = 0; i < TG_COUNT_OF(executables); i++) {
        tg_executable_destroy(executables[i]);
    }
    array_release(u);
}

TEST(a_weight_that_keeps_changing_is_let_go_and_later_held_again) {
    model m = begin(write_model, INT64_MAX);
    int copies = 0;
    for (int step = 0; step < 4 * TG_LONGEST_PAUSE; step++) {
        CHECK_EQUAL(call(&m), step ? 4 : 6);
        CHECK(is_held(&m, U));
        copies += is_held(&m, V);
        array_assign(&m.inputs[V], (float)step);
    }
    CHECK(copies <= 10);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_PLANS), 2);

    for (int i = 0; i <= TG_LONGEST_PAUSE; i++) {
        call(&m);
    }
    CHECK(is_held(&m, V));
    CHECK_EQUAL(call(&m), 3);
    end(&m);
}

TEST(a_weight_that_cannot_be_held_is_worked_on_in_each_call) {
    model m = begin(write_model, INT64_MAX);
    m.inputs[U]->refuses_holds = true;
    call(&m);
    for (int i = 0; i < 3 * TG_SHORTEST_PAUSE; i++) {
        array_assign(&m.inputs[U], (float)i);
        CHECK_EQUAL(call(&m), 5);
    }
    CHECK_EQUAL(kept_buffers(), 1);
    end(&m);
}

TEST(a_full_cache_leaves_the_work_to_each_call_until_there_is_room) {
    model m = begin(write_model, 3 * (int64_t)BYTES);
    model other = begin(write_model, 3 * (int64_t)BYTES);
    call(&other);
    call(&m);
    CHECK_EQUAL(call(&m), 4);
    CHECK_EQUAL(kept_buffers(), 3);
    CHECK(is_held(&m, U) && !is_held(&m, V));

    tg_executable_destroy(other.executable);
    other.executable = NULL;
    for (int i = 0; i < TG_LONGEST_PAUSE; i++) {
        call(&m);
    }
    CHECK_EQUAL(call(&m), 3);
    end(&m);
    end(&other);
}

enum {
    LAYERS = 20
};

// The program does all its work on weights first.
static void write_layers(handmade *made) {
    int doubled[LAYERS];
    int sum = handmade_input(made, LENGTH, false);
    int weight = handmade_input(made, LENGTH, true);
    for (int i = 0; i < LAYERS; i++) {
        doubled[i] = handmade_sum(made, TG_BUFFER_DERIVED, weight, weight);
    }
    for (int i = 0; i < LAYERS; i++) {
        tg_buffer_kind kind = i == LAYERS - 1 ? TG_BUFFER_OUTPUT : TG_BUFFER_TEMPORARY;
        sum = handmade_sum(made, kind, sum, doubled[i]);
    }
}

TEST(work_in_the_call_is_done_just_before_its_use) {
    model m = begin(write_layers, 0);
    CHECK_EQUAL(handmade_expect(m.executable, m.inputs, 2, 1 + 4 * LAYERS), 2 * LAYERS);
    CHECK_EQUAL(tg_stock_idle_bytes() / BYTES, 3);
    end(&m);
}

// The derived buffer `joined` is [2u, 3u + v], and its second half is made by way of its first.
static void write_parts(handmade *made) {
    int u = handmade_input(made, LENGTH, true);
    int v = handmade_input(made, LENGTH, true);
    tg_size both = tg_size_times(handmade_length(made, u), 2);
    int joined = handmade_buffer(made, TG_BUFFER_DERIVED, both);
    handmade_add(made, u, u, joined, 0);
    int three_u = handmade_sum(made, TG_BUFFER_DERIVED, joined, u);
    handmade_add(made, three_u, v, joined, LENGTH);
    int output = handmade_output(made, both);
    handmade_add(made, joined, joined, output, 0);
    handmade_add(made, three_u, v, output, 0);
}

TEST(a_derived_buffer_may_be_written_in_parts) {
    model m = begin(write_parts, INT64_MAX);
    for (int round = 0; round < 400; round++) {
        if (test_random_between(0, round < 200 ? 2 : 20) == 0) {
            array_assign(&m.inputs[test_random_between(0, 1)], (float)round);
        }
        float half = 3 * m.inputs[0]->elements[0] + m.inputs[1]->elements[0];
        array *result = NULL;
        CHECK_OK(handmade_call(m.executable, m.inputs, 2, &result));
        CHECK_CLOSE(result->elements[0], half, 0);
        CHECK_CLOSE(result->elements[2 * LENGTH - 1], 2 * half, 0);
        array_release(result);
    }
    end(&m);
}

// Variables that threads read and assign, as a framework's are.
typedef struct shared_model {
    model model;
    pthread_mutex_t mutex;
    atomic_int calls;
} shared_model;

static void call_with_snapshot(shared_model *shared, tg_executable *executable) {
    array *inputs[INPUT_COUNT];
    pthread_mutex_lock(&shared->mutex);
    int number = shared->calls++;
    // Spells of frequent change alternate with quiet ones.
    if (number % (number / 500 % 2 ? 40 : 3) == 0) {
        array_assign(&shared->model.inputs[number % 2 ? U : V], (float)(number % 1000));
    }
    for (int i = 0; i < INPUT_COUNT; i++) {
        inputs[i] = shared->model.inputs[i];
        inputs[i]->references++;
    }
    pthread_mutex_unlock(&shared->mutex);
    run(executable, inputs);
    for (int i = 0; i < INPUT_COUNT; i++) {
        array_release(inputs[i]);
    }
}

static void call_or_churn(void *context, int thread) {
    shared_model *shared = context;
    while (shared->calls < 4000) {
        tg_executable *own = thread == 0 ? create(write_model, INT64_MAX) : NULL;
        for (int i = 0; i < 5; i++) {
            call_with_snapshot(shared, own ? own : shared->model.executable);
        }
        tg_executable_destroy(own);
    }
}

TEST(threads_call_while_weights_change_and_executables_die) {
    shared_model shared = {.model = begin(write_model, INT64_MAX),
                           .mutex = PTHREAD_MUTEX_INITIALIZER};
    test_on_threads(8, call_or_churn, &shared);
    end(&shared.model);
}

static model forked;
static atomic_int warm_callers;
static atomic_bool has_forked;

static tg_status give_output(void *context, int output, int rank, const int64_t *extents,
                             void **out_data) {
    CHECK(output == 0 && rank == 1 && extents[0] == LENGTH);
    *out_data = context;
    return NULL;
}

// These calls allocate nothing, since the sanitizer's own allocator is not safe across fork.
static void call_until_forked(void) {
    float output[LENGTH];
    tg_tensor inputs[INPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; i++) {
        inputs[i] = (tg_tensor){.data = forked.inputs[i]->elements, .rank = 1, .extents = {LENGTH}};
    }
    tg_call request = {inputs, 1, .context = output, .allocate_output = give_output};
    CHECK_OK(tg_executable_run(forked.executable, &request));
    for (warm_callers++; !has_forked;) {
        CHECK_OK(tg_executable_run(forked.executable, &request));
    }
}

static void change_and_call(tg_arena *arena) {
    (void)arena;
    alarm(60);
    array_assign(&forked.inputs[V], 9);
    CHECK_EQUAL(call(&forked), 4);
}

static void call_or_fork(void *context, int thread) {
    (void)context;
    if (thread > 0) {
        call_until_forked();
        return;
    }
    while (warm_callers < 2) {
        sched_yield();
    }
    for (int round = 0; round < 20; round++) {
        test_in_child(change_and_call);
    }
    has_forked = true;
}

TEST(a_child_forked_during_calls_can_call) {
    forked = begin(write_model, INT64_MAX);
    call(&forked);
    test_on_threads(3, call_or_fork, NULL);
    end(&forked);
}
