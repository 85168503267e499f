// The program behind `make gpu-check`, on the stand-in for CUDA and MUSA.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "support/devices.h"
#include "support/files.h"
#include "support/stand_in.h"
#include "test.h"

enum {
    MAX_OUTPUT = 1 << 16
};

static const char program[] = TEST_BUILD_DIR "/gpu_bench";

// Gives what it prints.
static const char *run(tg_arena *arena, tg_process_state expected, const char *const *arguments) {
    const char *path = test_path(arena, "log");
    int log = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    tg_process process;
    CHECK_EQUAL(tg_process_start(&(tg_command){arguments, NULL, log, log, (int64_t)900 * TG_SECOND},
                                 &process),
                0);
    tg_process_state state = tg_process_wait(&process);
    close(log);
    char *output = TG_NEW(arena, char, MAX_OUTPUT + 1);
    tg_file_read_start(AT_FDCWD, path, output, MAX_OUTPUT);
    CHECK_THAT(state == expected, "it ended in state %d after:\n%s", state, output);
    return output;
}

#define RUN(expected, ...)                                                                         \
    run(arena, expected, (const char *[]){program, "--tiny", "--rounds=2", __VA_ARGS__, NULL})

static void hide_real_gpus(tg_arena *arena) {
    test_use_stand_in("cuda");
    test_use_stand_in("musa");
    setenv("OCL_ICD_VENDORS", test_write_file(arena, "none.icd", ""), true);
    unsetenv("OCL_ICD_FILENAMES");
}

static int count_in(const char *text, const char *part) {
    int count = 0;
    for (const char *at = strstr(text, part); at; at = strstr(at + 1, part)) {
        count++;
    }
    return count;
}

TEST(it_says_that_there_is_no_gpu) {
    hide_real_gpus(arena);
    setenv("STAND_IN_DEVICES", "0", true);
    CHECK_CONTAINS(RUN(TG_PROCESS_FAILED, "--conformance"), "no discrete GPU");
}

TEST(it_measures_each_gpu_beside_its_peer) {
    hide_real_gpus(arena);
    const char *output = RUN(TG_PROCESS_ENDED, "matmul");
    CHECK_CONTAINS(output, "2 of 2 devices passed");
    CHECK_EQUAL(count_in(output, "GFLOP/s"), 4 + 3); // MUSA has no TF32.
    CHECK_EQUAL(count_in(output, "  cuBLAS "), 4);
}

TEST(every_workload_is_right) {
    test_use_stand_in("cuda");
    const char *output = RUN(TG_PROCESS_ENDED, "--device=cuda", "--alone");
    CHECK_CONTAINS(output, "Matrix instructions: f16 bf16 tf32");
    CHECK_EQUAL(count_in(output, "GFLOP/s"), 9);
    CHECK_EQUAL(count_in(output, "GB/s"), 4);
}

TEST(wrong_results_fail_the_self_test_and_the_benchmark) {
    test_use_stand_in("cuda");
    test_inject_fault("wrong_plain");
    const char *output = RUN(TG_PROCESS_FAILED, "--device=cuda", "softmax");
    CHECK_CONTAINS(output, "the self-test failed");
    CHECK_CONTAINS(output, "FAILED: element 0 from Tegula is");
}

TEST(wrong_matrix_instructions_are_reported_and_unused) {
    test_use_stand_in("cuda");
    test_inject_fault("wrong_matrix");
    const char *output = RUN(TG_PROCESS_FAILED, "--device=cuda", "matmul/f16");
    CHECK_CONTAINS(output, "Matrix instructions: none");
    CHECK_CONTAINS(output, "the self-test turned matrix instructions off");
    CHECK_CONTAINS(output, "GFLOP/s");
}

TEST(bad_arguments_are_refused) {
    CHECK_CONTAINS(RUN(TG_PROCESS_FAILED, "--rounds=0"), "usage:");
    CHECK_CONTAINS(RUN(TG_PROCESS_FAILED, "--device=cpu:9"), "there is no cpu:9");
    CHECK_CONTAINS(RUN(TG_PROCESS_FAILED, "--device=cpu", "nothing"), "No workload");
}

// CLBlast takes long to compile its kernels.
TEST(clblast_is_the_peer_on_opencl) {
    if (test_is_full()) {
        test_require_device("opencl");
        setenv("ASAN_OPTIONS", "detect_leaks=0", true);
        CHECK_CONTAINS(RUN(TG_PROCESS_ENDED, "--device=opencl", "matmul/f32"), "  CLBlast ");
    }
}
