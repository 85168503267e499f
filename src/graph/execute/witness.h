// Describes the launches of one call to runtime/watch.h.
#ifndef TG_GRAPH_EXECUTE_WITNESS_H
#define TG_GRAPH_EXECUTE_WITNESS_H

#include "graph/execute/plan.h"
#include "runtime/watch.h"

typedef struct tg_witness tg_witness;

// Gives NULL if no one is looking, and then the rest do nothing. Free it with `free`.
TG_MUST_USE tg_status tg_witness_create(const tg_plan *plan, const tg_call *call,
                                        tg_witness **out_witness);

// Before and after each launch. `operands` are the addresses of the task's.
TG_MUST_USE tg_status tg_witness_begin(tg_witness *witness, const tg_task *task,
                                       void *const *operands);
TG_MUST_USE tg_status tg_witness_end(tg_witness *witness);

#endif
