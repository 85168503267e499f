// Loads and launches kernels.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in.h"

// Also its one function.
typedef struct module {
    const device *owner;
    void *library;
    const struct kernel *kernel;
    unsigned max_group_size;
} module;

static bool runs_here(const image *header) {
    int own = device_architecture();
    if (IS_MUSA) {
        return header->architecture == own;
    }
    return header->architecture <= own &&
           (header->is_portable || header->architecture / 10 == own / 10);
}

// The loader tells libraries apart by their paths, so none may come twice.
static void *open_object(const image *header) {
    static int count;
    char path[64];
    snprintf(path, sizeof path, "/tmp/stand-in-%d-XXXXXX", count++);
    int file = mkstemp(path);
    if (file < 0) {
        return NULL;
    }
    bool is_written =
        write(file, header + 1, header->object_bytes) == (ssize_t)header->object_bytes;
    close(file);
    void *library = is_written ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    unlink(path);
    return library;
}

static result load(module **out_module, const image *header) {
    IN_CONTEXT;
    if ((uintptr_t)header % 8 != 0 ||
        memcmp(header->magic, IMAGE_MAGIC, sizeof header->magic) != 0 ||
        header->is_musa != IS_MUSA) {
        return INVALID_IMAGE;
    }
    TRY(runs_here(header) ? SUCCESS : NO_BINARY);
    void *library = open_object(header);
    const struct kernel *kernel = library ? dlsym(library, "stand_in_kernel") : NULL;
    if (!kernel || strchr(kernel->kinds, '?') || strlen(kernel->kinds) > MAX_PARAMETERS) {
        return complain(INVALID_IMAGE, "a kernel does not load, or has the wrong parameters");
    }
    if (kernel->shared_end - kernel->shared_start > device_local_bytes()) {
        return complain(INVALID_IMAGE, "a kernel uses %td bytes of shared memory",
                        kernel->shared_end - kernel->shared_start);
    }
    *out_module = malloc(sizeof(module));
    **out_module = (module){current, library, kernel, (unsigned)header->max_group_size};
    return SUCCESS;
}

API(ModuleLoadData)(module **out_module, const void *binary) {
    return IS_MUSA && has_fault("fat_binary_only") ? INVALID_IMAGE : load(out_module, binary);
}

API(ModuleLoadFatBinary)(module **out_module, const void *binary) {
    return IS_MUSA ? load(out_module, binary) : INVALID_IMAGE;
}

API(ModuleUnload)(module *loaded) {
    IN_CONTEXT;
    dlclose(loaded->library);
    free(loaded);
    return SUCCESS;
}

API(ModuleGetFunction)(module **out_function, module *loaded, const char *name) {
    IN_CONTEXT;
    *out_function = loaded;
    return dlsym(loaded->library, name) ? SUCCESS : NOT_FOUND;
}

typedef struct launch {
    const struct kernel *kernel;
    unsigned groups;
    unsigned group_size;
    uint64_t values[MAX_PARAMETERS]; // Only those that the kernel has are queued.
} launch;

static bool is_buffer(const launch *work, int i) {
    return work->kernel->kinds[i] == 'p' && work->values[i];
}

static result run_launch(device *owner, void *queued) {
    const launch *work = queued;
    unsigned long long parameters[MAX_PARAMETERS];
    for (int i = 0; work->kernel->kinds[i]; i++) {
        parameters[i] = work->values[i];
        if (is_buffer(work, i)) {
            parameters[i] = (uintptr_t)find_memory(owner, work->values[i], 0);
            TRY(parameters[i] ? SUCCESS
                              : complain(ILLEGAL_ADDRESS, "buffer %d is not the device's", i));
        }
    }
    TRY(run_groups(work->kernel, parameters, work->groups, work->group_size, device_warp_size()));
    for (int i = 0; work->kernel->kinds[i]; i++) {
        if (is_buffer(work, i) && is_overrun(owner, work->values[i])) {
            return complain(ILLEGAL_ADDRESS, "a kernel wrote past buffer %d", i);
        }
        char *start = is_buffer(work, i) ? find_memory(owner, work->values[i], 4) : NULL;
        if (start && has_fault("wrong_plain")) {
            memset(start, 0x55, 4);
        }
    }
    return SUCCESS;
}

API(LaunchKernel)(module *function, unsigned groups, unsigned groups_y, unsigned groups_z,
                  unsigned group_size, unsigned size_y, unsigned size_z, unsigned dynamic_bytes,
                  stream *queue, void **parameters, void **extra) {
    IN_CONTEXT;
    if (function->owner != current) {
        return complain(INVALID_HANDLE, "the kernel is not of the current context");
    }
    if (groups < 1 || groups > INT32_MAX || group_size < 1 ||
        group_size > function->max_group_size || groups_y != 1 || groups_z != 1 || size_y != 1 ||
        size_z != 1 || dynamic_bytes || extra) {
        return INVALID_VALUE;
    }
    launch work = {function->kernel, groups, group_size, {0}};
    size_t count = strlen(function->kernel->kinds);
    for (size_t i = 0; i < count; i++) {
        memcpy(&work.values[i], parameters[i], sizeof(uint64_t));
    }
    return enqueue(current, queue, run_launch, &work,
                   offsetof(launch, values) + count * sizeof(uint64_t));
}
