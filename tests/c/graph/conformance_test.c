// The conformance suite's choice of cases, and the suite itself under the sanitizers.
#include "graph/conformance.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"
#include "runtime/runtime.h"
#include "support/devices.h"
#include "support/stand_in.h"
#include "test.h"

static uint32_t families_of(tg_arena *arena, const tg_target *target,
                            tg_conformance_options options) {
    uint32_t families = 0;
    tg_conformance_cases cases = tg_conformance_list(arena, target, &options);
    TG_FOR_EACH (item, &cases) {
        tg_conformance_kernel_list kernels =
            item->skip ? (tg_conformance_kernel_list){0} : tg_conformance_kernels(arena, item);
        TG_FOR_EACH (kernel, &kernels) {
            for (tg_family family = 0; family < TG_FAMILY_COUNT; family++) {
                families |= (strcmp((*kernel)->name, tg_kernels_family_name(family)) == 0)
                            << family;
            }
        }
    }
    return families;
}

TEST(every_sample_reaches_every_family) {
    tg_target target;
    CHECK_OK(tg_runtime_host_target(&target));
    for (int round = 0; round < 4; round++) {
        tg_conformance_options options = {.seed = test_random(), .is_quick = true};
        CHECK_EQUAL(families_of(arena, &target, options), (1 << TG_FAMILY_COUNT) - 1);
    }
}

TEST(names_differ_and_seeds_draw_other_cases) {
    tg_target target;
    CHECK_OK(tg_runtime_host_target(&target));
    tg_conformance_cases all = tg_conformance_list(arena, &target, &(tg_conformance_options){0});
    TG_FOR_EACH (item, &all) {
        for (const tg_conformance_case *other = all.items; other < item; other++) {
            CHECK_THAT(strcmp(item->name, other->name) != 0, "%s is there twice", item->name);
        }
    }
    tg_conformance_options options = {.filter = "tile/casts", .is_quick = true};
    uint32_t drawn = 0;
    for (options.seed = 0; options.seed < 100; options.seed++) {
        tg_conformance_cases cases = tg_conformance_list(arena, &target, &options);
        CHECK_EQUAL(cases.count, 1);
        drawn |= 1U << cases.items[0].dtype;
    }
    CHECK_EQUAL(drawn, (1 << TG_DTYPE_COUNT) - 1);
}

static char *run_suite(tg_device *device, const char *filter, bool should_pass) {
    char *report = NULL;
    size_t length = 0;
    FILE *sink = open_memstream(&report, &length);
    CHECK(sink);
    tg_conformance_options options = {test_random(), filter, .is_quick = true};
    bool has_passed = false;
    CHECK_OK(tg_conformance_run(device, &options, sink, &has_passed));
    CHECK(fclose(sink) == 0);
    CHECK_THAT(has_passed == should_pass, "%s", report);
    return report;
}

TEST(it_passes_on_a_device) {
    free(run_suite(test_stand_in("cuda"), NULL, true));
}

// The sanitizers see whether cases that fail let go of what they hold.
TEST(it_names_a_lost_device) {
    tg_device *device = test_stand_in("cuda");
    test_inject_fault("lost_device");
    char *report = run_suite(device, "driver/,tile/launch,graph/elementwise", false);
    CHECK_CONTAINS(report, "cuda:0: the device is lost");
    free(report);
}
