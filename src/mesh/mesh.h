// A topology's cores in the cells of a mesh. Along each dimension the cells form rings.
#ifndef TG_MESH_MESH_H
#define TG_MESH_MESH_H

#include "mesh/topology.h"

enum {
    TG_MAX_MESH_RANK = 16
};

typedef struct tg_mesh {
    const tg_topology *topology;
    int rank;
    int sizes[TG_MAX_MESH_RANK];
    tg_core *cores; // In row-major order.
} tg_mesh;

// Of the steps round some rings, the closing ones included.
typedef struct tg_hops {
    int worst;
    int64_t total;
} tg_hops;

static inline void tg_hops_add(tg_hops *hops, int step) {
    hops->worst = step > hops->worst ? step : hops->worst;
    hops->total += step;
}

// Negative if a is better.
static inline int64_t tg_hops_compare(tg_hops a, tg_hops b) {
    return a.worst != b.worst ? a.worst - b.worst : a.total - b.total;
}

// Fails unless the sizes are positive and take all of the cores.
void tg_mesh_check_sizes(tg_arena *arena, const tg_mesh *mesh);

// Each cell has one step.
tg_hops tg_mesh_hops(const tg_mesh *mesh, int dimension);

// These fill in the cores.

// The rings of the last dimension are as short as can be found, then those of the one before it,
// and so on.
void tg_mesh_order_short(tg_arena *arena, tg_mesh *mesh);

// The options of the order that sorts cores by blocks, and then snakes through each ring. Messages
// have their names. docs/mesh.md gives the rules.
typedef struct tg_snake_options {
    int ring_dims;
    int ring_axes[TG_MESH_AXES]; // The fastest first.
    tg_core ring_bounds;
    bool can_split_host_across_rings;
    bool build_ring_across_rings;
    bool rotate_ring_across_rings;
} tg_snake_options;

void tg_mesh_order_snakes(tg_arena *arena, const tg_snake_options *options, tg_mesh *mesh);

#endif
