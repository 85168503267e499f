// Uses what is known of integers: decides comparisons, turns gathers into windows, takes accesses
// out of their views, and drops the tests of positions that are always in range.
#include "tile/passes/formula.h"
#include "tile/passes/list.h"
#include "tile/passes/ranges.h"
#include "tile/passes/rewrite.h"

// Sums of a few such positions do not overflow.
static const tg_interval modest = {-((tg_wide)1 << 56), (tg_wide)1 << 56};

// The form in i64 ops, in which emitters can see its structure. It is a scalar if it can be.
static tg_value *build_form(tg_rewriter *rewriter, const tg_affine *form, tg_shape shape) {
    tg_builder *b = rewriter->builder;
    tg_value *sum = tg_tile_index(b, (int64_t)form->constant);
    for (int i = form->count - 1; i >= 0; i--) {
        int variable = form->terms[i].variable;
        tg_value *x = variable < 0 ? tg_tile_iota(b, TG_I64, shape, tg_affine_flip(variable))
                                   : tg_tile_cast(b, rewriter->replacements[variable], TG_I64);
        sum = add(b, sum, multiply(b, x, tg_tile_index(b, form->terms[i].factor)));
    }
    return sum;
}

// Gives what broadcasts to the op's result, or NULL to keep the op.
static tg_value *simplify_value(tg_rewriter *rewriter, const tg_value *result) {
    const tg_ranges *ranges = rewriter->context;
    if (result->is_ref || !tg_dtype_is(result->dtype, TG_KIND_BITS)) {
        return NULL;
    }
    tg_interval bounds = tg_ranges_of_value(ranges, result->op, result);
    if (bounds.least == bounds.most) {
        return tg_tile_constant(rewriter->builder, result->dtype,
                                (tg_scalar){.integer = (int64_t)bounds.least});
    }
    const tg_affine *form = tg_ranges_form(ranges, result);
    bool widens = result->op->code == TG_OP_CAST && result->dtype == TG_I64;
    return widens && form && tg_affine_factor(form, result->id) == 0
               ? build_form(rewriter, form, result->shape)
               : NULL;
}

// An access of the new kernel, with the old kernel's ref and bounds.
typedef struct place {
    tg_access access;
    const tg_value *ref;
    tg_interval bounds[TG_MAX_RANK];
} place;

// Positions that do not move, or that move by one along one axis, need only a scalar index.
static void find_window(tg_rewriter *rewriter, const tg_affine *form, int axis, tg_access *access) {
    int along = TG_NO_AXIS;
    if (form && form->count > 0 && form->terms[0].variable < 0) {
        tg_affine step = {.count = 1, .terms = {form->terms[0]}};
        step.terms[0].factor = 1;
        along = tg_affine_flip(step.terms[0].variable);
        form = tg_affine_add(rewriter->builder->arena, form, &step, -1);
    }
    if (form && (form->count == 0 || form->terms[0].variable >= 0)) {
        access->indices[axis] = build_form(rewriter, form, TG_SCALAR);
        access->axes[axis] = (int8_t)along;
    }
}

static bool is_in_range(const tg_rewriter *rewriter, const place *at, int axis) {
    tg_wide extent = at->ref->shape.extents[axis];
    if (extent == TG_DYNAMIC) {
        const tg_value *dynamic = tg_ref_dynamic_extent(at->ref, axis);
        extent = tg_ranges_of_value(rewriter->context, rewriter->original, dynamic).least;
    }
    return at->bounds[axis].least >= 0 && at->bounds[axis].most < extent;
}

static tg_interval start_of(const tg_rewriter *rewriter, const tg_op *view, int axis) {
    return tg_ranges_of_value(rewriter->context, rewriter->original,
                              view->operands.items[1 + axis]);
}

// Whether the view would skip only what the ref beneath it skips too.
static bool can_leave_view(const tg_rewriter *rewriter, const place *at) {
    const tg_op *view = at->ref->op;
    if (view->code != TG_OP_VIEW_SLICE) {
        return false;
    }
    const tg_shape *whole = &view->operands.items[0]->shape;
    for (int axis = 0, kept = 0; axis < whole->rank; axis++) {
        if (tg_axis_is_in(view->attributes.axis_set, axis)) {
            continue;
        }
        tg_interval start = start_of(rewriter, view, axis);
        int64_t step = view->attributes.steps[axis];
        bool takes_all = start.most == 0 && step == 1 && whole->extents[axis] != TG_DYNAMIC &&
                         at->ref->shape.extents[kept] == whole->extents[axis];
        bool stays_inside =
            is_in_range(rewriter, at, kept) &&
            tg_interval_is_inside(tg_interval_add(start, at->bounds[kept], step), modest);
        if (start.least < 0 || !(takes_all || stays_inside)) {
            return false;
        }
        kept++;
    }
    return true;
}

static place leave_view(tg_rewriter *rewriter, const place *at, tg_shape shape) {
    tg_builder *b = rewriter->builder;
    const tg_op *view = at->ref->op;
    place outer = {.access = at->access, .ref = view->operands.items[0]};
    outer.access.ref = rewriter->replacements[outer.ref->id];
    outer.access.trusted = 0;
    for (int axis = 0, kept = 0; axis < outer.ref->shape.rank; axis++) {
        tg_value *index = rewriter->replacements[view->operands.items[1 + axis]->id];
        int8_t along = TG_NO_AXIS;
        outer.bounds[axis] = start_of(rewriter, view, axis);
        if (!tg_axis_is_in(view->attributes.axis_set, axis)) {
            int64_t step = view->attributes.steps[axis];
            tg_value *inner = at->access.indices[kept];
            along = at->access.axes[kept];
            if (step != 1 && along != TG_NO_AXIS) {
                inner = add(b, inner, tg_tile_iota(b, TG_I64, shape, along));
                along = TG_NO_AXIS;
            }
            index = add(b, index, multiply(b, inner, tg_tile_index(b, step)));
            outer.bounds[axis] = tg_interval_add(outer.bounds[axis], at->bounds[kept], step);
            outer.access.trusted |= (uint32_t)tg_axis_is_in(at->access.trusted, kept++) << axis;
        }
        outer.access.indices[axis] = index;
        outer.access.axes[axis] = along;
    }
    return outer;
}

// Whether the ref has all of the elements that its type says.
static bool is_never_clipped(const tg_value *ref) {
    while (ref->op->code == TG_OP_VIEW_AS) {
        ref = ref->op->operands.items[0];
    }
    return ref->op->code == TG_OP_BUFFER || ref->op->code == TG_OP_SCRATCH;
}

static void simplify_access(tg_rewriter *rewriter, const tg_op *op) {
    tg_builder *b = rewriter->builder;
    tg_shape shape = tg_op_accessed(op)->shape;
    place at = {.access = tg_op_access(op), .ref = rewriter->original->operands.items[0]};
    for (int axis = 0; axis < at.ref->shape.rank; axis++) {
        tg_positions positions = tg_ranges_of_access(rewriter->context, rewriter->original, axis);
        at.bounds[axis] = positions.bounds;
        if (at.access.indices[axis]->shape.rank > 0) {
            find_window(rewriter, positions.form, axis, &at.access);
        }
    }
    while (can_leave_view(rewriter, &at)) {
        at = leave_view(rewriter, &at, shape);
    }
    for (int axis = 0; axis < at.ref->shape.rank && is_never_clipped(at.ref); axis++) {
        at.access.trusted |= (uint32_t)is_in_range(rewriter, &at, axis) << axis;
    }

    if (op->code == TG_OP_STORE) {
        tg_tile_store(b, at.access);
    } else {
        tg_value *result = op->code == TG_OP_LOAD
                               ? tg_tile_load(b, at.access, shape)
                               : tg_tile_atomic(b, op->attributes.math, at.access);
        tg_rewrite_replace(rewriter, op, &result);
    }
}

static void simplify(tg_rewriter *rewriter, const tg_op *op) {
    if (tg_op_is_access(op)) {
        simplify_access(rewriter, op);
        return;
    }
    tg_value *value = NULL;
    if (tg_opcode_describe(op->code)->has_result) {
        const tg_value *result = op->results.items[0];
        value = simplify_value(rewriter, result);
        value = value ? tg_tile_broadcast(rewriter->builder, value, result->shape) : NULL;
    }
    tg_rewrite_replace_or_keep(rewriter, op, value);
}

tg_kernel *tg_tile_use_bounds(tg_arena *arena, const tg_kernel *kernel) {
    return tg_tile_rewrite(arena, kernel, simplify, tg_ranges_analyse(arena, kernel));
}
