// The part of OpenCL 1.2 that the driver uses. A test holds it against the real headers.
#ifndef TG_DEVICE_OPENCL_ABI_H
#define TG_DEVICE_OPENCL_ABI_H

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

// The tags are OpenCL's, so that the test can compare whole prototypes.
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*)
typedef struct _cl_platform_id *tg_cl_platform;
typedef struct _cl_device_id *tg_cl_device;
typedef struct _cl_context *tg_cl_context;
typedef struct _cl_command_queue *tg_cl_queue;
typedef struct _cl_mem *tg_cl_memory;
typedef struct _cl_event *tg_cl_event;
typedef struct _cl_program *tg_cl_program;
typedef struct _cl_kernel *tg_cl_kernel;
// NOLINTEND(*-reserved-identifier,cert-dcl*)

#define TG_CL_CONSTANTS(X)                                                                         \
    X(COMPLETE, 0)                                                                                 \
    X(PLATFORM_VERSION, 0x0901)                                                                    \
    X(PLATFORM_NAME, 0x0902)                                                                       \
    X(DEVICE_TYPE_CPU, 1 << 1)                                                                     \
    X(DEVICE_TYPE_GPU, 1 << 2)                                                                     \
    X(DEVICE_TYPE_ACCELERATOR, 1 << 3)                                                             \
    X(DEVICE_TYPE, 0x1000)                                                                         \
    X(DEVICE_VENDOR_ID, 0x1001)                                                                    \
    X(DEVICE_MAX_COMPUTE_UNITS, 0x1002)                                                            \
    X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                                                          \
    X(DEVICE_MAX_WORK_ITEM_SIZES, 0x1005)                                                          \
    X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)                                                           \
    X(DEVICE_MAX_PARAMETER_SIZE, 0x1017)                                                           \
    X(DEVICE_SINGLE_FP_CONFIG, 0x101B)                                                             \
    X(DEVICE_GLOBAL_MEM_SIZE, 0x101F)                                                              \
    X(DEVICE_LOCAL_MEM_SIZE, 0x1023)                                                               \
    X(DEVICE_ENDIAN_LITTLE, 0x1026)                                                                \
    X(DEVICE_AVAILABLE, 0x1027)                                                                    \
    X(DEVICE_COMPILER_AVAILABLE, 0x1028)                                                           \
    X(DEVICE_NAME, 0x102B)                                                                         \
    X(DRIVER_VERSION, 0x102D)                                                                      \
    X(DEVICE_VERSION, 0x102F)                                                                      \
    X(DEVICE_EXTENSIONS, 0x1030)                                                                   \
    X(DEVICE_HOST_UNIFIED_MEMORY, 0x1035)                                                          \
    X(DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, 0x103A)                                                    \
    X(DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, 0x1067)                                           \
    X(DEVICE_WARP_SIZE_NV, 0x4003)                                                                 \
    X(DEVICE_TOPOLOGY_AMD, 0x4037)                                                                 \
    X(DEVICE_BOARD_NAME_AMD, 0x4038)                                                               \
    X(DEVICE_WAVEFRONT_WIDTH_AMD, 0x4043)                                                          \
    X(DEVICE_PCI_BUS_INFO_KHR, 0x410F)                                                             \
    X(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 1 << 7)                                                    \
    X(CONTEXT_PLATFORM, 0x1084)                                                                    \
    X(MEM_READ_WRITE, 1 << 0)                                                                      \
    X(MEM_ALLOC_HOST_PTR, 1 << 4)                                                                  \
    X(MAP_READ, 1 << 0)                                                                            \
    X(MAP_WRITE, 1 << 1)                                                                           \
    X(MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 1 << 1)                                                \
    X(PROGRAM_BINARY_SIZES, 0x1165)                                                                \
    X(PROGRAM_BINARIES, 0x1166)                                                                    \
    X(KERNEL_WORK_GROUP_SIZE, 0x11B0)                                                              \
    X(KERNEL_COMPILE_WORK_GROUP_SIZE, 0x11B1)                                                      \
    X(PROGRAM_BUILD_LOG, 0x1183)                                                                   \
    X(EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)

#define TG_CL_ERRORS(X)                                                                            \
    X(DEVICE_NOT_FOUND, -1)                                                                        \
    X(DEVICE_NOT_AVAILABLE, -2)                                                                    \
    X(COMPILER_NOT_AVAILABLE, -3)                                                                  \
    X(MEM_OBJECT_ALLOCATION_FAILURE, -4)                                                           \
    X(OUT_OF_RESOURCES, -5)                                                                        \
    X(OUT_OF_HOST_MEMORY, -6)                                                                      \
    X(MEM_COPY_OVERLAP, -8)                                                                        \
    X(BUILD_PROGRAM_FAILURE, -11)                                                                  \
    X(MAP_FAILURE, -12)                                                                            \
    X(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14)                                              \
    X(INVALID_VALUE, -30)                                                                          \
    X(INVALID_CONTEXT, -34)                                                                        \
    X(INVALID_COMMAND_QUEUE, -36)                                                                  \
    X(INVALID_MEM_OBJECT, -38)                                                                     \
    X(INVALID_BINARY, -42)                                                                         \
    X(INVALID_BUILD_OPTIONS, -43)                                                                  \
    X(INVALID_KERNEL_NAME, -46)                                                                    \
    X(INVALID_ARG_INDEX, -49)                                                                      \
    X(INVALID_ARG_SIZE, -51)                                                                       \
    X(INVALID_KERNEL_ARGS, -52)                                                                    \
    X(INVALID_WORK_GROUP_SIZE, -54)                                                                \
    X(INVALID_BUFFER_SIZE, -61)                                                                    \
    X(INVALID_GLOBAL_WORK_SIZE, -63)                                                               \
    X(PLATFORM_NOT_FOUND_KHR, -1001)

enum {
#define X(name, value) TG_CL_##name = (value),
    TG_CL_CONSTANTS(X) TG_CL_ERRORS(X)
#undef X
};

typedef struct tg_cl_pci_bus_info {
    uint32_t pci_domain;
    uint32_t pci_bus;
    uint32_t pci_device;
    uint32_t pci_function;
} tg_cl_pci_bus_info;

// How every command ends: the events that it waits for, and its own.
#define TG_CL_EVENTS uint32_t, const tg_cl_event *, tg_cl_event *
// How every query ends: what is asked, the room for the answer, the answer, and its size.
#define TG_CL_QUERY uint32_t, size_t, void *, size_t *

// clang-format off
#define TG_CL_FUNCTIONS(X)                                                                         \
    X(GetPlatformIDs, int32_t, uint32_t, tg_cl_platform *, uint32_t *)                             \
    X(GetPlatformInfo, int32_t, tg_cl_platform, TG_CL_QUERY)                                       \
    X(GetDeviceIDs, int32_t, tg_cl_platform, uint64_t, uint32_t, tg_cl_device *, uint32_t *)       \
    X(GetDeviceInfo, int32_t, tg_cl_device, TG_CL_QUERY)                                           \
    X(CreateContext, tg_cl_context, const intptr_t *, uint32_t, const tg_cl_device *,              \
      void (*)(const char *, const void *, size_t, void *), void *, int32_t *)                     \
    X(ReleaseContext, int32_t, tg_cl_context)                                                      \
    X(CreateCommandQueue, tg_cl_queue, tg_cl_context, tg_cl_device, uint64_t, int32_t *)           \
    X(ReleaseCommandQueue, int32_t, tg_cl_queue)                                                   \
    X(Flush, int32_t, tg_cl_queue)                                                                 \
    X(Finish, int32_t, tg_cl_queue)                                                                \
    X(CreateBuffer, tg_cl_memory, tg_cl_context, uint64_t, size_t, void *, int32_t *)              \
    X(ReleaseMemObject, int32_t, tg_cl_memory)                                                     \
    X(EnqueueMigrateMemObjects, int32_t, tg_cl_queue, uint32_t, const tg_cl_memory *, uint64_t,    \
      TG_CL_EVENTS)                                                                                \
    X(EnqueueMapBuffer, void *, tg_cl_queue, tg_cl_memory, uint32_t, uint64_t, size_t, size_t,     \
      TG_CL_EVENTS, int32_t *)                                                                     \
    X(EnqueueUnmapMemObject, int32_t, tg_cl_queue, tg_cl_memory, void *, TG_CL_EVENTS)             \
    X(EnqueueReadBuffer, int32_t, tg_cl_queue, tg_cl_memory, uint32_t, size_t, size_t, void *,     \
      TG_CL_EVENTS)                                                                                \
    X(EnqueueWriteBuffer, int32_t, tg_cl_queue, tg_cl_memory, uint32_t, size_t, size_t,            \
      const void *, TG_CL_EVENTS)                                                                  \
    X(EnqueueCopyBuffer, int32_t, tg_cl_queue, tg_cl_memory, tg_cl_memory, size_t, size_t, size_t, \
      TG_CL_EVENTS)                                                                                \
    X(EnqueueFillBuffer, int32_t, tg_cl_queue, tg_cl_memory, const void *, size_t, size_t, size_t, \
      TG_CL_EVENTS)                                                                                \
    X(EnqueueMarkerWithWaitList, int32_t, tg_cl_queue, TG_CL_EVENTS)                               \
    X(EnqueueBarrierWithWaitList, int32_t, tg_cl_queue, TG_CL_EVENTS)                              \
    X(EnqueueNDRangeKernel, int32_t, tg_cl_queue, tg_cl_kernel, uint32_t, const size_t *,          \
      const size_t *, const size_t *, TG_CL_EVENTS)                                                \
    X(GetEventInfo, int32_t, tg_cl_event, TG_CL_QUERY)                                             \
    X(WaitForEvents, int32_t, uint32_t, const tg_cl_event *)                                       \
    X(RetainEvent, int32_t, tg_cl_event)                                                           \
    X(ReleaseEvent, int32_t, tg_cl_event)                                                          \
    X(CreateProgramWithSource, tg_cl_program, tg_cl_context, uint32_t, const char **,              \
      const size_t *, int32_t *)                                                                   \
    X(CreateProgramWithBinary, tg_cl_program, tg_cl_context, uint32_t, const tg_cl_device *,       \
      const size_t *, const unsigned char **, int32_t *, int32_t *)                                \
    X(BuildProgram, int32_t, tg_cl_program, uint32_t, const tg_cl_device *, const char *,          \
      void (*)(tg_cl_program, void *), void *)                                                     \
    X(GetProgramInfo, int32_t, tg_cl_program, TG_CL_QUERY)                                         \
    X(GetProgramBuildInfo, int32_t, tg_cl_program, tg_cl_device, TG_CL_QUERY)                      \
    X(ReleaseProgram, int32_t, tg_cl_program)                                                      \
    X(CreateKernel, tg_cl_kernel, tg_cl_program, const char *, int32_t *)                          \
    X(GetKernelWorkGroupInfo, int32_t, tg_cl_kernel, tg_cl_device, TG_CL_QUERY)                    \
    X(ReleaseKernel, int32_t, tg_cl_kernel)                                                        \
    X(SetKernelArg, int32_t, tg_cl_kernel, uint32_t, size_t, const void *)
// clang-format on

typedef struct tg_cl_functions {
#define X(name, result, ...) result (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
    TG_CL_FUNCTIONS(X)
#undef X
} tg_cl_functions;

extern tg_cl_functions tg_cl;

// Fills `tg_cl`, once.
TG_MUST_USE tg_status tg_opencl_load_library(void);

// The status of a call that gave `error`. `doing` is like "a copy".
TG_MUST_USE tg_status tg_opencl_check(int32_t error, const char *doing);

#endif
