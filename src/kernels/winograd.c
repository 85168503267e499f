// Convolutions of 3 by 3 taps, and their filters' gradients, by Winograd's F(4x4, 3x3).
//
// A tile of 4 by 4 results takes 36 multiplications for each pair of channels in place of 144. Its
// patch of 6 by 6 pixels is transformed to 36 points, each point is a matmul over the channels, and
// the products are transformed back. A program takes a few tiles through all three steps, so that
// the points never leave the cache.
#include <stdlib.h>

#include "base/integer.h"
#include "kernels/blocking.h"
#include "kernels/matrix.h"
#include "kernels/site.h"

#define TUNE(name, value) (getenv(#name) ? atoi(getenv(#name)) : (value))

enum {
    TILE = TG_WINOGRAD_TILE,
    SIDE = TG_WINOGRAD_SIDE,
    POINTS = SIDE * SIDE,
    LEAST_PART = 512,
};

#define BLOCK_TILES TUNE(WT, 24)
#define BLOCK_CHANNELS TUNE(WK, 64)
#define GRADIENT_TILES TUNE(GT, 32)
#define GRADIENT_CHANNELS TUNE(GC, 32)

// Polynomials are evaluated at 0, at plus and minus each of these, and at infinity. They are exact
// in binary, and lose about a third as much to rounding as 1 and 2 do.
static const double roots[] = {0.625, 1.5};

double tg_kernels_winograd_weight(int point, int tap) {
    double a = roots[0] * roots[0];
    double b = roots[1] * roots[1];
    if (point == 0) {
        return tap == 0 ? 1 / (a * b) : 0;
    }
    if (point == SIDE - 1) {
        return tap == 2;
    }
    double x = point % 2 ? roots[(point - 1) / 2] : -roots[(point - 1) / 2];
    double power = tap == 0 ? 1 : tap == 1 ? x : x * x;
    return power / (2 * x * x * (2 * x * x - a - b));
}

static tg_value *scale_add(tg_builder *builder, double scale, tg_value *x, tg_value *y) {
    return tg_tile_ternary(builder, TG_FMA, x, tg_tile_number(builder, TG_F32, scale), y);
}

typedef struct transform {
    int inputs;
    int outputs;
    void (*apply)(tg_builder *builder, tg_value *const *x, tg_value **out_y);
} transform;

static void pixels_to_points(tg_builder *builder, tg_value *const *x, tg_value **out_y) {
    double squares[] = {roots[0] * roots[0], roots[1] * roots[1]};
    for (int i = 0; i < 2; i++) {
        tg_value *even = scale_add(builder, -squares[1 - i], x[2], x[4]);
        tg_value *odd = scale_add(builder, -squares[1 - i], x[1], x[3]);
        out_y[2 * i + 1] = scale_add(builder, roots[i], odd, even);
        out_y[2 * i + 2] = scale_add(builder, -roots[i], odd, even);
        out_y[i ? SIDE - 1 : 0] =
            scale_add(builder, squares[0] * squares[1], x[i],
                      scale_add(builder, -squares[0] - squares[1], x[i + 2], x[i + 4]));
    }
}

static void points_to_results(tg_builder *builder, tg_value *const *x, tg_value **out_y) {
    out_y[0] = x[0];
    out_y[1] = out_y[2] = NULL;
    out_y[3] = x[SIDE - 1];
    for (int i = 0; i < 2; i++) {
        tg_value *parts[] = {tg_tile_binary(builder, TG_ADD, x[2 * i + 1], x[2 * i + 2]),
                             tg_tile_binary(builder, TG_SUB, x[2 * i + 1], x[2 * i + 2])};
        out_y[0] = tg_tile_binary(builder, TG_ADD, out_y[0], parts[0]);
        double power = 1;
        for (int k = 1; k < TILE; k++) {
            power *= roots[i];
            out_y[k] = out_y[k] ? scale_add(builder, power, parts[k % 2], out_y[k])
                                : tg_tile_binary(builder, TG_MUL, parts[k % 2],
                                                 tg_tile_number(builder, TG_F32, power));
        }
    }
}

// The transpose of the one above.
static void results_to_points(tg_builder *builder, tg_value *const *x, tg_value **out_y) {
    out_y[0] = x[0];
    out_y[SIDE - 1] = x[3];
    for (int i = 0; i < 2; i++) {
        tg_value *even = scale_add(builder, roots[i] * roots[i], x[2], x[0]);
        tg_value *odd = scale_add(builder, roots[i] * roots[i], x[3], x[1]);
        out_y[2 * i + 1] = scale_add(builder, roots[i], odd, even);
        out_y[2 * i + 2] = scale_add(builder, -roots[i], odd, even);
    }
}

static const transform from_pixels = {SIDE, SIDE, pixels_to_points};
static const transform from_results = {TILE, SIDE, results_to_points};
static const transform to_results = {SIDE, TILE, points_to_results};

// Along both axes of a square of vectors. Its rows are stored one after another in `target`.
static void transform_square(tg_generator *generator, const transform *how,
                             tg_value *square[SIDE][SIDE], tg_matrix target) {
    tg_value *turned[SIDE][SIDE];
    tg_value *line[SIDE];
    for (int j = 0; j < how->inputs; j++) {
        how->apply(generator->builder, square[j], line);
        for (int i = 0; i < how->outputs; i++) {
            turned[i][j] = line[i];
        }
    }
    for (int j = 0; j < how->outputs; j++) {
        how->apply(generator->builder, turned[j], line);
        for (int i = 0; i < how->outputs; i++) {
            tg_value *row = tg_tile_index(generator->builder, (int64_t)i * how->outputs + j);
            tg_matrix_store(generator, tg_matrix_from(generator, target, row, NULL), line[i]);
        }
    }
}

// The tiles of a batch of images, in row-major order.
typedef struct tiling {
    tg_size down;
    tg_size across;
    tg_size count;
} tiling;

static tiling tile_image(tg_generator *generator, const tg_axes *image) {
    tg_size side = tg_generate_constant(generator, TILE);
    tiling tiles = {tg_size_div(tg_generate_elements(generator, &image[1]), side),
                    tg_size_div(tg_generate_elements(generator, &image[2]), side), NULL};
    tiles.count = tg_size_mul(tg_generate_elements(generator, &image[0]),
                              tg_size_mul(tiles.down, tiles.across));
    return tiles;
}

// The image, row and column of a tile's first pixel.
typedef struct corner {
    tg_value *at[3];
} corner;

static corner locate(tg_generator *generator, const tiling *tiles, tg_value *number) {
    corner first;
    tg_size counts[] = {NULL, tiles->down, tiles->across};
    for (int i = 2; i > 0; i--) {
        tg_value *count = tg_generate_argument_of(generator, tiles, i, counts[i]);
        tg_value *rest = tg_generate_div(generator, number, count);
        number = tg_generate_sub(generator, number, tg_generate_mul(generator, rest, count));
        first.at[i] = tg_generate_times(generator, number, TILE);
        number = rest;
    }
    first.at[0] = number;
    return first;
}

static tg_site *pixel_site(tg_generator *generator, const tg_axes *image, corner first,
                           tg_value *down, tg_value *across, tg_value *channel, int64_t width) {
    tg_site *site = tg_site_begin(generator);
    site->shape = TG_SHAPE(1, width);
    tg_site_fix(site, &image[0], first.at[0]);
    tg_site_fix(site, &image[1], tg_generate_add(generator, first.at[1], down));
    tg_site_fix(site, &image[2], tg_generate_add(generator, first.at[2], across));
    tg_site_span(site, &image[3], channel, 1,
                 tg_site_edge(generator, &image[3], width, TG_EDGE_ZERO));
    return site;
}

// Some channels of an operand, and room for their points: a row of [tiles, channels] for each.
typedef struct points {
    const transform *how;
    const tg_expression *operand;
    const tg_axes *image;
    tg_value *first_channel;
    int64_t channels;
    tg_matrix matrix;
} points;

static tg_matrix point_matrix(tg_generator *generator, const points *of, tg_value *point) {
    return tg_matrix_unfold(generator, of->matrix, point, of->channels);
}

static void fill_points(tg_generator *generator, const points *of, corner first, tg_value *slot) {
    tg_builder *builder = generator->builder;
    int64_t lanes = tg_generate_lanes(generator->target, TG_F32);
    tg_op *loop =
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, of->channels), lanes, NULL);
    tg_value *channel = tg_generate_add(generator, of->first_channel, tg_tile_loop_index(loop));
    tg_value *square[SIDE][SIDE];
    for (int i = 0; i < of->how->inputs; i++) {
        for (int j = 0; j < of->how->inputs; j++) {
            square[i][j] =
                tg_site_evaluate(pixel_site(generator, of->image, first, tg_tile_index(builder, i),
                                            tg_tile_index(builder, j), channel, lanes),
                                 of->operand);
        }
    }
    tg_value *column = tg_generate_add(generator, tg_generate_times(generator, slot, of->channels),
                                       tg_tile_loop_index(loop));
    transform_square(generator, of->how, square,
                     tg_matrix_from(generator, of->matrix, NULL, column));
    tg_generate_end_loop(generator, loop, NULL);
}

static int64_t channels_of(tg_generator *generator, const tg_axes *image) {
    return tg_size_estimate(tg_generate_elements(generator, &image[3]));
}

// The greatest factor of `count` that is at most `limit`, or 1.
static int64_t greatest_factor(int64_t count, int64_t limit) {
    int64_t factor = tg_max(1, tg_min(count, limit));
    while (count % factor != 0) {
        factor--;
    }
    return factor;
}

// The work is counted as that of the plain convolution.
static void estimate(tg_generator *generator, tg_size tiles, int64_t channel_pairs) {
    generator->result.product_flops = tg_size_times(tiles, channel_pairs * 2 * 9 * TILE * TILE);
    generator->result.cycles = tg_size_times(tiles, channel_pairs * POINTS / 12);
}

typedef struct convolution {
    tg_generator *generator;
    tiling tiles;
    int64_t rows; // Of the microkernel.
    int64_t panels;
    points patches;
    points products;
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
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, POINTS), 1, NULL),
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
    tg_matrix a = point_matrix(generator, &kernel->patches, point);
    tg_value *sum = tg_matrix_multiply(
        generator, tg_matrix_from(generator, a, row, NULL), panel, tg_tile_index(builder, depth), 2,
        tg_generate_zeros(generator, TG_F32, TG_SHAPE(kernel->rows, width)));
    tg_matrix products = point_matrix(generator, &kernel->products, point);
    tg_matrix_store(generator, tg_matrix_from(generator, products, row, column), sum);
    for (int i = TG_COUNT_OF(loops) - 1; i >= 0; i--) {
        tg_generate_end_loop(generator, loops[i], NULL);
    }
}

// Gives a row for each pixel of the tile.
static tg_matrix transform_products(const convolution *kernel, tg_value *slot) {
    tg_generator *generator = kernel->generator;
    const points *products = &kernel->products;
    int64_t lanes = tg_generate_lanes(generator->target, TG_F32);
    tg_matrix results =
        tg_matrix_scratch(generator, TG_F32, (int64_t)TILE * TILE, products->channels);
    tg_op *loop = tg_generate_begin_loop(
        generator, NULL, tg_tile_index(generator->builder, products->channels), lanes, NULL);
    tg_value *column = tg_tile_loop_index(loop);
    tg_value *square[SIDE][SIDE];
    for (int i = 0; i < POINTS; i++) {
        tg_matrix point = point_matrix(generator, products, tg_tile_index(generator->builder, i));
        square[i / SIDE][i % SIDE] = tg_matrix_load(
            generator, tg_matrix_from(generator, point, slot, column), TG_SHAPE(1, lanes));
    }
    transform_square(generator, products->how, square,
                     tg_matrix_from(generator, results, NULL, column));
    tg_generate_end_loop(generator, loop, NULL);
    return results;
}

static void finish_tile(const convolution *kernel, tg_value *slot) {
    tg_generator *generator = kernel->generator;
    const points *products = &kernel->products;
    tg_matrix results = transform_products(kernel, slot);
    corner first =
        locate(generator, &kernel->tiles, tg_generate_add(generator, kernel->first_tile, slot));
    tg_value *side = tg_tile_index(generator->builder, TILE);
    tg_op *rows = tg_generate_begin_loop(generator, NULL, side, 1, NULL);
    tg_op *columns = tg_generate_begin_loop(generator, NULL, side, 1, NULL);
    tg_value *down = tg_tile_loop_index(rows);
    tg_value *across = tg_tile_loop_index(columns);
    tg_site *site = pixel_site(generator, products->image, first, down, across,
                               products->first_channel, products->channels);
    tg_value *pixel = tg_generate_add(generator, tg_generate_times(generator, down, TILE), across);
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
    fill_points(generator, &kernel->patches, locate(generator, &kernel->tiles, number), slot);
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
    tg_value *bounds[2];
    tg_blocking_take_share(generator, tg_generate_grid_axis(generator, blocks), blocks, count,
                           kernel->rows, bounds);
    kernel->first_tile = bounds[0];
    kernel->tile_count = tg_generate_sub(generator, bounds[1], bounds[0]);
}

void tg_generate_winograd(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_images *images = &formula->images;
    int64_t width = formula->panel_width;
    int64_t depth = channels_of(generator, images->a);
    int64_t columns = channels_of(generator, images->result);
    convolution kernel = {
        .generator = generator,
        .tiles = tile_image(generator, images->result),
        .rows = tg_blocking_most_rows(generator->target,
                                      width / tg_generate_lanes(generator->target, TG_F32)),
        .panels = tg_ceil_div(columns, width),
    };
    int64_t most = tg_round_up(BLOCK_TILES, kernel.rows);
    int64_t group = greatest_factor(kernel.panels, BLOCK_CHANNELS / width) * width;
    take_tiles(&kernel, most);
    kernel.patches =
        (points){&from_pixels, formula->product.a,
                 images->a,    tg_tile_index(generator->builder, 0),
                 depth,        tg_matrix_scratch(generator, TG_F32, POINTS, most * depth)};
    kernel.products =
        (points){&to_results,    formula->product.result,
                 images->result, NULL,
                 group,          tg_matrix_scratch(generator, TG_F32, POINTS, most * group)};

    transform_patches(&kernel);
    tg_op *groups = tg_generate_begin_loop(generator, NULL,
                                           tg_tile_index(generator->builder, columns), group, NULL);
    kernel.products.first_channel = tg_tile_loop_index(groups);
    multiply_points(&kernel);
    tg_op *slots = tg_generate_begin_loop(generator, NULL, kernel.tile_count, 1, NULL);
    finish_tile(&kernel, tg_tile_loop_index(slots));
    tg_generate_end_loop(generator, slots, NULL);
    tg_generate_end_loop(generator, groups, NULL);
    estimate(generator, kernel.tiles.count, depth * columns);
}

static int64_t gradient_block(int64_t channels) {
    return TG_WINOGRAD_CHANNELS * greatest_factor(channels / TG_WINOGRAD_CHANNELS,
                                                  GRADIENT_CHANNELS / TG_WINOGRAD_CHANNELS);
}

tg_size tg_kernels_winograd_parts(tg_size tiles, int64_t inputs, int64_t outputs) {
    return tg_blocking_count_parts(
        tiles, LEAST_PART, inputs / gradient_block(inputs) * (outputs / gradient_block(outputs)));
}

// Adds a grid axis over blocks of the operand's channels.
static points take_channels(tg_generator *generator, const transform *how,
                            const tg_expression *operand, const tg_axes *image) {
    int64_t all = channels_of(generator, image);
    int64_t count = gradient_block(all);
    tg_value *block =
        tg_generate_grid_axis(generator, tg_generate_constant(generator, all / count));
    return (points){how,   operand,
                    image, tg_generate_times(generator, block, count),
                    count, tg_matrix_scratch(generator, TG_F32, POINTS, GRADIENT_TILES * count)};
}

// Adds each point's product over `count` tiles to its row of the totals.
static void accumulate_points(tg_generator *generator, const points *patches,
                              const points *gradients, tg_value *count, tg_matrix totals) {
    tg_builder *builder = generator->builder;
    const tg_target *target = generator->target;
    int64_t lanes = tg_generate_lanes(target, TG_F32);
    int64_t vectors = greatest_factor(gradients->channels / lanes, target->vector_registers / 8);
    int64_t rows = greatest_factor(patches->channels, tg_blocking_most_rows(target, vectors));
    tg_op *loops[] = {
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, POINTS), 1, NULL),
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, patches->channels), rows,
                               NULL),
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, gradients->channels),
                               vectors * lanes, NULL)};
    tg_value *point = tg_tile_loop_index(loops[0]);
    tg_value *row = tg_tile_loop_index(loops[1]);
    tg_value *column = tg_tile_loop_index(loops[2]);

    tg_matrix a = tg_matrix_from(generator, point_matrix(generator, patches, point), NULL, row);
    tg_matrix b =
        tg_matrix_from(generator, point_matrix(generator, gradients, point), NULL, column);
    tg_matrix total = tg_matrix_from(
        generator, tg_matrix_unfold(generator, totals, point, gradients->channels), row, column);
    tg_value *sum = tg_matrix_load(generator, total, TG_SHAPE(rows, vectors * lanes));
    tg_matrix_store(generator, total,
                    tg_matrix_multiply(generator, tg_matrix_transpose(a), b, count, 1, sum));
    for (int i = TG_COUNT_OF(loops) - 1; i >= 0; i--) {
        tg_generate_end_loop(generator, loops[i], NULL);
    }
}

static void store_totals(tg_generator *generator, tg_value *part, const points *patches,
                         const points *gradients, tg_matrix totals) {
    const tg_axes *result = generator->formula->images.result;
    tg_op *loop =
        tg_generate_begin_loop(generator, NULL, tg_tile_index(generator->builder, POINTS), 1, NULL);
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
    tiling tiles = tile_image(generator, images->b);
    tg_value *part = tg_generate_grid_axis(generator, formula->parts);
    points patches = take_channels(generator, &from_pixels, formula->product.a, images->a);
    points gradients = take_channels(generator, &from_results, formula->product.b, images->b);
    int64_t pairs = patches.channels * gradients.channels;
    tg_matrix totals = tg_matrix_scratch(generator, TG_F32, POINTS, pairs);
    tg_matrix_store(generator, totals,
                    tg_generate_zeros(generator, TG_F32, TG_SHAPE(POINTS, pairs)));

    tg_value *bounds[2];
    tg_blocking_take_share(generator, part, formula->parts, tiles.count, GRADIENT_TILES, bounds);
    tg_op *chunks = tg_generate_begin_loop(generator, bounds[0], bounds[1], GRADIENT_TILES, NULL);
    tg_value *count = tg_generate_min(
        generator, tg_generate_sub(generator, bounds[1], tg_tile_loop_index(chunks)),
        tg_tile_index(generator->builder, GRADIENT_TILES));
    tg_op *slots = tg_generate_begin_loop(generator, NULL, count, 1, NULL);
    tg_value *slot = tg_tile_loop_index(slots);
    corner first =
        locate(generator, &tiles, tg_generate_add(generator, tg_tile_loop_index(chunks), slot));
    fill_points(generator, &patches, first, slot);
    fill_points(generator, &gradients, first, slot);
    tg_generate_end_loop(generator, slots, NULL);
    accumulate_points(generator, &patches, &gradients, count, totals);
    tg_generate_end_loop(generator, chunks, NULL);

    store_totals(generator, part, &patches, &gradients, totals);
    estimate(generator, tiles.count,
             channels_of(generator, images->a) * channels_of(generator, images->b));
}
