// The functions of TensorFlow's C API that only device mode needs. Some versions lack a few, and
// then get host mode. A test compiles these declarations against the installed headers.
#ifndef TG_TENSORFLOW_DEVICE_ABI_H
#define TG_TENSORFLOW_DEVICE_ABI_H

#include "tensorflow/eager_abi.h"

typedef struct SP_Stream_st *SP_Stream;
typedef struct TF_VariableInputLockHolder TF_VariableInputLockHolder;
typedef struct TFE_ContextOptions TFE_ContextOptions;
typedef struct TFE_Op TFE_Op;
typedef struct TFE_TensorHandle TFE_TensorHandle;

// The values of TF_DataType that matter here and are no dtype of ours.
enum {
    TG_TYPE_STRING = 7,
    TG_TYPE_RESOURCE = 20,
    TG_TYPE_VARIANT = 21,
};

typedef struct TF_AllocatorAttributes {
    size_t struct_size;
    TF_Bool on_host;
} TF_AllocatorAttributes;

// Name without its "TF_", result, parameters.
// clang-format off
#define TG_DEVICE_FUNCTIONS(X)                                                                     \
    X(GetAllOpList, TF_Buffer *, (void))                                                           \
    X(GetAllRegisteredKernels, TF_Buffer *, (TF_Status *))                                         \
    X(RegisterKernelBuilderWithKernelDef, void,                                                    \
      (const char *, const char *, TF_KernelBuilder *, TF_Status *))                               \
                                                                                                   \
    X(GetStream, SP_Stream, (TF_OpKernelContext *, TF_Status *))                                   \
    X(IsHostMemoryInput, bool, (TF_OpKernelContext *, int, TF_Status *))                           \
    X(IsHostMemoryOutput, bool, (TF_OpKernelContext *, int, TF_Status *))                          \
    X(SetOutput, void, (TF_OpKernelContext *, int, const TF_Tensor *, TF_Status *))                \
    X(AllocateTemp, TF_Tensor *,                                                                   \
      (TF_OpKernelContext *, TF_DataType, const int64_t *, int, TF_AllocatorAttributes *,          \
       TF_Status *))                                                                               \
                                                                                                   \
    X(InputDatatype, TF_DataType, (TF_OpKernelContext *, int))                                     \
    X(AllocateTensor, TF_Tensor *, (TF_DataType, const int64_t *, int, size_t))                    \
    X(AddNVariant, void,                                                                           \
      (TF_OpKernelContext *,                                                                       \
       void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *, TF_Tensor *), TF_Status *))        \
    X(ZerosLikeVariant, void,                                                                      \
      (TF_OpKernelContext *, void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *),             \
       TF_Status *))                                                                               \
    X(MaybeLockVariableInputMutexesInOrder, void,                                                  \
      (TF_OpKernelContext *, bool, bool, const int *, size_t,                                      \
       void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *), TF_VariableInputLockHolder **,    \
       TF_Status *))                                                                               \
    X(ReleaseVariableInputLockHolder, void, (TF_VariableInputLockHolder *))                        \
    X(GetInputTensorFromVariable, void,                                                            \
      (TF_OpKernelContext *, int, bool, bool, bool,                                                \
       void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *), TF_Tensor **, TF_Status *))

// Those that run an op on the CPU. Name without its "TFE_", result, parameters.
#define TG_DEVICE_EAGER_FUNCTIONS(X)                                                               \
    X(NewContextOptions, TFE_ContextOptions *, (void))                                             \
    X(ContextOptionsSetConfig, void, (TFE_ContextOptions *, const void *, size_t, TF_Status *))    \
    X(DeleteContextOptions, void, (TFE_ContextOptions *))                                          \
    X(NewContext, TFE_Context *, (const TFE_ContextOptions *, TF_Status *))                        \
    X(NewOp, TFE_Op *, (TFE_Context *, const char *, TF_Status *))                                 \
    X(OpSetAttrValueProto, void, (const TFE_Op *, const char *, const void *, size_t, TF_Status *))\
    X(OpAddInput, void, (TFE_Op *, TFE_TensorHandle *, TF_Status *))                               \
    X(Execute, void, (TFE_Op *, TFE_TensorHandle **, int *, TF_Status *))                          \
    X(DeleteOp, void, (TFE_Op *))                                                                  \
    X(NewTensorHandle, TFE_TensorHandle *, (const TF_Tensor *, TF_Status *))                       \
    X(TensorHandleResolve, TF_Tensor *, (TFE_TensorHandle *, TF_Status *))                         \
    X(DeleteTensorHandle, void, (TFE_TensorHandle *))
// clang-format on

typedef struct tg_device_abi {
#define X(name, result, parameters) result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    TG_DEVICE_FUNCTIONS(X)
    TG_DEVICE_EAGER_FUNCTIONS(X)
#undef X
} tg_device_abi;

extern tg_device_abi tg_tf_device;

// Fills `tg_tf_device`, or says why this TensorFlow cannot have device mode.
TG_MUST_USE tg_status tg_device_abi_load(void);

#endif
