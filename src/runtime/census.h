// The devices that each driver sees, and whether they work. Every answer is found once and kept,
// failures included.
#ifndef TG_RUNTIME_CENSUS_H
#define TG_RUNTIME_CENSUS_H

#include "device/device.h"

typedef struct tg_candidate {
    tg_device device;
    bool is_tried;
    bool is_open;
    tg_status failure;
} tg_candidate;

typedef struct tg_candidates {
    int count;
    tg_candidate *items;
} tg_candidates;

// Starts the driver. Fails if it sees no device.
TG_MUST_USE tg_status tg_census_list(const tg_driver *driver, tg_candidates *out_candidates);

// Opens the device and gives it a self-test.
TG_MUST_USE tg_status tg_census_admit(tg_candidate *candidate);

#endif
