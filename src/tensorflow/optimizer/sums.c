// Makes an AddN again of each sum that Grappler has taken apart to save memory.
//
// In a graph that needs a few hundred megabytes, it adds the terms of a sum to a temporary variable
// one by one. That would split a cluster, and make outputs of all that lives across the split.
#include "tensorflow/optimizer/passes.h"

typedef struct accumulation {
    tg_flow_nodes steps; // All but the node that gives the result.
    tg_flow_tensors terms;
} accumulation;

static bool is_step(const tg_flow_node *node, const char *op, int input_count) {
    return tg_flow_is_op(node, op, input_count) && !node->may_be_fed;
}

static bool serves_only(const tg_flow_node *node, const tg_flow_node *user) {
    return node->users.count == 1 && node->users.items[0] == user;
}

static bool find_accumulation(tg_arena *arena, const tg_flow_node *result, accumulation *out_sum) {
    tg_flow_node *start = result->inputs.items[0]->node;
    if (!is_step(start, "Assign", 2)) {
        return false;
    }
    tg_flow_node *variable = start->inputs.items[0]->node;
    tg_flow_node *zeros = start->inputs.items[1]->node;
    if (!is_step(variable, "TemporaryVariable", 0) || !serves_only(variable, start) ||
        !is_step(zeros, "ZerosLike", 1) || !serves_only(zeros, start)) {
        return false;
    }

    *out_sum = (accumulation){0};
    TG_PUSH(arena, &out_sum->steps, variable);
    TG_PUSH(arena, &out_sum->steps, zeros);
    TG_PUSH(arena, &out_sum->steps, start);
    bool has_shape_of_term = false;
    TG_FOR_EACH (item, &start->users) {
        tg_flow_node *user = *item;
        if (user == result) {
            continue;
        }
        if (!is_step(user, "AssignAdd", 2) || !serves_only(user, result) ||
            user->inputs.items[0]->node != start || user->inputs.items[1]->node == start) {
            return false;
        }
        has_shape_of_term |= user->inputs.items[1] == zeros->inputs.items[0];
        TG_PUSH(arena, &out_sum->steps, user);
        TG_PUSH(arena, &out_sum->terms, user->inputs.items[1]);
    }
    return has_shape_of_term;
}

// The steps live on as NoOps with no edges, since a stateful node's name has to survive.
static void restore(tg_flow *flow, tg_flow_node *result, accumulation *sum) {
    tg_arena *arena = flow->arena;
    tg_text count = {0};
    tg_wire_put_integer(arena, &count, TG_ATTRIBUTE_INTEGER, sum->terms.count);
    tg_text attributes = {0};
    tg_attribute_put(arena, &attributes, "N", tg_bytes_of_text(&count));
    tg_attribute_put_dtype(arena, &attributes, "T", result->outputs.items[0]->dtype);

    tg_map steps = {0};
    tg_flow_tensors inputs = result->inputs;
    TG_FOR_EACH (step, &sum->steps) {
        tg_flow_visit(arena, &steps, *step);
        TG_FOR_EACH (input, &(*step)->inputs) {
            TG_PUSH(arena, &inputs, *input);
        }
        (*step)->inputs.count = 0;
        tg_flow_make_no_op(flow, *step);
    }

    tg_flow_redefine(flow, result, "AddN", tg_bytes_of_text(&attributes));
    result->inputs = sum->terms;
    TG_FOR_EACH (input, &inputs) {
        if ((*input)->port == TG_CONTROL_PORT && !tg_flow_has_visited(&steps, (*input)->node)) {
            tg_flow_run_after(arena, result, (*input)->node);
        }
    }
}

void tg_flow_restore_sums(tg_flow *flow) {
    bool has_changed = false;
    TG_FOR_EACH (item, &flow->nodes) {
        tg_flow_node *node = *item;
        accumulation sum;
        if (tg_flow_is_op(node, "DestroyTemporaryVariable", 1) && tg_flow_is_local(node) &&
            node->outputs.count == 1 && node->outputs.items[0]->has_dtype &&
            find_accumulation(flow->arena, node, &sum)) {
            restore(flow, node, &sum);
            has_changed = true;
        }
    }
    if (has_changed) {
        tg_flow_relink(flow);
        tg_flow_screen(flow);
    }
}
