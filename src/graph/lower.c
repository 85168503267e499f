// The last rewrite before fusion. Afterwards there is no softmax, the second operand of every dot
// is a pack, is dense or is staged, and outputs and the pieces of concatenations are copies.
#include "graph/build.h"
#include "graph/passes.h"
#include "graph/precision.h"
#include "graph/reduction.h"
#include "graph/rewrite.h"
#include "kernels/kernels.h"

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

static tg_node *pack(tg_graph *graph, const tg_target *target, tg_node *b, int batch_rank,
                     int depth_rank) {
    int first_column = batch_rank + depth_rank;
    tg_size columns = tg_graph_elements(graph, b, first_column, b->shape.rank - first_column);
    int width = tg_kernels_panel_width(target, b->dtype, columns);
    tg_size panel = tg_size_constant(graph->sizes, width);
    tg_node node = {
        .kind = TG_NODE_PACK,
        .dtype = b->dtype,
        .shape = {4,
                  {tg_graph_elements(graph, b, 0, batch_rank), tg_size_ceil_div(columns, panel),
                   tg_graph_elements(graph, b, batch_rank, depth_rank), panel}},
        .operand_count = 1,
        .operands = &b,
        .attributes = {.number = width, .batch_rank = batch_rank, .depth_rank = depth_rank},
    };
    return tg_graph_intern(graph, &node);
}

// Whether a's memory runs along the rows of the dot.
static bool is_transposed(const tg_node *dot) {
    const tg_node *a = dot->operands[0];
    int axis = a->shape.rank - dot->attributes.depth_rank - 1;
    return a->kind == TG_NODE_VIEW && axis >= dot->attributes.batch_rank &&
           a->attributes.view->axes[axis] == a->operands[0]->shape.rank - 1;
}

static tg_node *repeat(tg_graph *graph, tg_node *x, tg_size count) {
    x = tg_build_insert_axis(graph, x, 0);
    tg_extents shape = x->shape;
    shape.at[0] = count;
    return tg_build_broadcast(graph, x, &shape);
}

static tg_node *stage_dot(tg_graph *graph, const tg_node *dot, tg_size parts) {
    tg_node staged = *dot;
    staged.kind = TG_NODE_STAGED;
    staged.operands = (tg_node *[]){repeat(graph, dot->operands[0], parts),
                                    repeat(graph, dot->operands[1], parts)};
    staged.attributes.batch_rank++;
    staged.attributes.number = 1;
    staged.shape = (tg_extents){1, {parts}};
    for (int i = 0; i < dot->shape.rank; i++) {
        staged.shape.at[staged.shape.rank++] = dot->shape.at[i];
    }
    return tg_build_reduce(graph, TG_ADD, tg_graph_intern(graph, &staged), 1, false);
}

static bool has_room_for_parts(const tg_node *dot) {
    return dot->shape.rank < TG_MAX_RANK && dot->operands[0]->shape.rank < TG_MAX_RANK &&
           dot->operands[1]->shape.rank < TG_MAX_RANK;
}

static tg_product_sizes measure(const tg_graph *graph, const tg_node *dot) {
    const tg_node *b = dot->operands[1];
    int batch_rank = dot->attributes.batch_rank;
    int depth_rank = dot->attributes.depth_rank;
    int column_rank = tg_graph_column_rank(dot);
    return (tg_product_sizes){
        .dtype = dot->operands[0]->dtype == b->dtype ? b->dtype : dot->dtype,
        .batches = tg_graph_elements(graph, b, 0, batch_rank),
        .rows =
            tg_graph_elements(graph, dot, batch_rank, dot->shape.rank - batch_rank - column_rank),
        .columns = tg_graph_elements(graph, b, batch_rank + depth_rank, column_rank),
        .depth = tg_graph_elements(graph, b, batch_rank, depth_rank),
    };
}

// A group converts halves on their way to local memory, or multiplies them as they are.
static void take_halves(tg_graph *graph, tg_node *dot) {
    for (int i = 0; i < 2; i++) {
        dot->operands[i] = tg_build_unwiden(graph, dot->operands[i]);
    }
}

static tg_node *lower_dot_for_groups(tg_graph *graph, const tg_target *target, tg_node *dot) {
    take_halves(graph, dot);
    if (!has_room_for_parts(dot)) {
        dot->kind = TG_NODE_STAGED;
        return tg_graph_intern(graph, dot);
    }
    tg_product_sizes sizes = measure(graph, dot);
    return stage_dot(graph, dot, tg_kernels_group_parts(target, &sizes));
}

static tg_node *lower_dot(tg_graph *graph, const lowering *pass, const tg_node *original,
                          tg_node *dot) {
    tg_node *b = dot->operands[1];
    int column_rank = tg_graph_column_rank(dot);
    // The dot may know an extent that b holds as an unknown.
    if (tg_size_is(tg_graph_elements(graph, dot, dot->shape.rank - column_rank, column_rank), 1)) {
        return tg_reduction_from_dot(graph, pass->target, dot);
    }
    if (tg_target_has_groups(pass->target)) {
        return lower_dot_for_groups(graph, pass->target, dot);
    }

    tg_product_sizes sizes = measure(graph, dot);
    bool is_kept = pass->schedule->is_fixed[original->operands[1]->id];
    if (!is_kept && b->kind == TG_NODE_INPUT && !tg_graph_input_strides(graph, b) &&
        tg_kernels_prefer_unpacked(pass->target, dot->dtype, sizes.rows, sizes.columns)) {
        return tg_graph_intern(graph, dot);
    }
    if (!is_kept && has_room_for_parts(dot) &&
        tg_kernels_prefer_staged(sizes.rows, is_transposed(dot))) {
        return stage_dot(
            graph, dot,
            tg_kernels_staged_parts(sizes.batches, sizes.rows, sizes.columns, sizes.depth));
    }
    dot->operands[1] =
        pack(graph, pass->target, b, dot->attributes.batch_rank, dot->attributes.depth_rank);
    return tg_graph_intern(graph, dot);
}

static tg_node *lower(tg_graph *graph, const tg_node *original, tg_node *rebuilt, void *context) {
    lowering *pass = context;
    switch (rebuilt->kind) {
    case TG_NODE_SOFTMAX:
        return lower_softmax(graph, rebuilt->operands[0]);
    case TG_NODE_REDUCE:
        return tg_reduction_lower(graph, pass->target, rebuilt);
    case TG_NODE_DOT:
        return lower_dot(graph, pass, original, rebuilt);
    case TG_NODE_SCORES:
        if (tg_target_has_groups(pass->target)) {
            take_halves(graph, rebuilt);
        }
        break;
    case TG_NODE_ATTENTION:
        if (tg_target_has_groups(pass->target) && rebuilt->attributes.number) {
            rebuilt->operands[1] = tg_build_unwiden(graph, rebuilt->operands[1]);
        }
        break;
    case TG_NODE_WINOGRAD:
        rebuilt->operands[1] = pack(graph, pass->target, rebuilt->operands[1], 1, 1);
        break;
    case TG_NODE_RESHAPE:
    case TG_NODE_CONCAT:
        for (int i = 0; i < rebuilt->operand_count; i++) {
            rebuilt->operands[i] = copy(graph, pass, rebuilt->operands[i]);
        }
        break;
    default:
        break;
    }
    return tg_graph_rebuild(graph, rebuilt);
}

void tg_pass_lower(tg_graph *graph, const tg_target *target) {
    tg_schedule schedule = tg_graph_schedule(graph);
    lowering pass = {.target = target, .schedule = &schedule};
    tg_graph_rewrite(graph, &schedule, lower, &pass);
    TG_FOR_EACH (output, &graph->outputs) {
        *output = copy(graph, &pass, *output);
    }
}
