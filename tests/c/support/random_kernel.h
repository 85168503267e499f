// Random kernels, from the test's stream of numbers.
//
// Their results do not depend on what the IR leaves unspecified. Floats that are summed are small
// whole numbers, so any order is exact. No op sees the sign of a zero or the bits of a NaN. No
// store has two elements in one place, and the results of approximate functions go only to blocks
// of their own. Parallel programs may race, so a kernel that has them must run on one thread.
#ifndef TG_TESTS_SUPPORT_RANDOM_KERNEL_H
#define TG_TESTS_SUPPORT_RANDOM_KERNEL_H

#include "support/kernel_case.h"

// A plain kernel has few statements, and no memory ops but loads and stores, so it may well split.
// In an ordered one, all axes of the grid are.
test_kernel_case test_random_kernel(tg_arena *arena, bool is_plain, bool is_ordered);

// Small and huge, whole and not, and all of the special values.
tg_scalar test_random_scalar(tg_dtype dtype);

#endif
