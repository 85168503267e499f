// Views: composing them, proving what they cover, and the common ones by name.
#include "graph/build/node.h"

tg_view tg_build_begin_view(tg_graph *graph, const tg_node *x) {
    tg_view view = {0};
    for (int j = 0; j < x->shape.rank; j++) {
        view.starts[j] = tg_size_constant(graph->sizes, 0);
    }
    return view;
}

void tg_build_append_view_axis(tg_graph *graph, tg_extents *shape, tg_view *view, tg_size extent,
                               int axis, tg_size step) {
    tg_build_append_extent(graph, shape, extent);
    int i = shape->rank - 1;
    bool moves = axis != TG_NO_AXIS && !tg_size_is(shape->at[i], 1) && !tg_size_is(step, 0);
    view->axes[i] = (int8_t)(moves ? axis : TG_NO_AXIS);
    view->steps[i] = moves ? step : tg_size_constant(graph->sizes, 0);
}

static bool is_at_most(tg_size a, tg_size b) {
    return tg_size_is(tg_size_less(b, a), 0);
}

static tg_size magnitude(tg_size size) {
    return tg_size_max(size, tg_size_times(size, -1));
}

// Of the view's axes in `axis_set`, the one with the least step that clears `span`, or TG_NO_AXIS.
static int next_digit(const tg_view *view, uint32_t axis_set, tg_size span) {
    int best = TG_NO_AXIS;
    for (int i = 0; i < TG_MAX_RANK; i++) {
        if (axis_set >> i & 1 && is_at_most(span, magnitude(view->steps[i])) &&
            (best == TG_NO_AXIS || magnitude(view->steps[i]) == span ||
             is_at_most(magnitude(view->steps[i]), magnitude(view->steps[best])))) {
            best = i;
        }
    }
    return best;
}

// No position repeats if the view's axes count like digits, each stepping over all the lower ones.
static tg_coverage cover_axis(tg_graph *graph, const tg_extents *shape, const tg_view *view,
                              int axis, tg_size extent) {
    uint32_t axis_set = 0;
    for (int i = 0; i < shape->rank; i++) {
        axis_set |= (uint32_t)(view->axes[i] == axis) << i;
    }
    tg_size span = tg_size_constant(graph->sizes, 1);
    tg_size count = span;
    while (axis_set) {
        int i = next_digit(view, axis_set, span);
        if (i == TG_NO_AXIS) {
            return TG_COVERS_REPEATEDLY;
        }
        axis_set &= ~(1U << i);
        tg_size reach = tg_size_mul(magnitude(view->steps[i]), tg_size_plus(shape->at[i], -1));
        span = tg_size_add(span, reach);
        count = tg_size_mul(count, shape->at[i]);
    }
    return tg_build_resolve(graph, count) == tg_build_resolve(graph, extent) ? TG_COVERS_EACH_ONCE
                                                                             : TG_COVERS_SOME_ONCE;
}

static tg_coverage weaker(tg_coverage a, tg_coverage b) {
    return a > b ? a : b;
}

static tg_coverage cover(tg_graph *graph, const tg_node *x, const tg_extents *shape,
                         const tg_view *view) {
    for (int i = 0; i < shape->rank; i++) {
        if (view->axes[i] == TG_NO_AXIS && !tg_size_is(shape->at[i], 1)) {
            return TG_COVERS_REPEATEDLY;
        }
    }
    tg_coverage coverage = TG_COVERS_EACH_ONCE;
    for (int j = 0; j < x->shape.rank; j++) {
        coverage = weaker(coverage, cover_axis(graph, shape, view, j, x->shape.at[j]));
    }
    return coverage;
}

// The view of the operand of `x`, itself a view, that gives what `outer` of x does.
static tg_view compose(tg_graph *graph, const tg_node *x, const tg_extents *shape,
                       const tg_view *outer) {
    const tg_view *inner = x->attributes.view;
    tg_view view = {0};
    for (int k = 0; k < x->operands[0]->shape.rank; k++) {
        view.starts[k] = inner->starts[k];
        for (int j = 0; j < x->shape.rank; j++) {
            if (inner->axes[j] == k) {
                tg_size offset = tg_size_mul(outer->starts[j], inner->steps[j]);
                view.starts[k] = tg_size_add(view.starts[k], offset);
            }
        }
    }
    tg_extents axes = {0};
    for (int i = 0; i < shape->rank; i++) {
        int j = outer->axes[i];
        tg_build_append_view_axis(
            graph, &axes, &view, shape->at[i], j == TG_NO_AXIS ? j : inner->axes[j],
            j == TG_NO_AXIS ? NULL : tg_size_mul(outer->steps[i], inner->steps[j]));
    }
    view.coverage = cover(graph, x->operands[0], shape, &view);
    tg_coverage known = weaker(inner->coverage, outer->coverage);
    view.coverage = view.coverage < known ? view.coverage : known;
    return view;
}

static bool is_identity(tg_graph *graph, const tg_node *x, const tg_extents *shape,
                        const tg_view *view) {
    bool is_same = x->shape.rank == shape->rank;
    for (int i = 0; is_same && i < shape->rank; i++) {
        is_same =
            shape->at[i] == tg_build_resolve(graph, x->shape.at[i]) &&
            tg_size_is(view->starts[i], 0) &&
            (tg_size_is(shape->at[i], 1) || (view->axes[i] == i && tg_size_is(view->steps[i], 1)));
    }
    return is_same;
}

// If the view reads one known element of a constant, or of a list of scalars such as a shape, gives
// that element. Otherwise NULL.
static tg_node *find_element(tg_graph *graph, const tg_node *x, const tg_extents *shape,
                             const tg_view *view) {
    for (int i = 0; i < shape->rank; i++) {
        if (view->axes[i] != TG_NO_AXIS) {
            return NULL;
        }
    }
    int64_t index = 0;
    for (int j = 0; j < x->shape.rank; j++) {
        int64_t start;
        int64_t extent;
        if (!tg_size_is_constant(view->starts[j], &start) ||
            !tg_size_is_constant(x->shape.at[j], &extent) || start < 0 || start >= extent ||
            __builtin_mul_overflow(index, extent, &index)) {
            return NULL;
        }
        index += start;
    }
    if (x->kind == TG_NODE_CONSTANT) {
        const char *element = (const char *)x->attributes.data + index * tg_dtype_bytes(x->dtype);
        return tg_build_scalar(graph, x->dtype, tg_scalar_read(x->dtype, element));
    }
    if (x->kind != TG_NODE_CONCAT || x->shape.rank != 1) {
        return NULL;
    }
    for (int i = 0; i <= index && tg_size_is(x->operands[i]->shape.at[0], 1); i++) {
        const tg_node *piece = x->operands[i];
        if (i == index && piece->kind == TG_NODE_VIEW && piece->operands[0]->shape.rank == 0) {
            return piece->operands[0];
        }
    }
    return NULL;
}

tg_node *tg_build_view(tg_graph *graph, tg_node *x, const tg_extents *shape, const tg_view *view) {
    tg_node node = {.kind = TG_NODE_VIEW, .dtype = x->dtype, .operand_count = 1, .operands = &x};
    tg_view normal = *view;
    for (int i = 0; i < shape->rank; i++) {
        tg_build_append_view_axis(graph, &node.shape, &normal, shape->at[i], view->axes[i],
                                  view->steps[i]);
    }
    normal.coverage = cover(graph, x, &node.shape, &normal);
    if (x->kind == TG_NODE_VIEW) {
        normal = compose(graph, x, &node.shape, &normal);
        x = x->operands[0];
    }
    if (is_identity(graph, x, &node.shape, &normal)) {
        return x;
    }
    if (tg_build_is_empty(&node.shape) && x->kind != TG_NODE_SCALAR) {
        return tg_build_zeros(graph, x->dtype, &node.shape);
    }
    tg_node *element = find_element(graph, x, &node.shape, &normal);
    if (element) {
        return tg_build_broadcast(graph, element, &node.shape);
    }
    node.attributes.view = &normal;
    return tg_graph_intern(graph, &node);
}

tg_node *tg_build_rearrange(tg_graph *graph, tg_node *x, int rank, const int *order) {
    tg_size one = tg_size_constant(graph->sizes, 1);
    tg_extents shape = {0};
    tg_view view = tg_build_begin_view(graph, x);
    uint32_t kept = 0;
    for (int i = 0; i < rank; i++) {
        bool is_new = order[i] == TG_NO_AXIS;
        tg_build_append_view_axis(graph, &shape, &view, is_new ? one : x->shape.at[order[i]],
                                  order[i], one);
        kept |= is_new ? 0 : 1U << order[i];
    }
    for (int j = 0; j < x->shape.rank; j++) {
        if (!(kept >> j & 1)) {
            tg_build_require_equal(graph, x->shape.at[j], one,
                                   "cannot drop an axis of size {}, only one of size {}");
        }
    }
    return tg_build_view(graph, x, &shape, &view);
}

// Either axis may be TG_NO_AXIS: `from` to insert one, and `to` to drop one.
tg_node *tg_build_move_axis(tg_graph *graph, tg_node *x, int from, int to) {
    int order[TG_MAX_RANK + 1] = {0};
    int rank = x->shape.rank + (from == TG_NO_AXIS) - (to == TG_NO_AXIS);
    for (int i = 0, next = 0; i < rank; i++) {
        next += next == from;
        order[i] = i == to ? from : next++;
    }
    return tg_build_rearrange(graph, x, rank, order);
}

tg_node *tg_build_insert_axis(tg_graph *graph, tg_node *x, int axis) {
    return tg_build_move_axis(graph, x, TG_NO_AXIS, axis);
}

tg_node *tg_build_drop_axis(tg_graph *graph, tg_node *x, int axis) {
    return tg_build_move_axis(graph, x, axis, TG_NO_AXIS);
}

tg_node *tg_build_slice(tg_graph *graph, tg_node *x, int axis, tg_size start, tg_size count,
                        int64_t step) {
    tg_extents shape = {0};
    tg_view view = tg_build_begin_view(graph, x);
    view.starts[axis] = start;
    for (int i = 0; i < x->shape.rank; i++) {
        tg_build_append_view_axis(graph, &shape, &view, i == axis ? count : x->shape.at[i], i,
                                  tg_size_constant(graph->sizes, i == axis ? step : 1));
    }
    return tg_build_view(graph, x, &shape, &view);
}

tg_node *tg_build_reverse(tg_graph *graph, tg_node *x, int axis) {
    tg_size extent = tg_build_resolve(graph, x->shape.at[axis]);
    return tg_build_slice(graph, x, axis, tg_size_plus(extent, -1), extent, -1);
}

tg_node *tg_build_split_axis(tg_graph *graph, tg_node *x, int axis, tg_size outer, tg_size inner) {
    tg_size extent = tg_build_resolve(graph, x->shape.at[axis]);
    outer = outer ? outer : tg_size_div(extent, inner);
    inner = inner ? inner : tg_size_div(extent, outer);
    tg_build_require_equal(graph, extent, tg_size_mul(outer, inner),
                           "an axis of size {} does not split evenly, as one of {} would");
    tg_extents shape = {0};
    tg_view view = tg_build_begin_view(graph, x);
    for (int i = 0; i < x->shape.rank; i++) {
        if (i == axis) {
            tg_build_append_view_axis(graph, &shape, &view, outer, i, inner);
        }
        tg_build_append_view_axis(graph, &shape, &view, i == axis ? inner : x->shape.at[i], i,
                                  tg_size_constant(graph->sizes, 1));
    }
    return tg_build_view(graph, x, &shape, &view);
}

tg_node *tg_build_broadcast(tg_graph *graph, tg_node *x, const tg_extents *shape) {
    int added = shape->rank - x->shape.rank;
    if (added < 0) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "cannot broadcast %d axes to %d",
                      x->shape.rank, shape->rank);
    }
    tg_size one = tg_size_constant(graph->sizes, 1);
    tg_extents result = {0};
    tg_view view = tg_build_begin_view(graph, x);
    for (int i = 0; i < shape->rank; i++) {
        tg_size from = i < added ? one : tg_build_resolve(graph, x->shape.at[i - added]);
        tg_size to = tg_build_resolve(graph, shape->at[i]);
        tg_size repeats = tg_size_equal(from, one);
        TG_REQUIRE(graph, tg_size_max(repeats, tg_size_equal(from, to)),
                   "incompatible shapes: cannot broadcast an axis of size {} to {}", from, to);
        graph->has_unknown_broadcast |= from != to && !tg_size_is_constant(repeats, NULL);
        tg_build_append_view_axis(graph, &result, &view, to, i < added ? TG_NO_AXIS : i - added,
                                  from == to ? one : tg_size_sub(one, repeats));
    }
    return tg_build_view(graph, x, &result, &view);
}

tg_extents tg_build_common_shape(tg_graph *graph, const tg_extents *a, const tg_extents *b) {
    const tg_extents *shorter = a->rank < b->rank ? a : b;
    tg_extents shape = a->rank < b->rank ? *b : *a;
    int added = shape.rank - shorter->rank;
    for (int i = 0; i < shape.rank; i++) {
        shape.at[i] = tg_build_resolve(graph, shape.at[i]);
        if (i >= added) {
            tg_size other = tg_build_resolve(graph, shorter->at[i - added]);
            shape.at[i] = tg_build_resolve(graph, tg_size_broadcast(shape.at[i], other));
        }
    }
    return shape;
}
