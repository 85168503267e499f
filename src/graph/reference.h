// What a graph means: each node evaluated plainly, element by element, with sums in double.
#ifndef TG_GRAPH_REFERENCE_H
#define TG_GRAPH_REFERENCE_H

#include "graph/executable.h"

typedef struct tg_reference_tensor {
    tg_shape shape;
    tg_scalar *elements;
} tg_reference_tensor;

// The value of each of the graph's sizes, by id.
const int64_t *tg_reference_sizes(tg_arena *arena, const tg_graph *graph, const tg_tensor *inputs);

// Gives the outputs of a graph that no pass has changed, or NULL if the inputs break a requirement
// or a check.
const tg_reference_tensor *tg_reference_evaluate(tg_arena *arena, const tg_graph *graph,
                                                 const tg_tensor *inputs);

#endif
