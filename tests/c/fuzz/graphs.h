// GraphDefs for the fuzzer of protobuf.
#ifndef TG_TESTS_FUZZ_GRAPHS_H
#define TG_TESTS_FUZZ_GRAPHS_H

#include "fuzz/parsers.h"

// Nodes like "name Op input attribute=value", separated by "; ".
tg_text fuzz_spell_graph(tg_arena *arena, const char *nodes);

// A graph that calls one of Keras' functions. That has a convolution "c", and returns the node "i".
tg_text fuzz_spell_call(tg_arena *arena, const char *last_node);

// Control flow, lists, variables and a call.
fuzz_seeds fuzz_spell_structures(tg_arena *arena);

// Those, and one for most of the imported ops.
fuzz_seeds fuzz_draw_graphs(tg_arena *arena);

#endif
