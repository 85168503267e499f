// Runs the tests of one program, and reports the checks that fail.
#include "test.h"

#include <ftw.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"

enum {
    MAX_TESTS = 256
};

typedef struct test_case {
    const char *name;
    void (*body)(tg_arena *arena);
} test_case;

static test_case tests[MAX_TESTS];
static int test_count;

static const test_case *running;
static const char *seed = "0";
static uint64_t random_state;
static char folder[] = "/tmp/tegula-test-XXXXXX";
static _Thread_local char note[1024];

void test_add(const char *name, void (*body)(tg_arena *arena)) {
    CHECK(test_count < MAX_TESTS);
    tests[test_count++] = (test_case){name, body};
}

void test_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
}

void test_fail(const char *file, int line, const char *format, ...) {
    fprintf(stderr, "%s:%d: failed: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\n  with TEGULA_TEST_SEED=%s%s%s\n", seed, note[0] ? ", in " : "", note);
    fflush(NULL);
    _exit(EXIT_FAILURE);
}

void test_check_equal(const char *file, int line, const char *what, int64_t actual,
                      int64_t expected) {
    if (actual != expected) {
        test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
    }
}

void test_check_close(const char *file, int line, const char *what, double actual, double expected,
                      double tolerance) {
    bool same = actual == expected || (isnan(actual) && isnan(expected));
    bool close = isfinite(actual) && isfinite(expected) && fabs(actual - expected) <= tolerance;
    if (!same && !close) {
        test_fail(file, line, "%s is %.17g, not %.17g within %g", what, actual, expected,
                  tolerance);
    }
}

void test_check_string(const char *file, int line, const char *actual, const char *expected) {
    if (!actual || strcmp(actual, expected) != 0) {
        test_fail(file, line, "got \"%s\", not \"%s\"", actual ? actual : "(null)", expected);
    }
}

void test_check_contains(const char *file, int line, const char *text, const char *part) {
    if (!text || !strstr(text, part)) {
        test_fail(file, line, "\"%s\" lacks \"%s\"", text ? text : "(null)", part);
    }
}

void test_check_status(const char *file, int line, tg_status status, tg_code code,
                       const char *part) {
    if (tg_status_code(status) != code) {
        test_fail(file, line, "status %d, not %d: %s", tg_status_code(status), code,
                  tg_status_message(status));
    }
    test_check_contains(file, line, tg_status_message(status), part);
    tg_status_free(status);
}

bool test_is_full(void) {
    const char *value = getenv("TEGULA_TEST_FULL");
    return value && strcmp(value, "1") == 0;
}

// SplitMix64.
uint64_t test_random(void) {
    uint64_t bits = random_state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

int64_t test_random_between(int64_t lowest, int64_t highest) {
    uint64_t choices = (uint64_t)highest - (uint64_t)lowest + 1;
    return (int64_t)((uint64_t)lowest + (choices ? test_random() % choices : test_random()));
}

double test_random_real(double lowest, double highest) {
    return lowest + (highest - lowest) * ((double)(test_random() >> 11) * 0x1p-53);
}

const char *test_folder(void) {
    return folder;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info;
    (void)kind;
    return walk->level > 0 ? remove(path) : 0;
}

static void empty_folder(void) {
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void call_body(void *arena) {
    running->body(arena);
}

static void run_here(const test_case *test) {
    running = test;
    tg_digest digest = {0};
    tg_hash_string(&digest, seed);
    tg_hash_string(&digest, test->name);
    random_state = digest.low;

    tg_arena arena = {0};
    CHECK_OK(tg_arena_run(&arena, call_body, &arena));
    tg_arena_release(&arena);
    running = NULL;
}

static bool passes_in_child(const test_case *test, void (*end)(int code)) {
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        run_here(test);
        fflush(NULL);
        end(EXIT_SUCCESS);
    }
    int outcome = 0;
    CHECK(waitpid(child, &outcome, 0) == child);
    if (WIFSIGNALED(outcome)) {
        printf("%s: %s\n", test->name, strsignal(WTERMSIG(outcome)));
    }
    return outcome == 0;
}

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

__attribute__((unused)) static void do_nothing(tg_arena *arena) {
    (void)arena;
}

void test_in_child(void (*body)(tg_arena *arena)) {
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
    body = do_nothing; // TSan cannot follow a child's threads, so it sees only the fork.
#endif
    // What the parent's other threads hold would look like leaks, so no exit handler runs.
    CHECK(passes_in_child(&(test_case){running->name, body}, _exit));
}

typedef struct test_thread {
    pthread_t id;
    void (*body)(void *context, int thread);
    void *context;
    int number;
} test_thread;

static void *run_thread(void *argument) {
    const test_thread *thread = argument;
    thread->body(thread->context, thread->number);
    return NULL;
}

void test_on_threads(int count, void (*body)(void *context, int thread), void *context) {
    test_thread threads[count];
    for (int i = 0; i < count; i++) {
        threads[i] = (test_thread){.body = body, .context = context, .number = i};
        CHECK(pthread_create(&threads[i].id, NULL, run_thread, &threads[i]) == 0);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i].id, NULL);
    }
}

// With TEGULA_TEST_HALF, a long program runs every other test, and the seed says which.
static bool is_sampled(int number) {
    tg_digest digest = {0};
    tg_hash_string(&digest, seed);
    return !getenv("TEGULA_TEST_HALF") || test_is_full() || digest.low % 2 == (uint64_t)number % 2;
}

// libFuzzer brings its own.
__attribute__((weak)) int main(int count, char **arguments) {
    const char *chosen_seed = getenv("TEGULA_TEST_SEED");
    seed = chosen_seed ? chosen_seed : seed;
    setenv("TEGULA_CACHE_DIR", TEST_BUILD_DIR "/kernels", true);
    CHECK(mkdtemp(folder));

    int ran = 0;
    int failed = 0;
    for (int i = 0; i < test_count; i++) {
        bool passed = true;
        if (count < 2 && is_sampled(i)) {
            passed = passes_in_child(&tests[i], exit);
        } else if (count >= 2 && strcmp(arguments[1], tests[i].name) == 0) {
            run_here(&tests[i]);
        } else {
            continue;
        }
        printf("%s %s\n", passed ? "ok    " : "FAILED", tests[i].name);
        empty_folder();
        ran++;
        failed += !passed;
    }
    rmdir(folder);
    CHECK_THAT(ran > 0, "no test ran");
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
