#include "device/opencl/driver.h"

#include <string.h>

#include "base/integer.h"
#include "device/opencl/parts.h"
#include "device/opencl/signals.h"

enum {
    MAX_PLATFORMS = 16,
    MAX_DEVICES = 64,
};

static tg_opencl_device devices[MAX_DEVICES];
static int device_count;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

bool tg_opencl_begin_turn(const tg_opencl_device *device) {
    return device->takes_turns && pthread_mutex_lock(&turn) == 0;
}

void tg_opencl_end_turn(const bool *has_turn) {
    if (*has_turn) {
        pthread_mutex_unlock(&turn);
    }
}

// Two platforms may drive one card.
static bool is_listed(const tg_opencl_device *device) {
    const char *address = device->description.pci_address;
    for (const tg_opencl_device *other = devices; other < devices + device_count; other++) {
        bool is_same_card = other->platform != device->platform && !other->unfitness &&
                            address[0] && strcmp(address, other->description.pci_address) == 0;
        if (other->id == device->id || is_same_card) {
            return true;
        }
    }
    return false;
}

static void add_devices(tg_cl_platform platform, uint64_t type) {
    tg_cl_device ids[MAX_DEVICES];
    uint32_t count = 0;
    if (tg_cl.GetDeviceIDs(platform, type, MAX_DEVICES, ids, &count) != 0) {
        return;
    }
    for (int i = 0; i < tg_min(count, MAX_DEVICES) && device_count < MAX_DEVICES; i++) {
        tg_opencl_device *device = &devices[device_count];
        *device = (tg_opencl_device){.platform = platform, .id = ids[i]};
        tg_opencl_examine(device);
        device_count += !is_listed(device);
    }
}

// GPUs come first, so that the first device is the one that most people mean.
static tg_status find_devices(void) {
    static const uint64_t types[] = {
        TG_CL_DEVICE_TYPE_GPU,
        TG_CL_DEVICE_TYPE_ACCELERATOR,
        TG_CL_DEVICE_TYPE_CPU,
    };
    TG_TRY(tg_opencl_load_library());
    tg_cl_platform platforms[MAX_PLATFORMS];
    uint32_t count = 0;
    int32_t error = tg_cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    if (error == TG_CL_PLATFORM_NOT_FOUND_KHR || (!error && count == 0)) {
        return tg_status_make(TG_UNAVAILABLE,
                              "there is no OpenCL platform; install the vendor's OpenCL driver");
    }
    TG_TRY(tg_opencl_check(error, "listing the platforms"));
    for (int type = 0; type < TG_COUNT_OF(types); type++) {
        for (int i = 0; i < tg_min(count, MAX_PLATFORMS); i++) {
            add_devices(platforms[i], types[type]);
        }
    }
    return NULL;
}

static tg_status count_devices(int32_t *out_count) {
    tg_signal_handlers handlers;
    tg_signals_expect_vendors();
    tg_signals_save(&handlers);
    tg_status status = find_devices();
    tg_signals_restore(&handlers);
    *out_count = device_count;
    return status;
}

static tg_status describe(int32_t ordinal, tg_device_description *out_description) {
    const tg_opencl_device *device = &devices[ordinal];
    *out_description = device->description;
    return device->unfitness ? tg_status_make(TG_UNAVAILABLE, "%s", device->unfitness) : NULL;
}

static tg_status create_context(tg_opencl_device *device) {
    intptr_t properties[] = {TG_CL_CONTEXT_PLATFORM, (intptr_t)device->platform, 0};
    int32_t error = 0;
    device->context = tg_cl.CreateContext(properties, 1, &device->id, NULL, NULL, &error);
    TG_TRY(tg_opencl_check(error, "creating a context"));
    device->service = tg_cl.CreateCommandQueue(device->context, device->id, 0, &error);
    if (error) {
        tg_cl.ReleaseContext(device->context);
    }
    return tg_opencl_check(error, "creating a queue");
}

static tg_status open_device(int32_t ordinal, tg_driver_device **out_device) {
    tg_opencl_device *device = &devices[ordinal];
    TG_OPENCL_TAKE_TURN(device);
    tg_signal_handlers handlers;
    tg_signals_save(&handlers);
    tg_status status = create_context(device);
    tg_signals_restore(&handlers);
    *out_device = (tg_driver_device *)device;
    return status;
}

static const tg_driver table = {
    .version = TG_DRIVER_VERSION,
    .name = "opencl",
    .count_devices = count_devices,
    .describe = describe,
    .open = open_device,
    .allocate = tg_opencl_allocate,
    .release = tg_opencl_release,
    .count_free_bytes = tg_opencl_count_free_bytes,
    .allocate_pinned = tg_opencl_allocate_pinned,
    .release_pinned = tg_opencl_release_pinned,
    .create_stream = tg_opencl_create_stream,
    .destroy_stream = tg_opencl_destroy_stream,
    .wait_stream = tg_opencl_wait_stream,
    .copy = tg_opencl_copy,
    .fill = tg_opencl_fill,
    .create_event = tg_opencl_create_event,
    .destroy_event = tg_opencl_destroy_event,
    .record = tg_opencl_record,
    .follow = tg_opencl_follow,
    .query_event = tg_opencl_query_event,
    .wait_event = tg_opencl_wait_event,
    .compile = tg_opencl_compile,
    .load = tg_opencl_load,
    .launch = tg_opencl_launch,
};

const tg_driver *tg_opencl_driver(void) {
    return &table;
}
