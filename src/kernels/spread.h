// Tiles for a target on which a program is a group. Each has an element or a vector for every
// work-item, with neighbours on neighbouring memory.
#ifndef TG_KERNELS_SPREAD_H
#define TG_KERNELS_SPREAD_H

#include "kernels/site.h"

// The elements of such a tile: a power of two.
int64_t tg_spread_points(const tg_target *target);

// The least power of four that covers `extent`, or `most` if that is less or the extent is unknown.
int64_t tg_spread_cover(tg_size extent, int64_t most);

// The shape of a tile over rows and columns, with at most `most_columns`. Its sides are coarse, so
// that few shapes serve all extents.
tg_shape tg_spread_tile(const tg_target *target, tg_size rows, tg_size columns,
                        int64_t most_columns);

// Adds a grid axis over tiles of `axes`, and makes this program's run along `tile_axis` of the
// site. Gives its start.
tg_value *tg_spread_over_grid(tg_site *site, const tg_axes *axes, int tile_axis);

// A loop over the positions of some axes that passes over long stretches of no interest, by testing
// a whole tile of positions at once. It may carry one value.
typedef struct tg_search {
    tg_op *tiles;
    tg_site *site; // Of the positions to test.
    tg_op *positions;
} tg_search;

// A `first` of NULL is 0.
tg_search tg_search_begin(const tg_site *outer, const tg_axes *axes, tg_value *first,
                          tg_value *initial);
// Opens `positions`, from the first to the last element of the site for which `is_wanted`.
void tg_search_narrow(tg_search *search, tg_value *is_wanted);
tg_value *tg_search_end(const tg_search *search, tg_value *next);

#endif
