// Ops that take tensors apart and put them together.
#include <string.h>

#include "tensorflow/import/op.h"

static tg_size extent_of(const tg_import_op *op, const tg_node *x, int axis) {
    return tg_build_resolve(op->graph, x->shape.at[axis]);
}

static tg_node *import_slice(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_import_sizes starts = tg_import_read_sizes(op, 1, 1, x->shape.rank);
    tg_import_sizes counts = tg_import_read_sizes(op, 2, 1, x->shape.rank);
    for (int i = 0; i < starts.count; i++) {
        tg_size start = tg_build_require_extent(graph, starts.at[i]);
        tg_size rest = tg_size_sub(extent_of(op, x, i), start);
        tg_size count;
        tg_import_fill_in_missing(op, (tg_import_sizes){1, &counts.at[i]}, rest, &count);
        TG_REQUIRE(graph, tg_size_less(count, tg_size_plus(rest, 1)),
                   "cannot take {} elements from {} on, of {}", count, start, x->shape.at[i]);
        x = tg_build_slice(graph, x, i, start, count, 1);
    }
    return x;
}

// Counts a negative index from the end.
static tg_size wrap(const tg_import_op *op, tg_size index, tg_size extent) {
    return tg_size_select(tg_size_less(index, tg_import_size(op, 0)), tg_size_add(index, extent),
                          index);
}

// Positions along one axis.
typedef struct range {
    tg_size start;
    tg_size count;
    int64_t step;
} range;

// What a subscript selects: a range of each axis, and then the axes in `order`.
typedef struct subscript {
    range ranges[TG_MAX_RANK];
    int rank;
    int order[TG_MAX_RANK];
} subscript;

static range index_range(const tg_import_op *op, tg_size extent, tg_size index) {
    tg_size position = wrap(op, index, extent);
    TG_REQUIRE(
        op->graph,
        tg_size_min(tg_size_less(tg_import_size(op, -1), position), tg_size_less(position, extent)),
        "the index {} is out of range for an axis of size {}", index, extent);
    return (range){position, tg_import_size(op, 1), 1};
}

// Python's [begin:end:step], where a bound may be NULL. A bound is clamped only on the side where
// that adds elements: beyond the other, the slice is empty anyway.
static range slice_range(const tg_import_op *op, tg_size extent, tg_size begin, tg_size end,
                         int64_t step) {
    tg_size low = step > 0 ? begin : end;
    tg_size high = step > 0 ? end : begin;
    tg_size lowest = tg_import_size(op, step > 0 ? 0 : -1);
    tg_size highest = tg_size_add(extent, lowest);
    low = low ? tg_size_max(wrap(op, low, extent), lowest) : lowest;
    high = high ? tg_size_min(wrap(op, high, extent), highest) : highest;
    tg_size count =
        tg_size_ceil_div(tg_size_sub(high, low), tg_import_size(op, step > 0 ? step : -step));
    return (range){step > 0 ? low : high, tg_size_max(count, tg_import_size(op, 0)), step};
}

static bool has_bit(const tg_import_op *op, const char *mask, int bit) {
    return (uint64_t)tg_attribute_integer(op->def, mask, 0) >> bit & 1;
}

static void keep_axis(const tg_import_op *op, subscript *taken, int axis) {
    tg_import_expect(op, taken->rank < TG_MAX_IMPORTED_RANK, "fewer axes");
    taken->order[taken->rank++] = axis;
}

static void keep_whole_axes(const tg_import_op *op, subscript *taken, const tg_extents *shape,
                            int first, int end) {
    for (int axis = first; axis < end; axis++) {
        taken->ranges[axis] = slice_range(op, shape->at[axis], NULL, NULL, 1);
        keep_axis(op, taken, axis);
    }
}

static subscript read_subscript(const tg_import_op *op, const tg_extents *shape) {
    tg_integers steps = tg_import_read_integers(op, 3, 1, TG_ANY);
    tg_import_sizes begins = tg_import_read_sizes(op, 1, 1, steps.count);
    tg_import_sizes ends = tg_import_read_sizes(op, 2, 1, steps.count);
    uint64_t ellipses = (uint64_t)tg_attribute_integer(op->def, "ellipsis_mask", 0);
    tg_import_expect(op, steps.count < 32 && !(ellipses & (ellipses - 1)), "at most one ellipsis");

    int unnamed = shape->rank;
    for (int i = 0; i < steps.count; i++) {
        unnamed -= !has_bit(op, "ellipsis_mask", i) && !has_bit(op, "new_axis_mask", i);
    }
    tg_import_expect(op, unnamed >= 0, "no more indices than axes");

    subscript taken = {0};
    int axis = 0;
    for (int i = 0; i < steps.count; i++) {
        int64_t step = steps.items[i];
        if (has_bit(op, "ellipsis_mask", i)) {
            keep_whole_axes(op, &taken, shape, axis, axis + unnamed);
            axis += unnamed;
        } else if (has_bit(op, "new_axis_mask", i)) {
            keep_axis(op, &taken, TG_NO_AXIS);
        } else if (has_bit(op, "shrink_axis_mask", i)) {
            tg_import_expect(op, step > 0, "a positive step");
            taken.ranges[axis] = index_range(op, shape->at[axis], begins.at[i]);
            axis++;
        } else {
            tg_import_expect(op, step != 0 && step >= INT32_MIN && step <= INT32_MAX, "a step");
            taken.ranges[axis] =
                slice_range(op, shape->at[axis], has_bit(op, "begin_mask", i) ? NULL : begins.at[i],
                            has_bit(op, "end_mask", i) ? NULL : ends.at[i], step);
            keep_axis(op, &taken, axis++);
        }
    }
    keep_whole_axes(op, &taken, shape, axis, shape->rank);
    return taken;
}

static tg_node *import_strided_slice(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_extents shape = tg_build_shape(op->graph, x);
    subscript taken = read_subscript(op, &shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        range along = taken.ranges[axis];
        x = tg_build_slice(op->graph, x, axis, along.start, along.count, along.step);
    }
    return tg_build_rearrange(op->graph, x, taken.rank, taken.order);
}

// Puts x from `start` on into an axis of zeros, which the caller knows to be long enough. Unlike
// that of a padding, the result's extent is the very size given.
static tg_node *embed(const tg_import_op *op, tg_node *x, int axis, tg_size start, tg_size extent) {
    tg_node *zero = tg_build_number(op->graph, x->dtype, 0);
    tg_extents shape = tg_build_shape(op->graph, x);
    tg_size end = tg_size_add(start, shape.at[axis]);
    tg_node *pieces[] = {NULL, x, NULL};
    shape.at[axis] = start;
    pieces[0] = tg_build_broadcast(op->graph, zero, &shape);
    shape.at[axis] = tg_size_sub(extent, end);
    pieces[2] = tg_build_broadcast(op->graph, zero, &shape);
    return tg_build_concat(op->graph, pieces, TG_COUNT_OF(pieces), axis);
}

// Spreads x over the positions of `along` in an axis of zeros.
static tg_node *unslice(const tg_import_op *op, tg_node *x, int axis, range along, tg_size extent) {
    tg_graph *graph = op->graph;
    tg_size zero = tg_import_size(op, 0);
    tg_size one = tg_import_size(op, 1);
    tg_size step = tg_import_size(op, along.step > 0 ? along.step : -along.step);
    tg_size reach = tg_size_mul(tg_size_plus(along.count, -1), step);
    tg_size span = tg_size_max(tg_size_plus(reach, 1), zero);
    if (along.step < 0) {
        x = tg_build_reverse(graph, x, axis);
        along.start = tg_size_sub(along.start, reach);
    }
    if (step != one) {
        // A step beyond the axis is never taken, and must cost no memory.
        step = tg_size_min(step, tg_size_max(extent, one));
        x = embed(op, tg_build_insert_axis(graph, x, axis + 1), axis + 1, zero, step);
        x = tg_build_slice(graph, tg_build_merge_axes(graph, x, axis), axis, zero, span, 1);
    }
    // An empty range may start anywhere.
    return embed(op, x, axis, tg_size_select(tg_size_less(zero, span), along.start, zero), extent);
}

static tg_node *import_strided_slice_grad(tg_import_op *op) {
    tg_extents shape = tg_import_read_shape(op, 0);
    subscript taken = read_subscript(op, &shape);
    tg_node *x = op->inputs[4];
    tg_import_expect(op, x->shape.rank == taken.rank, "a gradient of the slice's rank");
    int order[TG_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        order[axis] = TG_NO_AXIS;
    }
    for (int i = 0; i < taken.rank; i++) {
        if (taken.order[i] != TG_NO_AXIS) {
            order[taken.order[i]] = i;
            tg_build_require_equal(op->graph, x->shape.at[i], taken.ranges[taken.order[i]].count,
                                   "a gradient of size {} does not fit a slice of {}");
        }
    }
    x = tg_build_rearrange(op->graph, x, shape.rank, order);
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        x = unslice(op, x, axis, taken.ranges[axis], shape.at[axis]);
    }
    return x;
}

static int output_count(const tg_import_op *op, const char *attribute) {
    int64_t count = tg_attribute_integer(op->def, attribute, 0);
    tg_import_expect(op, count > 0 && count <= INT16_MAX, "a modest number of outputs");
    return (int)count;
}

static void split(tg_import_op *op, tg_node *x, int axis, const tg_size *extents, int count) {
    tg_size total = tg_import_size(op, 0);
    for (int i = 0; i < count; i++) {
        total = tg_size_add(total, extents[i]);
    }
    tg_build_require_equal(op->graph, x->shape.at[axis], total,
                           "an axis of size {} does not split into pieces that total {}");
    tg_size start = tg_import_size(op, 0);
    for (int i = 0; i < count; i++) {
        TG_PUSH(op->graph->arena, &op->outputs,
                tg_build_slice(op->graph, x, axis, start, extents[i], 1));
        start = tg_size_add(start, extents[i]);
    }
}

static void split_evenly(tg_import_op *op, tg_node *x, int axis, tg_size each, int count) {
    tg_size *extents = TG_NEW(op->graph->arena, tg_size, count);
    for (int i = 0; i < count; i++) {
        extents[i] = each;
    }
    split(op, x, axis, extents, count);
}

static tg_node *import_split(tg_import_op *op) {
    tg_node *x = op->inputs[1];
    int axis = tg_import_read_axis(op, 0, x->shape.rank);
    int count = output_count(op, "num_split");
    split_evenly(op, x, axis, tg_size_div(extent_of(op, x, axis), tg_import_size(op, count)),
                 count);
    return NULL;
}

static tg_node *import_split_v(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    int axis = tg_import_read_axis(op, 2, x->shape.rank);
    tg_import_sizes sizes = tg_import_read_sizes(op, 1, 1, output_count(op, "num_split"));
    tg_size rest = extent_of(op, x, axis);
    for (int i = 0; i < sizes.count; i++) {
        rest = tg_size_sub(rest, tg_size_max(sizes.at[i], tg_import_size(op, 0)));
    }
    tg_size *extents = TG_NEW(op->graph->arena, tg_size, sizes.count);
    tg_import_fill_in_missing(op, sizes, rest, extents);
    split(op, x, axis, extents, sizes.count);
    return NULL;
}

static tg_node *import_unpack(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    int axis = tg_import_axis(op, tg_attribute_integer(op->def, "axis", 0), x->shape.rank);
    split_evenly(op, x, axis, tg_import_size(op, 1), output_count(op, "num"));
    TG_FOR_EACH (piece, &op->outputs) {
        *piece = tg_build_drop_axis(op->graph, *piece, axis);
    }
    return NULL;
}

static tg_node *import_pack(tg_import_op *op) {
    int rank = op->inputs[0]->shape.rank;
    int axis = tg_import_axis(op, tg_attribute_integer(op->def, "axis", 0), rank + 1);
    tg_node **pieces = TG_NEW(op->graph->arena, tg_node *, op->input_count);
    for (int i = 0; i < op->input_count; i++) {
        tg_import_require_same_shape(op, op->inputs[0], op->inputs[i]);
        pieces[i] = tg_build_insert_axis(op->graph, op->inputs[i], axis);
    }
    return tg_build_concat(op->graph, pieces, op->input_count, axis);
}

static tg_node *import_concat(tg_import_op *op) {
    int count = op->input_count - 1;
    return tg_build_concat(op->graph, op->inputs, count,
                           tg_import_read_axis(op, count, op->inputs[0]->shape.rank));
}

// x as a list of rows, one for each of the indices, whose shape its own begins with.
static tg_node *rows_for(const tg_import_op *op, tg_node *x, const tg_node *indices) {
    tg_import_expect(op, x->shape.rank >= indices->shape.rank, "a row for each index");
    for (int i = 0; i < indices->shape.rank; i++) {
        tg_build_require_equal(op->graph, x->shape.at[i], indices->shape.at[i],
                               "data of size {} does not match indices of size {}");
    }
    return tg_build_flatten(op->graph, x, 0, indices->shape.rank);
}

// The indices decide the result's shape, so they must be constant.
static tg_node *import_dynamic_stitch(tg_import_op *op) {
    tg_graph *graph = op->graph;
    int count = op->input_count / 2;
    tg_node **lists = TG_NEW(graph->arena, tg_node *, count);
    tg_integers *indices = TG_NEW(graph->arena, tg_integers, count);
    int total = 0;
    for (int i = 0; i < count; i++) {
        indices[i] = tg_import_read_integers(op, i, TG_ANY, TG_ANY);
        lists[i] = rows_for(op, op->inputs[count + i], op->inputs[i]);
        total += indices[i].count;
    }
    tg_node *all = tg_build_concat(graph, lists, count, 0); // Requires rows of one shape.
    tg_node **rows = TG_NEW(graph->arena, tg_node *, total);
    int length = 0;
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < indices[i].count; j++) {
            int64_t index = indices[i].items[j];
            tg_import_expect(op, index >= 0 && index < total, "indices without gaps");
            rows[index] =
                tg_build_slice(graph, lists[i], 0, tg_import_size(op, j), tg_import_size(op, 1), 1);
            length = index < length ? length : (int)index + 1;
        }
    }
    for (int i = 0; i < length; i++) {
        tg_import_expect(op, rows[i], "indices without gaps");
    }
    return length > 0 ? tg_build_concat(graph, rows, length, 0) : all;
}

static tg_node *import_pad(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_node *value = op->input_count > 2 ? op->inputs[2] : tg_build_number(op->graph, x->dtype, 0);
    tg_import_expect(op, value->shape.rank == 0, "a scalar value");
    tg_import_sizes margins = tg_import_read_margins(op, 1, x->shape.rank);
    for (int i = margins.count - 2; i >= 0; i -= 2) {
        x = tg_build_pad(op->graph, x, i / 2, margins.at[i], margins.at[i + 1], value);
    }
    return x;
}

// The stretches of an axis that a mirror repeats: `before` elements from `first` on, and `after`
// elements up to `end`.
typedef struct mirror {
    tg_size before;
    tg_size after;
    tg_size first;
    tg_size end;
} mirror;

static mirror fit_mirror(const tg_import_op *op, const tg_size *margins, tg_size extent) {
    bool skips_edge = strcmp(tg_attribute_string(op->def, "mode", ""), "REFLECT") == 0;
    mirror fitted = {margins[0], margins[1], tg_import_size(op, skips_edge),
                     tg_size_plus(extent, -skips_edge)};
    TG_REQUIRE(op->graph,
               tg_size_less(tg_size_max(fitted.before, fitted.after), tg_size_plus(fitted.end, 1)),
               "cannot mirror {} and {} elements of {}", fitted.before, fitted.after, extent);
    return fitted;
}

// The `count` elements before `end`, last first.
static tg_node *backwards_from(const tg_import_op *op, tg_node *x, int axis, tg_size end,
                               tg_size count) {
    return tg_build_slice(op->graph, x, axis, tg_size_plus(end, -1), count, -1);
}

static tg_node *import_mirror_pad(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_import_sizes margins = tg_import_read_margins(op, 1, x->shape.rank);
    for (int i = margins.count - 2; i >= 0; i -= 2) {
        int axis = i / 2;
        mirror along = fit_mirror(op, &margins.at[i], extent_of(op, x, axis));
        tg_node *pieces[] = {NULL, x, NULL};
        pieces[0] =
            backwards_from(op, x, axis, tg_size_add(along.first, along.before), along.before);
        pieces[2] = backwards_from(op, x, axis, along.end, along.after);
        x = tg_build_concat(op->graph, pieces, TG_COUNT_OF(pieces), axis);
    }
    return x;
}

static tg_node *import_mirror_pad_grad(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_import_sizes margins = tg_import_read_margins(op, 1, x->shape.rank);
    for (int i = 0; i < margins.count; i += 2) {
        int axis = i / 2;
        tg_size padded = extent_of(op, x, axis);
        tg_size extent = tg_size_sub(padded, tg_size_add(margins.at[i], margins.at[i + 1]));
        mirror along = fit_mirror(op, &margins.at[i], extent);
        tg_node *sum = tg_build_slice(graph, x, axis, along.before, extent, 1);
        if (!tg_size_is(along.before, 0)) {
            tg_node *head = backwards_from(op, x, axis, along.before, along.before);
            sum = tg_build_binary(graph, TG_ADD, sum, embed(op, head, axis, along.first, extent));
        }
        if (!tg_size_is(along.after, 0)) {
            tg_node *tail = backwards_from(op, x, axis, padded, along.after);
            tg_size start = tg_size_sub(along.end, along.after);
            sum = tg_build_binary(graph, TG_ADD, sum, embed(op, tail, axis, start, extent));
        }
        x = sum;
    }
    return x;
}

static tg_node *import_roll(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    int list_rank = op->inputs[2]->shape.rank;
    tg_import_expect(op, list_rank <= 1 && x->shape.rank > 0, "a list of axes");
    tg_integers axes = tg_import_read_integers(op, 2, list_rank, TG_ANY);
    tg_import_sizes shifts = tg_import_read_sizes(op, 1, list_rank, axes.count);
    for (int i = 0; i < axes.count; i++) {
        int axis = tg_import_axis(op, axes.items[i], x->shape.rank);
        tg_size extent = extent_of(op, x, axis);
        tg_size moved = tg_size_mod(shifts.at[i], tg_size_max(extent, tg_import_size(op, 1)));
        tg_size rest = tg_size_sub(extent, moved);
        tg_node *pieces[2];
        pieces[0] = tg_build_slice(op->graph, x, axis, rest, moved, 1);
        pieces[1] = tg_build_slice(op->graph, x, axis, tg_import_size(op, 0), rest, 1);
        x = tg_build_concat(op->graph, pieces, TG_COUNT_OF(pieces), axis);
    }
    return x;
}

static tg_node *import_reverse(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_import_expect(op, op->inputs[1]->shape.rank == 1, "a list of axes");
    uint32_t axis_set = tg_import_read_axis_set(op, 1, x->shape.rank);
    for (int i = 0; i < x->shape.rank; i++) {
        x = axis_set >> i & 1 ? tg_build_reverse(op->graph, x, i) : x;
    }
    return x;
}

static const tg_import_row rows[] = {
    {"ConcatV2", -2, TG_ALL_DTYPES, 0, import_concat, NULL},
    {"DynamicStitch", -2, TG_ALL_DTYPES, 0, import_dynamic_stitch,
     "The indices must be constant, without gaps, and at most 64 in each list"},
    {"MirrorPad", 2, TG_ALL_DTYPES, 0, import_mirror_pad, NULL},
    {"MirrorPadGrad", 2, TG_ALL_NUMBERS | TG_WIDENED, 0, import_mirror_pad_grad, NULL},
    {"Pack", -1, TG_ALL_DTYPES, 0, import_pack, NULL},
    {"Pad", 2, TG_ALL_DTYPES, 0, import_pad, NULL},
    {"PadV2", 3, TG_ALL_DTYPES, 0, import_pad, NULL},
    {"ReverseV2", 2, TG_ALL_DTYPES, 0, import_reverse, NULL},
    {"Roll", 3, TG_ALL_DTYPES, 0, import_roll, NULL},
    {"Slice", 3, TG_ALL_DTYPES, 0, import_slice, NULL},
    {"Split", 2, TG_ALL_DTYPES, 0, import_split, NULL},
    {"SplitV", 3, TG_ALL_DTYPES, 0, import_split_v, NULL},
    {"StridedSlice", 4, TG_ALL_DTYPES, 0, import_strided_slice, NULL},
    {"StridedSliceGrad", 5, TG_ALL_DTYPES, 0, import_strided_slice_grad, NULL},
    {"Unpack", 1, TG_ALL_DTYPES, 0, import_unpack, NULL},
};

const tg_import_table tg_slice_ops = {"Pieces", rows, TG_COUNT_OF(rows)};
