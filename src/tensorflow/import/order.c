// Ops that depend on the order of the elements along an axis.
#include "tensorflow/import/op.h"

enum {
    MAX_SCANNED = 16
};

// Only where a sum for each element is cheap: along a short axis, or of equal integers.
static tg_node *import_cumsum(tg_import_op *op) {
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

static const tg_import_row rows[] = {
    {"Cumsum", 2, TG_NUMBERS, 0, import_cumsum, NULL},
};

const tg_import_table tg_order_ops = {"Order", rows, TG_COUNT_OF(rows)};
