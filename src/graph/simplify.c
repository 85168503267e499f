// Undoes two kinds of waste that automatic differentiation leaves.
#include "graph/build/node.h"
#include "graph/passes.h"
#include "graph/rewrite.h"

static bool all_repeat(const tg_node *node, int axis) {
    for (int i = 0; i < node->operand_count; i++) {
        const tg_node *operand = node->operands[i];
        if (operand->kind != TG_NODE_VIEW || operand->attributes.view->axes[axis] != TG_NO_AXIS) {
            return false;
        }
    }
    return !tg_size_is(node->shape.at[axis], 1);
}

// Does elementwise work before a broadcast, not after it. The gradient of a mean, for one, repeats
// a few numbers and then divides them all.
static tg_node *hoist(tg_graph *graph, tg_node *rebuilt) {
    tg_node smaller = *rebuilt;
    bool is_smaller = false;
    for (int axis = 0; axis < rebuilt->shape.rank; axis++) {
        if (all_repeat(rebuilt, axis)) {
            smaller.shape.at[axis] = tg_size_constant(graph->sizes, 1);
            is_smaller = true;
        }
    }
    if (!is_smaller) {
        return tg_graph_rebuild(graph, rebuilt);
    }
    for (int i = 0; i < smaller.operand_count; i++) {
        const tg_node *view = smaller.operands[i];
        smaller.operands[i] =
            tg_build_view(graph, view->operands[0], &smaller.shape, view->attributes.view);
    }
    return tg_build_broadcast(graph, tg_graph_intern(graph, &smaller), &rebuilt->shape);
}

static int append_axes(int *order, int count, uint32_t axis_set) {
    for (int axis = 0; axis < TG_MAX_RANK; axis++) {
        if (tg_axis_is_in(axis_set, axis)) {
            order[count++] = axis;
        }
    }
    return count;
}

// Moves the axes in `moved` to just before axis `place`, which follows them all.
static tg_node *gather_axes(tg_graph *graph, tg_node *x, uint32_t moved, int place) {
    int order[TG_MAX_RANK];
    int count = append_axes(order, 0, tg_axis_range(0, place) & ~moved);
    count = append_axes(order, count, moved);
    count = append_axes(order, count, tg_axis_range(place, x->shape.rank - place));
    return tg_build_rearrange(graph, x, count, order);
}

// A sum over batch axes of a product is a deeper product. Such is the gradient of a shared operand.
static tg_node *deepen(tg_graph *graph, const tg_node *dot, uint32_t summed) {
    int batch_rank = dot->attributes.batch_rank;
    int depth_rank = dot->attributes.depth_rank;
    int count = __builtin_popcount(summed);
    tg_node *a = dot->operands[0];
    a = gather_axes(graph, a, summed, a->shape.rank - depth_rank);
    tg_node *b = gather_axes(graph, dot->operands[1], summed, batch_rank);
    return tg_build_dot(graph, a, b, batch_rank - count, depth_rank + count);
}

static bool sums_batches(const tg_node *reduce) {
    const tg_node *dot = reduce->operands[0];
    return reduce->attributes.math == TG_ADD && dot->kind == TG_NODE_DOT &&
           reduce->attributes.axis_set >> dot->attributes.batch_rank == 0;
}

static tg_node *simplify(tg_graph *graph, const tg_node *original, tg_node *rebuilt,
                         void *context) {
    const tg_schedule *schedule = context;
    if (tg_graph_is_elementwise(rebuilt)) {
        return hoist(graph, rebuilt);
    }
    if (rebuilt->kind == TG_NODE_REDUCE && sums_batches(rebuilt) &&
        schedule->users[original->operands[0]->id] == 1) {
        return deepen(graph, rebuilt->operands[0], rebuilt->attributes.axis_set);
    }
    return tg_graph_rebuild(graph, rebuilt);
}

void tg_pass_simplify(tg_graph *graph) {
    tg_schedule schedule = tg_graph_schedule(graph);
    tg_graph_rewrite(graph, &schedule, simplify, &schedule);
}
