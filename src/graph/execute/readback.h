// Brings to the host the inputs on a device whose elements are sizes, since planning reads those.
#ifndef TG_GRAPH_EXECUTE_READBACK_H
#define TG_GRAPH_EXECUTE_READBACK_H

#include "graph/executable.h"

// Gives NULL if the call has no such input. Otherwise it waits for the stream, and gives the call's
// inputs with their `host_copy` set, in one block to free.
TG_MUST_USE tg_status tg_readback_sizes(const tg_graph *graph, const tg_call *call,
                                        tg_tensor **out_inputs);

#endif
