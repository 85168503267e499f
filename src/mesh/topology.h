// Chips and the distances between them. All of src/mesh runs inside an arena run, and a wrong
// argument fails it with TG_INVALID_ARGUMENT.
#ifndef TG_MESH_TOPOLOGY_H
#define TG_MESH_TOPOLOGY_H

#include <stdbool.h>

#include "base/list.h"

enum {
    TG_MESH_X,
    TG_MESH_Y,
    TG_MESH_Z,
    TG_MESH_CORE, // Of a chip.
    TG_MESH_AXES,
};

enum {
    TG_MAX_MESH_CORES = 1 << 20,
    TG_MAX_GRAPH_CHIPS = 1 << 11,
};

// A core's place, or the sides of a box of them.
typedef struct tg_core {
    int at[TG_MESH_AXES];
} tg_core;

// A grid, or a graph whose chips are numbered along x.
typedef struct tg_topology {
    tg_core sides;
    bool wraps[TG_MESH_AXES];
    const uint16_t *distances; // Of a graph, for each pair of chips. NULL for a grid.
} tg_topology;

tg_topology tg_topology_grid(tg_arena *arena, tg_core sides, const bool *wraps);

typedef struct tg_link {
    int ends[2];
    int hops; // What it counts as.
} tg_link;

typedef TG_LIST(tg_link) tg_links;

tg_topology tg_topology_graph(tg_arena *arena, int chips, int cores, const tg_links *links);

static inline int tg_core_volume(tg_core sides) {
    return sides.at[0] * sides.at[1] * sides.at[2] * sides.at[3];
}

// The cores of a box are numbered with the last axis fastest.
tg_core tg_core_numbered(tg_core sides, int number);
int tg_core_number(tg_core sides, tg_core core);

// The cores of one chip are 0 apart.
int tg_topology_hops(const tg_topology *topology, const tg_core *a, const tg_core *b);

#endif
