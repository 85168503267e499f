// The nodes that have no operands, and the way by which all others enter the graph.
#include "graph/build/node.h"

#include <string.h>

bool tg_build_is_empty(const tg_extents *shape) {
    for (int i = 0; i < shape->rank; i++) {
        if (tg_size_is(shape->at[i], 0)) {
            return true;
        }
    }
    return false;
}

void tg_build_append_extent(tg_graph *graph, tg_extents *shape, tg_size extent) {
    if (shape->rank == TG_MAX_RANK) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "more than %d axes", TG_MAX_RANK);
    }
    shape->at[shape->rank++] = tg_build_resolve(graph, extent);
}

tg_node *tg_build_zeros(tg_graph *graph, tg_dtype dtype, const tg_extents *shape) {
    return tg_build_broadcast(graph, tg_build_number(graph, dtype, 0), shape);
}

tg_node *tg_build_node(tg_graph *graph, const tg_node *node) {
    return tg_build_is_empty(&node->shape) ? tg_build_zeros(graph, node->dtype, &node->shape)
                                           : tg_graph_intern(graph, node);
}

static tg_size input_extent(tg_graph *graph, int64_t extent, tg_symbol_source source) {
    if (extent >= 0) {
        return tg_size_constant(graph->sizes, extent);
    }
    tg_size symbol = tg_map_get(&graph->shared_extents, &extent, sizeof extent);
    if (!symbol || extent == TG_DYNAMIC) {
        symbol = tg_size_symbol(graph->sizes, true);
        TG_PUSH(graph->arena, &graph->symbols, source);
        tg_map_put(graph->arena, &graph->shared_extents, &extent, sizeof extent, (void *)symbol);
    }
    return symbol;
}

tg_node *tg_build_input(tg_graph *graph, tg_dtype dtype, int rank, const int64_t *extents,
                        bool is_weight) {
    int number = graph->inputs.count;
    tg_node input = {.kind = TG_NODE_INPUT, .dtype = dtype, .attributes.number = number};
    for (int i = 0; i < rank; i++) {
        tg_symbol_source source = {.input = number, .index = i};
        tg_build_append_extent(graph, &input.shape, input_extent(graph, extents[i], source));
    }
    tg_node *node = tg_graph_intern(graph, &input);
    TG_PUSH(graph->arena, &graph->inputs, (tg_graph_input){node, is_weight, NULL});
    return node;
}

tg_node *tg_build_strided_input(tg_graph *graph, tg_dtype dtype, int rank, const int64_t *extents,
                                bool has_dense_rows) {
    tg_node *node = tg_build_input(graph, dtype, rank, extents, false);
    tg_size *strides = TG_NEW(graph->arena, tg_size, rank);
    for (int i = 0; i < rank; i++) {
        if (has_dense_rows && i == rank - 1) {
            strides[i] = tg_size_constant(graph->sizes, 1);
        } else {
            strides[i] = tg_size_symbol(graph->sizes, false);
            TG_PUSH(graph->arena, &graph->symbols,
                    (tg_symbol_source){node->attributes.number, .index = i, .is_stride = true});
        }
    }
    graph->inputs.items[node->attributes.number].strides = strides;
    return node;
}

void tg_build_output(tg_graph *graph, tg_node *x) {
    if (tg_build_lacks_rank(x)) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "the rank of an output is not known");
    }
    TG_PUSH(graph->arena, &graph->outputs, x);
}

tg_node *tg_build_constant(tg_graph *graph, tg_dtype dtype, int rank, const int64_t *extents,
                           const void *data) {
    tg_node constant = {.kind = TG_NODE_CONSTANT, .dtype = dtype, .attributes.data = data};
    for (int i = 0; i < rank; i++) {
        tg_build_append_extent(graph, &constant.shape, tg_size_constant(graph->sizes, extents[i]));
    }
    size_t count = (size_t)tg_size_estimate(tg_size_product(graph->sizes, constant.shape.at, rank));
    size_t bytes = (size_t)tg_dtype_bytes(dtype);
    if (count > 0 && memcmp(data, (const char *)data + bytes, (count - 1) * bytes) == 0) {
        uint64_t element = 0;
        memcpy(&element, data, bytes);
        tg_node *scalar = tg_build_scalar(graph, dtype, tg_scalar_read(dtype, &element));
        return tg_build_broadcast(graph, scalar, &constant.shape);
    }
    return tg_build_node(graph, &constant);
}

tg_node *tg_build_scalar(tg_graph *graph, tg_dtype dtype, tg_scalar value) {
    return tg_graph_intern(
        graph, &(tg_node){.kind = TG_NODE_SCALAR, .dtype = dtype, .attributes.scalar = value});
}

tg_node *tg_build_number(tg_graph *graph, tg_dtype dtype, double value) {
    return tg_build_scalar(graph, dtype, tg_scalar_of(dtype, value));
}

tg_node *tg_build_size(tg_graph *graph, tg_dtype dtype, tg_size size) {
    size = tg_build_resolve(graph, size);
    tg_node node = {.kind = TG_NODE_SIZE, .dtype = TG_I64, .attributes.size = size};
    tg_scalar value;
    return tg_build_cast(graph,
                         tg_size_is_constant(size, &value.integer)
                             ? tg_build_scalar(graph, TG_I64, value)
                             : tg_graph_intern(graph, &node),
                         dtype);
}

tg_node *tg_build_iota(tg_graph *graph, int rank, int axis, tg_size extent) {
    tg_node iota = {.kind = TG_NODE_IOTA, .dtype = TG_I64};
    tg_build_append_extent(graph, &iota.shape, extent);
    int order[TG_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        order[i] = i == axis ? 0 : TG_NO_AXIS;
    }
    tg_node *counter = tg_size_is(iota.shape.at[0], 1) ? tg_build_zeros(graph, TG_I64, &iota.shape)
                                                       : tg_build_node(graph, &iota);
    return tg_build_rearrange(graph, counter, rank, order);
}

bool tg_build_is_splat(const tg_node *x, tg_scalar *out_value) {
    if (x->kind == TG_NODE_VIEW) {
        x = x->operands[0];
    }
    if (x->kind == TG_NODE_SCALAR) {
        *out_value = x->attributes.scalar;
    }
    return x->kind == TG_NODE_SCALAR;
}
