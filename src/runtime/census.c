#include "runtime/census.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/lock.h"
#include "base/log.h"
#include "device/cpu/driver.h"
#include "device/drivers.h"
#include "discover/rank.h"
#include "runtime/self_test.h"

enum {
    MAX_DEVICES = 1024 // Of one driver.
};

typedef struct driver_state {
    const tg_driver *driver;
    int process;
    // Held across calls to the driver, and so no tg_lock: see `tg_device.loading`.
    pthread_mutex_t mutex;
    bool is_started;
    tg_status failure;
    tg_candidates candidates;
} driver_state;

static struct {
    tg_lock lock;
    driver_state drivers[TG_MAX_DRIVERS];
} census;

// The host's driver goes on after a fork, which must therefore not catch it midway.
static tg_lock host_lock;

static driver_state *state_of(const tg_driver *driver) {
    tg_lock_acquire(&census.lock);
    driver_state *state = census.drivers;
    while (state->driver && state->driver != driver) {
        state++;
    }
    if (!state->driver) {
        *state = (driver_state){driver, tg_device_process(), .mutex = PTHREAD_MUTEX_INITIALIZER};
    }
    tg_lock_release(&census.lock);
    return state;
}

static tg_status enter(driver_state *state) {
    TG_TRY(tg_status_annotate(tg_device_check_process(state->driver, state->process), "%s",
                              state->driver->name));
    if (state->driver == tg_cpu_driver()) {
        tg_lock_acquire(&host_lock);
    } else {
        pthread_mutex_lock(&state->mutex);
    }
    return NULL;
}

static void leave(driver_state *state) {
    if (state->driver == tg_cpu_driver()) {
        tg_lock_release(&host_lock);
    } else {
        pthread_mutex_unlock(&state->mutex);
    }
}

// Those without a rank keep their places.
static void sort_by_rank(tg_candidates *seen, int *ranks) {
    for (int i = 0; i < seen->count; i++) {
        for (int j = i + 1; j < seen->count; j++) {
            if (ranks[j] > 0 && ranks[j] < ranks[i]) {
                tg_candidate earlier = seen->items[i];
                int rank = ranks[i];
                seen->items[i] = seen->items[j];
                ranks[i] = ranks[j];
                seen->items[j] = earlier;
                ranks[j] = rank;
            }
        }
    }
}

// Drops, orders and numbers the devices as their vendors' variables ask.
static tg_status obey_variables(tg_candidates *seen) {
    const char *addresses[MAX_DEVICES] = {0};
    int ranks[MAX_DEVICES];
    for (int i = 0; i < seen->count; i++) {
        const tg_device *device = &seen->items[i].device;
        addresses[i] = tg_device_follows_variables(device) ? "" : device->description.pci_address;
    }
    TG_TRY(tg_rank_addresses(addresses, seen->count, ranks));
    sort_by_rank(seen, ranks);
    int kept = 0;
    for (int i = 0; i < seen->count; i++) {
        tg_device *device = &seen->items[i].device;
        if (ranks[i] == TG_RANK_HIDDEN) {
            tg_status_free(seen->items[i].failure);
        } else {
            snprintf(device->id, sizeof device->id, "%s:%d", device->driver->name, kept);
            seen->items[kept++] = seen->items[i];
        }
    }
    seen->count = kept;
    return kept
               ? NULL
               : tg_status_make(
                     TG_UNAVAILABLE,
                     "their vendor's variable hides all of its devices, as `tegula devices` shows");
}

static tg_status start(driver_state *state) {
    int32_t count = 0;
    TG_TRY(state->driver->count_devices(&count));
    if (count == 0) {
        return tg_status_make(TG_UNAVAILABLE, "the driver finds no device");
    }
    if (count < 0 || count > MAX_DEVICES) {
        return tg_status_make(TG_INTERNAL, "the driver counts %d devices", count);
    }
    tg_candidate *items = calloc((size_t)count, sizeof *items);
    if (!items) {
        return tg_status_out_of_memory();
    }
    for (int i = 0; i < count; i++) {
        items[i].failure = tg_device_describe(state->driver, i, &items[i].device);
        items[i].is_tried = items[i].failure;
    }
    state->candidates = (tg_candidates){count, items};
    tg_status status = obey_variables(&state->candidates);
    state->candidates.count = status ? 0 : state->candidates.count;
    return status;
}

tg_status tg_census_list(const tg_driver *driver, tg_candidates *out_candidates) {
    *out_candidates = (tg_candidates){0};
    driver_state *state = state_of(driver);
    TG_TRY(enter(state));
    if (!state->is_started) {
        state->failure = tg_status_annotate(start(state), "%s", driver->name);
        state->is_started = true;
    }
    leave(state);
    *out_candidates = state->candidates;
    return tg_status_copy(state->failure);
}

static tg_status try_device(tg_candidate *candidate) {
    tg_device *device = &candidate->device;
    TG_TRY(tg_device_open(device));
    candidate->is_open = true;
    if (!tg_device_is_host(device)) {
        TG_TRY(tg_runtime_self_test(device));
        tg_log_write(TG_LOG_INFO, "%s is %s", device->id, device->description.name);
    }
    return NULL;
}

tg_status tg_census_admit(tg_candidate *candidate) {
    driver_state *state = state_of(candidate->device.driver);
    TG_TRY(enter(state));
    if (!candidate->is_tried) {
        candidate->failure = try_device(candidate);
        candidate->is_tried = true;
    }
    leave(state);
    return tg_status_copy(candidate->failure);
}
