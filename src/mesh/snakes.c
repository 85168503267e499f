// The order that sorts cores by blocks and snakes through each ring, with all of its oddities.
#include <stdlib.h>

#include "base/integer.h"
#include "mesh/mesh.h"

typedef struct entry {
    int key[3 * TG_MESH_AXES]; // Compared from the first on.
    int number;
} entry;

static int compare_keys(const int *a, const int *b, int count) {
    for (int i = 0; i < count; i++) {
        if (a[i] != b[i]) {
            return a[i] < b[i] ? -1 : 1;
        }
    }
    return 0;
}

static int compare_entries(const void *a, const void *b) {
    const entry *first = a;
    const entry *second = b;
    int order = compare_keys(first->key, second->key, TG_COUNT_OF(first->key));
    return order ? order : first->number - second->number;
}

// Checks.

static int count_ring(tg_arena *arena, const tg_snake_options *options, const tg_mesh *mesh) {
    int dims = options->ring_dims;
    if (dims < -mesh->rank || dims > mesh->rank) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "ring_dims must be from %d to %d, not %d",
                      -mesh->rank, mesh->rank, dims);
    }
    int64_t size = 1;
    for (int i = 0; i < abs(dims); i++) {
        size = tg_min(size * tg_max(mesh->sizes[dims > 0 ? i : mesh->rank - 1 - i], 1), INT32_MAX);
    }
    return size > 1 ? (int)size : 1;
}

static tg_core assume_host(const tg_snake_options *options, tg_core sides) {
    if (options->can_split_host_across_rings) {
        return (tg_core){{1, 1, 1, 1}};
    }
    int side = tg_core_volume(sides) <= 2 ? 1 : 2;
    return (tg_core){{side, side, 1, sides.at[TG_MESH_CORE]}};
}

static void check_bounds(tg_arena *arena, const tg_snake_options *options, tg_core sides,
                         tg_core host, int64_t ring) {
    const int *bounds = options->ring_bounds.at;
    const char *fault = NULL;
    int ordered[2][TG_MESH_AXES];
    bool divides = true;
    for (int i = 0; i < TG_MESH_AXES; i++) {
        ordered[0][i] = bounds[options->ring_axes[i]];
        ordered[1][i] = host.at[options->ring_axes[i]];
        divides =
            divides && bounds[i] > 0 && sides.at[i] % bounds[i] == 0 && bounds[i] % host.at[i] == 0;
    }
    if (compare_keys(bounds, sides.at, TG_MESH_AXES) > 0) {
        fault = "ring_bounds must not exceed the topology";
    } else if (sides.at[TG_MESH_CORE] > 2) {
        fault = "this order needs a topology with 1 or 2 cores a chip";
    } else if (ring < tg_core_volume(host)) {
        fault = "shape and ring_dims give a ring smaller than a host, which needs "
                "can_split_host_across_rings";
    } else if (compare_keys(ordered[0], ordered[1], TG_MESH_AXES) < 0) {
        fault = "ring_bounds is smaller than a host, which needs can_split_host_across_rings";
    } else if (!divides) {
        fault = "ring_bounds must divide the topology's shape, and without "
                "can_split_host_across_rings hosts of 2x2 chips must divide ring_bounds";
    }
    if (fault) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "%s", fault);
    }
}

// Orders.

// By block, by host within that, and by place within that.
static tg_core *list_cores(tg_arena *arena, const tg_snake_options *options, tg_core sides,
                           tg_core host) {
    int count = tg_core_volume(sides);
    entry *entries = TG_NEW(arena, entry, count);
    for (int number = 0; number < count; number++) {
        tg_core core = tg_core_numbered(sides, number);
        entries[number].number = number;
        for (int i = 0; i < TG_MESH_AXES; i++) {
            int axis = options->ring_axes[TG_MESH_AXES - 1 - i];
            int bound = options->ring_bounds.at[axis];
            entries[number].key[i] = core.at[axis] / bound;
            entries[number].key[TG_MESH_AXES + i] = core.at[axis] % bound / host.at[axis];
            entries[number].key[2 * TG_MESH_AXES + i] = core.at[axis] % host.at[axis];
        }
    }
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    tg_core *cores = TG_NEW(arena, tg_core, count);
    for (int i = 0; i < count; i++) {
        cores[i] = tg_core_numbered(sides, entries[i].number);
    }
    return cores;
}

// A layer goes back and forth by rows, and home through the lane at the least x. Odd layers go the
// other way, and the ring comes home down the pillar at the least x and y.
static entry key_in_ring(const tg_core *core, const tg_core *least, bool is_layered, int across) {
    int x = core->at[across];
    int y = core->at[!across];
    int z = core->at[TG_MESH_Z];
    int own = core->at[TG_MESH_CORE];
    bool is_first = x == least->at[across];
    if (is_layered && is_first && y == least->at[!across]) {
        return (entry){.key = {1, -z, own}};
    }
    bool is_lane = is_first && y != least->at[!across];
    int sign = is_layered && z % 2 ? -1 : 1;
    return (entry){.key = {0, z, sign * is_lane, sign * (is_lane ? -y : y), sign * (y % 2 ? -x : x),
                           sign * own}};
}

// Gives the numbers of `count` cores, `stride` apart, in the order of their ring.
static const entry *build_ring(tg_arena *arena, const tg_core *cores, int count, int stride,
                               bool rotates) {
    tg_core least = cores[0];
    bool is_layered = false;
    for (ptrdiff_t i = 0; i < count; i++) {
        least.at[TG_MESH_X] = (int)tg_min(least.at[TG_MESH_X], cores[i * stride].at[TG_MESH_X]);
        least.at[TG_MESH_Y] = (int)tg_min(least.at[TG_MESH_Y], cores[i * stride].at[TG_MESH_Y]);
        is_layered |= cores[i * stride].at[TG_MESH_Z] != least.at[TG_MESH_Z];
    }
    entry *entries = TG_NEW(arena, entry, count);
    for (int i = 0; i < count; i++) {
        entries[i] = key_in_ring(&cores[(ptrdiff_t)i * stride], &least, is_layered, rotates);
        entries[i].number = i;
    }
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    return entries;
}

void tg_mesh_order_snakes(tg_arena *arena, const tg_snake_options *options, tg_mesh *mesh) {
    tg_core sides = mesh->topology->sides;
    tg_core host = assume_host(options, sides);
    int length = count_ring(arena, options, mesh);
    check_bounds(arena, options, sides, host, length);
    tg_mesh_check_sizes(arena, mesh);

    // Every ring is rearranged as the first is, whatever its own shape.
    int count = tg_core_volume(sides);
    const tg_core *listed = list_cores(arena, options, sides, host);
    const entry *within = build_ring(arena, listed, length, 1, false);
    mesh->cores = TG_NEW(arena, tg_core, count);
    const entry *across = options->build_ring_across_rings
                              ? build_ring(arena, listed + within[0].number, count / length, length,
                                           options->rotate_ring_across_rings)
                              : NULL;
    for (int cell = 0; cell < count; cell++) {
        int ring = across ? across[cell / length].number : cell / length;
        mesh->cores[cell] = listed[ring * length + within[cell % length].number];
    }
}
