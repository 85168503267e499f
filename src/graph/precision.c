#include "graph/precision.h"

#include "graph/build.h"

tg_node *tg_build_cast_source(tg_graph *graph, tg_node *x, tg_dtype dtype) {
    const tg_view *view = x->attributes.view;
    if (x->dtype == dtype || x->kind != TG_NODE_VIEW || view->coverage == TG_COVERS_SOME_ONCE) {
        return tg_build_cast(graph, x, dtype);
    }
    return tg_build_view(graph, tg_build_cast(graph, x->operands[0], dtype), &x->shape, view);
}

tg_node *tg_build_widen(tg_graph *graph, tg_node *x) {
    return tg_is_half(x->dtype) ? tg_build_cast_source(graph, x, TG_F32) : x;
}

tg_node *tg_build_unwiden(tg_graph *graph, tg_node *x) {
    const tg_node *cast = x->kind == TG_NODE_VIEW ? x->operands[0] : x;
    if (cast->kind != TG_NODE_CAST || cast->dtype != TG_F32 ||
        !tg_is_half(cast->operands[0]->dtype)) {
        return x;
    }
    return cast == x ? cast->operands[0]
                     : tg_build_view(graph, cast->operands[0], &x->shape, x->attributes.view);
}

tg_node *tg_build_lower_factor(tg_graph *graph, tg_node *x) {
    if (!graph->options.lowers_products || x->dtype != TG_F32) {
        return x;
    }
    return tg_build_widen(graph, tg_build_cast_source(graph, x, graph->options.lowered_dtype));
}
