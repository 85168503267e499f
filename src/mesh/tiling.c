#include "mesh/tiling.h"

#include <limits.h>

#include "base/map.h"

// Tours. Each takes a box for a sheet of rows, with some of its axes snaking along a row and the
// others from row to row.

typedef enum pattern {
    LANE,  // Back and forth along the rows, and home through their first cells.
    SNAKE, // The same with no lane, for where the rows wrap round.
    FOLD,  // Every other cell of that on the way out, and the rest on the way back.
    PATTERN_COUNT,
} pattern;

typedef struct tour {
    tg_core sides;
    tg_core strides; // In the topology, from one cell of the box to the next.
    int axes[TG_MESH_AXES];
    int row_axes; // So many of the first.
    pattern pattern;
} tour;

typedef struct cell {
    int row;
    int column;
} cell;

static cell snake_cell(int step, int width) {
    int row = step / width;
    return (cell){row, row % 2 ? width - 1 - step % width : step % width};
}

// An odd number of rows would end far from the lane. Unless they wrap, the last two are combed.
static cell lane_cell(int step, int width, int height, bool combs) {
    if (step-- == 0) {
        return (cell){0, 0};
    }
    int beside = (width - 1) * height;
    if (step >= beside) {
        return (cell){height - 1 - (step - beside), 0};
    }
    int combed = step - (width - 1) * (height - 2);
    if (combs && combed >= 0) {
        cell turned = snake_cell(combed, 2);
        return (cell){height - 2 + turned.column, width - 1 - turned.row};
    }
    cell found = snake_cell(step, width - 1);
    return (cell){found.row, found.column + 1};
}

// Walks some axes back and forth, so that each step is to a neighbour.
static void place(const tour *t, int first, int end, int step, tg_core *core) {
    for (int i = first; i < end; i++) {
        int axis = t->axes[i];
        cell found = snake_cell(step, t->sides.at[axis]);
        core->at[axis] = found.column * t->strides.at[axis];
        step = found.row;
    }
}

static tg_core visit(const tg_topology *topology, const tour *t, int step) {
    int count = tg_core_volume(t->sides);
    int width = 1;
    for (int i = 0; i < t->row_axes; i++) {
        width *= t->sides.at[t->axes[i]];
    }
    int along = t->axes[0];
    bool wraps = topology->wraps[along] && t->row_axes == 1 &&
                 width * t->strides.at[along] == topology->sides.at[along];
    int height = count / width;
    if (t->pattern == FOLD) {
        step = 2 * step < count ? 2 * step : 2 * (count - step) - 1;
    }
    cell found = t->pattern == LANE
                     ? lane_cell(step, width, height, height % 2 && height > 1 && !wraps)
                     : snake_cell(step, width);
    tg_core core;
    place(t, 0, t->row_axes, found.column, &core);
    place(t, t->row_axes, TG_MESH_AXES, found.row, &core);
    return core;
}

// Stops once it is worse than `best`.
static tg_hops measure(const tg_topology *topology, const tour *t, tg_hops best) {
    int count = tg_core_volume(t->sides);
    tg_hops hops = {0};
    tg_core last = visit(topology, t, count - 1);
    for (int step = 0; step < count && tg_hops_compare(hops, best) < 0; step++) {
        tg_core core = visit(topology, t, step);
        tg_hops_add(&hops, tg_topology_hops(topology, &last, &core));
        last = core;
    }
    return hops;
}

typedef struct level {
    tour tour;
    tg_hops hops;
} level;

// Tries every order of the axes from `first` on. Those of one cell stay last.
static void try_axes(const tg_topology *topology, tour t, int first, int long_axes, level *best) {
    for (int i = first; i < long_axes; i++) {
        tour swapped = t;
        swapped.axes[first] = t.axes[i];
        swapped.axes[i] = t.axes[first];
        try_axes(topology, swapped, first + 1, long_axes, best);
    }
    for (t.pattern = 0; first == long_axes && t.pattern < PATTERN_COUNT; t.pattern++) {
        for (t.row_axes = 1; t.row_axes == 1 || (t.pattern == LANE && t.row_axes < long_axes);
             t.row_axes++) {
            tg_hops hops = measure(topology, &t, best->hops);
            *best = tg_hops_compare(hops, best->hops) < 0 ? (level){t, hops} : *best;
        }
    }
}

static level choose_tour(const tg_topology *topology, tg_core sides, tg_core strides) {
    level best = {{.sides = sides, .strides = strides}, .hops = {.worst = INT_MAX}};
    int long_axes = 0;
    for (int axis = 0, last = TG_MESH_AXES; axis < TG_MESH_AXES; axis++) {
        best.tour.axes[sides.at[axis] > 1 ? long_axes++ : --last] = axis;
    }
    try_axes(topology, best.tour, 0, long_axes, &best);
    return best;
}

// Boxes.

typedef struct plan {
    level levels[TG_MAX_MESH_RANK];
} plan;

// The best plan of a dimension and those before it depends only on the strides that are left.
typedef struct planner {
    tg_arena *arena;
    const tg_mesh *mesh;
    tg_map plans;
} planner;

static int64_t compare_plans(const plan *a, const plan *b, int dimension) {
    int64_t order = 0;
    for (; dimension >= 0 && order == 0; dimension--) {
        order = tg_hops_compare(a->levels[dimension].hops, b->levels[dimension].hops);
    }
    return order;
}

static const plan *plan_from(planner *p, int dimension, tg_core strides);

// Tries each way to spread `left` cells over the sides from `axis` on.
static void try_sides(planner *p, int dimension, tg_core strides, tg_core sides, int axis, int left,
                      plan *best) {
    const tg_topology *topology = p->mesh->topology;
    if (axis < TG_MESH_AXES) {
        int room = topology->sides.at[axis] / strides.at[axis];
        for (int side = 1; side <= room && side <= left; side++) {
            sides.at[axis] = side;
            if (room % side == 0 && left % side == 0 && (axis < TG_MESH_CORE || side == left)) {
                try_sides(p, dimension, strides, sides, axis + 1, left / side, best);
            }
        }
        return;
    }
    level own = choose_tour(topology, sides, strides);
    if (tg_hops_compare(own.hops, best->levels[dimension].hops) > 0) {
        return;
    }
    for (int i = 0; i < TG_MESH_AXES; i++) {
        strides.at[i] *= sides.at[i];
    }
    plan whole = dimension > 0 ? *plan_from(p, dimension - 1, strides) : (plan){0};
    whole.levels[dimension] = own;
    *best = compare_plans(&whole, best, dimension) < 0 ? whole : *best;
}

static const plan *plan_from(planner *p, int dimension, tg_core strides) {
    const int key[] = {dimension, strides.at[0], strides.at[1], strides.at[2], strides.at[3]};
    plan *best = tg_map_get(&p->plans, key, sizeof key);
    if (!best) {
        best = TG_NEW(p->arena, plan, 1);
        best->levels[dimension].hops.worst = INT_MAX;
        try_sides(p, dimension, strides, strides, 0, p->mesh->sizes[dimension], best);
        tg_map_put(p->arena, &p->plans, key, sizeof key, best);
    }
    return best;
}

void tg_tiling_order(tg_arena *arena, tg_mesh *mesh) {
    const plan *chosen =
        plan_from(&(planner){arena, .mesh = mesh}, mesh->rank - 1, (tg_core){{1, 1, 1, 1}});
    // Each dimension repeats the cells after it at the places of its own tour.
    int filled = 1;
    for (int dimension = mesh->rank - 1; dimension >= 0; dimension--) {
        for (int step = mesh->sizes[dimension] - 1; step >= 0; step--) {
            tg_core corner = visit(mesh->topology, &chosen->levels[dimension].tour, step);
            for (int i = 0; i < filled; i++) {
                for (int axis = 0; axis < TG_MESH_AXES; axis++) {
                    mesh->cores[step * filled + i].at[axis] =
                        mesh->cores[i].at[axis] + corner.at[axis];
                }
            }
        }
        filled *= mesh->sizes[dimension];
    }
}
