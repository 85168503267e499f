// Small windows that overlap along a row, as in depthwise convolution and pooling. The taps are
// unrolled, and each pixel is loaded once for all the windows of a tile that hold it.
#ifndef TG_KERNELS_SLIDING_H
#define TG_KERNELS_SLIDING_H

#include "kernels/sweep.h"

// Generates a formula of the windows family, or gives false if it is not of that kind.
bool tg_sliding_generate(tg_generator *generator, const tg_sweep *sweep);

#endif
