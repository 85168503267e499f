// An array that a caller has lent, and other ways to see its elements.
#ifndef TG_OPS_ARGUMENT_H
#define TG_OPS_ARGUMENT_H

#include "tile/ir.h"

typedef struct tg_argument {
    const char *name;
    void *data;
    tg_dtype dtype;
    tg_shape shape;
    int64_t strides[TG_MAX_RANK];
} tg_argument;

// The memory that its elements lie in, in bytes from `data`. It is empty if there are none.
typedef struct tg_reach {
    int64_t first;
    int64_t end;
} tg_reach;

// False if that does not fit in 64 bits.
bool tg_argument_reach(const tg_argument *x, tg_reach *out_reach);

bool tg_argument_is_dense(const tg_argument *x);

// The last axis or the one before it if its stride is 1, and otherwise TG_NO_AXIS.
int tg_argument_unit_axis(const tg_argument *x);

// The element of an integer vector or matrix. A u64 keeps its bits.
int64_t tg_argument_integer(const tg_argument *x, int64_t row, int64_t column);

// Adds an axis before `axis`, along which the elements repeat.
void tg_argument_repeat(tg_argument *x, int axis, int64_t extent);

// Exchanges the last two axes.
void tg_argument_turn(tg_argument *x);

// Makes two axes of one, whose extent is their product.
void tg_argument_split(tg_argument *x, int axis, int64_t outer, int64_t inner);

// Gives arrays that agree on all but their last `kept` axes as few others as they can all have, but
// at least one. So one kernel serves dense arrays of every rank.
void tg_argument_merge_leading(tg_argument *arrays, int count, int kept);

#endif
