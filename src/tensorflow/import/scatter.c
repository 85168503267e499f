// Gathers, scatters and segments.
#include <string.h>

#include "tensorflow/import/op.h"

static tg_size is_zero(const tg_import_op *op, tg_size size) {
    return tg_size_equal(size, tg_import_size(op, 0));
}

static tg_size is_empty(const tg_import_op *op, const tg_node *x) {
    return is_zero(op, tg_build_count_from(op->graph, x, 0));
}

static tg_node *filled(const tg_import_op *op, tg_dtype dtype, double value,
                       const tg_extents *shape) {
    return tg_build_broadcast(op->graph, tg_build_number(op->graph, dtype, value), shape);
}

// A scatter passes over the position -1.
static tg_node *only_where(const tg_import_op *op, tg_node *condition, tg_node *positions) {
    return tg_build_select(op->graph, condition, positions,
                           tg_build_number(op->graph, positions->dtype, -1));
}

static tg_node *import_gather(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_node *indices = op->inputs[1];
    int axis = op->input_count > 2 ? tg_import_read_axis(op, 2, x->shape.rank)
                                   : tg_import_axis(op, 0, x->shape.rank);
    int64_t batch_rank = tg_attribute_integer(op->def, "batch_dims", 0);
    batch_rank += batch_rank < 0 ? indices->shape.rank : 0;
    tg_import_expect(op, batch_rank >= 0 && batch_rank <= axis, "batch axes before the axis");
    tg_import_expect(op, indices->dtype == TG_I32 || indices->dtype == TG_I64, "wide indices");
    return tg_build_gather(op->graph, x, indices, axis, (int)batch_rank);
}

// Ops that index by lists of coordinates.

// Places along the first `rank` axes of a tensor.
typedef struct places {
    int rank;
    tg_node *positions; // In row-major order.
    tg_node *are_inside;
    tg_node *culprits; // Of a place that is not inside, a coordinate that is out of range.
} places;

static tg_node *coordinate(const tg_import_op *op, tg_node *indices, int number) {
    int last = indices->shape.rank - 1;
    tg_node *column = tg_build_slice(op->graph, indices, last, tg_import_size(op, number),
                                     tg_import_size(op, 1), 1);
    return tg_build_cast(op->graph, tg_build_drop_axis(op->graph, column, last), TG_I64);
}

// The last axis of `indices` holds the coordinates.
static places locate(const tg_import_op *op, tg_node *indices, int rank, const tg_extents *shape) {
    tg_graph *graph = op->graph;
    tg_extents list = tg_build_shape(graph, indices);
    tg_build_require_equal(graph, list.at[--list.rank], tg_import_size(op, rank),
                           "an index has {} coordinates where {} are needed");
    tg_node *zeros = filled(op, TG_I64, 0, &list);
    places found = {rank, zeros, filled(op, TG_BOOL, 1, &list), zeros};
    for (int i = 0; i < rank; i++) {
        tg_node *along = coordinate(op, indices, i);
        tg_node *is_within = tg_build_is_within(graph, along, shape->at[i]);
        tg_node *extent = tg_build_size(graph, TG_I64, shape->at[i]);
        tg_node *before = i > 0 ? tg_build_binary(graph, TG_MUL, found.positions, extent) : zeros;
        found.positions = tg_build_binary(graph, TG_ADD, along, before);
        found.culprits = tg_build_select(graph, found.are_inside, along, found.culprits);
        found.are_inside = tg_build_binary(graph, TG_AND, is_within, found.are_inside);
    }
    return found;
}

static bool ignores_bad_indices(const tg_import_op *op) {
    const char *policy = tg_attribute_string(op->def, "bad_indices_policy", "");
    bool ignores = strcmp(policy, "IGNORE") == 0;
    tg_import_expect(
        op, ignores || !policy[0] || strcmp(policy, "DEFAULT") == 0 || strcmp(policy, "ERROR") == 0,
        "a known policy for bad indices");
    return ignores;
}

static places locate_in(const tg_import_op *op, tg_node *indices, int rank, const tg_node *x) {
    tg_graph *graph = op->graph;
    places found = locate(op, indices, rank, &x->shape);
    tg_size count = tg_build_count_from(graph, found.positions, 0);
    TG_REQUIRE(graph, tg_size_max(is_zero(op, count), is_zero(op, is_empty(op, x))),
               "there are {} indices into an empty tensor", count);
    if (!ignores_bad_indices(op)) {
        tg_build_check_indices(graph, found.are_inside, found.culprits, tg_import_size(op, 0));
    }
    return found;
}

static tg_node *import_gather_nd(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_node *indices = op->inputs[1];
    tg_extents list = tg_build_shape(graph, indices);
    int64_t rank = 0;
    tg_import_expect(op,
                     list.rank > 0 && tg_size_is_constant(list.at[list.rank - 1], &rank) &&
                         x->shape.rank > 0 && rank <= x->shape.rank,
                     "a known number of coordinates that fits");
    places found = locate_in(op, indices, (int)rank, x);
    tg_node *rows = tg_build_gather_clamped(graph, tg_build_flatten(graph, x, 0, found.rank),
                                            found.positions, 0, 0);
    if (!ignores_bad_indices(op)) {
        return rows;
    }
    tg_node *is_kept = found.are_inside;
    while (is_kept->shape.rank < rows->shape.rank) {
        is_kept = tg_build_insert_axis(graph, is_kept, is_kept->shape.rank);
    }
    return tg_build_select(graph, is_kept, rows, tg_build_number(graph, x->dtype, 0));
}

static tg_node *scatter_nd(const tg_import_op *op, tg_math math, tg_node *x, tg_node *indices,
                           tg_node *updates) {
    int rank = x->shape.rank - (updates->shape.rank - (indices->shape.rank - 1));
    tg_import_expect(op, indices->shape.rank > 1 && rank > 0 && rank <= x->shape.rank,
                     "lists of coordinates, and an update for each");
    places found = locate_in(op, indices, rank, x);
    return tg_build_scatter(op->graph, math, x, rank,
                            only_where(op, found.are_inside, found.positions), updates);
}

static tg_node *import_scatter_nd(tg_import_op *op) {
    tg_node *updates = op->inputs[1];
    tg_extents shape = tg_import_read_shape(op, 2);
    return scatter_nd(op, updates->dtype == TG_BOOL ? TG_OR : TG_ADD,
                      filled(op, updates->dtype, 0, &shape), op->inputs[0], updates);
}

static tg_node *import_tensor_scatter(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_math math = (tg_math)op->variant;
    tg_node *updates = op->inputs[2];
    if (math == TG_SUB) {
        math = TG_ADD;
        updates = tg_build_unary(graph, TG_NEG, updates);
    }
    if ((math == TG_MIN || math == TG_MAX) && tg_dtype_is(updates->dtype, TG_KIND_FLOAT)) {
        // In TensorFlow, an update of NaN changes nothing.
        tg_node *is_number = tg_build_binary(graph, TG_EQ, updates, updates);
        updates = tg_build_select(
            graph, is_number, updates,
            tg_build_scalar(graph, updates->dtype, tg_math_identity(math, updates->dtype)));
    }
    return scatter_nd(op, math, op->inputs[0], op->inputs[1], updates);
}

// Segments and counts.

// What a segment without members holds.
static tg_node *segment_start(const tg_import_op *op, tg_math math, tg_dtype dtype) {
    if ((math == TG_MIN || math == TG_MAX) && tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        double greatest = tg_dtype_greatest(dtype);
        return tg_build_number(op->graph, dtype, math == TG_MIN ? greatest : -greatest);
    }
    return tg_build_scalar(op->graph, dtype, tg_math_identity(math, dtype));
}

// A negative segment number drops its member.
static tg_node *import_segments(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_math math = (tg_math)op->variant;
    tg_node *x = op->inputs[0];
    tg_node *segments = op->inputs[1];
    tg_import_expect(op, segments->shape.rank <= x->shape.rank, "a segment for each member");
    tg_size count = tg_build_require_extent(graph, tg_import_read_sizes(op, 2, 0, 1).at[0]);
    tg_extents shape = {1, {count}};
    for (int i = segments->shape.rank; i < x->shape.rank; i++) {
        shape.at[shape.rank++] = x->shape.at[i];
    }
    tg_node *wide = tg_build_cast(graph, segments, TG_I64);
    tg_node *exists = tg_build_binary(graph, TG_LT, wide, tg_build_size(graph, TG_I64, count));
    tg_build_check_indices(graph, exists, segments,
                           is_zero(op, tg_build_count_from(graph, x, segments->shape.rank)));
    tg_node *start = tg_build_broadcast(graph, segment_start(op, math, x->dtype), &shape);
    return tg_build_scatter(graph, math, start, 1, segments, x);
}

// One for each of the bins. Weights without elements stand for ones.
static tg_node *read_weights(const tg_import_op *op, tg_node *weights, const tg_node *bins) {
    tg_graph *graph = op->graph;
    tg_size is_absent = is_empty(op, weights);
    tg_node *ones = filled(op, weights->dtype, 1, &bins->shape);
    if (tg_size_is(is_absent, 1)) {
        return ones;
    }
    tg_import_expect(op, weights->shape.rank == bins->shape.rank, "a weight for each element");
    for (int i = 0; i < bins->shape.rank; i++) {
        tg_size have = weights->shape.at[i];
        TG_REQUIRE(graph, tg_size_max(is_absent, tg_size_equal(have, bins->shape.at[i])),
                   "there are {} weights along an axis of size {}", have, bins->shape.at[i]);
    }
    if (tg_attribute_bool(op->def, "binary_output", false)) {
        return ones;
    }
    // Unlike a reshape, a gather is harmless if there are none.
    tg_node *each = tg_build_iota(graph, 1, 0, tg_build_count_from(graph, bins, 0));
    tg_node *given = tg_build_gather_clamped(
        graph, tg_build_flatten(graph, weights, 0, weights->shape.rank), each, 0, 0);
    return tg_build_select(graph, tg_build_size(graph, TG_BOOL, is_absent), ones,
                           tg_build_reshape(graph, given, &bins->shape));
}

// The variant tells whether each row of a matrix is counted apart.
static tg_node *import_bincount(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *bins = tg_build_cast(graph, op->inputs[0], TG_I64);
    tg_node *weights = op->inputs[2];
    tg_import_expect(op, !op->variant || bins->shape.rank <= 2, "at most a matrix");
    if (!op->variant) {
        bins = tg_build_flatten(graph, bins, 0, bins->shape.rank);
        weights = tg_build_flatten(graph, weights, 0, weights->shape.rank);
    }
    tg_build_check(graph, tg_build_binary(graph, TG_LE, tg_build_number(graph, TG_I64, 0), bins),
                   bins, "a bin must not be negative, but is {}");
    weights = read_weights(op, weights, bins);

    tg_size count = tg_build_require_extent(graph, tg_import_read_sizes(op, 1, 0, 1).at[0]);
    tg_extents shape = {1, {count}};
    if (bins->shape.rank == 2) {
        shape = (tg_extents){2, {bins->shape.at[0], count}};
        tg_node *row = tg_build_iota(graph, 2, 0, shape.at[0]);
        tg_node *first = tg_build_binary(graph, TG_MUL, row, tg_build_size(graph, TG_I64, count));
        tg_node *exists = tg_build_is_within(graph, bins, count);
        bins = only_where(op, exists, tg_build_binary(graph, TG_ADD, first, bins));
    }
    tg_math math = tg_attribute_bool(op->def, "binary_output", false) ? TG_SELECT : TG_ADD;
    return tg_build_scatter(graph, math, filled(op, weights->dtype, 0, &shape), shape.rank, bins,
                            weights);
}

// Sparse tensors.

static void check_ascending(const tg_import_op *op, tg_node *positions) {
    tg_graph *graph = op->graph;
    tg_node *number = tg_build_iota(graph, 1, 0, positions->shape.at[0]);
    tg_node *before = tg_build_gather_clamped(graph, positions,
                                              tg_build_with_number(graph, TG_SUB, number, 1), 0, 0);
    tg_node *ascends = tg_build_binary(graph, TG_LT, before, positions);
    tg_node *is_first = tg_build_with_number(graph, TG_EQ, number, 0);
    tg_build_check(graph, tg_build_binary(graph, TG_OR, is_first, ascends), number,
                   "sparse index number {} is out of order or repeated");
}

static tg_node *import_sparse_to_dense(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *indices = op->inputs[0];
    tg_node *values = op->inputs[2];
    tg_extents shape = tg_import_read_shape(op, 1);
    tg_import_expect(op,
                     indices->shape.rank <= 2 && op->inputs[3]->shape.rank == 0 && shape.rank > 0,
                     "a list of indices and a scalar default");
    while (indices->shape.rank < 2) {
        indices = tg_build_insert_axis(graph, indices, indices->shape.rank);
    }
    places found = locate(op, indices, shape.rank, &shape);
    tg_build_check_indices(graph, found.are_inside, found.culprits, tg_import_size(op, 0));
    if (tg_attribute_bool(op->def, "validate_indices", true)) {
        check_ascending(op, found.positions);
    }
    if (values->shape.rank == 0) {
        values = tg_build_broadcast(graph, values, &found.positions->shape);
    }
    return tg_build_scatter(graph, TG_SELECT, tg_build_broadcast(graph, op->inputs[3], &shape),
                            shape.rank, found.positions, values);
}

// Each element of a adds a multiple of one row of b to one row of the result.
static tg_node *import_sparse_matmul(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *indices = op->inputs[0];
    tg_node *values = op->inputs[1];
    tg_node *b = op->inputs[3];
    tg_extents a_shape = tg_import_read_shape(op, 2);
    tg_import_expect(op,
                     indices->shape.rank == 2 && values->shape.rank == 1 && a_shape.rank == 2 &&
                         b->shape.rank == 2,
                     "two matrices");
    int row_axis = tg_attribute_bool(op->def, "adjoint_a", false);
    b = tg_attribute_bool(op->def, "adjoint_b", false) ? tg_build_move_axis(graph, b, 0, 1) : b;
    tg_build_require_equal(graph, a_shape.at[!row_axis], b->shape.at[0],
                           "cannot multiply matrices whose inner sizes are {} and {}");
    tg_node *zeros =
        filled(op, b->dtype, 0, &(tg_extents){2, {a_shape.at[row_axis], b->shape.at[1]}});

    places found = locate(op, indices, 2, &a_shape);
    tg_build_check_indices(graph, found.are_inside, found.culprits,
                           tg_size_max(is_empty(op, zeros), is_empty(op, b)));
    tg_node *terms = tg_build_gather_clamped(graph, b, coordinate(op, indices, !row_axis), 0, 0);
    terms = tg_build_binary(graph, TG_MUL, terms, tg_import_along_axis(op, values, terms, 0));
    return tg_build_scatter(graph, TG_ADD, zeros, 1,
                            only_where(op, found.are_inside, coordinate(op, indices, row_axis)),
                            terms);
}

static const char nd_limits[] = "The indices must have at least two axes";

static const tg_import_row rows[] = {
    {"Bincount", 3, TG_NUMBERS & ~TG_HALVES, false, import_bincount, NULL},
    {"DenseBincount", 3, TG_NUMBERS & ~TG_HALVES, true, import_bincount, NULL},
    {"Gather", 2, TG_ALL_DTYPES, 0, import_gather, NULL},
    {"GatherNd", 2, TG_ALL_DTYPES, 0, import_gather_nd,
     "The last extent of the indices must be known"},
    {"GatherV2", 3, TG_ALL_DTYPES, 0, import_gather, NULL},
    {"ScatterNd", 3, TG_ALL_DTYPES, 0, import_scatter_nd, nd_limits},
    {"SparseTensorDenseMatMul", 4, TG_FLOATS | 1 << TG_I32 | TG_WIDENED, 0, import_sparse_matmul,
     NULL},
    {"SparseToDense", 4, TG_ALL_DTYPES, 0, import_sparse_to_dense, NULL},
    {"TensorScatterAdd", 3, TG_ALL_NUMBERS, TG_ADD, import_tensor_scatter, nd_limits},
    {"TensorScatterMax", 3, TG_ALL_NUMBERS, TG_MAX, import_tensor_scatter, nd_limits},
    {"TensorScatterMin", 3, TG_ALL_NUMBERS, TG_MIN, import_tensor_scatter, nd_limits},
    {"TensorScatterSub", 3, TG_ALL_NUMBERS, TG_SUB, import_tensor_scatter, nd_limits},
    {"TensorScatterUpdate", 3, TG_ALL_DTYPES, TG_SELECT, import_tensor_scatter, nd_limits},
    {"UnsortedSegmentMax", 3, TG_ALL_NUMBERS, TG_MAX, import_segments, NULL},
    {"UnsortedSegmentMin", 3, TG_ALL_NUMBERS, TG_MIN, import_segments, NULL},
    {"UnsortedSegmentProd", 3, TG_ALL_NUMBERS, TG_MUL, import_segments, NULL},
    {"UnsortedSegmentSum", 3, TG_ALL_NUMBERS, TG_ADD, import_segments, NULL},
};

const tg_import_table tg_scatter_ops = {"Gathers, scatters and segments", rows, TG_COUNT_OF(rows)};
