// Finds TensorFlow's functions in the running process.
#include "tensorflow/abi.h"

#include <dlfcn.h>
#include <stdlib.h>

enum {
    MAJOR_VERSION = 2,
    OLDEST_MINOR_VERSION = 19,
};

tg_tensorflow_abi tg_tf;

// Python loads these with local scope. Which function is in which has changed between versions.
static const char *const libraries[] = {"libtensorflow_framework.so.2", "libtensorflow_cc.so.2"};

void *tg_abi_find(const char *name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    for (int i = 0; !function && i < TG_COUNT_OF(libraries); i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library) {
            function = dlsym(library, name);
            dlclose(library);
        }
    }
    return function;
}

static bool is_supported(const char *version) {
    char *rest = NULL;
    return strtol(version, &rest, 10) == MAJOR_VERSION && *rest == '.' &&
           strtol(rest + 1, NULL, 10) >= OLDEST_MINOR_VERSION;
}

static tg_status refuse(const char *cause, const char *subject) {
    return tg_status_make(TG_UNAVAILABLE,
                          "%s %s; install TensorFlow %d.%d or a later %d.x, or upgrade Tegula",
                          cause, subject, MAJOR_VERSION, OLDEST_MINOR_VERSION, MAJOR_VERSION);
}

tg_status tg_abi_load(void) {
    const char *missing = NULL;
#define X(name, result, parameters)                                                                \
    tg_tf.name = (__typeof__(tg_tf.name))tg_abi_find("TF_" #name);                                 \
    missing = missing || tg_tf.name ? missing : "TF_" #name;
    TG_TENSORFLOW_FUNCTIONS(X)
#undef X

    if (tg_tf.Version && !is_supported(tg_tf.Version())) {
        return refuse("Tegula does not know TensorFlow", tg_tf.Version());
    }
    return missing ? refuse("this TensorFlow lacks the function", missing) : NULL;
}

tg_status tg_abi_get_status(const TF_Status *status) {
    TF_Code code = tg_tf.GetCode(status);
    return code == TF_OK ? NULL : tg_status_make((tg_code)code, "%s", tg_tf.Message(status));
}

void tg_abi_set_status(TF_Status *status, tg_status failure) {
    tg_tf.SetStatus(status, (TF_Code)tg_status_code(failure), tg_status_message(failure));
    tg_status_free(failure);
}
