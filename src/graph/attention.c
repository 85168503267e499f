// Finds attention by its structure: a dot, any chain of elementwise ops and rearrangements that
// nothing else uses, a softmax, perhaps a factor, and a dot over the softmax's axis. Attention
// never stores its probabilities, so it rounds them to a half only for matrix instructions.
#include "graph/build.h"
#include "graph/passes.h"
#include "graph/precision.h"
#include "graph/rewrite.h"
#include "kernels/kernels.h"

enum {
    MAX_CHAIN = 12
};

typedef enum role {
    UNINVOLVED,
    SCORES,
    SOFTMAX, // This and the next two hand on the operand that leads to the scores.
    ROUNDING,
    FACTOR,
    OUTPUT,
} role;

typedef struct search {
    const tg_graph *graph;
    tg_schedule schedule;
    role *roles;       // By id, as are the rest.
    int *followed;     // Which operand of a factor leads to the softmax.
    tg_node **weights; // While rebuilding: the factor, rearranged as the node is.
} search;

// The one axis among `count` from `first` on that is not known to be 1, or TG_NO_AXIS.
static int only_axis(const tg_node *node, int first, int count) {
    int found = TG_NO_AXIS;
    for (int i = first; i < first + count; i++) {
        if (tg_size_is(node->shape.at[i], 1)) {
            continue;
        }
        if (found != TG_NO_AXIS) {
            return TG_NO_AXIS;
        }
        found = i;
    }
    return found;
}

// The operand's axis that `axis` of a view is the whole of, or TG_NO_AXIS.
static int axis_under(const tg_node *node, int axis) {
    const tg_view *view = node->attributes.view;
    int under = view->axes[axis];
    bool is_whole = view->coverage == TG_COVERS_EACH_ONCE && under != TG_NO_AXIS &&
                    tg_size_is(view->steps[axis], 1) &&
                    node->operands[0]->shape.at[under] == node->shape.at[axis];
    return is_whole ? under : TG_NO_AXIS;
}

static bool is_private(const search *found, const tg_node *node) {
    return found->schedule.users[node->id] == 1 && found->roles[node->id] == UNINVOLVED &&
           !found->schedule.is_fixed[node->id];
}

static bool converts_half(const tg_node *node) {
    if (node->kind != TG_NODE_CAST) {
        return false;
    }
    tg_dtype from = node->operands[0]->dtype;
    return (from == TG_F32 && tg_is_half(node->dtype)) ||
           (node->dtype == TG_F32 && tg_is_half(from));
}

static const tg_node *find_scores(const search *found, const tg_node *node, int key_axis,
                                  int steps_left) {
    if (key_axis == TG_NO_AXIS || steps_left == 0 || !is_private(found, node)) {
        return NULL;
    }
    if (node->kind == TG_NODE_VIEW) {
        return find_scores(found, node->operands[0], axis_under(node, key_axis), steps_left - 1);
    }
    if (node->kind == TG_NODE_DOT) {
        const tg_node_attributes *dot = &node->attributes;
        tg_extents a = tg_build_shape(found->graph, node->operands[0]);
        tg_size head =
            tg_size_product(found->graph->sizes, a.at + a.rank - dot->depth_rank, dot->depth_rank);
        return key_axis >= dot->batch_rank && tg_kernels_fit_head(head) ? node : NULL;
    }
    bool is_elementwise = node->kind == TG_NODE_MATH || converts_half(node);
    for (int i = 0; is_elementwise && i < node->operand_count; i++) {
        const tg_node *scores = find_scores(found, node->operands[i], key_axis, steps_left - 1);
        if (scores) {
            return scores;
        }
    }
    return NULL;
}

// Gives roles to the nodes from `node` down, if they lead to a softmax of scores.
static bool claim_softmax(search *found, const tg_node *node, int key_axis, bool may_have_factor) {
    if (key_axis == TG_NO_AXIS || !is_private(found, node)) {
        return false;
    }
    if (node->kind == TG_NODE_VIEW) {
        return claim_softmax(found, node->operands[0], axis_under(node, key_axis), may_have_factor);
    }
    if (converts_half(node) && claim_softmax(found, node->operands[0], key_axis, may_have_factor)) {
        found->roles[node->id] = ROUNDING;
        return true;
    }
    if (node->kind == TG_NODE_SOFTMAX && key_axis == node->shape.rank - 1) {
        const tg_node *scores = find_scores(found, node->operands[0], key_axis, MAX_CHAIN);
        if (!scores || scores->dtype != node->dtype) {
            return false;
        }
        found->roles[scores->id] = SCORES;
        found->roles[node->id] = SOFTMAX;
        return true;
    }
    for (int i = 0;
         may_have_factor && node->kind == TG_NODE_MATH && node->attributes.math == TG_MUL && i < 2;
         i++) {
        if (claim_softmax(found, node->operands[i], key_axis, false)) {
            found->roles[node->id] = FACTOR;
            found->followed[node->id] = i;
            return true;
        }
    }
    return false;
}

static void claim_attention(search *found, const tg_node *dot) {
    const tg_node *a = dot->operands[0];
    int column_rank = tg_graph_column_rank(dot);
    int key_axis =
        only_axis(a, a->shape.rank - dot->attributes.depth_rank, dot->attributes.depth_rank);
    if (tg_kernels_fit_head(
            tg_graph_elements(found->graph, dot, dot->shape.rank - column_rank, column_rank)) &&
        claim_softmax(found, a, key_axis, true)) {
        found->roles[dot->id] = OUTPUT;
    }
}

static tg_node *view_like(tg_graph *graph, const tg_node *view, tg_node *x) {
    return tg_build_view(graph, x, &view->shape, view->attributes.view);
}

static tg_node *rebuild(tg_graph *graph, const tg_node *original, tg_node *rebuilt, void *context) {
    search *found = context;
    switch (found->roles[original->id]) {
    case SCORES:
        rebuilt->kind = TG_NODE_SCORES;
        break;
    case SOFTMAX:
        return rebuilt->operands[0];
    case ROUNDING:
        found->weights[original->id] = found->weights[original->operands[0]->id];
        return rebuilt->operands[0];
    case FACTOR:
        found->weights[original->id] =
            tg_build_widen(graph, rebuilt->operands[1 - found->followed[original->id]]);
        return rebuilt->operands[found->followed[original->id]];
    case OUTPUT: {
        tg_node *operands[] = {rebuilt->operands[0], rebuilt->operands[1],
                               found->weights[original->operands[0]->id]};
        tg_dtype rounded = tg_build_unwiden(graph, original->operands[0])->dtype;
        rebuilt->attributes.number =
            tg_is_half(rounded) && tg_build_unwiden(graph, operands[1])->dtype == rounded;
        rebuilt->kind = TG_NODE_ATTENTION;
        rebuilt->operand_count = operands[2] ? 3 : 2;
        rebuilt->operands = tg_arena_copy(graph->arena, operands, 3, sizeof(tg_node *));
        break;
    }
    case UNINVOLVED:
        if (original->kind != TG_NODE_VIEW) {
            break;
        }
        if (found->weights[original->operands[0]->id]) {
            found->weights[original->id] =
                view_like(graph, original, found->weights[original->operands[0]->id]);
        }
        return view_like(graph, original, rebuilt->operands[0]);
    }
    return tg_graph_intern(graph, rebuilt);
}

void tg_pass_find_attention(tg_graph *graph) {
    search found = {
        .graph = graph,
        .schedule = tg_graph_schedule(graph),
        .roles = TG_NEW(graph->arena, role, graph->nodes.count),
        .followed = TG_NEW(graph->arena, int, graph->nodes.count),
        .weights = TG_NEW(graph->arena, tg_node *, graph->nodes.count),
    };
    bool is_found = false;
    TG_FOR_EACH (node, &found.schedule.nodes) {
        if ((*node)->kind == TG_NODE_DOT) {
            claim_attention(&found, *node);
        }
        is_found |= found.roles[(*node)->id] == OUTPUT;
    }
    if (is_found) {
        tg_graph_rewrite(graph, &found.schedule, rebuild, &found);
    }
}
