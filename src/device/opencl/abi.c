#include "device/opencl/abi.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

tg_cl_functions tg_cl;

// Vendors' libraries. Many compile with an LLVM of their own, and crash if the loader binds them to
// another that the process has made global. So they are opened first, bound to their own.

static bool has_global_llvm(void) {
    static const char *const symbols[] = {
        "_ZN4llvm11LLVMContextC1Ev",
        "_ZN4llvm2cl6Option11addArgumentEv",
        "_ZN4llvm4errsEv",
    };
    void *globals = dlopen(NULL, RTLD_LAZY);
    bool has = false;
    for (int i = 0; globals && i < TG_COUNT_OF(symbols); i++) {
        has = has || dlsym(globals, symbols[i]);
    }
    return has;
}

// A library that is bound deeply would pass such a replacement by, and mix up two heaps.
static bool is_malloc_replaced(void) {
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    return !libc || dlsym(libc, "malloc") != dlsym(RTLD_DEFAULT, "malloc");
}

// `path` is a library, or an .icd file that names one. OpenCL's loader reports what goes wrong.
static void open_vendor(const char *path, int flags) {
    char library[PATH_MAX] = "";
    const char *suffix = strrchr(path, '.');
    if (suffix && strcmp(suffix, ".icd") == 0) {
        tg_file_read_start(AT_FDCWD, path, library, sizeof library - 1);
        library[strcspn(library, "\r\n")] = '\0';
        path = library;
    }
    if (path[0]) {
        dlopen(path, flags);
    }
}

// Binding at once also shields them from an LLVM that comes later.
static void open_vendors(void) {
    int flags = RTLD_NOW | (has_global_llvm() && !is_malloc_replaced() ? RTLD_DEEPBIND : 0);
    const char *place = secure_getenv("OCL_ICD_VENDORS");
    place = place && place[0] ? place : secure_getenv("OPENCL_VENDOR_PATH");
    place = place && place[0] ? place : "/etc/OpenCL/vendors";
    struct stat info;
    if (stat(place, &info) != 0 || !S_ISDIR(info.st_mode)) {
        open_vendor(place, flags);
        return;
    }
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*.icd", place);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        open_vendor(found.gl_pathv[i], flags);
    }
    globfree(&found);
}

tg_status tg_opencl_load_library(void) {
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return tg_status_make(TG_UNAVAILABLE, "%s; install an OpenCL loader", dlerror());
    }

    static const struct {
        const char *name;
        void *slot;
    } symbols[] = {

#define X(name, ...) {"cl" #name, &tg_cl.name},
        TG_CL_FUNCTIONS(X)
#undef X
    };
    for (int i = 0; i < TG_COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function) {
            return tg_status_make(TG_UNAVAILABLE, "libOpenCL.so.1 lacks %s, of OpenCL 1.2",
                                  symbols[i].name);
        }
        memcpy(symbols[i].slot, &function, sizeof function);
    }
    open_vendors();
    return NULL;
}

// Errors.

static const char *name_of(int32_t error) {
    switch (error) {
#define X(name, value)                                                                             \
    case value:                                                                                    \
        return "CL_" #name;
        TG_CL_ERRORS(X)
#undef X
    default:
        return "an error";
    }
}

tg_status tg_opencl_check(int32_t error, const char *doing) {
    tg_code code = TG_INTERNAL;
    const char *meaning = "";
    switch (error) {
    case 0:
        return NULL;
    case TG_CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case TG_CL_OUT_OF_HOST_MEMORY:
    case TG_CL_INVALID_BUFFER_SIZE:
        code = TG_RESOURCE_EXHAUSTED;
        meaning = "out of memory: ";
        break;
    // OpenCL has no word for a reset or a fault, and vendors use these.
    case TG_CL_DEVICE_NOT_AVAILABLE:
    case TG_CL_OUT_OF_RESOURCES:
    case TG_CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
    case TG_CL_INVALID_COMMAND_QUEUE:
        code = TG_UNAVAILABLE;
        meaning = "the device is lost, or out of resources: ";
        break;
    default:
        break;
    }
    return tg_status_make(code, "%s%s failed with %s (%d)", meaning, doing, name_of(error), error);
}
