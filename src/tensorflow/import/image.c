// Ops that change the resolution of images of shape [batch, height, width, channels].
#include "tensorflow/import/window.h"

static tg_node *read_image(const tg_import_op *op) {
    return tg_import_image(op, 0, 4);
}

static tg_size read_block_size(const tg_import_op *op) {
    int64_t size = tg_attribute_integer(op->def, "block_size", 0);
    tg_import_expect(op, size > 1, "a block of several positions");
    return tg_import_size(op, size);
}

static tg_node *import_depth_to_space(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = tg_build_split_axis(graph, read_image(op), 3, read_block_size(op), NULL);
    x = tg_build_split_axis(graph, x, 4, read_block_size(op), NULL);
    x = tg_build_move_axis(graph, x, 3, 2);
    return tg_import_in_format(op, tg_build_merge_axes(graph, tg_build_merge_axes(graph, x, 3), 1));
}

static tg_node *import_space_to_depth(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = tg_build_split_axis(graph, read_image(op), 2, NULL, read_block_size(op));
    x = tg_build_split_axis(graph, x, 1, NULL, read_block_size(op));
    x = tg_build_move_axis(graph, x, 2, 3);
    return tg_import_in_format(op, tg_build_merge_axes(graph, tg_build_merge_axes(graph, x, 4), 3));
}

static tg_node *import_patches(tg_import_op *op) {
    tg_graph *graph = op->graph;
    int last = op->variant + 1;
    tg_node *x = tg_import_image(op, 0, last + 1);
    const int64_t *sizes = tg_import_spatial_attribute(op, "ksizes");
    const int64_t *rates = op->variant == 2 ? tg_import_spatial_attribute(op, "rates") : NULL;
    tg_size taps[TG_MAX_WINDOW_RANK];
    for (int i = 0; i < op->variant; i++) {
        taps[i] = tg_import_size(op, sizes[i]);
    }
    tg_window window =
        tg_import_window(op, &x->shape, taps, tg_import_spatial_attribute(op, "strides"), rates);
    tg_node *patches = tg_build_slide(graph, x, &window, tg_scalar_of(x->dtype, 0));
    tg_extents shape = tg_build_shape(graph, patches);
    shape.at[last] = tg_size_product(graph->sizes, shape.at + last, shape.rank - last);
    shape.rank = last + 1;
    return tg_build_reshape(graph, patches, &shape);
}

static bool aligns_corners(const tg_import_op *op) {
    return tg_attribute_bool(op->def, "align_corners", false);
}

static bool has_half_pixels(const tg_import_op *op) {
    return tg_attribute_bool(op->def, "half_pixel_centers", false);
}

// Gives the new height and width.
static tg_import_sizes read_resize(const tg_import_op *op) {
    const tg_size *from = read_image(op)->shape.at;
    tg_import_expect(op, !aligns_corners(op) || !has_half_pixels(op), "one way to align");
    tg_import_sizes to = tg_import_read_sizes(op, 1, 1, 2);
    tg_size least = tg_size_min(tg_size_min(from[1], from[2]), tg_size_min(to.at[0], to.at[1]));
    TG_REQUIRE(op->graph, tg_size_less(tg_import_size(op, 0), tg_size_min(least, from[3])),
               "cannot resize {} by {} by {} to {} by {}", from[1], from[2], from[3], to.at[0],
               to.at[1]);
    return to;
}

// Where each of `count` new positions lies among the old ones, rounded just as TensorFlow does.
static tg_node *scale_positions(const tg_import_op *op, int axis, tg_size count) {
    tg_graph *graph = op->graph;
    count = tg_build_require_extent(graph, count);
    tg_size unscaled =
        tg_size_times(tg_size_less(tg_import_size(op, 1), count), aligns_corners(op));
    tg_node *from =
        tg_build_size(graph, TG_F32, tg_size_sub(op->inputs[0]->shape.at[axis], unscaled));
    tg_node *to = tg_build_size(graph, TG_F32, tg_size_sub(count, unscaled));
    tg_node *positions = tg_build_cast(graph, tg_build_iota(graph, 1, 0, count), TG_F32);
    if (has_half_pixels(op)) {
        positions = tg_build_with_number(graph, TG_ADD, positions, 0.5);
    }
    return tg_build_binary(graph, TG_MUL, positions, tg_build_binary(graph, TG_DIV, from, to));
}

static tg_node *sample(tg_graph *graph, tg_node *x, int axis, tg_node *positions) {
    return tg_build_gather_clamped(graph, x, tg_build_cast(graph, positions, TG_I32), axis, 0);
}

static tg_node *import_resize_nearest(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_import_sizes to = read_resize(op);
    tg_node *x = op->inputs[0];
    for (int axis = 2; axis >= 1; axis--) {
        tg_node *positions = scale_positions(op, axis, to.at[axis - 1]);
        if (aligns_corners(op)) {
            // Rounds halves up. Doubling first is exact, which adding a half is not.
            positions = tg_build_with_number(graph, TG_MUL, positions, 2);
            positions = tg_build_unary(graph, TG_FLOOR, positions);
            positions = tg_build_with_number(graph, TG_MUL, positions, 0.5);
            positions = tg_build_unary(graph, TG_CEIL, positions);
        }
        x = sample(graph, x, axis, positions);
    }
    return x;
}

static tg_node *import_resize_bilinear(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_import_sizes to = read_resize(op);
    tg_node *x = tg_build_cast(graph, op->inputs[0], TG_F32);
    // TensorFlow copies an image that keeps its size, so its infinities do not become NaN.
    tg_size keeps_size = tg_size_mul(tg_size_equal(to.at[0], x->shape.at[1]),
                                     tg_size_equal(to.at[1], x->shape.at[2]));
    tg_node *is_copy = tg_build_cast(graph, tg_build_size(graph, TG_I32, keeps_size), TG_BOOL);
    for (int axis = 2; axis >= 1; axis--) {
        tg_node *positions = scale_positions(op, axis, to.at[axis - 1]);
        positions = tg_build_with_number(graph, TG_SUB, positions, has_half_pixels(op) ? 0.5 : 0);
        tg_node *whole = tg_build_unary(graph, TG_FLOOR, positions);
        tg_node *weight = tg_build_binary(graph, TG_SUB, positions, whole);
        for (int i = axis; i < 3; i++) {
            weight = tg_build_insert_axis(graph, weight, 1);
        }
        tg_node *low = sample(graph, x, axis, whole);
        tg_node *high = sample(graph, x, axis, tg_build_unary(graph, TG_CEIL, positions));
        tg_node *rise = tg_build_binary(graph, TG_SUB, high, low);
        x = tg_build_select(
            graph, is_copy, low,
            tg_build_binary(graph, TG_ADD, low, tg_build_binary(graph, TG_MUL, rise, weight)));
    }
    return x;
}

enum {
    NUMBERS = TG_FLOATS | TG_ALL_INTEGERS
};

static const tg_import_row rows[] = {
    {"DepthToSpace", 1, TG_ALL_DTYPES, 0, import_depth_to_space, NULL},
    {"ExtractImagePatches", 1, NUMBERS, 2, import_patches, NULL},
    {"ExtractVolumePatches", 1, NUMBERS, 3, import_patches, NULL},
    {"ResizeBilinear", 2, NUMBERS, 0, import_resize_bilinear, NULL},
    {"ResizeNearestNeighbor", 2, NUMBERS, 0, import_resize_nearest, NULL},
    {"SpaceToDepth", 1, TG_ALL_DTYPES, 0, import_space_to_depth, NULL},
};

const tg_import_table tg_image_ops = {"Images", rows, TG_COUNT_OF(rows)};
