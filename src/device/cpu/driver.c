#include "device/cpu/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/pages.h"
#include "device/cpu/target.h"
#include "device/device.h"

static tg_status count_devices(int32_t *out_count) {
    *out_count = 1;
    return NULL;
}

static tg_status describe(int32_t ordinal, tg_device_description *out_description) {
    (void)ordinal;
    const tg_host *host = NULL;
    tg_target target;
    TG_TRY(tg_host_get(&host));
    TG_TRY(tg_cpu_host_target(&target));
    *out_description = (tg_device_description){
        .dialect = TG_DIALECT_C,
        .features = TG_FEATURE_F64 | TG_FEATURE_WIDE_ATOMICS,
        .memory_bytes = host->memory_bytes,
        .max_allocation_bytes = host->memory_bytes ? host->memory_bytes : TG_MAX_BYTES,
        .compute_units = target.threads,
        .vector_bytes = target.vector_bytes,
    };
    snprintf(out_description->name, sizeof out_description->name, "%s", host->name);
    return NULL;
}

static tg_status open_device(int32_t ordinal, tg_driver_device **out_device) {
    (void)ordinal;
    *out_device = NULL;
    return NULL;
}

static tg_status allocate(tg_driver_device *device, int64_t bytes, void **out_address) {
    (void)device;
    *out_address =
        aligned_alloc(TG_DEVICE_ALIGNMENT, (size_t)tg_round_up(bytes, TG_DEVICE_ALIGNMENT));
    if (!*out_address) {
        return tg_status_out_of_memory();
    }
    tg_pages_prefer_huge(*out_address, bytes);
    return NULL;
}

static void release(tg_driver_device *device, void *address) {
    (void)device;
    free(address);
}

static tg_status create_stream(tg_driver_device *device, tg_driver_stream **out_stream) {
    (void)device;
    *out_stream = NULL;
    return NULL;
}

static void destroy_stream(tg_driver_stream *stream) {
    (void)stream;
}

static tg_status wait_stream(tg_driver_stream *stream) {
    (void)stream;
    return NULL;
}

static tg_status copy(tg_driver_stream *stream, tg_direction direction, void *destination,
                      const void *source, int64_t bytes) {
    (void)stream;
    (void)direction;
    memmove(destination, source, (size_t)bytes);
    return NULL;
}

static tg_status fill(tg_driver_stream *stream, void *address, uint8_t value, int64_t bytes) {
    (void)stream;
    memset(address, value, (size_t)bytes);
    return NULL;
}

static const tg_driver table = {
    .version = TG_DRIVER_VERSION,
    .name = "cpu",
    .count_devices = count_devices,
    .describe = describe,
    .open = open_device,
    .allocate = allocate,
    .release = release,
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .wait_stream = wait_stream,
    .copy = copy,
    .fill = fill,
};

const tg_driver *tg_cpu_driver(void) {
    return &table;
}
