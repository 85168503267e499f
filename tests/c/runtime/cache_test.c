// The disk cache under damage, rivals and folders that cannot be trusted or used.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/cpu/compiler.h"
#include "runtime/cache.h"
#include "runtime/code.h"
#include "support/files.h"
#include "test.h"
#include "trace/counters.h"

static const tg_target target = {.isa = TG_ISA_GENERIC, .threads = 2};

static void use_cache(tg_arena *arena, const char *path) {
    setenv("TEGULA_CACHE_DIR", test_path(arena, path), true);
    setenv("TMPDIR", test_folder(), true);
}

static const char *source_of(tg_arena *arena, int answer) {
    return tg_arena_format(arena, "int tegula_kernel() { return %d; }", answer);
}

static const char *entry_path(tg_arena *arena, int answer) {
    tg_cache_name name = tg_cache_name_of(tg_compiler_digest(target.isa, source_of(arena, answer)));
    return test_path(arena, tg_arena_format(arena, "cache/%s", name.text));
}

static int call(const tg_code_request *request) {
    return request->code.entry(NULL, NULL, 0, 0, NULL, NULL);
}

// Gives the number of compiles that it took.
static int64_t obtain(tg_arena *arena, int answer) {
    int64_t before = tg_counter_read(TG_COUNTER_COMPILES);
    tg_code_request request = {.name = "test", .source = source_of(arena, answer)};
    CHECK_OK(tg_code_obtain(&target, &request, 1));
    CHECK_EQUAL(call(&request), answer);
    return tg_counter_read(TG_COUNTER_COMPILES) - before;
}

// These are for child processes, since code that is loaded must not be damaged.
static void compile_one(tg_arena *arena) {
    CHECK_EQUAL(obtain(arena, 1), 1);
}

static void compile_two(tg_arena *arena) {
    CHECK_EQUAL(obtain(arena, 2), 1);
}

TEST(a_filled_cache_serves_with_no_compiler_after_a_move) {
    use_cache(arena, "new folder/cache");
    test_in_child(compile_one);
    CHECK_EQUAL(test_count_files(arena, "new folder/cache"), 1);
    CHECK_EQUAL(test_count_files(arena, "."), 1);

    CHECK(rename(test_path(arena, "new folder/cache"), test_path(arena, "moved")) == 0);
    use_cache(arena, "moved");
    setenv("TEGULA_CC", "no-such-compiler", true);
    CHECK_EQUAL(obtain(arena, 1), 0);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_CACHE_HITS), 1);
}

TEST(under_a_named_target_a_failure_says_why_the_cache_did_not_serve) {
    use_cache(arena, "cache");
    setenv("TEGULA_CC", "no-such-compiler", true);
    setenv("TEGULA_TARGET", "sse2", true);
    tg_code_request request = {.name = "test", .source = source_of(arena, 1)};
    CHECK_FAILS(tg_code_obtain(&target, &request, 1), TG_UNAVAILABLE, "lacks a kernel for sse2");
    CHECK(chmod(test_path(arena, "cache"), 0775) == 0);
    CHECK_FAILS(tg_code_obtain(&target, &request, 1), TG_UNAVAILABLE,
                "the cache is not used (other users can write");
}

TEST(equal_sources_compile_once_and_a_failure_spares_the_rest) {
    use_cache(arena, "cache");
    setenv("TEGULA_CC", "cc", true);
    tg_code_request requests[] = {{.name = "a", .source = source_of(arena, 7)},
                                  {.name = "b", .source = "not C"},
                                  {.name = "c", .source = source_of(arena, 7)}};
    CHECK_FAILS(tg_code_obtain(&target, requests, 3), TG_UNAVAILABLE, "failed");
    CHECK(call(&requests[0]) == 7 && !requests[1].is_done && call(&requests[2]) == 7);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_COMPILES), 2);
    CHECK_EQUAL(test_count_files(arena, "cache"), 1);
}

static void flip_byte(const char *path, int64_t offset) {
    int file = open(path, O_RDWR);
    char byte = 0;
    CHECK(pread(file, &byte, 1, offset) == 1);
    byte ^= 1;
    CHECK(pwrite(file, &byte, 1, offset) == 1);
    close(file);
}

TEST(a_damaged_entry_is_compiled_again) {
    use_cache(arena, "cache");
    const char *path = entry_path(arena, 1);
    test_in_child(compile_one);
    struct stat info;
    CHECK(stat(path, &info) == 0);

    flip_byte(path, test_random_between(0, info.st_size - 1));
    test_in_child(compile_one);
    CHECK(truncate(path, info.st_size / 2) == 0);
    test_in_child(compile_one);
    CHECK(truncate(path, 0) == 0);
    test_in_child(compile_one);
    CHECK(chmod(path, 0666) == 0);
    test_in_child(compile_one);
    test_in_child(compile_two);
    CHECK(rename(entry_path(arena, 2), path) == 0);
    test_in_child(compile_one);
    CHECK_EQUAL(obtain(arena, 1), 0);
}

TEST(a_folder_that_others_can_write_is_neither_read_nor_written) {
    use_cache(arena, "cache");
    test_in_child(compile_one);
    const mode_t modes[] = {0770, 0707, 01777};
    for (int i = 0; i < TG_COUNT_OF(modes); i++) {
        CHECK(chmod(test_path(arena, "cache"), modes[i]) == 0);
        test_in_child(compile_one);
    }
    test_in_child(compile_two);
    CHECK_EQUAL(test_count_files(arena, "cache"), 1);
    CHECK_EQUAL(test_count_files(arena, "."), 1);
}

TEST(only_the_user_and_root_are_trusted) {
    CHECK(tg_folder_trusts(&(struct stat){.st_uid = geteuid(), .st_mode = 0755}));
    CHECK(tg_folder_trusts(&(struct stat){.st_uid = 0, .st_mode = 0755}));
    CHECK(!tg_folder_trusts(&(struct stat){.st_uid = geteuid() + 1, .st_mode = 0755}));
}

TEST(folders_that_cannot_be_made_give_way) {
    test_write_file(arena, "file", "");
    use_cache(arena, "file/cache");
    setenv("TMPDIR", test_path(arena, "absent"), true);
    CHECK_EQUAL(obtain(arena, 1), 1);
}

TEST(processes_fill_one_cache_together) {
    enum {
        PROCESSES = 8,
        KERNELS = 3
    };

    use_cache(arena, "cache");
    for (int i = 0; i < PROCESSES; i++) {
        if (fork() == 0) {
            for (int answer = 0; answer < KERNELS; answer++) {
                obtain(arena, answer);
            }
            _exit(EXIT_SUCCESS);
        }
    }
    for (int i = 0; i < PROCESSES; i++) {
        int outcome = 0;
        CHECK(wait(&outcome) > 0 && outcome == 0);
    }
    CHECK_EQUAL(test_count_files(arena, "cache"), KERNELS);
    for (int answer = 0; answer < KERNELS; answer++) {
        CHECK_EQUAL(obtain(arena, answer), 0);
    }
}

static void set_last_use(const char *path, time_t seconds) {
    CHECK(utimensat(AT_FDCWD, path, (struct timespec[]){{seconds, 0}, {seconds, 0}}, 0) == 0);
}

TEST(trimming_removes_the_least_used_entries_and_no_other_file) {
    use_cache(arena, "cache");
    const char *notes = test_write_file(arena, "cache/notes.txt", "mine");
    set_last_use(notes, 1);
    for (int answer = 1; answer <= 3; answer++) {
        obtain(arena, answer);
        set_last_use(entry_path(arena, answer), 1000 + answer);
    }
    obtain(arena, 1);
    struct stat info;
    CHECK(stat(entry_path(arena, 1), &info) == 0);

    tg_cache cache = tg_cache_open(test_path(arena, "cache"));
    tg_cache_trim(cache, info.st_size * 5 / 2);
    CHECK_EQUAL(test_count_files(arena, "cache"), 3);
    CHECK(access(entry_path(arena, 2), F_OK) != 0);
    tg_cache_trim(cache, 0);
    tg_cache_close(cache);
    CHECK_EQUAL(test_count_files(arena, "cache"), 1);
    CHECK(access(notes, F_OK) == 0);
}
