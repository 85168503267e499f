// Convolutions and pooling, and the two ops between which TensorFlow puts a dilated convolution.
//
// The variant of a convolution or a pooling is its number of spatial axes.
#include <float.h>
#include <string.h>

#include "tensorflow/import/op.h"

typedef tg_node *convolution(tg_graph *graph, tg_node *x, tg_node *filter, const tg_window *window);

// Says that a node is `image` with the positions of each block moved to the batch, and then, if
// there is a filter, convolved.
typedef struct spaced_image {
    tg_node *image;
    tg_integers block;
    tg_node *filter;
    convolution *convolve;
} spaced_image;

static const spaced_image *find_spaced(const tg_import_op *op, const tg_node *x) {
    return tg_map_get(&op->importer->spaced_images, &x->id, sizeof x->id);
}

static void note_spaced(const tg_import_op *op, const tg_node *x, spaced_image spaced) {
    tg_arena *arena = op->graph->arena;
    tg_map_put(arena, &op->importer->spaced_images, &x->id, sizeof x->id,
               tg_arena_copy(arena, &spaced, 1, sizeof spaced));
}

// For spatial axis i, from an attribute that has a positive number for every axis of the image.
static int64_t spatial_attribute(const tg_import_op *op, const char *name, int i) {
    tg_integers values = tg_attribute_integers(op->def, name);
    if (values.count == 0 && strcmp(name, "dilations") == 0) {
        return 1;
    }
    tg_import_expect(op,
                     values.count == op->variant + 2 && values.items[0] == 1 &&
                         values.items[values.count - 1] == 1 && values.items[i + 1] > 0 &&
                         values.items[i + 1] <= INT32_MAX,
                     "windows that slide over positions only");
    return values.items[i + 1];
}

static void place_windows(const tg_import_op *op, tg_window_axis *axis, int i, tg_size extent) {
    const char *padding = tg_attribute_string(op->def, "padding", "");
    if (strcmp(padding, "SAME") == 0) {
        tg_build_center_windows(op->graph, axis, extent);
    } else if (strcmp(padding, "VALID") == 0) {
        tg_build_fit_windows(op->graph, axis, extent, 0, 0);
    } else {
        tg_integers amounts = tg_attribute_integers(op->def, "explicit_paddings");
        tg_import_expect(op, amounts.count == 2 * (op->variant + 2), "padding for each axis");
        const int64_t *last = &amounts.items[amounts.count - 2];
        tg_import_expect(op, !amounts.items[0] && !amounts.items[1] && !last[0] && !last[1],
                         "padding of positions only");
        const int64_t *pair = amounts.items + 2 * (ptrdiff_t)(i + 1);
        tg_import_expect(op, pair[0] >= 0 && pair[1] >= 0, "padding that is not negative");
        tg_build_fit_windows(op->graph, axis, extent, pair[0], pair[1]);
    }
}

// Pooling has no filter.
static tg_window read_window(const tg_import_op *op, const tg_extents *image,
                             const tg_node *filter) {
    tg_graph *graph = op->graph;
    tg_window window = {.rank = op->variant};
    const char *format = window.rank == 2 ? "NHWC" : "NDHWC";
    tg_import_expect(op, strcmp(tg_attribute_string(op->def, "data_format", format), format) == 0,
                     "channels last");
    tg_import_expect(
        op, image->rank == window.rank + 2 && (!filter || filter->shape.rank == image->rank),
        "the rank of the data format");
    for (int i = 0; i < window.rank; i++) {
        tg_window_axis *axis = &window.axes[i];
        axis->taps = filter ? tg_build_resolve(graph, filter->shape.at[i])
                            : tg_import_size(op, spatial_attribute(op, "ksize", i));
        axis->stride = spatial_attribute(op, "strides", i);
        axis->dilation = spatial_attribute(op, "dilations", i);
        place_windows(op, axis, i, tg_build_resolve(graph, image->at[i + 1]));
    }
    return window;
}

static void expect_no_dilation(const tg_import_op *op) {
    for (int i = 0; i < op->variant; i++) {
        tg_import_expect(op, spatial_attribute(op, "dilations", i) == 1, "no dilation");
    }
}

static bool is_plain(const tg_window *window) {
    bool plain = true;
    for (const tg_window_axis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        plain &= axis->stride == 1 && axis->dilation == 1 && tg_size_is(axis->before, 0) &&
                 tg_size_is(axis->after, 0);
    }
    return plain;
}

static tg_node *convolve_image(const tg_import_op *op, convolution *convolve) {
    tg_node *x = op->inputs[0];
    tg_node *filter = op->inputs[1];
    tg_window window = read_window(op, &x->shape, filter);
    tg_node *result = convolve(op->graph, x, filter, &window);
    const spaced_image *spaced = find_spaced(op, x);
    if (spaced && !spaced->filter && spaced->block.count == window.rank && is_plain(&window)) {
        note_spaced(op, result, (spaced_image){spaced->image, spaced->block, filter, convolve});
    }
    return result;
}

static tg_node *import_convolution(tg_import_op *op) {
    tg_extents filter = tg_build_shape(op->graph, op->inputs[1]);
    tg_size count = tg_size_product(op->graph->sizes, filter.at, filter.rank);
    TG_REQUIRE(op->graph, tg_size_less(tg_import_size(op, 0), count),
               "a filter must have elements, but has {}", count);
    if (op->variant == 3 && filter.rank == 5 && op->inputs[0]->shape.rank == 5) {
        // TensorFlow's kernel for three axes has neither dilation nor groups.
        expect_no_dilation(op);
        tg_build_require_equal(op->graph, op->inputs[0]->shape.at[4], filter.at[3],
                               "the input has {} channels and the filter {}");
    }
    return convolve_image(op, tg_build_convolution);
}

static tg_node *import_depthwise_convolution(tg_import_op *op) {
    expect_no_dilation(op);
    tg_import_expect(op, spatial_attribute(op, "strides", 0) == spatial_attribute(op, "strides", 1),
                     "equal strides");
    return convolve_image(op, tg_build_depthwise_convolution);
}

static tg_node *import_transposed_convolution(tg_import_op *op) {
    tg_extents shape = tg_import_read_shape(op, 0);
    tg_window window = read_window(op, &shape, op->inputs[1]);
    return tg_build_transposed_convolution(op->graph, op->inputs[2], op->inputs[1], &window,
                                           &shape);
}

static tg_window read_pooling_window(const tg_import_op *op) {
    tg_import_expect(op, strcmp(tg_attribute_string(op->def, "padding", ""), "EXPLICIT") != 0,
                     "SAME or VALID padding");
    return read_window(op, &op->inputs[0]->shape, NULL);
}

static tg_node *import_max_pool(tg_import_op *op) {
    tg_window window = read_pooling_window(op);
    tg_node *greatest = tg_build_max_pool(op->graph, op->inputs[0], &window);
    // TensorFlow starts each window from the least finite number.
    return tg_build_with_number(op->graph, TG_MAX, greatest, -FLT_MAX);
}

static tg_node *import_average_pool(tg_import_op *op) {
    tg_window window = read_pooling_window(op);
    return tg_build_average_pool(op->graph, op->inputs[0], &window);
}

static tg_integers read_block(const tg_import_op *op) {
    tg_integers block = tg_import_read_integers(op, 1, 1, TG_ANY);
    int rank = op->inputs[0]->shape.rank;
    tg_import_expect(op, block.count > 0 && block.count < rank && rank + block.count <= TG_MAX_RANK,
                     "a block of some of the axes");
    for (int i = 0; i < block.count; i++) {
        tg_import_expect(op, block.items[i] > 0, "a block with elements");
    }
    return block;
}

static tg_node *import_space_to_batch(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_integers block = read_block(op);
    tg_import_sizes margins = tg_import_read_margins(op, 2, block.count);
    tg_node *image = op->inputs[0];
    tg_node *zero = tg_build_number(graph, image->dtype, 0);
    for (int i = margins.count - 2; i >= 0; i -= 2) {
        image = tg_build_pad(graph, image, i / 2 + 1, margins.at[i], margins.at[i + 1], zero);
    }
    tg_node *x = image;
    for (int i = 0; i < block.count; i++) {
        int axis = 2 * i + 1;
        x = tg_build_split_axis(graph, x, axis, NULL, tg_import_size(op, block.items[i]));
        x = tg_build_move_axis(graph, x, axis + 1, i);
    }
    for (int i = 0; i < block.count; i++) {
        x = tg_build_merge_axes(graph, x, 0);
    }
    note_spaced(op, x, (spaced_image){.image = image, .block = block});
    return x;
}

// Cuts `margins` from the spatial axes of x.
static tg_node *crop(const tg_import_op *op, tg_node *x, tg_import_sizes margins) {
    for (int i = 0; i < margins.count; i += 2) {
        tg_size cut = tg_size_add(margins.at[i], margins.at[i + 1]);
        tg_size left = tg_size_sub(tg_build_resolve(op->graph, x->shape.at[i / 2 + 1]), cut);
        x = tg_build_slice(op->graph, x, i / 2 + 1, margins.at[i],
                           tg_build_require_extent(op->graph, left), 1);
    }
    return x;
}

// Gives what `expected` holds, by one dilated convolution of the image before it was spaced.
static tg_node *convolve_dilated(const tg_import_op *op, const spaced_image *spaced,
                                 tg_import_sizes margins, const tg_node *expected) {
    tg_graph *graph = op->graph;
    tg_size zero = tg_import_size(op, 0);
    tg_window window = {.rank = spaced->block.count};
    for (int i = 0; i < window.rank; i++) {
        window.axes[i] =
            (tg_window_axis){.taps = tg_build_resolve(graph, spaced->filter->shape.at[i]),
                             .stride = 1,
                             .dilation = spaced->block.items[i],
                             .before = zero,
                             .after = zero,
                             .count = expected->shape.at[i + 1]};
    }
    return spaced->convolve(graph, crop(op, spaced->image, margins), spaced->filter, &window);
}

static tg_node *import_batch_to_space(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_integers block = read_block(op);
    tg_import_sizes margins = tg_import_read_margins(op, 2, block.count);
    tg_node *x = op->inputs[0];
    for (int i = 0; i < block.count; i++) {
        x = tg_build_split_axis(graph, x, i, tg_import_size(op, block.items[i]), NULL);
    }
    for (int i = 0; i < block.count; i++) {
        x = tg_build_move_axis(graph, x, 0, block.count + i + 1);
    }
    for (int i = 0; i < block.count; i++) {
        x = tg_build_merge_axes(graph, x, i + 1);
    }
    x = crop(op, x, margins);

    const spaced_image *spaced = find_spaced(op, op->inputs[0]);
    bool cancels = spaced && spaced->filter && spaced->block.count == block.count &&
                   memcmp(spaced->block.items, block.items, block.count * sizeof(int64_t)) == 0;
    return cancels ? convolve_dilated(op, spaced, margins, x) : x;
}

static const tg_import_row rows[] = {
    {"AvgPool", 1, TG_FLOATS, 2, import_average_pool, NULL},
    {"AvgPool3D", 1, TG_FLOATS, 3, import_average_pool, NULL},
    {"BatchToSpaceND", 3, TG_ALL_DTYPES, 0, import_batch_to_space, NULL},
    {"Conv2D", 2, TG_FLOATS, 2, import_convolution, NULL},
    {"Conv2DBackpropInput", 3, TG_FLOATS, 2, import_transposed_convolution, NULL},
    {"Conv3D", 2, TG_FLOATS, 3, import_convolution, NULL},
    {"Conv3DBackpropInputV2", 3, TG_FLOATS, 3, import_transposed_convolution, NULL},
    {"DepthwiseConv2dNative", 2, TG_FLOATS, 2, import_depthwise_convolution, NULL},
    {"MaxPool", 1, TG_FLOATS, 2, import_max_pool, NULL},
    {"MaxPool3D", 1, TG_FLOATS, 3, import_max_pool, NULL},
    {"SpaceToBatchND", 3, TG_ALL_DTYPES, 0, import_space_to_batch, NULL},
};

const tg_import_table tg_window_ops = {"Convolutions and pooling", rows, TG_COUNT_OF(rows)};
