// Translates TensorFlow's ops into graph nodes, one at a time.
//
// A tensor is a tg_node. Make a cluster's inputs with `tg_build_input`, name its outputs with
// `tg_build_output`, and read a result's extents with `tg_build_shape`. Everything but the
// questions about op names runs inside a run of the graph's arena, which is the NodeDefs' too.
#ifndef TG_TENSORFLOW_IMPORT_H
#define TG_TENSORFLOW_IMPORT_H

#include "graph/build.h"
#include "tensorflow/graph_def.h"

enum {
    TG_MAX_IMPORTED_RANK = 8
};

// Whether some nodes with this op can be imported. Const is one.
bool tg_import_knows(const char *op);

// Whether tensors of this dtype can be inputs of a cluster.
bool tg_import_accepts(tg_dtype dtype);

typedef struct tg_importer tg_importer;

tg_importer *tg_importer_create(tg_graph *graph);

// Gives the node's outputs, by port, from one tensor for each of its data inputs.
//
// Fails with TG_UNIMPLEMENTED if the node is not supported, or if TensorFlow would refuse it
// whatever the unknown extents are. An axis must be a constant, and a shape must follow from the
// graph's inputs by integer arithmetic. The graph may keep requirements and checks from a failure,
// so it is then good for further trials but not for compiling.
tg_nodes tg_import_node(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs);

#endif
