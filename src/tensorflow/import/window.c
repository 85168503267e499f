// Reads data formats and windows.
#include "tensorflow/import/window.h"

#include <string.h>

bool tg_import_has_channels_first(const tg_import_op *op) {
    const char *format = tg_attribute_string(op->def, "data_format", "NHWC");
    tg_import_expect(op, strcmp(format, "NCHW_VECT_C") != 0, "one axis of channels");
    return strncmp(format, "NC", 2) == 0;
}

tg_node *tg_import_image(const tg_import_op *op, int input, int rank) {
    tg_node *x = op->inputs[input];
    tg_import_expect(op, x->shape.rank == rank, "the rank of the data format");
    return tg_import_has_channels_first(op) ? tg_build_move_axis(op->graph, x, 1, rank - 1) : x;
}

tg_extents tg_import_image_shape(const tg_import_op *op, int input, int rank) {
    tg_extents given = tg_import_read_shape(op, input);
    tg_import_expect(op, given.rank == rank, "the rank of the data format");
    tg_extents shape = given;
    for (int i = 1; tg_import_has_channels_first(op) && i < rank; i++) {
        shape.at[i] = given.at[i + 1 < rank ? i + 1 : 1];
    }
    return shape;
}

tg_node *tg_import_in_format(const tg_import_op *op, tg_node *image) {
    tg_build_mark_image(op->graph, image, 1);
    return tg_import_has_channels_first(op)
               ? tg_build_move_axis(op->graph, image, image->shape.rank - 1, 1)
               : image;
}

// `values` has `width` numbers an axis. Those of the batch and the channels must be `neutral`.
static const int64_t *of_positions(const tg_import_op *op, tg_integers values, int width,
                                   int64_t neutral) {
    int first = tg_import_has_channels_first(op) ? 2 : 1;
    tg_import_expect(op, values.count == width * (op->variant + 2), "numbers for each axis");
    for (int i = 0; i < values.count; i++) {
        bool is_spatial = i / width >= first && i / width < first + op->variant;
        int64_t value = values.items[i];
        tg_import_expect(op, is_spatial ? value >= neutral && value <= INT32_MAX : value == neutral,
                         "windows that slide over positions only");
    }
    return values.items + (ptrdiff_t)first * width;
}

const int64_t *tg_import_spatial(const tg_import_op *op, tg_integers values) {
    return of_positions(op, values, 1, 1);
}

const int64_t *tg_import_spatial_attribute(const tg_import_op *op, const char *name) {
    return tg_import_spatial(op, tg_attribute_integers(op->def, name));
}

static void place_windows(const tg_import_op *op, tg_window_axis *axis, int i, tg_size extent) {
    const char *padding = tg_attribute_string(op->def, "padding", "");
    if (strcmp(padding, "SAME") == 0) {
        tg_build_center_windows(op->graph, axis, extent);
    } else if (strcmp(padding, "VALID") == 0) {
        tg_build_fit_windows(op->graph, axis, extent, 0, 0);
    } else {
        tg_integers amounts = tg_attribute_integers(op->def, "explicit_paddings");
        const int64_t *pair = of_positions(op, amounts, 2, 0) + 2 * (ptrdiff_t)i;
        tg_build_fit_windows(op->graph, axis, extent, pair[0], pair[1]);
    }
}

tg_window tg_import_window(const tg_import_op *op, const tg_extents *image, const tg_size *taps,
                           const int64_t *strides, const int64_t *dilations) {
    tg_window window = {.rank = op->variant};
    for (int i = 0; i < window.rank; i++) {
        tg_window_axis *axis = &window.axes[i];
        axis->taps = tg_build_resolve(op->graph, taps[i]);
        axis->stride = strides[i];
        axis->dilation = dilations ? dilations[i] : 1;
        place_windows(op, axis, i, tg_build_resolve(op->graph, image->at[i + 1]));
    }
    return window;
}

// Doubling first is exact, which adding a half is not.
tg_node *tg_import_round_position(tg_graph *graph, tg_node *x) {
    tg_node *halves = tg_build_unary(graph, TG_FLOOR, tg_build_with_number(graph, TG_MUL, x, 2));
    return tg_build_unary(graph, TG_CEIL, tg_build_with_number(graph, TG_MUL, halves, 0.5));
}
