// Which keys each query of attention sees. A kernel asks first for a whole tile, so that it spends
// nothing on one that is masked out and tests no element of one that is not masked at all.
#ifndef TG_KERNELS_ATTENTION_MASK_H
#define TG_KERNELS_ATTENTION_MASK_H

#include "kernels/attention/tiles.h"

// With their operands. Numbers are i64, from 0 to TG_MASK_FAR, and the same for a whole tile.
typedef enum tg_key_mask_kind {
    TG_KEYS_NEAR,    // (left, right) So many on each side of the query's position, and that one.
    TG_KEYS_CHUNK,   // (size above 0) Those in the query's own chunk.
    TG_KEYS_BETWEEN, // (first, end)
    TG_KEYS_SEGMENT, // (ids of queries, ids of keys) Those with the query's own id.
    TG_KEYS_MARKED,  // (bools, u8 summaries of their squares)
    TG_KEYS_OF_BOTH, // These two have sides instead.
    TG_KEYS_OF_EITHER,
} tg_key_mask_kind;

#define TG_MASK_FAR ((int64_t)1 << 48)

enum {
    TG_MASK_SQUARE = 32, // The side of one.
    // The bits of its summary.
    TG_SQUARE_HAS_TRUE = 1,
    TG_SQUARE_HAS_FALSE = 2,
};

typedef struct tg_key_mask {
    tg_key_mask_kind kind;
    const tg_expression *operands[2];
    const struct tg_key_mask *sides[2];
    tg_axes squares[2]; // Of the summaries, along the queries and the keys.
} tg_key_mask;

// A tile of scores.
typedef struct tg_score_tile {
    const tg_site *batch;
    tg_side queries;
    tg_side keys;
    tg_value *keys_before; // On earlier pages.
    int query_axis;        // Of the tile.
} tg_score_tile;

tg_site *tg_score_site(const tg_score_tile *tile);

// In all of these, a `mask` of NULL hides nothing.

// Bounds on the keys that any of some queries sees, and on the queries that see any of some keys.
tg_block tg_mask_keys_of(const tg_site *batch, const tg_key_mask *mask, tg_block queries);
tg_block tg_mask_queries_of(const tg_site *batch, const tg_key_mask *mask, tg_block keys);

// Opens a branch that passes over a tile within those bounds if it has no pair that is seen. Gives
// NULL, and opens none, if the bounds leave no such tile.
tg_op *tg_mask_begin_visit(const tg_score_tile *tile, const tg_key_mask *mask);

// Ends that branch, and leaves in `after` the values that are carried past it.
void tg_mask_end_visit(tg_builder *builder, tg_op *visit, tg_value *const *before, tg_value **after,
                       int count);

// The expression at the tile's `site`, with `hidden` for each key that is masked or does not exist.
tg_value *tg_mask_evaluate(const tg_score_tile *tile, const tg_key_mask *mask, const tg_site *site,
                           const tg_expression *expression, double hidden);

#endif
