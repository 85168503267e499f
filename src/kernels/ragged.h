// Finds a program's place among the groups of a ragged product. Sizes that are negative, or add up
// to too much, are cut short, so that no access leaves its buffer.
#ifndef TG_KERNELS_RAGGED_H
#define TG_KERNELS_RAGGED_H

#include "kernels/site.h"

typedef struct tg_ragged_share {
    tg_block rows;
    tg_block depth;
    tg_op *branch; // That is open if there are any rows.
} tg_ragged_share;

// Where groups cut the rows: how many programs take them in blocks of at most `most`.
tg_size tg_ragged_count_blocks(tg_generator *generator, int64_t most);

// Gives block `number`, of whole units but for a group's last, and narrows `batch` to it.
tg_ragged_share tg_ragged_begin_block(tg_site *batch, tg_value *number, int64_t most, int64_t unit);

// Where groups cut the depth: gives that of `group`.
tg_block tg_ragged_depth_of(tg_generator *generator, tg_value *group);

#endif
