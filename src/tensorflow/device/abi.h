// The functions of TensorFlow's C API that only device mode needs. Some versions lack a few, and
// then get host mode. A test compiles these declarations against the installed headers.
#ifndef TG_TENSORFLOW_DEVICE_ABI_H
#define TG_TENSORFLOW_DEVICE_ABI_H

#include "tensorflow/abi.h"

typedef struct SP_Stream_st *SP_Stream;
typedef struct TF_VariableInputLockHolder TF_VariableInputLockHolder;

typedef struct TF_AllocatorAttributes {
    size_t struct_size;
    TF_Bool on_host;
} TF_AllocatorAttributes;

// Name without its "TF_", result, parameters.
// clang-format off
#define TG_DEVICE_FUNCTIONS(X)                                                                     \
    X(GetAllOpList, TF_Buffer *, (void))                                                           \
    X(GetAllRegisteredKernels, TF_Buffer *, (TF_Status *))                                         \
    X(GetRegisteredKernelsForOp, TF_Buffer *, (const char *, TF_Status *))                         \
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
    X(AssignVariable, void,                                                                        \
      (TF_OpKernelContext *, int, int, bool,                                                       \
       void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *), TF_Status *))                     \
    X(AssignUpdateVariable, void,                                                                  \
      (TF_OpKernelContext *, int, int, int, int,                                                   \
       void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *),                                   \
       void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *, int), TF_Status *))                \
    X(MaybeLockVariableInputMutexesInOrder, void,                                                  \
      (TF_OpKernelContext *, bool, bool, const int *, size_t,                                      \
       void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *), TF_VariableInputLockHolder **,    \
       TF_Status *))                                                                               \
    X(ReleaseVariableInputLockHolder, void, (TF_VariableInputLockHolder *))                        \
    X(GetInputTensorFromVariable, void,                                                            \
      (TF_OpKernelContext *, int, bool, bool, bool,                                                \
       void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *), TF_Tensor **, TF_Status *))
// clang-format on

typedef struct tg_device_abi {
#define X(name, result, parameters) result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    TG_DEVICE_FUNCTIONS(X)
#undef X
} tg_device_abi;

extern tg_device_abi tg_tf_device;

// Fills `tg_tf_device`, or names the cure.
TG_MUST_USE tg_status tg_device_abi_load(void);

#endif
