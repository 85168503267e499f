// The part of TensorFlow's C API that gives the bodies of functions. The plugin can do without it.
// A test compiles these declarations against the installed headers.
#ifndef TG_TENSORFLOW_EAGER_ABI_H
#define TG_TENSORFLOW_EAGER_ABI_H

#include "tensorflow/abi.h"

typedef struct TFE_Context TFE_Context;
typedef struct TF_Function TF_Function;

// Name, result, parameters.
// clang-format off
#define TG_EAGER_FUNCTIONS(X)                                                                      \
    X(TFE_ContextGetFunction, TF_Function *, (TFE_Context *, const char *, TF_Status *))           \
    X(TF_FunctionToFunctionDef, void, (TF_Function *, TF_Buffer *, TF_Status *))                   \
    X(TF_DeleteFunction, void, (TF_Function *))
// clang-format on

#endif
