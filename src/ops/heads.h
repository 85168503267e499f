// What attention shares with attention over pages.
//
// In a form, 'x' brings the scale of the logits, and 't' their cap.
#ifndef TG_OPS_HEADS_H
#define TG_OPS_HEADS_H

#include "graph/build_attention.h"
#include "ops/function.h"

// Once the letters c and h are the heads of the queries and of the keys, and d and e the widths of
// a key and of a value: checks those, names g for the heads that share a key, and feeds the
// numbers.
void tg_heads_take(tg_job *job);

// Makes h and g of an argument's axis 1, which has c.
void tg_heads_split(const tg_job *job, tg_argument *argument);

tg_logits tg_heads_build_logits(tg_assembly *assembly);

#endif
