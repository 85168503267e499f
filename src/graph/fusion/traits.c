// Finds what fusion needs to know of each node's ancestors, before it goes from the outputs back.
#include "graph/fusion/fuser.h"

enum {
    MAX_FREE_COST = 8,
    MAX_REPEATED_COST = 6,
    MAX_SOURCES = 2,
};

// A node as a function of large tensors that are stored whatever becomes of it.
typedef struct recipe {
    bool is_known;
    int cost;
    int count;
    const tg_node *sources[MAX_SOURCES];
} recipe;

static int cost_of(const tg_node *node) {
    return node->kind == TG_NODE_MATH ? tg_math_describe(node->attributes.math)->cost
                                      : tg_graph_is_elementwise(node);
}

static void find_free(const tg_node *node, tg_traits *traits, int *costs) {
    tg_node_kind kind = node->kind;
    bool is_free = kind == TG_NODE_SCALAR || kind == TG_NODE_SIZE || kind == TG_NODE_IOTA ||
                   kind == TG_NODE_VIEW || tg_graph_is_elementwise(node);
    costs[node->id] = cost_of(node);
    for (int i = 0; is_free && i < node->operand_count; i++) {
        is_free = traits[node->operands[i]->id].is_free;
        costs[node->id] += costs[node->operands[i]->id];
    }
    traits[node->id].is_free = is_free && costs[node->id] <= MAX_FREE_COST;
}

static bool add_source(recipe *all, const tg_node *source) {
    for (int i = 0; i < all->count; i++) {
        if (all->sources[i] == source) {
            return true;
        }
    }
    if (all->count == MAX_SOURCES) {
        return false;
    }
    all->sources[all->count++] = source;
    return true;
}

static bool add_operand(const tg_schedule *schedule, const recipe *recipes, const tg_node *operand,
                        recipe *all) {
    if (operand->kind == TG_NODE_VIEW) {
        if (operand->attributes.view->coverage == TG_COVERS_REPEATEDLY) {
            return true;
        }
        operand = operand->operands[0];
    }
    const recipe *own = &recipes[operand->id];
    if (!own->is_known) {
        return (operand->operand_count == 0 || schedule->users[operand->id] > 1) &&
               add_source(all, operand);
    }
    all->cost += own->cost;
    bool fits = true;
    for (int i = 0; i < own->count; i++) {
        fits = fits && add_source(all, own->sources[i]);
    }
    return fits;
}

// Reading one source costs no more than reading the node would. Reading two saves its store only if
// there are few readers.
static void find_repeats(const tg_schedule *schedule, const tg_node *node, tg_traits *traits,
                         recipe *recipes) {
    recipe all = {.is_known = tg_graph_is_elementwise(node), .cost = cost_of(node)};
    for (int i = 0; all.is_known && i < node->operand_count; i++) {
        all.is_known = add_operand(schedule, recipes, node->operands[i], &all);
    }
    int most = all.count < MAX_SOURCES ? INT32_MAX : 2;
    all.is_known &= all.cost <= MAX_REPEATED_COST && schedule->users[node->id] <= most;
    recipes[node->id] = all;
    traits[node->id].most_repeats = all.is_known ? most : 0;
}

static void find_ancestors(const tg_node *node, tg_traits *traits) {
    tg_traits *own = &traits[node->id];
    bool passes_on = tg_graph_is_elementwise(node) || node->kind == TG_NODE_VIEW;
    own->is_logit = node->kind == TG_NODE_SCORES;
    own->row_total = node->kind == TG_NODE_REDUCE && tg_graph_reduces_rows(node) ? node : NULL;
    for (int i = 0; i < node->operand_count; i++) {
        const tg_traits *operand = &traits[node->operands[i]->id];
        own->is_logit |= operand->is_logit && node->kind != TG_NODE_ATTENTION;
        own->row_total = passes_on && !own->row_total ? operand->row_total : own->row_total;
    }
    if (node->kind == TG_NODE_VIEW && node->attributes.view->coverage == TG_COVERS_REPEATEDLY) {
        own->row_total = NULL;
    }
}

tg_traits *tg_fuser_find_traits(const tg_graph *graph, const tg_schedule *schedule) {
    tg_traits *traits = TG_NEW(graph->arena, tg_traits, graph->nodes.count);
    int *costs = TG_NEW(graph->arena, int, graph->nodes.count);
    recipe *recipes = TG_NEW(graph->arena, recipe, graph->nodes.count);
    TG_FOR_EACH (node, &schedule->nodes) {
        find_free(*node, traits, costs);
        find_repeats(schedule, *node, traits, recipes);
        find_ancestors(*node, traits);
    }
    return traits;
}
