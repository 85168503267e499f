// Conversions between colour spaces, along a last axis of three channels.
#include "tensorflow/import/op.h"

static tg_node *read_channel(const tg_import_op *op, int i) {
    tg_node *x = op->inputs[0];
    int last = x->shape.rank - 1;
    tg_import_expect(op, last >= 0, "an axis of channels");
    tg_build_require_equal(op->graph, x->shape.at[last], tg_import_size(op, 3),
                           "a colour has {} channels, but needs {}");
    return tg_build_slice(op->graph, x, last, tg_import_size(op, i), tg_import_size(op, 1), 1);
}

static tg_node *join_channels(tg_graph *graph, tg_node *const *channels) {
    return tg_build_concat(graph, channels, 3, channels[0]->shape.rank - 1);
}

static tg_node *where_positive(tg_graph *graph, tg_node *x, tg_node *value) {
    tg_node *zero = tg_build_number(graph, x->dtype, 0);
    return tg_build_select(graph, tg_build_binary(graph, TG_LT, zero, x), value, zero);
}

// Each channel has a third of the circle, and the first that is greatest decides which.
static tg_node *find_hue(tg_graph *graph, tg_node *const *rgb, tg_node *greatest, tg_node *range) {
    tg_node *one = tg_build_number(graph, range->dtype, 1);
    tg_node *scale =
        tg_build_with_number(graph, TG_MUL, tg_build_binary(graph, TG_DIV, one, range), 1.0 / 6);
    tg_node *hue = NULL;
    for (int i = 2; i >= 0; i--) {
        tg_node *tilt = tg_build_binary(graph, TG_SUB, rgb[(i + 1) % 3], rgb[(i + 2) % 3]);
        tg_node *own = tg_build_with_number(graph, TG_ADD,
                                            tg_build_binary(graph, TG_MUL, scale, tilt), i / 3.0);
        tg_node *decides = tg_build_binary(graph, TG_EQ, rgb[i], greatest);
        hue = hue ? tg_build_select(graph, decides, own, hue) : own;
    }
    hue = where_positive(graph, range, hue);
    return tg_build_select(graph, tg_build_with_number(graph, TG_LT, hue, 0),
                           tg_build_binary(graph, TG_ADD, hue, one), hue);
}

static tg_node *import_rgb_to_hsv(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *rgb[] = {read_channel(op, 0), read_channel(op, 1), read_channel(op, 2)};
    tg_node *greatest = rgb[0];
    tg_node *least = rgb[0];
    for (int i = 1; i < 3; i++) {
        greatest = tg_build_binary(graph, TG_MAX, greatest, rgb[i]);
        least = tg_build_binary(graph, TG_MIN, least, rgb[i]);
    }
    tg_node *range = tg_build_binary(graph, TG_SUB, greatest, least);
    tg_node *saturation =
        where_positive(graph, greatest, tg_build_binary(graph, TG_DIV, range, greatest));
    return join_channels(
        graph, (tg_node *[]){find_hue(graph, rgb, greatest, range), saturation, greatest});
}

static tg_node *import_hsv_to_rgb(tg_import_op *op) {
    // A channel rises or falls with the hue's distance from a centre, in sixths of the circle.
    static const struct {
        double center, slope, offset;
    } ramps[] = {{3, 1, -1}, {2, -1, 2}, {4, -1, 2}};

    tg_graph *graph = op->graph;
    tg_node *hue = tg_build_with_number(graph, TG_MUL, read_channel(op, 0), 6);
    tg_node *saturation = read_channel(op, 1);
    tg_node *gray =
        tg_build_binary(graph, TG_SUB, tg_build_number(graph, hue->dtype, 1), saturation);
    tg_node *rgb[3];
    for (int i = 0; i < 3; i++) {
        tg_node *x = tg_build_with_number(graph, TG_SUB, hue, ramps[i].center);
        x = tg_build_with_number(graph, TG_MUL, tg_build_unary(graph, TG_ABS, x), ramps[i].slope);
        x = tg_build_with_number(graph, TG_ADD, x, ramps[i].offset);
        x = tg_build_with_number(graph, TG_MIN, tg_build_with_number(graph, TG_MAX, x, 0), 1);
        x = tg_build_binary(graph, TG_ADD, gray, tg_build_binary(graph, TG_MUL, saturation, x));
        rgb[i] = tg_build_binary(graph, TG_MUL, x, read_channel(op, 2));
    }
    return join_channels(graph, rgb);
}

static const tg_import_row rows[] = {
    {"HSVToRGB", 1, TG_FLOATS | TG_WIDENED, 0, import_hsv_to_rgb, NULL},
    {"RGBToHSV", 1, TG_FLOATS | TG_WIDENED, 0, import_rgb_to_hsv, NULL},
};

const tg_import_table tg_color_ops = {"Colours", rows, TG_COUNT_OF(rows)};
