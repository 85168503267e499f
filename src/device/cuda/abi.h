// The part of CUDA's driver API and of NVRTC that Tegula uses. MUSA and MTRTC mirror them under
// other prefixes. A test compiles these declarations against NVIDIA's headers.
#ifndef TG_DEVICE_CUDA_ABI_H
#define TG_DEVICE_CUDA_ABI_H

#include <stddef.h>

typedef struct CUctx_st *tg_cu_context;
typedef struct CUevent_st *tg_cu_event;
typedef struct CUfunc_st *tg_cu_function;
typedef struct CUmod_st *tg_cu_module;
typedef struct CUstream_st *tg_cu_stream;
typedef struct _nvrtcProgram *tg_cu_program; // NOLINT(bugprone-reserved-identifier,cert-dcl*)
typedef unsigned long long tg_cu_address;

// Every function returns one. 0 is success.
typedef unsigned tg_cu_result;

// Our name, the header's, and the value.
#define TG_CU_CONSTANTS(X)                                                                         \
    X(OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                  \
    X(NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)                                                        \
    X(NOT_READY, CUDA_ERROR_NOT_READY, 600)                                                        \
    X(MAX_GROUP_SIZE, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                                \
    X(LOCAL_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)                             \
    X(WARP_SIZE, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10)                                                \
    X(COMPUTE_UNITS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                 \
    X(IS_INTEGRATED, CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)                                           \
    X(MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                     \
    X(MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                     \
    X(NON_BLOCKING_STREAM, CU_STREAM_NON_BLOCKING, 1)                                              \
    X(UNTIMED_EVENT, CU_EVENT_DISABLE_TIMING, 2)

// After one of these, no work of the process can run on the device.
#define TG_CU_STICKY_ERRORS(X)                                                                     \
    X(CUDA_ERROR_ECC_UNCORRECTABLE, 214)                                                           \
    X(CUDA_ERROR_NVLINK_UNCORRECTABLE, 220)                                                        \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                                             \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)                                                              \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                                        \
    X(CUDA_ERROR_ASSERT, 710)                                                                      \
    X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714)                                                        \
    X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715)                                                         \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)                                                          \
    X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717)                                                       \
    X(CUDA_ERROR_INVALID_PC, 718)                                                                  \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)

enum {
#define X(name, theirs, value) TG_CU_##name = value,
    TG_CU_CONSTANTS(X)
#undef X
};

// The name without its prefix, the suffix of the version that is meant, whether it must exist, and
// the parameters.
#define TG_CU_FUNCTIONS(X)                                                                         \
    X(Init, "", true, (unsigned))                                                                  \
    X(DriverGetVersion, "", true, (int *))                                                         \
    X(GetErrorString, "", true, (tg_cu_result, const char **))                                     \
    X(DeviceGetCount, "", true, (int *))                                                           \
    X(DeviceGet, "", true, (int *, int))                                                           \
    X(DeviceGetName, "", true, (char *, int, int))                                                 \
    X(DeviceGetAttribute, "", true, (int *, unsigned, int))                                        \
    X(DeviceGetPCIBusId, "", false, (char *, int, int))                                            \
    X(DeviceTotalMem, "_v2", true, (size_t *, int))                                                \
    X(DevicePrimaryCtxRetain, "", true, (tg_cu_context *, int))                                    \
    X(CtxPushCurrent, "_v2", true, (tg_cu_context))                                                \
    X(CtxPopCurrent, "_v2", true, (tg_cu_context *))                                               \
    X(CtxSynchronize, "", true, (void))                                                            \
    X(MemAlloc, "_v2", true, (tg_cu_address *, size_t))                                            \
    X(MemFree, "_v2", true, (tg_cu_address))                                                       \
    X(MemGetInfo, "_v2", true, (size_t *, size_t *))                                               \
    X(MemHostAlloc, "", true, (void **, size_t, unsigned))                                         \
    X(MemFreeHost, "", true, (void *))                                                             \
    X(MemcpyHtoDAsync, "_v2", true, (tg_cu_address, const void *, size_t, tg_cu_stream))           \
    X(MemcpyDtoHAsync, "_v2", true, (void *, tg_cu_address, size_t, tg_cu_stream))                 \
    X(MemcpyDtoDAsync, "_v2", true, (tg_cu_address, tg_cu_address, size_t, tg_cu_stream))          \
    X(MemsetD8Async, "", true, (tg_cu_address, unsigned char, size_t, tg_cu_stream))               \
    X(StreamCreate, "", true, (tg_cu_stream *, unsigned))                                          \
    X(StreamDestroy, "_v2", true, (tg_cu_stream))                                                  \
    X(StreamSynchronize, "", true, (tg_cu_stream))                                                 \
    X(StreamWaitEvent, "", true, (tg_cu_stream, tg_cu_event, unsigned))                            \
    X(EventCreate, "", true, (tg_cu_event *, unsigned))                                            \
    X(EventDestroy, "_v2", true, (tg_cu_event))                                                    \
    X(EventRecord, "", true, (tg_cu_event, tg_cu_stream))                                          \
    X(EventQuery, "", true, (tg_cu_event))                                                         \
    X(EventSynchronize, "", true, (tg_cu_event))                                                   \
    X(ModuleLoadData, "", true, (tg_cu_module *, const void *))                                    \
    X(ModuleLoadFatBinary, "", false, (tg_cu_module *, const void *))                              \
    X(ModuleUnload, "", true, (tg_cu_module))                                                      \
    X(ModuleGetFunction, "", true, (tg_cu_function *, tg_cu_module, const char *))                 \
    X(LaunchKernel, "", true,                                                                      \
      (tg_cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,       \
       tg_cu_stream, void **, void **))

// The same for the run-time compilers. Those that need not exist are NVRTC's alone.
#define TG_CU_COMPILER_FUNCTIONS(X)                                                                \
    X(CreateProgram, "", true,                                                                     \
      (tg_cu_program *, const char *, const char *, int, const char *const *,                      \
       const char *const *))                                                                       \
    X(DestroyProgram, "", true, (tg_cu_program *))                                                 \
    X(CompileProgram, "", true, (tg_cu_program, int, const char *const *))                         \
    X(GetProgramLogSize, "", true, (tg_cu_program, size_t *))                                      \
    X(GetProgramLog, "", true, (tg_cu_program, char *))                                            \
    X(Version, "", false, (int *, int *))                                                          \
    X(GetNumSupportedArchs, "", false, (int *))                                                    \
    X(GetSupportedArchs, "", false, (int *))

// Each kind of result has these two: the format's name comes after "Get".
typedef tg_cu_result (*tg_cu_get_result_size)(tg_cu_program, size_t *);
typedef tg_cu_result (*tg_cu_get_result)(tg_cu_program, char *);

#define X(name, suffix, is_needed, parameters) tg_cu_result(*name) parameters;

typedef struct tg_cu_functions {
    TG_CU_FUNCTIONS(X)
} tg_cu_functions;

typedef struct tg_cu_compiler_functions {
    TG_CU_COMPILER_FUNCTIONS(X)
} tg_cu_compiler_functions;

#undef X

#endif
