// The driver for any device of OpenCL 1.2 or later.
#ifndef TG_DEVICE_OPENCL_DRIVER_H
#define TG_DEVICE_OPENCL_DRIVER_H

#include "tegula/driver.h"

const tg_driver *tg_opencl_driver(void);

#endif
