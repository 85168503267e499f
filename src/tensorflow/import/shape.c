// Ops that read shapes, change only shapes, or make tensors from them.
#include <float.h>
#include <math.h>

#include "graph/precision.h"
#include "tensorflow/import/op.h"

static tg_node *import_const(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_tensor_def tensor = tg_attribute_tensor(op->def, "value");
    tg_import_expect(op, tg_import_accepts(tensor.dtype), "a supported dtype");
    tg_scalar value;
    if (!tg_tensor_def_is_uniform(graph->arena, &tensor, &value)) {
        return tg_build_constant(graph, tensor.dtype, tensor.shape.rank, tensor.shape.extents,
                                 tg_tensor_def_data(graph->arena, &tensor));
    }
    tg_extents shape = {.rank = tensor.shape.rank};
    for (int i = 0; i < shape.rank; i++) {
        shape.at[i] = tg_import_size(op, tensor.shape.extents[i]);
    }
    return tg_build_broadcast(graph, tg_build_scalar(graph, tensor.dtype, value), &shape);
}

static tg_node *import_identity(tg_import_op *op) {
    return op->inputs[0];
}

static tg_node *import_ensure_shape(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_shape_def shape = tg_attribute_shape(op->def, "shape");
    tg_import_expect(op, shape.rank == x->shape.rank, "the stated rank");
    for (int i = 0; i < shape.rank; i++) {
        if (shape.extents[i] >= 0) {
            tg_build_require_equal(op->graph, x->shape.at[i], tg_import_size(op, shape.extents[i]),
                                   "an axis has size {}, but was promised to have {}");
        }
    }
    return x;
}

static tg_dtype size_dtype(const tg_import_op *op) {
    return tg_attribute_dtype(op->def, "out_type", TG_I32);
}

static tg_node *import_shape(tg_import_op *op) {
    for (int input = 0; input < op->input_count; input++) {
        const tg_extents *shape = &op->inputs[input]->shape;
        TG_PUSH(op->graph->arena, &op->outputs,
                tg_build_size_list(op->graph, size_dtype(op), shape->at, shape->rank));
    }
    return NULL;
}

static tg_node *import_element_count(tg_import_op *op) {
    return tg_build_size(op->graph, size_dtype(op),
                         tg_build_count_from(op->graph, op->inputs[0], 0));
}

static tg_node *import_broadcast_gradient_args(tg_import_op *op) {
    tg_extents shapes[] = {tg_import_read_shape(op, 0), tg_import_read_shape(op, 1)};
    for (int i = 0; i < 2; i++) {
        TG_PUSH(
            op->graph->arena, &op->outputs,
            tg_build_broadcast_axes(op->graph, op->inputs[0]->dtype, &shapes[i], &shapes[1 - i]));
    }
    return NULL;
}

static tg_node *import_broadcast_args(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_dtype dtype = op->inputs[0]->dtype;
    tg_extents a = tg_import_read_shape(op, 0);
    tg_extents b = tg_import_read_shape(op, 1);
    tg_build_broadcast_axes(graph, dtype, &a, &b); // Requires that they broadcast.
    tg_extents common = tg_build_common_shape(graph, &a, &b);
    return tg_build_size_list(graph, dtype, common.at, common.rank);
}

static tg_node *import_concat_offset(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_extents first = tg_import_read_shape(op, 1);
    int axis = tg_import_read_axis(op, 0, first.rank);
    tg_size offsets[TG_MAX_RANK] = {0};
    for (int i = 0; i < first.rank; i++) {
        offsets[i] = tg_import_size(op, 0);
    }
    for (int input = 1; input < op->input_count; input++) {
        TG_PUSH(graph->arena, &op->outputs,
                tg_build_size_list(graph, op->inputs[1]->dtype, offsets, first.rank));
        tg_import_sizes shape = tg_import_read_sizes(op, input, 1, first.rank);
        for (int i = 0; i < first.rank; i++) {
            if (i == axis) {
                offsets[i] = tg_size_add(offsets[i], shape.at[i]);
            } else {
                tg_build_require_equal(graph, first.at[i], shape.at[i],
                                       "the shapes to join differ on another axis: {} and {}");
            }
        }
    }
    return NULL;
}

static tg_node *import_list_diff(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_integers all = tg_import_read_integers(op, 0, 1, TG_ANY);
    tg_integers removed = tg_import_read_integers(op, 1, 1, TG_ANY);
    tg_size *values = TG_NEW(graph->arena, tg_size, all.count);
    tg_size *positions = TG_NEW(graph->arena, tg_size, all.count);
    int count = 0;
    for (int i = 0; i < all.count; i++) {
        bool is_kept = true;
        TG_FOR_EACH (other, &removed) {
            is_kept &= *other != all.items[i];
        }
        values[count] = tg_import_size(op, all.items[i]);
        positions[count] = tg_import_size(op, i);
        count += is_kept;
    }
    tg_dtype position_dtype = tg_attribute_dtype(op->def, "out_idx", TG_I32);
    TG_PUSH(graph->arena, &op->outputs,
            tg_build_size_list(graph, op->inputs[0]->dtype, values, count));
    TG_PUSH(graph->arena, &op->outputs,
            tg_build_size_list(graph, position_dtype, positions, count));
    return NULL;
}

static tg_node *import_rank(tg_import_op *op) {
    return tg_build_number(op->graph, TG_I32, op->inputs[0]->shape.rank);
}

// What a size of -1 stands for. If another size is 0, TensorFlow leaves all zeros out of the count.
static tg_size missing_extent(const tg_import_op *op, const tg_extents *from, tg_import_sizes to) {
    tg_size zero = tg_import_size(op, 0);
    tg_size one = tg_import_size(op, 1);
    tg_size given = one;
    tg_size given_but_zeros = one;
    for (int i = 0; i < to.count; i++) {
        given = tg_size_mul(given, tg_size_select(tg_size_less(to.at[i], zero), one, to.at[i]));
        given_but_zeros = tg_size_mul(given_but_zeros, tg_size_max(to.at[i], one));
    }
    tg_size count = tg_size_product(op->graph->sizes, from->at, from->rank);
    if (count != zero && given != zero && tg_size_mod(count, given) == zero) {
        return tg_size_div(count, given);
    }
    tg_size count_but_zeros = one;
    for (int i = 0; i < from->rank; i++) {
        count_but_zeros = tg_size_mul(count_but_zeros, tg_size_max(from->at[i], one));
    }
    return tg_size_div(tg_size_select(tg_size_equal(given, zero), count_but_zeros, count),
                       given_but_zeros);
}

static tg_node *import_reshape(tg_import_op *op) {
    tg_import_sizes sizes = tg_import_read_sizes(op, 1, 1, TG_ANY);
    tg_import_expect(op, sizes.count <= TG_MAX_RANK, "fewer axes");
    tg_extents from = tg_build_shape(op->graph, op->inputs[0]);
    tg_extents shape = {.rank = sizes.count};
    tg_import_fill_in_missing(op, sizes, missing_extent(op, &from, sizes), shape.at);
    return tg_build_reshape(op->graph, op->inputs[0], &shape);
}

static tg_node *import_expand_dims(tg_import_op *op) {
    int64_t axis = tg_import_read_integers(op, 1, TG_ANY, 1).items[0];
    return tg_build_insert_axis(op->graph, op->inputs[0],
                                tg_import_axis(op, axis, op->inputs[0]->shape.rank + 1));
}

static tg_node *import_squeeze(tg_import_op *op) {
    tg_extents shape = tg_build_shape(op->graph, op->inputs[0]);
    tg_integers axes = tg_attribute_integers(op->def, "squeeze_dims");
    uint32_t dropped = 0;
    for (int i = 0; i < axes.count; i++) {
        dropped |= 1U << tg_import_axis(op, axes.items[i], shape.rank);
    }
    int order[TG_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < shape.rank; i++) {
        tg_import_expect(op, axes.count > 0 || tg_size_is_constant(shape.at[i], NULL),
                         "known extents");
        if (axes.count > 0 ? !(dropped >> i & 1) : !tg_size_is(shape.at[i], 1)) {
            order[rank++] = i;
        }
    }
    return tg_build_rearrange(op->graph, op->inputs[0], rank, order);
}

static tg_node *import_transpose(tg_import_op *op) {
    int rank = op->inputs[0]->shape.rank;
    tg_integers axes = tg_import_read_integers(op, 1, 1, rank);
    tg_import_read_axis_set(op, 1, rank); // Refuses repeats.
    int order[TG_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        order[i] = tg_import_axis(op, axes.items[i], rank);
    }
    return tg_build_rearrange(op->graph, op->inputs[0], rank, order);
}

static tg_node *import_broadcast_to(tg_import_op *op) {
    tg_extents shape = tg_import_read_shape(op, 1);
    return tg_build_broadcast(op->graph, op->inputs[0], &shape);
}

static tg_node *import_tile(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_extents multiples = tg_import_read_shape(op, 1);
    tg_extents shape = tg_build_shape(graph, x);
    tg_import_expect(op, multiples.rank == shape.rank, "a multiple for each axis");
    for (int i = shape.rank - 1; i >= 0; i--) {
        if (!tg_size_is(multiples.at[i], 1)) {
            x = tg_build_insert_axis(graph, x, i);
            tg_extents repeated = x->shape;
            repeated.at[i] = multiples.at[i];
            x = tg_build_broadcast(graph, x, &repeated);
            shape.at[i] = tg_size_mul(shape.at[i], multiples.at[i]);
        }
    }
    return tg_build_reshape(graph, x, &shape);
}

static tg_node *import_fill(tg_import_op *op) {
    tg_extents shape = tg_import_read_shape(op, 0);
    tg_import_expect(op, op->inputs[1]->shape.rank == 0, "a scalar value");
    return tg_build_broadcast(op->graph, op->inputs[1], &shape);
}

// The variant is the value.
static tg_node *import_fill_like(tg_import_op *op) {
    tg_node *value = tg_build_number(op->graph, op->inputs[0]->dtype, op->variant);
    return tg_build_broadcast(op->graph, value, &op->inputs[0]->shape);
}

// An input of Range. A float must be a whole constant, or have been cast from a size.
static tg_size read_whole_number(const tg_import_op *op, int input) {
    const tg_node *x = op->inputs[input];
    if (!tg_dtype_is(x->dtype, TG_KIND_FLOAT)) {
        return tg_import_read_sizes(op, input, 0, 1).at[0];
    }
    tg_import_expect(op, x->shape.rank == 0 && !tg_is_half(x->dtype), "a wide scalar");
    tg_scalar value;
    if (tg_build_is_splat(x, &value)) {
        tg_import_expect(op, fabs(value.real) <= 1 / FLT_EPSILON && value.real == rint(value.real),
                         "a whole number");
        return tg_import_size(op, (int64_t)value.real);
    }
    tg_import_expect(op, x->kind == TG_NODE_CAST, "a whole number");
    int count;
    return tg_build_resolve(op->graph, tg_build_sizes_of(op->graph, x->operands[0], &count)[0]);
}

static tg_node *import_range(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_size zero = tg_import_size(op, 0);
    tg_size start = read_whole_number(op, 0);
    tg_size limit = read_whole_number(op, 1);
    tg_size delta = read_whole_number(op, 2);
    tg_size distance = tg_size_sub(limit, start);
    tg_size goes_back = tg_size_less(tg_size_mul(distance, delta), zero);
    TG_REQUIRE(graph, tg_size_equal(tg_size_max(goes_back, tg_size_equal(delta, zero)), zero),
               "a range cannot go from {} to {} in steps of {}", start, limit, delta);

    // TensorFlow may divide both ends by the step, and the length then depends on how they round.
    tg_dtype dtype = op->inputs[0]->dtype;
    bool is_exact = start == zero || tg_size_is(tg_size_mul(delta, delta), 1);
    tg_import_expect(op, is_exact || !tg_dtype_is(dtype, TG_KIND_FLOAT),
                     "a start of 0, or a step of 1 or -1");
    tg_size count = tg_size_max(tg_size_ceil_div(distance, delta), zero);
    tg_node *x = tg_build_cast(graph, tg_build_iota(graph, 1, 0, count), dtype);
    x = tg_build_binary(graph, TG_MUL, x, tg_build_size(graph, dtype, delta));
    return tg_build_binary(graph, TG_ADD, x, tg_build_size(graph, dtype, start));
}

static tg_node *import_one_hot(tg_import_op *op) {
    tg_graph *graph = op->graph;
    int rank = op->inputs[0]->shape.rank + 1;
    int64_t named_axis = tg_attribute_integer(op->def, "axis", -1);
    tg_import_expect(op, named_axis >= -1, "an axis that exists");
    tg_import_expect(op, op->inputs[2]->shape.rank == 0 && op->inputs[3]->shape.rank == 0,
                     "scalar values");
    int axis = tg_import_axis(op, named_axis, rank);
    tg_size depth = tg_build_require_extent(graph, tg_import_read_sizes(op, 1, 0, 1).at[0]);
    tg_node *indices =
        tg_build_insert_axis(graph, tg_build_cast(graph, op->inputs[0], TG_I64), axis);
    tg_node *is_hot =
        tg_build_binary(graph, TG_EQ, indices, tg_build_iota(graph, rank, axis, depth));
    return tg_build_select(graph, is_hot, op->inputs[2], op->inputs[3]);
}

static const tg_import_row rows[] = {
    {"BroadcastArgs", 2, TG_INTEGERS, 0, import_broadcast_args, NULL},
    {"BroadcastGradientArgs", 2, TG_INTEGERS, 0, import_broadcast_gradient_args, NULL},
    {"BroadcastTo", 2, TG_ALL_DTYPES, 0, import_broadcast_to, NULL},
    {"ConcatOffset", -3, TG_INTEGERS, 0, import_concat_offset, NULL},
    {"Const", 0, TG_ALL_DTYPES, 0, import_const, NULL},
    {"EnsureShape", 1, TG_ALL_DTYPES, 0, import_ensure_shape, NULL},
    {"ExpandDims", 2, TG_ALL_DTYPES, 0, import_expand_dims, NULL},
    {"Fill", 2, TG_ALL_DTYPES, 0, import_fill, NULL},
    {"Identity", 1, TG_ALL_DTYPES, 0, import_identity, NULL},
    {"ListDiff", 2, TG_INTEGERS, 0, import_list_diff, "Both lists must be constant"},
    {"OneHot", 4, TG_ALL_DTYPES, 0, import_one_hot, NULL},
    {"OnesLike", 1, TG_ALL_DTYPES, 1, import_fill_like, NULL},
    {"PreventGradient", 1, TG_ALL_DTYPES, 0, import_identity, NULL},
    {"Range", 3, TG_NUMBERS & ~TG_HALVES, 0, import_range,
     "Floats must be whole constants or casts of sizes, from 0 or in steps of 1 or -1"},
    {"Rank", 1, TG_ALL_DTYPES, 0, import_rank, NULL},
    {"Reshape", 2, TG_ALL_DTYPES, 0, import_reshape, NULL},
    {"Shape", 1, TG_ALL_DTYPES, 0, import_shape, NULL},
    {"ShapeN", -1, TG_ALL_DTYPES, 0, import_shape, NULL},
    {"Size", 1, TG_ALL_DTYPES, 0, import_element_count, NULL},
    {"Snapshot", 1, TG_ALL_DTYPES, 0, import_identity, NULL},
    {"Squeeze", 1, TG_ALL_DTYPES, 0, import_squeeze, NULL},
    {"StopGradient", 1, TG_ALL_DTYPES, 0, import_identity, NULL},
    {"Tile", 2, TG_ALL_DTYPES & ~(1 << TG_U16), 0, import_tile, NULL},
    {"Transpose", 2, TG_ALL_DTYPES, 0, import_transpose, NULL},
    {"ZerosLike", 1, TG_ALL_DTYPES, 0, import_fill_like, NULL},
};

const tg_import_table tg_shape_ops = {"Shapes", rows, TG_COUNT_OF(rows)};
