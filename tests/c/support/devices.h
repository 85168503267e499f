// Devices for tests. A fork leaves every driver but the host's behind, so ask inside the test.
#ifndef TG_TESTS_SUPPORT_DEVICES_H
#define TG_TESTS_SUPPORT_DEVICES_H

#include "device/stream.h"

// The device that TEGULA_TEST_DEVICE names, or NULL if that is unset. The test fails if it cannot
// be had.
tg_device *test_device(void);

// By id or driver. If it cannot be had, the test is skipped.
tg_device *test_require_device(const char *name);

// Ends a test that lacks what it needs: as a success, or with TEGULA_TEST_REQUIRE=1 as a failure.
_Noreturn TG_PRINTF(1) void test_skip(const char *format, ...);

// The device's stream for this test, which lasts until the test ends.
tg_stream *test_stream(tg_device *device);

#endif
