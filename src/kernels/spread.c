#include "kernels/spread.h"

#include "base/integer.h"

enum {
    FEWEST_POINTS = 64,
    MOST_POINTS = 1024,
    USUAL_COLUMNS = 64, // Where there may be any number, and rows too.
    SEARCHED_POINTS = 256,
};

int64_t tg_spread_points(const tg_target *target) {
    int64_t wanted = (int64_t)target->group.size * tg_generate_lanes(target, TG_F32);
    int64_t points = FEWEST_POINTS;
    while (2 * points <= tg_min(wanted, MOST_POINTS)) {
        points *= 2;
    }
    return points;
}

int64_t tg_spread_cover(tg_size extent, int64_t most) {
    int64_t length = most;
    (void)tg_size_is_constant(extent, &length);
    int64_t side = 1;
    while (side < tg_min(length, most)) {
        side *= 4;
    }
    return tg_min(side, most);
}

static bool wastes_much(int64_t extent, int64_t side) {
    return 2 * (tg_round_up(extent, side) - extent) > extent;
}

tg_shape tg_spread_tile(const tg_target *target, tg_size rows, tg_size columns,
                        int64_t most_columns) {
    int64_t points = tg_spread_points(target);
    int64_t width = tg_spread_cover(columns, tg_min(points, most_columns));
    int64_t extent = 0;
    if (tg_size_is_constant(columns, &extent)) {
        // A narrower tile overhangs less, as long as there are rows to fill it.
        while (width >= USUAL_COLUMNS && wastes_much(extent, width) &&
               tg_spread_cover(rows, points) * width > points) {
            width /= 4;
        }
    } else if (!tg_size_is(rows, 1)) {
        width = tg_min(width, tg_max(USUAL_COLUMNS, points / tg_spread_cover(rows, points)));
    }
    return TG_SHAPE(tg_spread_cover(rows, points / width), width);
}

tg_value *tg_spread_over_grid(tg_site *site, const tg_axes *axes, int tile_axis) {
    tg_generator *generator = site->generator;
    int64_t side = site->shape.extents[tile_axis];
    tg_size tiles = tg_size_ceil_div(tg_generate_elements(generator, axes),
                                     tg_generate_constant(generator, side));
    tg_value *start = tg_generate_times(generator, tg_generate_grid_axis(generator, tiles), side);
    tg_site_span(site, axes, start, side > 1 ? tile_axis : TG_NO_AXIS,
                 tg_site_edge(generator, axes, side, TG_EDGE_ZERO));
    return start;
}

tg_search tg_search_begin(const tg_site *outer, const tg_axes *axes, tg_value *first,
                          tg_value *initial) {
    tg_generator *generator = outer->generator;
    int64_t length = tg_min(tg_spread_points(generator->target), SEARCHED_POINTS);
    tg_search search = {.site = tg_site_inside(outer, TG_SHAPE(length))};
    search.tiles = tg_generate_begin_loop(generator, first, tg_generate_extent(generator, axes),
                                          length, initial);
    tg_site_span(search.site, axes, tg_tile_loop_index(search.tiles), 0, TG_EDGE_ZERO);
    return search;
}

// The least or the greatest of the wanted positions, or `otherwise` for none.
static tg_value *find_end(const tg_search *search, tg_value *is_wanted, tg_math math,
                          int64_t otherwise) {
    tg_generator *generator = search->site->generator;
    tg_builder *builder = generator->builder;
    tg_value *offsets = tg_tile_ternary(builder, TG_SELECT, is_wanted,
                                        tg_tile_iota(builder, TG_I32, search->site->shape, 0),
                                        tg_tile_number(builder, TG_I32, (double)otherwise));
    tg_value *offset = tg_tile_cast(builder, tg_tile_reduce(builder, math, offsets, 1), TG_I64);
    return tg_generate_add(generator, tg_tile_loop_index(search->tiles), offset);
}

void tg_search_narrow(tg_search *search, tg_value *is_wanted) {
    tg_generator *generator = search->site->generator;
    is_wanted = tg_site_mask(search->site, is_wanted, (tg_scalar){0});
    tg_value *first = find_end(search, is_wanted, TG_MIN, search->site->shape.extents[0]);
    tg_value *end = tg_generate_plus(generator, find_end(search, is_wanted, TG_MAX, -1), 1);
    bool carries = search->tiles->regions[0].parameters.count > 1;
    search->positions = tg_generate_begin_loop(
        generator, first, end, 1, carries ? tg_tile_loop_carried(search->tiles, 0) : NULL);
}

tg_value *tg_search_end(const tg_search *search, tg_value *next) {
    tg_generator *generator = search->site->generator;
    return tg_generate_end_loop(generator, search->tiles,
                                tg_generate_end_loop(generator, search->positions, next));
}
