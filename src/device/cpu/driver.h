// The host as a device. It has memory and streams, but its kernels do not go through the driver.
#ifndef TG_DEVICE_CPU_DRIVER_H
#define TG_DEVICE_CPU_DRIVER_H

#include "tegula/driver.h"

const tg_driver *tg_cpu_driver(void);

#endif
