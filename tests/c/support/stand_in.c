#include "support/stand_in.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/devices.h"
#include "support/devices.h"
#include "test.h"

static bool is_on_path(const char *program) {
    for (const char *rest = getenv("PATH"); rest && *rest; rest += strspn(rest, ":")) {
        char path[PATH_MAX];
        int length = (int)strcspn(rest, ":");
        snprintf(path, sizeof path, "%.*s/%s", length, rest, program);
        if (access(path, X_OK) == 0) {
            return true;
        }
        rest += length;
    }
    return false;
}

const char *test_use_stand_in(const char *sdk) {
    if (!is_on_path("c++")) {
        test_skip("there is no C++ compiler");
    }
    char home[PATH_MAX];
    snprintf(home, sizeof home, "%s/stand_in/%s", TEST_BUILD_DIR, sdk);
    bool is_musa = strstr(sdk, "musa");
    setenv(is_musa ? "MUSA_HOME" : "CUDA_HOME", home, true);
    return is_musa ? "musa" : "cuda";
}

tg_device *test_stand_in(const char *sdk) {
    tg_device *device = NULL;
    CHECK_OK(tg_runtime_find_device(test_use_stand_in(sdk), &device));
    CHECK_CONTAINS(device->description.name, "Stand-in");
    return device;
}

void test_inject_fault(const char *word) {
    setenv("STAND_IN_FAULT", word, true);
}

tg_status test_load_source(tg_device *device, const char *source, tg_driver_kernel **out_kernel) {
    static tg_driver_kernel *volatile kept[64];
    static atomic_int count;
    void *binary = NULL;
    int64_t bytes = 0;
    *out_kernel = NULL;
    TG_TRY(device->driver->compile(device->handle, source, &binary, &bytes));
    tg_status status = device->driver->load(device->handle, binary, bytes, out_kernel);
    free(binary);
    int slot = count++;
    CHECK(slot < TG_COUNT_OF(kept));
    kept[slot] = *out_kernel;
    return status;
}
