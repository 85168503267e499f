#include "kernels/matrix.h"

#include "base/integer.h"

tg_matrix tg_matrix_scratch(tg_generator *generator, tg_dtype dtype, int64_t rows,
                            int64_t columns) {
    int64_t line = TG_CACHE_LINE / tg_dtype_bytes(dtype);
    int64_t lines = tg_ceil_div(columns, line);
    int64_t stride = (lines > 2 ? lines | 1 : lines) * line;
    return (tg_matrix){tg_tile_scratch(generator->builder, dtype, TG_SHAPE(rows * stride)),
                       tg_tile_index(generator->builder, 0),
                       {stride, 1}};
}

tg_matrix tg_matrix_from(tg_generator *generator, tg_matrix matrix, tg_value *row,
                         tg_value *column) {
    tg_value *position[] = {row, column};
    for (int i = 0; i < 2; i++) {
        if (position[i]) {
            matrix.offset =
                tg_generate_add(generator, matrix.offset,
                                tg_generate_times(generator, position[i], matrix.strides[i]));
        }
    }
    return matrix;
}

tg_matrix tg_matrix_unfold(tg_generator *generator, tg_matrix matrix, tg_value *row,
                           int64_t columns) {
    matrix = tg_matrix_from(generator, matrix, row, NULL);
    matrix.strides[0] = columns * matrix.strides[1];
    return matrix;
}

tg_matrix tg_matrix_transpose(tg_matrix matrix) {
    return (tg_matrix){matrix.memory, matrix.offset, {matrix.strides[1], matrix.strides[0]}};
}

static tg_access access_of(tg_builder *builder, tg_matrix matrix, tg_shape shape) {
    tg_value *extents[2];
    tg_value *strides[2];
    for (int i = 0; i < 2; i++) {
        extents[i] = tg_tile_index(builder, shape.extents[i]);
        strides[i] = tg_tile_index(builder, matrix.strides[i]);
    }
    tg_value *ref =
        tg_tile_view_strided(builder, matrix.memory, matrix.offset, 2, extents, strides);
    tg_access access = tg_tile_window(builder, ref, NULL);
    access.trusted = 3;
    return access;
}

tg_value *tg_matrix_load(tg_generator *generator, tg_matrix matrix, tg_shape shape) {
    return tg_tile_load(generator->builder, access_of(generator->builder, matrix, shape), shape);
}

void tg_matrix_store(tg_generator *generator, tg_matrix matrix, tg_value *tile) {
    tg_access access = access_of(generator->builder, matrix, tile->shape);
    access.value = tile;
    tg_tile_store(generator->builder, access);
}

static void fetch_ahead(tg_generator *generator, const tg_lookahead *ahead, tg_value *position) {
    tg_builder *builder = generator->builder;
    tg_value *ref = access_of(builder, ahead->memory, TG_SHAPE(1, 1)).ref;
    tg_tile_prefetch(builder, ref,
                     (tg_value *[]){tg_tile_index(builder, 0),
                                    tg_generate_mul(generator, position, ahead->stride)});
}

tg_value *tg_matrix_multiply(tg_generator *generator, tg_matrix a, tg_matrix b, tg_value *depth,
                             int64_t step, tg_value *sum) {
    return tg_matrix_multiply_fetching(generator, a, b, depth, step, sum, NULL);
}

tg_value *tg_matrix_multiply_fetching(tg_generator *generator, tg_matrix a, tg_matrix b,
                                      tg_value *depth, int64_t step, tg_value *sum,
                                      const tg_lookahead *ahead) {
    tg_op *loop = tg_generate_begin_loop(generator, NULL, depth, step, sum);
    tg_value *position = tg_tile_loop_index(loop);
    int64_t row_bytes = sum->shape.extents[1] * tg_dtype_bytes(sum->dtype);
    int64_t rows_a_line = tg_max(1, (int64_t)4 * TG_CACHE_LINE / row_bytes);
    for (int64_t i = 0; ahead && i < step; i += rows_a_line) {
        fetch_ahead(generator, ahead, tg_generate_plus(generator, position, i));
    }
    tg_value *left = tg_matrix_load(generator, tg_matrix_from(generator, a, NULL, position),
                                    TG_SHAPE(sum->shape.extents[0], step));
    tg_value *right = tg_matrix_load(generator, tg_matrix_from(generator, b, position, NULL),
                                     TG_SHAPE(step, sum->shape.extents[1]));
    return tg_generate_end_loop(
        generator, loop,
        tg_tile_dot(generator->builder, left, right, tg_tile_loop_carried(loop, 0)));
}
