// A check goes through its elements one by one, and a reduction takes whole vectors.
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

static void screen(tg_rewriter *rewriter, const tg_op *op) {
    tg_builder *b = rewriter->builder;
    tg_value *condition = op->code == TG_OP_CHECK ? op->operands.items[0] : NULL;
    if (!condition || condition->shape.rank == 0 || tg_value_is_constant(condition, NULL)) {
        tg_rewrite_keep(rewriter, op);
        return;
    }
    tg_value *holds = tg_tile_reduce(b, TG_AND, condition, tg_axis_range(0, condition->shape.rank));
    tg_op *branch = tg_tile_begin_if(b, tg_tile_unary(b, TG_NOT, holds));
    tg_rewrite_keep(rewriter, op);
    tg_tile_end(b, branch, NULL, 0);
}

tg_kernel *tg_tile_screen_checks(tg_arena *arena, const tg_kernel *kernel) {
    return tg_tile_rewrite(arena, kernel, screen, NULL);
}
