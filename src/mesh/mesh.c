#include "mesh/mesh.h"

#include "base/integer.h"
#include "mesh/search.h"
#include "mesh/tiling.h"

void tg_mesh_check_sizes(tg_arena *arena, const tg_mesh *mesh) {
    int64_t cells = 1;
    for (int i = 0; i < mesh->rank; i++) {
        cells = mesh->sizes[i] > 0 ? tg_min(cells * mesh->sizes[i], INT32_MAX) : 0;
    }
    int cores = tg_core_volume(mesh->topology->sides);
    if (cells != cores) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT,
                      "shape must have positive sizes whose product is the topology's %d cores",
                      cores);
    }
}

tg_hops tg_mesh_hops(const tg_mesh *mesh, int dimension) {
    int stride = 1;
    for (int i = dimension + 1; i < mesh->rank; i++) {
        stride *= mesh->sizes[i];
    }
    int span = stride * mesh->sizes[dimension];
    tg_hops hops = {0};
    for (int cell = 0, count = tg_core_volume(mesh->topology->sides); cell < count; cell++) {
        int next = cell - cell % span + (cell + stride) % span;
        tg_hops_add(&hops,
                    tg_topology_hops(mesh->topology, &mesh->cores[cell], &mesh->cores[next]));
    }
    return hops;
}

// Boxes are the best for most grids. A search takes graphs, and tries to beat boxes that leave a
// longer step than one.
void tg_mesh_order_short(tg_arena *arena, tg_mesh *mesh) {
    tg_mesh_check_sizes(arena, mesh);
    const tg_topology *topology = mesh->topology;
    mesh->cores = TG_NEW(arena, tg_core, tg_core_volume(topology->sides));
    if (topology->distances) {
        tg_search_graph(arena, mesh);
    } else {
        tg_tiling_order(arena, mesh);
        tg_search_improve(arena, mesh);
    }
}
