// Builds programs, and launches their one kernel.
#include <stdlib.h>
#include <string.h>

#include "device/opencl/parts.h"
#include "device/opencl/signals.h"

enum {
    MAX_LOG_LETTERS = 4000
};

typedef struct opencl_kernel {
    // A kernel holds its arguments until it is enqueued, so one thread launches it at a time.
    pthread_mutex_t mutex;
    tg_cl_kernel id;
    bool has_run;
} opencl_kernel;

static tg_status build(const tg_opencl_device *device, tg_cl_program program) {
    int32_t error = tg_cl.BuildProgram(program, 1, &device->id, device->options, NULL, NULL);
    if (error != TG_CL_BUILD_PROGRAM_FAILURE) {
        return tg_opencl_check(error, "the build");
    }
    size_t size = 0;
    tg_cl.GetProgramBuildInfo(program, device->id, TG_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (!log) {
        return tg_status_out_of_memory();
    }
    tg_cl.GetProgramBuildInfo(program, device->id, TG_CL_PROGRAM_BUILD_LOG, size, log, NULL);
    tg_status status = tg_status_make(TG_INTERNAL, "the build failed: %.*s", MAX_LOG_LETTERS, log);
    free(log);
    return status;
}

static tg_status read_binary(tg_cl_program program, void **out_binary, int64_t *out_bytes) {
    size_t size = 0;
    int32_t error =
        tg_cl.GetProgramInfo(program, TG_CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    TG_TRY(tg_opencl_check(error, "measuring a binary"));
    if (size == 0) {
        return tg_status_make(TG_INTERNAL, "the build gave no binary");
    }
    void *binary = malloc(size);
    if (!binary) {
        return tg_status_out_of_memory();
    }
    error = tg_cl.GetProgramInfo(program, TG_CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
    if (error) {
        free(binary);
        return tg_opencl_check(error, "reading a binary");
    }
    *out_binary = binary;
    *out_bytes = (int64_t)size;
    return NULL;
}

// For a platform that caches sources, the source itself is the binary.
static tg_status copy_source(const char *source, void **out_binary, int64_t *out_bytes) {
    *out_binary = strdup(source);
    *out_bytes = (int64_t)strlen(source);
    return *out_binary ? NULL : tg_status_out_of_memory();
}

static tg_cl_program from_source(const tg_opencl_device *device, const char *source, size_t length,
                                 int32_t *out_error) {
    static const char preface[] = "#pragma OPENCL FP_CONTRACT OFF\n#line 1\n";
    return tg_cl.CreateProgramWithSource(device->context, 2, (const char *[]){preface, source},
                                         (size_t[]){strlen(preface), length}, out_error);
}

static tg_cl_program from_binary(const tg_opencl_device *device, const unsigned char *binary,
                                 size_t size, int32_t *out_error) {
    if (device->caches_sources) {
        return from_source(device, (const char *)binary, size, out_error);
    }
    return tg_cl.CreateProgramWithBinary(device->context, 1, &device->id, &size, &binary, NULL,
                                         out_error);
}

tg_status tg_opencl_compile(tg_driver_device *handle, const char *source, void **out_binary,
                            int64_t *out_bytes) {
    const tg_opencl_device *device = (tg_opencl_device *)handle;
    TG_OPENCL_TAKE_TURN(device);
    int32_t error = 0;
    tg_cl_program program = from_source(device, source, strlen(source), &error);
    TG_TRY(tg_opencl_check(error, "creating a program"));
    tg_signal_handlers handlers;
    tg_signals_save(&handlers);
    tg_status status = build(device, program);
    if (!status) {
        status = device->caches_sources ? copy_source(source, out_binary, out_bytes)
                                        : read_binary(program, out_binary, out_bytes);
    }
    tg_signals_restore(&handlers);
    tg_cl.ReleaseProgram(program);
    return status;
}

// A kernel that needs many registers may allow smaller groups than its device. That must show while
// the caller can still fall back, not at a launch.
static tg_status check_group_size(const tg_opencl_device *device, tg_cl_kernel kernel) {
    size_t allowed = 0;
    size_t needed[3] = {0};
    int32_t error = tg_cl.GetKernelWorkGroupInfo(kernel, device->id, TG_CL_KERNEL_WORK_GROUP_SIZE,
                                                 sizeof allowed, &allowed, NULL);
    if (!error) {
        error = tg_cl.GetKernelWorkGroupInfo(
            kernel, device->id, TG_CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof needed, needed, NULL);
    }
    TG_TRY(tg_opencl_check(error, "asking for a kernel's group size"));
    if (needed[0] > allowed) {
        return tg_status_make(TG_UNIMPLEMENTED,
                              "a kernel needs groups of %zu work-items, but can have only %zu",
                              needed[0], allowed);
    }
    return NULL;
}

static tg_status wrap_kernel(tg_cl_kernel id, tg_driver_kernel **out_kernel) {
    opencl_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel) {
        return tg_status_out_of_memory();
    }
    *kernel = (opencl_kernel){.mutex = PTHREAD_MUTEX_INITIALIZER, .id = id};
    *out_kernel = (tg_driver_kernel *)kernel;
    return NULL;
}

static tg_status create_kernel(const tg_opencl_device *device, tg_cl_program program,
                               tg_driver_kernel **out_kernel) {
    int32_t error = 0;
    tg_cl_kernel id = tg_cl.CreateKernel(program, TG_KERNEL_NAME, &error);
    TG_TRY(tg_opencl_check(error, "creating a kernel"));
    tg_status status = check_group_size(device, id);
    status = status ? status : wrap_kernel(id, out_kernel);
    if (status) {
        tg_cl.ReleaseKernel(id);
    }
    return status;
}

tg_status tg_opencl_load(tg_driver_device *handle, const void *binary, int64_t bytes,
                         tg_driver_kernel **out_kernel) {
    const tg_opencl_device *device = (tg_opencl_device *)handle;
    TG_OPENCL_TAKE_TURN(device);
    int32_t error = 0;
    tg_cl_program program = from_binary(device, binary, (size_t)bytes, &error);
    TG_TRY(tg_opencl_check(error, "loading a binary"));
    tg_signal_handlers handlers;
    tg_signals_save(&handlers);
    tg_status status = build(device, program);
    status = status ? status : create_kernel(device, program, out_kernel);
    tg_signals_restore(&handlers);
    // The kernel keeps it.
    tg_cl.ReleaseProgram(program);
    return status;
}

static tg_status set_parameter(tg_cl_kernel kernel, uint32_t *number, const void *value,
                               size_t size) {
    return tg_opencl_check(tg_cl.SetKernelArg(kernel, (*number)++, size, value),
                           "setting a kernel's parameter");
}

static tg_status enqueue(tg_opencl_stream *stream, tg_cl_kernel kernel,
                         const tg_driver_launch *launch) {
    uint32_t number = 0;
    for (int i = 0; i < launch->buffer_count; i++) {
        tg_opencl_place place = {0};
        if (launch->buffers[i]) {
            TG_TRY(tg_opencl_locate(stream->device, launch->buffers[i], 0, &place));
        }
        TG_TRY(set_parameter(kernel, &number, &place.memory, sizeof(tg_cl_memory)));
        TG_TRY(set_parameter(kernel, &number, &place.offset, sizeof place.offset));
    }
    for (int i = 0; i < launch->argument_count; i++) {
        TG_TRY(set_parameter(kernel, &number, &launch->arguments[i], sizeof(int64_t)));
    }
    size_t group_size = (size_t)launch->group_size;
    size_t items = (size_t)launch->groups * group_size;
    int32_t error = tg_cl.EnqueueNDRangeKernel(stream->queue, kernel, 1, NULL, &items, &group_size,
                                               0, NULL, NULL);
    return tg_opencl_submit(stream, error, "a launch");
}

tg_status tg_opencl_launch(tg_driver_stream *stream_handle, tg_driver_kernel *kernel_handle,
                           const tg_driver_launch *launch) {
    tg_opencl_stream *stream = (tg_opencl_stream *)stream_handle;
    opencl_kernel *kernel = (opencl_kernel *)kernel_handle;
    TG_OPENCL_TAKE_TURN(stream->device);
    pthread_mutex_lock(&kernel->mutex);
    tg_status status = enqueue(stream, kernel->id, launch);
    bool is_first = !kernel->has_run;
    kernel->has_run = true;
    pthread_mutex_unlock(&kernel->mutex);
    // The process must not exit, and take the compiler apart, while that is at work.
    if (!status && is_first && stream->device->builds_at_launch) {
        return tg_opencl_check(tg_cl.Finish(stream->queue), "a launch");
    }
    return status;
}
