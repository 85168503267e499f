// Estimates whether a cluster is worth its compile time and its cost per call.
#include "tensorflow/optimizer/passes.h"

// Stands for an unknown extent.
static const int64_t typical_extent = 32;

// A product of this many FLOPs pays, not least because TensorFlow's own fusions are off.
static const double least_product_flops = 32768;

// Rough nanoseconds: to dispatch one of TensorFlow's ops, to store and reload an element between
// two of them, and to pass one tensor into or out of a cluster.
static const double op_time = 1000;
static const double element_time = 0.5;
static const double port_time = 200;

// TensorFlow is faster at picking or placing rows that are shorter than a vector, such as pixels.
static const int64_t least_full_row = 8;
static const double short_row_element_time = 2;

// What a call must save. The body of a loop is called many times.
static const double least_saving = 30000;
static const double least_saving_in_loop = 4000;

static const int64_t *evaluate_sizes(tg_arena *arena, const tg_size_pool *pool) {
    int64_t *symbols = TG_NEW(arena, int64_t, tg_size_symbol_count(pool));
    for (int i = 0; i < tg_size_symbol_count(pool); i++) {
        symbols[i] = typical_extent;
    }
    int64_t *values = TG_NEW(arena, int64_t, tg_size_count(pool));
    tg_size_evaluate(pool, symbols, values);
    return values;
}

static double count_elements(const int64_t *sizes, const tg_node *node, int first_axis) {
    double count = 1;
    for (int axis = first_axis; axis < node->shape.rank; axis++) {
        count *= (double)sizes[tg_size_id(node->shape.at[axis])];
    }
    return count;
}

static double count_product_flops(const int64_t *sizes, const tg_graph *graph) {
    double flops = 0;
    TG_FOR_EACH (node, &graph->nodes) {
        if ((*node)->kind == TG_NODE_DOT) {
            const tg_node *a = (*node)->operands[0];
            double depth = count_elements(sizes, a, a->shape.rank - (*node)->attributes.depth_rank);
            flops += 2 * depth * count_elements(sizes, *node, 0);
        }
    }
    return flops;
}

static double estimate_loss(const int64_t *sizes, const tg_graph *graph) {
    double loss = 0;
    TG_FOR_EACH (item, &graph->nodes) {
        const tg_node *node = *item;
        bool is_indexed = node->kind == TG_NODE_GATHER || node->kind == TG_NODE_SCATTER;
        if (is_indexed && node->shape.rank > 0 &&
            count_elements(sizes, node, node->shape.rank - 1) < (double)least_full_row) {
            loss += short_row_element_time * count_elements(sizes, node, 0);
        }
    }
    return loss;
}

// The tensors that are stored with or without a cluster: its outputs, and what they are views of.
static tg_map find_stored(tg_arena *arena, const tg_flow_group *group) {
    tg_map stored = {0};
    for (int i = group->members.count - 1; i >= 0; i--) {
        const tg_flow_node *node = group->members.items[i];
        TG_FOR_EACH (output, &node->outputs) {
            bool is_stored = (*output)->is_output || tg_flow_has_visited(&stored, *output);
            if (is_stored) {
                tg_flow_visit(arena, &stored, *output);
            }
            if (is_stored && tg_role_is_free(node->role)) {
                tg_flow_visit(arena, &stored, node->inputs.items[(*output)->port]);
            }
        }
    }
    return stored;
}

static double estimate_saving(tg_arena *arena, const int64_t *sizes, const tg_flow_group *group) {
    tg_map stored = find_stored(arena, group);
    double saving = -port_time * (group->cluster.inputs.count + group->cluster.outputs.count);
    TG_FOR_EACH (member, &group->members) {
        // What follows from constants and random numbers alone is an initializer, and runs once.
        // Arithmetic on shapes costs TensorFlow next to nothing.
        if (tg_role_is_free((*member)->role) || (*member)->follows_shapes ||
            !(*member)->follows_input) {
            continue;
        }
        saving += op_time;
        TG_FOR_EACH (output, &(*member)->outputs) {
            if ((*output)->is_used && !tg_flow_has_visited(&stored, *output)) {
                saving +=
                    element_time * count_elements(sizes, tg_flow_group_value(group, *output), 0);
            }
        }
    }
    return saving;
}

bool tg_flow_group_pays(tg_arena *arena, const tg_flow_group *group) {
    // There the ops would be compiled and launched one by one.
    if (tg_flow_is_on_device(group->members.items[0])) {
        return true;
    }
    const int64_t *sizes = evaluate_sizes(arena, group->trial->sizes);
    double flops = count_product_flops(sizes, group->trial);
    double saving = estimate_saving(arena, sizes, group) - estimate_loss(sizes, group->trial);
    if (group->members.items[0]->frame) {
        return flops > 0 || saving >= least_saving_in_loop;
    }
    return flops >= least_product_flops || saving >= least_saving;
}
