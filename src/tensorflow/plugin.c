// Decides whether the plugin can be on, and registers it with TensorFlow.
#include "tensorflow/plugin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "runtime/devices.h"
#include "runtime/runtime.h"
#include "tensorflow/cluster_op.h"
#include "tensorflow/device/kernels.h"
#include "tensorflow/device/platform.h"
#include "tensorflow/grappler.h"
#include "tensorflow/profiler.h"
#include "tensorflow/rivals.h"
#include "trace/counters.h"

static atomic_bool is_on;
static bool is_second_copy;
static atomic_bool is_paused;
static atomic_int registrations;

static void stay_off(tg_status cause) {
    static atomic_bool warned;
    tg_log_warn_once(&warned, "%s: %s",
                     is_second_copy
                         ? "this copy of Tegula stays off, and leaves TensorFlow to another"
                         : "TensorFlow runs without Tegula",
                     tg_status_message(cause));
    tg_counter_add(TG_COUNTER_FALLBACKS, 1);
    tg_status_free(cause);
    is_on = false;
}

// Registering turns TensorFlow's own fusions off for good, so whatever can fail is tried first.
static tg_status prepare(const tg_settings *settings) {
    TG_TRY(tg_abi_load());
    TG_TRY(tg_rivals_check(&is_second_copy));
    // A strict process probes too, since the cache that it fills may have to serve another.
    tg_status status = tg_runtime_probe();
    if (status && !settings->strict) {
        return status;
    }
    tg_status_free(status);
    return tg_cluster_op_register();
}

static void start(void) {
    const tg_settings *settings = NULL;
    tg_status status = tg_settings_get(&settings);
    if (settings->disable) {
        tg_status_free(status);
        return;
    }
    is_on = true;
    status = status ? status : prepare(settings);
    if (status) {
        stay_off(status);
    }
}

void TF_InitKernel(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

// TensorFlow makes an optimizer for each graph, and runs it after each of two rounds of its own
// passes. The state is whether it has run: the second time there are no new clusters to find,
// but there may be new nodes that a device has no kernel for.
static void *create_optimizer(void) {
    return calloc(1, sizeof(bool));
}

static void optimize(void *state, const TF_Buffer *graph, const TF_GrapplerItem *item,
                     TF_Buffer *out_graph, TF_Status *status) {
    bool *has_run = state;
    bool is_wanted = has_run && !*has_run && is_on && !is_paused;
    bool has_work = is_wanted || tg_platform_count() > 0;
    if (!has_work || !tg_grappler_rewrite(graph, item, is_wanted, out_graph)) {
        tg_tf.SetStatus(status, TF_ABORTED, "nothing to do"); // Grappler keeps the graph, silently.
    }
    if (has_run) {
        *has_run = true;
    }
}

// Failing here aborts the process, and so does naming a device type twice. To register nothing,
// the plugin names a new type that no device has.
static void describe_optimizer(TP_OptimizerRegistrationParams *parameters, const char *type,
                               bool is_wanted, atomic_int *calls) {
    static _Thread_local char unused_type[64];
    int number = (*calls)++;
    bool is_real = is_wanted && number == 0;
    snprintf(unused_type, sizeof unused_type, "NONE_%p_%d", (void *)calls, number);

    parameters->struct_size = TG_SIZE_THROUGH(TP_OptimizerRegistrationParams, optimizer);
    parameters->device_type = is_real ? type : unused_type;

    TP_OptimizerConfigs *configs = parameters->optimizer_configs;
    configs->struct_size = TG_SIZE_THROUGH(TP_OptimizerConfigs, later_passes);
    configs->remapping = is_real ? TF_TriState_Off : TF_TriState_Default;

    TP_Optimizer *optimizer = parameters->optimizer;
    optimizer->struct_size = TG_SIZE_THROUGH(TP_Optimizer, destroy_func);
    optimizer->create_func = create_optimizer;
    optimizer->optimize_func = optimize;
    optimizer->destroy_func = free;
}

void TF_InitGraph(TP_OptimizerRegistrationParams *parameters, TF_Status *status) {
    (void)status;
    TF_InitKernel();
    describe_optimizer(parameters, "CPU", is_on, &registrations);
}

void TF_InitProfiler(TF_ProfilerRegistrationParams *parameters, TF_Status *status) {
    static atomic_int calls;
    (void)status;
    TF_InitKernel();
    tg_profiler_describe(parameters, is_on && calls++ == 0);
}

// Gives TensorFlow the library whose name is the plugin's own, with `ending` in place of ".so".
static tg_status load_library(const char *ending) {
    Dl_info self;
    char *path = NULL;
    if (!dladdr(&registrations, &self) ||
        asprintf(&path, "%.*s%s", (int)(strlen(self.dli_fname) - strlen(".so")), self.dli_fname,
                 ending) < 0) {
        return tg_status_out_of_memory();
    }
    TF_Status *status = tg_tf.NewStatus();
    TF_Library *library = tg_tf.LoadPluggableDeviceLibrary(path, status);
    tg_status failure = tg_abi_get_status(status);
    if (!failure) {
        tg_tf.DeletePluggableDeviceLibraryHandle(library); // The library stays.
    }
    tg_tf.DeleteStatus(status);
    free(path);
    return failure;
}

static void load_into_tensorflow(void) {
    tg_status failure = is_on && registrations == 0 ? load_library(".so") : NULL;
    if (failure) {
        stay_off(failure);
    }
}

tg_status tg_plugin_attach(bool *out_is_on) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TG_TRY(tg_runtime_check_settings());
    TF_InitKernel();
    pthread_once(&once, load_into_tensorflow);
    *out_is_on = is_on;
    return NULL;
}

void tg_plugin_describe_device_optimizer(TP_OptimizerRegistrationParams *parameters) {
    static atomic_int calls;
    describe_optimizer(parameters, TG_DEVICE_TYPE, tg_platform_count() > 0, &calls);
}

bool tg_plugin_wants_devices(void) {
    const tg_settings *settings = NULL;
    tg_status_free(tg_settings_get(&settings));
    return is_on && (settings->devices.is_gpu || settings->devices.count > 0);
}

// No driver is loaded into a TensorFlow that could not use it.
static tg_status start_devices(bool is_too_late) {
    TG_TRY(tg_device_abi_load());
    if (is_too_late) {
        return tg_status_make(TG_FAILED_PRECONDITION,
                              "TensorFlow has already made its devices; import tegula.tensorflow "
                              "before it runs any op, or start the program with `tegula run`");
    }
    TG_TRY(tg_platform_offer());
    if (tg_platform_count() == 0) {
        return NULL;
    }
    TG_TRY(tg_kernels_register());
    return load_library("_device.so");
}

tg_status tg_plugin_attach_devices(bool is_too_late) {
    static atomic_flag has_tried = ATOMIC_FLAG_INIT;
    const tg_settings *settings = NULL;
    TG_TRY(tg_settings_get(&settings));
    tg_status cause = atomic_flag_test_and_set(&has_tried) ? NULL : start_devices(is_too_late);
    if (!cause) {
        return NULL;
    }
    tg_platform_withdraw();
    if (settings->strict) {
        return cause;
    }
    tg_log_write(TG_LOG_WARNING, "TEGULA_DEVICES is ignored, and Tegula runs on the CPU: %s",
                 tg_status_message(cause));
    tg_counter_add(TG_COUNTER_FALLBACKS, 1);
    tg_status_free(cause);
    return NULL;
}

bool tg_plugin_is_second_copy(void) {
    return is_second_copy;
}

void tg_plugin_decline(const char *cause) {
    const tg_settings *settings = NULL;
    tg_status_free(tg_settings_get(&settings));
    if (!settings->disable) {
        stay_off(tg_status_make(TG_UNAVAILABLE, "%s", cause));
    }
}

void tg_plugin_set_enabled(bool is_enabled) {
    is_paused = !is_enabled;
}

bool tg_plugin_takes_small_graphs(void) {
    const tg_settings *settings = NULL;
    tg_status_free(tg_settings_get(&settings));
    return settings->cluster == TG_CLUSTER_ALL;
}
