#include "device/device.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/pages.h"
#include "device/cpu/driver.h"
#include "device/cpu/target.h"
#include "trace/events.h"
#include "trace/telemetry.h"

// Forks.

static atomic_int this_process = 1;

static void count_fork(void) {
    this_process++;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

int tg_device_process(void) {
    return this_process;
}

static bool serves_this_process(const tg_driver *driver, int process) {
    return process == this_process || driver == tg_cpu_driver();
}

tg_status tg_device_check_process(const tg_driver *driver, int process) {
    if (serves_this_process(driver, process)) {
        return NULL;
    }
    return tg_status_make(TG_FAILED_PRECONDITION,
                          "the driver was started before this process was forked, and does not "
                          "work in the child; spawn the process, or fork before using a device");
}

tg_status tg_device_check(const tg_device *device) {
    return tg_device_blame(device, tg_device_check_process(device->driver, device->process));
}

bool tg_device_is_usable(const tg_device *device) {
    return serves_this_process(device->driver, device->process);
}

tg_status tg_device_blame(const tg_device *device, tg_status status) {
    return tg_status_annotate(status, "%s", device->id);
}

// Opening.

static tg_status check_description(const tg_device_description *description) {
    const struct {
        const char *name;
        int64_t value;
        int64_t lowest;
        int64_t highest;
    } numbers[] = {
        {"dialect", description->dialect, TG_DIALECT_C, TG_DIALECT_MUSA},
        {"memory_bytes", description->memory_bytes, 1, TG_MAX_BYTES},
        {"max_allocation_bytes", description->max_allocation_bytes, 1, TG_MAX_BYTES},
        {"local_bytes", description->local_bytes, 0, INT32_MAX},
        {"max_parameter_bytes", description->max_parameter_bytes, 1, INT64_MAX},
        {"compute_units", description->compute_units, 1, 1 << 20},
        {"max_group_size", description->max_group_size, 1, INT32_MAX},
        {"group_multiple", description->group_multiple, 1, 1 << 16},
        {"vector_bytes", description->vector_bytes, 1, 256},
        {"item_registers", description->item_registers, 1, 1 << 16},
    };

    for (int i = 0; i < TG_COUNT_OF(numbers); i++) {
        if (numbers[i].value < numbers[i].lowest || numbers[i].value > numbers[i].highest) {
            return tg_status_make(
                TG_FAILED_PRECONDITION,
                "the driver gives %s as %" PRId64 ", which must be from %" PRId64 " to %" PRId64,
                numbers[i].name, numbers[i].value, numbers[i].lowest, numbers[i].highest);
        }
    }
    if (description->vector_bytes & (description->vector_bytes - 1)) {
        return tg_status_make(TG_FAILED_PRECONDITION,
                              "the driver gives vector_bytes as %d, which must be a power of two",
                              description->vector_bytes);
    }
    return NULL;
}

tg_status tg_device_describe(const tg_driver *driver, int ordinal, tg_device *out_device) {
    *out_device = (tg_device){
        .driver = driver,
        .ordinal = ordinal,
        .process = this_process,
        .loading = PTHREAD_MUTEX_INITIALIZER,
    };
    snprintf(out_device->id, sizeof out_device->id, "%s:%d", driver->name, ordinal);
    tg_device_description *description = &out_device->description;
    tg_status status = driver->describe(ordinal, description);
    description->name[sizeof description->name - 1] = '\0';
    description->pci_address[sizeof description->pci_address - 1] = '\0';
    description->compiler[sizeof description->compiler - 1] = '\0';
    if (!status && driver != tg_cpu_driver()) {
        status = check_description(description);
    }
    return tg_device_blame(out_device, status);
}

bool tg_device_follows_variables(const tg_device *device) {
    tg_dialect dialect = device->description.dialect;
    return dialect == TG_DIALECT_CUDA || dialect == TG_DIALECT_MUSA;
}

tg_status tg_device_open(tg_device *device) {
    tg_telemetry_follow_settings();
    TG_TRY(tg_device_check(device));
    TG_TRY(tg_cpu_host_target(&device->target));
    if (device->driver != tg_cpu_driver()) {
        device->target = tg_target_of_description(&device->description, device->target.threads);
        device->target.device = device;
    }
    return tg_device_blame(device, device->driver->open(device->ordinal, &device->handle));
}

// Memory.

static tg_status describe_shortage(tg_device *device, int64_t bytes, tg_status cause) {
    int64_t free_bytes = 0;
    char detail[64] = "";
    if (device->driver->count_free_bytes) {
        tg_status counting = device->driver->count_free_bytes(device->handle, &free_bytes);
        if (!counting) {
            snprintf(detail, sizeof detail, ", of which %" PRId64 " are free", free_bytes);
        }
        tg_status_free(counting);
    }
    return tg_status_annotate(cause, "cannot allocate %" PRId64 " bytes; it has %" PRId64 "%s",
                              bytes, device->description.memory_bytes, detail);
}

tg_status tg_device_allocate(tg_device *device, int64_t bytes, void **out_address) {
    *out_address = NULL;
    TG_TRY(tg_device_check(device));
    if (bytes < 0 || bytes > device->description.max_allocation_bytes) {
        return tg_status_make(TG_RESOURCE_EXHAUSTED,
                              "%s: cannot allocate %" PRId64 " bytes; its limit for one block is "
                              "%" PRId64,
                              device->id, bytes, device->description.max_allocation_bytes);
    }
    void *address = NULL;
    tg_status status = bytes > 0 ? device->driver->allocate(device->handle, bytes, &address) : NULL;
    if (tg_status_code(status) == TG_RESOURCE_EXHAUSTED) {
        status = describe_shortage(device, bytes, status);
    }
    *out_address = status ? NULL : address;
    if (*out_address) {
        TG_TRACE(ALLOCATE, "device", .device = device->id, .bytes = bytes, .address = address);
    }
    return tg_device_blame(device, status);
}

void tg_device_release(tg_device *device, void *address) {
    if (address && tg_device_is_usable(device)) {
        TG_TRACE(FREE, "device", .device = device->id, .address = address);
        device->driver->release(device->handle, address);
    }
}

tg_status tg_device_count_free_bytes(tg_device *device, int64_t *out_bytes) {
    *out_bytes = device->description.memory_bytes;
    TG_TRY(tg_device_check(device));
    if (!device->driver->count_free_bytes) {
        return NULL;
    }
    return tg_device_blame(device, device->driver->count_free_bytes(device->handle, out_bytes));
}

tg_status tg_device_allocate_pinned(tg_device *device, int64_t bytes, void **out_memory) {
    *out_memory = NULL;
    TG_TRY(tg_device_check(device));
    if (bytes == 0) {
        return NULL;
    }
    void *memory = NULL;
    tg_status status = NULL;
    if (bytes < 0 || bytes > TG_MAX_BYTES) {
        status = tg_status_out_of_memory();
    } else if (device->driver->allocate_pinned) {
        status = device->driver->allocate_pinned(device->handle, bytes, &memory);
    } else {
        memory =
            aligned_alloc(TG_BUFFER_ALIGNMENT, (size_t)tg_round_up(bytes, TG_BUFFER_ALIGNMENT));
        status = memory ? NULL : tg_status_out_of_memory();
    }
    *out_memory = status ? NULL : memory;
    return tg_status_annotate(status, "%s: cannot pin %" PRId64 " bytes of the host's memory",
                              device->id, bytes);
}

void tg_device_release_pinned(tg_device *device, void *memory) {
    if (!device->driver->allocate_pinned) {
        free(memory);
    } else if (memory && tg_device_is_usable(device)) {
        device->driver->release_pinned(device->handle, memory);
    }
}
