// The driver for CUDA and MUSA, on their stand-in.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "device/cuda/card.h"
#include "device/cuda/driver.h"
#include "runtime/devices.h"
#include "support/devices.h"
#include "support/files.h"
#include "support/stand_in.h"
#include "test.h"

enum {
    GROUPS = 3,
    GROUP_SIZE = 160,
    COUNT = GROUPS * GROUP_SIZE,
    BYTES = COUNT * sizeof(int32_t),
};

static const char reversal[] =
    "extern \"C\" __global__ void __launch_bounds__(160)\n"
    "tegula_kernel(char *in, char *unused, char *out, long long wide, long long offset) {\n"
    "    __shared__ int tile[160];\n"
    "    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    tile[threadIdx.x] = ((int *)in)[at];\n"
    "    __syncthreads();\n"
    "    ((int *)out)[at] = tile[159 - threadIdx.x] * (wide >> 40) + offset;\n"
    "}\n";

static int32_t *allocate(tg_device *device, int64_t bytes) {
    void *address = NULL;
    CHECK_OK(tg_device_allocate(device, bytes, &address));
    return address;
}

static void launch_reversal(tg_stream *stream, tg_driver_kernel *kernel, void *in, void *out) {
    tg_driver_launch launch = {
        GROUPS, GROUP_SIZE, 3, 2, (void *[]){in, NULL, out}, (int64_t[]){(int64_t)3 << 40, -7}};
    CHECK_OK(tg_stream_launch(stream, kernel, &launch));
}

static void check_reversal(tg_device *device) {
    tg_driver_kernel *kernel = NULL;
    CHECK_OK(test_load_source(device, reversal, &kernel));
    int32_t values[COUNT];
    for (int i = 0; i < COUNT; i++) {
        values[i] = i;
    }
    tg_stream *stream = test_stream(device);
    int32_t *in = allocate(device, 2 * BYTES);
    CHECK_OK(tg_stream_upload(stream, in, values, BYTES));
    launch_reversal(stream, kernel, in, in + COUNT);
    CHECK_OK(tg_stream_download(stream, values, in + COUNT, BYTES));
    for (int i = 0; i < COUNT; i++) {
        CHECK_EQUAL(values[i], (i - i % GROUP_SIZE + GROUP_SIZE - 1 - i % GROUP_SIZE) * 3 - 7);
    }
    tg_device_release(device, in);
}

static tg_status try_to_find(const char *name) {
    tg_device *device = NULL;
    return tg_runtime_find_device(name, &device);
}

static void *cuda_function(const char *name) {
    void *library = dlopen(TEST_BUILD_DIR "/stand_in/cuda/lib64/libcuda.so.1", RTLD_NOW);
    CHECK(library);
    return dlsym(library, name);
}

// Descriptions and compilers.

TEST(cuda_runs_a_cubin) {
    tg_device *device = test_stand_in("cuda");
    const tg_device_description *card = &device->description;
    CHECK_EQUAL(card->dialect, TG_DIALECT_CUDA);
    CHECK_STRING(card->pci_address, "0000:3b:00.0");
    CHECK_CONTAINS(card->compiler, "sm_80 --fmad=false");
    CHECK_EQUAL(card->group_multiple, 32);
    CHECK_EQUAL(card->local_bytes, 48 << 10);
    CHECK_EQUAL(card->memory_bytes, 1 << 30);
    CHECK(card->features & TG_FEATURE_DISCRETE);
    CHECK(card->features & TG_FEATURE_MATRIX_BF16);
    check_reversal(device);
}

TEST(musa_runs_what_mtrtc_makes_with_either_loader) {
    tg_device *device = test_stand_in("musa");
    const tg_device_description *card = &device->description;
    CHECK_EQUAL(card->dialect, TG_DIALECT_MUSA);
    CHECK_STRING(card->pci_address, "0000:5e:00.0");
    CHECK_CONTAINS(card->compiler, "MTRTC");
    CHECK_CONTAINS(card->compiler, "mp_22");
    CHECK_EQUAL(card->group_multiple, 128);
    CHECK_EQUAL(card->local_bytes, 28 << 10);
    CHECK_EQUAL(device->target.group.matrix_dtypes, 0);
    check_reversal(device);
    test_inject_fault("fat_binary_only");
    check_reversal(device);
}

TEST(an_old_musa_runs_mcc_and_leaves_no_file) {
    setenv("TMPDIR", test_folder(), true);
    tg_device *device = test_stand_in("old_musa");
    CHECK_CONTAINS(device->description.compiler, "mcc");
    check_reversal(device);
    CHECK_EQUAL(test_count_files(arena, "."), 0);
}

TEST(a_card_that_nvrtc_does_not_know_gets_ptx) {
    setenv("STAND_IN_ARCHITECTURE", "120", true);
    tg_device *device = test_stand_in("cuda");
    CHECK_CONTAINS(device->description.compiler, "compute_90");
    check_reversal(device);
}

static tg_status describe_cuda(tg_device_description *out_card) {
    int32_t count = 0;
    test_use_stand_in("cuda");
    CHECK_OK(tg_cuda_driver()->count_devices(&count));
    return tg_cuda_driver()->describe(0, out_card);
}

TEST(an_older_card_has_no_matrix_instructions) {
    setenv("STAND_IN_ARCHITECTURE", "75", true);
    tg_device_description card = {0};
    CHECK_OK(describe_cuda(&card));
    CHECK(!(card.features &
            (TG_FEATURE_MATRIX_F16 | TG_FEATURE_MATRIX_BF16 | TG_FEATURE_MATRIX_TF32)));
}

TEST(describing_makes_no_context) {
    CHECK_OK(describe_cuda(&(tg_device_description){0}));
    unsigned (*get_state)(int, unsigned *, int *) = cuda_function("cuDevicePrimaryCtxGetState");
    int is_active = true;
    CHECK_EQUAL(get_state(0, &(unsigned){0}, &is_active), 0);
    CHECK(!is_active);
}

// The machine's own NVRTC is tried too, and is none older than these.

TEST(nvrtc_may_be_too_new_for_the_card) {
    setenv("STAND_IN_ARCHITECTURE", "30", true);
    CHECK_FAILS(describe_cuda(&(tg_device_description){0}), TG_UNAVAILABLE,
                "too new for sm_30; set CUDA_HOME");
}

TEST(nvrtc_may_be_too_new_for_the_driver) {
    setenv("STAND_IN_VERSION", "10020", true);
    CHECK_FAILS(describe_cuda(&(tg_device_description){0}), TG_UNAVAILABLE,
                "too new for a driver of CUDA 10; set CUDA_HOME");
}

TEST(a_card_with_no_compiler_is_still_a_gpu_with_an_address) {
    setenv("STAND_IN_ARCHITECTURE", "30", true);
    setenv("OCL_ICD_VENDORS", test_folder(), true);
    setenv("TEGULA_DEVICES", "gpu", true);
    setenv("TEGULA_STRICT", "1", true);
    test_use_stand_in("cuda");
    CHECK_FAILS(tg_runtime_chosen_devices(&(tg_devices){0}), TG_UNAVAILABLE, "too new for sm_30");

    // Else another driver would take it from a framework that drives it.
    tg_device_description card = {0};
    CHECK_FAILS(tg_cuda_driver()->describe(0, &card), TG_UNAVAILABLE, "too new for sm_30");
    CHECK_STRING(card.pci_address, "0000:3b:00.0");
}

// Order and contexts.

TEST(a_stream_runs_late_and_an_event_orders_two) {
    tg_device *device = test_stand_in("cuda");
    tg_stream *first = test_stream(device);
    tg_stream *second = NULL;
    tg_event *event = NULL;
    void *pinned = NULL;
    bool has_passed = false;
    CHECK_OK(tg_stream_create(device, &second));
    CHECK_OK(tg_event_create(device, &event));
    CHECK_OK(tg_event_query(event, &has_passed));
    CHECK(has_passed);
    CHECK_OK(tg_device_allocate_pinned(device, 1, &pinned));
    uint8_t *seen = pinned;
    void *address = allocate(device, 1);

    CHECK_OK(tg_stream_fill(first, address, 5, 1));
    CHECK_OK(tg_event_record(event, first));
    CHECK_OK(tg_stream_fill(first, address, 6, 1));
    CHECK_OK(tg_stream_follow(second, event));
    CHECK_OK(tg_stream_copy(second, TG_TO_HOST, seen, address, 1));
    CHECK(*seen != 5);
    CHECK_OK(tg_stream_wait(second));
    CHECK_EQUAL(*seen, 5);

    CHECK_OK(tg_stream_copy(first, TG_TO_HOST, seen, address, 1));
    CHECK_OK(tg_event_record(event, first));
    CHECK_OK(tg_event_query(event, &has_passed));
    CHECK(!has_passed);
    CHECK_OK(tg_event_wait(event));
    CHECK_EQUAL(*seen, 6);
    CHECK_OK(tg_event_query(event, &has_passed));
    CHECK(has_passed);
    tg_event_destroy(event);
    tg_stream_destroy(second);
}

TEST(memory_may_be_released_under_pending_work) {
    tg_device *device = test_stand_in("musa");
    tg_stream *stream = test_stream(device);
    void *pinned = NULL;
    CHECK_OK(tg_device_allocate_pinned(device, 1, &pinned));
    *(uint8_t *)pinned = 9;
    void *first = allocate(device, 1);
    void *second = allocate(device, 1);
    CHECK_OK(tg_stream_copy(stream, TG_TO_DEVICE, first, pinned, 1));
    tg_device_release_pinned(device, pinned);
    CHECK_OK(tg_stream_copy(stream, TG_WITHIN_DEVICE, second, first, 1));
    tg_device_release(device, first);
    uint8_t seen = 0;
    CHECK_OK(tg_stream_download(stream, &seen, second, 1));
    CHECK_EQUAL(seen, 9);
}

static void use_a_device(void *devices, int thread) {
    check_reversal(((tg_device **)devices)[thread % 2]);
}

TEST(each_call_has_its_own_context_and_restores_the_callers) {
    setenv("STAND_IN_DEVICES", "3", true);
    tg_device *devices[2] = {test_stand_in("cuda")};
    CHECK_OK(tg_runtime_find_device("cuda:1", &devices[1]));
    tg_cu_context callers = NULL;
    CHECK_OK(TG_CU_CALL(&tg_cuda, DevicePrimaryCtxRetain, &callers, 2));
    CHECK_OK(TG_CU_CALL(&tg_cuda, CtxPushCurrent, callers));

    check_reversal(devices[1]);
    CHECK_FAILS(tg_stream_fill(test_stream(devices[0]), allocate(devices[1], 1), 0, 1), TG_INTERNAL,
                "cuMemsetD8Async failed: invalid argument");
    test_on_threads(4, use_a_device, devices);

    tg_cu_context popped = NULL;
    CHECK_OK(TG_CU_CALL(&tg_cuda, CtxPopCurrent, &popped));
    CHECK(popped == callers);
    CHECK_FAILS(TG_CU_CALL(&tg_cuda, CtxPopCurrent, &popped), TG_INTERNAL,
                "invalid device context");
}

// Failures.

TEST(a_missing_library_is_named) {
    tg_cuda_sdk sdk = tg_musa;
    sdk.libraries[0] = "libabsent.so.1";
    sdk.libraries[1] = NULL;
    CHECK_FAILS(tg_cuda_load(&sdk, &(int32_t){0}), TG_UNAVAILABLE,
                "cannot find libabsent.so.1; install the MUSA driver and SDK, or set MUSA_HOME");
}

TEST(a_broken_library_and_a_missing_function_are_named) {
    setenv("MUSA_HOME", test_folder(), true);
    test_write_file(arena, "lib/libbroken.so", "This is no library.");
    tg_cuda_sdk sdk = tg_musa;
    sdk.libraries[0] = "libbroken.so";
    sdk.libraries[1] = NULL;
    CHECK_FAILS(tg_cuda_load(&sdk, &(int32_t){0}), TG_UNAVAILABLE, "lib/libbroken.so: ");
    sdk.libraries[0] = "libm.so.6";
    CHECK_FAILS(tg_cuda_load(&sdk, &(int32_t){0}), TG_UNAVAILABLE,
                "libm.so.6: the function muInit is missing");
}

TEST(a_missing_compiler_is_named) {
    tg_cuda_sdk sdk = tg_musa;
    sdk.usual_home = test_folder();
    sdk.compiler_libraries[0] = "libabsent.so";
    static tg_cuda_compiler compiler;
    CHECK_FAILS(tg_cuda_find_compiler(&sdk, 22, &compiler), TG_UNAVAILABLE,
                "cannot find libabsent.so; there is no mcc either");
}

TEST(there_may_be_no_device) {
    setenv("STAND_IN_DEVICES", "0", true);
    CHECK_FAILS(try_to_find(test_use_stand_in("cuda")), TG_UNAVAILABLE, "finds no device");
}

TEST(a_driver_may_fail_to_start) {
    test_inject_fault("failed_start");
    CHECK_FAILS(try_to_find(test_use_stand_in("cuda")), TG_UNAVAILABLE,
                "cuInit failed: system has unsupported display driver");
}

TEST(the_process_goes_on_when_memory_runs_out) {
    setenv("STAND_IN_MEMORY", "100000000", true);
    tg_device *device = test_stand_in("cuda");
    void *most = allocate(device, 90000000);
    int64_t free_bytes = 0;
    CHECK_OK(tg_device_count_free_bytes(device, &free_bytes));
    CHECK(free_bytes > 0 && free_bytes <= 10000000);
    CHECK_FAILS(tg_device_allocate(device, 20000000, &(void *){NULL}), TG_RESOURCE_EXHAUSTED,
                "cuMemAlloc failed: out of memory");
    tg_device_release(device, most);
    allocate(device, 20000000);
    check_reversal(device);
}

static void check_failed_build(const char *sdk, const char *compiler) {
    tg_device *device = test_stand_in(sdk);
    tg_driver_kernel *kernel = NULL;
    CHECK_FAILS(test_load_source(device, "int a = undeclared;", &kernel), TG_INTERNAL,
                "undeclared");
    test_inject_fault("failed_build");
    CHECK_FAILS(test_load_source(device, reversal, &kernel), TG_INTERNAL, compiler);
    CHECK_FAILS(device->driver->load(device->handle, "no image", 8, &kernel), TG_INTERNAL,
                "ModuleLoadData failed: device kernel image is invalid");
    test_inject_fault("");
    check_reversal(device);
}

TEST(a_failed_build_quotes_nvrtc) {
    check_failed_build("cuda", "nvrtcCompileProgram failed with error 6 (error: the build was");
}

TEST(a_failed_build_quotes_mtrtc) {
    check_failed_build("musa", "mtrtcCompileProgram failed with error 6 (error: the build was");
}

TEST(a_failed_build_quotes_mcc) {
    check_failed_build("old_musa", "bin/mcc failed (error: the build was");
}

TEST(mcc_has_a_time_limit) {
    test_use_stand_in("old_musa");
    CHECK_OK(tg_cuda_load(&tg_musa, &(int32_t){0}));
    static tg_cuda_compiler compiler;
    CHECK_OK(tg_cuda_find_compiler(&tg_musa, 22, &compiler));
    compiler.time_limit = 50000000;
    test_inject_fault("hanging_build");
    CHECK_FAILS(tg_cuda_compile(&compiler, reversal, &(void *){NULL}, &(int64_t){0}),
                TG_RESOURCE_EXHAUSTED, "mcc did not finish in time");
    CHECK_FAILS(tg_cuda_compile(&compiler, reversal, &(void *){NULL}, &(int64_t){0}),
                TG_RESOURCE_EXHAUSTED, "is not run again");
}

TEST(a_lost_device_stays_lost_and_spares_the_others) {
    setenv("STAND_IN_DEVICES", "2", true);
    tg_device *device = test_stand_in("cuda");
    tg_stream *stream = test_stream(device);
    void *address = allocate(device, 1);
    CHECK_OK(tg_stream_fill(stream, address, 0, 1));
    test_inject_fault("lost_device");
    CHECK_FAILS(tg_stream_wait(stream), TG_UNAVAILABLE,
                "cuda:0: the device is lost: cuStreamSynchronize reports: unspecified launch");
    test_inject_fault("");
    CHECK_FAILS(tg_device_allocate(device, 1, &(void *){NULL}), TG_UNAVAILABLE, "is lost");
    tg_device_release(device, address);
    CHECK_OK(tg_runtime_find_device("cuda:1", &device));
    check_reversal(device);
}

TEST(a_device_that_computes_wrongly_is_not_listed) {
    test_inject_fault("wrong_plain");
    CHECK_FAILS(try_to_find(test_use_stand_in("musa")), TG_INTERNAL, "the self-test failed");
}

static void check_chosen(int count) {
    test_use_stand_in("cuda");
    test_use_stand_in("musa");
    setenv("TEGULA_DEVICES", "musa,cuda", true);
    tg_devices chosen;
    CHECK_OK(tg_runtime_chosen_devices(&chosen));
    CHECK_EQUAL(chosen.count, count);
    CHECK_STRING(chosen.items[count - 1]->id, "cuda:0");
}

TEST(two_vendors_cards_are_both_taken) {
    check_chosen(2);
}

TEST(a_card_that_two_drivers_see_is_taken_once) {
    setenv("STAND_IN_BUS", "0xaf", true);
    check_chosen(1);
}
