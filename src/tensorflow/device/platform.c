#include "tensorflow/device/platform.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "runtime/devices.h"
#include "tensorflow/device/executor.h"

enum {
    MAX_DEVICES = 64
};

static tg_offer offers[MAX_DEVICES];
static int offer_count;

static pthread_mutex_t use_mutex = PTHREAD_MUTEX_INITIALIZER;
static const tg_offer *used[MAX_DEVICES];
static atomic_int used_count;

int tg_platform_count(void) {
    return offer_count;
}

tg_device *tg_platform_device(int ordinal) {
    if (ordinal < 0 || ordinal >= offer_count) {
        return NULL;
    }
    return ordinal < used_count ? used[ordinal]->device : offers[ordinal].device;
}

tg_device *tg_platform_find(const char *name) {
    static const char prefix[] = "/device:" TG_DEVICE_TYPE ":";
    const char *found = strstr(name, prefix);
    return found ? tg_platform_device((int)strtol(found + strlen(prefix), NULL, 10)) : NULL;
}

void tg_platform_put_to_use(const tg_offer *offer) {
    pthread_mutex_lock(&use_mutex);
    int at = 0;
    while (at < used_count && used[at] != offer) {
        at++;
    }
    if (at == used_count) {
        used[at] = offer;
        used_count++;
    }
    pthread_mutex_unlock(&use_mutex);
}

bool tg_platform_is_in_use(void) {
    return used_count > 0;
}

// Memory.

// By TensorFlow's rule, which leaves some of the free memory to the driver.
int64_t tg_platform_memory_limit(const tg_device *device) {
    const tg_offer *offer = offers;
    while (offer->device != device) {
        offer++;
    }
    int64_t bytes = offer->free_bytes;
    int64_t left =
        bytes < 2LL << 30 ? 255 << 20 : tg_max(300 << 20, (int64_t)((float)bytes * 0.06F));
    return left < bytes ? bytes - left : bytes;
}

static bool shares_host_memory(const tg_device *device) {
    return !(device->description.features & TG_FEATURE_DISCRETE);
}

static tg_status measure_memory(tg_offer *offer) {
    offer->total_bytes = offer->device->description.memory_bytes;
    if (shares_host_memory(offer->device)) {
        tg_device *host = NULL;
        TG_TRY(tg_runtime_find_device("cpu", &host));
        offer->total_bytes = tg_min(offer->total_bytes, host->description.memory_bytes / 2);
    }
    TG_TRY(tg_device_count_free_bytes(offer->device, &offer->free_bytes));
    offer->free_bytes = tg_min(offer->free_bytes, offer->total_bytes);
    return NULL;
}

// Choosing.

tg_status tg_platform_offer(void) {
    tg_devices chosen;
    TG_TRY(tg_runtime_chosen_devices(&chosen));
    for (int i = 0; i < chosen.count && offer_count < MAX_DEVICES; i++) {
        tg_offer offer = {.device = chosen.items[i]};
        TG_TRY(measure_memory(&offer));
        TG_TRY(tg_stream_create(offer.device, &offer.stream));
        offers[offer_count++] = offer;
    }
    return NULL;
}

void tg_platform_withdraw(void) {
    while (offer_count > 0) {
        tg_stream_destroy(offers[--offer_count].stream);
    }
}

// Telling TensorFlow.

static _Thread_local bool are_hidden;

void tg_platform_set_hidden(bool is_hidden) {
    are_hidden = is_hidden;
}

static void count_devices(const SP_Platform *platform, int *out_count, TF_Status *status) {
    (void)status;
    *out_count = !are_hidden && strcmp(platform->type, TG_DEVICE_TYPE) == 0 ? offer_count : 0;
}

static void create_device(const SP_Platform *platform, SE_CreateDeviceParams *parameters,
                          TF_Status *status) {
    (void)platform;
    if (parameters->ordinal < 0 || parameters->ordinal >= offer_count) {
        tg_abi_set_status(status, tg_status_make(TG_NOT_FOUND, "Tegula offers no device %d",
                                                 parameters->ordinal));
        return;
    }
    tg_offer *offer = &offers[parameters->ordinal];
    *parameters->device = (SP_Device){
        .struct_size = TG_SIZE_THROUGH(SP_Device, pci_bus_id),
        .ordinal = parameters->ordinal,
        .device_handle = offer,
        .hardware_name = offer->device->description.name,
        .device_vendor = offer->device->driver->name,
        .pci_bus_id = offer->device->description.pci_address,
    };
}

static void create_device_functions(const SP_Platform *platform,
                                    SE_CreateDeviceFnsParams *parameters, TF_Status *status) {
    (void)platform, (void)status;
    parameters->device_fns->struct_size = sizeof(SP_DeviceFns);
}

static void create_executor(const SP_Platform *platform, SE_CreateStreamExecutorParams *parameters,
                            TF_Status *status) {
    (void)platform, (void)status;
    tg_executor_describe(parameters->stream_executor);
}

static uint64_t read_timer(SP_Timer timer) {
    (void)timer;
    return 0;
}

static void create_timer_functions(const SP_Platform *platform, SP_TimerFns *functions,
                                   TF_Status *status) {
    (void)platform, (void)status;
    *functions = (SP_TimerFns){.struct_size = sizeof *functions, .nanoseconds = read_timer};
}

// Everything lasts as long as the process.
#define KEEP(name, type)                                                                           \
    static void name(const SP_Platform *platform, type kept) {                                     \
        (void)platform, (void)kept;                                                                \
    }
KEEP(keep_device, SP_Device *)
KEEP(keep_device_functions, SP_DeviceFns *)
KEEP(keep_executor, SP_StreamExecutor *)
KEEP(keep_timer_functions, SP_TimerFns *)
#undef KEEP

static void keep_platform(SP_Platform *platform) {
    (void)platform;
}

static void keep_platform_functions(SP_PlatformFns *functions) {
    (void)functions;
}

// TensorFlow aborts if a name comes twice, as it would if it loaded the library by two paths, or
// two copies of it. A name has only capitals and underscores.
static const char *choose_name(void) {
    static atomic_flag is_named = ATOMIC_FLAG_INIT;
    static atomic_int calls;
    if (offer_count > 0 && !atomic_flag_test_and_set(&is_named)) {
        return TG_DEVICE_TYPE;
    }
    int number = calls++;
    char *name = NULL;
    if (asprintf(&name, "NONE_%zx_%x", (size_t)&calls, number) < 0) {
        return "NONE";
    }
    for (char *letter = name; *letter; letter++) {
        if (*letter <= '9' || *letter >= 'a') {
            *letter = (char)(*letter <= '9' ? *letter - '0' + 'G' : *letter - 'a' + 'A');
        }
    }
    return name;
}

void tg_platform_describe(SE_PlatformRegistrationParams *parameters) {
    // Without growth TensorFlow would at once reserve all that it may have of the host's memory.
    bool must_grow = false;
    for (int i = 0; i < offer_count; i++) {
        must_grow = must_grow || shares_host_memory(offers[i].device);
    }
    const char *name = choose_name();
    *parameters->platform = (SP_Platform){
        .struct_size = TG_SIZE_THROUGH(SP_Platform, force_memory_growth),
        .name = name,
        .type = name,
        .use_bfc_allocator = true,
        .force_memory_growth = must_grow,
    };
    *parameters->platform_fns = (SP_PlatformFns){
        .struct_size = sizeof(SP_PlatformFns),
        .get_device_count = count_devices,
        .create_device = create_device,
        .destroy_device = keep_device,
        .create_device_fns = create_device_functions,
        .destroy_device_fns = keep_device_functions,
        .create_stream_executor = create_executor,
        .destroy_stream_executor = keep_executor,
        .create_timer_fns = create_timer_functions,
        .destroy_timer_fns = keep_timer_functions,
    };
    parameters->destroy_platform = keep_platform;
    parameters->destroy_platform_fns = keep_platform_functions;
}
