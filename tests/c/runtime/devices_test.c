// Which devices are taken, and what is said of those that are not. mock_driver.c plays the vendors.
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "device/cpu/processor.h"
#include "runtime/devices.h"
#include "runtime/runtime.h"
#include "support/files.h"
#include "support/stand_in.h"
#include "test.h"
#include "trace/counters.h"
#include "xla/call.h"

// Gives the library's path. The folder `drivers` becomes the path.
static const char *add_mock(tg_arena *arena, const char *name, const char *cards,
                            const char *fault) {
    const int64_t room = 4 << 20;
    char *bytes = TG_NEW(arena, char, room);
    int64_t count = tg_file_read_start(AT_FDCWD, TEST_BUILD_DIR "/libmock_driver.so", bytes, room);
    const char *path = test_path(arena, tg_arena_format(arena, "drivers/%s.so", name));
    mkdir(test_path(arena, "drivers"), 0700);
    unlink(path);
    CHECK(count > 0 && count < room && tg_file_create(AT_FDCWD, path, bytes, count));
    setenv(tg_arena_format(arena, "MOCK_%s_CARDS", name), cards, true);
    setenv(tg_arena_format(arena, "MOCK_%s_FAULT", name), fault, true);
    setenv("TEGULA_DRIVER_PATH", test_path(arena, "drivers"), true);
    // The machine's own devices stay out of it.
    setenv("OCL_ICD_VENDORS", test_folder(), true);
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    setenv("MUSA_VISIBLE_DEVICES", "", true);
    return path;
}

typedef struct listing {
    const char *ids; // Each with a space after it.
    const char *log;
} listing;

static listing list_with(tg_arena *arena, tg_status (*list)(tg_devices *out_devices)) {
    const char *path = test_path(arena, "log");
    int kept = dup(STDERR_FILENO);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    CHECK(kept >= 0 && file >= 0 && dup2(file, STDERR_FILENO) >= 0);
    tg_devices devices;
    // Asking again must not warn again.
    tg_status status = list(&devices);
    status = status ? status : list(&devices);
    CHECK(dup2(kept, STDERR_FILENO) >= 0);
    CHECK_OK(status);

    tg_text ids = {0};
    for (int i = 0; i < devices.count; i++) {
        tg_text_format(arena, &ids, "%s ", devices.items[i]->id);
    }
    char *log = TG_NEW(arena, char, 8192);
    tg_file_read_start(AT_FDCWD, path, log, 8191);
    return (listing){tg_text_string(&ids), log};
}

// Settings are read once, so each case is checked in a process of its own.
static struct {
    const char *ids;
    const char *message; // A part of the one warning, or of the error. NULL for silence.
} expected;

static void check_chosen(tg_arena *arena) {
    listing chosen = list_with(arena, tg_runtime_chosen_devices);
    CHECK_STRING(chosen.ids, expected.ids);
    if (expected.message) {
        CHECK_CONTAINS(chosen.log, expected.message);
        CHECK(strchr(chosen.log, '\n') == chosen.log + strlen(chosen.log) - 1);
    } else {
        CHECK_STRING(chosen.log, "");
    }
}

static void check_strict(tg_arena *arena) {
    (void)arena;
    setenv("TEGULA_STRICT", "1", true);
    tg_devices devices;
    CHECK_FAILS(tg_runtime_chosen_devices(&devices), TG_UNAVAILABLE, expected.message);
}

static void expect_choice(const char *choice, const char *ids, const char *warning) {
    test_note("TEGULA_DEVICES=%s", choice);
    setenv("TEGULA_DEVICES", choice, true);
    expected.ids = ids;
    expected.message = warning;
    test_in_child(check_chosen);
    if (warning) {
        test_in_child(check_strict);
    }
}

TEST(no_driver_starts_unasked) {
    add_mock(arena, "alpha", "A", "must_not_start");
    expect_choice("", "", NULL);
    expect_choice(" None ", "", NULL);
    expect_choice("cpu", "cpu:0 ", NULL);
    setenv("TEGULA_DISABLE", "1", true);
    expect_choice("alpha", "", NULL);
    expect_choice("gpu", "", NULL);
    CHECK_STRING(list_with(arena, tg_runtime_all_devices).ids, "cpu:0 ");
}

TEST(a_list_keeps_its_order_and_has_each_device_once) {
    add_mock(arena, "alpha", "ABc", "");
    expect_choice("alpha", "alpha:0 alpha:1 alpha:2 ", NULL);
    expect_choice(" Alpha:2 , cpu:0,alpha", "alpha:2 cpu:0 alpha:0 alpha:1 ", NULL);
    expect_choice("alpha:3,alpha:1", "alpha:1 ", "there is no alpha:3; the last is alpha:2");
}

static void check_refused(tg_arena *arena) {
    (void)arena;
    tg_devices devices;
    CHECK_FAILS(tg_runtime_check_settings(), TG_INVALID_ARGUMENT, "TEGULA_DEVICES");
    CHECK_FAILS(tg_runtime_chosen_devices(&devices), TG_INVALID_ARGUMENT, "use none, gpu, or a");
}

TEST(what_cannot_be_understood_is_an_error) {
    const char *values[] = {
        "0",     "cpu:",           "cpu:-1",  "cpu:0:0", "cpu,",
        ",cpu",  "cpu cpu",        "gpu,cpu", "cpu,gpu", "none,cpu",
        "gpu:0", "cpu:4294967296", "opencll", " ",       "a_name_that_is_too_long",
    };
    for (int i = 0; i < TG_COUNT_OF(values); i++) {
        test_note("\"%s\"", values[i]);
        setenv("TEGULA_DEVICES", values[i], true);
        test_in_child(check_refused);
    }
}

TEST(a_card_is_taken_once_through_the_best_driver_that_works) {
    add_mock(arena, "alpha", "AA", "");
    add_mock(arena, "beta", "A", "must_not_open");
    expect_choice("beta,alpha", "alpha:0 alpha:1 ", NULL);
    add_mock(arena, "alpha", "A", "short_fill");
    add_mock(arena, "beta", "AB", "");
    expect_choice("gpu", "beta:0 beta:1 ", "alpha:0: copies gave wrong bytes");

    add_mock(arena, "alpha", "Bc", "");
    listing all = list_with(arena, tg_runtime_all_devices);
    CHECK_STRING(all.ids, "cpu:0 alpha:0 alpha:1 beta:0 ");
    CHECK_STRING(all.log, "");
    tg_device *device = NULL;
    CHECK_OK(tg_runtime_find_device("beta:1", &device));
}

TEST(gpu_means_the_discrete_cards_that_the_framework_leaves) {
    add_mock(arena, "alpha", "a", "must_not_open");
    expect_choice("gpu", "", "there is no discrete GPU");
    add_mock(arena, "beta", "BcDE", "");
    expect_choice("gpu", "beta:0 beta:2 beta:3 ", NULL);
    CHECK_OK(tg_runtime_leave_to_framework("FFFF:64:00.0"));
    expect_choice("gpu", "beta:0 beta:3 ", NULL);
    add_mock(arena, "alpha", "BE", "must_not_open");
    CHECK_OK(tg_runtime_leave_to_framework("alpha"));
    expect_choice("gpu", "", "that the framework does not drive itself");
    expect_choice("beta:0", "beta:0 ", NULL);
}

TEST(each_fault_of_a_driver_is_named) {
    setenv("TEGULA_CACHE_DIR", test_path(arena, "cache"), true);
    const char *const cases[][2] = {
        {"no_table", "alpha.so from TEGULA_DRIVER_PATH: its tg_driver_get gave no driver"},
        {"later_version", "version 2 of the driver interface"},
        {"no_fill", "lacks `fill`"},
        {"half_pinned", "lacks `allocate_pinned`"},
        {"no_library", "alpha: libmock.so is missing"},
        {"bad_description", "alpha:0: the driver gives vector_bytes as 0"},
        {"lost", "alpha:0: the device is lost"},
        {"failed_build", "alpha:0: kernel self_test: line 3: no such thing"},
        {"skips_a_group", "alpha:0: a kernel gave a wrong answer"},
    };
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        add_mock(arena, "alpha", "A", cases[i][0]);
        expect_choice("alpha,cpu", "cpu:0 ", cases[i][1]);
    }
    tg_device *device = NULL;
    CHECK_FAILS(tg_runtime_find_device("alpha", &device), TG_INTERNAL, "the self-test failed");
    CHECK_OK(tg_runtime_open_device("alpha", &device));
    CHECK_STRING(device->id, "alpha:0");
}

TEST(a_driver_loads_only_from_where_no_one_else_can_write) {
    const char *library = add_mock(arena, "alpha", "A", "");
    const char *folder = test_path(arena, "drivers");
    setenv("TEGULA_DRIVER_PATH", tg_arena_format(arena, ":%s::%s:", library, folder), true);
    expect_choice("alpha", "alpha:0 ", NULL);
    CHECK(chmod(library, 0620) == 0);
    expect_choice("alpha", "", "other users can write to it");
    CHECK(chmod(library, 0600) == 0 && chmod(folder, 0702) == 0);
    expect_choice("alpha", "", "other users can write to /");
    CHECK(symlink(library, test_path(arena, "alpha.so")) == 0);
    setenv("TEGULA_DRIVER_PATH", test_folder(), true);
    expect_choice("alpha", "", "other users can write to /");
}

TEST(what_is_no_driver_is_passed_over) {
    add_mock(arena, "alpha", "A", "");
    const char *const names[][2] = {
        {"Beta", "its name must be"},
        {"gpu", "its name must be"},
        {"opencl", "another driver is named opencl"},
    };
    for (int i = 0; i < TG_COUNT_OF(names); i++) {
        const char *path = add_mock(arena, names[i][0], "B", "must_not_start");
        expect_choice("gpu", "alpha:0 ", names[i][1]);
        CHECK(unlink(path) == 0);
    }
    test_write_file(arena, "drivers/broken.so", "text");
    expect_choice("alpha,broken", "alpha:0 ", "broken.so from TEGULA_DRIVER_PATH");
    setenv("TEGULA_DRIVER_PATH", test_path(arena, "absent"), true);
    expect_choice("alpha", "", "absent from TEGULA_DRIVER_PATH: No such file");
    CHECK_CONTAINS(list_with(arena, tg_runtime_all_devices).log, "No such file");
}

// The cache.

static int64_t expected_compiles;

static void check_counters(tg_arena *arena) {
    (void)arena;
    tg_device *device = NULL;
    CHECK_OK(tg_runtime_find_device("alpha", &device));
    for (tg_counter counter = 0; counter < TG_COUNTER_COUNT; counter++) {
        CHECK_EQUAL(tg_counter_read(counter), counter == TG_COUNTER_COMPILES ? expected_compiles
                                              : counter == TG_COUNTER_CACHE_HITS
                                                  ? 1 - expected_compiles
                                                  : 0);
    }
}

static void expect_compiles(tg_arena *arena, const char *fault, int count) {
    add_mock(arena, "alpha", "A", fault);
    test_note("with the fault \"%s\"", fault);
    expected_compiles = count;
    test_in_child(check_counters);
}

static const char *only_file(tg_arena *arena, const char *pattern) {
    glob_t found = {0};
    CHECK(glob(test_path(arena, pattern), 0, NULL, &found) == 0 && found.gl_pathc == 1);
    const char *path = tg_arena_format(arena, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

TEST(binaries_are_cached_while_they_are_sound) {
    setenv("TEGULA_CACHE_DIR", test_path(arena, "cache"), true);
    expect_compiles(arena, "forking_compiler", 1);
    expect_compiles(arena, "failed_build", 0);
    int entry = open(only_file(arena, "cache/*"), O_WRONLY);
    CHECK(pwrite(entry, "damage", 6, 1000) == 6);
    expect_compiles(arena, "", 1);
    expect_compiles(arena, "refuses_first_binary", 1);
    expect_compiles(arena, "new_compiler", 1);

    setenv("TEGULA_LOG", "debug", true);
    expect_compiles(arena, "", 0);
    char source[1 << 16] = "";
    tg_file_read_start(AT_FDCWD, only_file(arena, "cache/*.c"), source, sizeof source - 1);
    CHECK_CONTAINS(source, TG_KERNEL_NAME);
}

TEST(a_compiler_does_not_run_in_the_callers_float_mode) {
    setenv("TEGULA_CACHE_DIR", test_path(arena, "cache"), true);
    uint64_t flushing = tg_cpu_float_mode() | TEST_FLUSHING_BITS;
    tg_cpu_set_float_mode(flushing);
    add_mock(arena, "alpha", "A", "");
    expected_compiles = 1;
    check_counters(arena);
    CHECK_EQUAL(tg_cpu_float_mode(), flushing);
}

// Life with a device.

static tg_stream *inherited;

static void use_after_fork(tg_arena *arena) {
    (void)arena;
    tg_device *device = tg_stream_device(inherited);
    void *address = NULL;
    const char *cause = "alpha:0: the driver was started before this process was forked";
    CHECK_FAILS(tg_device_allocate(device, 1, &address), TG_FAILED_PRECONDITION, cause);
    CHECK_FAILS(tg_stream_borrow(inherited, 1, &address), TG_FAILED_PRECONDITION, cause);
    CHECK_FAILS(tg_stream_wait(inherited), TG_FAILED_PRECONDITION, cause);
    CHECK_FAILS(tg_runtime_load(&device->target, NULL, 0, NULL), TG_FAILED_PRECONDITION, cause);
    tg_stream_destroy(inherited);
    CHECK_FAILS(tg_runtime_find_device("alpha:1", &device), TG_FAILED_PRECONDITION, "forked");
    CHECK_OK(tg_runtime_find_device("beta", &device));
    CHECK_OK(tg_runtime_find_device("cpu", &device));
    CHECK_OK(tg_device_allocate(device, 1, &address));
    tg_device_release(device, address);
}

TEST(a_fork_leaves_behind_the_drivers_that_were_started) {
    add_mock(arena, "alpha", "AB", "");
    add_mock(arena, "beta", "C", "");
    tg_device *device = NULL;
    CHECK_OK(tg_runtime_find_device("cpu", &device));
    CHECK_OK(tg_runtime_find_device("alpha", &device));
    CHECK_OK(tg_stream_create(device, &inherited));
    test_in_child(use_after_fork);
    CHECK_OK(tg_stream_wait(inherited));
    tg_stream_destroy(inherited);
}

static void choose(void *lists, int thread) {
    CHECK_OK(tg_runtime_chosen_devices((tg_devices *)lists + thread));
}

TEST(threads_that_race_get_one_list) {
    add_mock(arena, "alpha", "AB", "");
    setenv("TEGULA_DEVICES", "gpu", true);
    tg_devices lists[4];
    test_on_threads(TG_COUNT_OF(lists), choose, lists);
    for (int i = 0; i < TG_COUNT_OF(lists); i++) {
        CHECK(lists[i].count == 2 && lists[i].items == lists[0].items);
    }
}

TEST(a_stream_lends_again_and_frees_what_is_idle_when_memory_is_short) {
    const int64_t mebibyte = 1 << 20;
    add_mock(arena, "alpha", "A", "");
    tg_device *device = NULL;
    tg_stream *stream = NULL;
    CHECK_OK(tg_runtime_find_device("alpha", &device));
    CHECK_OK(tg_stream_create(device, &stream));
    void *first = NULL;
    void *second = NULL;
    CHECK_OK(tg_stream_borrow(stream, 100 * mebibyte, &first));
    CHECK_FAILS(tg_stream_borrow(stream, 1000 * mebibyte, &second), TG_RESOURCE_EXHAUSTED,
                "alpha:0: cannot allocate 1048576000 bytes; it has 1073741824, of which 968884224");
    tg_stream_give_back(stream, first);
    CHECK_OK(tg_stream_borrow(stream, 50 * mebibyte, &second));
    CHECK(second == first);
    tg_stream_give_back(stream, second);
    CHECK_OK(tg_stream_borrow(stream, 1000 * mebibyte, &second));
    tg_stream_destroy(stream);
    int64_t free_bytes = 0;
    CHECK_OK(tg_device_count_free_bytes(device, &free_bytes));
    CHECK_EQUAL(free_bytes, device->description.memory_bytes);
}

static const char doubling[] = "tegula tile 1\n"
                               "kernel \"wide\"\n"
                               "writes f64\n"
                               "{\n"
                               "%zero = constant 0 : i64\n"
                               "%value = constant 0.1 : f64\n"
                               "%out = buffer 0 : ref f64[1]\n"
                               "%x = load %out, %zero, %value axes=[-1] : f64\n"
                               "%sum = add %x, %x : f64\n"
                               "store %out, %zero, %sum axes=[-1]\n"
                               "}\n";

static void refuse_doubling(tg_arena *arena) {
    (void)arena;
    setenv("TEGULA_STRICT", "1", true);
    CHECK_FAILS(tg_xla_call_prepare(doubling, strlen(doubling), 0), TG_UNIMPLEMENTED, "f64");
}

TEST(a_call_that_the_device_cannot_run_stays_on_the_host) {
    add_mock(arena, "alpha", "A", "no_f64");
    setenv("TEGULA_DEVICES", "alpha", true);
    test_in_child(refuse_doubling);
    tg_xla_call *call = NULL;
    CHECK_OK(tg_xla_call_create(doubling, strlen(doubling), 0, &call));
    double value = 0.3;
    XLA_FFI_Buffer array = {.dtype = XLA_FFI_DataType_F64, .data = &value};
    XLA_FFI_Rets results = {
        .size = 1, .types = (int[]){XLA_FFI_RetType_BUFFER}, .rets = (void *[]){&array}};
    CHECK_OK(tg_xla_call_run(call, NULL, &(XLA_FFI_Args){0}, &results));
    tg_xla_call_destroy(call);
    CHECK(value == 0.6);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_FALLBACKS), 1);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_DEVICE_LAUNCHES), 0);
}

static void check_matrix_dtypes(tg_arena *arena) {
    check_chosen(arena);
    tg_device *device = test_stand_in("cuda");
    uint32_t all = 1U << TG_F16 | 1U << TG_BF16 | 1U << TG_F32;
    CHECK_EQUAL(device->target.group.matrix_dtypes, expected.message ? 0 : all);
    CHECK(!device->target.group.allows_tf32);
}

TEST(matrix_instructions_are_used_only_if_they_are_right) {
    setenv("TEGULA_DEVICES", test_use_stand_in("cuda"), true);
    expected.ids = "cuda:0 ";
    test_in_child(check_matrix_dtypes);
    test_inject_fault("wrong_matrix");
    expected.message = "the matrix instructions for f16 stay off: cuda:0: they gave a wrong answer";
    test_in_child(check_matrix_dtypes);
}
