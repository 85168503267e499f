#include "mesh/search.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

enum {
    MOST_IMPROVED_CORES = 256,
    EFFORT = 1 << 21, // Of each search, in cores that it looks at.
};

// The dimension whose rings matter most: one of a single cell has none.
static int last_dimension(const tg_mesh *mesh) {
    int dimension = mesh->rank - 1;
    while (dimension > 0 && mesh->sizes[dimension] == 1) {
        dimension--;
    }
    return dimension;
}

// Rings with a limit on their steps.

typedef struct search {
    const tg_topology *topology;
    int count;
    int length; // Of a ring.
    int limit;
    int64_t effort; // That is left.
    tg_core *cores; // By number.
    bool *is_taken;
    int *chosen; // By cell.
} search;

static int hops_between(const search *s, int a, int b) {
    return tg_topology_hops(s->topology, &s->cores[a], &s->cores[b]);
}

// Choices for a cell go by distance and then by number. Gives the one after `tried`, or -1. A ring
// starts at the first free core, and must stay within reach of it.
static int choose_next(search *s, int cell, int tried) {
    int place = cell % s->length;
    int best = -1;
    int64_t best_rank = INT64_MAX;
    int last = place ? s->chosen[cell - 1] : 0;
    int64_t least = tried < 0 ? -1 : (int64_t)hops_between(s, last, tried) * s->count + tried;
    s->effort -= s->count;
    for (int core = 0; core < s->count; core++) {
        if (s->is_taken[core]) {
            continue;
        }
        if (place == 0) {
            return tried < 0 ? core : -1;
        }
        int hops = hops_between(s, last, core);
        int64_t rank = (int64_t)hops * s->count + core;
        if (hops <= s->limit && rank > least && rank < best_rank &&
            hops_between(s, core, s->chosen[cell - place]) <=
                (int64_t)s->limit * (s->length - place)) {
            best = core;
            best_rank = rank;
        }
    }
    return best;
}

static bool find_rings(search *s) {
    memset(s->is_taken, false, (size_t)s->count);
    s->effort = EFFORT + (int64_t)s->count * s->count;
    int cell = 0;
    for (int tried = -1; cell >= 0 && cell < s->count && s->effort > 0;) {
        int core = choose_next(s, cell, tried);
        if (core >= 0) {
            s->chosen[cell++] = core;
            s->is_taken[core] = true;
            tried = -1;
        } else if (--cell >= 0) {
            tried = s->chosen[cell];
            s->is_taken[tried] = false;
        }
    }
    return cell == s->count;
}

// Blocks side by side.

// Reverses cells while that shortens a ring, and keeps its steps within the limit.
static void untangle(const search *s, int *ring) {
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int i = 0; i < s->length; i++) {
            for (int j = i + 2; j < s->length; j++) {
                int after = ring[(j + 1) % s->length];
                int first = hops_between(s, ring[i], ring[j]);
                int second = hops_between(s, ring[i + 1], after);
                if (tg_max(first, second) > s->limit ||
                    first + second >=
                        hops_between(s, ring[i], ring[i + 1]) + hops_between(s, ring[j], after)) {
                    continue;
                }
                for (int low = i + 1, high = j; low < high; low++, high--) {
                    int core = ring[low];
                    ring[low] = ring[high];
                    ring[high] = core;
                }
                has_changed = true;
            }
        }
    }
}

// A ring may start anywhere and run either way: `turn` counts those ways.
static int turned(const search *s, const int *ring, int turn, int place) {
    return ring[turn < s->length ? (turn + place) % s->length : (turn - place) % s->length];
}

// Puts next to a ring whichever later one lies nearest, turned to match it.
static void follow(search *s, int *ring, int *spare) {
    int *next = ring + s->length;
    int *best = next;
    int best_turn = 0;
    tg_hops least = {.worst = INT32_MAX};
    for (int *other = next; other < s->chosen + s->count; other += s->length) {
        for (int turn = 0; turn < 2 * s->length; turn++) {
            tg_hops hops = {0};
            for (int i = 0; i < s->length && tg_hops_compare(hops, least) < 0; i++) {
                tg_hops_add(&hops, hops_between(s, ring[i], turned(s, other, turn, i)));
            }
            if (tg_hops_compare(hops, least) < 0) {
                least = hops;
                best = other;
                best_turn = turn;
            }
        }
    }
    for (int i = 0; i < s->length; i++) {
        spare[i] = turned(s, best, best_turn, i);
    }
    memmove(best, next, (size_t)s->length * sizeof *best);
    memcpy(next, spare, (size_t)s->length * sizeof *next);
}

// Tries each limit below `end`.
static void order_within(tg_arena *arena, tg_mesh *mesh, int end) {
    int count = tg_core_volume(mesh->topology->sides);
    search s = {mesh->topology,
                count,
                mesh->sizes[last_dimension(mesh)],
                .cores = TG_NEW(arena, tg_core, count),
                .is_taken = TG_NEW(arena, bool, count),
                .chosen = TG_NEW(arena, int, count)};
    for (int i = 0; i < count; i++) {
        s.cores[i] = tg_core_numbered(mesh->topology->sides, i);
    }
    s.limit = 1;
    while (s.limit < end && !find_rings(&s)) {
        s.limit += 1 + s.limit / 8;
    }
    if (s.limit >= end) {
        return;
    }
    int *spare = TG_NEW(arena, int, s.length);
    for (int first = 0; first < count; first += s.length) {
        untangle(&s, s.chosen + first);
    }
    for (int first = 0; first + s.length < count; first += s.length) {
        follow(&s, s.chosen + first, spare);
    }
    for (int i = 0; i < count; i++) {
        mesh->cores[i] = s.cores[s.chosen[i]];
    }
}

// Once the limit is the graph's diameter, the first try succeeds.
void tg_search_graph(tg_arena *arena, tg_mesh *mesh) {
    if (tg_core_volume(mesh->topology->sides) > 2 * TG_MAX_GRAPH_CHIPS) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "a topology of links may have at most %d cores",
                      2 * TG_MAX_GRAPH_CHIPS);
    }
    order_within(arena, mesh, INT32_MAX);
}

void tg_search_improve(tg_arena *arena, tg_mesh *mesh) {
    if (tg_core_volume(mesh->topology->sides) <= MOST_IMPROVED_CORES) {
        order_within(arena, mesh, tg_mesh_hops(mesh, last_dimension(mesh)).worst);
    }
}
