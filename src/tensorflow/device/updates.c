// The arithmetic of assignments, gathers, scatters and optimizers.
#include "tensorflow/device/updates.h"

#include <string.h>

#include "tensorflow/import/op.h"

#define RESULTS(graph, ...)                                                                        \
    list_results(graph, (tg_node *[]){__VA_ARGS__}, TG_COUNT_OF(((tg_node *[]){__VA_ARGS__})))

static tg_nodes list_results(tg_graph *graph, tg_node *const *nodes, int count) {
    return (tg_nodes){tg_arena_copy(graph->arena, nodes, count, sizeof(tg_node *)), count, count};
}

static tg_node *add(tg_graph *graph, tg_node *a, tg_node *b) {
    return tg_build_binary(graph, TG_ADD, a, b);
}

static tg_node *subtract(tg_graph *graph, tg_node *a, tg_node *b) {
    return tg_build_binary(graph, TG_SUB, a, b);
}

static tg_node *multiply(tg_graph *graph, tg_node *a, tg_node *b) {
    return tg_build_binary(graph, TG_MUL, a, b);
}

static tg_node *divide(tg_graph *graph, tg_node *a, tg_node *b) {
    return tg_build_binary(graph, TG_DIV, a, b);
}

static tg_node *square(tg_graph *graph, tg_node *x) {
    return multiply(graph, x, x);
}

static tg_node *root(tg_graph *graph, tg_node *x) {
    return tg_build_unary(graph, TG_SQRT, x);
}

static tg_node *one_less(tg_graph *graph, tg_node *x) {
    return subtract(graph, tg_build_number(graph, x->dtype, 1), x);
}

// One step of a moving average.
static tg_node *approach(tg_graph *graph, tg_node *average, tg_node *x, tg_node *decay) {
    return add(graph, average,
               multiply(graph, subtract(graph, x, average), one_less(graph, decay)));
}

// Tells the graph that the vectors are of one length, so that it prepares for no broadcast.
static tg_graph *begin_dense(tg_importer *importer, const tg_node_def *node,
                             tg_node *const *inputs) {
    for (int i = 1; i < node->data_input_count; i++) {
        if (inputs[i]->shape.rank == 1) {
            tg_build_require_equal(importer->graph, inputs[0]->shape.at[0], inputs[i]->shape.at[0],
                                   "a variable of {} elements is updated with {}");
        }
    }
    return importer->graph;
}

// Assignments.

static tg_nodes assign_add(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    tg_graph *graph = begin_dense(importer, node, inputs);
    return RESULTS(graph, add(graph, inputs[0], inputs[1]));
}

static tg_nodes assign_sub(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    tg_graph *graph = begin_dense(importer, node, inputs);
    return RESULTS(graph, subtract(graph, inputs[0], inputs[1]));
}

// Gathers and scatters. A call with a check waits for it, which int32 indices are spared.

static tg_nodes gather(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    tg_graph *graph = importer->graph;
    if (tg_attribute_integer(node, "batch_dims", 0) != 0) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "a gather from a variable has batch axes");
    }
    return RESULTS(graph, inputs[1]->dtype == TG_I32
                              ? tg_build_gather_clamped(graph, inputs[0], inputs[1], 0, 0)
                              : tg_build_gather(graph, inputs[0], inputs[1], 0, 0));
}

static tg_nodes scatter(tg_graph *graph, tg_math math, tg_node *const *inputs, tg_node *rows) {
    tg_node *table = inputs[0];
    tg_node *indices = inputs[1];
    if (indices->dtype != TG_I32) {
        tg_build_check_indices(graph, tg_build_is_within(graph, indices, table->shape.at[0]),
                               indices, tg_size_constant(graph->sizes, 0));
    }
    if (rows->shape.rank == 0) {
        tg_extents shape = {2, {indices->shape.at[0], table->shape.at[1]}};
        rows = tg_build_broadcast(graph, rows, &shape);
    }
    return RESULTS(graph, tg_build_scatter(graph, math, table, 1, indices, rows));
}

static tg_nodes scatter_add(tg_importer *importer, const tg_node_def *node,
                            tg_node *const *inputs) {
    (void)node;
    return scatter(importer->graph, TG_ADD, inputs, inputs[2]);
}

static tg_nodes scatter_sub(tg_importer *importer, const tg_node_def *node,
                            tg_node *const *inputs) {
    (void)node;
    return scatter(importer->graph, TG_ADD, inputs,
                   tg_build_unary(importer->graph, TG_NEG, inputs[2]));
}

static tg_nodes scatter_update(tg_importer *importer, const tg_node_def *node,
                               tg_node *const *inputs) {
    (void)node;
    return scatter(importer->graph, TG_SELECT, inputs, inputs[2]);
}

// Optimizers.

static bool uses_nesterov(const tg_node_def *node) {
    return tg_attribute_bool(node, "use_nesterov", false);
}

static tg_nodes descent(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    tg_graph *graph = begin_dense(importer, node, inputs);
    return RESULTS(graph, subtract(graph, inputs[0], multiply(graph, inputs[2], inputs[1])));
}

static tg_nodes momentum(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    tg_graph *graph = begin_dense(importer, node, inputs);
    tg_node *rate = inputs[2];
    tg_node *gradient = inputs[3];
    tg_node *decay = inputs[4];
    tg_node *sum = add(graph, multiply(graph, inputs[1], decay), gradient);
    tg_node *step = uses_nesterov(node) ? add(graph, multiply(graph, sum, decay), gradient) : sum;
    return RESULTS(graph, subtract(graph, inputs[0], multiply(graph, step, rate)), sum);
}

static tg_nodes keras_momentum(tg_importer *importer, const tg_node_def *node,
                               tg_node *const *inputs) {
    tg_graph *graph = begin_dense(importer, node, inputs);
    tg_node *push = multiply(graph, inputs[3], inputs[2]);
    tg_node *decay = inputs[4];
    tg_node *velocity = subtract(graph, multiply(graph, inputs[1], decay), push);
    tg_node *step =
        uses_nesterov(node) ? subtract(graph, multiply(graph, velocity, decay), push) : velocity;
    return RESULTS(graph, add(graph, inputs[0], step), velocity);
}

static tg_nodes adagrad(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    tg_graph *graph = begin_dense(importer, node, inputs);
    tg_node *rate = inputs[2];
    tg_node *epsilon = inputs[3];
    tg_node *gradient = inputs[4];
    tg_node *sum = tg_attribute_bool(node, "update_slots", true)
                       ? add(graph, inputs[1], square(graph, gradient))
                       : inputs[1];
    tg_node *step =
        divide(graph, multiply(graph, gradient, rate), add(graph, root(graph, sum), epsilon));
    return RESULTS(graph, subtract(graph, inputs[0], step), sum);
}

static tg_nodes rms_prop(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    tg_graph *graph = begin_dense(importer, node, inputs);
    tg_node *rate = inputs[3];
    tg_node *rho = inputs[4];
    tg_node *decay = inputs[5];
    tg_node *epsilon = inputs[6];
    tg_node *gradient = inputs[7];
    tg_node *power = approach(graph, inputs[1], square(graph, gradient), rho);
    tg_node *push =
        divide(graph, multiply(graph, gradient, rate), root(graph, add(graph, power, epsilon)));
    tg_node *velocity = add(graph, multiply(graph, inputs[2], decay), push);
    return RESULTS(graph, subtract(graph, inputs[0], velocity), power, velocity);
}

// With AMSGrad there is a fourth variable, the greatest power so far.
static tg_nodes adam(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    tg_graph *graph = begin_dense(importer, node, inputs);
    int variables = node->data_input_count - 7;
    tg_node *const *rest = inputs + variables;
    tg_node *rate = divide(graph, multiply(graph, rest[2], root(graph, one_less(graph, rest[1]))),
                           one_less(graph, rest[0]));
    tg_node *mean_decay = rest[3];
    tg_node *power_decay = rest[4];
    tg_node *epsilon = rest[5];
    tg_node *gradient = rest[6];

    tg_node *mean = approach(graph, inputs[1], gradient, mean_decay);
    tg_node *power = approach(graph, inputs[2], square(graph, gradient), power_decay);
    tg_node *greatest = variables > 3 ? tg_build_binary(graph, TG_MAX, inputs[3], power) : power;
    tg_node *direction = uses_nesterov(node) ? approach(graph, mean, gradient, mean_decay) : mean;
    tg_node *step =
        divide(graph, multiply(graph, direction, rate), add(graph, root(graph, greatest), epsilon));
    tg_node *values[] = {subtract(graph, inputs[0], step), mean, power, greatest};
    return list_results(graph, values, variables);
}

// A variable of int32 is never on the device.
enum {
    NUMBERS = TG_ALL_NUMBERS & ~(1 << TG_I32)
};

static const tg_update updates[] = {
    {"AssignAddVariableOp", NUMBERS, "ww", assign_add},
    {"AssignSubVariableOp", NUMBERS, "ww", assign_sub},
    {"ResourceGather", NUMBERS | TG_BOOLS, "ti", gather},
    {"ResourceScatterAdd", NUMBERS, "tir", scatter_add},
    {"ResourceScatterSub", NUMBERS, "tir", scatter_sub},
    {"ResourceScatterUpdate", NUMBERS | TG_BOOLS, "tir", scatter_update},
    {"ResourceApplyAdagradV2", TG_FLOATS, "wwssw", adagrad},
    {"ResourceApplyAdam", TG_FLOATS, "wwwssssssw", adam},
    {"ResourceApplyAdamWithAmsgrad", TG_FLOATS, "wwwwssssssw", adam},
    {"ResourceApplyGradientDescent", TG_FLOATS, "wsw", descent},
    {"ResourceApplyKerasMomentum", TG_FLOATS, "wwsws", keras_momentum},
    {"ResourceApplyMomentum", TG_FLOATS, "wwsws", momentum},
    {"ResourceApplyRMSProp", TG_FLOATS, "wwwssssw", rms_prop},
};

const tg_update *tg_updates_find(const char *op) {
    for (int i = 0; i < TG_COUNT_OF(updates); i++) {
        if (strcmp(updates[i].op, op) == 0) {
            return &updates[i];
        }
    }
    return NULL;
}

tg_nodes tg_updates_import(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    return tg_updates_find(node->op)->import(importer, node, inputs);
}
