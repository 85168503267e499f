// Gives each stored node its place in a buffer.
//
// Concatenation, padding and reshaping move no data of their own: their operands are copies whose
// places are parts of the result. Where such a copy reads a stored node that has no place yet, the
// node takes the copy's place and the copy vanishes. So a layer writes straight into the padded
// image, the concatenation or the output that follows it.
#ifndef TG_GRAPH_PLACEMENT_H
#define TG_GRAPH_PLACEMENT_H

#include "graph/fusion/fusion.h"
#include "graph/program.h"

typedef struct tg_layout {
    int buffer;
    tg_size offset;
    tg_size strides[TG_MAX_RANK];
} tg_layout;

// Adds the buffers to `program`, and gives the layouts by node id. A copy that has vanished has the
// very layout that its operand has.
const tg_layout **tg_place_nodes(tg_graph *graph, const tg_fusion *fusion, tg_program *program);

#endif
