// A kernel with its arguments and memory, run in several ways whose results must agree.
#ifndef TG_TESTS_SUPPORT_KERNEL_CASE_H
#define TG_TESTS_SUPPORT_KERNEL_CASE_H

#include "device/device.h"
#include "tile/ir.h"

// Memory that one buffer or several overlapping ones lie in.
typedef struct test_block {
    tg_dtype dtype;
    int64_t count;
    char *contents; // Before the launch.
    // Floats must be equal, but for the bits of a NaN and the sign of a zero. These relax and
    // tighten that.
    bool is_approximate;
    bool keeps_zero_signs;
} test_block;

typedef struct test_buffer {
    int block;
    int64_t first; // In elements.
    int64_t count;
} test_buffer;

typedef struct test_kernel_case {
    const tg_kernel *kernel;
    TG_LIST(int64_t) arguments;
    TG_LIST(test_block) blocks;
    TG_LIST(test_buffer) buffers;
} test_kernel_case;

typedef struct test_outcome {
    const char *failure; // The message of a failed check, or "".
    const char *printed;
    char **blocks;
} test_outcome;

// Adds the next buffer, in a block of its own that is all zeros, and gives that block.
test_block *test_case_add_buffer(tg_arena *arena, test_kernel_case *kernel_case, tg_dtype dtype,
                                 int64_t count);

// Runs the case's kernel, or what was lowered from it.
test_outcome test_case_interpret(tg_arena *arena, const test_kernel_case *kernel_case,
                                 const tg_kernel *kernel);

// Compiles and runs the case's kernel, with each block in fenced memory.
test_outcome test_case_launch(tg_arena *arena, const test_kernel_case *kernel_case,
                              const tg_target *target, int threads);

// Fails the test, showing the kernel, unless the outcomes agree. `how` says what `actual` is.
void test_case_compare(tg_arena *arena, const test_kernel_case *kernel_case,
                       const test_outcome *expected, const test_outcome *actual, const char *how);

// Compares the interpreter on the kernel with the interpreter on its lowered form, which must hold
// only what emitters know, and with compiled code if `compiles`. Gives the lowered form.
const tg_kernel *test_case_check(tg_arena *arena, const test_kernel_case *kernel_case,
                                 const tg_target *target, bool compiles);

// The host's own target first, then one for each other instruction set that it can run.
typedef TG_LIST(tg_target) test_targets;
test_targets test_host_targets(tg_arena *arena);
// The device's own target first, then some with other limits.
test_targets test_device_targets(tg_arena *arena, const tg_device *device);
// Those of the device that TEGULA_TEST_DEVICE names, else the host's.
test_targets test_chosen_targets(tg_arena *arena);

// Parses a file of tests/c/tile/.
tg_kernel *test_read_kernel(tg_arena *arena, const char *name);

// Parses what follows the version and the name.
tg_kernel *test_parse_kernel(tg_arena *arena, const char *rest);

// Of a kernel, in all of its regions.
int test_count_ops(tg_arena *arena, const tg_kernel *kernel, const char *name);

#endif
