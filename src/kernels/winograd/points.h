// Convolutions of 3 by 3 taps, and their filters' gradients, by Winograd's F(4x4, 3x3).
//
// A tile of 4 by 4 results takes 36 multiplications for each pair of channels in place of 144. Its
// patch of 6 by 6 pixels is transformed to 36 points, each point is a matmul over the channels, and
// the products are transformed back. A program takes a few tiles through all three steps, so that
// the points never leave the cache. F(2x2, 3x3) has 16 points for 4 results, and a smaller filter.
#ifndef TG_KERNELS_WINOGRAD_POINTS_H
#define TG_KERNELS_WINOGRAD_POINTS_H

#include "kernels/matrix.h"
#include "kernels/site.h"

typedef struct tg_transform tg_transform;

const tg_transform *tg_winograd_from_pixels(int tile);
const tg_transform *tg_winograd_to_results(int tile);
extern const tg_transform tg_winograd_from_results; // The transpose of that, for a large tile.

// Along both axes of a square of vectors, each of which then goes to a row of `target`.
void tg_winograd_transform_square(tg_generator *generator, const tg_transform *how,
                                  tg_value *square[TG_WINOGRAD_SIDE][TG_WINOGRAD_SIDE],
                                  tg_matrix target);

// The tiles of a batch of images, in row-major order.
typedef struct tg_tiling {
    tg_size down;
    tg_size across;
    tg_size count;
} tg_tiling;

// The image, row and column of a tile's first pixel.
typedef struct tg_corner {
    tg_value *at[3];
} tg_corner;

// An `image` is the axes of its batch, height, width and channels.
tg_tiling tg_winograd_tile_image(tg_generator *generator, const tg_axes *image);
int64_t tg_winograd_channels_of(tg_generator *generator, const tg_axes *image);
tg_corner tg_winograd_locate(tg_generator *generator, const tg_tiling *tiles, tg_value *number);

// Past the end of the image it repeats the last pixel, on which no result in the image depends.
tg_site *tg_winograd_pixel_site(tg_generator *generator, const tg_axes *image, tg_corner first,
                                tg_value *down, tg_value *across, tg_value *channel, int64_t width);

// Some channels of an operand, and room for their points: a row of [tiles, channels] for each.
typedef struct tg_points {
    const tg_transform *how;
    const tg_expression *operand;
    const tg_axes *image;
    tg_value *first_channel;
    int64_t channels;
    tg_matrix matrix;
} tg_points;

tg_matrix tg_winograd_point_matrix(tg_generator *generator, const tg_points *of, tg_value *point);

// Transforms a tile of the operand into one slot of each point's matrix.
void tg_winograd_fill_points(tg_generator *generator, const tg_points *of, tg_corner first,
                             tg_value *slot);

// The work is counted as that of the plain convolution whose result is `image`.
void tg_winograd_estimate(tg_generator *generator, const tg_axes *image, int64_t channel_pairs);

#endif
