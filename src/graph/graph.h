// The tensor graph: a few general ops over tensors whose extents may be unknown.
//
// A graph lives in an arena and is built inside a run of it, through graph/build.h. Nodes do not
// change, and an operand always has a lower id than its user.
#ifndef TG_GRAPH_GRAPH_H
#define TG_GRAPH_GRAPH_H

#include "base/dtype.h"
#include "base/list.h"
#include "base/map.h"
#include "base/size.h"
#include "graph/options.h"
#include "tile/ir.h"

typedef struct tg_extents {
    int rank;
    tg_size at[TG_MAX_RANK];
} tg_extents;

typedef enum tg_node_kind {
    // Input `number` of the graph.
    TG_NODE_INPUT,
    // The dense `data`, of static shape and more than one element.
    TG_NODE_CONSTANT,
    // Rank 0: the value `scalar`.
    TG_NODE_SCALAR,
    // Rank 0, i64: the value of `size`.
    TG_NODE_SIZE,
    // Rank 1, i64: 0, 1, 2 and so on.
    TG_NODE_IOTA,
    // (operands of the result's shape) `math` of each element.
    TG_NODE_MATH,
    // (x) To the result's dtype.
    TG_NODE_CAST,
    // (x) Its bits as the result's dtype, which is as wide.
    TG_NODE_BITCAST,
    // (x) Elements of x, chosen by `view`: a transpose, slice, reversal, broadcast, sliding window,
    // or a reshape that only splits axes. Its operand is never another view.
    TG_NODE_VIEW,
    // (x) The same elements in row-major order, where no view can say so. While a graph is built,
    // a `number` of 1 marks a value whose true rank is not known.
    TG_NODE_RESHAPE,
    // (pieces) Joined along axis `number`. Padding is this too.
    TG_NODE_CONCAT,
    // (x[batch..., outer..., n, inner...], integer indices[batch..., more...]) Axis `number` of x
    // is replaced by the axes `more`. There are `batch_rank` batch axes. Indices are clamped. If
    // n is 0, nothing is read and the result means nothing.
    TG_NODE_GATHER,
    // (bool condition, value of its shape) Gives nothing, but fails the call with `message` if an
    // element is false. "{}" in the message stands for that element of value.
    TG_NODE_CHECK,
    // (x) Drops the axes in `axis_set`, combining by `math`.
    TG_NODE_REDUCE,
    // (a[batch..., rows..., depth...], b[batch..., depth..., columns...]) Gives
    // [batch..., rows..., columns...], with `batch_rank` and `depth_rank` axes of those kinds.
    // Any kind may have no axes. A convolution is this on a view of sliding windows.
    TG_NODE_DOT,
    // (x) Along the last axis.
    TG_NODE_SOFTMAX,
    // (x[rows..., inner...], integer indices[more...], updates[more..., inner...]) x, with each
    // update in turn combined by `math` into the row that its index names. TG_SELECT replaces it.
    // The rows are the first `number` axes, in row-major order. An index out of range does nothing.
    TG_NODE_SCATTER,
    // (x) Each element combined by `math` with all before it along axis `number`, in their order.
    TG_NODE_SCAN,
    // (x) i64: the positions of the greatest elements along the last axis, greatest first, as many
    // as the result's last axis holds. NaN is the least, and equal elements keep their order.
    TG_NODE_SORT,
    // (u64 key, lower and upper u64 of a counter, each of rank 0) Rank 1, u32: the four words that
    // Philox makes of the counter, then of the counter plus 1, and so on.
    TG_NODE_PHILOX,
    // (what `outline` reads) A kernel that the builder has spelled out. It has no elements itself.
    TG_NODE_KERNEL,
    // (kernel) Its result `number`.
    TG_NODE_RESULT,

    // The rest are made by passes.

    // (x) x in a place of its own: an output, or the operand of a concatenation or a reshape.
    TG_NODE_COPY,
    // (b of a dot) As [batch, panels, depth, `number` columns], for the dot's kernel.
    TG_NODE_PACK,
    // A dot whose b needs no pack, and whose operands may be halves. If `number` is 1, its first
    // batch axis only repeats the operands, and each element along it sums over one part of the
    // depth.
    TG_NODE_STAGED,
    // (padded image, filter as [points, inputs, outputs] or its pack) A convolution of 3 by 3 taps,
    // in tiles of `number` by `number` results.
    TG_NODE_WINOGRAD,
    // (padded image, gradient) [parts, points, inputs, outputs], whose sum over the parts is the
    // gradient of the filter's points.
    TG_NODE_WINOGRAD_GRADIENT,
    // A dot of queries and keys, which only the logits of one attention use.
    TG_NODE_SCORES,
    // (logits, values, optional weights) The dot of values with softmax(logits) * weights, where
    // the softmax is along the dot's depth. If `number` is 1, the values are widened halves, and
    // the other factor was such a half too. It may be rounded so again if the values come as
    // halves.
    TG_NODE_ATTENTION,
} tg_node_kind;

// How the elements of a view relate to its operand's, for every value of the unknown sizes.
typedef enum tg_coverage {
    TG_COVERS_EACH_ONCE,
    TG_COVERS_SOME_ONCE,
    TG_COVERS_REPEATEDLY,
} tg_coverage;

// The position on axis j of the operand is `starts[j]`, plus coordinate i times `steps[i]` for
// every axis i of the view with `axes[i]` equal to j. An axis that repeats, or whose extent is
// known to be 1, has TG_NO_AXIS and a step of 0.
typedef struct tg_view {
    int8_t axes[TG_MAX_RANK];
    tg_size steps[TG_MAX_RANK];
    tg_size starts[TG_MAX_RANK];
    tg_coverage coverage;
} tg_view;

// What a kind does not use is zero.
typedef struct tg_node_attributes {
    int number;
    int batch_rank;
    int depth_rank;
    uint32_t axis_set;
    tg_math math;
    tg_scalar scalar;
    tg_size size;
    const void *data;
    const char *message;
    const tg_view *view;
    struct tg_outline *outline;
} tg_node_attributes;

// Operands that must agree on an extent may hold different sizes for it, which a requirement of
// the graph makes equal.
typedef struct tg_node {
    int id;
    tg_node_kind kind;
    tg_dtype dtype;
    tg_extents shape;
    int operand_count;
    struct tg_node **operands;
    tg_node_attributes attributes;
    const char *origin; // The name of the user's op that made it. May be NULL.
} tg_node;

typedef TG_LIST(tg_node *) tg_nodes;

typedef struct tg_graph_input {
    tg_node *node;
    // Its value cannot change while the caller's tensor is held, so work on it may be kept.
    bool is_weight;
    const tg_size *strides; // NULL if it is dense and row-major.
} tg_graph_input;

// Where the value of a symbol comes from: an extent of an input, an element of an integer one, or
// a stride.
typedef struct tg_symbol_source {
    int input;
    bool is_element;
    int index;
    bool is_stride;
} tg_symbol_source;

// Tested when a call is planned. If `condition` is 0 the call fails with TG_INVALID_ARGUMENT and
// `message`, in which each "{}" stands for the next of `values`.
typedef struct tg_requirement {
    tg_size condition;
    const char *message;
    const char *origin;
    int value_count;
    const tg_size *values;
} tg_requirement;

typedef struct tg_graph {
    tg_arena *arena;
    tg_size_pool *sizes;
    tg_graph_options options; // Set before the graph is built.
    tg_nodes nodes;           // By id.
    tg_map interned;
    TG_LIST(tg_graph_input) inputs;
    tg_nodes outputs; // Any nodes, in any number of places.
    tg_nodes checks;
    TG_LIST(tg_symbol_source) symbols; // By symbol number.
    TG_LIST(tg_requirement) requirements;
    const char *origin; // Given to each new node and requirement.

    // What the builder has learned.
    tg_map required;       // The conditions of the requirements.
    tg_map equal_sizes;    // From a size to one that it is required to equal.
    tg_map shared_extents; // From a negative extent of an input to its symbol.
    tg_map images;         // From a node's id to how many of its last axes are channels.
    tg_map size_contents;  // From a node's id to the sizes that it holds.
    tg_map broadcast_axes; // From a node's id to the axes that it may list.
    // Some view tests at run time whether an extent is 1. Knowing more would give faster kernels.
    bool has_unknown_broadcast;
} tg_graph;

tg_graph *tg_graph_create(tg_arena *arena);

// The node that equals `node` in all but id and origin, made now if there is none. Copies what
// `node` points to, and neither checks nor simplifies it. A check is added to the graph's list.
tg_node *tg_graph_intern(tg_graph *graph, const tg_node *node);

#endif
