// How products are cut up where a program is a group of work-items.
//
// A program keeps a block of sums in its work-items' registers, and brings both operands through
// local memory a chunk of the depth at a time. All lengths are powers of two, so that few kernels
// serve all layers.
#ifndef TG_KERNELS_GROUP_BLOCKING_H
#define TG_KERNELS_GROUP_BLOCKING_H

#include "kernels/kernels.h"

typedef struct tg_group_block {
    int64_t rows;
    int64_t columns;
    int64_t depth; // Of a chunk.
} tg_group_block;

// The shortest side of a block that matrix instructions take, or 1 if there are none.
int64_t tg_group_least_side(const tg_target *target, tg_dtype dtype);

tg_group_block tg_group_block_choose(const tg_target *target, const tg_product_sizes *product);

// For the second product of attention, whose depth is the keys. A block has all of the columns.
tg_group_block tg_group_block_of_attention(const tg_target *target,
                                           const tg_product_sizes *product);

// Its `rows` are queries and its `depth` is keys. `widths` is that of a key plus that of a value.
tg_group_block tg_group_block_of_attention_gradient(const tg_target *target, tg_dtype dtype,
                                                    int64_t widths);

// Whether a group should fetch the next chunk into registers while it multiplies the present one.
bool tg_group_reads_ahead(const tg_target *target);

// Whether tiles of `length` are known to leave at most a quarter of their elements unused.
bool tg_group_fills(int64_t length, tg_size extent);

#endif
