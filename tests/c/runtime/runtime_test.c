// Loading and launching tile kernels: the table, targets, grids, reports, threads and fork.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "device/cpu/target.h"
#include "runtime/runtime.h"
#include "support/files.h"
#include "test.h"
#include "tile/builder.h"
#include "trace/counters.h"

enum {
    WIDTH = 256,
    ROWS = 50,
};

static tg_target start_afresh(tg_arena *arena) {
    setenv("TEGULA_CACHE_DIR", test_path(arena, "cache"), true);
    setenv("TEGULA_NUM_THREADS", "3", true);
    tg_target target;
    CHECK_OK(tg_runtime_host_target(&target));
    return target;
}

// Opens a kernel whose grid has as many points as argument 0 says.
static tg_builder *begin_rows(tg_arena *arena, const char *name) {
    tg_builder *builder = tg_tile_begin(arena, name);
    int argument = tg_tile_declare_argument(builder);
    tg_tile_declare_axis(builder, (tg_grid_axis){.extent = TG_DYNAMIC, .argument = argument});
    return builder;
}

// Adds `amount` to each row, by way of scratch, so that threads need workspaces of their own.
static const tg_kernel *build_adding(tg_arena *arena, const char *name, int amount) {
    tg_builder *builder = begin_rows(arena, name);
    int number = tg_tile_declare_buffer(builder, TG_F32, true);
    tg_value *buffer = tg_tile_buffer(builder, number, TG_SHAPE(ROWS, WIDTH), NULL);
    tg_value *starts[] = {tg_tile_program_id(builder, 0), tg_tile_index(builder, 0)};
    tg_shape shape = TG_SHAPE(1, WIDTH);
    tg_access row = tg_tile_window(builder, buffer, starts);
    tg_access scratch = tg_tile_window(builder, tg_tile_scratch(builder, TG_F32, shape), NULL);

    tg_access filling = scratch;
    filling.value = tg_tile_binary(builder, TG_ADD, tg_tile_load(builder, row, shape),
                                   tg_tile_number(builder, TG_F32, amount));
    tg_tile_store(builder, filling);
    row.value = tg_tile_load(builder, scratch, shape);
    tg_tile_store(builder, row);
    return builder->kernel;
}

static const tg_loaded_kernel *load(const tg_target *target, const tg_kernel *kernel) {
    const tg_loaded_kernel *loaded = NULL;
    CHECK_OK(tg_runtime_load(target, &kernel, 1, &loaded));
    return loaded;
}

static void check_adding(const tg_loaded_kernel *kernel, int amount, int64_t rows, int threads) {
    float numbers[ROWS * WIDTH];
    for (int i = 0; i < ROWS * WIDTH; i++) {
        numbers[i] = (float)i;
    }
    CHECK_OK(tg_runtime_launch(kernel, (void *[]){numbers}, &rows, threads));
    for (int i = 0; i < ROWS * WIDTH; i++) {
        CHECK_EQUAL(numbers[i], i / WIDTH < rows ? i + amount : i);
    }
}

TEST(equal_kernels_are_loaded_once) {
    tg_target target = start_afresh(arena);
    const tg_kernel *kernels[] = {build_adding(arena, "a", 1), build_adding(arena, "b", 2),
                                  build_adding(arena, "c", 1)};
    const tg_loaded_kernel *loaded[3];
    CHECK_OK(tg_runtime_load(&target, NULL, 0, NULL));
    CHECK_OK(tg_runtime_load(&target, kernels, 3, loaded));
    CHECK(loaded[0] == loaded[2] && load(&target, kernels[1]) == loaded[1]);
    CHECK(!tg_hash_equal(tg_runtime_digest(loaded[0]), tg_runtime_digest(loaded[1])));
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_COMPILES), 2);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_CACHE_HITS), 0);

    const int64_t rows[] = {-1, 0, 1, 7, ROWS};
    for (int i = 0; i < TG_COUNT_OF(rows); i++) {
        check_adding(loaded[0], 1, rows[i], 1);
        check_adding(loaded[1], 2, rows[i], 3);
    }
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_LAUNCHES), 2 * TG_COUNT_OF(rows));
}

TEST(each_target_that_the_host_supports_gets_its_own_code) {
    tg_target target = start_afresh(arena);
    const tg_host *host = NULL;
    CHECK_OK(tg_host_get(&host));
    const tg_kernel *kernel = build_adding(arena, "adding", 5);
    const tg_loaded_kernel *previous = NULL;
    for (tg_isa isa = TG_ISA_GENERIC; isa <= TG_ISA_NEON; isa++) {
        tg_cpu_set_isa(&target, isa);
        const tg_loaded_kernel *loaded = NULL;
        if (tg_cpu_supports(host, isa)) {
            loaded = load(&target, kernel);
            check_adding(loaded, 5, ROWS, 2);
            CHECK(loaded != previous);
            previous = loaded;
        } else {
            CHECK_FAILS(tg_runtime_load(&target, &kernel, 1, &loaded), TG_FAILED_PRECONDITION,
                        "instruction set");
        }
    }
}

TEST(the_first_failed_check_is_reported_on_any_number_of_threads) {
    tg_target target = start_afresh(arena);
    tg_builder *builder = begin_rows(arena, "checking");
    builder->location = (tg_location){"model.py", 12};
    tg_value *id = tg_tile_program_id(builder, 0);
    tg_value *values[] = {id, tg_tile_number(builder, TG_F32, 0.5)};
    tg_tile_check(builder, tg_tile_binary(builder, TG_LT, id, tg_tile_index(builder, 300)),
                  "row {} is 100%s past {}", values, 2);
    const tg_loaded_kernel *kernel = load(&target, builder->kernel);

    for (int turn = 0; turn < 300; turn++) {
        CHECK_OK(tg_runtime_launch(kernel, NULL, (int64_t[]){300}, 1 + turn % 3));
        CHECK_FAILS(tg_runtime_launch(kernel, NULL, (int64_t[]){1000}, 1 + turn % 3),
                    TG_INVALID_ARGUMENT, "model.py:12: row 300 is 100%s past 0.5");
    }
}

TEST(prints_go_to_standard_output) {
    tg_target target = start_afresh(arena);
    tg_builder *builder = begin_rows(arena, "printing");
    tg_value *values[] = {tg_tile_program_id(builder, 0), tg_tile_number(builder, TG_BOOL, 1),
                          tg_tile_number(builder, TG_U64, 1e30)};
    tg_tile_print(builder, "{}: {} {}", values, 3);
    const tg_loaded_kernel *kernel = load(&target, builder->kernel);

    const char *path = test_path(arena, "output");
    CHECK(freopen(path, "w", stdout));
    CHECK_OK(tg_runtime_launch(kernel, NULL, (int64_t[]){2}, 1));
    char text[100] = {0};
    tg_file_read_start(AT_FDCWD, path, text, sizeof text - 1);
    CHECK_STRING(text, "0: true 18446744073709551615\n1: true 18446744073709551615\n");
}

typedef struct shared_work {
    tg_target target;
    const tg_kernel *kernels[2];
} shared_work;

static shared_work shared;

static void load_and_launch(int which) {
    for (int turn = 0; turn < 20; turn++) {
        check_adding(load(&shared.target, shared.kernels[which]), which, ROWS, 3);
    }
}

static void use_both(tg_arena *arena) {
    (void)arena;
    load_and_launch(0);
    load_and_launch(1);
}

// The fork is likely to come while another thread is compiling.
static void use_or_fork(void *context, int thread) {
    (void)context;
    if (thread == 7) {
        test_in_child(use_both);
    }
    load_and_launch(thread % 2);
}

TEST(threads_and_forked_children_share_what_was_compiled) {
    shared = (shared_work){start_afresh(arena),
                           {build_adding(arena, "zero", 0), build_adding(arena, "one", 1)}};
    test_on_threads(8, use_or_fork, NULL);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_COMPILES) + tg_counter_read(TG_COUNTER_CACHE_HITS), 2);
}

TEST(the_probe_fails_until_there_is_a_compiler) {
    setenv("TEGULA_CC", test_path(arena, "late"), true);
    start_afresh(arena);
    CHECK_FAILS(tg_runtime_probe(), TG_UNAVAILABLE, "install gcc or clang");
    test_write_file(arena, "late", "#!/bin/sh\nexec cc \"$@\"\n");
    CHECK_OK(tg_runtime_probe());
    CHECK_OK(tg_runtime_probe());
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_COMPILES), 1);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_LAUNCHES), 0);
}

TEST(the_probe_names_a_bad_variable) {
    setenv("TEGULA_NUM_THREADS", "all", true);
    CHECK_FAILS(tg_runtime_probe(), TG_INVALID_ARGUMENT, "TEGULA_NUM_THREADS");
}
