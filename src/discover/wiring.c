#include "discover/wiring.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "discover/visibility.h"

enum {
    BUS_HOPS = 2,
    NUMA_HOPS = 3,
};

typedef TG_LIST(const tg_accelerator *) chip_list;

// TPUs.

typedef struct generation {
    const char *types[2]; // As discovery has it, and as TPU_ACCELERATOR_TYPE starts.
    int cores;
    bool can_join;
    int wrapping_side; // An axis of this length wraps. With 0, all do if the slice is of whole
                       // cubes.
} generation;

static const generation generations[] = {
    {{"TPU-V2", "v2"}, 2, false, 16},        {{"TPU-V3", "v3"}, 2, false, 32},
    {{"TPU-V4", "v4"}, 2, true, 0},          {{"TPU-V5P", "v5p"}, 2, true, 0},
    {{"TPU-V5LITEPOD", "v5"}, 1, false, 16}, {{"TPU-V6E", "v6e"}, 1, false, 16},
    {{"TPU-V7X", "tpu7x"}, 2, false, 0},
};

static generation find_generation(const char *type) {
    const char *stated = secure_getenv("TPU_ACCELERATOR_TYPE");
    for (int i = 0; i < TG_COUNT_OF(generations); i++) {
        const char *const *types = generations[i].types;
        if (stated ? strncasecmp(stated, types[1], strlen(types[1])) == 0
                   : strcmp(type, types[0]) == 0) {
            return generations[i];
        }
    }
    return (generation){.cores = 1, .wrapping_side = -1};
}

static void read_slice(tg_arena *arena, const char *text, tg_wiring *wiring) {
    char *rest = tg_arena_format(arena, "%s", text);
    for (int axis = 0; axis < 3; axis++) {
        const char *side = rest ? strsep(&rest, "x") : "1";
        wiring->sides[axis] = side[strspn(side, "0123456789")] ? -1 : tg_probe_number(side);
        if (wiring->sides[axis] < 1 || (axis == 2 && rest)) {
            tg_arena_fail(arena, TG_INVALID_ARGUMENT,
                          "TPU_TOPOLOGY=\"%.40s\" is not understood; use a form like 4x4 or 2x2x4",
                          text);
        }
    }
    const char *host = secure_getenv("TPU_WORKER_ID");
    wiring->spans_hosts = true;
    wiring->host = host ? (int)tg_max(0, tg_probe_number(host)) : 0;
}

// `slice` is NULL for the chips of this host alone.
static tg_wiring wire_tpus(tg_arena *arena, const char *slice, const chip_list *chips,
                           bool joins_cores) {
    generation kind = find_generation(chips->count ? chips->items[0]->type : "");
    int width = chips->count > 2 && chips->count % 2 == 0 ? 2 : 1;
    tg_wiring wiring = {{width, chips->count / width, 1},
                        .cores = joins_cores && kind.can_join ? 1 : kind.cores};
    if (slice) {
        read_slice(arena, slice, &wiring);
    }
    bool is_cubes =
        wiring.sides[0] % 4 == 0 && wiring.sides[1] % 4 == 0 && wiring.sides[2] % 4 == 0;
    for (int axis = 0; axis < 3; axis++) {
        wiring.wraps[axis] =
            kind.wrapping_side ? wiring.sides[axis] == kind.wrapping_side : is_cubes;
    }
    return wiring;
}

// Others.

// Whether each link is one of the torus, with the chips in rows of `width`. Having none also fits.
static bool fits_torus(const chip_list *chips, int width) {
    int height = chips->count / width;
    for (int a = 0; a < chips->count; a++) {
        for (int b = 0; chips->items[a]->links.count > 0 && b < chips->count; b++) {
            int across = abs(a % width - b % width);
            int down = abs(a / width - b / width);
            bool is_near = tg_min(across, width - across) + tg_min(down, height - down) == 1;
            if (is_near != tg_accelerator_is_linked(chips->items[a], chips->items[b])) {
                return false;
            }
        }
    }
    return true;
}

static tg_wiring wire_links(tg_arena *arena, const chip_list *chips, int cores) {
    uint8_t *hops = TG_NEW(arena, uint8_t, (int64_t)chips->count * chips->count);
    for (int i = 0; i < chips->count * chips->count; i++) {
        const tg_accelerator *a = chips->items[i / chips->count];
        const tg_accelerator *b = chips->items[i % chips->count];
        hops[i] = a == b || tg_accelerator_is_linked(a, b) ? 1
                  : a->numa_node == b->numa_node           ? BUS_HOPS
                                                           : NUMA_HOPS;
    }
    return (tg_wiring){{chips->count, 1, 1}, .cores = cores, .hops = hops};
}

// Trainium's sixteen chips form a torus, and Inferentia's a ring.
static tg_wiring wire_neuron(tg_arena *arena, const chip_list *chips, int cores) {
    int width = chips->count == 16 && strstr(chips->items[0]->name, "Trainium") ? 4 : chips->count;
    return fits_torus(chips, width) ? (tg_wiring){{width, chips->count / width, 1},
                                                  {true, width < chips->count},
                                                  .cores = cores}
                                    : wire_links(arena, chips, cores);
}

tg_wiring tg_wiring_discover(tg_arena *arena, const tg_probe *probe, bool joins_cores) {
    tg_machine machine = tg_machine_scan(arena, probe);
    tg_inventory inventory = {0};
    tg_units units = {0};
    for (const tg_vendor *vendor = tg_vendors; vendor < tg_vendors + tg_vendor_count; vendor++) {
        tg_inventory found = tg_inventory_take(arena, &machine, vendor);
        tg_units visible = tg_visibility_read(arena, &found, TG_MAX_FILTERS).units;
        if (found.units.count > 0 && visible.count > units.count) {
            inventory = found;
            units = visible;
        }
    }
    chip_list chips = {0};
    TG_FOR_EACH (unit, &units) {
        if (unit == units.items || unit[-1].owner != unit->owner) {
            TG_PUSH(arena, &chips, unit->owner);
        }
    }
    bool is_whole = units.count == inventory.units.count;
    bool is_tpu = inventory.vendor == tg_vendor_named("tpu");
    const char *slice =
        is_whole && (is_tpu || units.count == 0) ? secure_getenv("TPU_TOPOLOGY") : NULL;
    if (slice || is_tpu) {
        return wire_tpus(arena, slice, &chips, joins_cores);
    }
    if (chips.count == 0) {
        return (tg_wiring){{1, 1, 1}, .cores = 1};
    }
    if (units.count == chips.count * chips.items[0]->cores) {
        bool is_neuron = is_whole && inventory.vendor == tg_vendor_named("neuron");
        return (is_neuron ? wire_neuron : wire_links)(arena, &chips, chips.items[0]->cores);
    }
    // Where chips are split unevenly, each core stands for one.
    chips.count = 0;
    TG_FOR_EACH (unit, &units) {
        TG_PUSH(arena, &chips, unit->owner);
    }
    return wire_links(arena, &chips, 1);
}
