// The ops that move elements in ways that a view may not: reshape, concatenate, pad and gather.
#include "graph/build/node.h"

// Whether x has its operand's elements in the same row-major order.
static bool keeps_order(tg_graph *graph, const tg_node *x) {
    if (x->kind != TG_NODE_VIEW) {
        return x->kind == TG_NODE_RESHAPE;
    }
    const tg_view *view = x->attributes.view;
    int axis = TG_MAX_RANK;
    tg_size step = NULL;
    for (int i = x->shape.rank - 1; i >= 0; i--) {
        if (view->axes[i] == TG_NO_AXIS) {
            continue;
        }
        step = view->axes[i] == axis ? step : tg_size_constant(graph->sizes, 1);
        if (view->axes[i] > axis || view->steps[i] != step) {
            return false;
        }
        axis = view->axes[i];
        step = tg_size_mul(step, x->shape.at[i]);
    }
    return view->coverage == TG_COVERS_EACH_ONCE;
}

// The view of x in `shape`, if each axis of x is a run of its axes. Otherwise NULL.
static tg_node *split_axes(tg_graph *graph, tg_node *x, const tg_extents *shape) {
    tg_view view = tg_build_begin_view(graph, x);
    int i = shape->rank - 1;
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        tg_size extent = tg_build_resolve(graph, x->shape.at[axis]);
        tg_size step = tg_size_constant(graph->sizes, 1);
        for (; tg_build_resolve(graph, step) != extent; i--) {
            if (i < 0) {
                return NULL;
            }
            view.axes[i] = (int8_t)axis;
            view.steps[i] = step;
            step = tg_size_mul(step, shape->at[i]);
        }
    }
    for (; i >= 0; i--) {
        if (!tg_size_is(shape->at[i], 1)) {
            return NULL;
        }
        view.axes[i] = TG_NO_AXIS;
    }
    return tg_build_view(graph, x, shape, &view);
}

tg_node *tg_build_reshape(tg_graph *graph, tg_node *x, const tg_extents *shape) {
    tg_node node = {.kind = TG_NODE_RESHAPE, .dtype = x->dtype, .operand_count = 1, .operands = &x};
    for (int i = 0; i < shape->rank; i++) {
        tg_build_append_extent(graph, &node.shape, shape->at[i]);
    }
    tg_extents from = tg_build_shape(graph, x);
    tg_build_require_equal(graph, tg_size_product(graph->sizes, from.at, from.rank),
                           tg_size_product(graph->sizes, node.shape.at, node.shape.rank),
                           "cannot reshape a tensor of {} elements to a shape of {}");
    if (x->kind == TG_NODE_VIEW && x->operands[0]->shape.rank == 0) {
        return tg_build_broadcast(graph, x->operands[0], &node.shape);
    }
    while (keeps_order(graph, x)) {
        x = x->operands[0];
    }
    tg_node *view = split_axes(graph, x, &node.shape);
    return view ? view : tg_build_node(graph, &node);
}

tg_node *tg_build_flatten(tg_graph *graph, tg_node *x, int first, int count) {
    tg_extents from = tg_build_shape(graph, x);
    tg_extents shape = from;
    shape.rank = first;
    tg_build_append_extent(graph, &shape, tg_size_product(graph->sizes, from.at + first, count));
    for (int i = first + count; i < from.rank; i++) {
        tg_build_append_extent(graph, &shape, from.at[i]);
    }
    return tg_build_reshape(graph, x, &shape);
}

tg_node *tg_build_merge_axes(tg_graph *graph, tg_node *x, int axis) {
    return tg_build_flatten(graph, x, axis, 2);
}

static void require_alike(tg_graph *graph, const tg_node *a, const tg_node *b, int axis) {
    if (a->dtype != b->dtype || a->shape.rank != b->shape.rank) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT,
                      "the tensors to join differ in dtype or in rank");
    }
    for (int i = 0; i < a->shape.rank; i++) {
        if (i != axis) {
            tg_build_require_equal(graph, a->shape.at[i], b->shape.at[i],
                                   "the tensors to join differ on another axis: {} and {}");
        }
    }
}

tg_node *tg_build_concat(tg_graph *graph, tg_node *const *pieces, int count, int axis) {
    tg_node node = {.kind = TG_NODE_CONCAT,
                    .dtype = pieces[0]->dtype,
                    .operands = TG_NEW(graph->arena, tg_node *, count),
                    .attributes.number = axis};
    tg_size total = tg_size_constant(graph->sizes, 0);
    for (int i = 0; i < count; i++) {
        require_alike(graph, pieces[0], pieces[i], axis);
        tg_size extent = tg_build_resolve(graph, pieces[i]->shape.at[axis]);
        if (!tg_size_is(extent, 0)) {
            node.operands[node.operand_count++] = pieces[i];
            total = tg_size_add(total, extent);
        }
    }
    node.shape = tg_build_shape(graph, pieces[0]);
    node.shape.at[axis] = tg_build_resolve(graph, total);
    return node.operand_count == 1 ? node.operands[0] : tg_build_node(graph, &node);
}

tg_node *tg_build_pad(tg_graph *graph, tg_node *x, int axis, tg_size before, tg_size after,
                      tg_node *value) {
    tg_extents shape = tg_build_shape(graph, x);
    tg_node *pieces[] = {NULL, x, NULL};
    shape.at[axis] = tg_build_require_extent(graph, before);
    pieces[0] = tg_build_broadcast(graph, value, &shape);
    shape.at[axis] = tg_build_require_extent(graph, after);
    pieces[2] = tg_build_broadcast(graph, value, &shape);
    return tg_build_concat(graph, pieces, TG_COUNT_OF(pieces), axis);
}

tg_node *tg_build_gather_clamped(tg_graph *graph, tg_node *x, tg_node *indices, int axis,
                                 int batch_rank) {
    if (!tg_dtype_is(indices->dtype, TG_KIND_INTEGER) || batch_rank > axis ||
        batch_rank > indices->shape.rank) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "these indices cannot gather axis %d",
                      axis);
    }
    for (int i = 0; i < batch_rank; i++) {
        tg_build_require_equal(graph, x->shape.at[i], indices->shape.at[i],
                               "a tensor and its indices differ on a batch axis: {} and {}");
    }
    tg_node node = {.kind = TG_NODE_GATHER,
                    .dtype = x->dtype,
                    .operand_count = 2,
                    .operands = (tg_node *[]){x, indices},
                    .attributes = {.number = axis, .batch_rank = batch_rank}};
    for (int i = 0; i < x->shape.rank; i++) {
        if (i != axis) {
            tg_build_append_extent(graph, &node.shape, x->shape.at[i]);
        }
        for (int j = batch_rank; i == axis && j < indices->shape.rank; j++) {
            tg_build_append_extent(graph, &node.shape, indices->shape.at[j]);
        }
    }
    tg_scalar index;
    int64_t extent;
    if (indices->shape.rank == 0 && tg_build_is_splat(indices, &index) && index.integer >= 0 &&
        tg_size_is_constant(x->shape.at[axis], &extent) && index.integer < extent) {
        tg_node *row = tg_build_slice(graph, x, axis, tg_size_constant(graph->sizes, index.integer),
                                      tg_size_constant(graph->sizes, 1), 1);
        return tg_build_drop_axis(graph, row, axis);
    }
    return tg_build_is_empty(&x->shape) ? tg_build_zeros(graph, x->dtype, &node.shape)
                                        : tg_build_node(graph, &node);
}

tg_node *tg_build_is_within(tg_graph *graph, tg_node *indices, tg_size extent) {
    tg_node *wide = tg_build_cast(graph, indices, TG_I64);
    tg_node *has_begun = tg_build_binary(graph, TG_LE, tg_build_number(graph, TG_I64, 0), wide);
    tg_node *end = tg_build_size(graph, TG_I64, extent);
    return tg_build_binary(graph, TG_AND, has_begun, tg_build_binary(graph, TG_LT, wide, end));
}

void tg_build_check_indices(tg_graph *graph, tg_node *is_valid, tg_node *indices,
                            tg_size is_excused) {
    tg_node *is_fine =
        tg_build_binary(graph, TG_OR, is_valid, tg_build_size(graph, TG_BOOL, is_excused));
    tg_build_check(graph, is_fine, indices, "the index {} is out of range");
}

tg_node *tg_build_gather(tg_graph *graph, tg_node *x, tg_node *indices, int axis, int batch_rank) {
    tg_node *result = tg_build_gather_clamped(graph, x, indices, axis, batch_rank);

    // An index that selects no element is not an error.
    tg_extents others = tg_build_shape(graph, x);
    others.at[axis] = tg_size_constant(graph->sizes, 1);
    tg_size selects_none = tg_size_equal(tg_size_product(graph->sizes, others.at, others.rank),
                                         tg_size_constant(graph->sizes, 0));
    tg_build_check_indices(graph, tg_build_is_within(graph, indices, x->shape.at[axis]), indices,
                           selects_none);
    return result;
}
