// Runs one node on given tensors. Its executables are shared by all nodes of the process that have
// the same op and attributes, and each serves as many shapes as it can.
#ifndef TG_TENSORFLOW_DEVICE_EAGER_H
#define TG_TENSORFLOW_DEVICE_EAGER_H

#include "graph/executable.h"
#include "tensorflow/import.h"

// Gives the node's outputs, as `tg_import_node` does, which is one of these. It is tried with
// several descriptions of the inputs, and declines by failing with TG_UNIMPLEMENTED.
typedef tg_nodes tg_eager_import(tg_importer *importer, const tg_node_def *node,
                                 tg_node *const *inputs);

typedef struct tg_eager tg_eager;

// Copies what it needs of `node_def`. The node's own list of inputs does not matter: the NodeDef
// that `import` gets has as many data inputs as the call.
TG_MUST_USE tg_status tg_eager_create(tg_bytes node_def, tg_eager_import *import,
                                      tg_eager **out_eager);
void tg_eager_destroy(tg_eager *eager);

// `call` has a stream, and `count` inputs of these dtypes. TG_UNIMPLEMENTED means that the node was
// declined, and that no output was allocated. Any number of threads may call it at once.
TG_MUST_USE tg_status tg_eager_run(tg_eager *eager, int count, const tg_dtype *dtypes,
                                   const tg_call *call);

#endif
