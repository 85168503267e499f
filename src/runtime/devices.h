// The devices that can run kernels. Each is opened and given a self-test when it is first asked
// for.
//
// Results last as long as the process. No driver's library is loaded until one of its devices may
// be wanted. The caller must hold no tg_lock.
#ifndef TG_RUNTIME_DEVICES_H
#define TG_RUNTIME_DEVICES_H

#include "device/device.h"

typedef struct tg_devices {
    int count;
    tg_device *const *items;
} tg_devices;

// All that pass, the host first. A card that two drivers see is there once.
TG_MUST_USE tg_status tg_runtime_all_devices(tg_devices *out_devices);

// Fails if a variable cannot be understood, TEGULA_DEVICES names a driver that does not exist, or
// TEGULA_TARGET an instruction set that the host lacks. Starts no driver.
TG_MUST_USE tg_status tg_runtime_check_settings(void);

// Those that TEGULA_DEVICES names, in its order. For what it names but cannot be had, there is one
// warning with the cause, or with TEGULA_STRICT a failure.
TG_MUST_USE tg_status tg_runtime_chosen_devices(tg_devices *out_devices);

// Says that the framework drives a card itself, so that `gpu` passes over it. `name` is a PCI
// address, or a driver for all the cards that it sees. Counts only before the devices are chosen.
TG_MUST_USE tg_status tg_runtime_leave_to_framework(const char *name);

// By id, or the first of a driver. The message of a failure says why it cannot be had.
TG_MUST_USE tg_status tg_runtime_find_device(const char *name, tg_device **out_device);

// The same, but also one that opens and then fails its self-test, for finding out why.
TG_MUST_USE tg_status tg_runtime_open_device(const char *name, tg_device **out_device);

#endif
