// Each allocation of a job fails in turn. The job must give its right result or say that memory ran
// out, keep nothing, and succeed the next time.
//
// Under ASan every allocation in an arena is one of the heap's, so that they are thousands. A short
// run takes a sample of those, and all of the others.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "collective/ring.h"
#include "fuzz/graphs.h"
#include "graph/execute/stock.h"
#include "memory/heap.h"
#include "memory/layer.h"
#include "support/devices.h"
#include "tegula/ops.h"
#include "test.h"
#include "trace/recording.h"
#include "xla/call.h"

// Present under ASan.
// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*)
__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);

enum {
    MAX_ALLOCATIONS = 1 << 20,
    MOST_FROM_A_RARE_CALLER = 40,
};

// In memory that is shared with forked processes.
typedef struct sweep {
    tg_status (*job)(void);
    int64_t count;
    const void *callers[MAX_ALLOCATIONS];
    int64_t refused;
    int64_t failures;
} sweep;

static sweep *current;

static void begin_sweep(tg_status (*job)(void)) {
    setenv("TEGULA_NUM_THREADS", "1", true); // So that the allocations keep their order.
    if (!current) {
        current =
            mmap(NULL, sizeof *current, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    }
    CHECK(current != MAP_FAILED);
    current->job = job;
    current->failures = 0;
}

static void count_allocations(tg_arena *arena) {
    (void)arena;
    heap_begin(-1, current->callers, MAX_ALLOCATIONS);
    CHECK_OK(current->job());
    current->count = heap_end();
    CHECK(current->count > 0 && current->count <= MAX_ALLOCATIONS);
}

static void run_with_refusal(void) {
    test_note("allocation %ld of %ld", (long)current->refused, (long)current->count);
    heap_begin(current->refused, NULL, 0);
    tg_status status = current->job();
    heap_end();
    if (status) {
        CHECK_FAILS(status, TG_RESOURCE_EXHAUSTED, "memory");
        current->failures++;
    }
}

static bool has_rare_caller(int64_t number) {
    int alike = 0;
    for (int64_t i = 0; i < current->count && alike <= MOST_FROM_A_RARE_CALLER; i++) {
        alike += current->callers[i] == current->callers[number];
    }
    return alike <= MOST_FROM_A_RARE_CALLER;
}

// Goes on to the next allocation to refuse, of which about `sample` are from the arenas.
static bool choose_next(int64_t sample) {
    while (++current->refused < current->count) {
        if (test_random_between(1, current->count) <= sample || has_rare_caller(current->refused)) {
            return true;
        }
    }
    CHECK(current->failures > 0);
    return false;
}

// For a job that has run before, and so leaves the process as it found it.
static void sweep_again(tg_status (*job)(void), int sample) {
    begin_sweep(job);
    CHECK_OK(job());
    count_allocations(NULL);
    int64_t held = heap_held_bytes();
    for (current->refused = -1; choose_next(test_is_full() ? current->count : sample);) {
        run_with_refusal();
        tg_stock_clear();
        CHECK_EQUAL(heap_held_bytes() - held, 0);
        CHECK_EQUAL(layer_held_weights(), 0);
    }
    CHECK_OK(job());
}

static void refuse_and_recover(tg_arena *arena) {
    (void)arena;
    run_with_refusal();
    CHECK_OK(current->job());
    CHECK(!__lsan_do_recoverable_leak_check || !__lsan_do_recoverable_leak_check());
}

// For a job that is the first of its process. Each try takes a process, so even a long run samples.
static void sweep_first(tg_status (*job)(void), int sample) {
    begin_sweep(job);
    test_in_child(count_allocations); // This one fills the code cache.
    test_in_child(count_allocations);
    for (current->refused = -1; choose_next(test_is_full() ? 50 * sample : sample);) {
        test_in_child(refuse_and_recover);
    }
}

// Parsers, and TensorFlow's optimizer.

static const fuzz_parser *parser;
static tg_bytes input;

static tg_status read_input(void) {
    bool is_accepted = false;
    return fuzz_read(parser, input, &is_accepted);
}

static void sweep_seeds(const fuzz_parser *chosen, fuzz_seeds seeds, int most) {
    parser = chosen;
    for (int i = 0; i < seeds.count && i < most; i++) {
        input = seeds.items[i];
        sweep_again(read_input, 100);
    }
}

TEST(parsers) {
    sweep_seeds(&fuzz_tile, fuzz_tile.draw_seeds(arena), 2);
    sweep_seeds(&fuzz_json, fuzz_json.draw_seeds(arena), 4);
    sweep_seeds(&fuzz_visibility, fuzz_visibility.draw_seeds(arena), 24);
}

TEST(the_optimizer) {
    fuzz_seeds graphs = test_is_full() ? fuzz_draw_graphs(arena) : fuzz_spell_structures(arena);
    sweep_seeds(&fuzz_protobuf, graphs, graphs.count);
}

// Graphs.

static tg_device *device;

static tg_status use_layer_on(tg_stream *stream) {
    tg_executable *executable = NULL;
    TG_TRY(layer_create(device, &executable));
    tg_status status = NULL;
    for (int call = 0; !status && call < 3; call++) {
        status = layer_call(executable, stream, 3 + call, call / 2);
    }
    tg_executable_destroy(executable);
    return status;
}

static tg_status use_layer(void) {
    return use_layer_on(NULL);
}

TEST(a_graph_from_its_building_to_its_calls) {
    sweep_again(use_layer, 300);
}

static tg_status use_layer_on_device(void) {
    tg_stream *stream = NULL;
    TG_TRY(tg_stream_create(device, &stream));
    tg_status status = use_layer_on(stream);
    tg_stream_destroy(stream);
    return status;
}

TEST(a_graph_on_a_device) {
    device = test_require_device("opencl");
    sweep_again(use_layer_on_device, 30);
}

static tg_status use_layer_while_recording(void) {
    tg_recording *recording = NULL;
    TG_TRY(tg_recording_start(false, &recording));
    tg_status status = use_layer();
    tg_recording_destroy(recording);
    return status;
}

TEST(a_graph_that_is_recorded) {
    sweep_again(use_layer_while_recording, 30);
}

// First uses: the settings, the host, passes, the emitter, the cache and the compiler.

static tg_status call_library(void) {
    float x[] = {3, -3};
    float y[2];
    TG_TRY(tg_ops_rms_norm(NULL, &(tg_array){x, TG_F32, .rank = 1, .extents = {2}}, NULL, 0,
                           &(tg_array){y, TG_F32, .rank = 1, .extents = {2}}));
    CHECK_CLOSE(y[1], -1, 1e-6);
    return NULL;
}

TEST(the_first_call_of_the_kernel_library) {
    sweep_first(call_library, 20);
}

static tg_status call_kernel(void) {
    static const char text[] = "tegula tile 1\nkernel \"negate\"\nreads f32\nwrites f32\n{\n"
                               "  %x = buffer 0 : ref f32\n  %y = buffer 1 : ref f32\n"
                               "  %zero = constant 0 : f32\n  %a = load %x, %zero : f32\n"
                               "  %b = neg %a : f32\n  store %y, %b\n}\n";
    float x = 3;
    float y = 0;
    tg_xla_call *call = NULL;
    TG_TRY(tg_xla_call_create(text, strlen(text), 0, &call));
    tg_status status =
        tg_xla_call_run_on(call, (tg_xla_memory[]){{&x, sizeof x}, {&y, sizeof y}}, 1, 1, 1);
    tg_xla_call_destroy(call);
    CHECK(status || y == -3);
    return status;
}

// Each process starts with an empty cache.
static tg_status compile_kernel(void) {
    static char folder[256];
    if (!folder[0]) {
        snprintf(folder, sizeof folder, "%s/cache-XXXXXX", test_folder());
        CHECK(mkdtemp(folder));
        setenv("TEGULA_CACHE_DIR", folder, true);
    }
    return call_kernel();
}

TEST(the_first_compile) {
    sweep_first(compile_kernel, 5);
}

// Collectives.

static tg_status add_round_a_ring(void) {
    int32_t values[2][4] = {{1, 2, 3, 4}, {10, 20, 30, 40}};
    tg_ring_member members[] = {{.data = values[0]}, {.data = values[1]}};
    TG_TRY(tg_stream_create(device, &members[0].stream));
    tg_status status = tg_stream_create(device, &members[1].stream);
    if (!status) {
        status = tg_ring_all_reduce(&(tg_ring){2, members, TG_I32, 4});
        tg_stream_destroy(members[1].stream);
    }
    tg_stream_destroy(members[0].stream);
    CHECK(status || (values[0][3] == 44 && values[1][0] == 11));
    return status;
}

TEST(a_ring) {
    device = test_require_device("cpu");
    sweep_again(add_round_a_ring, 30);
}
