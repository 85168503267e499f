// What is the OpenCL driver's own: addresses, builds, parameters, and its manners in a process.
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/opencl/parts.h"
#include "runtime/devices.h"
#include "support/devices.h"
#include "support/stand_in.h"
#include "test.h"

static const char storing[] =
    "kernel void tegula_kernel(global char *unused, long ignored, global char *out, long offset,\n"
    "                          long value) {\n"
    "    ((global long *)(out + offset))[get_global_id(0)] = value + get_group_id(0);\n"
    "}\n";

typedef struct shared_kernel {
    tg_stream *stream;
    tg_driver_kernel *kernel;
    int64_t *address;
} shared_kernel;

enum {
    THREADS = 4,
    ROUNDS = 100,
    ITEMS = 6,
};

static void launch_rounds(void *context, int thread) {
    const shared_kernel *shared = context;
    for (int64_t number = thread; number < THREADS * ROUNDS; number += THREADS) {
        void *buffers[] = {NULL, shared->address + number * ITEMS};
        tg_driver_launch launch = {ITEMS / 2, 2, 2, 1, buffers, &(int64_t){number * 10}};
        CHECK_OK(tg_stream_launch(shared->stream, shared->kernel, &launch));
    }
}

static void check_launches(tg_device *device) {
    int64_t results[THREADS * ROUNDS * ITEMS];
    void *address = NULL;
    CHECK_OK(tg_device_allocate(device, sizeof results, &address));
    shared_kernel shared = {test_stream(device), NULL, address};
    CHECK_OK(test_load_source(device, storing, &shared.kernel));
    test_on_threads(THREADS, launch_rounds, &shared);
    CHECK_OK(tg_stream_download(shared.stream, results, address, sizeof results));
    for (int i = 0; i < TG_COUNT_OF(results); i++) {
        CHECK_EQUAL(results[i], i / ITEMS * 10 + i % ITEMS / 2);
    }
    tg_device_release(device, address);
}

static void ignore_signal(int number) {
    (void)number;
}

TEST(threads_share_a_kernel_and_signal_handlers_stay) {
    struct sigaction before[32];
    signal(SIGINT, ignore_signal);
    for (int number = 1; number < TG_COUNT_OF(before); number++) {
        CHECK(sigaction(number, NULL, &before[number]) == 0);
    }
    check_launches(test_require_device("opencl"));
    for (int number = 1; number < TG_COUNT_OF(before); number++) {
        struct sigaction after;
        CHECK(sigaction(number, NULL, &after) == 0);
        CHECK_THAT(after.sa_handler == before[number].sa_handler, "signal %d changed", number);
    }
}

TEST(threads_share_a_kernel_under_oclgrind) {
    setenv("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so", true);
    tg_device *device = test_require_device("opencl");
    CHECK_CONTAINS(device->description.name, "Oclgrind");
    CHECK(!(device->description.features & TG_FEATURE_DISCRETE));
    check_launches(device);
}

static void use_after_fork(tg_arena *arena) {
    (void)arena;
    tg_device *device = NULL;
    CHECK_FAILS(tg_runtime_find_device("opencl", &device), TG_FAILED_PRECONDITION, "forked");
}

TEST(mistakes_are_errors) {
    tg_device *device = test_require_device("opencl");
    tg_stream *stream = test_stream(device);
    char bytes[16];
    void *address = NULL;
    CHECK_OK(tg_device_allocate(device, sizeof bytes, &address));

    // The system finds nothing of the host's there.
    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], address, 1) < 0);

    CHECK_FAILS(tg_stream_download(stream, bytes, (char *)address + 1, sizeof bytes),
                TG_INVALID_ARGUMENT, "16 bytes at offset 1 overrun a block of 16");
    CHECK_FAILS(tg_stream_fill(stream, bytes, 0, 1), TG_INVALID_ARGUMENT, "not an address on");
    tg_device_release(device, address);
    CHECK_FAILS(tg_stream_fill(stream, address, 0, 1), TG_INVALID_ARGUMENT, "not an address on");

    tg_driver_kernel *kernel = NULL;
    CHECK_FAILS(test_load_source(device, "kernel void f(void) { mistake; }", &kernel), TG_INTERNAL,
                "mistake");
    test_in_child(use_after_fork);
}

// An event that holds the queue back, and fails once the host begins to wait in either way.
static tg_cl_event doomed;
static tg_cl_functions real;

static void *opencl_function(const char *name) {
    return dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name);
}

static void fail_doomed(void) {
    int32_t (*set_state)(tg_cl_event, int32_t) = opencl_function("clSetUserEventStatus");
    tg_cl = real;
    CHECK_EQUAL(set_state(doomed, TG_CL_OUT_OF_RESOURCES), 0);
}

static int32_t fail_and_finish(tg_cl_queue queue) {
    fail_doomed();
    return real.Finish(queue);
}

static int32_t fail_and_wait(uint32_t count, const tg_cl_event *events) {
    fail_doomed();
    return real.WaitForEvents(count, events);
}

static void doom(tg_cl_queue queue, tg_cl_context context) {
    tg_cl_event (*create_event)(tg_cl_context, int32_t *) = opencl_function("clCreateUserEvent");
    doomed = create_event(context, NULL);
    // PoCL aborts if a command fails whose event no one holds.
    static tg_cl_event held;
    CHECK_EQUAL(tg_cl.EnqueueBarrierWithWaitList(queue, 1, &doomed, &held), 0);
    real = tg_cl;
    tg_cl.Finish = fail_and_finish;
    tg_cl.WaitForEvents = fail_and_wait;
}

TEST(waiting_tells_of_work_that_was_abandoned) {
    tg_device *device = test_require_device("opencl");
    static tg_driver_stream *stream;
    CHECK_OK(device->driver->create_stream(device->handle, &stream));
    const tg_opencl_stream *inside = (tg_opencl_stream *)stream;
    doom(inside->queue, inside->device->context);
    CHECK_FAILS(device->driver->wait_stream(stream), TG_UNAVAILABLE, "the device is lost");
}

TEST(memory_that_never_reached_the_device_is_not_handed_out) {
    tg_device *device = test_require_device("opencl");
    const tg_opencl_device *inside = (tg_opencl_device *)device->handle;
    doom(inside->service, inside->context);
    CHECK_FAILS(tg_device_allocate(device, 1, &(void *){NULL}), TG_RESOURCE_EXHAUSTED,
                "out of memory");
}

TEST(memory_runs_out_and_comes_back) {
    // This platform's memory is small, and it would not refuse by itself.
    setenv("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so", true);
    setenv("OCLGRIND_GLOBAL_MEM_SIZE", "16000000", true);
    tg_device *device = test_require_device("opencl");
    void *first = NULL;
    void *second = NULL;
    CHECK_OK(tg_device_allocate(device, 10000000, &first));
    CHECK_FAILS(tg_device_allocate(device, 7000000, &second), TG_RESOURCE_EXHAUSTED,
                "cannot allocate 7000000 bytes; it has 16000000, of which 6000000 are free");
    tg_device_release(device, first);
    CHECK_OK(tg_device_allocate(device, 7000000, &second));
}

TEST(a_machine_without_platforms_says_so) {
    setenv("OCL_ICD_VENDORS", test_folder(), true);
    tg_device *device = NULL;
    CHECK_FAILS(tg_runtime_find_device("opencl", &device), TG_UNAVAILABLE, "install");
}

TEST(a_kernel_whose_groups_do_not_fit_is_refused_before_any_launch) {
    static const char source[] = "__attribute__((reqd_work_group_size(65536, 1, 1)))\n"
                                 "kernel void tegula_kernel(void) {}\n";
    tg_driver_kernel *kernel = NULL;
    CHECK_FAILS(test_load_source(test_require_device("opencl"), source, &kernel), TG_UNIMPLEMENTED,
                "groups of 65536 work-items");
}
