// How a matmul is cut up for the registers, the caches and the threads.
//
// A program multiplies a block of rows by one panel of b. The panel stays in the core's cache
// while tiles of rows stream past it, and consecutive programs reuse the block on the next panels.
// Where b is small beside the result, a program instead takes each tile through all of the panels,
// so that the result is written in order.
#ifndef TG_KERNELS_BLOCKING_H
#define TG_KERNELS_BLOCKING_H

#include "kernels/generator.h"

enum {
    TG_MAX_BLOCK_TILES = 32
};

typedef struct tg_blocking {
    int64_t rows; // Of a tile of sums in registers.
    int64_t columns;
    int64_t depth_step;
    bool may_have_few_rows; // So few that it pays to take them one at a time.
    bool is_chunked;        // A panel may be too deep for the cache, and is then taken in chunks.
    bool streams_rows;      // It is a that comes from afar, and is prefetched in place of b.
    tg_size chunk;
    tg_size tiles;
    tg_size blocks; // The tiles are shared evenly among these.
    tg_size panels;
    tg_size panels_each; // That a program takes: one, or all of them.
    tg_size ahead_step;  // Elements of the next chunk of b to prefetch at each depth, or NULL.
} tg_blocking;

// The depth is taken in runs of `run`, which steps must not straddle.
tg_blocking tg_blocking_choose(tg_generator *generator, tg_size run);

// Chooses only the tile and its step.
tg_blocking tg_blocking_choose_tile(tg_generator *generator, tg_size run);

// The tallest tile of sums that leaves registers for a and b.
int64_t tg_blocking_most_rows(const tg_target *target, int64_t vectors);

// The height that gets through `count` rows soonest.
int64_t tg_blocking_choose_rows(const tg_target *target, int64_t count, int64_t vectors);

// How many parts, each at least `least` deep, it takes to make enough programs of so many.
tg_size tg_blocking_count_parts(tg_size depth, int64_t least, int64_t programs);

// One of `shares` about equal stretches of `extent`, in whole units.
tg_block tg_blocking_take_share(tg_generator *generator, tg_value *number, tg_size shares,
                                tg_size extent, int64_t unit);

// Fills in the cycles and the FLOPs of so many products.
void tg_blocking_estimate(tg_generator *generator, tg_size batches);

#endif
