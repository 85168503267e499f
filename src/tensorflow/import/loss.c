// Losses.
#include "tensorflow/import/op.h"

enum {
    CLASS_AXIS = 1
};

static tg_node *import_l2_loss(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_node *squares = tg_build_binary(op->graph, TG_MUL, x, x);
    tg_node *sum = tg_build_reduce(op->graph, TG_ADD, squares, (1U << x->shape.rank) - 1, false);
    return tg_build_with_number(op->graph, TG_MUL, sum, 0.5);
}

// The steps of a softmax over classes. Those of one value a row keep the class axis.
typedef struct softmax {
    tg_node *greatest;
    tg_node *shifted;
    tg_node *log_total;
    tg_node *probabilities;
} softmax;

static softmax build_softmax(tg_graph *graph, tg_node *logits) {
    tg_node *greatest = tg_build_reduce(graph, TG_MAX, logits, 1U << CLASS_AXIS, true);
    tg_node *shifted = tg_build_binary(graph, TG_SUB, logits, greatest);
    tg_node *powers = tg_build_unary(graph, TG_EXP, shifted);
    tg_node *total = tg_build_reduce(graph, TG_ADD, powers, 1U << CLASS_AXIS, true);
    return (softmax){greatest, shifted, tg_build_unary(graph, TG_LOG, total),
                     tg_build_binary(graph, TG_DIV, powers, total)};
}

static tg_node *give_loss_and_gradient(tg_import_op *op, tg_node *loss, const softmax *steps,
                                       tg_node *labels) {
    tg_graph *graph = op->graph;
    TG_PUSH(graph->arena, &op->outputs, loss);
    TG_PUSH(graph->arena, &op->outputs,
            tg_build_binary(graph, TG_SUB, steps->probabilities, labels));
    return NULL;
}

static tg_node *import_cross_entropy(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *labels = op->inputs[1];
    tg_extents shape = tg_build_common_shape(graph, &op->inputs[0]->shape, &labels->shape);
    tg_import_expect(op, shape.rank == 2, "a matrix");
    softmax steps = build_softmax(graph, tg_build_broadcast(graph, op->inputs[0], &shape));
    tg_node *surprise = tg_build_binary(graph, TG_SUB, steps.log_total, steps.shifted);
    tg_node *terms = tg_build_binary(graph, TG_MUL, labels, surprise);
    tg_node *loss = tg_build_reduce(graph, TG_ADD, terms, 1U << CLASS_AXIS, false);
    return give_loss_and_gradient(op, loss, &steps, labels);
}

static void check_labels(const tg_import_op *op, tg_node *labels, tg_size classes) {
    tg_graph *graph = op->graph;
    TG_REQUIRE(graph, tg_size_less(tg_import_size(op, 0), classes),
               "there must be at least one class, not {}", classes);
    tg_build_check(graph, tg_build_is_within(graph, labels, classes), labels,
                   "the label {} is outside the valid range of classes");
}

static tg_node *import_sparse_cross_entropy(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *logits = op->inputs[0];
    tg_import_expect(op, logits->shape.rank == 2, "a matrix");
    tg_node *labels = tg_import_along_axis(op, op->inputs[1], logits, 0);
    tg_size classes = logits->shape.at[CLASS_AXIS];
    check_labels(op, op->inputs[1], classes);

    softmax steps = build_softmax(graph, logits);
    tg_node *chosen = tg_build_gather_clamped(graph, logits, labels, CLASS_AXIS, 1);
    tg_node *loss = tg_build_binary(graph, TG_SUB, steps.log_total,
                                    tg_build_binary(graph, TG_SUB, chosen, steps.greatest));

    // TensorFlow counts classes in 32 bits too.
    tg_node *class = tg_build_cast(graph, tg_build_iota(graph, 2, CLASS_AXIS, classes), TG_I32);
    tg_node *is_label = tg_build_binary(graph, TG_EQ, class, tg_build_cast(graph, labels, TG_I32));
    return give_loss_and_gradient(op, tg_build_drop_axis(graph, loss, CLASS_AXIS), &steps,
                                  tg_build_cast(graph, is_label, logits->dtype));
}

static const tg_import_row rows[] = {
    {"L2Loss", 1, TG_FLOATS | TG_WIDENED, 0, import_l2_loss, NULL},
    {"SoftmaxCrossEntropyWithLogits", 2, TG_FLOATS | TG_WIDENED, 0, import_cross_entropy, NULL},
    {"SparseSoftmaxCrossEntropyWithLogits", 2, TG_FLOATS | TG_WIDENED, 0,
     import_sparse_cross_entropy, NULL},
};

const tg_import_table tg_loss_ops = {"Losses", rows, TG_COUNT_OF(rows)};
