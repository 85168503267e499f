// Running compilers: real ones, and scripts that stand for missing, broken and hung ones.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "device/cpu/compiler.h"
#include "support/files.h"
#include "test.h"
#include "trace/counters.h"

static const char *const good_source = "int tegula_kernel(void) { return 0; }";

static tg_status compile_all(const char *program, tg_compilation *compilations, int count,
                             int64_t time_limit) {
    tg_temporary_folder folder;
    CHECK_OK(tg_folder_create_temporary(test_folder(), &folder));
    tg_compiler compiler = {program, TG_ISA_GENERIC, 2, time_limit, &folder};
    tg_status status = tg_compiler_run(&compiler, compilations, count);
    tg_folder_remove_temporary(&folder);
    CHECK(access(folder.path, F_OK) != 0);
    return status;
}

static tg_status compile(const char *program, const char *source) {
    tg_compilation compilation = {.source = source, .name = "one.so"};
    tg_status status = compile_all(program, &compilation, 1, (int64_t)300 * TG_SECOND);
    CHECK_EQUAL(compilation.is_done, !status);
    return status;
}

static const char *script(tg_arena *arena, const char *path, const char *commands) {
    return test_write_file(arena, path, tg_arena_format(arena, "#!/bin/sh\n%s\n", commands));
}

// Commands that run the real compiler, whatever becomes of PATH.
static const char *real_compiler(tg_arena *arena) {
    return tg_arena_format(arena, "PATH='%s'; cc \"$@\"", getenv("PATH"));
}

TEST(compilations_run_side_by_side) {
    // Neither process goes on until both have started.
    const char *commands = tg_arena_format(
        arena, "cd %s; touch met/$$; until [ $(ls met | wc -l) -gt 2 ]; do sleep 0.01; done; %s",
        test_folder(), real_compiler(arena));
    tg_compilation compilations[] = {{good_source, "a.so", false},
                                     {"done already", "b.so", true},
                                     {good_source, "c.so", false},
                                     {good_source, "d.so", false}};
    CHECK_OK(compile_all(script(arena, "met/my compiler", commands), compilations, 4,
                         (int64_t)300 * TG_SECOND));
    CHECK(compilations[0].is_done && compilations[2].is_done && compilations[3].is_done);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_COMPILES), 3);
}

TEST(a_failure_quotes_the_compiler) {
    CHECK_FAILS(compile("cc", "int x = undeclared_name;"), TG_UNAVAILABLE, "undeclared_name");
    CHECK_FAILS(compile(script(arena, "mute", "exit 0"), good_source), TG_UNAVAILABLE,
                "with no message");
}

TEST(a_missing_compiler_is_named_with_its_cure) {
    CHECK_FAILS(compile("no-such-compiler", good_source), TG_UNAVAILABLE, "\"no-such-compiler\"");
    CHECK_FAILS(compile("cc -O1", good_source), TG_UNAVAILABLE, "TEGULA_CC");
    setenv("PATH", test_folder(), true);
    CHECK_FAILS(compile(NULL, good_source), TG_UNAVAILABLE, "is on PATH; install gcc or clang");
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_COMPILES), 0);
}

TEST(a_broken_compiler_gives_way_to_the_next) {
    const char *commands = real_compiler(arena);
    setenv("PATH", test_path(arena, "bin"), true);
    script(arena, "bin/cc", "echo out of order; exit 1");
    CHECK_FAILS(compile(NULL, good_source), TG_UNAVAILABLE, "\"cc\" failed (out of order)");
    script(arena, "bin/clang", commands);
    CHECK_OK(compile(NULL, good_source));
}

// This one does as Zig does: it wants a command first, and keeps a tree of files.
TEST(zig_comes_last_and_leaves_nothing) {
    script(arena, "bin/python-zig",
           tg_arena_format(arena,
                           "PATH='%s'; [ \"$1 $2\" = 'cc -target' ] && "
                           "mkdir -p \"${ZIG_GLOBAL_CACHE_DIR:?}/o/1\" && "
                           "touch \"${ZIG_LOCAL_CACHE_DIR:?}/o/1/a.o\" && shift 3 && cc \"$@\"",
                           getenv("PATH")));
    setenv("PATH", test_path(arena, "bin"), true);
    setenv("ZIG_GLOBAL_CACHE_DIR", test_path(arena, "elsewhere"), true);
    CHECK_OK(compile(NULL, good_source));
    CHECK_EQUAL(test_count_files(arena, "."), 1);
}

TEST(a_hung_compiler_is_stopped) {
    tg_compilation compilation = {.source = good_source, .name = "one.so"};
    CHECK_FAILS(compile_all(script(arena, "hung", "sleep 1000"), &compilation, 1, TG_SECOND / 10),
                TG_FAILED_PRECONDITION, "did not finish within 0.1 seconds");
    CHECK_FAILS(compile("cc", good_source), TG_FAILED_PRECONDITION, "is not run again");
}

TEST(the_host_may_ignore_its_children) {
    signal(SIGCHLD, SIG_IGN);
    CHECK_OK(compile(NULL, good_source));
    CHECK_FAILS(compile("cc", "not C"), TG_UNAVAILABLE, "failed");

    const char *cutting = tg_arena_format(arena, "%s; truncate -s 5000 %s/*/one.so; exit 1",
                                          real_compiler(arena), test_folder());
    CHECK_FAILS(compile(script(arena, "cutting", cutting), good_source), TG_UNAVAILABLE, "failed");
}

TEST(the_digest_follows_source_and_flags) {
    tg_digest digest = tg_compiler_digest(TG_ISA_SSE2, "a");
    CHECK(tg_hash_equal(digest, tg_compiler_digest(TG_ISA_SSE2, "a")));
    CHECK(!tg_hash_equal(digest, tg_compiler_digest(TG_ISA_SSE2, "b")));
    CHECK(!tg_hash_equal(digest, tg_compiler_digest(TG_ISA_AVX2, "a")));
}
