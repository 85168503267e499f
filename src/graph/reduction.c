#include "graph/reduction.h"

#include "base/integer.h"
#include "graph/build.h"
#include "graph/rewrite.h"

enum {
    MAX_PARTS = 32,
    ENOUGH_PARTS = 8,
    MIN_SPLIT_TERMS = 256,        // For each result.
    MIN_SPLIT_ELEMENTS = 1 << 17, // In all.
    FEW_RESULTS = 256,
    // These are for groups.
    GROUPS_PER_UNIT = 4,
    GROUP_ELEMENTS = 1 << 14, // The fewest that are worth a group.
    GROUP_RESULTS = 32,       // That one takes, unless they are of rows.
    GUESSED_EXTENT = 32,
};

// The last kept axis if x's memory runs along it though reduced axes follow, else TG_NO_AXIS.
static int find_buried_axis(const tg_node *x, uint32_t axis_set) {
    int axis = TG_NO_AXIS;
    for (int i = 0; i < x->shape.rank; i++) {
        axis = tg_axis_is_in(axis_set, i) ? axis : i;
    }
    if (x->kind != TG_NODE_VIEW || axis == TG_NO_AXIS || axis == x->shape.rank - 1) {
        return TG_NO_AXIS;
    }
    const tg_view *view = x->attributes.view;
    return view->axes[axis] == x->operands[0]->shape.rank - 1 && tg_size_is(view->steps[axis], 1)
               ? axis
               : TG_NO_AXIS;
}

// How many equal parts an axis can be cut into. One of unknown extent is a part an element.
static tg_size count_parts(tg_graph *graph, tg_size extent) {
    int64_t known = 0;
    if (!tg_size_is_constant(extent, &known)) {
        return extent;
    }
    int64_t parts = MAX_PARTS;
    while (known % parts != 0) {
        parts--;
    }
    return tg_size_constant(graph->sizes, parts);
}

// x with a new first axis, over `parts` stretches of `axis`. The last one ends where the axis does,
// so unless the parts divide the axis, each reaches a little into the next.
static tg_node *cut(tg_graph *graph, tg_node *x, int axis, tg_size parts) {
    tg_size step = tg_size_div(x->shape.at[axis], parts);
    tg_size length = tg_size_add(step, tg_size_mod(x->shape.at[axis], parts));
    tg_extents shape = {x->shape.rank + 1, {parts}};
    tg_view view = {.axes = {(int8_t)axis}, .steps = {step}};
    for (int i = 0; i < x->shape.rank; i++) {
        shape.at[i + 1] = i == axis ? length : x->shape.at[i];
        view.axes[i + 1] = (int8_t)i;
        view.steps[i + 1] = tg_size_constant(graph->sizes, 1);
        view.starts[i] = tg_size_constant(graph->sizes, 0);
    }
    return tg_build_view(graph, x, &shape, &view);
}

// Puts `identity` where one of the stretches that `cut` made reaches into the next.
static tg_node *without_overlaps(tg_graph *graph, tg_node *stretches, int axis, tg_size step,
                                 tg_scalar identity) {
    int rank = stretches->shape.rank;
    tg_size parts = stretches->shape.at[0];
    tg_node *end = tg_build_size(graph, TG_I64, step);
    tg_node *last = tg_build_size(graph, TG_I64, tg_size_plus(parts, -1));
    tg_node *position = tg_build_iota(graph, rank, axis + 1, stretches->shape.at[axis + 1]);
    tg_node *is_own =
        tg_build_binary(graph, TG_OR, tg_build_binary(graph, TG_LT, position, end),
                        tg_build_binary(graph, TG_EQ, tg_build_iota(graph, rank, 0, parts), last));
    return tg_build_select(graph, is_own, stretches,
                           tg_build_scalar(graph, stretches->dtype, identity));
}

static tg_node *reduce_twice(tg_graph *graph, tg_math math, tg_node *parts, uint32_t axis_set) {
    return tg_build_reduce(graph, math, tg_build_reduce(graph, math, parts, axis_set << 1, false),
                           1, false);
}

// Threads share out a reduction's results. Where those are few and long, it is done in parts first.
// The parts depend on the shape alone, so that the result is the same on any number of threads.
static tg_node *share_among_threads(tg_graph *graph, tg_node *whole) {
    tg_node *x = whole->operands[0];
    uint32_t axis_set = whole->attributes.axis_set;
    tg_size results = tg_graph_elements(graph, whole, 0, whole->shape.rank);
    tg_size elements = tg_graph_elements(graph, x, 0, x->shape.rank);
    tg_size terms = tg_size_div(elements, results);
    bool is_large =
        !tg_size_is_constant(terms, NULL) || tg_size_estimate(elements) >= MIN_SPLIT_ELEMENTS;
    if (!is_large || tg_size_estimate(results) > (tg_graph_reduces_rows(whole) ? 1 : FEW_RESULTS) ||
        tg_size_estimate(terms) < MIN_SPLIT_TERMS) {
        return whole;
    }

    int best = TG_NO_AXIS;
    int64_t most = 1;
    for (int axis = 0; axis < x->shape.rank && most < ENOUGH_PARTS; axis++) {
        int64_t parts = ENOUGH_PARTS;
        (void)tg_size_is_constant(count_parts(graph, x->shape.at[axis]), &parts);
        if (tg_axis_is_in(axis_set, axis) && parts > most) {
            best = axis;
            most = parts;
        }
    }
    if (best == TG_NO_AXIS) {
        return whole;
    }
    tg_node *parts = cut(graph, x, best, count_parts(graph, x->shape.at[best]));
    return reduce_twice(graph, whole->attributes.math, parts, axis_set);
}

static int64_t guess(tg_size extent) {
    return tg_size_estimate(extent) * (tg_size_is_constant(extent, NULL) ? 1 : GUESSED_EXTENT);
}

static int longest_axis(const tg_node *x, uint32_t axis_set) {
    int best = TG_NO_AXIS;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (tg_axis_is_in(axis_set, axis) &&
            (best == TG_NO_AXIS || guess(x->shape.at[axis]) > guess(x->shape.at[best]))) {
            best = axis;
        }
    }
    return best;
}

// The same for a device, which wants hundreds of parts, whatever divides the extents.
static tg_node *share_among_groups(tg_graph *graph, const tg_target *target, tg_node *whole) {
    tg_node *x = whole->operands[0];
    tg_math math = whole->attributes.math;
    int64_t results = 0;
    if (!tg_size_is_constant(tg_graph_elements(graph, whole, 0, whole->shape.rank), &results) ||
        results == 0) {
        return whole;
    }
    int64_t groups = tg_graph_reduces_rows(whole) ? results : tg_ceil_div(results, GROUP_RESULTS);
    if (groups >= target->group.compute_units) {
        return whole;
    }

    int axis = longest_axis(x, whole->attributes.axis_set);
    tg_size extent = x->shape.at[axis];
    tg_size worthwhile = tg_size_div(tg_graph_elements(graph, x, 0, x->shape.rank),
                                     tg_size_constant(graph->sizes, groups * GROUP_ELEMENTS));
    tg_size wanted = tg_size_constant(graph->sizes, (int64_t)GROUPS_PER_UNIT *
                                                        target->group.compute_units / groups);
    tg_size one = tg_size_constant(graph->sizes, 1);
    // By way of the length, so that what is left over is less than one part.
    tg_size length = tg_size_ceil_div(extent, tg_size_max(tg_size_min(worthwhile, wanted), one));
    tg_size parts = tg_size_max(tg_size_div(extent, tg_size_max(length, one)), one);
    if (tg_size_is(parts, 1)) {
        return whole;
    }
    tg_node *stretches = cut(graph, x, axis, parts);
    if (!tg_size_is(tg_size_mod(extent, parts), 0)) {
        stretches = without_overlaps(graph, stretches, axis, tg_size_div(extent, parts),
                                     tg_math_identity(math, x->dtype));
    }
    return reduce_twice(graph, math, stretches, whole->attributes.axis_set);
}

static tg_node *reduce_in_parts(tg_graph *graph, const tg_target *target, tg_math math, tg_node *x,
                                uint32_t axis_set) {
    tg_node *whole = tg_build_reduce(graph, math, x, axis_set, false);
    if (whole->kind != TG_NODE_REDUCE || whole->operands[0] != x || x->shape.rank == TG_MAX_RANK) {
        return whole;
    }
    return tg_target_has_groups(target) ? share_among_groups(graph, target, whole)
                                        : share_among_threads(graph, whole);
}

// Reduces x, or its product with `factor` if that is not NULL.
static tg_node *reduce(tg_graph *graph, const tg_target *target, tg_math math, tg_node *x,
                       tg_node *factor, uint32_t axis_set) {
    int buried = find_buried_axis(x, axis_set);
    int last = x->shape.rank - 1;
    if (buried != TG_NO_AXIS) {
        x = tg_build_move_axis(graph, x, buried, last);
        factor = factor ? tg_build_move_axis(graph, factor, buried, last) : NULL;
        axis_set = (axis_set | 1U << buried) & ~(1U << last);
    }
    return reduce_in_parts(graph, target, math,
                           factor ? tg_build_binary(graph, TG_MUL, x, factor) : x, axis_set);
}

tg_node *tg_reduction_lower(tg_graph *graph, const tg_target *target, const tg_node *node) {
    return reduce(graph, target, node->attributes.math, node->operands[0], NULL,
                  node->attributes.axis_set);
}

tg_node *tg_reduction_from_dot(tg_graph *graph, const tg_target *target, const tg_node *dot) {
    tg_node *a = dot->operands[0];
    int batch_rank = dot->attributes.batch_rank;
    int depth_rank = dot->attributes.depth_rank;
    int first_depth = a->shape.rank - depth_rank;
    int order[TG_MAX_RANK];
    for (int i = 0; i < a->shape.rank; i++) {
        order[i] = i < batch_rank ? i : i < first_depth ? TG_NO_AXIS : batch_rank + i - first_depth;
    }
    tg_node *sums = reduce(graph, target, TG_ADD, a,
                           tg_build_rearrange(graph, dot->operands[1], a->shape.rank, order),
                           tg_axis_range(first_depth, depth_rank));
    for (int i = 0; i < dot->shape.rank; i++) {
        order[i] = i < first_depth ? i : TG_NO_AXIS;
    }
    return tg_build_rearrange(graph, sums, dot->shape.rank, order);
}
