// Which element of a node a kernel reads at each point of its space.
#ifndef TG_GRAPH_FUSION_MAPPING_H
#define TG_GRAPH_FUSION_MAPPING_H

#include "graph/graph.h"
#include "kernels/formula.h"

// Like a tg_view whose own axes are the space's. An axis that moves nothing has a step of NULL.
// Mappings do not change once made, and are compared by their bytes.
typedef struct tg_mapping {
    tg_size steps[TG_MAX_AXES];
    tg_size starts[TG_MAX_RANK]; // NULL is 0.
    const tg_expression *index;  // As in tg_affine.
    tg_size index_limit;
    int8_t axes[TG_MAX_AXES];
} tg_mapping;

// A mapping on which no axis moves anything.
tg_mapping *tg_mapping_create(tg_graph *graph);

// The mapping of a view's operand.
const tg_mapping *tg_mapping_through(tg_graph *graph, const tg_mapping *mapping,
                                     const tg_node *node);

// Axis j of the node becomes axis `renumbered[j]` of another, or is dropped for TG_NO_AXIS.
tg_mapping *tg_mapping_renumber(tg_graph *graph, const tg_mapping *mapping, int rank,
                                const int *renumbered);

// Makes `axes` of the space walk the node's axes in `axis_set`, passing over those of extent 1.
void tg_mapping_walk(tg_graph *graph, tg_mapping *mapping, const tg_node *node, uint32_t axis_set,
                     const tg_axes *axes);

// The set of the space's axes that move anything.
uint32_t tg_mapping_axes(const tg_mapping *mapping);

// If the axes that move `count` of the node's axes from `first` on visit each element once and in
// row-major order, appends them in that order to `out_axes`.
bool tg_mapping_covers(const tg_graph *graph, const tg_formula *formula, const tg_mapping *mapping,
                       const tg_node *node, int first, int count, tg_axes *out_axes);

// The positions in memory, for a node that has these strides from `offset` on.
tg_affine tg_mapping_affine(const tg_mapping *mapping, tg_size offset, int rank,
                            const tg_size *strides);

#endif
