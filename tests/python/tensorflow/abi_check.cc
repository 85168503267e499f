// Compiles only if src/tensorflow/abi.h agrees with TensorFlow's headers, some of which are C++.
#include <cstddef>
#include <type_traits>

#include "base/status.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental.h"
#include "tensorflow/c/experimental/grappler/grappler.h"
#include "tensorflow/c/experimental/pluggable_profiler/pluggable_profiler.h"
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/kernels_experimental.h"
#include "tensorflow/c/ops.h"

using their_bool = TF_Bool;
#undef TF_Bool
using TF_Bool = their_bool;

namespace ours {
#include "tensorflow/abi.h"
#include "tensorflow/device/platform_abi.h"
#include "tensorflow/eager_abi.h"
#include "tensorflow/profiler.h"
} // namespace ours

// Out here, the types in the list are TensorFlow's own.
#define X(name, result, parameters)                                                                \
    static_assert(std::is_same_v<decltype(TF_##name), result parameters>, #name);
TG_TENSORFLOW_FUNCTIONS(X)
TG_DEVICE_FUNCTIONS(X)
#undef X
#define X(name, result, parameters)                                                                \
    static_assert(sizeof(static_cast<result(*) parameters>(TFE_##name))); /* One is overloaded. */
TG_DEVICE_EAGER_FUNCTIONS(X)
#undef X
#define X(name, result, parameters)                                                                \
    static_assert(std::is_same_v<decltype(name), result parameters>, #name);
TG_EAGER_FUNCTIONS(X)

#define SAME_SIZE(type) static_assert(sizeof(ours::type) == sizeof(type))
#define SAME_VALUE(our_name, name) static_assert(int(our_name) == int(name))
#define SAME_FIELD(type, field)                                                                    \
    static_assert(offsetof(ours::type, field) == offsetof(type, field) &&                          \
                  sizeof(ours::type::field) == sizeof(type::field))

SAME_SIZE(TP_Profiler);
SAME_FIELD(TP_Profiler, device_type);
SAME_SIZE(TP_ProfilerFns);
SAME_FIELD(TP_ProfilerFns, start);
SAME_FIELD(TP_ProfilerFns, stop);
SAME_FIELD(TP_ProfilerFns, collect_data_xspace);
SAME_SIZE(TF_ProfilerRegistrationParams);
SAME_FIELD(TF_ProfilerRegistrationParams, profiler);
SAME_FIELD(TF_ProfilerRegistrationParams, profiler_fns);
SAME_FIELD(TF_ProfilerRegistrationParams, destroy_profiler);

SAME_SIZE(TF_Bool);
SAME_SIZE(TF_DataType);
SAME_SIZE(TF_Code);
SAME_SIZE(TF_TriState);

SAME_VALUE(ours::TF_OK, TF_OK);
SAME_VALUE(ours::TF_ABORTED, TF_ABORTED);
SAME_VALUE(TG_INVALID_ARGUMENT, TF_INVALID_ARGUMENT);
SAME_VALUE(TG_NOT_FOUND, TF_NOT_FOUND);
SAME_VALUE(TG_RESOURCE_EXHAUSTED, TF_RESOURCE_EXHAUSTED);
SAME_VALUE(TG_FAILED_PRECONDITION, TF_FAILED_PRECONDITION);
SAME_VALUE(TG_UNIMPLEMENTED, TF_UNIMPLEMENTED);
SAME_VALUE(TG_INTERNAL, TF_INTERNAL);
SAME_VALUE(TG_UNAVAILABLE, TF_UNAVAILABLE);
SAME_VALUE(ours::TG_TYPE_STRING, TF_STRING);
SAME_VALUE(ours::TG_TYPE_RESOURCE, TF_RESOURCE);
SAME_VALUE(ours::TG_TYPE_VARIANT, TF_VARIANT);
SAME_VALUE(ours::TF_TriState_Default, TF_TriState_Default);
SAME_VALUE(ours::TF_TriState_Off, TF_TriState_Off);

SAME_SIZE(TF_Buffer);
SAME_FIELD(TF_Buffer, data);
SAME_FIELD(TF_Buffer, length);
SAME_FIELD(TF_Buffer, data_deallocator);

SAME_SIZE(TP_OptimizerConfigs);
SAME_FIELD(TP_OptimizerConfigs, struct_size);
SAME_FIELD(TP_OptimizerConfigs, remapping);

SAME_SIZE(TP_Optimizer);
SAME_FIELD(TP_Optimizer, struct_size);
SAME_FIELD(TP_Optimizer, create_func);
SAME_FIELD(TP_Optimizer, optimize_func);
SAME_FIELD(TP_Optimizer, destroy_func);
static_assert(std::is_same_v<decltype(TP_Optimizer::optimize_func),
                             void (*)(void *, const TF_Buffer *, const TF_GrapplerItem *,
                                      TF_Buffer *, TF_Status *)>);

SAME_SIZE(TP_OptimizerRegistrationParams);
SAME_FIELD(TP_OptimizerRegistrationParams, struct_size);
SAME_FIELD(TP_OptimizerRegistrationParams, patch_version);
SAME_FIELD(TP_OptimizerRegistrationParams, device_type);
SAME_FIELD(TP_OptimizerRegistrationParams, optimizer_configs);
SAME_FIELD(TP_OptimizerRegistrationParams, optimizer);

SAME_SIZE(TF_AllocatorAttributes);
SAME_FIELD(TF_AllocatorAttributes, on_host);

SAME_SIZE(SE_EventStatus);
SAME_VALUE(ours::SE_EVENT_COMPLETE, SE_EVENT_COMPLETE);

SAME_SIZE(SP_DeviceMemoryBase);
SAME_FIELD(SP_DeviceMemoryBase, opaque);
SAME_FIELD(SP_DeviceMemoryBase, size);

SAME_SIZE(SP_Device);
SAME_FIELD(SP_Device, ordinal);
SAME_FIELD(SP_Device, device_handle);
SAME_FIELD(SP_Device, hardware_name);
SAME_FIELD(SP_Device, device_vendor);
SAME_FIELD(SP_Device, pci_bus_id);

SAME_FIELD(SP_DeviceFns, struct_size);

SAME_SIZE(SP_TimerFns);
SAME_FIELD(SP_TimerFns, nanoseconds);

SAME_SIZE(SE_CreateDeviceParams);
SAME_FIELD(SE_CreateDeviceParams, ordinal);
SAME_FIELD(SE_CreateDeviceParams, device);

SAME_SIZE(SE_CreateDeviceFnsParams);
SAME_FIELD(SE_CreateDeviceFnsParams, device_fns);

SAME_SIZE(SE_CreateStreamExecutorParams);
SAME_FIELD(SE_CreateStreamExecutorParams, stream_executor);

SAME_SIZE(SP_Platform);
SAME_FIELD(SP_Platform, name);
SAME_FIELD(SP_Platform, type);
SAME_FIELD(SP_Platform, supports_unified_memory);
SAME_FIELD(SP_Platform, use_bfc_allocator);
SAME_FIELD(SP_Platform, force_memory_growth);

SAME_SIZE(SE_PlatformRegistrationParams);
SAME_FIELD(SE_PlatformRegistrationParams, platform);
SAME_FIELD(SE_PlatformRegistrationParams, platform_fns);
SAME_FIELD(SE_PlatformRegistrationParams, destroy_platform);
SAME_FIELD(SE_PlatformRegistrationParams, destroy_platform_fns);

#undef X
#define SAME_FUNCTION(type, name, result, parameters)                                              \
    SAME_FIELD(type, name);                                                                        \
    static_assert(std::is_same_v<decltype(type::name), result(*) parameters>, #name);
#define X(name, result, parameters) SAME_FUNCTION(SP_StreamExecutor, name, result, parameters)
TG_EXECUTOR_FUNCTIONS(X)
#undef X
#define X(name, result, parameters) SAME_FUNCTION(SP_PlatformFns, name, result, parameters)
TG_PLATFORM_FUNCTIONS(X)
SAME_SIZE(SP_PlatformFns);
