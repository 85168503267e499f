// Resizes images of shape [batch, height, width, channels], one axis after the other.
#include "tensorflow/import/window.h"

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
    const tg_size *image = tg_import_image(op, 0, 4)->shape.at;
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
    tg_node *positions = scale_positions(op, sizes, axis);
    return aligns_corners(op) ? tg_import_round_position(op->graph, positions) : positions;
}

// The old positions that each new one is blended from. Weights broadcast along an image's axis.
typedef struct blend {
    int count;
    tg_node *positions[4];
    tg_node *weights[4];
} blend;

// The old position at or before each new one, and the fraction that is left.
static tg_node *find_low(const tg_import_op *op, resizing sizes, int axis, tg_node **out_fraction) {
    tg_graph *graph = op->graph;
    tg_node *positions = tg_build_with_number(graph, TG_SUB, scale_positions(op, sizes, axis),
                                              has_half_pixels(op) ? 0.5 : 0);
    tg_node *low = tg_build_unary(graph, TG_FLOOR, positions);
    *out_fraction = tg_build_binary(graph, TG_SUB, positions, low);
    return low;
}

static blend along_axis(tg_graph *graph, blend near, int axis) {
    for (int i = 0; i < near.count; i++) {
        for (int j = axis; j < 3; j++) {
            near.weights[i] = tg_build_insert_axis(graph, near.weights[i], 1);
        }
    }
    return near;
}

static blend blend_linearly(const tg_import_op *op, resizing sizes, int axis) {
    tg_graph *graph = op->graph;
    tg_node *fraction;
    tg_node *low = find_low(op, sizes, axis, &fraction);
    tg_node *high = tg_build_binary(graph, TG_ADD, low, tg_build_unary(graph, TG_CEIL, fraction));
    tg_node *rest = tg_build_binary(graph, TG_SUB, tg_build_number(graph, TG_F32, 1), fraction);
    return along_axis(graph, (blend){2, {low, high}, {rest, fraction}}, axis);
}

// Keys' kernel, for a distance of at most 1 or of between 1 and 2.
static tg_node *weigh_cubically(const tg_import_op *op, tg_node *distance, bool is_far) {
    double a = has_half_pixels(op) ? -0.5 : -0.75;
    const double coefficients[2][4] = {{a + 2, -a - 3, 0, 1}, {a, -5 * a, 8 * a, -4 * a}};
    tg_node *weight = tg_build_number(op->graph, TG_F32, coefficients[is_far][0]);
    for (int i = 1; i < 4; i++) {
        weight = tg_build_binary(op->graph, TG_MUL, weight, distance);
        weight = tg_build_with_number(op->graph, TG_ADD, weight, coefficients[is_far][i]);
    }
    return weight;
}

// Gives no weight to the positions outside the image, and shares theirs among the others.
static void weigh_inside(tg_graph *graph, blend *near, tg_size extent) {
    tg_node *zero = tg_build_number(graph, TG_F32, 0);
    tg_node *end = tg_build_size(graph, TG_F32, extent);
    tg_node *total = zero;
    for (int i = 0; i < near->count; i++) {
        tg_node *is_inside =
            tg_build_binary(graph, TG_AND, tg_build_binary(graph, TG_LE, zero, near->positions[i]),
                            tg_build_binary(graph, TG_LT, near->positions[i], end));
        near->weights[i] = tg_build_select(graph, is_inside, near->weights[i], zero);
        total = tg_build_binary(graph, TG_ADD, total, near->weights[i]);
    }
    for (int i = 0; i < near->count; i++) {
        near->weights[i] = tg_build_binary(graph, TG_DIV, near->weights[i], total);
    }
}

static blend blend_cubically(const tg_import_op *op, resizing sizes, int axis) {
    tg_graph *graph = op->graph;
    tg_node *fraction;
    tg_node *low = find_low(op, sizes, axis, &fraction);
    // TensorFlow looks its weights up in a table of 1024 steps.
    fraction = tg_build_unary(graph, TG_ROUND, tg_build_with_number(graph, TG_MUL, fraction, 1024));
    fraction = tg_build_with_number(graph, TG_MUL, fraction, 1.0 / 1024);
    blend near = {.count = 4};
    for (int i = 0; i < near.count; i++) {
        tg_node *distance =
            tg_build_unary(graph, TG_ABS, tg_build_with_number(graph, TG_SUB, fraction, i - 1));
        near.positions[i] = tg_build_with_number(graph, TG_ADD, low, i - 1);
        near.weights[i] = weigh_cubically(op, distance, i == 0 || i == 3);
    }
    if (has_half_pixels(op)) {
        weigh_inside(graph, &near, sizes.from[axis - 1]);
    }
    return along_axis(graph, near, axis);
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
    tg_node *gradient = tg_import_image(op, 0, 4);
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
    tg_node *is_copy = tg_build_size(graph, TG_BOOL, keeps_size);
    for (int axis = 2; axis >= 1; axis--) {
        blend near = blend_linearly(op, sizes, axis);
        tg_node *low = sample(graph, x, axis, near.positions[0]);
        tg_node *rise =
            tg_build_binary(graph, TG_SUB, sample(graph, x, axis, near.positions[1]), low);
        x = tg_build_select(graph, is_copy, low,
                            tg_build_binary(graph, TG_ADD, low,
                                            tg_build_binary(graph, TG_MUL, rise, near.weights[1])));
    }
    return tg_import_in_format(op, x);
}

static tg_node *import_resize_bicubic(tg_import_op *op) {
    tg_graph *graph = op->graph;
    resizing sizes = read_resizing(op);
    tg_node *x = tg_build_cast(graph, op->inputs[0], TG_F32);
    for (int axis = 1; axis <= 2; axis++) {
        blend near = blend_cubically(op, sizes, axis);
        tg_node *sum = NULL;
        for (int i = 0; i < near.count; i++) {
            tg_node *term = tg_build_binary(
                graph, TG_MUL, sample(graph, x, axis, near.positions[i]), near.weights[i]);
            sum = sum ? tg_build_binary(graph, TG_ADD, sum, term) : term;
        }
        x = sum;
    }
    return tg_import_in_format(op, x);
}

// The variant is how many positions are blended along an axis. The gradient that comes in is f32,
// whatever the image's dtype.
static tg_node *import_blend_gradient(tg_import_op *op) {
    tg_graph *graph = op->graph;
    const tg_node *image = tg_import_image(op, 1, 4);
    tg_node *gradient =
        tg_build_cast(graph, tg_import_image(op, 0, 4), image->dtype == TG_F64 ? TG_F64 : TG_F32);
    tg_build_require_equal(graph, gradient->shape.at[0], image->shape.at[0],
                           "the gradient has a batch of {} and the image of {}");
    tg_build_require_equal(graph, gradient->shape.at[3], image->shape.at[3],
                           "the gradient has {} channels and the image {}");
    resizing sizes = check_resizing(op, image->shape.at + 1, op->inputs[0]->shape.at + 1);
    for (int axis = 1; axis <= 2; axis++) {
        blend near = (op->variant == 2 ? blend_linearly : blend_cubically)(op, sizes, axis);
        tg_node *sums = begin_sums(graph, gradient, sizes, axis);
        for (int i = 0; i < near.count; i++) {
            tg_node *weight = tg_build_cast(graph, near.weights[i], gradient->dtype);
            sums = add_samples(graph, sums, tg_build_binary(graph, TG_MUL, gradient, weight), axis,
                               near.positions[i]);
        }
        gradient = tg_build_move_axis(graph, sums, 0, axis);
    }
    return tg_import_in_format(op, tg_build_cast(graph, gradient, image->dtype));
}

enum {
    PIXELS = TG_ALL_NUMBERS & ~(1 << TG_U32 | 1 << TG_U64),
    SUMMED_PIXELS = TG_FLOATS | TG_WIDENED | 1 << TG_I8 | 1 << TG_U8 | 1 << TG_I32,
};

static const tg_import_row rows[] = {
    {"ResizeBicubic", 2, PIXELS, 0, import_resize_bicubic, NULL},
    {"ResizeBicubicGrad", 2, TG_FLOATS & ~TG_HALVES, 4, import_blend_gradient, NULL},
    {"ResizeBilinear", 2, PIXELS, 0, import_resize_bilinear, NULL},
    {"ResizeBilinearGrad", 2, TG_FLOATS, 2, import_blend_gradient, NULL},
    {"ResizeNearestNeighbor", 2, PIXELS, 0, import_resize_nearest, NULL},
    {"ResizeNearestNeighborGrad", 2, SUMMED_PIXELS, 0, import_resize_nearest_gradient, NULL},
};

const tg_import_table tg_resize_ops = {"Resizing", rows, TG_COUNT_OF(rows)};
