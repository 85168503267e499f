// The device's kernels. Each op that can be imported has the same one, which compiles its node.
#ifndef TG_TENSORFLOW_DEVICE_KERNELS_H
#define TG_TENSORFLOW_DEVICE_KERNELS_H

#include "base/status.h"

// Those, and the kernels for clusters, variables and collectives.
TG_MUST_USE tg_status tg_kernels_register(void);

#endif
