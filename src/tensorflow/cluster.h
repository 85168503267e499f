// A cluster: pure TensorFlow nodes that run as one op. The optimizer stores it in an attribute of
// that op, and the op's kernel reads it back. The format is private to one build.
//
// A cluster on a device may have two sides, each an executable of the same nodes. The host's side
// gives the sizes, counters and predicates that TensorFlow wants in host memory, and checks the
// indices that are there already. So neither causes a copy from the device, or a wait for it.
#ifndef TG_TENSORFLOW_CLUSTER_H
#define TG_TENSORFLOW_CLUSTER_H

#include "graph/graph.h"
#include "tensorflow/graph_def.h"

#define TG_CLUSTER_OP "TegulaCluster"
#define TG_CLUSTER_ATTRIBUTE "cluster"
#define TG_CLUSTER_INPUT_TYPES "Tin"
#define TG_CLUSTER_OUTPUT_TYPES "Tout"

// Unknown extents are symbols, numbered in the order in which they first appear among the inputs.
static inline int64_t tg_cluster_extent_of_symbol(int symbol) {
    return TG_DYNAMIC - 1 - symbol;
}

static inline int tg_cluster_symbol_of_extent(int64_t extent) {
    return (int)(TG_DYNAMIC - 1 - extent);
}

typedef enum tg_side {
    TG_SIDE_HOST, // The only one on TensorFlow's CPU. It runs first.
    TG_SIDE_DEVICE,
    TG_SIDE_COUNT,
} tg_side;

// An input or an output. An output has no shape and is no weight.
typedef struct tg_cluster_port {
    const char *tensor; // As the nodes name it.
    tg_dtype dtype;
    tg_shape_def shape;
    bool is_weight;
    tg_side side; // Whose memory it is in. The host's outputs come first.
} tg_cluster_port;

typedef TG_LIST(tg_cluster_port) tg_cluster_ports;

typedef struct tg_cluster {
    tg_cluster_ports inputs;
    tg_cluster_ports outputs;
    TG_LIST(tg_bytes) nodes; // NodeDefs, each after those that it reads.
    bool has_side[TG_SIDE_COUNT];
    bool has_unknown_broadcast; // So it would be faster if more extents were known to be equal.
} tg_cluster;

tg_bytes tg_cluster_encode(tg_arena *arena, const tg_cluster *cluster);

// The result points into `message`.
tg_cluster tg_cluster_parse(tg_arena *arena, tg_bytes message);

// Fills an empty graph. It has all the cluster's inputs, and the outputs of that side.
void tg_cluster_build(tg_graph *graph, const tg_cluster *cluster, tg_side side);

// The graph's checks that fall to a side, given the side of each of its inputs.
tg_nodes tg_cluster_checks_of(const tg_graph *graph, const tg_side *input_sides, tg_side side);

#endif
