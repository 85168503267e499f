// The part of TensorFlow's C API that the plugin uses. Nothing links to TensorFlow: the functions
// are looked up in the running process, so one binary serves every version. A test compiles these
// declarations against the installed headers.
#ifndef TG_TENSORFLOW_ABI_H
#define TG_TENSORFLOW_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

typedef struct TF_GraphProperties TF_GraphProperties;
typedef struct TF_GrapplerItem TF_GrapplerItem;
typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_Library TF_Library;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TSL_Status TF_Status;
typedef struct TF_Tensor TF_Tensor;

// The size of a struct without the padding at its end, which is how TensorFlow states versions.
#define TG_SIZE_THROUGH(type, last) (offsetof(type, last) + sizeof(((type *)0)->last))

typedef unsigned char TF_Bool;
typedef int TF_DataType;

// Every tg_code is one of these too.
typedef enum TF_Code {
    TF_OK = 0,
    TF_ABORTED = 10,
} TF_Code;

typedef enum TF_TriState {
    TF_TriState_Default,
    TF_TriState_Off,
} TF_TriState;

typedef struct TF_Buffer {
    const void *data;
    size_t length;
    void (*data_deallocator)(void *data, size_t length);
} TF_Buffer;

// A switch for each of TensorFlow's own passes.
typedef struct TP_OptimizerConfigs {
    size_t struct_size;
    void *ext;
    TF_TriState earlier_passes[13];
    TF_TriState remapping;
    TF_TriState later_passes[5];
} TP_OptimizerConfigs;

typedef struct TP_Optimizer {
    size_t struct_size;
    void *ext;
    void *(*create_func)(void);
    void (*optimize_func)(void *, const TF_Buffer *, const TF_GrapplerItem *, TF_Buffer *,
                          TF_Status *);
    void (*destroy_func)(void *);
} TP_Optimizer;

typedef struct TP_OptimizerRegistrationParams {
    size_t struct_size;
    void *ext;
    int32_t major_version;
    int32_t minor_version;
    int32_t patch_version;
    const char *device_type;
    TP_OptimizerConfigs *optimizer_configs;
    TP_Optimizer *optimizer;
} TP_OptimizerRegistrationParams;

// Name without its "TF_", result, parameters.
// clang-format off
#define TG_TENSORFLOW_FUNCTIONS(X)                                                                 \
    X(Version, const char *, (void))                                                               \
    X(LoadPluggableDeviceLibrary, TF_Library *, (const char *, TF_Status *))                       \
    X(DeletePluggableDeviceLibraryHandle, void, (TF_Library *))                                    \
                                                                                                   \
    X(NewStatus, TF_Status *, (void))                                                              \
    X(DeleteStatus, void, (TF_Status *))                                                           \
    X(SetStatus, void, (TF_Status *, TF_Code, const char *))                                       \
    X(GetCode, TF_Code, (const TF_Status *))                                                       \
    X(Message, const char *, (const TF_Status *))                                                  \
    X(NewBuffer, TF_Buffer *, (void))                                                              \
    X(DeleteBuffer, void, (TF_Buffer *))                                                           \
    X(DeleteTensor, void, (TF_Tensor *))                                                           \
    X(NumDims, int, (const TF_Tensor *))                                                           \
    X(Dim, int64_t, (const TF_Tensor *, int))                                                      \
    X(TensorData, void *, (const TF_Tensor *))                                                     \
    X(TensorType, TF_DataType, (const TF_Tensor *))                                                \
    X(TensorByteSize, size_t, (const TF_Tensor *))                                                 \
                                                                                                   \
    X(NewOpDefinitionBuilder, TF_OpDefinitionBuilder *, (const char *))                            \
    X(OpDefinitionBuilderAddAttr, void, (TF_OpDefinitionBuilder *, const char *))                  \
    X(OpDefinitionBuilderAddInput, void, (TF_OpDefinitionBuilder *, const char *))                 \
    X(OpDefinitionBuilderAddOutput, void, (TF_OpDefinitionBuilder *, const char *))                \
    X(OpDefinitionBuilderSetIsStateful, void, (TF_OpDefinitionBuilder *, bool))                    \
    X(OpDefinitionBuilderSetShapeInferenceFunction, void,                                          \
      (TF_OpDefinitionBuilder *, void (*)(TF_ShapeInferenceContext *, TF_Status *)))               \
    X(ShapeInferenceContextSetUnknownShape, void, (TF_ShapeInferenceContext *, TF_Status *))       \
    X(RegisterOpDefinition, void, (TF_OpDefinitionBuilder *, TF_Status *))                         \
                                                                                                   \
    X(NewKernelBuilder, TF_KernelBuilder *,                                                        \
      (const char *, const char *, void *(*)(TF_OpKernelConstruction *),                           \
       void (*)(void *, TF_OpKernelContext *), void (*)(void *)))                                  \
    X(RegisterKernelBuilder, void, (const char *, TF_KernelBuilder *, TF_Status *))                \
    X(OpKernelConstruction_GetNodeDef, TF_Buffer *, (TF_OpKernelConstruction *, TF_Status *))      \
    X(OpKernelConstruction_Failure, void, (TF_OpKernelConstruction *, TF_Status *))                \
    X(OpKernelContext_Failure, void, (TF_OpKernelContext *, TF_Status *))                          \
    X(GetSerializedConfigProto, void, (TF_OpKernelContext *, TF_Buffer *, TF_Status *))            \
    X(NumInputs, int, (TF_OpKernelContext *))                                                      \
    X(NumOutputs, int, (TF_OpKernelContext *))                                                     \
    X(ExpectedOutputDataType, TF_DataType, (TF_OpKernelContext *, int))                            \
    X(GetInput, void, (TF_OpKernelContext *, int, TF_Tensor **, TF_Status *))                      \
    X(AllocateOutput, TF_Tensor *,                                                                 \
      (TF_OpKernelContext *, int, TF_DataType, const int64_t *, int, size_t, TF_Status *))         \
                                                                                                   \
    X(GetNodesToPreserveListSize, void, (const TF_GrapplerItem *, int *, size_t *, TF_Status *))   \
    X(GetNodesToPreserveList, void,                                                                \
      (const TF_GrapplerItem *, char **, size_t *, int, void *, size_t, TF_Status *))              \
    X(GetFetchNodesListSize, void, (const TF_GrapplerItem *, int *, size_t *, TF_Status *))        \
    X(GetFetchNodesList, void,                                                                     \
      (const TF_GrapplerItem *, char **, size_t *, int, void *, size_t, TF_Status *))              \
    X(NewGraphProperties, TF_GraphProperties *, (const TF_GrapplerItem *))                         \
    X(DeleteGraphProperties, void, (TF_GraphProperties *))                                         \
    X(InferStatically, void,                                                                       \
      (TF_GraphProperties *, TF_Bool, TF_Bool, TF_Bool, TF_Bool, TF_Status *))                     \
    X(GetOutputPropertiesListSize, void, (TF_GraphProperties *, const char *, int *, TF_Status *)) \
    X(GetOutputPropertiesList, void,                                                               \
      (TF_GraphProperties *, const char *, TF_Buffer **, int, TF_Status *))
// clang-format on

typedef struct tg_tensorflow_abi {
#define X(name, result, parameters) result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    TG_TENSORFLOW_FUNCTIONS(X)
#undef X
} tg_tensorflow_abi;

extern tg_tensorflow_abi tg_tf;

// Fills `tg_tf`, unless the TensorFlow in this process is not one that the plugin works with.
TG_MUST_USE tg_status tg_abi_load(void);

// For a function that TensorFlow may lack. NULL if it does.
void *tg_abi_find(const char *name);

TG_MUST_USE tg_status tg_abi_get_status(const TF_Status *status);

// Consumes `failure`.
void tg_abi_set_status(TF_Status *status, tg_status failure);

#endif
