// Compiles a kernel's source for one architecture: with NVRTC, or with MTRTC or else mcc.
#ifndef TG_DEVICE_CUDA_COMPILER_H
#define TG_DEVICE_CUDA_COMPILER_H

#include "device/cuda/sdk.h"

// Division, square roots and subnormals follow IEEE 754 by default.
#define TG_NVRTC_OPTIONS "--fmad=false", "--std=c++17", "--disable-warnings"

typedef struct tg_cuda_compiler {
    const tg_cuda_sdk *sdk;
    int architecture; // Ten times the major version, plus the minor. It may be below the device's.
    char target[48];  // The option that says so.
    char identity[256]; // All that decides a binary, beside the source.
    // Either a library,
    tg_cu_compiler_functions call;
    tg_cu_get_result_size get_result_size;
    tg_cu_get_result get_result;
    // or a program.
    char program[PATH_MAX];
    int64_t time_limit; // In nanoseconds.
} tg_cuda_compiler;

// Finds a compiler whose results the loaded driver can run on a device of this architecture.
TG_MUST_USE tg_status tg_cuda_find_compiler(const tg_cuda_sdk *sdk, int architecture,
                                            tg_cuda_compiler *out_compiler);

// As `compile` of tegula/driver.h.
TG_MUST_USE tg_status tg_cuda_compile(const tg_cuda_compiler *compiler, const char *source,
                                      void **out_binary, int64_t *out_bytes);

#endif
