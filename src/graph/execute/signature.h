// What a graph asks of its inputs, in a form that is quick to test on every call.
#ifndef TG_GRAPH_EXECUTE_SIGNATURE_H
#define TG_GRAPH_EXECUTE_SIGNATURE_H

#include "graph/executable.h"

typedef struct tg_signature tg_signature;

// Runs inside a run of the graph's arena.
const tg_signature *tg_signature_make(const tg_graph *graph);

// If it does not, and `out_refusal` is not NULL, that says why.
bool tg_signature_accepts(const tg_signature *signature, const tg_tensor *inputs,
                          tg_status *out_refusal);

#endif
