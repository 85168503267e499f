#include "discover/grouping.h"

#include <stdlib.h>
#include <string.h>

typedef enum distance {
    SAME_CHIP,
    LINKED,
    SAME_SWITCH,
    SAME_ROOT,
    SAME_NUMA_NODE,
    FAR,
} distance;

// A path has the root complex, its port, the ports of any switches, and the function.
static int count_shared_bridges(const char *a, const char *b) {
    a = strstr(a, "pci");
    b = strstr(b, "pci");
    int count = 0;
    for (; a && b && *a && *a == *b; a++, b++) {
        count += *a == '/';
    }
    return count;
}

static distance measure(const tg_accelerator *a, const tg_accelerator *b) {
    int bridges = count_shared_bridges(a->bus_path, b->bus_path);
    return a == b                           ? SAME_CHIP
           : tg_accelerator_is_linked(a, b) ? LINKED
           : a->numa_node != b->numa_node   ? FAR
           : bridges > 1                    ? SAME_SWITCH
           : bridges == 1                   ? SAME_ROOT
                                            : SAME_NUMA_NODE;
}

typedef struct choice {
    const tg_inventory *inventory;
    int count;
    int free_count;
    const tg_unit *free; // In the inventory's order.
    uint8_t *distances;  // Between those.
} choice;

static int distance_to(const choice *c, int unit, const bool *is_chosen) {
    int total = 0;
    for (int other = 0; other < c->free_count; other++) {
        total += is_chosen[other] ? c->distances[unit * c->free_count + other] : 0;
    }
    return total;
}

static int number_of(const choice *c, int unit) {
    return c->inventory->units.items[c->free[unit].position].number;
}

static bool take_run(const choice *c, int first, bool *is_chosen) {
    int last = first + c->count - 1;
    bool is_aligned = !c->inventory->vendor->aligns_groups || c->count & (c->count - 1) ||
                      number_of(c, first) % c->count == 0;
    if (last >= c->free_count || number_of(c, last) - number_of(c, first) != last - first ||
        !is_aligned) {
        return false;
    }
    memset(is_chosen + first, true, (size_t)c->count);
    return true;
}

// A process can have only one slice, and nothing beside it.
static bool take_nearest(const choice *c, int first, bool *is_chosen) {
    is_chosen[first] = true;
    for (int taken = 1; taken < c->count; taken++) {
        int best = -1;
        for (int unit = 0; unit < c->free_count; unit++) {
            if (!is_chosen[unit] && !c->free[unit].owner->whole_uuid &&
                (best < 0 || distance_to(c, unit, is_chosen) < distance_to(c, best, is_chosen))) {
                best = unit;
            }
        }
        if (best < 0 || c->free[first].owner->whole_uuid) {
            return false;
        }
        is_chosen[best] = true;
    }
    return true;
}

// Less is better: the distances within the group, and then its nearness to those that stay free.
static int64_t judge(const choice *c, const bool *is_chosen) {
    int64_t within = 0;
    int64_t nearness = 0;
    for (int unit = 0; unit < c->free_count; unit++) {
        int total = distance_to(c, unit, is_chosen);
        within += is_chosen[unit] ? total : 0;
        nearness += is_chosen[unit] ? 0 : FAR * c->count - total;
    }
    return (within << 32) + nearness;
}

static int compare_positions(const void *a, const void *b) {
    return ((const tg_unit *)a)->position - ((const tg_unit *)b)->position;
}

tg_units tg_grouping_choose(tg_arena *arena, const tg_inventory *inventory, const tg_units *free,
                            int count) {
    tg_units best = {0};
    if (count < 1 || count > free->count) {
        return best;
    }
    tg_unit *units = tg_arena_copy(arena, free->items, free->count, sizeof *units);
    qsort(units, (size_t)free->count, sizeof *units, compare_positions);
    choice c = {inventory, count, free->count, units,
                TG_NEW(arena, uint8_t, (int64_t)free->count * free->count)};
    for (int i = 0; i < c.free_count * c.free_count; i++) {
        c.distances[i] =
            (uint8_t)measure(units[i / c.free_count].owner, units[i % c.free_count].owner);
    }

    const tg_vendor *vendor = inventory->vendor;
    bool takes_runs = vendor->aligns_groups ||
                      vendor->filters[vendor->written_filter].order == TG_ORDER_CONSECUTIVE;
    int64_t least = INT64_MAX;
    for (int first = 0; first < c.free_count; first++) {
        bool *is_chosen = TG_NEW(arena, bool, c.free_count);
        if (!(takes_runs ? take_run : take_nearest)(&c, first, is_chosen) ||
            judge(&c, is_chosen) >= least) {
            continue;
        }
        least = judge(&c, is_chosen);
        best.count = 0;
        for (int unit = 0; unit < c.free_count; unit++) {
            if (is_chosen[unit]) {
                TG_PUSH(arena, &best, units[unit]);
            }
        }
    }
    return best;
}
