// The harness of the C tests. A program is a list of TESTs; support/test.c has its `main`.
//
// Each test runs in a process of its own, so it may set TEGULA_* variables before their first use,
// and the first failed check ends it. `program NAME` runs one test in place, for a debugger.
// TEGULA_TEST_SEED changes the random numbers, and TEGULA_TEST_FULL=1 asks for the long sweeps.
#ifndef TG_TESTS_TEST_H
#define TG_TESTS_TEST_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

// Defines a test. Its body runs inside a run of `arena`, and fails if that run does.
#define TEST(name)                                                                                 \
    static void test_##name##_body(tg_arena *arena);                                               \
    __attribute__((constructor)) static void test_##name##_add(void) {                             \
        test_add(#name, test_##name##_body);                                                       \
    }                                                                                              \
    static void test_##name##_body(tg_arena *arena __attribute__((unused)))

// What frameworks add to `tg_cpu_float_mode` to flush subnormals.
#if defined(__x86_64__)
#define TEST_FLUSHING_BITS 0x8040U
#elif defined(__aarch64__)
#define TEST_FLUSHING_BITS (1U << 24)
#else
#define TEST_FLUSHING_BITS 0U
#endif

// Checks may be made from any thread.
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))

// Of integers.
#define CHECK_EQUAL(actual, expected)                                                              \
    test_check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))

// Within an absolute tolerance. NaN matches NaN, and an infinity only itself.
#define CHECK_CLOSE(actual, expected, tolerance)                                                   \
    test_check_close(__FILE__, __LINE__, #actual, actual, expected, tolerance)

#define CHECK_STRING(actual, expected) test_check_string(__FILE__, __LINE__, actual, expected)
#define CHECK_CONTAINS(text, part) test_check_contains(__FILE__, __LINE__, text, part)

// These consume the status. `part` is a piece of its message.
#define CHECK_OK(status) test_check_status(__FILE__, __LINE__, status, TG_OK, "")
#define CHECK_FAILS(status, code, part) test_check_status(__FILE__, __LINE__, status, code, part)

// Says which case of a sweep is running. A failure prints the last note.
TG_PRINTF(1) void test_note(const char *format, ...);

bool test_is_full(void);

// One stream, which depends only on the seed and the test's name. For one thread at a time.
uint64_t test_random(void);
int64_t test_random_between(int64_t lowest, int64_t highest); // Both included.
double test_random_real(double lowest, double highest);

// An empty folder that is removed when the test ends.
const char *test_folder(void);

// Calls `body` in a forked process, as a test of its own, and fails if that does.
void test_in_child(void (*body)(tg_arena *arena));

// Calls `body` on `count` threads at once, and waits for them.
void test_on_threads(int count, void (*body)(void *context, int thread), void *context);

// What the macros call.
void test_add(const char *name, void (*body)(tg_arena *arena));
_Noreturn TG_PRINTF(3) void test_fail(const char *file, int line, const char *format, ...);
void test_check_equal(const char *file, int line, const char *what, int64_t actual,
                      int64_t expected);
void test_check_close(const char *file, int line, const char *what, double actual, double expected,
                      double tolerance);
void test_check_string(const char *file, int line, const char *actual, const char *expected);
void test_check_contains(const char *file, int line, const char *text, const char *part);
void test_check_status(const char *file, int line, tg_status status, tg_code code,
                       const char *part);

#endif
