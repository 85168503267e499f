// Convolutions, their gradients, and the two ops between which TensorFlow puts a dilated one.
#include <string.h>

#include "tensorflow/import/window.h"

typedef tg_node *convolution(tg_graph *graph, tg_node *x, tg_node *filter, const tg_window *window);

// Says that a node is `image` with the positions of each block moved to the batch, and then, if
// there is a filter, convolved.
typedef struct spaced_image {
    tg_node *image;
    tg_integers block;
    tg_node *filter;
    convolution *convolve;
} spaced_image;

// A convolution of halves lies between two casts, which do not care how positions are arranged.
static const spaced_image *find_spaced(const tg_import_op *op, const tg_node *x) {
    x = x->kind == TG_NODE_CAST ? x->operands[0] : x;
    return tg_map_get(&op->importer->spaced_images, &x->id, sizeof x->id);
}

static void note_spaced(const tg_import_op *op, const tg_node *x, spaced_image spaced) {
    tg_arena *arena = op->graph->arena;
    tg_map_put(arena, &op->importer->spaced_images, &x->id, sizeof x->id,
               tg_arena_copy(arena, &spaced, 1, sizeof spaced));
}

static tg_node *read_image(const tg_import_op *op, int input) {
    return tg_import_image(op, input, op->variant + 2);
}

static tg_window read_window(const tg_import_op *op, const tg_extents *image,
                             const tg_extents *filter) {
    tg_import_expect(op, filter->rank == image->rank, "a filter of the image's rank");
    bool is_dilated = tg_attribute_exists(op->def, "dilations");
    return tg_import_window(op, image, filter->at, tg_import_spatial_attribute(op, "strides"),
                            is_dilated ? tg_import_spatial_attribute(op, "dilations") : NULL);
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
    tg_node *x = read_image(op, 0);
    tg_node *filter = op->inputs[1];
    tg_window window = read_window(op, &x->shape, &filter->shape);
    tg_node *result = convolve(op->graph, x, filter, &window);
    const spaced_image *spaced = find_spaced(op, x);
    if (spaced && !spaced->filter && spaced->block.count == window.rank && is_plain(&window)) {
        note_spaced(op, result, (spaced_image){spaced->image, spaced->block, filter, convolve});
    }
    return tg_import_in_format(op, result);
}

static tg_node *import_convolution(tg_import_op *op) {
    tg_extents filter = tg_build_shape(op->graph, op->inputs[1]);
    tg_size count = tg_size_product(op->graph->sizes, filter.at, filter.rank - 1);
    TG_REQUIRE(op->graph, tg_size_less(tg_import_size(op, 0), count),
               "a filter must have elements for each output, but has {}", count);
    return convolve_image(op, tg_build_convolution);
}

// An output's shape may also be given as its positions alone.
static tg_extents read_input_shape(const tg_import_op *op, const tg_node *gradient) {
    const tg_extents *filter = &op->inputs[1]->shape;
    tg_extents given = tg_import_read_shape(op, 0);
    if (given.rank == 2 && op->variant == 2 && filter->rank == 4) {
        return (tg_extents){4, {gradient->shape.at[0], given.at[0], given.at[1], filter->at[2]}};
    }
    return tg_import_image_shape(op, 0, op->variant + 2);
}

static tg_node *import_input_gradient(tg_import_op *op) {
    tg_node *gradient = read_image(op, 2);
    tg_extents shape = read_input_shape(op, gradient);
    tg_window window = read_window(op, &shape, &op->inputs[1]->shape);
    return tg_import_in_format(
        op, tg_build_transposed_convolution(op->graph, gradient, op->inputs[1], &window, &shape));
}

static tg_node *filter_gradient(const tg_import_op *op, const tg_extents *filter) {
    tg_node *x = read_image(op, 0);
    tg_node *gradient = read_image(op, 2);
    tg_window window = read_window(op, &x->shape, filter);
    int last = filter->rank - 1;
    tg_build_require_equal(op->graph, gradient->shape.at[last], filter->at[last],
                           "the gradient has {} channels and the filter {}");
    return tg_build_filter_gradient(op->graph, x, gradient, &window, filter->at[last - 1]);
}

static tg_node *import_filter_gradient(tg_import_op *op) {
    tg_extents filter = tg_import_read_shape(op, 1);
    return filter_gradient(op, &filter);
}

// Gives the shape of the filter that does the same in a convolution with a group for each channel.
static tg_extents check_depthwise(const tg_import_op *op, const tg_extents *image,
                                  const tg_extents *filter) {
    tg_import_expect(op, filter->rank == 4, "a filter of the image's rank");
    tg_size channels = tg_build_require_equal(op->graph, image->at[3], filter->at[2],
                                              "the input has {} channels and the filter {}");
    tg_size outputs = tg_size_mul(channels, tg_build_resolve(op->graph, filter->at[3]));
    return (tg_extents){4, {filter->at[0], filter->at[1], tg_import_size(op, 1), outputs}};
}

static tg_node *import_depthwise_convolution(tg_import_op *op) {
    check_depthwise(op, &read_image(op, 0)->shape, &op->inputs[1]->shape);
    return convolve_image(op, tg_build_depthwise_convolution);
}

static tg_node *import_depthwise_input_gradient(tg_import_op *op) {
    tg_extents shape = tg_import_image_shape(op, 0, 4);
    tg_extents grouped = check_depthwise(op, &shape, &op->inputs[1]->shape);
    tg_node *inputs[] = {op->inputs[0], tg_build_reshape(op->graph, op->inputs[1], &grouped),
                         op->inputs[2]};
    tg_import_op convolved = *op;
    convolved.inputs = inputs;
    return import_input_gradient(&convolved);
}

static tg_node *import_depthwise_filter_gradient(tg_import_op *op) {
    tg_extents filter = tg_import_read_shape(op, 1);
    tg_extents grouped = check_depthwise(op, &read_image(op, 0)->shape, &filter);
    return tg_build_reshape(op->graph, filter_gradient(op, &grouped), &filter);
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
    tg_node *image = tg_build_cast(graph, spaced->image, spaced->filter->dtype);
    tg_node *result = spaced->convolve(graph, crop(op, image, margins), spaced->filter, &window);
    tg_build_mark_image(graph, result, 1);
    return tg_build_cast(graph, result, expected->dtype);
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

enum {
    FLOATS = TG_FLOATS | TG_WIDENED | TG_PRODUCT,
    NUMBERS = FLOATS | 1 << TG_I32,
};

static const tg_import_row rows[] = {
    {"BatchToSpaceND", 3, TG_ALL_NUMBERS, 0, import_batch_to_space, NULL},
    {"Conv2D", 2, NUMBERS, 2, import_convolution, NULL},
    {"Conv2DBackpropFilter", 3, FLOATS, 2, import_filter_gradient, NULL},
    {"Conv2DBackpropInput", 3, NUMBERS, 2, import_input_gradient, NULL},
    {"Conv3D", 2, FLOATS, 3, import_convolution, NULL},
    {"Conv3DBackpropFilterV2", 3, FLOATS, 3, import_filter_gradient, NULL},
    {"Conv3DBackpropInputV2", 3, FLOATS, 3, import_input_gradient, NULL},
    {"DepthwiseConv2dNative", 2, FLOATS, 2, import_depthwise_convolution, NULL},
    {"DepthwiseConv2dNativeBackpropFilter", 3, FLOATS, 2, import_depthwise_filter_gradient, NULL},
    {"DepthwiseConv2dNativeBackpropInput", 3, FLOATS, 2, import_depthwise_input_gradient, NULL},
    {"SpaceToBatchND", 3, TG_ALL_NUMBERS, 0, import_space_to_batch, NULL},
};

const tg_import_table tg_convolution_ops = {"Convolutions", rows, TG_COUNT_OF(rows)};
