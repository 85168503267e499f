// The bodies of TensorFlow's functions. Grappler shows a plugin only their signatures.
#ifndef TG_TENSORFLOW_FUNCTIONS_H
#define TG_TENSORFLOW_FUNCTIONS_H

#include "tensorflow/wire.h"

// A copy of the FunctionDef that the process's eager context has under this name, or nothing.
tg_bytes tg_functions_find(tg_arena *arena, const char *name);

#endif
