// Sums a gradient over the axes that a broadcast repeated, which may depend on unknown extents.
//
// The list of those axes is an ordinary node, right for any use. A reduction does not read it, but
// looks up under which condition each axis is listed. Mostly the extents show that the condition
// does not matter, because to reduce an axis of extent 1 changes nothing.
#include "graph/build/node.h"

typedef struct listing {
    tg_size is_listed;
    tg_size one_if_listed; // Extents that are 1 in each of the two cases.
    tg_size one_if_not;
} listing;

typedef struct axis_list {
    int rank;
    listing axes[TG_MAX_RANK];
} axis_list;

// On `axis` of a shape that has been brought to `rank` axes.
static tg_size padded_extent(tg_graph *graph, const tg_extents *shape, int rank, int axis) {
    int added = rank - shape->rank;
    return axis < added ? tg_size_constant(graph->sizes, 1)
                        : tg_build_resolve(graph, shape->at[axis - added]);
}

static axis_list find_listings(tg_graph *graph, const tg_extents *shape, const tg_extents *other) {
    tg_size one = tg_size_constant(graph->sizes, 1);
    axis_list list = {.rank = shape->rank > other->rank ? shape->rank : other->rank};
    tg_size are_equal = tg_size_constant(graph->sizes, shape->rank == other->rank);
    for (int i = 0; i < list.rank; i++) {
        tg_size a = padded_extent(graph, shape, list.rank, i);
        tg_size b = padded_extent(graph, other, list.rank, i);
        tg_size repeats = tg_size_max(tg_size_equal(a, one), tg_size_equal(b, one));
        TG_REQUIRE(graph, tg_size_max(repeats, tg_size_equal(a, b)),
                   "incompatible shapes: axes of size {} and {} do not broadcast", a, b);
        are_equal = tg_size_min(are_equal, tg_size_equal(a, b));
        list.axes[i] = (listing){tg_size_equal(a, one), a, tg_size_is(a, 1) ? b : one};
    }
    for (int i = 0; i < list.rank; i++) {
        list.axes[i].is_listed = tg_size_min(list.axes[i].is_listed, tg_size_sub(one, are_equal));
    }
    return list;
}

tg_node *tg_build_broadcast_axes(tg_graph *graph, tg_dtype dtype, const tg_extents *shape,
                                 const tg_extents *other) {
    axis_list list = find_listings(graph, shape, other);
    tg_size counts[TG_MAX_RANK]; // Of the listed axes, up to and with each.
    tg_size length = tg_size_constant(graph->sizes, 0);
    for (int i = 0; i < list.rank; i++) {
        counts[i] = length = tg_size_add(length, list.axes[i].is_listed);
    }

    // Entry p is the number of axes that go by before more than p are listed.
    tg_node *positions = tg_build_iota(graph, 1, 0, length);
    tg_node *axes = tg_build_zeros(graph, dtype, &positions->shape);
    for (int i = 0; i < list.rank; i++) {
        tg_node *count = tg_build_size(graph, TG_I64, counts[i]);
        tg_node *goes_by = tg_build_binary(graph, TG_LE, count, positions);
        axes = tg_build_binary(graph, TG_ADD, tg_build_cast(graph, goes_by, dtype), axes);
    }
    if (!tg_size_is_constant(length, NULL)) {
        tg_map_put(graph->arena, &graph->broadcast_axes, &axes->id, sizeof axes->id,
                   tg_arena_copy(graph->arena, &list, 1, sizeof list));
    }
    return axes;
}

static const axis_list *list_of(const tg_graph *graph, const tg_node *axes) {
    return tg_map_get(&graph->broadcast_axes, &axes->id, sizeof axes->id);
}

static const axis_list *find_shifted_list(const tg_graph *graph, const tg_node *axes,
                                          tg_scalar *out_shift) {
    const axis_list *list = list_of(graph, axes);
    bool is_sum = axes->kind == TG_NODE_MATH && axes->attributes.math == TG_ADD;
    for (int i = 0; is_sum && !list && i < 2; i++) {
        if (tg_build_is_splat(axes->operands[i], out_shift)) {
            list = list_of(graph, axes->operands[1 - i]);
        }
    }
    return list;
}

// Splits the axis into the terms and the results. One of the two has extent 1.
static tg_node *reduce_if(tg_graph *graph, tg_math math, tg_node *x, int axis, tg_size condition) {
    tg_size one = tg_size_constant(graph->sizes, 1);
    tg_extents from = tg_build_shape(graph, x);
    tg_extents shape = {0};
    tg_view view = tg_build_begin_view(graph, x);
    tg_build_append_view_axis(graph, &shape, &view, tg_size_select(condition, from.at[axis], one),
                              axis, one);
    from.at[axis] = tg_size_select(condition, one, from.at[axis]);
    for (int i = 0; i < from.rank; i++) {
        tg_build_append_view_axis(graph, &shape, &view, from.at[i], i, one);
    }
    graph->has_unknown_broadcast = true;
    return tg_build_reduce(graph, math, tg_build_view(graph, x, &shape, &view), 1, false);
}

tg_node *tg_build_unbroadcast(tg_graph *graph, tg_math math, tg_node *x, const tg_node *axes,
                              bool keeps_axes) {
    tg_scalar shift = {0};
    const axis_list *list = find_shifted_list(graph, axes, &shift);
    if (!list || shift.integer < 0 || shift.integer > x->shape.rank - list->rank) {
        return NULL;
    }
    uint32_t certain = 0;
    tg_size conditions[TG_MAX_RANK] = {0};
    for (int i = 0; i < list->rank; i++) {
        const listing *entry = &list->axes[i];
        int axis = (int)shift.integer + i;
        tg_size extent = tg_build_resolve(graph, x->shape.at[axis]);
        if (tg_size_is(entry->is_listed, 1) || tg_size_is(extent, 1) ||
            extent == tg_build_resolve(graph, entry->one_if_not)) {
            certain |= 1U << axis;
        } else if (!tg_size_is(entry->is_listed, 0) &&
                   extent != tg_build_resolve(graph, entry->one_if_listed)) {
            conditions[axis] = entry->is_listed;
        }
    }
    x = tg_build_reduce(graph, math, x, certain, true);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        x = conditions[axis] ? reduce_if(graph, math, x, axis, conditions[axis]) : x;
    }
    return keeps_axes ? x
                      : tg_graph_intern(graph, &(tg_node){.kind = TG_NODE_RESHAPE,
                                                          .dtype = x->dtype,
                                                          .shape = x->shape,
                                                          .operand_count = 1,
                                                          .operands = &x,
                                                          .attributes.number = 1});
}

bool tg_build_lacks_rank(const tg_node *x) {
    return x->kind == TG_NODE_RESHAPE && x->attributes.number == 1;
}
