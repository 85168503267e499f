// The rest of a formula, on one tile of a product's sums.
#ifndef TG_KERNELS_EPILOGUE_H
#define TG_KERNELS_EPILOGUE_H

#include "kernels/matrix.h"
#include "kernels/site.h"

typedef struct tg_product_tile {
    const tg_site *batch;
    const tg_axes *rows; // Those of the formula's that `batch` has not fixed.
    tg_shape shape;
    tg_value *row;
    tg_value *column;
} tg_product_tile;

// What the epilogue will read and write can arrive while the tile is multiplied.
void tg_epilogue_prefetch(const tg_product_tile *tile);
void tg_epilogue_prefetch_row(const tg_product_tile *tile, tg_value *slot);

void tg_epilogue_run(const tg_product_tile *tile, tg_matrix sums);

#endif
