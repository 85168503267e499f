#include "tensorflow/device/platform.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/devices.h"

static tg_devices offered;

int tg_platform_count(void) {
    return offered.count;
}

tg_device *tg_platform_device(int ordinal) {
    return ordinal >= 0 && ordinal < offered.count ? offered.items[ordinal] : NULL;
}

tg_device *tg_platform_find(const char *name) {
    static const char prefix[] = "/device:" TG_DEVICE_TYPE ":";
    const char *found = strstr(name, prefix);
    return found ? tg_platform_device((int)strtol(found + strlen(prefix), NULL, 10)) : NULL;
}

int64_t tg_platform_memory_limit(const tg_device *device) {
    return device->description.memory_bytes;
}
