// Devices, their attributes and their contexts.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "stand_in.h"

enum {
    MAX_DEVICES = 4,
    MAX_CONTEXTS = 8,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static device devices[MAX_DEVICES];
static int cards[MAX_DEVICES]; // By ordinal.
static atomic_int device_count;

static _Thread_local device *contexts[MAX_CONTEXTS + 1]; // The first stays NULL.
static _Thread_local int depth;

device *enter_library(void) {
    pthread_mutex_lock(&lock);
    return contexts[depth];
}

void leave_library(device **current) {
    (void)current;
    pthread_mutex_unlock(&lock);
}

int device_architecture(void) {
    return (int)setting("STAND_IN_ARCHITECTURE", IS_MUSA ? 22 : 80);
}

size_t device_memory_bytes(void) {
    return (size_t)setting("STAND_IN_MEMORY", 1 << 30);
}

int device_local_bytes(void) {
    return IS_MUSA ? 28 << 10 : 48 << 10;
}

int device_warp_size(void) {
    return IS_MUSA && device_architecture() <= 22 ? 128 : 32;
}

static result check_device(int ordinal) {
    if (device_count == 0) {
        return NOT_INITIALIZED;
    }
    return ordinal >= 0 && ordinal < device_count ? SUCCESS : INVALID_DEVICE;
}

// The vendor's variable lists numbers, and the first that names no card ends it.
static int choose_cards(int present) {
    char *rest = getenv(IS_MUSA ? "MUSA_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES");
    int count = 0;
    for (char *next = rest; count < present;
         count++, rest = next && *next == ',' ? next + 1 : next) {
        long card = rest ? strtol(rest, &next, 10) : count;
        if ((rest && next == rest) || card < 0 || card >= present) {
            break;
        }
        cards[count] = (int)card;
    }
    return count;
}

API(Init)(unsigned flags) {
    long long count = setting("STAND_IN_DEVICES", 1);
    if (flags || count < 0 || count > MAX_DEVICES) {
        return INVALID_VALUE;
    }
    if (has_fault("failed_start")) {
        return DRIVER_MISMATCH;
    }
    device_count = choose_cards((int)count);
    return device_count > 0 ? SUCCESS : NO_DEVICE;
}

API(DriverGetVersion)(int *out_version) {
    *out_version = (int)setting("STAND_IN_VERSION", IS_MUSA ? 40305 : 13000);
    return SUCCESS;
}

API(GetErrorString)(result failure, const char **out_text) {
    *out_text = NULL;
#define X(name, number, text) *out_text = failure == name ? text : *out_text;
    RESULTS(X)
#undef X
    return *out_text ? SUCCESS : INVALID_VALUE;
}

API(DeviceGetCount)(int *out_count) {
    *out_count = device_count;
    return check_device(0);
}

API(DeviceGet)(int *out_handle, int ordinal) {
    *out_handle = ordinal;
    return check_device(ordinal);
}

API(DeviceGetName)(char *out_name, int capacity, int ordinal) {
    snprintf(out_name, (size_t)capacity, "Stand-in for %s", IS_MUSA ? "MUSA" : "CUDA");
    return check_device(ordinal);
}

API(DeviceGetPCIBusId)(char *out_address, int capacity, int ordinal) {
    snprintf(out_address, (size_t)capacity, "%0*d:%02llX:00.0", IS_MUSA ? 8 : 4, 0,
             setting("STAND_IN_BUS", IS_MUSA ? 0x5e : 0x3b) +
                 cards[(unsigned)ordinal % MAX_DEVICES]);
    return check_device(ordinal);
}

// Sources differ on MUSA's suffixes, so this one has none.
#if IS_MUSA
API(DeviceTotalMem)
#else
API(DeviceTotalMem_v2)
#endif
    (size_t *out_bytes, int ordinal) {
    *out_bytes = device_memory_bytes();
    return check_device(ordinal);
}

API(DeviceGetAttribute)(int *out_value, int attribute, int ordinal) {
    const int values[][2] = {
        {1, MAX_GROUP_SIZE},
        {8, device_local_bytes()},
        {10, device_warp_size()},
        {16, 4}, // Compute units.
        {18, 0}, // It is not integrated.
        {75, device_architecture() / 10},
        {76, device_architecture() % 10},
    };
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        if (values[i][0] == attribute) {
            *out_value = values[i][1];
            return check_device(ordinal);
        }
    }
    return INVALID_VALUE;
}

API(DevicePrimaryCtxRetain)(device **out_context, int ordinal) {
    TRY(check_device(ordinal));
    devices[ordinal].is_retained = true;
    *out_context = &devices[ordinal];
    return SUCCESS;
}

API(DevicePrimaryCtxGetState)(int ordinal, unsigned *out_flags, int *out_is_active) {
    TRY(check_device(ordinal));
    *out_flags = 0;
    *out_is_active = devices[ordinal].is_retained;
    return SUCCESS;
}

API(CtxPushCurrent_v2)(device *context) {
    if (!context || depth == MAX_CONTEXTS) {
        return INVALID_CONTEXT;
    }
    contexts[++depth] = context;
    return SUCCESS;
}

API(CtxPopCurrent_v2)(device **out_context) {
    if (depth == 0) {
        return INVALID_CONTEXT;
    }
    *out_context = contexts[depth--];
    return SUCCESS;
}

API(CtxGetCurrent)(device **out_context) {
    *out_context = contexts[depth];
    return SUCCESS;
}
