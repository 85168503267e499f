// Finds out whether a device can be trusted with kernels.
#ifndef TG_RUNTIME_SELF_TEST_H
#define TG_RUNTIME_SELF_TEST_H

#include "device/device.h"

// For a device that is open and that no one else has yet. Takes from its target the matrix
// instructions that give wrong answers. Counts no launch and no copy.
TG_MUST_USE tg_status tg_runtime_self_test(tg_device *device);

#endif
