#include "graph/rewrite.h"

#include "graph/build.h"

typedef struct visit {
    tg_node *node;
    int next_operand;
} visit;

static bool are_known(const tg_size *sizes, int count) {
    for (int i = 0; i < count; i++) {
        if (!tg_size_is_constant(sizes[i], NULL)) {
            return false;
        }
    }
    return true;
}

static bool is_fixed(const tg_graph *graph, const tg_schedule *schedule, const tg_node *node) {
    if (!are_known(node->shape.at, node->shape.rank)) {
        return false;
    }
    for (int i = 0; i < node->operand_count; i++) {
        if (!schedule->is_fixed[node->operands[i]->id]) {
            return false;
        }
    }
    const tg_view *view = node->attributes.view;
    switch (node->kind) {
    case TG_NODE_INPUT:
        return graph->inputs.items[node->attributes.number].is_weight;
    case TG_NODE_SIZE:
        return are_known(&node->attributes.size, 1);
    case TG_NODE_VIEW:
        return are_known(view->steps, node->shape.rank) &&
               are_known(view->starts, node->operands[0]->shape.rank);
    case TG_NODE_CHECK:
    case TG_NODE_SCORES:
    case TG_NODE_KERNEL:
        return false;
    default:
        return true;
    }
}

static void schedule_from(tg_graph *graph, const tg_nodes *roots, tg_schedule *schedule) {
    TG_LIST(visit) stack = {0};
    TG_FOR_EACH (root, roots) {
        if (schedule->users[(*root)->id]++ == 0) {
            TG_PUSH(graph->arena, &stack, (visit){*root, 0});
        }
        while (stack.count > 0) {
            visit *top = &stack.items[stack.count - 1];
            if (top->next_operand < top->node->operand_count) {
                tg_node *operand = top->node->operands[top->next_operand++];
                if (schedule->users[operand->id]++ == 0) {
                    TG_PUSH(graph->arena, &stack, (visit){operand, 0});
                }
                continue;
            }
            schedule->is_fixed[top->node->id] = is_fixed(graph, schedule, top->node);
            TG_PUSH(graph->arena, &schedule->nodes, top->node);
            stack.count--;
        }
    }
}

tg_schedule tg_graph_schedule(tg_graph *graph) {
    tg_schedule schedule = {.users = TG_NEW(graph->arena, int, graph->nodes.count),
                            .is_fixed = TG_NEW(graph->arena, bool, graph->nodes.count)};
    schedule_from(graph, &graph->checks, &schedule);
    schedule_from(graph, &graph->outputs, &schedule);
    return schedule;
}

void tg_graph_rewrite(tg_graph *graph, const tg_schedule *schedule, tg_rule *rule, void *context) {
    tg_node **replacements = TG_NEW(graph->arena, tg_node *, graph->nodes.count);
    tg_nodes checks = graph->checks;
    graph->checks = (tg_nodes){0};
    TG_FOR_EACH (item, &schedule->nodes) {
        tg_node rebuilt = **item;
        rebuilt.operands = TG_NEW(graph->arena, tg_node *, rebuilt.operand_count);
        for (int i = 0; i < rebuilt.operand_count; i++) {
            rebuilt.operands[i] = replacements[(*item)->operands[i]->id];
        }
        graph->origin = rebuilt.origin;
        replacements[rebuilt.id] = rule(graph, *item, &rebuilt, context);
    }
    graph->checks = checks;
    TG_FOR_EACH (check, &graph->checks) {
        *check = replacements[(*check)->id];
    }
    TG_FOR_EACH (output, &graph->outputs) {
        *output = replacements[(*output)->id];
    }
}

tg_node *tg_graph_rebuild(tg_graph *graph, const tg_node *rebuilt) {
    if (rebuilt->kind == TG_NODE_VIEW && rebuilt->operands[0]->kind == TG_NODE_VIEW) {
        return tg_build_view(graph, rebuilt->operands[0], &rebuilt->shape,
                             rebuilt->attributes.view);
    }
    return tg_graph_intern(graph, rebuilt);
}

tg_node *tg_graph_without_repeats(tg_graph *graph, tg_node *node) {
    if (node->kind != TG_NODE_VIEW) {
        return node;
    }
    tg_extents shape = node->shape;
    for (int i = 0; i < shape.rank; i++) {
        if (node->attributes.view->axes[i] == TG_NO_AXIS) {
            shape.at[i] = tg_size_constant(graph->sizes, 1);
        }
    }
    return tg_build_view(graph, node->operands[0], &shape, node->attributes.view);
}

tg_size tg_graph_elements(const tg_graph *graph, const tg_node *node, int first, int count) {
    return tg_size_product(graph->sizes, node->shape.at + first, count);
}

int tg_graph_column_rank(const tg_node *dot) {
    int row_rank =
        dot->operands[0]->shape.rank - dot->attributes.batch_rank - dot->attributes.depth_rank;
    return dot->shape.rank - dot->attributes.batch_rank - row_rank;
}

bool tg_graph_reduces_rows(const tg_node *reduce) {
    const tg_extents *shape = &reduce->operands[0]->shape;
    int last = shape->rank - 1;
    while (last >= 0 && tg_size_is(shape->at[last], 1)) {
        last--;
    }
    return last < 0 || tg_axis_is_in(reduce->attributes.axis_set, last);
}
