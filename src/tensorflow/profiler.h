// Tegula's events in TensorFlow's profiler, as a plane for each device. A test compiles these
// declarations against the installed header.
#ifndef TG_TENSORFLOW_PROFILER_H
#define TG_TENSORFLOW_PROFILER_H

#include "tensorflow/abi.h"

typedef struct TP_Profiler {
    size_t struct_size;
    void *ext;
    const char *device_type;
} TP_Profiler;

typedef struct TP_ProfilerFns {
    size_t struct_size;
    void *ext;
    void (*start)(const TP_Profiler *, TF_Status *);
    void (*stop)(const TP_Profiler *, TF_Status *);
    void (*collect_data_xspace)(const TP_Profiler *, uint8_t *, size_t *, TF_Status *);
} TP_ProfilerFns;

typedef struct TF_ProfilerRegistrationParams {
    size_t struct_size;
    void *ext;
    int32_t major_version;
    int32_t minor_version;
    int32_t patch_version;
    TP_Profiler *profiler;
    TP_ProfilerFns *profiler_fns;
    void (*destroy_profiler)(TP_Profiler *);
    void (*destroy_profiler_fns)(TP_ProfilerFns *);
} TF_ProfilerRegistrationParams;

// Failing to register would abort the process, so one that is not wanted records nothing.
void tg_profiler_describe(TF_ProfilerRegistrationParams *parameters, bool is_wanted);

#endif
