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

// A resizing, or the one that a gradient belongs to. Each has a height and a width.
typedef struct resizing {
    const tg_size *from;
    const tg_size *to;
} resizing;

static resizing check_resizing(const tg_import_op *op, const tg_size *from, const tg_size *to) {
    tg_import_expect(op, !aligns_corners(op) || !has_half_pixels(op), "one way to align");
    tg_size least = tg_size_min(tg_size_min(from[0], from[1]), tg_size_min(to[0], to[1]));
    TG_REQUIRE(op->graph, tg_size_less(tg_import_size(op, 0), least),
               "cannot resize {} by {} to {} by {}", from[0], from[1], to[0], to[1]);
    return (resizing){from, to};
}

static resizing read_resizing(const tg_import_op *op) {
    const tg_size *image = read_image(op)->shape.at;
    TG_REQUIRE(op->graph, tg_size_less(tg_import_size(op, 0), image[3]),
               "cannot resize an image of {} channels", image[3]);
    return check_resizing(op, image + 1, tg_import_read_sizes(op, 1, 1, 2).at);
}

// Where each new position lies among the old ones, rounded just as TensorFlow does.
static tg_node *scale_positions(const tg_import_op *op, resizing sizes, int axis) {
    tg_graph *graph = op->graph;
    tg_size count = tg_build_require_extent(graph, sizes.to[axis - 1]);
    tg_size unscaled =
        tg_size_times(tg_size_less(tg_import_size(op, 1), count), aligns_corners(op));
    tg_node *from = tg_build_size(graph, TG_F32, tg_size_sub(sizes.from[axis - 1], unscaled));
    tg_node *to = tg_build_size(graph, TG_F32, tg_size_sub(count, unscaled));
    tg_node *positions = tg_build_cast(graph, tg_build_iota(graph, 1, 0, count), TG_F32);
    if (has_half_pixels(op)) {
        positions = tg_build_with_number(graph, TG_ADD, positions, 0.5);
    }
    return tg_build_binary(graph, TG_MUL, positions, tg_build_binary(graph, TG_DIV, from, to));
}

static tg_node *find_nearest(const tg_import_op *op, resizing sizes, int axis) {
    tg_graph *graph = op->graph;
    tg_node *positions = scale_positions(op, sizes, axis);
    if (!aligns_corners(op)) {
        return positions;
    }
    // Rounds halves up. Doubling first is exact, which adding a half is not.
    positions = tg_build_unary(graph, TG_FLOOR, tg_build_with_number(graph, TG_MUL, positions, 2));
    return tg_build_unary(graph, TG_CEIL, tg_build_with_number(graph, TG_MUL, positions, 0.5));
}

typedef struct neighbours {
    tg_node *low;
    tg_node *high;
    tg_node *weight; // Of the high one, shaped to broadcast along its axis of an image.
} neighbours;

static neighbours find_neighbours(const tg_import_op *op, resizing sizes, int axis) {
    tg_graph *graph = op->graph;
    tg_node *positions = tg_build_with_number(graph, TG_SUB, scale_positions(op, sizes, axis),
                                              has_half_pixels(op) ? 0.5 : 0);
    tg_node *low = tg_build_unary(graph, TG_FLOOR, positions);
    tg_node *weight = tg_build_binary(graph, TG_SUB, positions, low);
    for (int i = axis; i < 3; i++) {
        weight = tg_build_insert_axis(graph, weight, 1);
    }
    return (neighbours){low, tg_build_unary(graph, TG_CEIL, positions), weight};
}

static tg_node *sample(tg_graph *graph, tg_node *x, int axis, tg_node *positions) {
    return tg_build_gather_clamped(graph, x, tg_build_cast(graph, positions, TG_I32), axis, 0);
}

// The gradient of `sample`, added to `sums`. Those have `axis` first.
static tg_node *add_samples(tg_graph *graph, tg_node *sums, tg_node *gradient, int axis,
                            tg_node *positions) {
    tg_node *last = tg_build_size(graph, TG_I32, tg_size_plus(sums->shape.at[0], -1));
    tg_node *rows = tg_build_binary(graph, TG_MIN, tg_build_cast(graph, positions, TG_I32), last);
    return tg_build_scatter(graph, TG_ADD, sums, 1, tg_build_with_number(graph, TG_MAX, rows, 0),
                            tg_build_move_axis(graph, gradient, axis, 0));
}

static tg_node *begin_sums(tg_graph *graph, tg_node *gradient, resizing sizes, int axis) {
    tg_extents shape = tg_build_move_axis(graph, gradient, axis, 0)->shape;
    shape.at[0] = tg_build_require_extent(graph, sizes.from[axis - 1]);
    return tg_build_broadcast(graph, tg_build_number(graph, gradient->dtype, 0), &shape);
}

static tg_node *import_resize_nearest(tg_import_op *op) {
    resizing sizes = read_resizing(op);
    tg_node *x = op->inputs[0];
    for (int axis = 2; axis >= 1; axis--) {
        x = sample(op->graph, x, axis, find_nearest(op, sizes, axis));
    }
    return tg_import_in_format(op, x);
}

static tg_node *import_resize_nearest_gradient(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *gradient = read_image(op);
    resizing sizes =
        check_resizing(op, tg_import_read_sizes(op, 1, 1, 2).at, gradient->shape.at + 1);
    for (int axis = 1; axis <= 2; axis++) {
        tg_node *sums = add_samples(graph, begin_sums(graph, gradient, sizes, axis), gradient, axis,
                                    find_nearest(op, sizes, axis));
        gradient = tg_build_move_axis(graph, sums, 0, axis);
    }
    return tg_import_in_format(op, gradient);
}

static tg_node *import_resize_bilinear(tg_import_op *op) {
    tg_graph *graph = op->graph;
    resizing sizes = read_resizing(op);
    tg_node *x = tg_build_cast(graph, op->inputs[0], TG_F32);
    // TensorFlow copies an image that keeps its size, so its infinities do not become NaN.
    tg_size keeps_size = tg_size_mul(tg_size_equal(sizes.to[0], sizes.from[0]),
                                     tg_size_equal(sizes.to[1], sizes.from[1]));
    tg_node *is_copy = tg_build_cast(graph, tg_build_size(graph, TG_I32, keeps_size), TG_BOOL);
    for (int axis = 2; axis >= 1; axis--) {
        neighbours near = find_neighbours(op, sizes, axis);
        tg_node *low = sample(graph, x, axis, near.low);
        tg_node *rise = tg_build_binary(graph, TG_SUB, sample(graph, x, axis, near.high), low);
        x = tg_build_select(
            graph, is_copy, low,
            tg_build_binary(graph, TG_ADD, low, tg_build_binary(graph, TG_MUL, rise, near.weight)));
    }
    return tg_import_in_format(op, x);
}

// The gradient that comes in is f32, whatever the image's dtype.
static tg_node *import_resize_bilinear_gradient(tg_import_op *op) {
    tg_graph *graph = op->graph;
    const tg_node *image = tg_import_image(op, 1, 4);
    tg_node *gradient =
        tg_build_cast(graph, read_image(op), image->dtype == TG_F64 ? TG_F64 : TG_F32);
    tg_build_require_equal(graph, gradient->shape.at[0], image->shape.at[0],
                           "the gradient has a batch of {} and the image of {}");
    tg_build_require_equal(graph, gradient->shape.at[3], image->shape.at[3],
                           "the gradient has {} channels and the image {}");
    resizing sizes = check_resizing(op, image->shape.at + 1, op->inputs[0]->shape.at + 1);
    for (int axis = 1; axis <= 2; axis++) {
        neighbours near = find_neighbours(op, sizes, axis);
        tg_node *weight = tg_build_cast(graph, near.weight, gradient->dtype);
        tg_node *rest =
            tg_build_binary(graph, TG_SUB, tg_build_number(graph, gradient->dtype, 1), weight);
        tg_node *sums = add_samples(graph, begin_sums(graph, gradient, sizes, axis),
                                    tg_build_binary(graph, TG_MUL, gradient, rest), axis, near.low);
        sums = add_samples(graph, sums, tg_build_binary(graph, TG_MUL, gradient, weight), axis,
                           near.high);
        gradient = tg_build_move_axis(graph, sums, 0, axis);
    }
    return tg_import_in_format(op, tg_build_cast(graph, gradient, image->dtype));
}

enum {
    NUMBERS = TG_FLOATS | TG_ALL_INTEGERS,
    PIXELS = NUMBERS & ~(1 << TG_U32 | 1 << TG_U64),
    SUMMED_PIXELS = TG_FLOATS | TG_WIDENED | 1 << TG_I8 | 1 << TG_U8 | 1 << TG_I32,
};

static const tg_import_row rows[] = {
    {"DepthToSpace", 1, TG_ALL_DTYPES, 0, import_depth_to_space, NULL},
    {"ExtractImagePatches", 1, NUMBERS, 2, import_patches, NULL},
    {"ExtractVolumePatches", 1, NUMBERS, 3, import_patches, NULL},
    {"ResizeBilinear", 2, PIXELS, 0, import_resize_bilinear, NULL},
    {"ResizeBilinearGrad", 2, TG_FLOATS, 0, import_resize_bilinear_gradient, NULL},
    {"ResizeNearestNeighbor", 2, PIXELS, 0, import_resize_nearest, NULL},
    {"ResizeNearestNeighborGrad", 2, SUMMED_PIXELS, 0, import_resize_nearest_gradient, NULL},
    {"SpaceToDepth", 1, TG_ALL_DTYPES, 0, import_space_to_depth, NULL},
};

const tg_import_table tg_image_ops = {"Images", rows, TG_COUNT_OF(rows)};
