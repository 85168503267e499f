// Matrices in a kernel's scratch memory or in a pack, whose positions are in range by construction.
#ifndef TG_KERNELS_MATRIX_H
#define TG_KERNELS_MATRIX_H

#include "kernels/generator.h"

typedef struct tg_matrix {
    tg_value *memory; // A ref.
    tg_value *offset;
    int64_t strides[2];
} tg_matrix;

// Undefined until written. Its rows are an odd number of cache lines apart, so that a column is
// spread over all of a cache's sets.
tg_matrix tg_matrix_scratch(tg_generator *generator, tg_dtype dtype, int64_t rows, int64_t columns);

// The part that starts at a row and a column, either of which may be NULL for 0.
tg_matrix tg_matrix_from(tg_generator *generator, tg_matrix matrix, tg_value *row,
                         tg_value *column);

// One row, as a matrix of rows of `columns`.
tg_matrix tg_matrix_unfold(tg_generator *generator, tg_matrix matrix, tg_value *row,
                           int64_t columns);

tg_matrix tg_matrix_transpose(tg_matrix matrix);

// Each of these takes a tile of two axes at the matrix's start.
tg_value *tg_matrix_load(tg_generator *generator, tg_matrix matrix, tg_shape shape);
void tg_matrix_store(tg_generator *generator, tg_matrix matrix, tg_value *tile);

// `sum` plus a product of that shape, in registers. `step` must divide `depth`.
tg_value *tg_matrix_multiply(tg_generator *generator, tg_matrix a, tg_matrix b, tg_value *depth,
                             int64_t step, tg_value *sum);

// Memory to prefetch during a product: from its start, `stride` elements for each unit of depth.
typedef struct tg_lookahead {
    tg_matrix memory;
    tg_value *stride;
} tg_lookahead;

// `ahead` may be NULL. All of it is fetched if the stride is at most a quarter of b's width.
tg_value *tg_matrix_multiply_fetching(tg_generator *generator, tg_matrix a, tg_matrix b,
                                      tg_value *depth, int64_t step, tg_value *sum,
                                      const tg_lookahead *ahead);

#endif
