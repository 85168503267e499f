// What the ops on images share: their data formats, and the attributes that place their windows.
#ifndef TG_TENSORFLOW_IMPORT_WINDOW_H
#define TG_TENSORFLOW_IMPORT_WINDOW_H

#include "graph/window.h"
#include "tensorflow/import/op.h"

bool tg_import_has_channels_first(const tg_import_op *op);

// The graph's images have their channels last. These transpose from the op's format and back to it,
// and graph/layout.c cancels the transposes between one op and the next.
tg_node *tg_import_image(const tg_import_op *op, int input, int rank);
tg_extents tg_import_image_shape(const tg_import_op *op, int input, int rank);
tg_node *tg_import_in_format(const tg_import_op *op, tg_node *image);

// Of `values`, which has a positive number for each axis in the op's format, those of the
// positions. The variant of an op with windows is its number of spatial axes.
const int64_t *tg_import_spatial(const tg_import_op *op, tg_integers values);
const int64_t *tg_import_spatial_attribute(const tg_import_op *op, const char *name);

// Places windows in `image` as the op's padding says. `dilations` may be NULL.
tg_window tg_import_window(const tg_import_op *op, const tg_extents *image, const tg_size *taps,
                           const int64_t *strides, const int64_t *dilations);

// The whole position that is nearest to each of x. Halves go up.
tg_node *tg_import_round_position(tg_graph *graph, tg_node *x);

#endif
