// Runs the optimizer on a graph that Grappler, TensorFlow's pass manager, hands over.
#ifndef TG_TENSORFLOW_GRAPPLER_H
#define TG_TENSORFLOW_GRAPPLER_H

#include "tensorflow/abi.h"

// Makes clusters if it may, and in any case moves to the CPU what a device has no kernel for. False
// if the graph stays as it is, which is also the outcome of any failure.
bool tg_grappler_rewrite(const TF_Buffer *graph, const TF_GrapplerItem *item, bool may_cluster,
                         TF_Buffer *out_graph);

#endif
