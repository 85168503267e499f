// Common subexpressions: an op that repeats one in scope takes that one's result.
#include "base/map.h"
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

typedef struct earlier_result {
    tg_value *value;
    const tg_region *region;
    int depth;
} earlier_result;

typedef struct merger {
    tg_map results;
    TG_LIST(int64_t) key;
    // Advances wherever memory may have changed. Loads of what the kernel writes match within one.
    int64_t epoch;
} merger;

static bool may_change(const tg_kernel *kernel, const tg_value *ref) {
    const tg_op *root = tg_ref_root(ref);
    if (root->code == TG_OP_SCRATCH) {
        return true;
    }
    int group = kernel->buffers.items[root->attributes.number].alias_group;
    TG_FOR_EACH (buffer, &kernel->buffers) {
        if (buffer->is_written && buffer->alias_group == group) {
            return true;
        }
    }
    return false;
}

static void add_to_key(tg_arena *arena, merger *m, const int64_t *words, int count) {
    for (int i = 0; words && i < count; i++) {
        TG_PUSH(arena, &m->key, words[i]);
    }
}

static void make_key(const tg_builder *b, merger *m, const tg_op *op) {
    const tg_attributes *attributes = &op->attributes;
    const tg_value *result = op->results.items[0];
    bool is_dated = op->code == TG_OP_LOAD && may_change(b->kernel, op->operands.items[0]);
    int64_t head[] = {
        op->code,           op->operands.count,           attributes->number,   attributes->is_size,
        attributes->math,   attributes->constant.integer, attributes->axis_set, result->dtype,
        result->shape.rank, is_dated ? m->epoch : 0};
    m->key.count = 0;
    add_to_key(b->arena, m, head, TG_COUNT_OF(head));
    add_to_key(b->arena, m, result->shape.extents, result->shape.rank);
    TG_FOR_EACH (operand, &op->operands) {
        TG_PUSH(b->arena, &m->key, (*operand)->id);
    }

    int rank = op->operands.count ? op->operands.items[0]->shape.rank : 0;
    add_to_key(b->arena, m, attributes->starts, rank);
    add_to_key(b->arena, m, attributes->steps, rank);
    for (int axis = 0; axis < rank; axis++) {
        TG_PUSH(b->arena, &m->key, attributes->axes[axis]);
    }
}

static void merge_value(tg_rewriter *rewriter, const tg_op *op) {
    tg_builder *b = rewriter->builder;
    merger *m = rewriter->context;
    make_key(b, m, op);
    size_t size = (size_t)m->key.count * sizeof(int64_t);
    earlier_result *earlier = tg_map_get(&m->results, m->key.items, size);
    if (earlier && earlier->depth < b->open.count &&
        b->open.items[earlier->depth] == earlier->region) {
        tg_rewrite_replace(rewriter, op, &earlier->value);
        return;
    }

    tg_rewrite_keep(rewriter, op);
    int depth = b->open.count - 1;
    earlier_result result = {rewriter->replacements[op->results.items[0]->id], b->open.items[depth],
                             depth};
    tg_map_put(b->arena, &m->results, m->key.items, size,
               tg_arena_copy(b->arena, &result, 1, sizeof result));
}

static void merge(tg_rewriter *rewriter, const tg_op *op) {
    merger *m = rewriter->context;
    const tg_opcode_info *info = tg_opcode_describe(op->code);
    if (info->has_result && (info->effect == TG_EFFECT_NONE || info->effect == TG_EFFECT_READ)) {
        merge_value(rewriter, op);
        return;
    }
    // Any write counts: an atomic may be what makes another program's writes visible. And the
    // writes at the end of a loop come before the loads at its start.
    m->epoch += info->effect == TG_EFFECT_WRITE || op->code == TG_OP_FOR || op->code == TG_OP_WHILE;
    tg_rewrite_keep(rewriter, op);
}

tg_kernel *tg_tile_merge_repeats(tg_arena *arena, const tg_kernel *kernel) {
    merger m = {0};
    return tg_tile_rewrite(arena, kernel, merge, &m);
}
