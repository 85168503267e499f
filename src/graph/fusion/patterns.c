// Keeps apart the nodes that a user's disabled patterns would have fused.
//
// Fusion itself knows no patterns. So each is recognised here, by its structure, only to be broken.
#include "graph/fusion/fuser.h"

// What a chain of elementwise ops is made from.
typedef struct chain {
    const tg_node *base; // The one tensor that it is a function of, or else the node itself.
    bool has_curve;      // An error function or a tanh lies between the two.
    bool shifts_product; // It is a product plus or minus other things.
} chain;

typedef struct search {
    tg_fuser *fuser;
    chain *chains; // By node id.
} search;

static const tg_node *under_view(const tg_node *node) {
    return node->kind == TG_NODE_VIEW ? node->operands[0] : node;
}

static void keep_apart(const search *found, const tg_node *node) {
    found->fuser->traits[under_view(node)->id].is_kept_apart = true;
}

static bool is_math(const tg_node *node, tg_math math) {
    return node->kind == TG_NODE_MATH && node->attributes.math == math;
}

static bool is_depthwise_convolution(const tg_node *node) {
    if (node->kind != TG_NODE_REDUCE || !is_math(node->operands[0], TG_MUL) ||
        tg_graph_reduces_rows(node)) {
        return false;
    }
    const tg_node *windows = node->operands[0]->operands[0];
    return windows->kind == TG_NODE_VIEW &&
           windows->shape.rank > windows->operands[0]->shape.rank + 1;
}

static bool is_dot(const tg_node *node) {
    return node->kind == TG_NODE_DOT || node->kind == TG_NODE_STAGED;
}

// The depth of a convolution has two or more axes of taps, and one of channels.
static bool is_convolution(const tg_node *node) {
    return node->kind == TG_NODE_WINOGRAD || is_depthwise_convolution(node) ||
           (is_dot(node) && node->attributes.depth_rank > 2);
}

static chain follow(const search *found, const tg_node *node) {
    chain result = {.shifts_product = is_dot(node) || is_convolution(node)};
    bool is_mixed = !tg_graph_is_elementwise(node);
    for (int i = 0; !is_mixed && i < node->operand_count; i++) {
        const chain *operand = &found->chains[node->operands[i]->id];
        if (!found->fuser->traits[node->operands[i]->id].is_free) {
            is_mixed = result.base && result.base != operand->base;
            result.base = operand->base;
            result.has_curve |= operand->has_curve;
        }
    }
    result.has_curve |= is_math(node, TG_ERF) || is_math(node, TG_ERFC) || is_math(node, TG_TANH);
    if (is_mixed || !result.base) {
        result.base = node;
        result.has_curve = false;
    }
    if (node->kind == TG_NODE_VIEW || is_math(node, TG_ADD) || is_math(node, TG_SUB)) {
        result.shifts_product = found->chains[node->operands[0]->id].shifts_product;
    }
    return result;
}

// A tensor times a curve of itself.
static void break_gelu(const search *found, const tg_node *node) {
    for (int i = 0; is_math(node, TG_MUL) && i < 2; i++) {
        const chain *curve = &found->chains[node->operands[i]->id];
        const chain *other = &found->chains[node->operands[1 - i]->id];
        if (curve->has_curve && !other->has_curve && curve->base == other->base) {
            keep_apart(found, node->operands[i]);
            keep_apart(found, curve->base);
        }
    }
}

// The root of a sum along a row.
static void break_layer_norm(const search *found, const tg_node *node) {
    const tg_node *total = found->fuser->traits[node->id].row_total;
    if (total && (is_math(node, TG_RSQRT) || is_math(node, TG_SQRT))) {
        keep_apart(found, total);
    }
}

// A product times a repeated tensor that is more than a number.
static void break_batch_norm(const search *found, const tg_node *node) {
    for (int i = 0; is_math(node, TG_MUL) && i < 2; i++) {
        const tg_node *scale = node->operands[1 - i];
        if (found->chains[node->operands[i]->id].shifts_product && scale->kind == TG_NODE_VIEW &&
            scale->attributes.view->coverage == TG_COVERS_REPEATEDLY &&
            scale->operands[0]->shape.rank > 0) {
            keep_apart(found, node->operands[i]);
        }
    }
}

static void break_elementwise(const search *found, const tg_node *node) {
    for (int i = 0; tg_graph_is_elementwise(node) && i < node->operand_count; i++) {
        if (tg_graph_is_elementwise(under_view(node->operands[i]))) {
            keep_apart(found, node->operands[i]);
        }
    }
}

static void break_matmul_epilogue(const search *found, const tg_node *node) {
    if (is_dot(node) && !is_convolution(node)) {
        keep_apart(found, node);
    }
}

static void break_conv_epilogue(const search *found, const tg_node *node) {
    if (is_convolution(node)) {
        keep_apart(found, node);
    }
}

// The other patterns are passes, which do not run.
static void (*const breakers[TG_PATTERN_COUNT])(const search *found, const tg_node *node) = {
    [TG_PATTERN_BATCH_NORM_FOLD] = break_batch_norm,
    [TG_PATTERN_CONV_EPILOGUE] = break_conv_epilogue,
    [TG_PATTERN_ELEMENTWISE] = break_elementwise,
    [TG_PATTERN_GELU] = break_gelu,
    [TG_PATTERN_LAYER_NORM] = break_layer_norm,
    [TG_PATTERN_MATMUL_EPILOGUE] = break_matmul_epilogue,
};

void tg_fuser_break_patterns(tg_fuser *fuser) {
    const tg_graph *graph = fuser->graph;
    if (!graph->options.disabled_patterns) {
        return;
    }
    search found = {fuser, TG_NEW(graph->arena, chain, graph->nodes.count)};
    TG_FOR_EACH (node, &fuser->result.schedule.nodes) {
        found.chains[(*node)->id] = follow(&found, *node);
        for (int pattern = 0; pattern < TG_PATTERN_COUNT; pattern++) {
            if (breakers[pattern] && !tg_options_allow(&graph->options, (tg_pattern)pattern)) {
                breakers[pattern](&found, *node);
            }
        }
    }
}
