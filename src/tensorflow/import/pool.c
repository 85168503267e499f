// Pooling and its gradients.
#include "tensorflow/import/window.h"

static tg_node *read_image(const tg_import_op *op, int input) {
    return tg_import_image(op, input, op->variant + 2);
}

// The V2 ops have no such attribute, but take it as an input that is `from_end` before their end.
static const int64_t *read_spatial(const tg_import_op *op, const char *name, int from_end) {
    if (tg_attribute_exists(op->def, name)) {
        return tg_import_spatial_attribute(op, name);
    }
    tg_import_expect(op, op->input_count > from_end, "a window");
    return tg_import_spatial(op,
                             tg_import_read_integers(op, op->input_count - from_end, 1, TG_ANY));
}

static tg_window read_window(const tg_import_op *op, const tg_extents *image) {
    const int64_t *sizes = read_spatial(op, "ksize", 2);
    tg_size taps[TG_MAX_WINDOW_RANK];
    for (int i = 0; i < op->variant; i++) {
        taps[i] = tg_import_size(op, sizes[i]);
    }
    tg_window window = tg_import_window(op, image, taps, read_spatial(op, "strides", 1), NULL);
    for (int i = 0; i < op->variant; i++) {
        tg_size padding = tg_size_max(window.axes[i].before, window.axes[i].after);
        tg_import_expect(op, !tg_size_is(tg_size_less(padding, taps[i]), 0),
                         "less padding than a window");
    }
    return window;
}

static tg_node *import_max_pool(tg_import_op *op) {
    tg_node *x = read_image(op, 0);
    tg_window window = read_window(op, &x->shape);
    return tg_import_in_format(op, tg_build_max_pool(op->graph, x, &window));
}

// TensorFlow's kernel for three axes keeps the infinities and NaN that the other passes over.
static tg_node *import_plain_max_pool(tg_import_op *op) {
    tg_node *x = read_image(op, 0);
    tg_window window = read_window(op, &x->shape);
    tg_scalar least = tg_scalar_of(x->dtype, -tg_dtype_greatest(x->dtype));
    tg_node *taps = tg_build_slide(op->graph, x, &window, least);
    return tg_import_in_format(
        op, tg_build_reduce(op->graph, TG_MAX, taps, tg_window_tap_axes(&window), false));
}

// Like TensorFlow, this takes only the shape of the pooled image and finds the maxima again.
static tg_node *import_max_pool_gradient(tg_import_op *op) {
    tg_node *x = read_image(op, 0);
    tg_window window = read_window(op, &x->shape);
    tg_import_require_same_shape(op, op->inputs[1], op->inputs[2]);
    return tg_import_in_format(
        op, tg_build_max_pool_gradient(op->graph, x, read_image(op, 2), &window));
}

// TensorFlow's kernel for three axes gives the whole gradient to each tap that is nearly greatest.
static tg_node *import_tied_pool_gradient(tg_import_op *op) {
    tg_node *x = read_image(op, 0);
    tg_window window = read_window(op, &x->shape);
    return tg_import_in_format(op, tg_build_tied_pool_gradient(op->graph, x, read_image(op, 1),
                                                               read_image(op, 2), &window, 1e-5));
}

static tg_node *import_average_pool(tg_import_op *op) {
    tg_node *x = read_image(op, 0);
    tg_window window = read_window(op, &x->shape);
    return tg_import_in_format(op, tg_build_average_pool(op->graph, x, &window));
}

static tg_node *import_average_pool_gradient(tg_import_op *op) {
    tg_extents shape = tg_import_image_shape(op, 0, op->variant + 2);
    tg_window window = read_window(op, &shape);
    return tg_import_in_format(
        op, tg_build_average_pool_gradient(op->graph, read_image(op, 1), &window, &shape));
}

enum {
    NUMBERS = TG_ALL_NUMBERS & ~(1 << TG_U32 | 1 << TG_U64),
    FLOATS_3D = 1 << TG_F32 | 1 << TG_BF16,
};

static const char over_channels[] = "No pooling over channels";
static const char computed_window[] = "A constant window, and no pooling over channels";

static const tg_import_row rows[] = {
    {"AvgPool", 1, TG_FLOATS | TG_WIDENED, 2, import_average_pool, NULL},
    {"AvgPool3D", 1, FLOATS_3D | TG_WIDENED, 3, import_average_pool, NULL},
    {"AvgPool3DGrad", 2, FLOATS_3D | TG_WIDENED, 3, import_average_pool_gradient, NULL},
    {"AvgPoolGrad", 2, TG_FLOATS | TG_WIDENED, 2, import_average_pool_gradient, NULL},
    {"MaxPool", 1, NUMBERS, 2, import_max_pool, over_channels},
    {"MaxPool3D", 1, FLOATS_3D, 3, import_plain_max_pool, NULL},
    {"MaxPool3DGrad", 3, FLOATS_3D, 3, import_tied_pool_gradient, NULL},
    {"MaxPoolGrad", 3, NUMBERS, 2, import_max_pool_gradient, NULL},
    {"MaxPoolGradV2", 5, NUMBERS, 2, import_max_pool_gradient, "A constant window"},
    {"MaxPoolV2", 3, NUMBERS, 2, import_max_pool, computed_window},
};

const tg_import_table tg_pool_ops = {"Pooling", rows, TG_COUNT_OF(rows)};
