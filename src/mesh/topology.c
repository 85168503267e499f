#include "mesh/topology.h"

#include <stdlib.h>

#include "base/integer.h"

enum {
    UNREACHED = UINT16_MAX,
    LONGEST_LINK = 16, // So no path is that long.
};

tg_topology tg_topology_grid(tg_arena *arena, tg_core sides, const bool *wraps) {
    tg_topology topology = {.sides = sides};
    int64_t count = 1;
    for (int axis = 0; axis < TG_MESH_AXES; axis++) {
        count *= sides.at[axis];
        if (count < 1 || count > TG_MAX_MESH_CORES) {
            tg_arena_fail(arena, TG_INVALID_ARGUMENT,
                          "a topology's shape must have positive sizes, and at most %d cores",
                          TG_MAX_MESH_CORES);
        }
        topology.wraps[axis] = wraps && axis < TG_MESH_CORE && wraps[axis];
    }
    return topology;
}

// Lowers the distances until none changes, a queue's length at a time.
static void spread(int chips, const tg_links *neighbors, int start, int *queue, bool *is_queued,
                   uint16_t *out_distances) {
    for (int chip = 0; chip < chips; chip++) {
        out_distances[chip] = chip == start ? 0 : UNREACHED;
    }
    queue[0] = start;
    for (int64_t next = 0, end = 1; next < end; next++) {
        int chip = queue[next % chips];
        is_queued[chip] = false;
        TG_FOR_EACH (link, &neighbors[chip]) {
            int other = link->ends[link->ends[0] == chip];
            if (out_distances[chip] + link->hops >= out_distances[other]) {
                continue;
            }
            out_distances[other] = (uint16_t)(out_distances[chip] + link->hops);
            if (!is_queued[other]) {
                is_queued[other] = true;
                queue[end++ % chips] = other;
            }
        }
    }
}

tg_topology tg_topology_graph(tg_arena *arena, int chips, int cores, const tg_links *links) {
    tg_topology topology = tg_topology_grid(arena, (tg_core){{chips, 1, 1, cores}}, NULL);
    if (chips > TG_MAX_GRAPH_CHIPS) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "links may join at most %d chips",
                      TG_MAX_GRAPH_CHIPS);
    }
    tg_links *neighbors = TG_NEW(arena, tg_links, chips);
    TG_FOR_EACH (link, links) {
        for (int i = 0; i < 2; i++) {
            if (link->ends[i] < 0 || link->ends[i] >= chips || link->hops < 1 ||
                link->hops > LONGEST_LINK) {
                tg_arena_fail(arena, TG_INVALID_ARGUMENT,
                              "links must join chips from 0 to %d, by 1 to %d hops", chips - 1,
                              LONGEST_LINK);
            }
            TG_PUSH(arena, &neighbors[link->ends[i]], *link);
        }
    }
    uint16_t *distances = TG_NEW(arena, uint16_t, (int64_t)chips *chips);
    int *queue = TG_NEW(arena, int, chips);
    bool *is_queued = TG_NEW(arena, bool, chips);
    for (int chip = 0; chip < chips; chip++) {
        spread(chips, neighbors, chip, queue, is_queued, distances + (ptrdiff_t)chip * chips);
        if (distances[chip] == UNREACHED) {
            tg_arena_fail(arena, TG_INVALID_ARGUMENT,
                          "the links do not lead from chip 0 to chip %d", chip);
        }
    }
    topology.distances = distances;
    return topology;
}

tg_core tg_core_numbered(tg_core sides, int number) {
    tg_core core;
    for (int axis = TG_MESH_AXES - 1; axis >= 0; axis--) {
        core.at[axis] = number % sides.at[axis];
        number /= sides.at[axis];
    }
    return core;
}

int tg_core_number(tg_core sides, tg_core core) {
    int number = 0;
    for (int axis = 0; axis < TG_MESH_AXES; axis++) {
        number = number * sides.at[axis] + core.at[axis];
    }
    return number;
}

int tg_topology_hops(const tg_topology *topology, const tg_core *a, const tg_core *b) {
    if (topology->distances) {
        return topology
            ->distances[a->at[TG_MESH_X] * topology->sides.at[TG_MESH_X] + b->at[TG_MESH_X]];
    }
    int hops = 0;
    for (int axis = 0; axis < TG_MESH_CORE; axis++) {
        int apart = abs(a->at[axis] - b->at[axis]);
        hops +=
            topology->wraps[axis] ? (int)tg_min(apart, topology->sides.at[axis] - apart) : apart;
    }
    return hops;
}
