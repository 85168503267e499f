// Generates the tile IR of a formula.
//
// Extents, strides and block counts become arguments of the kernel even when they are known. Only
// tile shapes and strides of one are in its code, so layers of different sizes share a kernel, and
// a kernel serves every value of an unknown extent.
#ifndef TG_KERNELS_KERNELS_H
#define TG_KERNELS_KERNELS_H

#include "device/target.h"
#include "kernels/formula.h"

typedef struct tg_generated {
    const tg_kernel *kernel;
    TG_LIST(int) buffers;       // For each of the kernel's, the one that the formula named.
    TG_LIST(tg_size) arguments; // Likewise, what to pass.
    tg_size cycles;             // A rough cost on one core.
    tg_size product_flops;
} tg_generated;

// Runs inside runs of both `arena`, where the result lives, and the arena of `sizes`.
tg_generated tg_kernels_generate(tg_arena *arena, tg_size_pool *sizes, const tg_target *target,
                                 const tg_formula *formula);

// Each generated kernel has the name of its family.
const char *tg_kernels_family_name(tg_family family);

// The panel width for a matmul of so many columns.
int tg_kernels_panel_width(const tg_target *target, tg_dtype dtype, tg_size columns);

// Whether a matmul had better read a dense b where it is than have it packed for this one use.
bool tg_kernels_prefer_unpacked(const tg_target *target, tg_dtype dtype, tg_size rows,
                                tg_size columns);

// Whether a matmul whose b is used this once had better stage it than have it packed.
bool tg_kernels_prefer_staged(tg_size rows, bool is_transposed);

// The parts of a depth depend on the extents alone, so a sum has the same bits on any threads.
tg_size tg_kernels_staged_parts(tg_size batches, tg_size rows, tg_size columns, tg_size depth);
tg_size tg_kernels_winograd_parts(tg_size tiles, int64_t inputs, int64_t outputs);

typedef struct tg_product_sizes {
    tg_dtype dtype; // Of the operands.
    tg_size batches;
    tg_size rows;
    tg_size columns;
    tg_size depth;
} tg_product_sizes;

// The parts of a depth that give each unit of a target with groups some work.
tg_size tg_kernels_group_parts(const tg_target *target, const tg_product_sizes *product);

// Winograd takes f32 images of known sides, in square tiles of one of two sizes. A filter's
// gradient takes large ones, which must fill the image.
enum {
    TG_WINOGRAD_SMALL = 2,
    TG_WINOGRAD_LARGE = 4,
    TG_WINOGRAD_SIDE = 6, // Of a large tile's patch, and of its square of points.
    TG_WINOGRAD_POINTS = TG_WINOGRAD_SIDE * TG_WINOGRAD_SIDE,
    TG_WINOGRAD_CHANNELS = 16, // Divides the known numbers of channels.
};

static inline int64_t tg_kernels_winograd_points(int tile) {
    return (int64_t)(tile + 2) * (tile + 2);
}

// How much a tap counts at a point, along one axis.
double tg_kernels_winograd_weight(int tile, int point, int tap);

enum {
    TG_MAX_HEAD = 512
};

// Whether attention can be generated for heads of this width.
bool tg_kernels_fit_head(tg_size width);

#endif
