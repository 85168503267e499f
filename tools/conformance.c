// `tegula conformance --device cpu:0 --json`, for a processor that has no Python here.
#include <stdio.h>

#include "graph/conformance.h"
#include "runtime/devices.h"

int main(void) {
    tg_device *device = NULL;
    bool has_passed = false;
    tg_status status = tg_runtime_open_device("cpu:0", &device);
    if (!status) {
        tg_conformance_options options = {.as_json = true};
        status = tg_conformance_run(device, &options, stdout, &has_passed);
    }
    if (status) {
        (void)fprintf(stderr, "%s\n", tg_status_message(status));
        tg_status_free(status);
        return 2;
    }
    return !has_passed;
}
