// Integers that are not known until a call is planned: extents, strides and offsets.
//
// A size is a polynomial over symbols and a few opaque functions, kept in a normal form and
// interned, so equal handles mean equal values, and `batch * 128 / 128` is `batch` again. Different
// handles may still turn out equal. Everything that makes a size runs inside the pool's arena.
#ifndef TG_BASE_SIZE_H
#define TG_BASE_SIZE_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct tg_size_pool tg_size_pool;

// A size knows its pool, so only constants and symbols name one.
typedef const struct tg_size_node *tg_size;

tg_size_pool *tg_size_pool_create(tg_arena *arena);

tg_size tg_size_constant(tg_size_pool *pool, int64_t value);

// A new unknown. Symbols are numbered from 0 as they are made. An extent is never negative.
tg_size tg_size_symbol(tg_size_pool *pool, bool is_extent);
int tg_size_symbol_count(const tg_size_pool *pool);

tg_size tg_size_add(tg_size a, tg_size b);
tg_size tg_size_sub(tg_size a, tg_size b);
tg_size tg_size_mul(tg_size a, tg_size b);
tg_size tg_size_plus(tg_size a, int64_t b);
tg_size tg_size_times(tg_size a, int64_t b);
tg_size tg_size_product(tg_size_pool *pool, const tg_size *factors, int count);

// Division rounds down, and the remainder has the divisor's sign. Where the divisor is 0 the
// result is unspecified and harmless, so that `a * b / b` may be simplified to `a`.
tg_size tg_size_div(tg_size a, tg_size b);
tg_size tg_size_mod(tg_size a, tg_size b);
tg_size tg_size_ceil_div(tg_size a, tg_size b);

tg_size tg_size_min(tg_size a, tg_size b);
tg_size tg_size_max(tg_size a, tg_size b);

// Conditions are 0 or 1.
tg_size tg_size_equal(tg_size a, tg_size b);
tg_size tg_size_less(tg_size a, tg_size b);
tg_size tg_size_select(tg_size condition, tg_size if_true, tg_size if_false);

// The extent that two broadcast to: `b` where `a` is 1, else `a`. Assumes that they can, so it is
// commutative, and an extent that has been broadcast with another absorbs it ever after.
tg_size tg_size_broadcast(tg_size a, tg_size b);

// `out_value` may be NULL.
bool tg_size_is_constant(tg_size size, int64_t *out_value);
bool tg_size_is(tg_size size, int64_t value);

// False when it cannot be proved.
bool tg_size_is_nonnegative(tg_size size);
bool tg_size_is_at_most(tg_size size, int64_t limit);

// The value when every symbol is 1: a guide for tuning, never for correctness.
int64_t tg_size_estimate(tg_size size);

// Sizes are numbered from 0 as they are made.
int tg_size_id(tg_size size);
int tg_size_count(const tg_size_pool *pool);

// Gives every size of the pool its value, by id. Results saturate at the limits of 64 bits.
// Allocates nothing, so it needs no arena run and any number of threads may call it at once.
void tg_size_evaluate(const tg_size_pool *pool, const int64_t *symbols, int64_t *out_values);

#endif
