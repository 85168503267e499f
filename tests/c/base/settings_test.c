// The reading of variables, and the log that one of them controls.
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/settings.h"
#include "support/files.h"
#include "test.h"

static const tg_settings *read_settings(void) {
    const tg_settings *settings = NULL;
    CHECK_OK(tg_settings_get(&settings));
    return settings;
}

TEST(defaults) {
    clearenv();
    setenv("TEGULA_CC", "", true);
    setenv("OMP_NUM_THREADS", "many", true);
    const tg_settings *settings = read_settings();
    CHECK(!settings->disable && !settings->strict && !settings->compiler && !settings->cache_dir);
    CHECK(settings->cluster == TG_CLUSTER_AUTO && settings->log == TG_LOG_WARNING);
    CHECK_EQUAL(settings->precision, TG_PRECISION_NONE);
    CHECK(settings->threads == 0 && settings->openmp_threads == 0);
}

TEST(values_take_any_case_and_spaces) {
    setenv("TEGULA_DISABLE", " Off", true);
    setenv("TEGULA_STRICT", "YES ", true);
    setenv("TEGULA_CLUSTER", "All", true);
    setenv("TEGULA_MIXED_PRECISION", "Float16 ", true);
    setenv("TEGULA_LOG", "debug", true);
    setenv("TEGULA_NUM_THREADS", " 12 ", true);
    setenv("OMP_NUM_THREADS", "6, 2", true);
    setenv("TEGULA_CC", "/my tools/cc", true);
    read_settings();
    clearenv();
    const tg_settings *settings = read_settings();
    CHECK(!settings->disable && settings->strict);
    CHECK(settings->cluster == TG_CLUSTER_ALL && settings->log == TG_LOG_DEBUG);
    CHECK_EQUAL(settings->precision, TG_PRECISION_FLOAT16);
    CHECK(settings->threads == 12 && settings->openmp_threads == 6);
    CHECK_STRING(settings->compiler, "/my tools/cc");
}

// Settings are read once, so each case is checked in a process of its own.
static const char *expected;

static void check_cache_dir(tg_arena *arena) {
    (void)arena;
    CHECK_STRING(read_settings()->cache_dir, expected);
}

TEST(the_cache_follows_the_most_specific_variable) {
    const char *const cases[][3] = {
        {"HOME", "/home/me", "/home/me/.cache/tegula"},
        {"XDG_CACHE_HOME", "relative", "/home/me/.cache/tegula"},
        {"XDG_CACHE_HOME", "/caches", "/caches/tegula"},
        {"TEGULA_CACHE_DIR", "here", "here"},
    };
    clearenv();
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        setenv(cases[i][0], cases[i][1], true);
        expected = cases[i][2];
        test_in_child(check_cache_dir);
    }
}

static void check_refusal(tg_arena *arena) {
    (void)arena;
    for (int turn = 0; turn < 2; turn++) {
        const tg_settings *settings = NULL;
        CHECK_FAILS(tg_settings_get(&settings), TG_INVALID_ARGUMENT, expected);
        CHECK_EQUAL(settings->log, TG_LOG_WARNING);
    }
}

TEST(a_bad_value_is_refused_with_the_accepted_forms) {
    const char *const cases[][3] = {
        {"TEGULA_DISABLE", "10", "1 or 0"},
        {"TEGULA_STRICT", " ", "1 or 0"},
        {"TEGULA_CLUSTER", "always", "auto or all"},
        {"TEGULA_MIXED_PRECISION", "1", "bfloat16, float16 or none"},
        {"TEGULA_LOG", "loud", "off, warning, info or debug"},
        {"TEGULA_NUM_THREADS", "0", "a whole number from 1 to 256"},
        {"TEGULA_NUM_THREADS", "257", "a whole number"},
        {"TEGULA_NUM_THREADS", "2,2", "a whole number"},
        {"TEGULA_NUM_THREADS", "99999999999999999999", "a whole number"},
    };
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        clearenv();
        setenv(cases[i][0], cases[i][1], true);
        expected = tg_arena_format(arena, "%s=\"%s\" is not understood; use %s", cases[i][0],
                                   cases[i][1], cases[i][2]);
        test_in_child(check_refusal);
    }
}

static void check_log(tg_arena *arena) {
    const char *path = test_write_file(arena, "log", "");
    int original = dup(STDERR_FILENO);
    int log = open(path, O_WRONLY);
    CHECK(original >= 0 && log >= 0 && dup2(log, STDERR_FILENO) >= 0);
    atomic_bool warned = false;
    tg_log_warn_once(&warned, "number %d", 1);
    tg_log_warn_once(&warned, "number %d", 2);
    tg_log_write(TG_LOG_INFO, "news");
    tg_log_write(TG_LOG_DEBUG, "detail");
    dup2(original, STDERR_FILENO);

    char text[100] = {0};
    tg_file_read_start(AT_FDCWD, path, text, sizeof text - 1);
    CHECK_STRING(text, expected);
}

TEST(the_log_keeps_to_its_level) {
    const char *const cases[][2] = {
        {"off", ""},
        {"", "tegula: warning: number 1\n"},
        {"nonsense", "tegula: warning: number 1\n"},
        {"info", "tegula: warning: number 1\ntegula: news\n"},
    };
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        setenv("TEGULA_LOG", cases[i][0], true);
        expected = cases[i][1];
        test_in_child(check_log);
    }
}
