// The part of the builder that works on the bits of elements.
#ifndef TG_GRAPH_BUILD_BITS_H
#define TG_GRAPH_BUILD_BITS_H

#include "graph/build.h"

// The same bytes as another dtype, not bool. A narrower dtype adds a last axis, and a wider one
// takes that axis away.
tg_node *tg_build_bitcast(tg_graph *graph, tg_node *x, tg_dtype dtype);

// u32[count]: the start of Philox's stream. The key and the counter's halves are u64, of rank 0.
tg_node *tg_build_random_words(tg_graph *graph, tg_node *key, tg_node *counter_low,
                               tg_node *counter_high, tg_size count);

// u32[count]: Threefry's word for the counter, for the counter plus 1, and so on. The key and the
// counter are u64, of rank 0.
tg_node *tg_build_threefry_words(tg_graph *graph, tg_node *key, tg_node *counter, tg_size count);

#endif
