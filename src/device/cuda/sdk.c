#include "device/cuda/sdk.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

tg_cuda_sdk tg_cuda = {
    .dialect = TG_DIALECT_CUDA,
    .prefix = "cu",
    // A toolkit's libcuda.so is only a stub to link against.
    .libraries = {"libcuda.so.1"},
    .compiler_prefix = "nvrtc",
    .compiler_libraries = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"},
    .home_variable = "CUDA_HOME",
    .usual_home = "/usr/local/cuda",
    .local_bytes = 48 << 10,
    .item_registers = 255,
};

tg_cuda_sdk tg_musa = {
    .dialect = TG_DIALECT_MUSA,
    .prefix = "mu",
    .libraries = {"libmusa.so.1", "libmusa.so", "libmusa.so.1.5"},
    .compiler_prefix = "mtrtc",
    .compiler_libraries = {"libmtrtc.so"},
    .home_variable = "MUSA_HOME",
    .usual_home = "/usr/local/musa",
    .local_bytes = 28 << 10,
    .item_registers = 128,
};

typedef struct search {
    const char *const *names;
    tg_status (*take)(void *context, void *library);
    void *context;
    tg_status refusal;
} search;

// A library that is refused stays loaded too, for it may have started threads.
static bool offer(search *state, const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    tg_status refusal = NULL;
    if (library) {
        refusal = tg_status_annotate(state->take(state->context, library), "%s", path);
    } else if (path[0] == '/' && access(path, F_OK) == 0) {
        refusal = tg_status_make(TG_UNAVAILABLE, "%s", dlerror());
    }
    state->refusal = tg_status_first(state->refusal, refusal);
    return library && !refusal;
}

static bool offer_folder(search *state, const char *home, const char *folder) {
    for (const char *const *name = state->names; *name; name++) {
        char path[PATH_MAX + NAME_MAX];
        snprintf(path, sizeof path, "%s%s%s", home, folder, *name);
        if (offer(state, path)) {
            return true;
        }
    }
    return false;
}

static bool offer_home(search *state, const char *home) {
    return home[0] && (offer_folder(state, home, "/lib64/") || offer_folder(state, home, "/lib/"));
}

tg_status tg_cuda_search(const tg_cuda_sdk *sdk, const char *const *names,
                         tg_status (*take)(void *context, void *library), void *context) {
    search state = {names, take, context, NULL};
    if (offer_home(&state, sdk->home) || offer_folder(&state, "", "") ||
        offer_home(&state, sdk->usual_home)) {
        tg_status_free(state.refusal);
        return NULL;
    }
    return state.refusal ? state.refusal : tg_status_make(TG_NOT_FOUND, "cannot find %s", names[0]);
}

// Some releases of MUSA export a function without its suffix.
void *tg_cuda_find(void *library, const char *prefix, const char *name, const char *suffix,
                   bool is_needed, tg_status *status) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s%s", prefix, name, suffix);
    void *function = dlsym(library, symbol);
    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    function = function ? function : dlsym(library, symbol);
    if (!function && is_needed && !*status) {
        *status = tg_status_make(TG_UNAVAILABLE, "the function %s is missing", symbol);
    }
    return function;
}

static tg_status take_driver(void *context, void *library) {
    tg_cuda_sdk *sdk = context;
    tg_status status = NULL;
#define X(name, suffix, is_needed, parameters)                                                     \
    sdk->call.name = tg_cuda_find(library, sdk->prefix, #name, suffix, is_needed, &status);
    TG_CU_FUNCTIONS(X)
#undef X
    return status;
}

static tg_status start(tg_cuda_sdk *sdk, int32_t *out_device_count) {
    const char *home = secure_getenv(sdk->home_variable);
    snprintf(sdk->home, sizeof sdk->home, "%s", home ? home : "");
    TG_TRY(tg_cuda_search(sdk, sdk->libraries, take_driver, sdk));
    tg_cu_result result = sdk->call.Init(0);
    if (result == TG_CU_NO_DEVICE) {
        *out_device_count = 0;
        return NULL;
    }
    TG_TRY(tg_cuda_status(sdk, "Init", result));
    TG_TRY(TG_CU_CALL(sdk, DriverGetVersion, &sdk->version));
    return TG_CU_CALL(sdk, DeviceGetCount, out_device_count);
}

tg_status tg_cuda_load(tg_cuda_sdk *sdk, int32_t *out_device_count) {
    tg_status cause = start(sdk, out_device_count);
    if (!cause) {
        return NULL;
    }
    const char *cure = sdk->dialect == TG_DIALECT_CUDA
                           ? "install a current NVIDIA driver"
                           : "install the MUSA driver and SDK, or set MUSA_HOME";
    tg_status status = tg_status_make(TG_UNAVAILABLE, "%s; %s", tg_status_message(cause), cure);
    tg_status_free(cause);
    return status;
}

static bool is_sticky(tg_cu_result result) {
#define X(name, value) result == value ||
    return TG_CU_STICKY_ERRORS(X) false;
#undef X
}

tg_status tg_cuda_status(const tg_cuda_sdk *sdk, const char *name, tg_cu_result result) {
    if (result == 0) {
        return NULL;
    }
    const char *cause = NULL;
    if (sdk->call.GetErrorString(result, &cause) != 0 || !cause) {
        cause = "an unknown failure";
    }
    if (is_sticky(result)) {
        return tg_status_make(
            TG_UNAVAILABLE, "the device is lost: %s%s reports: %s (error %u); restart the process",
            sdk->prefix, name, cause, result);
    }
    return tg_status_make(result == TG_CU_OUT_OF_MEMORY ? TG_RESOURCE_EXHAUSTED : TG_INTERNAL,
                          "%s%s failed: %s (error %u)", sdk->prefix, name, cause, result);
}
