// Loops over the depth of a product, which is a run of even steps inside a loop over taps.
#ifndef TG_KERNELS_DEPTH_H
#define TG_KERNELS_DEPTH_H

#include "kernels/site.h"

typedef struct tg_depth {
    tg_axes taps;
    tg_axes run;
    // The chunk that the loops take. They are simpler if it is known to be the whole.
    tg_value *first;
    tg_value *end;
    bool is_whole;
} tg_depth;

// The whole depth of the generator's product.
tg_depth tg_depth_of(tg_generator *generator);

typedef struct tg_depth_step {
    tg_op *taps; // NULL if there are none.
    tg_op *run;
    tg_value *tap;
    tg_value *position; // In the whole depth.
    tg_value *carried;
} tg_depth_step;

// The loops carry `initial`, unless it is NULL.
tg_depth_step tg_depth_begin(tg_generator *generator, const tg_depth *depth, int64_t length,
                             tg_value *initial);
tg_value *tg_depth_end(tg_generator *generator, const tg_depth_step *step, tg_value *next);

// Makes an axis of the site's tile run along the step.
void tg_depth_span(tg_site *site, const tg_depth *depth, const tg_depth_step *step, int tile_axis,
                   tg_edge edge);

#endif
