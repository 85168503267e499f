// The one way in which a pass changes a kernel: it builds a new one, asking a rule about each op.
#ifndef TG_TILE_PASSES_REWRITE_H
#define TG_TILE_PASSES_REWRITE_H

#include "tile/builder.h"

typedef struct tg_rewriter tg_rewriter;

// Builds what stands for `op`, whose operands are already the new kernel's, while its results and
// regions are still the old one's. A rule keeps the op, or replaces each result that is used.
typedef void (*tg_rewrite_rule)(tg_rewriter *rewriter, const tg_op *op);

struct tg_rewriter {
    tg_builder *builder;
    void *context;
    tg_rewrite_rule rule;
    tg_value **replacements; // By the old value's id.
    const tg_op *original;   // The op that the rule was last asked about, with its old operands.
};

tg_kernel *tg_tile_rewrite(tg_arena *arena, const tg_kernel *kernel, tg_rewrite_rule rule,
                           void *context);

// The same in two steps, for a pass that extends the signature or adds ops at the start.
tg_rewriter tg_rewrite_begin(tg_arena *arena, const tg_kernel *kernel, tg_rewrite_rule rule,
                             void *context);

// Rewrites the ops of an old region into the open one, with `arguments` for its parameters. Gives
// what stands for its yields.
tg_value **tg_rewrite_region(tg_rewriter *rewriter, const tg_region *region,
                             tg_value *const *arguments);

// Builds `op` as it is, with its regions rewritten.
void tg_rewrite_keep(tg_rewriter *rewriter, const tg_op *op);

// `values` has one for each result of `op`.
void tg_rewrite_replace(tg_rewriter *rewriter, const tg_op *op, tg_value *const *values);

// For an op with one result: replaces it, or keeps the op if `value` is NULL.
void tg_rewrite_replace_or_keep(tg_rewriter *rewriter, const tg_op *op, tg_value *value);

#endif
