// Ops that depend on the order of the elements along an axis.
#include "tensorflow/import/op.h"

// Needs no kernel of its own, which matters to the causal masks that Keras makes this way.
static tg_node *sum_equal_integers(tg_graph *graph, tg_node *x, int axis) {
    tg_node *position = tg_build_iota(graph, x->shape.rank, axis, x->shape.at[axis]);
    tg_node *count = tg_build_with_number(graph, TG_ADD, position, 1);
    return tg_build_binary(graph, TG_MUL, tg_build_cast(graph, count, x->dtype), x);
}

static tg_node *import_scan(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_math math = (tg_math)op->variant;
    tg_node *x = op->inputs[0];
    int axis = tg_import_read_axis(op, 1, x->shape.rank);
    tg_size extent = tg_build_resolve(graph, x->shape.at[axis]);
    bool is_reversed = tg_attribute_bool(op->def, "reverse", false);
    x = is_reversed ? tg_build_reverse(graph, x, axis) : x;

    tg_scalar value;
    bool is_counting =
        math == TG_ADD && tg_dtype_is(x->dtype, TG_KIND_INTEGER) && tg_build_is_splat(x, &value);
    x = is_counting ? sum_equal_integers(graph, x, axis) : tg_build_scan(graph, math, x, axis);
    if (tg_attribute_bool(op->def, "exclusive", false)) {
        tg_size zero = tg_import_size(op, 0);
        tg_node *identity = tg_build_scalar(graph, x->dtype, tg_math_identity(math, x->dtype));
        x = tg_build_pad(graph, x, axis, tg_import_size(op, 1), zero, identity);
        x = tg_build_slice(graph, x, axis, zero, extent, 1);
    }
    return is_reversed ? tg_build_reverse(graph, x, axis) : x;
}

static tg_node *import_top_k(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_dtype position_dtype = tg_attribute_dtype(op->def, "index_type", TG_I32);
    tg_import_expect(op, TG_INTEGERS >> position_dtype & 1, "wide positions");
    // An unsorted result is in the order of TensorFlow's own heap.
    tg_import_expect(op, tg_attribute_bool(op->def, "sorted", true), "a sorted result");
    tg_node *positions = tg_build_sort(graph, x, tg_import_read_sizes(op, 1, 0, 1).at[0]);
    int last = x->shape.rank - 1;
    TG_PUSH(graph->arena, &op->outputs, tg_build_gather_clamped(graph, x, positions, last, last));
    TG_PUSH(graph->arena, &op->outputs, tg_build_cast(graph, positions, position_dtype));
    return NULL;
}

static tg_node *import_reverse_sequence(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    int64_t batch_axis = tg_attribute_integer(op->def, "batch_dim", 0);
    int64_t axis = tg_attribute_integer(op->def, "seq_dim", 0);
    tg_import_expect(op, batch_axis >= 0 && axis >= 0 && axis != batch_axis, "two axes");
    tg_import_expect(op, op->inputs[1]->shape.rank == 1, "a list of lengths");
    tg_size extent = x->shape.at[tg_import_axis(op, axis, x->shape.rank)];
    x = tg_build_move_axis(graph, x, tg_import_axis(op, batch_axis, x->shape.rank), 0);

    tg_node *lengths = tg_build_cast(graph, op->inputs[1], TG_I64);
    tg_build_check(graph, tg_build_is_within(graph, lengths, tg_size_plus(extent, 1)), lengths,
                   "the length {} does not fit the sequences");
    tg_node *last = tg_build_insert_axis(graph, tg_build_with_number(graph, TG_SUB, lengths, 1), 1);
    tg_node *position = tg_build_iota(graph, 2, 1, extent);
    tg_node *is_reversed = tg_build_binary(graph, TG_LE, position, last);
    tg_node *source = tg_build_select(graph, is_reversed,
                                      tg_build_binary(graph, TG_SUB, last, position), position);
    x = tg_build_gather_clamped(graph, x, source, (int)axis + (axis < batch_axis), 1);
    return tg_build_move_axis(graph, x, 0, (int)batch_axis);
}

// The inverse of a constant is a constant, so that it can be the axes of a Transpose.
static tg_node *invert_constant(const tg_import_op *op) {
    tg_integers order = tg_import_read_integers(op, 0, 1, TG_ANY);
    tg_size *inverse = TG_NEW(op->graph->arena, tg_size, order.count);
    for (int i = 0; i < order.count; i++) {
        int64_t target = order.items[i];
        tg_import_expect(op, target >= 0 && target < order.count && !inverse[target],
                         "a permutation");
        inverse[target] = tg_import_size(op, i);
    }
    return tg_build_size_list(op->graph, op->inputs[0]->dtype, inverse, order.count);
}

static tg_node *import_invert_permutation(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *order = op->inputs[0];
    tg_import_expect(op, order->shape.rank == 1, "a vector");
    if (tg_build_has_sizes(graph, order, false)) {
        return invert_constant(op);
    }
    tg_size length = order->shape.at[0];
    tg_node *positions = tg_build_cast(graph, tg_build_iota(graph, 1, 0, length), order->dtype);
    tg_node *nowhere =
        tg_build_broadcast(graph, tg_build_number(graph, order->dtype, -1), &order->shape);
    tg_node *inverse = tg_build_scatter(graph, TG_SELECT, nowhere, 1, order, positions);
    tg_build_check(graph, tg_build_is_within(graph, inverse, length), positions,
                   "this is no permutation, since it lacks {}");
    return inverse;
}

static const tg_import_row rows[] = {
    {"Cumprod", 2, TG_ALL_NUMBERS, TG_MUL, import_scan, NULL},
    {"Cumsum", 2, TG_ALL_NUMBERS, TG_ADD, import_scan, NULL},
    {"InvertPermutation", 1, TG_INTEGERS, 0, import_invert_permutation, NULL},
    {"ReverseSequence", 2, TG_ALL_DTYPES, 0, import_reverse_sequence, NULL},
    {"TopKV2", 2, TG_ALL_NUMBERS, 0, import_top_k,
     "The result must be sorted, with int32 or int64 positions"},
};

const tg_import_table tg_order_ops = {"Order", rows, TG_COUNT_OF(rows)};
