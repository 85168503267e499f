// Proves that the steps along an ordered grid axis do not depend on each other.
//
// They can meet in two places. In a buffer that is written, each step must keep to a stripe of its
// own. In scratch, no step may read what an earlier one left.
#include "tile/passes/list.h"
#include "tile/passes/ranges.h"

typedef struct prover {
    tg_arena *arena;
    const tg_kernel *kernel;
    const tg_ranges *ranges;
    tg_op_list ops;
    const tg_value **ids; // By grid axis. NULL if the kernel does not ask for it.
    bool *is_ordered;     // Likewise, after the proofs so far.
} prover;

// Buffers.

// Along one axis of a buffer, the positions are `width` times the program id, plus `offsets`.
typedef struct stripe {
    int64_t width; // 0 if that cannot be said.
    tg_interval offsets;
} stripe;

// An access through a view may touch any of the slice that was first taken of the buffer.
static const tg_affine *positions_in_root(const prover *p, const tg_op *op, int axis) {
    const tg_op *view = op->operands.items[0]->op;
    if (view->code == TG_OP_BUFFER) {
        return tg_op_is_access(op) ? tg_ranges_of_access(p->ranges, op, axis).form : NULL;
    }
    for (; view->code != TG_OP_VIEW_STRIDED; view = view->operands.items[0]->op) {
        if (view->operands.items[0]->op->code == TG_OP_BUFFER) {
            break;
        }
    }
    if (view->code != TG_OP_VIEW_SLICE) {
        return NULL;
    }
    uint32_t dropped = view->attributes.axis_set;
    int kept = axis - __builtin_popcount(dropped & tg_axis_range(0, axis));
    int64_t extent = tg_axis_is_in(dropped, axis) ? 1 : view->results.items[0]->shape.extents[kept];
    return extent == TG_DYNAMIC
               ? NULL
               : tg_affine_add(p->arena, tg_ranges_form(p->ranges, view->operands.items[1 + axis]),
                               tg_affine_coordinate(p->arena, 0, extent),
                               view->attributes.steps[axis]);
}

static stripe stripe_of(const prover *p, const tg_op *op, int axis, const tg_value *id) {
    const tg_affine *positions = positions_in_root(p, op, axis);
    int64_t width = positions ? tg_affine_factor(positions, id->id) : 0;
    const tg_affine *offsets =
        tg_affine_add(p->arena, positions, tg_affine_scalar(p->arena, id->id), -width);
    return offsets ? (stripe){width, tg_ranges_of_form(p->ranges, op, offsets)} : (stripe){0};
}

static bool touches_memory(const tg_op *op) {
    return op->code == TG_OP_LOAD || tg_op_written_ref(op);
}

static bool is_striped(const prover *p, const tg_value *buffer, int axis, const tg_value *id) {
    stripe all = {0};
    TG_FOR_EACH (item, &p->ops) {
        const tg_op *op = *item;
        if (!touches_memory(op) || !tg_ref_may_alias(p->kernel, buffer, op->operands.items[0])) {
            continue;
        }
        if (tg_ref_root(op->operands.items[0]) != buffer->op) {
            return false;
        }
        stripe own = stripe_of(p, op, axis, id);
        if (own.width == 0 || (all.width != 0 && own.width != all.width)) {
            return false;
        }
        all = (stripe){own.width,
                       all.width ? tg_interval_hull(all.offsets, own.offsets) : own.offsets};
    }
    return all.offsets.most - all.offsets.least < (all.width < 0 ? -all.width : all.width);
}

static bool keeps_steps_apart(const prover *p, const tg_value *buffer, const tg_value *id) {
    // An extent that a step computes could give each step another layout.
    TG_FOR_EACH (extent, &buffer->op->operands) {
        if ((*extent)->op->code != TG_OP_ARGUMENT && !tg_value_is_constant(*extent, NULL)) {
            return false;
        }
    }
    for (int axis = 0; id && axis < buffer->shape.rank; axis++) {
        if (is_striped(p, buffer, axis, id)) {
            return true;
        }
    }
    return false;
}

// Scratch.

typedef struct scratch_walk {
    const tg_value *scratch;
    int first_zero; // The ordered axes from this one on are taken to be at their first step.
    bool reads_old;
} scratch_walk;

static bool is_surely(const prover *p, const scratch_walk *walk, const tg_op *branch, bool truth) {
    TG_FOR_EACH (item, tg_ranges_implied(p->ranges, branch->operands.items[0], !truth)) {
        const tg_affine *form = *item;
        for (int axis = walk->first_zero; form && axis < p->kernel->grid.count; axis++) {
            if (p->is_ordered[axis] && p->ids[axis]) {
                int id = p->ids[axis]->id;
                form = tg_affine_add(p->arena, form, tg_affine_scalar(p->arena, id),
                                     -tg_affine_factor(form, id));
            }
        }
        if (form && tg_ranges_of_form(p->ranges, branch, form).most < 0) {
            return true;
        }
    }
    return false;
}

static bool fills(const tg_op *op, const tg_value *scratch) {
    if (op->code != TG_OP_STORE) {
        return false;
    }
    tg_access access = tg_op_access(op);
    return access.ref == scratch && !access.mask && tg_op_is_window(op) &&
           access.trusted == tg_axis_range(0, scratch->shape.rank) &&
           tg_shape_elements(&access.value->shape) == tg_shape_elements(&scratch->shape);
}

// Gives whether the region surely fills the scratch.
static bool walk_region(const prover *p, scratch_walk *walk, const tg_region *region) {
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        if (fills(op, walk->scratch)) {
            return true;
        }
        walk->reads_old |= touches_memory(op) && op->code != TG_OP_STORE &&
                           tg_ref_root(op->operands.items[0]) == walk->scratch->op;
        bool is_filled = op->code == TG_OP_IF;
        for (int i = 0; i < op->region_count; i++) {
            if (op->code != TG_OP_IF || !is_surely(p, walk, op, i == 1)) {
                is_filled &= walk_region(p, walk, &op->regions[i]);
            }
        }
        if (is_filled) {
            return true;
        }
    }
    return false;
}

static bool is_outermost(const prover *p, int axis) {
    for (int outer = 0; outer < axis; outer++) {
        if (p->is_ordered[outer]) {
            return false;
        }
    }
    return true;
}

// Either each step fills the scratch before reading it, or the first of the inner steps does.
static bool starts_afresh(const prover *p, const tg_value *scratch, int axis) {
    scratch_walk any = {.scratch = scratch, .first_zero = p->kernel->grid.count};
    walk_region(p, &any, &p->kernel->body);
    scratch_walk first = {.scratch = scratch, .first_zero = axis + 1};
    return !any.reads_old ||
           (is_outermost(p, axis) && walk_region(p, &first, &p->kernel->body) && !first.reads_old);
}

// The grid.

static bool is_independent(const prover *p, int axis) {
    TG_FOR_EACH (op, &p->kernel->body.ops) {
        if ((*op)->code == TG_OP_SCRATCH && !starts_afresh(p, (*op)->results.items[0], axis)) {
            return false;
        }
    }
    bool *is_proved = TG_NEW(p->arena, bool, p->kernel->buffers.count);
    TG_FOR_EACH (op, &p->ops) {
        if ((*op)->code == TG_OP_PRINT) {
            return false;
        }
        const tg_value *written = tg_op_written_ref(*op);
        const tg_op *root = written ? tg_ref_root(written) : NULL;
        if (root && root->code == TG_OP_BUFFER && !is_proved[root->attributes.number]) {
            if (!keeps_steps_apart(p, root->results.items[0], p->ids[axis])) {
                return false;
            }
            is_proved[root->attributes.number] = true;
        }
    }
    return true;
}

tg_kernel *tg_tile_find_parallel(tg_arena *arena, const tg_kernel *kernel) {
    int count = kernel->grid.count;
    prover p = {.arena = arena,
                .kernel = kernel,
                .ids = TG_NEW(arena, const tg_value *, count),
                .is_ordered = TG_NEW(arena, bool, count)};
    tg_region_flatten(arena, &kernel->body, &p.ops);
    TG_FOR_EACH (op, &kernel->body.ops) {
        if ((*op)->code == TG_OP_PROGRAM_ID) {
            p.ids[(*op)->attributes.number] = (*op)->results.items[0];
        }
    }
    for (int axis = 0; axis < count; axis++) {
        const tg_grid_axis *stated = &kernel->grid.items[axis];
        p.is_ordered[axis] = stated->is_ordered && stated->extent != 1;
    }

    tg_kernel *result = tg_arena_copy(arena, kernel, 1, sizeof *kernel);
    result->grid.items = tg_arena_copy(arena, kernel->grid.items, count, sizeof(tg_grid_axis));
    result->grid.capacity = count;
    for (int axis = 0; axis < count; axis++) {
        if (p.is_ordered[axis]) {
            p.ranges = p.ranges ? p.ranges : tg_ranges_analyse(arena, kernel);
            result->grid.items[axis].is_ordered = p.is_ordered[axis] = !is_independent(&p, axis);
        }
    }
    return result;
}
