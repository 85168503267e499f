// At each point, the gradient is a product of the patches' points and the results' over all tiles.
// A program keeps the totals for a block of inputs and outputs, and takes the tiles in chunks.
#include "base/integer.h"
#include "kernels/blocking.h"
#include "kernels/winograd/points.h"

enum {
    CHUNK_TILES = 64,
    BLOCK_CHANNELS = 32,
    LEAST_PART = 512,
};

static int64_t gradient_block(int64_t channels) {
    return TG_WINOGRAD_CHANNELS * tg_greatest_factor(channels / TG_WINOGRAD_CHANNELS,
                                                     BLOCK_CHANNELS / TG_WINOGRAD_CHANNELS);
}

tg_size tg_kernels_winograd_parts(tg_size tiles, int64_t inputs, int64_t outputs) {
    return tg_blocking_count_parts(
        tiles, LEAST_PART, inputs / gradient_block(inputs) * (outputs / gradient_block(outputs)));
}

// Adds a grid axis over blocks of the operand's channels.
static tg_points take_channels(tg_generator *generator, const tg_transform *how,
                               const tg_expression *operand, const tg_axes *image) {
    int64_t all = tg_winograd_channels_of(generator, image);
    int64_t count = gradient_block(all);
    tg_value *block =
        tg_generate_grid_axis(generator, tg_generate_constant(generator, all / count));
    return (tg_points){
        how,   operand,
        image, tg_generate_times(generator, block, count),
        count, tg_matrix_scratch(generator, TG_F32, TG_WINOGRAD_POINTS, CHUNK_TILES * count)};
}

// Adds each point's product over `count` tiles to its row of the totals.
static void accumulate_points(tg_generator *generator, const tg_points *patches,
                              const tg_points *gradients, tg_value *count, tg_matrix totals) {
    tg_builder *builder = generator->builder;
    const tg_target *target = generator->target;
    int64_t lanes = tg_generate_lanes(target, TG_F32);
    int64_t vectors = tg_greatest_factor(gradients->channels / lanes, target->vector_registers / 8);
    int64_t rows = tg_greatest_factor(patches->channels, tg_blocking_most_rows(target, vectors));
    tg_op *loops[] = {tg_generate_begin_loop(generator, NULL,
                                             tg_tile_index(builder, TG_WINOGRAD_POINTS), 1, NULL),
                      tg_generate_begin_loop(generator, NULL,
                                             tg_tile_index(builder, patches->channels), rows, NULL),
                      tg_generate_begin_loop(generator, NULL,
                                             tg_tile_index(builder, gradients->channels),
                                             vectors * lanes, NULL)};
    tg_value *point = tg_tile_loop_index(loops[0]);
    tg_value *row = tg_tile_loop_index(loops[1]);
    tg_value *column = tg_tile_loop_index(loops[2]);

    tg_matrix a =
        tg_matrix_from(generator, tg_winograd_point_matrix(generator, patches, point), NULL, row);
    tg_matrix b = tg_matrix_from(generator, tg_winograd_point_matrix(generator, gradients, point),
                                 NULL, column);
    tg_matrix total = tg_matrix_from(
        generator, tg_matrix_unfold(generator, totals, point, gradients->channels), row, column);
    tg_value *sum = tg_matrix_load(generator, total, TG_SHAPE(rows, vectors * lanes));
    tg_matrix_store(generator, total,
                    tg_matrix_multiply(generator, tg_matrix_transpose(a), b, count, 1, sum));
    for (int i = TG_COUNT_OF(loops) - 1; i >= 0; i--) {
        tg_generate_end_loop(generator, loops[i], NULL);
    }
}

static void store_totals(tg_generator *generator, tg_value *part, const tg_points *patches,
                         const tg_points *gradients, tg_matrix totals) {
    const tg_axes *result = generator->formula->images.result;
    tg_op *loop = tg_generate_begin_loop(
        generator, NULL, tg_tile_index(generator->builder, TG_WINOGRAD_POINTS), 1, NULL);
    tg_site *site = tg_site_begin(generator);
    site->shape = TG_SHAPE(patches->channels, gradients->channels);
    tg_site_fix(site, &result[0], part);
    tg_site_fix(site, &result[1], tg_tile_loop_index(loop));
    tg_site_span(site, &result[2], patches->first_channel, 0, TG_EDGE_NONE);
    tg_site_span(site, &result[3], gradients->first_channel, 1, TG_EDGE_NONE);
    tg_matrix total =
        tg_matrix_unfold(generator, totals, tg_tile_loop_index(loop), gradients->channels);
    site->values[generator->formula->product.result->id] =
        tg_matrix_load(generator, total, site->shape);
    tg_site_finish(site);
    tg_generate_end_loop(generator, loop, NULL);
}

void tg_generate_winograd_gradient(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_images *images = &formula->images;
    tg_tiling tiles = tg_winograd_tile_image(generator, images->b);
    tg_value *part = tg_generate_grid_axis(generator, formula->parts);
    tg_points patches = take_channels(generator, tg_winograd_from_pixels(images->tile),
                                      formula->product.a, images->a);
    tg_points gradients =
        take_channels(generator, &tg_winograd_from_results, formula->product.b, images->b);
    int64_t pairs = patches.channels * gradients.channels;
    tg_matrix totals = tg_matrix_scratch(generator, TG_F32, TG_WINOGRAD_POINTS, pairs);
    tg_matrix_store(generator, totals,
                    tg_generate_zeros(generator, TG_F32, TG_SHAPE(TG_WINOGRAD_POINTS, pairs)));

    tg_block share =
        tg_blocking_take_share(generator, part, formula->parts, tiles.count, CHUNK_TILES);
    tg_op *chunks = tg_generate_begin_loop(generator, share.first, share.end, CHUNK_TILES, NULL);
    tg_value *count = tg_generate_min(
        generator, tg_generate_sub(generator, share.end, tg_tile_loop_index(chunks)),
        tg_tile_index(generator->builder, CHUNK_TILES));
    tg_op *slots = tg_generate_begin_loop(generator, NULL, count, 1, NULL);
    tg_value *slot = tg_tile_loop_index(slots);
    tg_corner first = tg_winograd_locate(
        generator, &tiles, tg_generate_add(generator, tg_tile_loop_index(chunks), slot));
    tg_winograd_fill_points(generator, &patches, first, slot);
    tg_winograd_fill_points(generator, &gradients, first, slot);
    tg_generate_end_loop(generator, slots, NULL);
    accumulate_points(generator, &patches, &gradients, count, totals);
    tg_generate_end_loop(generator, chunks, NULL);

    store_totals(generator, part, &patches, &gradients, totals);
    tg_winograd_estimate(generator, images->b,
                         tg_winograd_channels_of(generator, images->a) *
                             tg_winograd_channels_of(generator, images->b));
}
