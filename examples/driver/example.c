// A whole driver, whose "device" is the host's memory and one of its cores. Start yours from it:
// docs/porting.md has the commands that build and test it.
//
// Each call finishes its work before it returns, so it needs no events and its streams are nothing.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tegula/driver.h>

enum {
    MEMORY_BYTES = 1 << 30,
    ALIGNMENT = 256,
};

static const tg_driver_host *host;

// The device.

struct tg_driver_device {
    _Atomic int64_t used_bytes;
};

static tg_status count_devices(int32_t *out_count) {
    *out_count = 1;
    return NULL;
}

static tg_status describe(int32_t ordinal, tg_device_description *out_description) {
    (void)ordinal;
    *out_description = (tg_device_description){
        .name = "Example device",
        .compiler = "cc -O1, revision 1", // Change this whenever `compile` changes.
        .dialect = TG_DIALECT_C,
        .features = TG_FEATURE_F64 | TG_FEATURE_WIDE_ATOMICS,
        .memory_bytes = MEMORY_BYTES,
        .max_allocation_bytes = MEMORY_BYTES,
        .local_bytes = 32 << 10, // In this dialect, on the stack of the thread that launches.
        .max_parameter_bytes = 4096,
        .compute_units = 1,
        .max_group_size = 1,
        .group_multiple = 1,
        .vector_bytes = 16,
        .item_registers = 64,
    };
    return NULL;
}

static tg_status open_device(int32_t ordinal, tg_driver_device **out_device) {
    static tg_driver_device devices[1];
    *out_device = &devices[ordinal];
    return NULL;
}

// Memory. Each allocation follows a header that holds its size.

static tg_status allocate(tg_driver_device *device, int64_t bytes, void **out_address) {
    void *block = NULL;
    if (atomic_fetch_add(&device->used_bytes, bytes) + bytes > MEMORY_BYTES ||
        posix_memalign(&block, ALIGNMENT, ALIGNMENT + (size_t)(bytes + 3) / 4 * 4) != 0) {
        device->used_bytes -= bytes;
        return host->fail(TG_RESOURCE_EXHAUSTED, "the device is full");
    }
    *(int64_t *)block = bytes;
    *out_address = (char *)block + ALIGNMENT;
    return NULL;
}

static void release(tg_driver_device *device, void *address) {
    void *block = (char *)address - ALIGNMENT;
    device->used_bytes -= *(int64_t *)block;
    free(block);
}

static tg_status count_free_bytes(tg_driver_device *device, int64_t *out_bytes) {
    *out_bytes = MEMORY_BYTES - device->used_bytes;
    return NULL;
}

// Streams.

static tg_status create_stream(tg_driver_device *device, tg_driver_stream **out_stream) {
    (void)device;
    *out_stream = NULL;
    return NULL;
}

static void destroy_stream(tg_driver_stream *stream) {
    (void)stream;
}

static tg_status wait_stream(tg_driver_stream *stream) {
    (void)stream;
    return NULL;
}

static tg_status copy(tg_driver_stream *stream, tg_direction direction, void *destination,
                      const void *source, int64_t bytes) {
    (void)stream;
    (void)direction;
    memcpy(destination, source, (size_t)bytes);
    return NULL;
}

static tg_status fill(tg_driver_stream *stream, void *address, uint8_t value, int64_t bytes) {
    (void)stream;
    memset(address, value, (size_t)bytes);
    return NULL;
}

// Kernels. A binary is a shared library.

static tg_status fail_to(const char *action) {
    return host->fail(TG_INTERNAL, "cannot %s: %s", action, strerror(errno));
}

// `path` ends in six Xs, which are replaced.
static tg_status write_new_file(char *path, const void *contents, size_t bytes) {
    int file = mkstemp(path);
    if (file < 0) {
        return fail_to("make a temporary file");
    }
    tg_status status = write(file, contents, bytes) == (ssize_t)bytes ? NULL : fail_to("write");
    close(file);
    return status;
}

static tg_status read_file(const char *path, void **out_contents, int64_t *out_bytes) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        return fail_to("open the compiler's output");
    }
    long bytes = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
    void *contents = bytes > 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)bytes) : NULL;
    tg_status status = NULL;
    if (contents && fread(contents, (size_t)bytes, 1, file) == 1) {
        *out_contents = contents;
        *out_bytes = bytes;
    } else {
        status = fail_to("read the compiler's output");
        free(contents);
    }
    fclose(file);
    return status;
}

static tg_status run_compiler(char *source_path, char *binary_path, FILE *log) {
    // clang-format off
    char *command[] = {"cc", "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC",
                       "-xc", source_path, "-o", binary_path, "-lm", NULL};
    // clang-format on
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(log), STDERR_FILENO);
    pid_t child = 0;
    errno = posix_spawnp(&child, command[0], &actions, NULL, command, environ);
    int outcome = 0;
    bool has_run = errno == 0 && TEMP_FAILURE_RETRY(waitpid(child, &outcome, 0)) == child;
    tg_status status = has_run ? NULL : fail_to("run cc");
    posix_spawn_file_actions_destroy(&actions);
    if (outcome == 0) {
        return status;
    }
    char text[4096];
    int length = (int)pread(fileno(log), text, sizeof text, 0);
    return host->fail(TG_INTERNAL, "cc failed:\n%.*s", length < 0 ? 0 : length, text);
}

static tg_status compile(tg_driver_device *device, const char *source, void **out_binary,
                         int64_t *out_bytes) {
    (void)device;
    FILE *log = tmpfile();
    if (!log) {
        return fail_to("make a temporary file");
    }
    char source_path[] = "/tmp/example-source-XXXXXX";
    char binary_path[] = "/tmp/example-binary-XXXXXX";
    tg_status status = write_new_file(source_path, source, strlen(source));
    status = status ? status : write_new_file(binary_path, "", 0);
    status = status ? status : run_compiler(source_path, binary_path, log);
    status = status ? status : read_file(binary_path, out_binary, out_bytes);
    unlink(source_path);
    unlink(binary_path);
    fclose(log);
    return status;
}

static tg_status load(tg_driver_device *device, const void *binary, int64_t bytes,
                      tg_driver_kernel **out_kernel) {
    (void)device;
    char path[] = "/tmp/example-binary-XXXXXX";
    tg_status status = write_new_file(path, binary, (size_t)bytes);
    if (!status) {
        void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        *out_kernel = library ? dlsym(library, TG_KERNEL_NAME) : NULL;
        status = *out_kernel ? NULL : host->fail(TG_INTERNAL, "%s", dlerror());
    }
    unlink(path);
    return status;
}

typedef void kernel_function(void *const *buffers, const int64_t *arguments, int64_t group);

// Groups may run in any order, and at the same time.
static tg_status launch(tg_driver_stream *stream, tg_driver_kernel *kernel,
                        const tg_driver_launch *request) {
    (void)stream;
    for (int64_t group = 0; group < request->groups; group++) {
        ((kernel_function *)kernel)(request->buffers, request->arguments, group);
    }
    return NULL;
}

const tg_driver *tg_driver_get(const tg_driver_host *given_host) {
    static const tg_driver driver = {
        .version = TG_DRIVER_VERSION,
        .name = "example",
        .count_devices = count_devices,
        .describe = describe,
        .open = open_device,
        .allocate = allocate,
        .release = release,
        .count_free_bytes = count_free_bytes,
        .create_stream = create_stream,
        .destroy_stream = destroy_stream,
        .wait_stream = wait_stream,
        .copy = copy,
        .fill = fill,
        .compile = compile,
        .load = load,
        .launch = launch,
    };
    host = given_host;
    return &driver;
}
