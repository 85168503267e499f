// A program transforms a block of patches once, and takes it through the outputs a group at a time.
#include "base/integer.h"
#include "kernels/blocking.h"
#include "kernels/winograd/points.h"

enum {
    BLOCK_TILES = 24, // That share each read of the filter.
    BLOCK_CHANNELS = 64,
};

typedef struct convolution {
    tg_generator *generator;
    tg_tiling tiles;
    int64_t rows; // Of the microkernel.
    int64_t panels;
    tg_points patches;
    tg_points products;
    tg_value *first_tile; // Of the present program.
    tg_value *tile_count;
} convolution;

static void multiply_points(const convolution *kernel) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    const tg_place *place = &generator->formula->product.b->place;
    int64_t width = generator->formula->panel_width;
    int64_t depth = kernel->patches.channels;
    tg_op *loops[] = {
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, TG_WINOGRAD_POINTS), 1,
                               NULL),
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, kernel->products.channels),
                               width, NULL),
        tg_generate_begin_loop(generator, NULL, kernel->tile_count, kernel->rows, NULL)};
    tg_value *point = tg_tile_loop_index(loops[0]);
    tg_value *column = tg_tile_loop_index(loops[1]);
    tg_value *row = tg_tile_loop_index(loops[2]);

    tg_value *before =
        tg_generate_add(generator, tg_generate_times(generator, point, kernel->panels * width),
                        tg_generate_add(generator, kernel->products.first_channel, column));
    tg_matrix panel = {tg_generate_buffer(generator, place, TG_F32, false),
                       tg_generate_add(generator,
                                       tg_generate_argument(generator, place->affine.offset),
                                       tg_generate_times(generator, before, depth)),
                       {width, 1}};
    tg_matrix a = tg_winograd_point_matrix(generator, &kernel->patches, point);
    tg_value *sum = tg_matrix_multiply(
        generator, tg_matrix_from(generator, a, row, NULL), panel, tg_tile_index(builder, depth), 2,
        tg_generate_zeros(generator, TG_F32, TG_SHAPE(kernel->rows, width)));
    tg_matrix products = tg_winograd_point_matrix(generator, &kernel->products, point);
    tg_matrix_store(generator, tg_matrix_from(generator, products, row, column), sum);
    for (int i = TG_COUNT_OF(loops) - 1; i >= 0; i--) {
        tg_generate_end_loop(generator, loops[i], NULL);
    }
}

// Gives a row for each pixel of the tile.
static tg_matrix transform_products(const convolution *kernel, tg_value *slot) {
    tg_generator *generator = kernel->generator;
    const tg_points *products = &kernel->products;
    int64_t lanes = tg_generate_lanes(generator->target, TG_F32);
    tg_matrix results = tg_matrix_scratch(
        generator, TG_F32, (int64_t)TG_WINOGRAD_TILE * TG_WINOGRAD_TILE, products->channels);
    tg_op *loop = tg_generate_begin_loop(
        generator, NULL, tg_tile_index(generator->builder, products->channels), lanes, NULL);
    tg_value *column = tg_tile_loop_index(loop);
    tg_value *square[TG_WINOGRAD_SIDE][TG_WINOGRAD_SIDE];
    for (int i = 0; i < TG_WINOGRAD_POINTS; i++) {
        tg_matrix point =
            tg_winograd_point_matrix(generator, products, tg_tile_index(generator->builder, i));
        square[i / TG_WINOGRAD_SIDE][i % TG_WINOGRAD_SIDE] = tg_matrix_load(
            generator, tg_matrix_from(generator, point, slot, column), TG_SHAPE(1, lanes));
    }
    tg_winograd_transform_square(generator, products->how, square,
                                 tg_matrix_from(generator, results, NULL, column));
    tg_generate_end_loop(generator, loop, NULL);
    return results;
}

static void finish_tile(const convolution *kernel, tg_value *slot) {
    tg_generator *generator = kernel->generator;
    const tg_points *products = &kernel->products;
    tg_matrix results = transform_products(kernel, slot);
    tg_corner first = tg_winograd_locate(generator, &kernel->tiles,
                                         tg_generate_add(generator, kernel->first_tile, slot));
    tg_value *side = tg_tile_index(generator->builder, TG_WINOGRAD_TILE);
    tg_op *rows = tg_generate_begin_loop(generator, NULL, side, 1, NULL);
    tg_op *columns = tg_generate_begin_loop(generator, NULL, side, 1, NULL);
    tg_value *down = tg_tile_loop_index(rows);
    tg_value *across = tg_tile_loop_index(columns);
    tg_site *site = tg_winograd_pixel_site(generator, products->image, first, down, across,
                                           products->first_channel, products->channels);
    tg_value *pixel =
        tg_generate_add(generator, tg_generate_times(generator, down, TG_WINOGRAD_TILE), across);
    site->values[products->operand->id] =
        tg_matrix_load(generator, tg_matrix_from(generator, results, pixel, NULL), site->shape);
    tg_site_finish(site);
    tg_generate_end_loop(generator, columns, NULL);
    tg_generate_end_loop(generator, rows, NULL);
}

// Slots past the last tile repeat it, so that the microkernel reads nothing undefined.
static void transform_patches(const convolution *kernel) {
    tg_generator *generator = kernel->generator;
    tg_value *last = tg_generate_plus(generator, kernel->tile_count, -1);
    tg_value *whole = tg_generate_ceil_div(generator, kernel->tile_count, kernel->rows);
    tg_op *loop = tg_generate_begin_loop(
        generator, NULL, tg_generate_times(generator, whole, kernel->rows), 1, NULL);
    tg_value *slot = tg_tile_loop_index(loop);
    tg_value *number =
        tg_generate_add(generator, kernel->first_tile, tg_generate_min(generator, slot, last));
    tg_winograd_fill_points(generator, &kernel->patches,
                            tg_winograd_locate(generator, &kernel->tiles, number), slot);
    tg_generate_end_loop(generator, loop, NULL);
}

// Shares whole microkernel heights evenly among a multiple of the threads.
static void take_tiles(convolution *kernel, int64_t most) {
    tg_generator *generator = kernel->generator;
    tg_size count = kernel->tiles.count;
    tg_size heights = tg_size_ceil_div(count, tg_generate_constant(generator, kernel->rows));
    int64_t threads = generator->target->threads;
    tg_size rounds = tg_size_ceil_div(count, tg_generate_constant(generator, most * threads));
    tg_size blocks = tg_size_min(heights, tg_size_times(rounds, threads));
    tg_block share = tg_blocking_take_share(generator, tg_generate_grid_axis(generator, blocks),
                                            blocks, count, kernel->rows);
    kernel->first_tile = share.first;
    kernel->tile_count = tg_generate_sub(generator, share.end, share.first);
}

void tg_generate_winograd(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_images *images = &formula->images;
    int64_t width = formula->panel_width;
    int64_t depth = tg_winograd_channels_of(generator, images->a);
    int64_t columns = tg_winograd_channels_of(generator, images->result);
    convolution kernel = {
        .generator = generator,
        .tiles = tg_winograd_tile_image(generator, images->result),
        .rows = tg_blocking_most_rows(generator->target,
                                      width / tg_generate_lanes(generator->target, TG_F32)),
        .panels = tg_ceil_div(columns, width),
    };
    int64_t most = tg_round_up(BLOCK_TILES, kernel.rows);
    int64_t group = tg_greatest_factor(kernel.panels, BLOCK_CHANNELS / width) * width;
    take_tiles(&kernel, most);
    kernel.patches =
        (tg_points){&tg_winograd_from_pixels,
                    formula->product.a,
                    images->a,
                    tg_tile_index(generator->builder, 0),
                    depth,
                    tg_matrix_scratch(generator, TG_F32, TG_WINOGRAD_POINTS, most * depth)};
    kernel.products =
        (tg_points){&tg_winograd_to_results,
                    formula->product.result,
                    images->result,
                    NULL,
                    group,
                    tg_matrix_scratch(generator, TG_F32, TG_WINOGRAD_POINTS, most * group)};

    transform_patches(&kernel);
    tg_op *groups = tg_generate_begin_loop(generator, NULL,
                                           tg_tile_index(generator->builder, columns), group, NULL);
    kernel.products.first_channel = tg_tile_loop_index(groups);
    multiply_points(&kernel);
    tg_op *slots = tg_generate_begin_loop(generator, NULL, kernel.tile_count, 1, NULL);
    finish_tile(&kernel, tg_tile_loop_index(slots));
    tg_generate_end_loop(generator, slots, NULL);
    tg_generate_end_loop(generator, groups, NULL);
    tg_winograd_estimate(generator, kernel.tiles.count, depth * columns);
}
