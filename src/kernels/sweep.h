// The grid and the loops that take tiles through all the points that a formula's results span.
#ifndef TG_KERNELS_SWEEP_H
#define TG_KERNELS_SWEEP_H

#include "kernels/site.h"

// Every place takes even steps through `inner` and through `middle`, so the two loops of a program
// need no division. `outer` is all the other axes.
typedef struct tg_sweep {
    tg_axes outer;
    tg_axes middle;
    tg_axes inner;
    tg_op *loops[2];
} tg_sweep;

tg_sweep tg_sweep_plan(const tg_formula *formula);

typedef struct tg_sweep_tile {
    int64_t rows;    // Along `middle`.
    int64_t columns; // Along `inner`.
    tg_edge row_edge;
    int64_t program_points; // About how many a program takes on the host.
} tg_sweep_tile;

// The tile for a group, with at most `most_columns`.
tg_sweep_tile tg_sweep_spread(tg_generator *generator, const tg_sweep *sweep, int64_t most_columns);

// Opens the loops, of which a group has none, and gives the site of the tile inside them.
tg_site *tg_sweep_begin(tg_generator *generator, tg_sweep *sweep, tg_sweep_tile tile);
void tg_sweep_end(tg_generator *generator, const tg_sweep *sweep);

#endif
