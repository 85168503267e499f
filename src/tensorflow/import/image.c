// Ops that move the positions of images into their channels, and back.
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

static const tg_import_row rows[] = {
    {"DepthToSpace", 1, TG_ALL_DTYPES, 0, import_depth_to_space, NULL},
    {"ExtractImagePatches", 1, TG_ALL_NUMBERS, 2, import_patches, NULL},
    {"ExtractVolumePatches", 1, TG_ALL_NUMBERS, 3, import_patches, NULL},
    {"SpaceToDepth", 1, TG_ALL_DTYPES, 0, import_space_to_depth, NULL},
};

const tg_import_table tg_image_ops = {"Blocks and patches", rows, TG_COUNT_OF(rows)};
