// The device benchmark, and with --conformance all of `make gpu-check`. It needs no framework.
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "contest.h"
#include "device/drivers.h"
#include "graph/conformance.h"
#include "runtime/census.h"
#include "runtime/devices.h"

enum {
    PASSED,
    FAILED,
    CANNOT_RUN,
};

static const char usage[] =
    "usage: gpu_bench [OPTION]... [PIECE OF A WORKLOAD'S NAME]...\n"
    "  --device ID    such as opencl:0; the default is each discrete GPU, through each driver\n"
    "  --conformance  run the conformance suite first\n"
    "  --rounds N     from 1 to 101; the default is 7\n"
    "  --tiny         sizes for an emulator, and a sample of the suite\n"
    "  --alone        no peers\n";

typedef struct request {
    const char *device;
    bool wants_conformance;
    contest_options contest;
} request;

static bool read_request(int count, char **arguments, request *out_request) {
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'}, {"conformance", no_argument, NULL, 'c'},
        {"rounds", required_argument, NULL, 'r'}, {"tiny", no_argument, NULL, 't'},
        {"alone", no_argument, NULL, 'a'},        {0},
    };
    long rounds = 7;
    char *rest = "";
    for (int letter; (letter = getopt_long(count, arguments, "", options, NULL)) != -1;) {
        out_request->device = letter == 'd' ? optarg : out_request->device;
        out_request->wants_conformance |= letter == 'c';
        rounds = letter == 'r' ? strtol(optarg, &rest, 10) : rounds;
        out_request->contest.is_tiny |= letter == 't';
        out_request->contest.is_alone |= letter == 'a';
        if (letter == '?' || *rest || rounds < 1 || rounds > MAX_ROUNDS) {
            return false;
        }
    }
    out_request->contest.rounds = (int)rounds;
    out_request->contest.name_count = count - optind;
    out_request->contest.names = arguments + optind;
    return true;
}

// Consumes the status.
static bool succeeds(tg_status status) {
    if (status) {
        printf("%s\n", tg_status_message(status));
        tg_status_free(status);
        return false;
    }
    return true;
}

static void introduce(const tg_device *device) {
    printf("\n%s: %s\nCompiler: %s\nMatrix instructions:", device->id, device->description.name,
           device->description.compiler[0] ? device->description.compiler : "the host's");
    for (tg_dtype dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        if (device->target.group.matrix_dtypes >> dtype & 1) {
            printf(" %s", dtype == TG_F32 ? "tf32" : tg_dtype_name(dtype));
        }
    }
    puts(device->target.group.matrix_dtypes ? "\n" : " none\n");
}

static bool conforms(tg_device *device, bool is_quick) {
    bool has_passed = false;
    tg_conformance_options options = {.is_quick = is_quick};
    bool has_run = succeeds(tg_conformance_run(device, &options, stdout, &has_passed));
    putchar('\n');
    return has_run && has_passed;
}

// Kernels are right without matrix instructions, but such a device is not as it should be.
static bool keeps_its_instructions(const tg_device *device) {
    tg_target described = tg_target_of_description(&device->description, 1);
    if (described.group.matrix_dtypes != device->target.group.matrix_dtypes) {
        puts("FAILED: the self-test turned matrix instructions off\n");
        return false;
    }
    return true;
}

// One that fails its self-test is still tried, to show why.
static int check_device(const char *name, const request *wish) {
    tg_device *device = NULL;
    bool has_passed = succeeds(tg_runtime_find_device(name, &device));
    if (!has_passed) {
        tg_status_free(tg_runtime_open_device(name, &device));
    }
    if (!device) {
        return CANNOT_RUN;
    }
    introduce(device);
    has_passed &= tg_device_is_host(device) || keeps_its_instructions(device);
    has_passed &= !wish->wants_conformance || conforms(device, wish->contest.is_tiny);
    has_passed &= contest_run(device, &wish->contest);
    printf("\n%s %s.\n", device->id, has_passed ? "passed" : "FAILED");
    return has_passed ? PASSED : FAILED;
}

// A device that cannot even be described may be a GPU, and so must not go unnoticed.
static int check_gpus(const request *wish) {
    const tg_drivers *drivers = tg_drivers_all();
    int found = 0;
    int passed = 0;
    for (int i = 0; i < drivers->count; i++) {
        tg_candidates seen;
        succeeds(tg_census_list(drivers->items[i], &seen));
        for (int j = 0; j < seen.count; j++) {
            const tg_candidate *each = &seen.items[j];
            if (each->failure || each->device.description.features & TG_FEATURE_DISCRETE) {
                found++;
                passed += check_device(each->device.id, wish) == PASSED;
            }
        }
    }
    if (found == 0) {
        puts("\nThis machine has no discrete GPU that a driver sees, so nothing was checked.\n"
             "To check another device, name it: make gpu-check DEVICE=opencl:0");
        return CANNOT_RUN;
    }
    printf("\n%d of %d devices passed.\n", passed, found);
    return passed == found ? PASSED : FAILED;
}

int main(int count, char **arguments) {
    request wish = {0};
    if (!read_request(count, arguments, &wish)) {
        fputs(usage, stderr);
        return CANNOT_RUN;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    return wish.device ? check_device(wish.device, &wish) : check_gpus(&wish);
}
