#include "kernels/winograd/points.h"

// Polynomials are evaluated at 0, at plus and minus each of these, and at infinity. They are exact
// in binary, and lose about a third as much to rounding as 1 and 2 do.
static const double roots[] = {0.625, 1.5};

// A small tile's points are 0, 1, -1 and infinity.
static const double small_weights[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};

double tg_kernels_winograd_weight(int tile, int point, int tap) {
    if (tile == TG_WINOGRAD_SMALL) {
        return small_weights[point][tap];
    }
    double a = roots[0] * roots[0];
    double b = roots[1] * roots[1];
    if (point == 0) {
        return tap == 0 ? 1 / (a * b) : 0;
    }
    if (point == TG_WINOGRAD_SIDE - 1) {
        return tap == 2;
    }
    double x = point % 2 ? roots[(point - 1) / 2] : -roots[(point - 1) / 2];
    double power = tap == 0 ? 1 : tap == 1 ? x : x * x;
    return power / (2 * x * x * (2 * x * x - a - b));
}

static tg_value *scale_add(tg_builder *builder, double scale, tg_value *x, tg_value *y) {
    return tg_tile_ternary(builder, TG_FMA, x, tg_tile_number(builder, TG_F32, scale), y);
}

struct tg_transform {
    int inputs;
    int outputs;
    void (*apply)(tg_builder *builder, tg_value *const *x, tg_value **out_y);
};

static void pixels_to_points(tg_builder *builder, tg_value *const *x, tg_value **out_y) {
    double squares[] = {roots[0] * roots[0], roots[1] * roots[1]};
    for (int i = 0; i < 2; i++) {
        tg_value *even = scale_add(builder, -squares[1 - i], x[2], x[4]);
        tg_value *odd = scale_add(builder, -squares[1 - i], x[1], x[3]);
        out_y[2 * i + 1] = scale_add(builder, roots[i], odd, even);
        out_y[2 * i + 2] = scale_add(builder, -roots[i], odd, even);
        out_y[i ? TG_WINOGRAD_SIDE - 1 : 0] =
            scale_add(builder, squares[0] * squares[1], x[i],
                      scale_add(builder, -squares[0] - squares[1], x[i + 2], x[i + 4]));
    }
}

static void points_to_results(tg_builder *builder, tg_value *const *x, tg_value **out_y) {
    out_y[0] = x[0];
    out_y[1] = out_y[2] = NULL;
    out_y[3] = x[TG_WINOGRAD_SIDE - 1];
    for (int i = 0; i < 2; i++) {
        tg_value *parts[] = {tg_tile_binary(builder, TG_ADD, x[2 * i + 1], x[2 * i + 2]),
                             tg_tile_binary(builder, TG_SUB, x[2 * i + 1], x[2 * i + 2])};
        out_y[0] = tg_tile_binary(builder, TG_ADD, out_y[0], parts[0]);
        double power = 1;
        for (int k = 1; k < TG_WINOGRAD_LARGE; k++) {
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
    out_y[TG_WINOGRAD_SIDE - 1] = x[3];
    for (int i = 0; i < 2; i++) {
        tg_value *even = scale_add(builder, roots[i] * roots[i], x[2], x[0]);
        tg_value *odd = scale_add(builder, roots[i] * roots[i], x[3], x[1]);
        out_y[2 * i + 1] = scale_add(builder, roots[i], odd, even);
        out_y[2 * i + 2] = scale_add(builder, -roots[i], odd, even);
    }
}

static void pixels_to_few_points(tg_builder *builder, tg_value *const *x, tg_value **out_y) {
    out_y[0] = tg_tile_binary(builder, TG_SUB, x[0], x[2]);
    out_y[1] = tg_tile_binary(builder, TG_ADD, x[2], x[1]);
    out_y[2] = tg_tile_binary(builder, TG_SUB, x[2], x[1]);
    out_y[3] = tg_tile_binary(builder, TG_SUB, x[3], x[1]);
}

static void few_points_to_results(tg_builder *builder, tg_value *const *x, tg_value **out_y) {
    out_y[0] = tg_tile_binary(builder, TG_ADD, x[0], tg_tile_binary(builder, TG_ADD, x[1], x[2]));
    out_y[1] = tg_tile_binary(builder, TG_ADD, x[3], tg_tile_binary(builder, TG_SUB, x[1], x[2]));
}

const tg_transform *tg_winograd_from_pixels(int tile) {
    static const tg_transform small = {4, 4, pixels_to_few_points};
    static const tg_transform large = {6, 6, pixels_to_points};
    return tile == TG_WINOGRAD_SMALL ? &small : &large;
}

const tg_transform *tg_winograd_to_results(int tile) {
    static const tg_transform small = {4, 2, few_points_to_results};
    static const tg_transform large = {6, 4, points_to_results};
    return tile == TG_WINOGRAD_SMALL ? &small : &large;
}

const tg_transform tg_winograd_from_results = {4, 6, results_to_points};

void tg_winograd_transform_square(tg_generator *generator, const tg_transform *how,
                                  tg_value *square[TG_WINOGRAD_SIDE][TG_WINOGRAD_SIDE],
                                  tg_matrix target) {
    tg_value *turned[TG_WINOGRAD_SIDE][TG_WINOGRAD_SIDE];
    tg_value *line[TG_WINOGRAD_SIDE];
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

tg_tiling tg_winograd_tile_image(tg_generator *generator, const tg_axes *image) {
    tg_size side = tg_generate_constant(generator, generator->formula->images.tile);
    tg_tiling tiles = {tg_size_ceil_div(tg_generate_elements(generator, &image[1]), side),
                       tg_size_ceil_div(tg_generate_elements(generator, &image[2]), side), NULL};
    tiles.count = tg_size_mul(tg_generate_elements(generator, &image[0]),
                              tg_size_mul(tiles.down, tiles.across));
    return tiles;
}

tg_corner tg_winograd_locate(tg_generator *generator, const tg_tiling *tiles, tg_value *number) {
    tg_corner first;
    tg_size counts[] = {NULL, tiles->down, tiles->across};
    for (int i = 2; i > 0; i--) {
        tg_value *count = tg_generate_argument_of(generator, tiles, i, counts[i]);
        tg_value *rest = tg_generate_div(generator, number, count);
        number = tg_generate_sub(generator, number, tg_generate_mul(generator, rest, count));
        first.at[i] = tg_generate_times(generator, number, generator->formula->images.tile);
        number = rest;
    }
    first.at[0] = number;
    return first;
}

tg_site *tg_winograd_pixel_site(tg_generator *generator, const tg_axes *image, tg_corner first,
                                tg_value *down, tg_value *across, tg_value *channel,
                                int64_t width) {
    tg_site *site = tg_site_begin(generator);
    site->shape = TG_SHAPE(1, width);
    tg_site_fix(site, &image[0], first.at[0]);
    for (int i = 1; i < 3; i++) {
        tg_value *at = tg_generate_add(generator, first.at[i], i == 1 ? down : across);
        tg_value *last = tg_generate_plus(generator, tg_generate_extent(generator, &image[i]), -1);
        tg_site_fix(site, &image[i], tg_generate_min(generator, at, last));
    }
    tg_site_span(site, &image[3], channel, 1,
                 tg_site_edge(generator, &image[3], width, TG_EDGE_ZERO));
    return site;
}

tg_matrix tg_winograd_point_matrix(tg_generator *generator, const tg_points *of, tg_value *point) {
    return tg_matrix_unfold(generator, of->matrix, point, of->channels);
}

void tg_winograd_fill_points(tg_generator *generator, const tg_points *of, tg_corner first,
                             tg_value *slot) {
    tg_builder *builder = generator->builder;
    int64_t lanes = tg_generate_lanes(generator->target, TG_F32);
    tg_op *loop =
        tg_generate_begin_loop(generator, NULL, tg_tile_index(builder, of->channels), lanes, NULL);
    tg_value *channel = tg_generate_add(generator, of->first_channel, tg_tile_loop_index(loop));
    tg_value *square[TG_WINOGRAD_SIDE][TG_WINOGRAD_SIDE];
    for (int i = 0; i < of->how->inputs; i++) {
        for (int j = 0; j < of->how->inputs; j++) {
            square[i][j] = tg_site_evaluate(
                tg_winograd_pixel_site(generator, of->image, first, tg_tile_index(builder, i),
                                       tg_tile_index(builder, j), channel, lanes),
                of->operand);
        }
    }
    tg_value *column = tg_generate_add(generator, tg_generate_times(generator, slot, of->channels),
                                       tg_tile_loop_index(loop));
    tg_winograd_transform_square(generator, of->how, square,
                                 tg_matrix_from(generator, of->matrix, NULL, column));
    tg_generate_end_loop(generator, loop, NULL);
}

int64_t tg_winograd_channels_of(tg_generator *generator, const tg_axes *image) {
    return tg_size_estimate(tg_generate_elements(generator, &image[3]));
}

void tg_winograd_estimate(tg_generator *generator, const tg_axes *image, int64_t channel_pairs) {
    tg_size flops = tg_generate_constant(generator, channel_pairs * 2 * 9);
    for (int i = 0; i < 3; i++) {
        flops = tg_size_mul(flops, tg_generate_elements(generator, &image[i]));
    }
    int64_t points = tg_kernels_winograd_points(generator->formula->images.tile);
    generator->result.product_flops = flops;
    generator->result.cycles =
        tg_size_times(tg_winograd_tile_image(generator, image).count, channel_pairs * points / 12);
}
