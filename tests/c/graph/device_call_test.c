// Calls of an executable on a device: what is copied, what is kept, and whose memory holds it.
#include <stdlib.h>

#include "graph/build.h"
#include "graph/executable.h"
#include "support/devices.h"
#include "support/stand_in.h"
#include "test.h"
#include "trace/counters.h"

enum {
    LENGTH = 12,
    BYTES = LENGTH * sizeof(float),
};

static const float table[LENGTH] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8};
static const float values[LENGTH] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
static const int64_t taken = 7;

// The first few elements of x * table, less their greatest. That takes a temporary.
static void build(tg_graph *graph, void *context) {
    (void)context;
    tg_node *x = tg_build_input(graph, TG_F32, 1, (int64_t[]){LENGTH}, false);
    int count = 0;
    tg_size length =
        tg_build_sizes_of(graph, tg_build_input(graph, TG_I64, 0, NULL, false), &count)[0];
    tg_node *scaled = tg_build_binary(
        graph, TG_MUL, x, tg_build_constant(graph, TG_F32, 1, (int64_t[]){LENGTH}, table));
    tg_node *start = tg_build_slice(graph, scaled, 0, tg_size_constant(graph->sizes, 0), length, 1);
    tg_build_output(graph, tg_build_binary(graph, TG_SUB, start,
                                           tg_build_reduce(graph, TG_MAX, scaled, 1, true)));
}

typedef struct caller {
    tg_device *device;
    tg_executable *executable;
    tg_tensor inputs[2];
    tg_call call;
    void *output;
    int leases;
    int refusals; // Still to come.
} caller;

static tg_status allocate_output(void *context, int output, int rank, const int64_t *extents,
                                 void **out_data) {
    CHECK(output == 0 && rank == 1 && extents[0] == taken);
    *out_data = ((caller *)context)->output;
    return NULL;
}

static void *on_device(const caller *self, const void *data, int64_t bytes) {
    void *address = NULL;
    CHECK_OK(tg_device_allocate(self->device, bytes, &address));
    CHECK_OK(tg_stream_upload(self->call.stream, address, data, bytes));
    return address;
}

// The data is on the device, and the size on the host.
static caller *begin(tg_arena *arena) {
    caller *self = TG_NEW(arena, caller, 1);
    self->device = test_device() ? test_device() : test_require_device("opencl");
    self->call = (tg_call){.inputs = self->inputs,
                           .context = self,
                           .allocate_output = allocate_output,
                           .stream = test_stream(self->device)};
    self->output = on_device(self, table, BYTES);
    self->inputs[0] =
        (tg_tensor){.data = on_device(self, values, BYTES), .rank = 1, .extents = {LENGTH}};
    self->inputs[1] = (tg_tensor){.data = &taken, .is_on_host = true};
    CHECK_OK(tg_executable_create(self->device, build, NULL, &self->executable));
    return self;
}

static void call_and_expect_copies(caller *self, int64_t to_device, int64_t to_host) {
    CHECK_OK(tg_stream_fill(self->call.stream, self->output, 0xFF, BYTES));
    int64_t sent = tg_counter_read(TG_COUNTER_BYTES_TO_DEVICE);
    int64_t fetched = tg_counter_read(TG_COUNTER_BYTES_TO_HOST);
    int64_t launches = tg_counter_read(TG_COUNTER_DEVICE_LAUNCHES);
    CHECK_OK(tg_executable_run(self->executable, &self->call));
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_BYTES_TO_DEVICE) - sent, to_device);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_BYTES_TO_HOST) - fetched, to_host);
    CHECK(tg_counter_read(TG_COUNTER_DEVICE_LAUNCHES) > launches);

    float results[LENGTH];
    CHECK_OK(tg_stream_download(self->call.stream, results, self->output, BYTES));
    for (int i = 0; i < taken; i++) {
        CHECK_CLOSE(results[i], values[i] * table[i] - 96, 0);
    }
}

TEST(only_what_is_in_the_wrong_place_is_copied) {
    caller *self = begin(arena);
    call_and_expect_copies(self, BYTES, 0); // The constant, which then stays.
    call_and_expect_copies(self, 0, 0);

    self->inputs[1] = (tg_tensor){.data = on_device(self, &taken, sizeof taken)};
    call_and_expect_copies(self, 0, sizeof taken);
    self->inputs[1].host_copy = &taken;
    call_and_expect_copies(self, 0, 0);

    self->inputs[0].data = values;
    self->inputs[0].is_on_host = true;
    call_and_expect_copies(self, BYTES, 0);
    tg_executable_destroy(self->executable);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_WEIGHT_CACHE_BYTES), 0);
}

TEST(each_stream_has_its_own_constants) {
    caller *self = begin(arena);
    call_and_expect_copies(self, BYTES, 0);
    CHECK_OK(tg_stream_create(self->device, &self->call.stream));
    call_and_expect_copies(self, BYTES, 0);
    call_and_expect_copies(self, 0, 0);
    tg_stream_destroy(self->call.stream);

    self->call.stream = NULL;
    CHECK_FAILS(tg_executable_run(self->executable, &self->call), TG_INVALID_ARGUMENT, "stream");
    tg_executable_destroy(self->executable);
}

// Two threads share each stream, and the two streams keep taking the constant from each other.
typedef struct crowd {
    tg_executable *executable;
    tg_stream *streams[2];
} crowd;

static void call_often(void *context, int thread) {
    const crowd *all = context;
    tg_stream *stream = all->streams[thread % 2];
    float x[LENGTH] = {0};
    caller self = {.inputs = {{x, 1, {LENGTH}, .is_on_host = true}, {&taken, .is_on_host = true}}};
    self.call = (tg_call){self.inputs, .context = &self, .allocate_output = allocate_output,
                          .stream = stream};
    CHECK_OK(tg_stream_borrow(stream, BYTES, &self.output));
    for (int round = 0; round < 50; round++) {
        float factor = (float)(1 + 100 * thread + round);
        for (int i = 0; i < LENGTH; i++) {
            x[i] = values[i] * factor;
        }
        CHECK_OK(tg_executable_run(all->executable, &self.call));
        CHECK_OK(tg_stream_download(stream, x, self.output, BYTES));
        for (int i = 0; i < taken; i++) {
            CHECK_CLOSE(x[i], (values[i] * table[i] - 96) * factor, 0);
        }
    }
}

TEST(threads_call_at_once_on_one_stream_and_on_two) {
    tg_device *device = test_device() ? test_device() : test_stand_in("cuda");
    crowd all = {0};
    CHECK_OK(tg_executable_create(device, build, NULL, &all.executable));
    CHECK_OK(tg_stream_create(device, &all.streams[0]));
    CHECK_OK(tg_stream_create(device, &all.streams[1]));
    test_on_threads(4, call_often, &all);
    CHECK(tg_counter_read(TG_COUNTER_DEVICE_LAUNCHES) >= 200);
    tg_executable_destroy(all.executable);
    tg_stream_destroy(all.streams[0]);
    tg_stream_destroy(all.streams[1]);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_WEIGHT_CACHE_BYTES), 0);
}

typedef struct lease {
    caller *owner;
    void *address;
} lease;

static tg_status allocate(void *context, int64_t bytes, void **out_address, void **out_token) {
    caller *self = context;
    if (self->refusals > 0) {
        self->refusals--;
        return tg_status_make(TG_RESOURCE_EXHAUSTED, "the caller has no room");
    }
    CHECK_OK(tg_device_allocate(self->device, bytes, out_address));
    lease *token = malloc(sizeof *token);
    CHECK(token);
    *token = (lease){self, *out_address};
    *out_token = token;
    self->leases++;
    return NULL;
}

static void release(void *token) {
    lease *ended = token;
    ended->owner->leases--;
    tg_device_release(ended->owner->device, ended->address);
    free(ended);
}

static caller *begin_with_allocator(tg_arena *arena) {
    caller *self = begin(arena);
    self->call.allocate = allocate;
    self->call.release = release;
    return self;
}

TEST(the_callers_allocator_gets_all_of_its_memory_back) {
    caller *self = begin_with_allocator(arena);
    call_and_expect_copies(self, BYTES, 0);
    CHECK_EQUAL(self->leases, 1);

    self->refusals = 1;
    CHECK_FAILS(tg_executable_run(self->executable, &self->call), TG_RESOURCE_EXHAUSTED, "no room");
    call_and_expect_copies(self, 0, 0);
    tg_executable_destroy(self->executable);
    CHECK_EQUAL(self->leases, 0);
}

TEST(a_constant_that_cannot_be_kept_is_copied_in_each_call) {
    caller *self = begin_with_allocator(arena);
    self->refusals = 1;
    call_and_expect_copies(self, BYTES, 0);
    call_and_expect_copies(self, BYTES, 0);
    CHECK_EQUAL(self->leases, 0);
    tg_executable_destroy(self->executable);
}

// Work on weights.

enum {
    SIDE = 64
};

static void build_square(tg_graph *graph, void *allows_tf32) {
    graph->options.allows_tf32 = *(bool *)allows_tf32;
    tg_node *weight = tg_build_input(graph, TG_F32, 2, (int64_t[]){SIDE, SIDE}, true);
    tg_node *x = tg_build_input(graph, TG_F32, 2, (int64_t[]){SIDE, SIDE}, false);
    tg_build_output(
        graph,
        tg_build_binary(graph, TG_SUB, tg_build_matmul(graph, weight, weight, false, false), x));
}

static tg_status give_output(void *context, int output, int rank, const int64_t *extents,
                             void **out_data) {
    CHECK(output == 0 && rank == 2 && extents[0] == SIDE);
    *out_data = ((caller *)context)->output;
    return NULL;
}

static void *hold(void *context, int input) {
    (void)input;
    return context;
}

static void let_go(void *token) {
    (void)token;
}

TEST(what_tf32_made_of_a_weight_does_not_serve_a_graph_that_forbids_it) {
    const float element = 1 + 0x1p-12F; // TF32 makes it 1.
    float *elements = TG_NEW(arena, float, SIDE *SIDE);
    for (int i = 0; i < SIDE * SIDE; i++) {
        elements[i] = element;
    }
    caller self = {.device = test_stand_in("cuda")};
    self.call =
        (tg_call){self.inputs,         .context = &self,  .allocate_output = give_output,
                  .hold_weight = hold, .release = let_go, .stream = test_stream(self.device)};
    int64_t bytes = sizeof(float) * SIDE * SIDE;
    self.output = on_device(&self, elements, bytes);
    self.inputs[0] = self.inputs[1] =
        (tg_tensor){.data = on_device(&self, elements, bytes), .rank = 2, .extents = {SIDE, SIDE}};

    tg_executable *executables[2];
    for (int i = 0; i < 2; i++) {
        bool allows_tf32 = i == 0;
        float first = 0;
        CHECK_OK(tg_executable_create(self.device, build_square, &allows_tf32, &executables[i]));
        CHECK_OK(tg_executable_run(executables[i], &self.call));
        CHECK_OK(tg_stream_download(self.call.stream, &first, self.output, sizeof first));
        CHECK_CLOSE(first, SIDE * (allows_tf32 ? 1 : element * element) - element, 1e-4);
    }
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_WEIGHT_REFRESHES), 2);
    tg_executable_destroy(executables[0]);
    tg_executable_destroy(executables[1]);
}
