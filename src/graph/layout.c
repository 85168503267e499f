// Keeps the channels of images last in memory, whatever order the user's graph has them in.
//
// A channels-first op is built as a transpose, a channels-last op, and a transpose back. This pass
// goes forwards and does each op that reads such a transposed image in the image's own order,
// transposing the result instead. Views compose, so that transpose cancels the one before the next
// convolution. What is left is where an input first meets a window, and where an image is output or
// flattened. Only images are followed: other transposes, such as attention's, stay as they are.
#include "graph/passes.h"
#include "graph/rewrite.h"
#include "graph/window.h"

// A node's axes in the order that it is computed in. The last `channel_rank` are channels.
typedef struct ordering {
    int rank;
    int channel_rank;
    int axes[TG_MAX_RANK];
} ordering;

static ordering channels_last(int rank, uint32_t channels) {
    ordering order = {.rank = rank, .channel_rank = __builtin_popcount(channels)};
    int others = 0;
    int moved = rank - order.channel_rank;
    for (int i = 0; i < rank; i++) {
        order.axes[tg_axis_is_in(channels, i) ? moved++ : others++] = i;
    }
    return order;
}

static int place_of(const ordering *order, int axis) {
    int place = 0;
    while (order->axes[place] != axis) {
        place++;
    }
    return place;
}

static tg_node *apply(tg_graph *graph, tg_node *x, const ordering *order) {
    return tg_build_rearrange(graph, x, order->rank, order->axes);
}

static tg_node *undo(tg_graph *graph, tg_node *x, const ordering *order) {
    int places[TG_MAX_RANK];
    for (int i = 0; i < order->rank; i++) {
        places[order->axes[i]] = i;
    }
    return tg_build_rearrange(graph, x, order->rank, places);
}

static tg_extents reorder_shape(const tg_graph *graph, const tg_node *x, const ordering *order) {
    tg_extents shape = {.rank = order->rank};
    for (int i = 0; i < order->rank; i++) {
        shape.at[i] = tg_build_resolve(graph, x->shape.at[order->axes[i]]);
    }
    return shape;
}

// The axes of x that run along the channels of an image. A broadcast is as cheap in any order, so
// it has none.
static uint32_t find_channels(const tg_graph *graph, const tg_node *x) {
    const tg_node *image = x->kind == TG_NODE_VIEW ? x->operands[0] : x;
    int count = tg_build_channel_rank(graph, image);
    int first = image->shape.rank - count;
    if (x == image || count == 0) {
        return tg_axis_range(first, count);
    }
    uint32_t channels = 0;
    for (int i = 0; i < x->shape.rank; i++) {
        int axis = (int)x->attributes.view->axes[i];
        if (axis == TG_NO_AXIS && !tg_size_is(x->shape.at[i], 1)) {
            return 0;
        }
        channels |= (uint32_t)(axis >= first) << i;
    }
    return channels;
}

// The axes of a reshape's result that hold just the operand's `channels`, if any do.
static uint32_t reshape_channels(tg_graph *graph, const tg_node *reshape, uint32_t channels) {
    int first = __builtin_ctz(channels);
    int count = __builtin_popcount(channels);
    tg_extents from = tg_build_shape(graph, reshape->operands[0]);
    tg_extents to = tg_build_shape(graph, reshape);
    tg_size before = tg_size_product(graph->sizes, from.at, first);
    tg_size within = tg_size_product(graph->sizes, from.at + first, count);
    for (int i = to.rank - 1; i >= 0 && channels == tg_axis_range(first, count); i--) {
        for (int n = 1; i + n <= to.rank && tg_size_product(graph->sizes, to.at, i) == before;
             n++) {
            if (tg_size_product(graph->sizes, to.at + i, n) == within) {
                return tg_axis_range(i, n);
            }
        }
    }
    return 0;
}

static uint32_t reduce_channels(const tg_node *reduce, uint32_t channels) {
    uint32_t kept = 0;
    for (int i = 0, next = 0; i < reduce->operands[0]->shape.rank; i++) {
        if (!tg_axis_is_in(reduce->attributes.axis_set, i)) {
            kept |= (uint32_t)tg_axis_is_in(channels, i) << next++;
        }
    }
    return kept;
}

static uint32_t gather_channels(const tg_node *gather, uint32_t channels) {
    int axis = gather->attributes.number;
    int index_rank = gather->operands[1]->shape.rank;
    uint32_t indexed = tg_axis_is_in(channels, axis) ? tg_axis_range(axis, index_rank) : 0;
    return (channels & tg_axis_range(0, axis)) | indexed |
           channels >> (axis + 1) << (axis + index_rank);
}

// How to compute a node: with these axes of its operands, and these of its result, last.
typedef struct choice {
    uint32_t of_operands;
    uint32_t of_result;
} choice;

static bool has_last_axis(uint32_t axis_set, int rank) {
    return rank > 0 && tg_axis_is_in(axis_set, rank - 1);
}

static choice choose(tg_graph *graph, const tg_node *node) {
    bool takes_alike = node->kind == TG_NODE_MATH || node->kind == TG_NODE_CONCAT;
    uint32_t channels = find_channels(graph, node->operands[0]);
    for (int i = 1; takes_alike && !channels && i < node->operand_count; i++) {
        channels = find_channels(graph, node->operands[i]);
    }
    choice none = {0};
    if (!channels) {
        return none;
    }
    switch (node->kind) {
    case TG_NODE_MATH:
    case TG_NODE_CAST:
    case TG_NODE_BITCAST:
    case TG_NODE_CONCAT:
    case TG_NODE_SCAN:
        return (choice){channels, channels};
    case TG_NODE_SOFTMAX:
        return has_last_axis(channels, node->shape.rank) ? (choice){channels, channels} : none;
    case TG_NODE_REDUCE:
        return (choice){channels, reduce_channels(node, channels)};
    case TG_NODE_GATHER:
        return node->attributes.batch_rank == 0
                   ? (choice){channels, gather_channels(node, channels)}
                   : none;
    case TG_NODE_RESHAPE: {
        uint32_t reshaped = reshape_channels(graph, node, channels);
        return reshaped ? (choice){channels, reshaped} : none;
    }
    default:
        return none;
    }
}

static tg_node *compute_reordered(tg_graph *graph, tg_node *node, choice chosen) {
    ordering from = channels_last(node->operands[0]->shape.rank, chosen.of_operands);
    ordering to = channels_last(node->shape.rank, chosen.of_result);
    tg_node_attributes *attributes = &node->attributes;
    for (int i = 0; i < (node->kind == TG_NODE_GATHER ? 1 : node->operand_count); i++) {
        node->operands[i] = apply(graph, node->operands[i], &from);
    }
    node->shape = reorder_shape(graph, node, &to);
    if (node->kind == TG_NODE_CONCAT || node->kind == TG_NODE_GATHER ||
        node->kind == TG_NODE_SCAN) {
        attributes->number = place_of(&from, attributes->number);
    }
    uint32_t reduced = 0;
    for (int i = 0; i < from.rank; i++) {
        reduced |= (uint32_t)tg_axis_is_in(attributes->axis_set, from.axes[i]) << i;
    }
    attributes->axis_set = reduced;
    tg_node *result = node->kind == TG_NODE_RESHAPE
                          ? tg_build_reshape(graph, node->operands[0], &node->shape)
                          : tg_graph_intern(graph, node);
    tg_build_mark_image(graph, result, to.channel_rank);
    return undo(graph, result, &to);
}

static tg_node *keep_order(tg_graph *graph, const tg_node *original, tg_node *rebuilt) {
    bool is_changed = false;
    for (int i = 0; i < original->operand_count; i++) {
        is_changed |= rebuilt->operands[i] != original->operands[i];
    }
    if (!is_changed) {
        return graph->nodes.items[original->id];
    }
    if (rebuilt->kind == TG_NODE_VIEW && rebuilt->operands[0]->kind == TG_NODE_VIEW) {
        return tg_build_view(graph, rebuilt->operands[0], &rebuilt->shape,
                             rebuilt->attributes.view);
    }
    if (tg_build_only_transposes(graph, original)) {
        return tg_build_along_channels(graph, rebuilt->operands[0]);
    }
    return tg_graph_intern(graph, rebuilt);
}

static int count_trailing(uint32_t axis_set, int rank) {
    int count = 0;
    while (has_last_axis(axis_set, rank - count)) {
        count++;
    }
    return count;
}

static tg_node *lay_out(tg_graph *graph, const tg_node *original, tg_node *rebuilt, void *context) {
    (void)context;
    int channel_rank = tg_build_channel_rank(graph, original);
    if (channel_rank == 0 && original->operand_count > 0) {
        choice chosen = choose(graph, rebuilt);
        if (chosen.of_operands &&
            !has_last_axis(chosen.of_operands, rebuilt->operands[0]->shape.rank)) {
            return compute_reordered(graph, rebuilt, chosen);
        }
        channel_rank = count_trailing(chosen.of_result, original->shape.rank);
    }
    tg_node *result = keep_order(graph, original, rebuilt);
    tg_build_mark_image(graph, result, channel_rank);
    return result;
}

void tg_pass_choose_layouts(tg_graph *graph) {
    tg_schedule schedule = tg_graph_schedule(graph);
    tg_graph_rewrite(graph, &schedule, lay_out, NULL);
}
