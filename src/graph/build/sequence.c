// The ops that take elements one after another: scatter, scan and sort.
#include "graph/build/node.h"
#include "graph/precision.h"

// Half-precision floats are too coarse to hold a running sum or product.
static tg_node *widen(tg_graph *graph, tg_math math, tg_node *x) {
    return math == TG_ADD || math == TG_MUL ? tg_build_widen(graph, x) : x;
}

static void require_updates_fit(tg_graph *graph, const tg_node *x, int row_rank,
                                const tg_node *indices, const tg_node *updates) {
    int index_rank = indices->shape.rank;
    if (!tg_dtype_is(indices->dtype, TG_KIND_INTEGER) || updates->dtype != x->dtype ||
        row_rank > x->shape.rank || updates->shape.rank != index_rank + x->shape.rank - row_rank) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT,
                      "the indices or the updates have the wrong dtype or rank");
    }
    for (int i = 0; i < updates->shape.rank; i++) {
        tg_size wanted =
            i < index_rank ? indices->shape.at[i] : x->shape.at[i - index_rank + row_rank];
        tg_build_require_equal(graph, updates->shape.at[i], wanted,
                               "the updates have an axis of size {} where one of {} is needed");
    }
}

tg_node *tg_build_scatter(tg_graph *graph, tg_math math, tg_node *x, int row_rank, tg_node *indices,
                          tg_node *updates) {
    tg_build_require_defined(graph, math, x->dtype);
    require_updates_fit(graph, x, row_rank, indices, updates);
    if (tg_build_is_empty(&indices->shape)) {
        return x;
    }
    tg_node *operands[] = {widen(graph, math, x), indices, widen(graph, math, updates)};
    tg_node node = {.kind = TG_NODE_SCATTER,
                    .dtype = operands[0]->dtype,
                    .shape = tg_build_shape(graph, x),
                    .operand_count = TG_COUNT_OF(operands),
                    .operands = operands,
                    .attributes = {.number = row_rank, .math = math}};
    return tg_build_cast(graph, tg_build_node(graph, &node), x->dtype);
}

tg_node *tg_build_scan(tg_graph *graph, tg_math math, tg_node *x, int axis) {
    tg_build_require_defined(graph, math, x->dtype);
    tg_node *wide = widen(graph, math, x);
    tg_node node = {.kind = TG_NODE_SCAN,
                    .dtype = wide->dtype,
                    .shape = tg_build_shape(graph, x),
                    .operand_count = 1,
                    .operands = &wide,
                    .attributes = {.number = axis, .math = math}};
    return tg_build_cast(graph, tg_build_node(graph, &node), x->dtype);
}

tg_node *tg_build_sort(tg_graph *graph, tg_node *x, tg_size count) {
    tg_build_require_defined(graph, TG_LT, x->dtype);
    if (x->shape.rank == 0) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "a sort needs an axis");
    }
    tg_node node = {.kind = TG_NODE_SORT,
                    .dtype = TG_I64,
                    .shape = tg_build_shape(graph, x),
                    .operand_count = 1,
                    .operands = &x};
    tg_size *extent = &node.shape.at[node.shape.rank - 1];
    count = tg_build_require_extent(graph, count);
    TG_REQUIRE(graph, tg_size_less(count, tg_size_plus(*extent, 1)),
               "cannot take the greatest {} of {} elements", count, *extent);
    *extent = count;
    return tg_build_node(graph, &node);
}
