// Reductions, softmax and matrix products.
#include <float.h>

#include "tensorflow/import/op.h"

enum {
    MAX_SCANNED = 16
};

static uint32_t reduced_axes(const tg_import_op *op) {
    tg_import_expect(op, op->inputs[1]->shape.rank <= 1, "a list of axes");
    return tg_import_read_axis_set(op, 1, op->inputs[0]->shape.rank);
}

tg_node *tg_import_reduce(tg_import_op *op) {
    return tg_build_reduce(op->graph, (tg_math)op->variant, op->inputs[0], reduced_axes(op),
                           tg_attribute_bool(op->def, "keep_dims", false));
}

tg_node *tg_import_mean(tg_import_op *op) {
    return tg_build_mean(op->graph, op->inputs[0], reduced_axes(op),
                         tg_attribute_bool(op->def, "keep_dims", false));
}

// The first position of the greatest or least element.
tg_node *tg_import_arg_extreme(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_math math = (tg_math)op->variant;
    tg_node *x = op->inputs[0];
    int axis = tg_import_read_axis(op, 1, x->shape.rank);
    tg_size extent = x->shape.at[axis];
    TG_REQUIRE(graph, tg_size_less(tg_import_size(op, 0), extent),
               "there is no extreme among {} elements", extent);
    if (x->dtype == TG_F32) {
        // TensorFlow starts from the worst finite value, and NaN never improves on anything.
        tg_node *worst = tg_build_number(graph, TG_F32, math == TG_MAX ? -FLT_MAX : FLT_MAX);
        tg_node *is_better =
            tg_build_binary(graph, TG_LT, math == TG_MAX ? worst : x, math == TG_MAX ? x : worst);
        x = tg_build_select(graph, is_better, x, worst);
    }
    tg_dtype dtype = tg_attribute_dtype(op->def, "output_type", TG_I64);
    tg_import_expect(op, dtype == TG_I32 || dtype == TG_I64, "wide positions");
    tg_node *is_best =
        tg_build_binary(graph, TG_EQ, x, tg_build_reduce(graph, math, x, 1U << axis, true));
    tg_node *positions =
        tg_build_cast(graph, tg_build_iota(graph, x->shape.rank, axis, extent), dtype);
    positions = tg_build_select(graph, is_best, positions, tg_build_size(graph, dtype, extent));
    return tg_build_reduce(graph, TG_MIN, positions, 1U << axis, false);
}

// Only where a sum for each element is cheap: along a short axis, or of equal integers.
tg_node *tg_import_cumsum(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_extents shape = tg_build_shape(graph, x);
    int axis = tg_import_read_axis(op, 1, shape.rank);
    bool is_exclusive = tg_attribute_bool(op->def, "exclusive", false);
    bool is_reversed = tg_attribute_bool(op->def, "reverse", false);
    tg_node *position = tg_build_iota(graph, shape.rank, axis, shape.at[axis]);
    position = is_reversed ? tg_build_reverse(graph, position, axis) : position;
    tg_node *count = tg_build_with_number(graph, TG_ADD, position, !is_exclusive);
    tg_scalar value;
    if (tg_dtype_is(x->dtype, TG_KIND_INTEGER) && tg_build_is_splat(x, &value)) {
        return tg_build_binary(graph, TG_MUL, tg_build_cast(graph, count, x->dtype), x);
    }
    int64_t extent;
    tg_import_expect(op, tg_size_is_constant(shape.at[axis], &extent) && extent <= MAX_SCANNED,
                     "a short axis");
    tg_node *is_summed =
        tg_build_binary(graph, TG_LT, tg_build_insert_axis(graph, position, axis + 1),
                        tg_build_insert_axis(graph, count, axis));
    tg_node *terms = tg_build_select(graph, is_summed, tg_build_insert_axis(graph, x, axis + 1),
                                     tg_build_number(graph, x->dtype, 0));
    return tg_build_reduce(graph, TG_ADD, terms, 1U << axis, false);
}

tg_node *tg_import_softmax(tg_import_op *op) {
    return tg_build_softmax(op->graph, op->inputs[0]);
}

tg_node *tg_import_log_softmax(tg_import_op *op) {
    return tg_build_log_softmax(op->graph, op->inputs[0]);
}

tg_node *tg_import_matmul(tg_import_op *op) {
    tg_import_expect(op, op->inputs[0]->shape.rank == 2 && op->inputs[1]->shape.rank == 2,
                     "two matrices");
    return tg_build_matmul(op->graph, op->inputs[0], op->inputs[1],
                           tg_attribute_bool(op->def, "transpose_a", false),
                           tg_attribute_bool(op->def, "transpose_b", false));
}

// The variant says whether the batch axes broadcast.
tg_node *tg_import_batch_matmul(tg_import_op *op) {
    tg_node *a = op->inputs[0];
    tg_node *b = op->inputs[1];
    tg_import_expect(op, tg_attribute_dtype(op->def, "Tout", a->dtype) == a->dtype, "one dtype");
    if (!op->variant) {
        tg_import_expect(op, a->shape.rank == b->shape.rank, "inputs of one rank");
        for (int i = 0; i < a->shape.rank - 2; i++) {
            tg_build_require_equal(op->graph, a->shape.at[i], b->shape.at[i],
                                   "the batches of a product differ in size: {} and {}");
        }
    }
    return tg_build_matmul(op->graph, a, b, tg_attribute_bool(op->def, "adj_x", false),
                           tg_attribute_bool(op->def, "adj_y", false));
}

tg_node *tg_import_einsum(tg_import_op *op) {
    tg_import_expect(op, op->input_count <= 2, "one or two inputs");
    return tg_build_einsum(op->graph, tg_attribute_string(op->def, "equation", ""), op->inputs[0],
                           op->input_count == 2 ? op->inputs[1] : NULL);
}
