// Projective transforms of images, by which Keras rotates, shifts, zooms and shears them.
//
// Coordinates are f32, of shape [transforms, height, width, 1]. They are computed in TensorFlow's
// order, since a different rounding could choose a different pixel.
#include <string.h>

#include "tensorflow/import/window.h"

static bool attribute_is(const tg_import_op *op, const char *name, const char *value) {
    return strcmp(tg_attribute_string(op->def, name, "CONSTANT"), value) == 0;
}

// One row of the matrix, applied to each new position. The last row ends with a 1.
static tg_node *apply_row(const tg_import_op *op, const tg_extents *size, int row) {
    tg_graph *graph = op->graph;
    tg_node *terms[3];
    for (int i = 0; i < 3; i++) {
        int entry = 3 * row + i;
        terms[i] = tg_build_number(graph, TG_F32, 1);
        if (entry < 8) {
            terms[i] = tg_build_slice(graph, op->inputs[1], 1, tg_import_size(op, entry),
                                      tg_import_size(op, 1), 1);
            terms[i] = tg_build_insert_axis(graph, tg_build_insert_axis(graph, terms[i], 1), 1);
        }
        if (i < 2) {
            tg_node *position = tg_build_iota(graph, 4, 2 - i, size->at[1 - i]);
            terms[i] =
                tg_build_binary(graph, TG_MUL, terms[i], tg_build_cast(graph, position, TG_F32));
        }
    }
    return tg_build_binary(graph, TG_ADD, tg_build_binary(graph, TG_ADD, terms[0], terms[1]),
                           terms[2]);
}

// How many whole times `period` fits in the distance of x from 0.
static tg_node *count_periods(tg_graph *graph, tg_node *x, tg_node *period) {
    return tg_build_unary(graph, TG_FLOOR,
                          tg_build_binary(graph, TG_DIV, tg_build_unary(graph, TG_ABS, x), period));
}

static tg_node *reflect(tg_graph *graph, tg_node *x, tg_node *extent) {
    tg_node *period = tg_build_with_number(graph, TG_MUL, extent, 2);
    tg_node *left =
        tg_build_binary(graph, TG_SUB, tg_build_unary(graph, TG_ABS, x),
                        tg_build_binary(graph, TG_MUL, period, count_periods(graph, x, period)));
    tg_node *back = tg_build_binary(graph, TG_SUB, period, left);
    tg_node *below = tg_build_select(graph, tg_build_binary(graph, TG_LT, extent, left), back,
                                     tg_build_with_number(graph, TG_SUB, left, 1));
    tg_node *above = tg_build_select(graph, tg_build_binary(graph, TG_LT, left, extent), left,
                                     tg_build_with_number(graph, TG_SUB, back, 1));
    return tg_build_select(graph, tg_build_with_number(graph, TG_LT, x, 0), below, above);
}

static tg_node *wrap(tg_graph *graph, tg_node *x, tg_node *extent, tg_node *last) {
    tg_node *count = count_periods(graph, x, tg_build_with_number(graph, TG_MAX, last, 1));
    tg_node *below = tg_build_binary(
        graph, TG_ADD, x,
        tg_build_binary(graph, TG_MUL, extent, tg_build_with_number(graph, TG_ADD, count, 1)));
    tg_node *above =
        tg_build_binary(graph, TG_SUB, x, tg_build_binary(graph, TG_MUL, extent, count));
    above = tg_build_select(graph, tg_build_binary(graph, TG_LT, last, x), above, x);
    return tg_build_select(graph, tg_build_with_number(graph, TG_LT, x, 0), below, above);
}

// Brings a coordinate along `axis` into the image, unless what is outside is a constant.
static tg_node *bring_inside(const tg_import_op *op, tg_node *x, int axis) {
    tg_graph *graph = op->graph;
    tg_node *extent = tg_build_size(graph, TG_F32, op->inputs[0]->shape.at[axis]);
    tg_node *last = tg_build_with_number(graph, TG_SUB, extent, 1);
    if (attribute_is(op, "fill_mode", "CONSTANT")) {
        return x;
    }
    if (attribute_is(op, "fill_mode", "REFLECT")) {
        x = reflect(graph, x, extent);
    } else if (attribute_is(op, "fill_mode", "WRAP")) {
        x = wrap(graph, x, extent, last);
    } else {
        tg_import_expect(op, attribute_is(op, "fill_mode", "NEAREST"), "a known fill mode");
    }
    return tg_build_with_number(graph, TG_MAX, tg_build_binary(graph, TG_MIN, x, last), 0);
}

// The pixels at whole coordinates, given as the row and the column.
static tg_node *read_pixels(const tg_import_op *op, tg_node *const *at, tg_node *fill) {
    tg_graph *graph = op->graph;
    tg_node *image = op->inputs[0];
    tg_node *is_inside = tg_build_number(graph, TG_BOOL, 1);
    tg_node *number = tg_build_iota(graph, 4, 0, image->shape.at[0]);
    for (int i = 0; i < 2; i++) {
        tg_node *extent = tg_build_size(graph, TG_I64, image->shape.at[i + 1]);
        tg_node *fits = tg_build_binary(
            graph, TG_AND, tg_build_binary(graph, TG_LE, tg_build_number(graph, TG_F32, 0), at[i]),
            tg_build_binary(graph, TG_LT, at[i], tg_build_cast(graph, extent, TG_F32)));
        is_inside = tg_build_binary(graph, TG_AND, fits, is_inside);
        number = tg_build_binary(graph, TG_ADD, tg_build_binary(graph, TG_MUL, number, extent),
                                 tg_build_cast(graph, at[i], TG_I64));
    }
    tg_node *pixels = tg_build_merge_axes(graph, tg_build_merge_axes(graph, image, 0), 0);
    pixels = tg_build_gather_clamped(graph, pixels, tg_build_drop_axis(graph, number, 3), 0, 0);
    return tg_build_select(graph, is_inside, pixels, fill);
}

// Halves go away from zero.
static tg_node *round_away(tg_graph *graph, tg_node *x) {
    tg_node *distance = tg_import_round_position(graph, tg_build_unary(graph, TG_ABS, x));
    return tg_build_binary(graph, TG_MUL, distance, tg_build_unary(graph, TG_SIGN, x));
}

// Blends the neighbours along `axis` and those after it. The coordinates before it are whole.
static tg_node *interpolate(const tg_import_op *op, tg_node *const *at, int axis, tg_node *fill) {
    tg_graph *graph = op->graph;
    if (axis == 2) {
        return tg_build_cast(graph, read_pixels(op, at, fill), TG_F32);
    }
    tg_node *low[] = {at[0], at[1]};
    tg_node *high[] = {at[0], at[1]};
    low[axis] = tg_build_unary(graph, TG_FLOOR, at[axis]);
    high[axis] = tg_build_with_number(graph, TG_ADD, low[axis], 1);
    tg_node *of_low =
        tg_build_binary(graph, TG_MUL, tg_build_binary(graph, TG_SUB, high[axis], at[axis]),
                        interpolate(op, low, axis + 1, fill));
    tg_node *of_high =
        tg_build_binary(graph, TG_MUL, tg_build_binary(graph, TG_SUB, at[axis], low[axis]),
                        interpolate(op, high, axis + 1, fill));
    return tg_build_binary(graph, TG_ADD, of_low, of_high);
}

// Gives the new height and width.
static tg_extents check_transform(const tg_import_op *op) {
    tg_graph *graph = op->graph;
    const tg_extents *image = &tg_import_image(op, 0, 4)->shape;
    const tg_extents *matrices = &op->inputs[1]->shape;
    tg_extents size = tg_import_read_shape(op, 2);
    tg_import_expect(op, matrices->rank == 2 && size.rank == 2 && op->inputs[3]->shape.rank == 0,
                     "matrices, a height and a width, and a scalar");
    tg_build_require_equal(graph, matrices->at[1], tg_import_size(op, 8),
                           "a transform has {} entries, but needs {}");
    TG_REQUIRE(graph,
               tg_size_max(tg_size_equal(matrices->at[0], image->at[0]),
                           tg_size_equal(matrices->at[0], tg_import_size(op, 1))),
               "there are {} transforms for {} images", matrices->at[0], image->at[0]);
    TG_REQUIRE(graph, tg_size_less(tg_import_size(op, 0), tg_size_min(size.at[0], size.at[1])),
               "cannot transform an image to {} by {}", size.at[0], size.at[1]);
    return size;
}

static tg_node *import_transform(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_extents size = check_transform(op);
    tg_node *fill = tg_build_cast(graph, op->inputs[3], op->inputs[0]->dtype);
    tg_node *divisor = apply_row(op, &size, 2);
    tg_node *at[2];
    for (int i = 0; i < 2; i++) {
        tg_node *coordinate = tg_build_binary(graph, TG_DIV, apply_row(op, &size, 1 - i), divisor);
        at[i] = bring_inside(op, coordinate, i + 1);
    }
    tg_node *result;
    if (attribute_is(op, "interpolation", "NEAREST")) {
        result = read_pixels(op, (tg_node *[]){round_away(graph, at[0]), round_away(graph, at[1])},
                             fill);
    } else {
        tg_import_expect(op, attribute_is(op, "interpolation", "BILINEAR"),
                         "a known interpolation");
        result = tg_build_cast(graph, interpolate(op, at, 0, fill), fill->dtype);
    }
    return tg_build_select(graph, tg_build_with_number(graph, TG_EQ, divisor, 0), fill, result);
}

static const tg_import_row rows[] = {
    {"ImageProjectiveTransformV3", 4, TG_NUMBERS | 1 << TG_U8, 0, import_transform, NULL},
};

const tg_import_table tg_projection_ops = {"Projective transforms", rows, TG_COUNT_OF(rows)};
