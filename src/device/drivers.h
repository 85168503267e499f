// The drivers that this process has: its own, and those on TEGULA_DRIVER_PATH.
#ifndef TG_DEVICE_DRIVERS_H
#define TG_DEVICE_DRIVERS_H

#include "base/status.h"
#include "tegula/driver.h"

enum {
    TG_MAX_DRIVERS = 32
};

// The host's is first. Of two that see one card, the earlier is the better way to reach it.
typedef struct tg_drivers {
    int count;
    const tg_driver *items[TG_MAX_DRIVERS];
    tg_status failure; // Why some driver on the path is missing. It is only lent.
} tg_drivers;

// Neither calls a function of a driver's table, and only the second loads any library.
const tg_drivers *tg_drivers_built_in(void);
const tg_drivers *tg_drivers_all(void);

// NULL if there is none of that name.
const tg_driver *tg_drivers_find(const tg_drivers *drivers, const char *name);

#endif
