// A dot's vectors run along its columns. With one column, or with one row and a right operand that
// is transposed, they are better run along the depth: as products and their sum.
#include "tile/passes/formula.h"
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

static tg_value *swap_last_axes(tg_builder *b, tg_value *x) {
    int8_t axes[TG_MAX_RANK] = {0};
    int rank = x->shape.rank;
    for (int axis = 0; axis < rank; axis++) {
        axes[axis] = (int8_t)(axis < rank - 2 ? axis : 2 * rank - 3 - axis);
    }
    return tg_tile_transpose(b, x, axes);
}

static tg_value *sum_products(tg_builder *b, tg_value *left, tg_value *right, tg_value *sum) {
    int last = sum->shape.rank - 1;
    bool has_one_column = sum->shape.extents[last] == 1;
    bool has_one_row = sum->shape.extents[last - 1] == 1;
    if (!has_one_column && !(has_one_row && right->op->code == TG_OP_TRANSPOSE)) {
        return NULL;
    }
    right = swap_last_axes(b, right);
    tg_shape shape = has_one_column ? left->shape : right->shape;
    left = tg_tile_broadcast(b, left, shape);
    tg_value *products = multiply(b, left, tg_tile_broadcast(b, right, shape));
    return add(b, sum,
               tg_tile_reshape(b, tg_tile_reduce(b, TG_ADD, products, 1U << last), sum->shape));
}

static void reshape_dot(tg_rewriter *rewriter, const tg_op *op) {
    tg_value *const *x = op->operands.items;
    tg_rewrite_replace_or_keep(
        rewriter, op,
        op->code == TG_OP_DOT ? sum_products(rewriter->builder, x[0], x[1], x[2]) : NULL);
}

tg_kernel *tg_tile_reduce_thin_dots(tg_arena *arena, const tg_kernel *kernel) {
    return tg_tile_rewrite(arena, kernel, reshape_dot, NULL);
}
