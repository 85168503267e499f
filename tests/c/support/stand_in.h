// The stand-in for CUDA and MUSA. tests/stand_in/README.md lists its SDKs and its faults.
#ifndef TG_TESTS_SUPPORT_STAND_IN_H
#define TG_TESTS_SUPPORT_STAND_IN_H

#include "device/stream.h"

// Makes "cuda", "cuda_driver", "musa" or "old_musa" the SDK of its driver, and gives the driver's
// name. Call it before that driver starts. With no C++ compiler, the test is skipped.
const char *test_use_stand_in(const char *sdk);

// The same, and gives the first device.
tg_device *test_stand_in(const char *sdk);

// An empty word ends the fault.
void test_inject_fault(const char *word);

// For source that is written by hand. The kernel is kept until the test ends.
TG_MUST_USE tg_status test_load_source(tg_device *device, const char *source,
                                       tg_driver_kernel **out_kernel);

#endif
