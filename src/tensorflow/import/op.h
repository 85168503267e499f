// One op while it is imported, and the tables that say how each kind is.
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

// Sets of dtypes.
enum {
    TG_HALVES = 1 << TG_F16 | 1 << TG_BF16,
    TG_FLOATS = TG_HALVES | 1 << TG_F32 | 1 << TG_F64,
    TG_INTEGERS = 1 << TG_I32 | 1 << TG_I64,
    TG_BOOLS = 1 << TG_BOOL,
    TG_NUMBERS = TG_FLOATS | TG_INTEGERS,
    TG_ALL_INTEGERS = TG_INTEGERS | 1 << TG_I8 | 1 << TG_I16 | 1 << TG_U8 | 1 << TG_U16 |
        1 << TG_U32 | 1 << TG_U64,
    TG_ALL_NUMBERS = TG_FLOATS | TG_ALL_INTEGERS,
    TG_ALL_DTYPES = TG_ALL_NUMBERS | TG_BOOLS,

    // Not a dtype. It makes an op of several steps round only once: the row's function is given
    // f32 in place of each half, and its f32 outputs are then rounded to that half.
    TG_WIDENED = 1 << TG_DTYPE_COUNT,
    // Nor this. The op is a product, whose f32 inputs mixed precision rounds. That is done here and
    // not in a pass, which could not tell a depthwise convolution from any other sum.
    TG_PRODUCT = TG_WIDENED << 1,
};

typedef struct tg_import_row {
    const char *name;
    int input_count; // Or, if negative, the least number negated.
    int dtypes;      // That the attribute `dtype` may have, or for want of one `T`.
    int variant;
    tg_import_function *import;
    const char *limits; // For docs/ops.md: what a node must meet to be imported, or NULL.
} tg_import_row;

typedef struct tg_import_table {
    const char *title;
    const tg_import_row *rows;
    int count;
} tg_import_table;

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

// Shapes `vector` to broadcast along `axis` of x.
tg_node *tg_import_along_axis(const tg_import_op *op, tg_node *vector, const tg_node *x, int axis);

#define TG_SELU_SCALE 1.0507009873554805
#define TG_SELU_ALPHA 1.6732632423543772

// All of those below, and then NULL.
extern const tg_import_table *const tg_import_tables[];

// One for each file.
extern const tg_import_table tg_math_ops, tg_special_ops, tg_activation_ops, tg_gradient_ops,
    tg_loss_ops, tg_reduce_ops, tg_order_ops, tg_product_ops, tg_convolution_ops, tg_pool_ops,
    tg_norm_ops, tg_image_ops, tg_resize_ops, tg_color_ops, tg_projection_ops, tg_shape_ops,
    tg_slice_ops, tg_scatter_ops, tg_matrix_ops, tg_random_ops;

#endif
