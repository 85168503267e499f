// Which nodes are images, whose channels must stay last in memory for kernels to be fast.
#include "graph/build/node.h"
#include "graph/window.h"

// Whether a view's last axis is a run of its operand's innermost elements.
static bool runs_along_rows(const tg_node *view) {
    const tg_extents *source = &view->operands[0]->shape;
    int axis = (int)view->attributes.view->axes[view->shape.rank - 1];
    for (int j = axis + 1; j < source->rank; j++) {
        if (!tg_size_is(source->at[j], 1)) {
            return false;
        }
    }
    return axis != TG_NO_AXIS;
}

void tg_build_mark_image(tg_graph *graph, const tg_node *x, int channel_rank) {
    if (channel_rank == 0) {
        return;
    }
    if (x->kind == TG_NODE_VIEW) {
        if (!runs_along_rows(x)) {
            return;
        }
        channel_rank = x->operands[0]->shape.rank - x->attributes.view->axes[x->shape.rank - 1];
        x = x->operands[0];
    }
    tg_map_put(graph->arena, &graph->images, &x->id, sizeof x->id,
               tg_arena_copy(graph->arena, &channel_rank, 1, sizeof channel_rank));
}

int tg_build_channel_rank(const tg_graph *graph, const tg_node *x) {
    const int *count = tg_map_get(&graph->images, &x->id, sizeof x->id);
    return count ? *count : 0;
}

// A reshape is dense, so one that keeps the shape stores a view.
tg_node *tg_build_along_channels(tg_graph *graph, tg_node *x) {
    if (x->kind == TG_NODE_VIEW && x->attributes.view->axes[x->shape.rank - 1] != TG_NO_AXIS &&
        !runs_along_rows(x)) {
        tg_node *view = x;
        x = tg_build_node(graph, &(tg_node){.kind = TG_NODE_RESHAPE,
                                            .dtype = x->dtype,
                                            .shape = x->shape,
                                            .operand_count = 1,
                                            .operands = &view});
    }
    tg_build_mark_image(graph, x, 1);
    return x;
}

bool tg_build_only_transposes(const tg_graph *graph, const tg_node *x) {
    if (x->kind != TG_NODE_RESHAPE || x->shape.rank != x->operands[0]->shape.rank ||
        tg_build_channel_rank(graph, x) == 0) {
        return false;
    }
    bool is_same = true;
    for (int i = 0; i < x->shape.rank; i++) {
        is_same &= x->shape.at[i] == x->operands[0]->shape.at[i];
    }
    return is_same;
}
