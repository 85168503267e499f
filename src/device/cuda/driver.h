// The drivers "cuda" and "musa", which are the same code.
#ifndef TG_DEVICE_CUDA_DRIVER_H
#define TG_DEVICE_CUDA_DRIVER_H

#include "tegula/driver.h"

const tg_driver *tg_cuda_driver(void);
const tg_driver *tg_musa_driver(void);

#endif
