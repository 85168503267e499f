// Families of axes, by union and find over every axis of every tile.
#include "tile/passes/axes.h"

#include "base/map.h"
#include "tile/types.h"

struct tg_axis_node {
    int parent;
    int64_t units; // Of the family, at its root. 0 until one of its extents is counted.
};

int tg_axes_family(const tg_axis_families *families, const tg_value *tile, int axis) {
    struct tg_axis_node *nodes = families->nodes;
    int node = tile->id * TG_MAX_RANK + axis;
    while (nodes[node].parent != node) {
        nodes[node].parent = nodes[nodes[node].parent].parent;
        node = nodes[node].parent;
    }
    return node;
}

int tg_axes_find(const tg_axis_families *families, int family, const tg_value *value) {
    for (int axis = 0; axis < value->shape.rank; axis++) {
        if (tg_axes_family(families, value, axis) == family) {
            return axis;
        }
    }
    return TG_NO_AXIS;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

static void limit_units(tg_axis_families *f, int family, int64_t units) {
    f->nodes[family].units = common_divisor(f->nodes[family].units, units);
}

static void bind(tg_axis_families *f, const tg_value *tile, int axis) {
    limit_units(f, tg_axes_family(f, tile, axis), 1);
}

static void bind_all(tg_axis_families *f, const tg_value *tile) {
    for (int axis = 0; axis < tile->shape.rank; axis++) {
        bind(f, tile, axis);
    }
}

static void join(tg_axis_families *f, const tg_value *a, int a_axis, const tg_value *b,
                 int b_axis) {
    int first = tg_axes_family(f, a, a_axis);
    int second = tg_axes_family(f, b, b_axis);
    f->nodes[second].parent = first;
    limit_units(f, first, f->nodes[second].units);
}

// Each of `values` that is not a scalar has the shape of `tile`.
static void join_all(tg_axis_families *f, const tg_value *tile, tg_value *const *values,
                     int count) {
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < values[i]->shape.rank; axis++) {
            join(f, tile, axis, values[i], axis);
        }
    }
}

// Axes after equally many elements cut the row-major order at the same places.
static void relate_reshape(tg_axis_families *f, const tg_value *a, const tg_value *b) {
    const tg_value *tiles[2] = {a, b};
    int axes[2] = {0, 0};
    int64_t before[2] = {1, 1};
    while (axes[0] < a->shape.rank || axes[1] < b->shape.rank) {
        int64_t extents[2];
        for (int i = 0; i < 2; i++) {
            extents[i] = axes[i] < tiles[i]->shape.rank ? tiles[i]->shape.extents[axes[i]] : 0;
        }
        if (before[0] == before[1] && extents[0] > 1 && extents[1] > 1) {
            join(f, a, axes[0]++, b, axes[1]++);
            before[0] *= extents[0];
            before[1] *= extents[1];
        } else {
            int behind = before[0] == before[1] ? extents[0] != 1 : before[1] < before[0];
            bind(f, tiles[behind], axes[behind]++);
            before[behind] *= extents[behind];
        }
    }
}

// For ops that keep the rank: an axis that the op leaves whole joins the result's.
static void relate_whole_axes(tg_axis_families *f, const tg_op *op, const tg_value *x) {
    const tg_value *result = op->results.items[0];
    for (int axis = 0; axis < x->shape.rank; axis++) {
        bool is_in_order = op->code != TG_OP_SLICE || op->attributes.steps[axis] == 1;
        if (x->shape.extents[axis] == result->shape.extents[axis] && is_in_order) {
            join(f, result, axis, x, axis);
        } else if (op->code != TG_OP_BROADCAST) {
            bind(f, x, axis);
            bind(f, result, axis);
        }
    }
}

static void relate_reduce(tg_axis_families *f, const tg_op *op) {
    const tg_value *x = op->operands.items[0];
    for (int axis = 0, kept = 0; axis < x->shape.rank; axis++) {
        if (tg_axis_is_in(op->attributes.axis_set, axis)) {
            bind(f, x, axis);
        } else {
            join(f, op->results.items[0], kept++, x, axis);
        }
    }
}

static void relate_dot(tg_axis_families *f, const tg_value *result, tg_value *const *operands) {
    int rows = result->shape.rank - 2;
    int columns = rows + 1;
    join_all(f, result, operands + 2, 1);
    for (int axis = 0; axis < rows; axis++) {
        join(f, result, axis, operands[0], axis);
        join(f, result, axis, operands[1], axis);
    }
    join(f, result, rows, operands[0], rows);
    join(f, result, columns, operands[1], columns);
    bind(f, operands[0], columns);
    bind(f, operands[1], rows);
}

// The results match the last values of each list, where it has any tiles.
static void relate_carried(tg_axis_families *f, const tg_op *op, const tg_values *values) {
    int count = op->results.count;
    for (int i = 0; i < count && values->count >= count; i++) {
        join_all(f, op->results.items[i], &values->items[values->count - count + i], 1);
    }
}

static void relate_control(tg_axis_families *f, const tg_op *op) {
    relate_carried(f, op, &op->operands);
    for (int i = 0; i < op->region_count; i++) {
        relate_carried(f, op, &op->regions[i].parameters);
        relate_carried(f, op, &op->regions[i].yields);
    }
}

static void relate(tg_axis_families *f, const tg_op *op) {
    tg_value *const *operands = op->operands.items;
    tg_value *const *results = op->results.items;
    switch (op->code) {
    case TG_OP_MATH:
    case TG_OP_CAST:
    case TG_OP_BITCAST:
        join_all(f, results[0], operands, op->operands.count);
        break;
    case TG_OP_ATOMIC:
        join_all(f, results[0], operands + 1, op->operands.count - 1);
        bind_all(f, results[0]);
        break;
    case TG_OP_LOAD:
    case TG_OP_STORE:
        join_all(f, tg_op_accessed(op), operands + 1, op->operands.count - 1);
        break;
    case TG_OP_RESHAPE:
        relate_reshape(f, operands[0], results[0]);
        break;
    case TG_OP_TRANSPOSE:
        for (int axis = 0; axis < results[0]->shape.rank; axis++) {
            join(f, results[0], axis, operands[0], op->attributes.axes[axis]);
        }
        break;
    case TG_OP_BROADCAST:
    case TG_OP_SLICE:
    case TG_OP_CONCATENATE:
        for (int i = 0; i < op->operands.count; i++) {
            relate_whole_axes(f, op, operands[i]);
        }
        break;
    case TG_OP_REDUCE:
        relate_reduce(f, op);
        break;
    case TG_OP_DOT:
        relate_dot(f, results[0], operands);
        break;
    case TG_OP_CHECK:
        // Which element fails first must not depend on the threads.
        join_all(f, operands[0], operands, op->operands.count);
        bind_all(f, operands[0]);
        break;
    default:
        if (op->region_count > 0) {
            relate_control(f, op);
        }
    }
}

// Windows that cover the same positions of what the kernel stores must be cut alike. `firsts` has
// the first store of each such run of positions.
static void relate_windows(tg_axis_families *f, tg_map *firsts, const tg_op *op) {
    tg_access access = tg_op_access(op);
    const tg_value *tile = tg_op_accessed(op);
    for (int axis = 0; axis < access.ref->shape.rank; axis++) {
        if (access.axes[axis] == TG_NO_AXIS) {
            continue;
        }
        int64_t key[] = {access.ref->id, axis, access.indices[axis]->id,
                         tile->shape.extents[access.axes[axis]]};
        const tg_op *first = tg_map_get(firsts, key, sizeof key);
        if (first) {
            join(f, tg_op_accessed(first), first->attributes.axes[axis], tile, access.axes[axis]);
        } else if (op->code == TG_OP_STORE) {
            tg_map_put(f->arena, firsts, key, sizeof key, (void *)op);
        }
    }
}

// A family that is twice in one tile would have its pieces meet off the diagonal.
static void count_extents(tg_axis_families *f, const tg_value *tile) {
    for (int axis = 0; axis < tile->shape.rank; axis++) {
        int family = tg_axes_family(f, tile, axis);
        limit_units(f, family,
                    tg_axes_find(f, family, tile) == axis ? tile->shape.extents[axis] : 1);
    }
}

static bool is_steady(const tg_axis_families *f, const tg_op *op) {
    if (op->code == TG_OP_PROGRAM_ID) {
        return !f->kernel->grid.items[op->attributes.number].is_ordered;
    }
    bool steady =
        op->region_count == 0 && tg_opcode_describe(op->code)->effect <= TG_EFFECT_ALLOCATE;
    TG_FOR_EACH (operand, &op->operands) {
        steady &= f->is_steady[(*operand)->id];
    }
    return steady;
}

tg_axis_families tg_axes_analyse(tg_arena *arena, const tg_kernel *kernel) {
    int64_t count = (int64_t)kernel->value_count * TG_MAX_RANK;
    tg_axis_families f = {
        .arena = arena,
        .kernel = kernel,
        .nodes = TG_NEW(arena, struct tg_axis_node, count),
        .is_steady = TG_NEW(arena, bool, kernel->value_count),
    };
    for (int node = 0; node < count; node++) {
        f.nodes[node].parent = node;
    }
    tg_region_flatten(arena, &kernel->body, &f.ops);
    tg_map firsts = {0};
    TG_FOR_EACH (op, &f.ops) {
        relate(&f, *op);
        if ((*op)->code == TG_OP_STORE) {
            relate_windows(&f, &firsts, *op);
        }
    }
    TG_FOR_EACH (op, &f.ops) {
        if ((*op)->code == TG_OP_LOAD) {
            relate_windows(&f, &firsts, *op);
        }
    }
    TG_FOR_EACH (op, &f.ops) {
        TG_FOR_EACH (result, &(*op)->results) {
            f.is_steady[(*result)->id] = is_steady(&f, *op);
            if (!(*result)->is_ref) {
                count_extents(&f, *result);
            }
        }
    }
    return f;
}

// Whether different positions along `axis` of `ref` are different memory, across all the times that
// the ref is made.
static bool separates(const tg_axis_families *f, const tg_value *ref, int axis) {
    const tg_op *op = ref->op;
    if (op->code != TG_OP_VIEW_SLICE) {
        return op->code != TG_OP_VIEW_STRIDED && f->is_steady[ref->id];
    }
    int source = -1;
    for (int kept = -1; kept < axis;) {
        kept += !tg_axis_is_in(op->attributes.axis_set, ++source);
    }
    return f->is_steady[op->operands.items[1 + source]->id] &&
           separates(f, op->operands.items[0], source);
}

// How an access shares its ref out among the pieces. Accesses with equal shares keep every piece to
// memory of its own. `ref` is NULL if that cannot be said of this access.
typedef struct share {
    const tg_value *ref;
    int axis;
    const tg_value *start;
    int64_t extent;
} share;

static share share_of(const tg_axis_families *f, int family, const tg_op *op) {
    tg_access access = tg_op_access(op);
    const tg_value *tile = tg_op_accessed(op);
    int cut = tg_axes_find(f, family, tile);
    for (int axis = 0; cut != TG_NO_AXIS && axis < access.ref->shape.rank; axis++) {
        const tg_value *start = access.indices[axis];
        if (access.axes[axis] == cut && start->shape.rank == 0 && f->is_steady[start->id] &&
            separates(f, access.ref, axis)) {
            return (share){access.ref, axis, start, tile->shape.extents[cut]};
        }
    }
    return (share){0};
}

static bool is_same_share(const share *a, const share *b) {
    return a->ref == b->ref && a->axis == b->axis && a->start == b->start && a->extent == b->extent;
}

// Equal for refs that may overlap.
static int64_t memory_of(const tg_axis_families *f, const tg_value *ref) {
    const tg_op *root = tg_ref_root(ref);
    return root->code == TG_OP_SCRATCH
               ? INT64_MIN + root->results.items[0]->id
               : f->kernel->buffers.items[root->attributes.number].alias_group;
}

// Each piece has scratch of its own, so there all may also repeat a write that lacks the family.
static bool is_repeated(const tg_axis_families *f, int family, const tg_op *write) {
    return tg_ref_root(write->operands.items[0])->code == TG_OP_SCRATCH &&
           (write->code != TG_OP_STORE ||
            tg_axes_find(f, family, tg_op_accessed(write)) == TG_NO_AXIS);
}

static bool memory_permits(const tg_axis_families *f, int family) {
    tg_map written = {0}; // The share of a store, by its memory.
    TG_FOR_EACH (item, &f->ops) {
        const tg_op *op = *item;
        if (op->code == TG_OP_PRINT) {
            return false;
        }
        if (tg_op_written_ref(op) && !is_repeated(f, family, op)) {
            share stored = op->code == TG_OP_STORE ? share_of(f, family, op) : (share){0};
            if (!stored.ref) {
                return false;
            }
            int64_t key = memory_of(f, stored.ref);
            tg_map_put(f->arena, &written, &key, sizeof key,
                       tg_arena_copy(f->arena, &stored, 1, sizeof stored));
        }
    }
    TG_FOR_EACH (item, &f->ops) {
        const tg_op *op = *item;
        if (op->code == TG_OP_LOAD || tg_op_written_ref(op)) {
            int64_t key = memory_of(f, op->operands.items[0]);
            const share *stored = tg_map_get(&written, &key, sizeof key);
            share own = tg_op_is_access(op) ? share_of(f, family, op) : (share){0};
            if (stored && !is_same_share(stored, &own)) {
                return false;
            }
        }
    }
    return true;
}

int64_t tg_axes_units(const tg_axis_families *families, int family) {
    int64_t *units = &families->nodes[family].units;
    if (*units > 1 && !memory_permits(families, family)) {
        *units = 1;
    }
    return *units;
}
