// Folds batch norm, or any other scales and shifts by weights, into the product before it:
// (dot(x, w) + b) * s + t becomes dot(x, w * s) + (b * s + t), where both new operands are work on
// weights alone. A depthwise convolution is treated alike.
#include "graph/build.h"
#include "graph/passes.h"
#include "graph/rewrite.h"

// A node as product * scale + shift, where those two are vectors along the last axis, or NULL.
typedef struct scaled {
    const tg_node *product;
    int weights; // Which operand of the dot, or of the multiplication under the sum.
    tg_node *scale;
    tg_node *shift;
} scaled;

typedef struct folding {
    tg_schedule schedule;
    scaled *forms; // By the id of the original node.
} folding;

// Whether a node is a fixed one, perhaps repeated along unknown extents.
static bool repeats_weights(const folding *pass, const tg_node *node) {
    if (node->kind != TG_NODE_VIEW) {
        return pass->schedule.is_fixed[node->id];
    }
    const tg_view *view = node->attributes.view;
    bool result = pass->schedule.is_fixed[node->operands[0]->id];
    for (int i = 0; i < node->shape.rank; i++) {
        result = result &&
                 (view->axes[i] == TG_NO_AXIS || (tg_size_is_constant(view->steps[i], NULL) &&
                                                  tg_size_is_constant(node->shape.at[i], NULL)));
    }
    return result;
}

// The node as a vector, if it varies along its last axis alone.
static tg_node *as_channels(tg_graph *graph, tg_node *node) {
    node = tg_graph_without_repeats(graph, node);
    int last = node->shape.rank - 1;
    return last >= 0 && tg_size_is(tg_graph_elements(graph, node, 0, last), 1)
               ? tg_build_rearrange(graph, node, 1, &last)
               : NULL;
}

// The operand of a product that is weights and ends with the product's last axis, or -1.
static int find_weights(const folding *pass, const tg_node *node) {
    if (!tg_dtype_is(node->dtype, TG_KIND_FLOAT) || pass->schedule.is_fixed[node->id]) {
        return -1;
    }
    if (node->kind == TG_NODE_DOT) {
        return tg_graph_column_rank(node) > 0 && pass->schedule.is_fixed[node->operands[1]->id]
                   ? 1
                   : -1;
    }
    if (node->kind != TG_NODE_REDUCE || node->attributes.math != TG_ADD) {
        return -1;
    }
    const tg_node *terms = node->operands[0];
    // Terms that have been folded themselves are no longer a multiplication.
    if (pass->forms[terms->id].product || terms->kind != TG_NODE_MATH ||
        terms->attributes.math != TG_MUL || terms->shape.rank == 0 ||
        pass->schedule.users[terms->id] > 1 ||
        tg_axis_is_in(node->attributes.axis_set, terms->shape.rank - 1)) {
        return -1;
    }
    return repeats_weights(pass, terms->operands[1])   ? 1
           : repeats_weights(pass, terms->operands[0]) ? 0
                                                       : -1;
}

static tg_node *scale_product(tg_graph *graph, const scaled *form) {
    const tg_node *product = form->product;
    if (!form->scale) {
        return tg_graph_intern(graph, product);
    }
    tg_node *const *factors =
        product->kind == TG_NODE_DOT ? product->operands : product->operands[0]->operands;
    tg_node *weights = factors[form->weights];
    weights = tg_build_binary(
        graph, TG_MUL,
        product->kind == TG_NODE_DOT ? weights : tg_graph_without_repeats(graph, weights),
        form->scale);
    tg_node *operands[] = {factors[1 - form->weights], weights};
    if (product->kind == TG_NODE_REDUCE) {
        operands[0] = tg_build_math(graph, TG_MUL, operands);
    }
    tg_node changed = *product;
    changed.operands = operands;
    return tg_graph_intern(graph, &changed);
}

static tg_node *combine(tg_graph *graph, tg_math math, tg_node *so_far, tg_node *more) {
    return so_far ? tg_build_binary(graph, math, so_far, more) : more;
}

// Whether `node` scales or shifts its operand `i`, which is such a form and has no other user.
static bool extend(tg_graph *graph, folding *pass, const tg_node *node, const tg_node *rebuilt,
                   int i) {
    tg_math math = node->attributes.math;
    scaled form = pass->forms[node->operands[i]->id];
    bool is_affine = math == TG_MUL || math == TG_ADD || (math == TG_SUB && i == 0);
    if (!is_affine || !form.product || pass->schedule.users[node->operands[i]->id] > 1 ||
        !repeats_weights(pass, node->operands[1 - i])) {
        return false;
    }
    tg_node *channels = as_channels(graph, rebuilt->operands[1 - i]);
    if (!channels) {
        return false;
    }
    if (math == TG_MUL) {
        form.scale = combine(graph, TG_MUL, form.scale, channels);
        form.shift = form.shift ? tg_build_binary(graph, TG_MUL, form.shift, channels) : NULL;
    } else {
        form.shift = combine(graph, TG_ADD, form.shift,
                             math == TG_SUB ? tg_build_unary(graph, TG_NEG, channels) : channels);
    }
    pass->forms[node->id] = form;
    return true;
}

static tg_node *fold(tg_graph *graph, const tg_node *original, tg_node *rebuilt, void *context) {
    folding *pass = context;
    scaled *form = &pass->forms[original->id];
    if (original->kind == TG_NODE_MATH && original->operand_count == 2 &&
        (extend(graph, pass, original, rebuilt, 0) || extend(graph, pass, original, rebuilt, 1))) {
        tg_node *product = scale_product(graph, form);
        return form->shift ? tg_build_binary(graph, TG_ADD, product, form->shift) : product;
    }
    tg_node *node = tg_graph_intern(graph, rebuilt);
    form->weights = find_weights(pass, original);
    form->product = form->weights >= 0 && node->shape.rank > 0 ? node : NULL;
    return node;
}

void tg_pass_fold_scales(tg_graph *graph) {
    folding pass = {.schedule = tg_graph_schedule(graph),
                    .forms = TG_NEW(graph->arena, scaled, graph->nodes.count)};
    tg_graph_rewrite(graph, &pass.schedule, fold, &pass);
}
