// One op while it is imported, and the functions that import each kind.
#ifndef TG_TENSORFLOW_IMPORT_OP_H
#define TG_TENSORFLOW_IMPORT_OP_H

#include "tensorflow/import.h"

struct tg_importer {
    tg_graph *graph;
    tg_map spaced_images; // What window.c knows of nodes that came from SpaceToBatchND, by id.
};

typedef struct tg_import_op {
    tg_importer *importer;
    tg_graph *graph;
    const tg_node_def *def;
    tg_node *const *inputs;
    int input_count;
    int variant; // From the op's row of the table: a tg_math, or as the function says.
    tg_nodes outputs;
} tg_import_op;

// Gives the op's one output, or NULL after pushing several.
typedef tg_node *tg_import_function(tg_import_op *op);

// Leaves the node to TensorFlow unless `is_supported`.
void tg_import_expect(const tg_import_op *op, bool is_supported, const char *what);

tg_size tg_import_size(const tg_import_op *op, int64_t value);

// The elements of an input that has `rank` axes and `count` elements. Either may be TG_ANY.
enum {
    TG_ANY = -1
};

typedef struct tg_import_sizes {
    int count;
    const tg_size *at;
} tg_import_sizes;

tg_import_sizes tg_import_read_sizes(const tg_import_op *op, int input, int rank, int count);
tg_integers tg_import_read_integers(const tg_import_op *op, int input, int rank, int count);
tg_extents tg_import_read_shape(const tg_import_op *op, int input);

// Gives `sizes` with `missing` in place of the one that may be -1.
void tg_import_fill_in_missing(const tg_import_op *op, tg_import_sizes sizes, tg_size missing,
                               tg_size *out_extents);

// Counts a negative axis from the end.
int tg_import_axis(const tg_import_op *op, int64_t axis, int rank);
int tg_import_read_axis(const tg_import_op *op, int input, int rank);
uint32_t tg_import_read_axis_set(const tg_import_op *op, int input, int rank);

void tg_import_require_same_shape(const tg_import_op *op, const tg_node *a, const tg_node *b);

// The op's `input`, which holds an amount before and an amount after for each of `count` axes.
tg_import_sizes tg_import_read_margins(const tg_import_op *op, int input, int count);

// import.c
tg_import_function tg_import_composition;

// math.c
tg_import_function tg_import_math, tg_import_swapped_math, tg_import_equality, tg_import_divide,
    tg_import_floor_div, tg_import_floor_mod, tg_import_no_nan, tg_import_pow, tg_import_square,
    tg_import_squared_difference, tg_import_reciprocal, tg_import_tan, tg_import_is_nan,
    tg_import_compare_to_infinity, tg_import_add_n, tg_import_bias_add, tg_import_select,
    tg_import_cast, tg_import_relu, tg_import_relu6, tg_import_leaky_relu, tg_import_elu,
    tg_import_selu, tg_import_softplus, tg_import_softsign, tg_import_batch_norm;

// reduce.c
tg_import_function tg_import_reduce, tg_import_mean, tg_import_arg_extreme, tg_import_cumsum,
    tg_import_softmax, tg_import_log_softmax, tg_import_matmul, tg_import_batch_matmul,
    tg_import_einsum;

// shape.c
tg_import_function tg_import_const, tg_import_identity, tg_import_ensure_shape, tg_import_shape,
    tg_import_element_count, tg_import_rank, tg_import_reshape, tg_import_expand_dims,
    tg_import_squeeze, tg_import_transpose, tg_import_broadcast_to, tg_import_tile, tg_import_fill,
    tg_import_fill_like, tg_import_range, tg_import_one_hot, tg_import_band_part;

// slice.c
tg_import_function tg_import_slice, tg_import_strided_slice, tg_import_split, tg_import_split_v,
    tg_import_unpack, tg_import_pack, tg_import_concat, tg_import_pad, tg_import_mirror_pad,
    tg_import_reverse, tg_import_gather;

// window.c
tg_import_function tg_import_convolution, tg_import_depthwise_convolution,
    tg_import_transposed_convolution, tg_import_max_pool, tg_import_average_pool,
    tg_import_space_to_batch, tg_import_batch_to_space;

// image.c
tg_import_function tg_import_resize_nearest, tg_import_resize_bilinear, tg_import_depth_to_space,
    tg_import_space_to_depth;

#endif
