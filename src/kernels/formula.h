// What a kernel computes: results as functions of a point in a space of axes.
//
// The graph writes a formula for each group of ops that it fuses. A generator chooses the loops and
// the tiles, and inlines the formula into them (kernels/site.h). So prologues and epilogues are not
// special: they are the parts of the formula before and after its product or its reductions.
#ifndef TG_KERNELS_FORMULA_H
#define TG_KERNELS_FORMULA_H

#include "base/list.h"
#include "base/size.h"
#include "tile/ir.h"

enum {
    TG_MAX_AXES = 32,
    TG_INDEXED_AXIS = TG_MAX_AXES - 1, // Not one of the space: its coordinate is read from data.
    TG_PHILOX_WORDS = 4,               // For each value of its counter.
};

// Some axes of the space, taken together as one in row-major order.
typedef struct tg_axes {
    int count;
    int8_t at[TG_MAX_AXES];
} tg_axes;

typedef struct tg_expression tg_expression;

// The offset, plus each coordinate times its step. A step of NULL is 0.
typedef struct tg_affine {
    tg_size offset;
    tg_size steps[TG_MAX_AXES];
    const tg_expression *index; // The coordinate on TG_INDEXED_AXIS, or NULL.
    tg_size index_limit;        // It is clamped to below this.
} tg_affine;

// Elements of one of the caller's buffers.
typedef struct tg_place {
    int buffer;
    tg_affine affine;
} tg_place;

typedef enum tg_expression_kind {
    TG_EXPRESSION_CONSTANT,
    TG_EXPRESSION_POSITION, // The i64 that the affine function of `place` gives.
    TG_EXPRESSION_LOAD,     // What is at `place`.
    TG_EXPRESSION_MATH,
    TG_EXPRESSION_CAST,
    TG_EXPRESSION_BITCAST,
    TG_EXPRESSION_REDUCE,   // Its operand, combined by `math` over the formula's `reduced` axes.
    TG_EXPRESSION_PRODUCT,  // See tg_product.
    TG_EXPRESSION_SEQUENCE, // The whole result of a scatter, scan or sort, on that node's operands.
} tg_expression_kind;

struct tg_expression {
    int id;
    tg_expression_kind kind;
    tg_dtype dtype;
    tg_math math;
    tg_scalar constant;
    tg_place place;
    int operand_count;
    const tg_expression *operands[3];
};

// The sum over `depth` of a * b.
typedef struct tg_product {
    const tg_expression *result; // NULL if the formula has no such product.
    const tg_expression *a;
    const tg_expression *b;
    tg_axes depth;
} tg_product;

// The batch, height, width and channels of a product's operands and result. A gradient's result has
// parts, points, inputs and outputs instead.
typedef struct tg_images {
    tg_axes a[4];
    tg_axes b[4];
    tg_axes result[4];
    int tile; // Its side.
} tg_images;

// Groups that follow each other along the rows or the depth of a product, and are its batch.
typedef struct tg_ragged {
    const tg_expression *sizes; // Along the batch. NULL if the product has no groups.
    bool cuts_depth;
} tg_ragged;

// What the gradient of attention has beyond attention's own product, whose a is here the softmax.
typedef struct tg_attention_gradient {
    tg_product of_weights; // The gradient of the result, times the values.
    const tg_expression *of_scores;
    tg_axes sharers; // The heads that have the same keys.
    tg_axes parts;   // Each takes some of the keys, and has its own gradient of the queries.
} tg_attention_gradient;

// `value` is stored at `place`, unless there is a `condition`: then it is what `message` reports.
typedef struct tg_result {
    const tg_expression *value;
    tg_place place;
    const tg_expression *condition;
    const char *message;
} tg_result;

typedef enum tg_family {
    TG_FAMILY_MAP,      // Elementwise.
    TG_FAMILY_ROWS,     // With reductions along the innermost axes: softmax, norms, sums.
    TG_FAMILY_WINDOWS,  // With reductions across them: pooling, depthwise convolution, sums.
    TG_FAMILY_MATMUL,   // With a product: matrix multiplication and convolution.
    TG_FAMILY_STAGED,   // The same where b is not packed, and the depth may be taken in parts.
    TG_FAMILY_WINOGRAD, // With a convolution of 3 by 3 taps.
    TG_FAMILY_WINOGRAD_GRADIENT,  // The points of such a filter's gradient.
    TG_FAMILY_ATTENTION,          // With a product of a softmax of a product.
    TG_FAMILY_ATTENTION_GRADIENT, // Its gradients for the queries, the keys and the values.
    TG_FAMILY_PACK,               // Lays out the second operand of a product.
    TG_FAMILY_SCATTER,            // Combines updates into the rows that data chooses.
    TG_FAMILY_SCAN,               // Running sums and products.
    TG_FAMILY_SORT,               // The positions of the greatest elements.
    TG_FAMILY_PHILOX,             // Random words.
    TG_FAMILY_COUNT
} tg_family;

typedef struct tg_formula {
    tg_family family;
    int rank;
    tg_size extents[TG_MAX_AXES];         // None is known to be 1.
    TG_LIST(tg_expression *) expressions; // By id.
    TG_LIST(tg_result) results;
    tg_axes spanned; // By the results, innermost last.

    // Rows and windows. In rows, the results may or may not span the reduced axes.
    tg_axes reduced;
    TG_LIST(const tg_expression *) reductions; // Each before those that it depends on.

    // Matmul, attention and pack. The product's results span the batch, the rows and the columns.
    tg_axes batch;
    tg_axes rows;
    tg_axes columns;
    tg_product product;
    // In a matmul, b is a load whose offset is the start of dense [batch, depth, columns] data, or,
    // if this is not 0, of [batch, panels, depth, panel_width] data. A pack writes the latter.
    int panel_width;
    // A staged product and a gradient share their depth among so many, which come first in `batch`.
    tg_size parts;
    tg_ragged ragged; // Of a staged product. Rows after the last group give zeros.
    tg_images images; // Winograd has these in place of the other axes.
    // In attention, the product's a is the logits. Their softmax over the product's depth, times
    // `weight` if that is not NULL, is what multiplies b. Logits are a function of `scores`.
    tg_product scores;
    const tg_expression *weight;
    // These may be NULL. A query whose mask leaves it no key gives zeros.
    const struct tg_key_mask *mask;
    const tg_expression *log_total; // Of a row's exponentials. Only the last result may have it.
    tg_attention_gradient gradient;

    // Scatter, scan and sort. Their one result spans `batch`, `rows` and `columns`, and is made one
    // row after another. `reduced` runs over the updates of a scatter or the candidates of a sort.
    const tg_expression *stored; // Loads what the kernel has stored of its first result so far.
} tg_formula;

static inline void tg_axes_append(tg_axes *axes, int axis) {
    axes->at[axes->count++] = (int8_t)axis;
}

uint32_t tg_axes_set(const tg_axes *axes);

// Those of `axes` that are in `set`, in their order.
tg_axes tg_axes_among(const tg_axes *axes, uint32_t set);

// The set of axes that an expression varies along. It has no product or reduction in it.
uint32_t tg_formula_axes_of(tg_arena *arena, const tg_formula *formula,
                            const tg_expression *expression);

// Whether `affine` takes even steps through `outer` and `inner` together.
bool tg_formula_joins(const tg_formula *formula, const tg_affine *affine, int outer, int inner);

// Whether `affine` takes steps of 1 through all of `axes`, of which there are some.
bool tg_formula_is_contiguous(const tg_formula *formula, const tg_affine *affine,
                              const tg_axes *axes);

// Removes and gives the most axes from the end of `axes` that every place steps through evenly.
tg_axes tg_formula_take_run(const tg_formula *formula, tg_axes *axes);

#endif
