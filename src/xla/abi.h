// The part of XLA's foreign function interface that the handler uses. Nothing links to XLA: each
// call brings a table of its functions. A test compiles these declarations against jaxlib's header.
#ifndef TG_XLA_ABI_H
#define TG_XLA_ABI_H

#include <stddef.h>
#include <stdint.h>

// The version that these declarations are of.
enum {
    TG_XLA_API_MAJOR = 0,
    TG_XLA_API_MINOR = 3,
};

enum {
    XLA_FFI_Extension_Metadata = 1,
    XLA_FFI_ArgType_BUFFER = 1,
    XLA_FFI_RetType_BUFFER = 1,
    XLA_FFI_AttrType_ARRAY = 1,
    XLA_FFI_AttrType_STRING = 4,
    XLA_FFI_ExecutionStage_INSTANTIATE = 0,
    XLA_FFI_ExecutionStage_EXECUTE = 3,
};

// Name, number, bits.
#define TG_XLA_DATA_TYPES(X)                                                                       \
    X(PRED, 1, 8)                                                                                  \
    X(S8, 2, 8)                                                                                    \
    X(S16, 3, 16)                                                                                  \
    X(S32, 4, 32)                                                                                  \
    X(S64, 5, 64)                                                                                  \
    X(U8, 6, 8)                                                                                    \
    X(U16, 7, 16)                                                                                  \
    X(U32, 8, 32)                                                                                  \
    X(U64, 9, 64)                                                                                  \
    X(F16, 10, 16)                                                                                 \
    X(F32, 11, 32)                                                                                 \
    X(F64, 12, 64)                                                                                 \
    X(C64, 15, 64)                                                                                 \
    X(BF16, 16, 16)                                                                                \
    X(C128, 18, 128)                                                                               \
    X(F8E5M2, 19, 8)                                                                               \
    X(F8E4M3FN, 20, 8)                                                                             \
    X(S4, 21, 4)                                                                                   \
    X(U4, 22, 4)                                                                                   \
    X(F8E4M3B11FNUZ, 23, 8)                                                                        \
    X(F8E5M2FNUZ, 24, 8)                                                                           \
    X(F8E4M3FNUZ, 25, 8)                                                                           \
    X(S2, 26, 2)                                                                                   \
    X(U2, 27, 2)                                                                                   \
    X(F8E4M3, 28, 8)                                                                               \
    X(F8E3M4, 29, 8)                                                                               \
    X(F4E2M1FN, 32, 4)                                                                             \
    X(F8E8M0FNU, 33, 8)

enum {
#define X(name, number, bits) XLA_FFI_DataType_##name = (number),
    TG_XLA_DATA_TYPES(X)
#undef X
};

typedef struct XLA_FFI_Error XLA_FFI_Error;
typedef struct tg_xla_context XLA_FFI_ExecutionContext;

typedef struct XLA_FFI_Extension_Base {
    size_t struct_size;
    int type;
    struct XLA_FFI_Extension_Base *next;
} XLA_FFI_Extension_Base;

// How most of the structs start.
#define TG_XLA_HEADER                                                                              \
    size_t struct_size;                                                                            \
    XLA_FFI_Extension_Base *extension_start

typedef struct XLA_FFI_Api_Version {
    TG_XLA_HEADER;
    int major_version;
    int minor_version;
} XLA_FFI_Api_Version;

typedef struct XLA_FFI_TypeId {
    int64_t type_id;
} XLA_FFI_TypeId;

typedef struct XLA_FFI_TypeInfo {
    TG_XLA_HEADER;
    void (*deleter)(void *object);
} XLA_FFI_TypeInfo;

typedef struct XLA_FFI_Metadata {
    size_t struct_size;
    XLA_FFI_Api_Version api_version;
    uint32_t traits;
    XLA_FFI_TypeId state_type_id;
} XLA_FFI_Metadata;

typedef struct XLA_FFI_Metadata_Extension {
    XLA_FFI_Extension_Base extension_base;
    XLA_FFI_Metadata *metadata;
} XLA_FFI_Metadata_Extension;

typedef struct XLA_FFI_Error_Create_Args {
    TG_XLA_HEADER;
    const char *message;
    int errc; // Every tg_code is one of these too.
} XLA_FFI_Error_Create_Args;

typedef struct XLA_FFI_State_Set_Args {
    TG_XLA_HEADER;
    XLA_FFI_ExecutionContext *ctx;
    int stage;
    XLA_FFI_TypeId *type_id;
    void *state;
} XLA_FFI_State_Set_Args;

typedef XLA_FFI_State_Set_Args XLA_FFI_State_Get_Args;

typedef struct XLA_FFI_Future XLA_FFI_Future;

typedef struct XLA_FFI_Future_Create_Args {
    TG_XLA_HEADER;
    XLA_FFI_Future *future;
} XLA_FFI_Future_Create_Args;

typedef XLA_FFI_Future_Create_Args XLA_FFI_Future_SetAvailable_Args;

typedef struct XLA_FFI_Future_SetError_Args {
    TG_XLA_HEADER;
    XLA_FFI_Future *future;
    XLA_FFI_Error *error;
} XLA_FFI_Future_SetError_Args;

typedef struct XLA_FFI_RunId_Get_Args {
    TG_XLA_HEADER;
    XLA_FFI_ExecutionContext *ctx;
    int64_t run_id;
} XLA_FFI_RunId_Get_Args;

typedef struct XLA_FFI_Api {
    TG_XLA_HEADER;
    XLA_FFI_Api_Version api_version;
    const void *internal_api;
    XLA_FFI_Error *(*XLA_FFI_Error_Create)(XLA_FFI_Error_Create_Args *);
    void (*other_functions[6])(void);
    XLA_FFI_Error *(*XLA_FFI_State_Set)(XLA_FFI_State_Set_Args *);
    XLA_FFI_Error *(*XLA_FFI_State_Get)(XLA_FFI_State_Get_Args *);
    void (*more_functions[4])(void);
    XLA_FFI_Error *(*XLA_FFI_Future_Create)(XLA_FFI_Future_Create_Args *);
    XLA_FFI_Error *(*XLA_FFI_Future_SetAvailable)(XLA_FFI_Future_SetAvailable_Args *);
    XLA_FFI_Error *(*XLA_FFI_Future_SetError)(XLA_FFI_Future_SetError_Args *);
    XLA_FFI_Error *(*XLA_FFI_RunId_Get)(XLA_FFI_RunId_Get_Args *);
} XLA_FFI_Api;

typedef struct XLA_FFI_ByteSpan {
    const char *ptr; // It has no terminator.
    size_t len;
} XLA_FFI_ByteSpan;

typedef struct XLA_FFI_Array {
    int dtype;
    size_t size;
    void *data;
} XLA_FFI_Array;

typedef struct XLA_FFI_Buffer {
    TG_XLA_HEADER;
    int dtype;
    void *data;
    int64_t rank;
    int64_t *dims;
} XLA_FFI_Buffer;

typedef struct XLA_FFI_Args {
    TG_XLA_HEADER;
    int64_t size;
    int *types;
    void **args;
} XLA_FFI_Args;

typedef struct XLA_FFI_Rets {
    TG_XLA_HEADER;
    int64_t size;
    int *types;
    void **rets;
} XLA_FFI_Rets;

typedef struct XLA_FFI_Attrs {
    TG_XLA_HEADER;
    int64_t size;
    int *types;
    XLA_FFI_ByteSpan **names;
    void **attrs;
} XLA_FFI_Attrs;

typedef struct XLA_FFI_CallFrame {
    TG_XLA_HEADER;
    const XLA_FFI_Api *api;
    XLA_FFI_ExecutionContext *ctx;
    int stage;
    XLA_FFI_Args args;
    XLA_FFI_Rets rets;
    XLA_FFI_Attrs attrs;
    XLA_FFI_Future *future; // A handler that sets it is not done until that is.
} XLA_FFI_CallFrame;

#endif
