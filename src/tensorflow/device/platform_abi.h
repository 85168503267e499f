// The structs through which TensorFlow calls a pluggable device. A test compiles these declarations
// against the installed headers.
#ifndef TG_TENSORFLOW_DEVICE_PLATFORM_ABI_H
#define TG_TENSORFLOW_DEVICE_PLATFORM_ABI_H

#include "tensorflow/device/abi.h"

typedef struct SP_AllocatorStats SP_AllocatorStats;
typedef struct SP_Event_st *SP_Event;
typedef struct SP_Timer_st *SP_Timer;

typedef enum SE_EventStatus {
    SE_EVENT_COMPLETE = 3,
} SE_EventStatus;

typedef struct SP_DeviceMemoryBase {
    size_t struct_size;
    void *ext;
    void *opaque;
    uint64_t size;
    uint64_t payload;
} SP_DeviceMemoryBase;

typedef struct SP_Device {
    size_t struct_size;
    void *ext;
    int32_t ordinal;
    void *device_handle;
    const char *hardware_name;
    const char *device_vendor;
    const char *pci_bus_id;
} SP_Device;

// All its functions are optional.
typedef struct SP_DeviceFns {
    size_t struct_size;
    void *ext;
} SP_DeviceFns;

typedef struct SP_TimerFns {
    size_t struct_size;
    void *ext;
    uint64_t (*nanoseconds)(SP_Timer);
} SP_TimerFns;

// Name, result, parameters, in the order of the members.
// clang-format off
#define TG_EXECUTOR_FUNCTIONS(X)                                                                   \
    X(allocate, void, (const SP_Device *, uint64_t, int64_t, SP_DeviceMemoryBase *))               \
    X(deallocate, void, (const SP_Device *, SP_DeviceMemoryBase *))                                \
    X(host_memory_allocate, void *, (const SP_Device *, uint64_t))                                 \
    X(host_memory_deallocate, void, (const SP_Device *, void *))                                   \
    X(unified_memory_allocate, void *, (const SP_Device *, uint64_t))                              \
    X(unified_memory_deallocate, void, (const SP_Device *, void *))                                \
    X(get_allocator_stats, TF_Bool, (const SP_Device *, SP_AllocatorStats *))                      \
    X(device_memory_usage, TF_Bool, (const SP_Device *, int64_t *, int64_t *))                     \
    X(create_stream, void, (const SP_Device *, SP_Stream *, TF_Status *))                          \
    X(destroy_stream, void, (const SP_Device *, SP_Stream))                                        \
    X(create_stream_dependency, void, (const SP_Device *, SP_Stream, SP_Stream, TF_Status *))      \
    X(get_stream_status, void, (const SP_Device *, SP_Stream, TF_Status *))                        \
    X(create_event, void, (const SP_Device *, SP_Event *, TF_Status *))                            \
    X(destroy_event, void, (const SP_Device *, SP_Event))                                          \
    X(get_event_status, SE_EventStatus, (const SP_Device *, SP_Event))                             \
    X(record_event, void, (const SP_Device *, SP_Stream, SP_Event, TF_Status *))                   \
    X(wait_for_event, void, (const SP_Device *, SP_Stream, SP_Event, TF_Status *))                 \
    X(create_timer, void, (const SP_Device *, SP_Timer *, TF_Status *))                            \
    X(destroy_timer, void, (const SP_Device *, SP_Timer))                                          \
    X(start_timer, void, (const SP_Device *, SP_Stream, SP_Timer, TF_Status *))                    \
    X(stop_timer, void, (const SP_Device *, SP_Stream, SP_Timer, TF_Status *))                     \
    X(memcpy_dtoh, void,                                                                           \
      (const SP_Device *, SP_Stream, void *, const SP_DeviceMemoryBase *, uint64_t, TF_Status *))  \
    X(memcpy_htod, void,                                                                           \
      (const SP_Device *, SP_Stream, SP_DeviceMemoryBase *, const void *, uint64_t, TF_Status *))  \
    X(memcpy_dtod, void,                                                                           \
      (const SP_Device *, SP_Stream, SP_DeviceMemoryBase *, const SP_DeviceMemoryBase *, uint64_t, \
       TF_Status *))                                                                               \
    X(sync_memcpy_dtoh, void,                                                                      \
      (const SP_Device *, void *, const SP_DeviceMemoryBase *, uint64_t, TF_Status *))             \
    X(sync_memcpy_htod, void,                                                                      \
      (const SP_Device *, SP_DeviceMemoryBase *, const void *, uint64_t, TF_Status *))             \
    X(sync_memcpy_dtod, void,                                                                      \
      (const SP_Device *, SP_DeviceMemoryBase *, const SP_DeviceMemoryBase *, uint64_t,            \
       TF_Status *))                                                                               \
    X(block_host_for_event, void, (const SP_Device *, SP_Event, TF_Status *))                      \
    X(block_host_until_done, void, (const SP_Device *, SP_Stream, TF_Status *))                    \
    X(synchronize_all_activity, void, (const SP_Device *, TF_Status *))                            \
    X(mem_zero, void,                                                                              \
      (const SP_Device *, SP_Stream, SP_DeviceMemoryBase *, uint64_t, TF_Status *))                \
    X(memset, void,                                                                                \
      (const SP_Device *, SP_Stream, SP_DeviceMemoryBase *, uint8_t, uint64_t, TF_Status *))       \
    X(memset32, void,                                                                              \
      (const SP_Device *, SP_Stream, SP_DeviceMemoryBase *, uint32_t, uint64_t, TF_Status *))      \
    X(host_callback, TF_Bool, (const SP_Device *, SP_Stream, void (*)(void *, TF_Status *), void *))

#define TG_PLATFORM_FUNCTIONS(X)                                                                   \
    X(get_device_count, void, (const SP_Platform *, int *, TF_Status *))                           \
    X(create_device, void, (const SP_Platform *, SE_CreateDeviceParams *, TF_Status *))            \
    X(destroy_device, void, (const SP_Platform *, SP_Device *))                                    \
    X(create_device_fns, void, (const SP_Platform *, SE_CreateDeviceFnsParams *, TF_Status *))     \
    X(destroy_device_fns, void, (const SP_Platform *, SP_DeviceFns *))                             \
    X(create_stream_executor, void,                                                                \
      (const SP_Platform *, SE_CreateStreamExecutorParams *, TF_Status *))                         \
    X(destroy_stream_executor, void, (const SP_Platform *, SP_StreamExecutor *))                   \
    X(create_timer_fns, void, (const SP_Platform *, SP_TimerFns *, TF_Status *))                   \
    X(destroy_timer_fns, void, (const SP_Platform *, SP_TimerFns *))
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TG_MEMBER(name, result, parameters) result(*name) parameters;

// Later versions have more members, and accept a struct without them.
typedef struct SP_StreamExecutor {
    size_t struct_size;
    void *ext;
    TG_EXECUTOR_FUNCTIONS(TG_MEMBER)
} SP_StreamExecutor;

typedef struct SE_CreateDeviceParams {
    size_t struct_size;
    void *ext;
    int32_t ordinal;
    SP_Device *device;
} SE_CreateDeviceParams;

typedef struct SE_CreateDeviceFnsParams {
    size_t struct_size;
    void *ext;
    SP_DeviceFns *device_fns;
} SE_CreateDeviceFnsParams;

typedef struct SE_CreateStreamExecutorParams {
    size_t struct_size;
    void *ext;
    SP_StreamExecutor *stream_executor;
} SE_CreateStreamExecutorParams;

typedef struct SP_Platform {
    size_t struct_size;
    void *ext;
    const char *name;
    const char *type;
    TF_Bool supports_unified_memory;
    TF_Bool use_bfc_allocator;
    TF_Bool force_memory_growth;
} SP_Platform;

typedef struct SP_PlatformFns {
    size_t struct_size;
    void *ext;
    TG_PLATFORM_FUNCTIONS(TG_MEMBER)
} SP_PlatformFns;

#undef TG_MEMBER

typedef struct SE_PlatformRegistrationParams {
    size_t struct_size;
    void *ext;
    int32_t major_version;
    int32_t minor_version;
    int32_t patch_version;
    SP_Platform *platform;
    SP_PlatformFns *platform_fns;
    void (*destroy_platform)(SP_Platform *);
    void (*destroy_platform_fns)(SP_PlatformFns *);
} SE_PlatformRegistrationParams;

#endif
