// Rebuilds a kernel through a rule.
#include "tile/passes/rewrite.h"

static tg_value **replacements_of(const tg_rewriter *rewriter, const tg_values *old) {
    tg_value **values = TG_NEW(rewriter->builder->arena, tg_value *, old->count);
    for (int i = 0; i < old->count; i++) {
        values[i] = rewriter->replacements[old->items[i]->id];
    }
    return values;
}

static void bind(tg_rewriter *rewriter, const tg_values *old, tg_value *const *values) {
    for (int i = 0; i < old->count; i++) {
        rewriter->replacements[old->items[i]->id] = values[i];
    }
}

void tg_rewrite_replace(tg_rewriter *rewriter, const tg_op *op, tg_value *const *values) {
    bind(rewriter, &op->results, values);
}

void tg_rewrite_replace_or_keep(tg_rewriter *rewriter, const tg_op *op, tg_value *value) {
    if (value) {
        rewriter->replacements[op->results.items[0]->id] = value;
    } else {
        tg_rewrite_keep(rewriter, op);
    }
}

tg_value **tg_rewrite_region(tg_rewriter *rewriter, const tg_region *region,
                             tg_value *const *arguments) {
    if (arguments) {
        bind(rewriter, &region->parameters, arguments);
    }
    TG_FOR_EACH (old, &region->ops) {
        tg_op op = **old;
        op.operands.items = replacements_of(rewriter, &op.operands);
        rewriter->builder->location = op.location;
        rewriter->original = *old;
        rewriter->rule(rewriter, &op);
    }
    return replacements_of(rewriter, &region->yields);
}

static void keep_with_regions(tg_rewriter *rewriter, const tg_op *op) {
    tg_builder *builder = rewriter->builder;
    tg_op *kept = tg_tile_begin_op(builder, op->code, op->operands.items, op->operands.count);
    for (int i = 0; i < op->region_count; i++) {
        const tg_region *region = &op->regions[i];
        tg_value **yields = tg_rewrite_region(rewriter, region, kept->regions[i].parameters.items);
        if (i + 1 < op->region_count) {
            tg_tile_next(builder, kept, yields, region->yields.count);
        } else {
            tg_rewrite_replace(rewriter, op,
                               tg_tile_end(builder, kept, yields, region->yields.count));
        }
    }
}

void tg_rewrite_keep(tg_rewriter *rewriter, const tg_op *op) {
    if (op->region_count > 0) {
        keep_with_regions(rewriter, op);
        return;
    }
    tg_type type = op->results.count ? tg_type_of(op->results.items[0]) : (tg_type){0};
    tg_value *result = tg_tile_append(rewriter->builder, op->code, op->operands.items,
                                      op->operands.count, &op->attributes, &type);
    if (result) {
        rewriter->replacements[op->results.items[0]->id] = result;
    }
}

tg_rewriter tg_rewrite_begin(tg_arena *arena, const tg_kernel *kernel, tg_rewrite_rule rule,
                             void *context) {
    tg_builder *builder = tg_tile_begin(arena, kernel->name);
    builder->kernel->argument_count = kernel->argument_count;
    TG_FOR_EACH (axis, &kernel->grid) {
        tg_tile_declare_axis(builder, *axis);
    }
    TG_FOR_EACH (buffer, &kernel->buffers) {
        TG_PUSH(arena, &builder->kernel->buffers, *buffer);
    }
    tg_value **replacements = TG_NEW(arena, tg_value *, kernel->value_count);
    return (tg_rewriter){builder, context, rule, replacements, NULL};
}

tg_kernel *tg_tile_rewrite(tg_arena *arena, const tg_kernel *kernel, tg_rewrite_rule rule,
                           void *context) {
    tg_rewriter rewriter = tg_rewrite_begin(arena, kernel, rule, context);
    tg_rewrite_region(&rewriter, &kernel->body, NULL);
    return rewriter.builder->kernel;
}
