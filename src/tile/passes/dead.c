// Removes ops that have no effect and whose results are unused.
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

static bool is_live(const bool *is_used, const tg_op *op) {
    TG_FOR_EACH (result, &op->results) {
        if (is_used[(*result)->id]) {
            return true;
        }
    }
    return tg_op_has_effect(op);
}

static void mark_values(bool *is_used, const tg_values *values) {
    TG_FOR_EACH (value, values) {
        is_used[(*value)->id] = true;
    }
}

// Backwards, so that each op comes after all of its users.
static void mark_region(bool *is_used, const tg_region *region) {
    mark_values(is_used, &region->yields);
    for (int i = region->ops.count - 1; i >= 0; i--) {
        const tg_op *op = region->ops.items[i];
        if (is_live(is_used, op)) {
            mark_values(is_used, &op->operands);
            for (int j = 0; j < op->region_count; j++) {
                mark_region(is_used, &op->regions[j]);
            }
        }
    }
}

static void keep_if_live(tg_rewriter *rewriter, const tg_op *op) {
    if (is_live(rewriter->context, op)) {
        tg_rewrite_keep(rewriter, op);
    }
}

tg_kernel *tg_tile_remove_dead(tg_arena *arena, const tg_kernel *kernel) {
    bool *is_used = TG_NEW(arena, bool, kernel->value_count);
    mark_region(is_used, &kernel->body);
    return tg_tile_rewrite(arena, kernel, keep_if_live, is_used);
}
