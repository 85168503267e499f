// What the generators of scatters, scans and sorts share.
#ifndef TG_KERNELS_SEQUENCE_H
#define TG_KERNELS_SEQUENCE_H

#include "kernels/site.h"

// Adds a grid axis over blocks of the batch, and opens a loop over this program's.
tg_op *tg_sequence_begin_batch(tg_generator *generator, tg_size points_of_each);

// How many of the formula's columns to take at once.
int64_t tg_sequence_tile_width(tg_generator *generator);

// A site inside `outer`, for a tile of the columns from `start` on.
tg_site *tg_sequence_span_columns(const tg_site *outer, tg_value *start);

// A site inside `outer`, at one position of `axes`.
tg_site *tg_sequence_at(const tg_site *outer, const tg_axes *axes, tg_value *position);

const tg_expression *tg_sequence_operand(const tg_generator *generator, int number);
void tg_sequence_store(tg_site *site, tg_value *value);

#endif
