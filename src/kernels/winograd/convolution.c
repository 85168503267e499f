// A program transforms a block of patches once, and takes it through the outputs a group at a time.
#include "base/integer.h"
#include "kernels/blocking.h"
#include "kernels/winograd/points.h"

enum {
    LEAST_BLOCK = 24, // Tiles that share each read of the filter.
    MOST_BLOCK = 64,
    BLOCK_CHANNELS = 64,
    DEPTH_STEP = 2,
};

typedef struct convolution {
    tg_generator *generator;
    tg_tiling tiles;
    int tile;
    int64_t points;
    int64_t rows; // Of the microkernel.
    int64_t panels;
    tg_points patches;
    tg_points products;
    tg_value *first_tile; // Of the present program.
    tg_value *tile_count;
    tg_block channels;
} convolution;

static tg_matrix view_panel(const convolution *kernel, tg_value *point, tg_value *channel) {
    tg_generator *generator = kernel->generator;
    const tg_place *place = &generator->formula->product.b->place;
    int64_t width = generator->formula->panel_width;
    tg_value *before = tg_generate_add(
        generator, tg_generate_times(generator, point, kernel->panels * width), channel);
    tg_value *start = tg_generate_argument_of(generator, &place->affine, -1, place->affine.offset);
    return (tg_matrix){
        tg_generate_buffer(generator, place, TG_F32, false),
        tg_generate_add(generator, start,
                        tg_generate_times(generator, before, kernel->patches.channels)),
        {width, 1}};
}

// The microkernels that share a panel fetch the next point's between them, a little at each step.
static tg_lookahead look_ahead(const convolution *kernel, tg_value *point, tg_value *channel,
                               tg_value *row) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    int64_t width = generator->formula->panel_width;
    tg_value *next = tg_generate_plus(generator, point, 1);
    tg_value *wraps = tg_tile_binary(builder, TG_EQ, next, tg_tile_index(builder, kernel->points));
    tg_lookahead ahead = {
        .memory = view_panel(
            kernel, tg_generate_select(generator, wraps, tg_tile_index(builder, 0), next),
            tg_generate_select(generator, wraps,
                               tg_generate_plus(generator, channel, kernel->products.channels),
                               channel)),
        .stride =
            tg_generate_div(generator, tg_tile_index(builder, width),
                            tg_generate_ceil_div(generator, kernel->tile_count, kernel->rows)),
    };
    tg_value *before = tg_generate_div(generator, row, tg_tile_index(builder, kernel->rows));
    before = tg_generate_times(generator, before, kernel->patches.channels);
    ahead.memory.offset = tg_generate_add(generator, ahead.memory.offset,
                                          tg_generate_mul(generator, before, ahead.stride));
    return ahead;
}

static void multiply_points(const convolution *kernel) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    int64_t width = generator->formula->panel_width;
    tg_op *loops[] = {
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, kernel->points), 1, NULL),
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, kernel->products.channels),
                               width, NULL),
        tg_generate_begin_loop(generator, NULL, kernel->tile_count, kernel->rows, NULL)};
    tg_value *point = tg_tile_loop_index(loops[0]);
    tg_value *column = tg_tile_loop_index(loops[1]);
    tg_value *row = tg_tile_loop_index(loops[2]);

    tg_value *channel = tg_generate_add(generator, kernel->products.first_channel, column);
    tg_lookahead ahead = look_ahead(kernel, point, channel, row);
    tg_matrix a = tg_winograd_point_matrix(generator, &kernel->patches, point);
    tg_value *sum = tg_matrix_multiply_fetching(
        generator, tg_matrix_from(generator, a, row, NULL), view_panel(kernel, point, channel),
        tg_tile_index(builder, kernel->patches.channels), DEPTH_STEP,
        tg_generate_zeros(generator, TG_F32, TG_SHAPE(kernel->rows, width)), &ahead);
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
    tg_matrix results = tg_matrix_scratch(generator, TG_F32, (int64_t)kernel->tile * kernel->tile,
                                          products->channels);
    tg_op *loop = tg_generate_begin_loop(
        generator, NULL, tg_tile_index(generator->builder, products->channels), lanes, NULL);
    tg_value *column = tg_tile_loop_index(loop);
    tg_value *square[TG_WINOGRAD_SIDE][TG_WINOGRAD_SIDE];
    int side = kernel->tile + 2;
    for (int i = 0; i < kernel->points; i++) {
        tg_matrix point =
            tg_winograd_point_matrix(generator, products, tg_tile_index(generator->builder, i));
        square[i / side][i % side] = tg_matrix_load(
            generator, tg_matrix_from(generator, point, slot, column), TG_SHAPE(1, lanes));
    }
    tg_winograd_transform_square(generator, products->how, square,
                                 tg_matrix_from(generator, results, NULL, column));
    tg_generate_end_loop(generator, loop, NULL);
    return results;
}

// Over the rows or the columns of a tile that are in the image.
static tg_op *begin_side(const convolution *kernel, tg_corner first, int axis) {
    tg_generator *generator = kernel->generator;
    tg_value *left = tg_generate_sub(
        generator, tg_generate_extent(generator, &kernel->products.image[axis]), first.at[axis]);
    return tg_generate_begin_loop(
        generator, NULL,
        tg_generate_min(generator, left, tg_tile_index(generator->builder, kernel->tile)), 1, NULL);
}

static void finish_tile(const convolution *kernel, tg_value *slot) {
    tg_generator *generator = kernel->generator;
    const tg_points *products = &kernel->products;
    tg_matrix results = transform_products(kernel, slot);
    tg_corner first = tg_winograd_locate(generator, &kernel->tiles,
                                         tg_generate_add(generator, kernel->first_tile, slot));
    tg_op *rows = begin_side(kernel, first, 1);
    tg_op *columns = begin_side(kernel, first, 2);
    tg_value *down = tg_tile_loop_index(rows);
    tg_value *across = tg_tile_loop_index(columns);
    tg_site *site = tg_winograd_pixel_site(generator, products->image, first, down, across,
                                           products->first_channel, products->channels);
    tg_value *pixel =
        tg_generate_add(generator, tg_generate_times(generator, down, kernel->tile), across);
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

// A filter that stays in the cache is best read often. A larger one comes from afar for each block,
// which is then as large as the cache allows.
static int64_t count_block_tiles(const convolution *kernel, int64_t depth, int64_t columns) {
    int64_t cache = kernel->generator->target->core_cache_bytes;
    int64_t channel_bytes = kernel->points * tg_dtype_bytes(TG_F32);
    int64_t fitting = cache / 2 / (channel_bytes * (depth + BLOCK_CHANNELS));
    bool stays = channel_bytes * depth * columns <= cache / 2;
    return tg_round_up(stays ? LEAST_BLOCK : tg_min(tg_max(fitting, LEAST_BLOCK), MOST_BLOCK),
                       kernel->rows);
}

// Threads take blocks of whole microkernel heights. Where the blocks are too few, they take shares
// of the outputs instead, so that each reads only its part of the filter.
static void take_work(convolution *kernel, int64_t most, int64_t columns, int64_t group) {
    tg_generator *generator = kernel->generator;
    tg_size count = kernel->tiles.count;
    tg_size one = tg_generate_constant(generator, 1);
    tg_size threads = tg_generate_constant(generator, generator->target->threads);
    tg_size blocks =
        tg_size_max(one, tg_size_ceil_div(count, tg_generate_constant(generator, most)));
    tg_size shares = tg_size_min(tg_generate_constant(generator, tg_ceil_div(columns, group)),
                                 tg_size_max(one, tg_size_div(threads, blocks)));
    tg_size together = tg_size_ceil_div(threads, shares);
    blocks = tg_size_min(tg_size_ceil_div(count, tg_generate_constant(generator, kernel->rows)),
                         tg_size_mul(tg_size_ceil_div(blocks, together), together));
    tg_block block = tg_blocking_take_share(generator, tg_generate_grid_axis(generator, blocks),
                                            blocks, count, kernel->rows);
    kernel->first_tile = block.first;
    kernel->tile_count = tg_generate_sub(generator, block.end, block.first);
    kernel->channels =
        tg_blocking_take_share(generator, tg_generate_grid_axis(generator, shares), shares,
                               tg_generate_constant(generator, columns), group);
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
        .tile = images->tile,
        .points = tg_kernels_winograd_points(images->tile),
        .panels = tg_ceil_div(columns, width),
    };
    int64_t vectors = width / tg_generate_lanes(generator->target, TG_F32);
    kernel.rows = tg_blocking_choose_rows(generator->target,
                                          tg_max(tg_size_estimate(kernel.tiles.count), 4), vectors);
    int64_t most = count_block_tiles(&kernel, depth, columns);
    int64_t group = tg_greatest_factor(kernel.panels, BLOCK_CHANNELS / width) * width;
    take_work(&kernel, most, columns, group);
    kernel.patches = (tg_points){tg_winograd_from_pixels(kernel.tile),
                                 formula->product.a,
                                 images->a,
                                 tg_tile_index(generator->builder, 0),
                                 depth,
                                 tg_matrix_scratch(generator, TG_F32, kernel.points, most * depth)};
    kernel.products =
        (tg_points){tg_winograd_to_results(kernel.tile),
                    formula->product.result,
                    images->result,
                    NULL,
                    group,
                    tg_matrix_scratch(generator, TG_F32, kernel.points, most * group)};

    transform_patches(&kernel);
    tg_op *groups =
        tg_generate_begin_loop(generator, kernel.channels.first, kernel.channels.end, group, NULL);
    kernel.products.first_channel = tg_tile_loop_index(groups);
    multiply_points(&kernel);
    tg_op *slots = tg_generate_begin_loop(generator, NULL, kernel.tile_count, 1, NULL);
    finish_tile(&kernel, tg_tile_loop_index(slots));
    tg_generate_end_loop(generator, slots, NULL);
    tg_generate_end_loop(generator, groups, NULL);
    tg_winograd_estimate(generator, images->result, depth * columns);
}
