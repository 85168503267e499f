// A cluster: pure TensorFlow nodes that run as one op. The optimizer stores it in an attribute of
// that op, and the op's kernel reads it back. The format is private to one build.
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

// An input or an output. An output has no shape and is no weight.
typedef struct tg_cluster_port {
    const char *tensor; // As the nodes name it.
    tg_dtype dtype;
    tg_shape_def shape;
    bool is_weight;
} tg_cluster_port;

typedef TG_LIST(tg_cluster_port) tg_cluster_ports;

typedef struct tg_cluster {
    tg_cluster_ports inputs;
    tg_cluster_ports outputs;
    TG_LIST(tg_bytes) nodes;    // NodeDefs, each after those that it reads.
    bool has_unknown_broadcast; // So it would be faster if more extents were known to be equal.
} tg_cluster;

tg_bytes tg_cluster_encode(tg_arena *arena, const tg_cluster *cluster);

// The result points into `message`.
tg_cluster tg_cluster_parse(tg_arena *arena, tg_bytes message);

// Fills an empty graph.
void tg_cluster_build(tg_graph *graph, const tg_cluster *cluster);

#endif
