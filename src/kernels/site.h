// Inlines a formula at a site: a tile of points, given by coordinates over groups of axes.
#ifndef TG_KERNELS_SITE_H
#define TG_KERNELS_SITE_H

#include "kernels/generator.h"

// What to do where a tile passes the end of its axes. Stores never write there.
typedef enum tg_edge {
    TG_EDGE_NONE,   // It never does.
    TG_EDGE_ZERO,   // Loads read nothing there, and mostly give 0.
    TG_EDGE_REPEAT, // Loads repeat the last element, and so need no test inside a loop.
} tg_edge;

typedef struct tg_coordinate {
    tg_axes axes;
    tg_value *start;
    int tile_axis; // That it advances along, or TG_NO_AXIS.
    tg_edge edge;
    // Unless `settled` is NULL, what the coordinate adds to that place's address.
    const tg_affine *settled;
    tg_value *offsets;
} tg_coordinate;

typedef struct tg_limit {
    uint32_t axis_set;
    tg_value *end;
} tg_limit;

typedef struct tg_site {
    tg_generator *generator;
    tg_shape shape;
    TG_LIST(tg_coordinate) coordinates;
    TG_LIST(tg_limit) limits;
    // By expression id. Each is a scalar or has the site's shape. A generator puts its products and
    // reductions here.
    tg_value **values;
} tg_site;

tg_site *tg_site_begin(tg_generator *generator);

// A site with all of `outer`'s coordinates and values, to which more may be added. The tiles of
// `outer` are broadcast to this shape.
tg_site *tg_site_inside(const tg_site *outer, tg_shape shape);

void tg_site_fix(tg_site *site, const tg_axes *axes, tg_value *position);
void tg_site_span(tg_site *site, const tg_axes *axes, tg_value *start, int tile_axis, tg_edge edge);

// Makes the axes end early, here and in the sites inside.
void tg_site_limit(tg_site *site, const tg_axes *axes, tg_value *end);
tg_value *tg_site_end(const tg_site *site, const tg_axes *axes);

// TG_EDGE_NONE if tiles of `width` fill the axes exactly, else `otherwise`.
tg_edge tg_site_edge(tg_generator *generator, const tg_axes *axes, int64_t width,
                     tg_edge otherwise);

// Works out now what the site's coordinates add to a load's address where that takes divisions, so
// that the sites inside it, in loops, need not. They must have the same shape.
void tg_site_settle(tg_site *site, const tg_expression *load);

// Always of the site's shape.
tg_value *tg_site_evaluate(tg_site *site, const tg_expression *expression);

// `x` where the site is inside all of its axes, and `outside` elsewhere.
tg_value *tg_site_mask(tg_site *site, tg_value *x, tg_scalar outside);

// Prefetches, for a site of one point, each place that moves along both `rows` and `columns`, up to
// `count` elements further along the columns.
void tg_site_prefetch(tg_site *site, const tg_axes *rows, const tg_axes *columns, int64_t count);

// Likewise `count` elements of one load's memory, or of one result's.
void tg_site_prefetch_load(tg_site *site, const tg_expression *load, int64_t count);
void tg_site_prefetch_result(tg_site *site, const tg_result *result, int64_t count);

// Stores the elements of `value` that `mask` has, unless that is NULL. The site may be fixed at a
// tile of positions.
void tg_site_store_where(tg_site *site, const tg_place *place, tg_value *value, tg_value *mask);

// Stores or checks one of the formula's results, or each.
void tg_site_finish_result(tg_site *site, const tg_result *result);
void tg_site_finish(tg_site *site);

#endif
