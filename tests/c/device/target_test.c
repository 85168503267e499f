// Named targets: what they accept, and that their code depends on the name alone.
#include "device/cpu/target.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "device/cpu/compiler.h"
#include "device/cpu/processor.h"
#include "emit/cpu.h"
#include "graph/conformance.h"
#include "runtime/devices.h"
#include "support/files.h"
#include "test.h"
#include "tile/passes.h"
#include "tile/text.h"

static const tg_host laptop = {.name = "Laptop",
                               .features = TG_HOST_SSE2 | TG_HOST_AVX2,
                               .near_cache_bytes = 32 << 10,
                               .core_cache_bytes = 128 << 10,
                               .cpus = 1};
static const tg_host server = {.features = TG_HOST_SSE2 | TG_HOST_AVX2 | TG_HOST_AVX512,
                               .near_cache_bytes = 48 << 10,
                               .core_cache_bytes = 2 << 20,
                               .cpus = 250};

static tg_target named(const tg_host *host, const char *name) {
    tg_target target = tg_cpu_target(host, &(tg_settings){0});
    CHECK_OK(tg_cpu_name_target(host, name, &target));
    CHECK_EQUAL(target.threads, host->cpus);
    return target;
}

TEST(a_name_must_be_known_and_the_processor_must_have_its_set) {
    tg_target target = named(&server, "AVX2");
    CHECK(target.isa == TG_ISA_AVX2 && target.vector_bytes == 32);
    CHECK_FAILS(tg_cpu_name_target(&laptop, "avx512", &target), TG_FAILED_PRECONDITION,
                "names avx512, which this processor (Laptop) lacks");
    CHECK_FAILS(tg_cpu_name_target(&server, "avx", &target), TG_INVALID_ARGUMENT,
                "TEGULA_TARGET=\"avx\" is not understood; use sse2, avx2");
}

TEST(the_variable_is_checked_with_the_others) {
    setenv("TEGULA_TARGET", tg_cpu_is_pc() ? " neon " : " sse2 ", true);
    CHECK_FAILS(tg_runtime_check_settings(), TG_FAILED_PRECONDITION, "lacks");
}

static const char *source_of(tg_arena *arena, const tg_kernel *kernel, const tg_target *target) {
    return tg_emit_cpu(arena, tg_tile_lower(arena, kernel, target, false), target).text;
}

// To lower them all takes long, so the passes get the next test.
TEST(generators_make_the_same_kernels_on_every_machine) {
    tg_target first = named(&laptop, "avx2");
    tg_target second = named(&server, "avx2");
    tg_conformance_options options = {.filter = "graph/"};
    tg_conformance_cases cases = tg_conformance_list(arena, &first, &options);
    CHECK(cases.count > 0);
    TG_FOR_EACH (item, &cases) {
        if (item->skip || (item->dtype != TG_F32 && !test_is_full())) {
            continue;
        }
        test_note("%s", item->name);
        tg_conformance_case twin = *item;
        twin.target = second;
        tg_conformance_kernel_list ours = tg_conformance_kernels(arena, item);
        tg_conformance_kernel_list theirs = tg_conformance_kernels(arena, &twin);
        CHECK_EQUAL(ours.count, theirs.count);
        for (int i = 0; i < ours.count; i++) {
            CHECK_THAT(
                tg_hash_equal(tg_tile_digest(ours.items[i]), tg_tile_digest(theirs.items[i])),
                "the code of %s depends on the machine; see tg_target_code_threads",
                ours.items[i]->name);
        }
    }
}

TEST(a_large_tile_is_cut_alike_on_every_machine) {
    const char *text = test_read_file(arena, TEST_SOURCE_DIR "/tile/whole_softmax.tile");
    const tg_kernel *kernel = tg_tile_parse(arena, text, strlen(text));
    tg_target first = named(&laptop, "avx2");
    tg_target second = named(&server, "avx2");
    CHECK_STRING(source_of(arena, kernel, &first), source_of(arena, kernel, &second));
}

TEST(code_for_avx512_compiles_on_any_pc) {
    const tg_host *host = NULL;
    CHECK_OK(tg_host_get(&host));
    if (!tg_cpu_is_pc()) {
        return;
    }
    tg_target target = named(&server, "avx512");
    tg_conformance_options options = {.seed = test_random(), .is_quick = true};
    // A host that has these instructions runs such code in the other tests.
    options.filter = tg_cpu_supports(host, TG_ISA_AVX512) && !test_is_full() ? "tile/casts" : NULL;
    tg_conformance_cases cases = tg_conformance_list(arena, &target, &options);
    TG_LIST(tg_compilation) work = {0};
    TG_FOR_EACH (item, &cases) {
        tg_conformance_kernel_list kernels =
            item->skip ? (tg_conformance_kernel_list){0} : tg_conformance_kernels(arena, item);
        TG_FOR_EACH (kernel, &kernels) {
            tg_compilation one = {.source = source_of(arena, *kernel, &target),
                                  .name = tg_arena_format(arena, "%d.so", work.count)};
            TG_PUSH(arena, &work, one);
        }
    }
    tg_temporary_folder folder;
    CHECK_OK(tg_folder_create_temporary(test_folder(), &folder));
    tg_compiler compiler = {NULL, TG_ISA_AVX512, 2, (int64_t)300 * TG_SECOND, &folder};
    CHECK(work.count > 0);
    CHECK_OK(tg_compiler_run(&compiler, work.items, work.count));
    tg_folder_remove_temporary(&folder);
}
