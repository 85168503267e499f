// The last rewrite before fusion. Afterwards there is no softmax, the second operand of every dot
// is a pack or is dense, and outputs and the pieces of concatenations are copies.
#include "graph/build.h"
#include "graph/passes.h"
#include "graph/rewrite.h"
#include "kernels/kernels.h"

enum {
    MAX_PARTS = 32,
    MIN_SPLIT_TERMS = 512,        // For each result.
    MIN_SPLIT_ELEMENTS = 1 << 17, // In all.
    FEW_RESULTS = 256,
};

typedef struct lowering {
    const tg_target *target;
    const tg_schedule *schedule;
    int copy_count;
} lowering;

// Each copy has a number of its own, since each is bound for a different place.
static tg_node *copy(tg_graph *graph, lowering *pass, tg_node *x) {
    return tg_graph_intern(graph, &(tg_node){.kind = TG_NODE_COPY,
                                             .dtype = x->dtype,
                                             .shape = x->shape,
                                             .operand_count = 1,
                                             .operands = &x,
                                             .attributes.number = pass->copy_count++,
                                             .origin = x->origin});
}

// Threads share out a reduction's results. Where those are few and long, it is done in parts first.
// The parts depend on the shape alone, so that the result is the same on any number of threads.
static tg_node *lower_reduce(tg_graph *graph, const tg_node *reduce) {
    tg_node *x = reduce->operands[0];
    uint32_t axis_set = reduce->attributes.axis_set;
    int64_t results = tg_size_estimate(tg_graph_elements(graph, reduce, 0, reduce->shape.rank));
    int64_t elements = tg_size_estimate(tg_graph_elements(graph, x, 0, x->shape.rank));
    int64_t few = tg_graph_reduces_rows(reduce) ? 1 : FEW_RESULTS;
    int axis = 0;
    while (axis < x->shape.rank &&
           (!tg_axis_is_in(axis_set, axis) || tg_size_is(x->shape.at[axis], 1))) {
        axis++;
    }
    int64_t extent = 0;
    if (results > few || elements < MIN_SPLIT_ELEMENTS || elements < results * MIN_SPLIT_TERMS ||
        axis == x->shape.rank || x->shape.rank == TG_MAX_RANK ||
        !tg_size_is_constant(x->shape.at[axis], &extent)) {
        return tg_graph_intern(graph, reduce);
    }
    int64_t parts = MAX_PARTS;
    while (extent % parts != 0 || extent == parts) {
        parts--;
    }

    // The parts are a new first axis.
    tg_extents shape = {x->shape.rank + 1, {tg_size_constant(graph->sizes, parts)}};
    tg_size length = tg_size_constant(graph->sizes, extent / parts);
    tg_view view = {.axes = {(int8_t)axis}, .steps = {length}};
    for (int i = 0; i < x->shape.rank; i++) {
        shape.at[i + 1] = i == axis ? length : x->shape.at[i];
        view.axes[i + 1] = (int8_t)i;
        view.steps[i + 1] = tg_size_constant(graph->sizes, 1);
        view.starts[i] = tg_size_constant(graph->sizes, 0);
    }
    tg_math math = reduce->attributes.math;
    return tg_build_reduce(
        graph, math,
        tg_build_reduce(graph, math, tg_build_view(graph, x, &shape, &view), axis_set << 1, false),
        1, false);
}

static tg_node *lower_softmax(tg_graph *graph, tg_node *x) {
    uint32_t last = 1U << (x->shape.rank - 1);
    tg_node *powers = tg_build_unary(
        graph, TG_EXP,
        tg_build_binary(graph, TG_SUB, x, tg_build_reduce(graph, TG_MAX, x, last, true)));
    tg_node *total = tg_build_reduce(graph, TG_ADD, powers, last, true);
    return tg_build_binary(
        graph, TG_MUL, powers,
        tg_build_binary(graph, TG_DIV, tg_build_number(graph, x->dtype, 1), total));
}

// With one column, a panel would be nearly all padding: it is a sum of products along each row.
static tg_node *lower_matrix_vector(tg_graph *graph, const tg_node *dot) {
    tg_node *a = dot->operands[0];
    int batch_rank = dot->attributes.batch_rank;
    int first_depth = a->shape.rank - dot->attributes.depth_rank;
    int order[TG_MAX_RANK];
    for (int i = 0; i < a->shape.rank; i++) {
        order[i] = i < batch_rank ? i : i < first_depth ? TG_NO_AXIS : batch_rank + i - first_depth;
    }
    tg_node *products = tg_build_binary(
        graph, TG_MUL, a, tg_build_rearrange(graph, dot->operands[1], a->shape.rank, order));
    tg_node *sums = tg_build_reduce(graph, TG_ADD, products,
                                    (1U << a->shape.rank) - (1U << first_depth), false);
    for (int i = 0; i < dot->shape.rank; i++) {
        order[i] = i < first_depth ? i : TG_NO_AXIS;
    }
    return tg_build_rearrange(graph, sums, dot->shape.rank, order);
}

static tg_node *lower_dot(tg_graph *graph, const lowering *pass, const tg_node *original,
                          tg_node *dot) {
    tg_node *b = dot->operands[1];
    int batch_rank = dot->attributes.batch_rank;
    int depth_rank = dot->attributes.depth_rank;
    int column_rank = tg_graph_column_rank(dot);
    tg_size rows =
        tg_graph_elements(graph, dot, batch_rank, dot->shape.rank - batch_rank - column_rank);
    tg_size columns = tg_graph_elements(graph, b, batch_rank + depth_rank, column_rank);
    if (tg_size_is(columns, 1)) {
        return lower_matrix_vector(graph, dot);
    }

    bool is_dense =
        b->kind == TG_NODE_INPUT && !pass->schedule->is_fixed[original->operands[1]->id];
    if (is_dense && tg_kernels_prefer_unpacked(pass->target, dot->dtype, rows, columns)) {
        return tg_graph_intern(graph, dot);
    }

    int width = tg_kernels_panel_width(pass->target, dot->dtype, columns);
    tg_size panel = tg_size_constant(graph->sizes, width);
    tg_node pack = {
        .kind = TG_NODE_PACK,
        .dtype = b->dtype,
        .shape = {4,
                  {tg_graph_elements(graph, b, 0, batch_rank), tg_size_ceil_div(columns, panel),
                   tg_graph_elements(graph, b, batch_rank, depth_rank), panel}},
        .operand_count = 1,
        .operands = &b,
        .attributes = {.number = width, .batch_rank = batch_rank, .depth_rank = depth_rank},
    };
    dot->operands[1] = tg_graph_intern(graph, &pack);
    return tg_graph_intern(graph, dot);
}

static tg_node *lower(tg_graph *graph, const tg_node *original, tg_node *rebuilt, void *context) {
    lowering *pass = context;
    switch (rebuilt->kind) {
    case TG_NODE_SOFTMAX:
        return lower_softmax(graph, rebuilt->operands[0]);
    case TG_NODE_REDUCE:
        return lower_reduce(graph, rebuilt);
    case TG_NODE_DOT:
        return lower_dot(graph, pass, original, rebuilt);
    case TG_NODE_VIEW:
        return tg_build_view(graph, rebuilt->operands[0], &rebuilt->shape,
                             rebuilt->attributes.view);
    case TG_NODE_RESHAPE:
    case TG_NODE_CONCAT:
        for (int i = 0; i < rebuilt->operand_count; i++) {
            rebuilt->operands[i] = copy(graph, pass, rebuilt->operands[i]);
        }
        break;
    default:
        break;
    }
    return tg_graph_intern(graph, rebuilt);
}

void tg_pass_lower(tg_graph *graph, const tg_target *target) {
    tg_schedule schedule = tg_graph_schedule(graph);
    lowering pass = {.target = target, .schedule = &schedule};
    tg_graph_rewrite(graph, &schedule, lower, &pass);
    TG_FOR_EACH (output, &graph->outputs) {
        *output = copy(graph, &pass, *output);
    }
}
