// What differs between CUDA and MUSA, and how the libraries of each are found.
#ifndef TG_DEVICE_CUDA_SDK_H
#define TG_DEVICE_CUDA_SDK_H

#include <limits.h>
#include <stdbool.h>

#include "base/status.h"
#include "device/cuda/abi.h"
#include "tegula/driver.h"

typedef struct tg_cuda_sdk {
    tg_dialect dialect;
    const char *prefix;
    const char *libraries[4]; // Lists end with NULL.
    const char *compiler_prefix;
    const char *compiler_libraries[5];
    const char *home_variable;
    const char *usual_home;
    int local_bytes; // The most that a kernel is known to get without asking.
    int item_registers;
    // These are set by `tg_cuda_load`.
    char home[PATH_MAX]; // Empty if the variable is unset.
    tg_cu_functions call;
    int version;
} tg_cuda_sdk;

extern tg_cuda_sdk tg_cuda, tg_musa;

// Loads and starts the driver's library. Called once.
TG_MUST_USE tg_status tg_cuda_load(tg_cuda_sdk *sdk, int32_t *out_device_count);

// Offers `take` each library of these names until it succeeds: those under the SDK's home, those
// that the dynamic loader finds, and those under the usual home. Gives the first refusal, or
// TG_NOT_FOUND if there is no library.
TG_MUST_USE tg_status tg_cuda_search(const tg_cuda_sdk *sdk, const char *const *names,
                                     tg_status (*take)(void *context, void *library),
                                     void *context);

// Looks a function up. If it is needed and missing, sets `*status` unless that is a failure.
void *tg_cuda_find(void *library, const char *prefix, const char *name, const char *suffix,
                   bool is_needed, tg_status *status);

// The outcome of a call to the driver's library.
TG_MUST_USE tg_status tg_cuda_status(const tg_cuda_sdk *sdk, const char *name, tg_cu_result result);

#define TG_CU_CALL(sdk, name, ...) tg_cuda_status(sdk, #name, (sdk)->call.name(__VA_ARGS__))

#endif
