// Reading an op's inputs as sizes, integers and axes.
#include "tensorflow/import/op.h"

void tg_import_expect(const tg_import_op *op, bool is_supported, const char *what) {
    if (!is_supported) {
        tg_arena_fail(op->graph->arena, TG_UNIMPLEMENTED, "expected %s", what);
    }
}

tg_size tg_import_size(const tg_import_op *op, int64_t value) {
    return tg_size_constant(op->graph->sizes, value);
}

tg_import_sizes tg_import_read_sizes(const tg_import_op *op, int input, int rank, int count) {
    const tg_node *x = op->inputs[input];
    tg_import_sizes sizes;
    const tg_size *elements = tg_build_sizes_of(op->graph, x, &sizes.count);
    tg_import_expect(
        op, (rank == TG_ANY || x->shape.rank == rank) && (count == TG_ANY || sizes.count == count),
        "another number of sizes or axes");
    tg_size *resolved = TG_NEW(op->graph->arena, tg_size, sizes.count);
    for (int i = 0; i < sizes.count; i++) {
        resolved[i] = tg_build_resolve(op->graph, elements[i]);
    }
    sizes.at = resolved;
    return sizes;
}

tg_integers tg_import_read_integers(const tg_import_op *op, int input, int rank, int count) {
    const char *what = "an input that is constant";
    tg_import_expect(op, tg_build_has_sizes(op->graph, op->inputs[input], false), what);
    tg_import_sizes sizes = tg_import_read_sizes(op, input, rank, count);
    tg_integers integers = {TG_NEW(op->graph->arena, int64_t, sizes.count), sizes.count,
                            sizes.count};
    for (int i = 0; i < sizes.count; i++) {
        tg_import_expect(op, tg_size_is_constant(sizes.at[i], &integers.items[i]), what);
    }
    return integers;
}

tg_extents tg_import_read_shape(const tg_import_op *op, int input) {
    tg_import_sizes sizes = tg_import_read_sizes(op, input, 1, TG_ANY);
    tg_import_expect(op, sizes.count <= TG_MAX_IMPORTED_RANK, "fewer axes");
    tg_extents shape = {.rank = sizes.count};
    for (int i = 0; i < sizes.count; i++) {
        shape.at[i] = tg_build_require_extent(op->graph, sizes.at[i]);
    }
    return shape;
}

int tg_import_axis(const tg_import_op *op, int64_t axis, int rank) {
    tg_import_expect(op, axis >= -rank && axis < rank, "an axis that exists");
    return (int)(axis < 0 ? axis + rank : axis);
}

int tg_import_read_axis(const tg_import_op *op, int input, int rank) {
    return tg_import_axis(op, tg_import_read_integers(op, input, 0, 1).items[0], rank);
}

uint32_t tg_import_read_axis_set(const tg_import_op *op, int input, int rank) {
    tg_integers axes = tg_import_read_integers(op, input, TG_ANY, TG_ANY);
    uint32_t axis_set = 0;
    for (int i = 0; i < axes.count; i++) {
        uint32_t bit = 1U << tg_import_axis(op, axes.items[i], rank);
        tg_import_expect(op, !(axis_set & bit), "each axis only once");
        axis_set |= bit;
    }
    return axis_set;
}

void tg_import_require_same_shape(const tg_import_op *op, const tg_node *a, const tg_node *b) {
    tg_import_expect(op, a->shape.rank == b->shape.rank, "inputs of one rank");
    for (int i = 0; i < a->shape.rank; i++) {
        tg_build_require_equal(op->graph, a->shape.at[i], b->shape.at[i],
                               "the inputs must have one shape, but differ in size: {} and {}");
    }
}

void tg_import_fill_in_missing(const tg_import_op *op, tg_import_sizes sizes, tg_size missing,
                               tg_size *out_extents) {
    tg_size missing_count = tg_import_size(op, 0);
    for (int i = 0; i < sizes.count; i++) {
        tg_size is_missing = tg_size_equal(sizes.at[i], tg_import_size(op, -1));
        missing_count = tg_size_add(missing_count, is_missing);
        out_extents[i] =
            tg_build_require_extent(op->graph, tg_size_select(is_missing, missing, sizes.at[i]));
    }
    TG_REQUIRE(op->graph, tg_size_less(missing_count, tg_import_size(op, 2)),
               "only one size may be -1, not {}", missing_count);
}

tg_import_sizes tg_import_read_margins(const tg_import_op *op, int input, int count) {
    tg_import_sizes margins = tg_import_read_sizes(op, input, 2, 2 * count);
    tg_import_expect(op, tg_size_is(tg_build_shape(op->graph, op->inputs[input]).at[1], 2),
                     "two amounts an axis");
    tg_size *amounts = TG_NEW(op->graph->arena, tg_size, margins.count);
    for (int i = 0; i < margins.count; i++) {
        amounts[i] = tg_build_require_extent(op->graph, margins.at[i]);
    }
    return (tg_import_sizes){margins.count, amounts};
}

tg_node *tg_import_along_axis(const tg_import_op *op, tg_node *vector, const tg_node *x, int axis) {
    tg_import_expect(op, vector->shape.rank == 1, "a vector");
    tg_build_require_equal(op->graph, x->shape.at[axis], vector->shape.at[0],
                           "an axis of size {} needs a vector of that size, not of {}");
    for (int i = axis + 1; i < x->shape.rank; i++) {
        vector = tg_build_insert_axis(op->graph, vector, 1);
    }
    return vector;
}
