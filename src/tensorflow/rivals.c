// Looks through the loaded libraries for other TensorFlow plugins.
#include "tensorflow/rivals.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/list.h"
#include "tensorflow/plugin.h"

typedef struct library_search {
    tg_arena arena;
    TG_LIST(const char *) paths;
    const char *next_path;
    tg_status status;
} library_search;

static void add_path(void *context) {
    library_search *search = context;
    TG_PUSH(&search->arena, &search->paths,
            tg_arena_format(&search->arena, "%s", search->next_path));
}

// The loader's lock is held here, so this neither opens a library nor unwinds past its caller.
static int visit_library(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    library_search *search = context;
    search->next_path = library->dlpi_name;
    search->status = tg_arena_run(&search->arena, add_path, search);
    return search->status != NULL;
}

// TensorFlow does not tell who has registered for what, so the plugin is asked as it would ask.
static bool optimizes_cpu(__typeof__(TF_InitGraph) *initialize) {
    TP_OptimizerConfigs configs = {.struct_size = sizeof configs};
    TP_Optimizer optimizer = {.struct_size = sizeof optimizer};
    TP_OptimizerRegistrationParams parameters = {
        .struct_size = sizeof parameters,
        .patch_version = 1,
        .optimizer_configs = &configs,
        .optimizer = &optimizer,
    };
    TF_Status *status = tg_tf.NewStatus();
    initialize(&parameters, status);
    tg_tf.DeleteStatus(status);
    return parameters.device_type && strcmp(parameters.device_type, "CPU") == 0;
}

static bool is_rival(const char *path, bool *out_is_copy) {
    void *library = path[0] ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) {
        return false;
    }
    __typeof__(TF_InitGraph) *initialize = (__typeof__(initialize))dlsym(library, "TF_InitGraph");
    bool is_other_plugin = initialize && initialize != TF_InitGraph;
    // Another copy of this plugin names the CPU only the first time that it is asked.
    *out_is_copy = is_other_plugin && dlsym(library, "tg_plugin_attach");
    bool answer = *out_is_copy || (is_other_plugin && optimizes_cpu(initialize));
    dlclose(library);
    return answer;
}

tg_status tg_rivals_check(bool *out_is_copy) {
    library_search search = {0};
    dl_iterate_phdr(visit_library, &search);
    TG_FOR_EACH (path, &search.paths) {
        if (!search.status && is_rival(*path, out_is_copy)) {
            search.status = tg_status_make(
                TG_FAILED_PRECONDITION,
                "the plugin %s already optimizes graphs for the CPU, and TensorFlow allows only "
                "one; uninstall it, or take it out of TF_PLUGGABLE_DEVICE_LIBRARY_PATH",
                *path);
        }
    }
    tg_arena_release(&search.arena);
    return search.status;
}
