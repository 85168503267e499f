// What a graph asks of its inputs, in a form that is quick to test on every call.
#ifndef TG_GRAPH_EXECUTE_SIGNATURE_H
#define TG_GRAPH_EXECUTE_SIGNATURE_H

#include "graph/executable.h"

typedef struct tg_signature tg_signature;

// Runs inside a run of the graph's arena.
const tg_signature *tg_signature_make(const tg_graph *graph);

// The first input that has the wrong rank or a wrong extent, or -1.
int tg_signature_find_misfit(const tg_signature *signature, const tg_tensor *inputs);

// Says what is wrong with that input.
TG_MUST_USE tg_status tg_signature_refuse(const tg_signature *signature, const tg_tensor *inputs,
                                          int misfit);

#endif
