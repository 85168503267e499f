#include "support/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/devices.h"
#include "test.h"

tg_device *test_device(void) {
    const char *name = getenv("TEGULA_TEST_DEVICE");
    tg_device *device = NULL;
    if (name && name[0]) {
        CHECK_OK(tg_runtime_find_device(name, &device));
    }
    return device;
}

tg_device *test_require_device(const char *name) {
    tg_device *device = NULL;
    tg_status status = tg_runtime_find_device(name, &device);
    // A device that is there but fails its self-test is a fault.
    if (tg_status_code(status) == TG_UNAVAILABLE || tg_status_code(status) == TG_NOT_FOUND) {
        test_skip("%s", tg_status_message(status));
    }
    CHECK_OK(status);
    return device;
}

void test_skip(const char *format, ...) {
    char reason[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    const char *require = getenv("TEGULA_TEST_REQUIRE");
    CHECK_THAT(!require || strcmp(require, "1") != 0, "TEGULA_TEST_REQUIRE forbids a skip: %s",
               reason);
    printf("skipped: %s\n", reason);
    fflush(NULL);
    _exit(EXIT_SUCCESS);
}

tg_stream *test_stream(tg_device *device) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static tg_stream *streams[16];
    pthread_mutex_lock(&mutex);
    int i = 0;
    while (streams[i] && tg_stream_device(streams[i]) != device) {
        CHECK(++i < TG_COUNT_OF(streams));
    }
    if (!streams[i]) {
        CHECK_OK(tg_stream_create(device, &streams[i]));
    }
    pthread_mutex_unlock(&mutex);
    return streams[i];
}

// What OpenCL's platforms and their compilers keep is not ours to free.
const char *__lsan_default_suppressions(void) { // NOLINT(*-reserved-identifier,cert-dcl*)
    return "leak:libpocl\nleak:libLLVM\nleak:libclang\nleak:liboclgrind\nleak:libhwloc\n";
}
