// Compiles only if src/xla/abi.h agrees with jaxlib's header. Only C++ can hold both at once.
#include <cstddef>
#include <cstdint>

#include "tegula/status.h"
#include "xla/ffi/api/c_api.h"

#if XLA_FFI_API_MINOR > 3
using XLA_FFI_Extension_Base = XLA_FFI_InternalExtension;
#endif

namespace ours {
#include "xla/abi.h"
}

#define SAME_VALUE(our_name, name) static_assert(int(our_name) == int(name))
#define SAME_NAME(name) SAME_VALUE(ours::name, name)
#define SAME_FIELD(type, field)                                                                    \
    static_assert(offsetof(ours::type, field) == offsetof(type, field) &&                          \
                  sizeof(ours::type::field) == sizeof(type::field))
// For the structs that we fill in, or that are part of others.
#define SAME_SIZE(type) static_assert(sizeof(ours::type) == sizeof(type))

SAME_VALUE(ours::TG_XLA_API_MAJOR, XLA_FFI_API_MAJOR);
static_assert(ours::TG_XLA_API_MINOR <= XLA_FFI_API_MINOR);

SAME_NAME(XLA_FFI_Extension_Metadata);
SAME_NAME(XLA_FFI_ArgType_BUFFER);
SAME_NAME(XLA_FFI_RetType_BUFFER);
SAME_NAME(XLA_FFI_AttrType_ARRAY);
SAME_NAME(XLA_FFI_AttrType_STRING);
SAME_NAME(XLA_FFI_ExecutionStage_INSTANTIATE);
SAME_NAME(XLA_FFI_ExecutionStage_EXECUTE);
static_assert(sizeof(XLA_FFI_ArgType) == sizeof(int) && sizeof(XLA_FFI_RetType) == sizeof(int) &&
              sizeof(XLA_FFI_AttrType) == sizeof(int));

#define X(name, number, bits) SAME_NAME(XLA_FFI_DataType_##name);
TG_XLA_DATA_TYPES(X)

#define SAME_CODE(name) SAME_VALUE(TG_##name, XLA_FFI_Error_Code_##name)
SAME_CODE(INVALID_ARGUMENT);
SAME_CODE(NOT_FOUND);
SAME_CODE(RESOURCE_EXHAUSTED);
SAME_CODE(FAILED_PRECONDITION);
SAME_CODE(UNIMPLEMENTED);
SAME_CODE(INTERNAL);
SAME_CODE(UNAVAILABLE);

SAME_SIZE(XLA_FFI_Extension_Base);
SAME_FIELD(XLA_FFI_Extension_Base, type);
SAME_FIELD(XLA_FFI_Extension_Base, next);

SAME_SIZE(XLA_FFI_Api_Version);
SAME_FIELD(XLA_FFI_Api_Version, major_version);
SAME_FIELD(XLA_FFI_Api_Version, minor_version);

SAME_SIZE(XLA_FFI_TypeId);
SAME_FIELD(XLA_FFI_TypeId, type_id);

SAME_SIZE(XLA_FFI_TypeInfo);
SAME_FIELD(XLA_FFI_TypeInfo, deleter);

SAME_FIELD(XLA_FFI_Metadata, api_version);
SAME_FIELD(XLA_FFI_Metadata, traits);
SAME_FIELD(XLA_FFI_Metadata, state_type_id);

SAME_FIELD(XLA_FFI_Metadata_Extension, metadata);

SAME_SIZE(XLA_FFI_Error_Create_Args);
SAME_FIELD(XLA_FFI_Error_Create_Args, message);
SAME_FIELD(XLA_FFI_Error_Create_Args, errc);

SAME_SIZE(XLA_FFI_State_Set_Args);
SAME_FIELD(XLA_FFI_State_Set_Args, ctx);
SAME_FIELD(XLA_FFI_State_Set_Args, stage);
SAME_FIELD(XLA_FFI_State_Set_Args, type_id);
SAME_FIELD(XLA_FFI_State_Set_Args, state);

SAME_SIZE(XLA_FFI_State_Get_Args);
SAME_FIELD(XLA_FFI_State_Get_Args, ctx);
SAME_FIELD(XLA_FFI_State_Get_Args, stage);
SAME_FIELD(XLA_FFI_State_Get_Args, type_id);
SAME_FIELD(XLA_FFI_State_Get_Args, state);

SAME_FIELD(XLA_FFI_Api, XLA_FFI_Error_Create);
SAME_FIELD(XLA_FFI_Api, XLA_FFI_State_Set);
SAME_FIELD(XLA_FFI_Api, XLA_FFI_State_Get);
SAME_FIELD(XLA_FFI_Api, XLA_FFI_Future_Create);
SAME_FIELD(XLA_FFI_Api, XLA_FFI_Future_SetAvailable);
SAME_FIELD(XLA_FFI_Api, XLA_FFI_Future_SetError);
SAME_FIELD(XLA_FFI_Api, XLA_FFI_RunId_Get);

SAME_SIZE(XLA_FFI_Future_Create_Args);
SAME_SIZE(XLA_FFI_Future_SetAvailable_Args);
SAME_SIZE(XLA_FFI_Future_SetError_Args);
SAME_FIELD(XLA_FFI_Future_SetError_Args, error);

SAME_SIZE(XLA_FFI_RunId_Get_Args);
SAME_FIELD(XLA_FFI_RunId_Get_Args, ctx);
SAME_FIELD(XLA_FFI_RunId_Get_Args, run_id);

SAME_FIELD(XLA_FFI_ByteSpan, ptr);
SAME_FIELD(XLA_FFI_ByteSpan, len);

SAME_FIELD(XLA_FFI_Array, dtype);
SAME_FIELD(XLA_FFI_Array, size);
SAME_FIELD(XLA_FFI_Array, data);

SAME_FIELD(XLA_FFI_Buffer, dtype);
SAME_FIELD(XLA_FFI_Buffer, data);
SAME_FIELD(XLA_FFI_Buffer, rank);
SAME_FIELD(XLA_FFI_Buffer, dims);

SAME_FIELD(XLA_FFI_Args, size);
SAME_FIELD(XLA_FFI_Args, types);
SAME_FIELD(XLA_FFI_Args, args);

SAME_FIELD(XLA_FFI_Rets, size);
SAME_FIELD(XLA_FFI_Rets, types);
SAME_FIELD(XLA_FFI_Rets, rets);

SAME_FIELD(XLA_FFI_Attrs, size);
SAME_FIELD(XLA_FFI_Attrs, types);
SAME_FIELD(XLA_FFI_Attrs, names);
SAME_FIELD(XLA_FFI_Attrs, attrs);

SAME_FIELD(XLA_FFI_CallFrame, extension_start);
SAME_FIELD(XLA_FFI_CallFrame, api);
SAME_FIELD(XLA_FFI_CallFrame, ctx);
SAME_FIELD(XLA_FFI_CallFrame, stage);
SAME_FIELD(XLA_FFI_CallFrame, args);
SAME_FIELD(XLA_FFI_CallFrame, rets);
SAME_FIELD(XLA_FFI_CallFrame, attrs);
SAME_FIELD(XLA_FFI_CallFrame, future);
