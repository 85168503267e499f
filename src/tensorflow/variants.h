// The executables of one side of a cluster, each built when a call first needs it.
//
// The general one takes the shapes that TensorFlow inferred. Two things call for others: inputs
// that contradict those shapes, which stock TensorFlow would run all the same, and unknown extents
// that turn out equal, which need not be broadcast to each other.
#ifndef TG_TENSORFLOW_VARIANTS_H
#define TG_TENSORFLOW_VARIANTS_H

#include "graph/executable.h"
#include "tensorflow/cluster.h"

typedef struct tg_variants tg_variants;

// The result lives in the arena, and the cluster must outlive it. `device` is NULL for the host's
// side. `compiled` are the options with which the optimizer has compiled it; they serve where
// others fail.
tg_variants *tg_variants_create(tg_arena *arena, const tg_cluster *cluster, tg_side side,
                                tg_device *device, tg_graph_options compiled);

// Destroys the executables. Call it before the arena is released.
void tg_variants_destroy(tg_variants *variants);

// Needs no arena run, and any number of threads may call it at once. A call with other options than
// the last waits for those under way, and drops their executables.
TG_MUST_USE tg_status tg_variants_run(tg_variants *variants, tg_graph_options options,
                                      const tg_call *call);

#endif
