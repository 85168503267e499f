// Seeded random graphs of every kind of op, against the reference. They find what only a meeting of
// ops shows: a value with several users, fused here and stored there.
//
// Every op is continuous and keeps values near 1, so that rounding cannot grow past the tolerance.
#include "base/integer.h"
#include "graph/window.h"
#include "support/trial.h"

enum {
    MOST_ELEMENTS = 6000, // When the unknown extents are 1.
    MOST_AXES = 5
};

typedef struct grower {
    trial *trial;
    tg_graph *graph;
    tg_nodes values;
    tg_text log;
    // An extent that the graph learns only part of the way, so that nodes differ in what they hold.
    tg_size hidden;
    int64_t hidden_value;
} grower;

static int below(int count) {
    return (int)test_random_between(0, count - 1);
}

static int64_t random_extent(void) {
    static const int64_t extents[] = {1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 35};
    return PICK_FROM(extents);
}

static int64_t known_extent(const tg_node *x, int axis) {
    int64_t extent = 0;
    return tg_size_is_constant(x->shape.at[axis], &extent) ? extent : TG_DYNAMIC;
}

// Recent values are likelier, so that graphs grow deep.
static tg_node *random_value(const grower *g) {
    int count = g->values.count;
    return g->values.items[count - 1 - below(below(3) ? (int)tg_min(count, 2) : count)];
}

static tg_node *random_leaf(const grower *g, tg_shape shape) {
    int kind = below(5);
    return (kind == 0 ? trial_constant : kind == 1 ? trial_input : trial_weight)(g->trial, shape);
}

// An earlier value that differs from x on no axis but `free_axis`, or else x.
static tg_node *random_peer(const grower *g, tg_node *x, int free_axis) {
    for (int attempt = 0; attempt < 20; attempt++) {
        tg_node *y = g->values.items[below(g->values.count)];
        bool fits = y != x && y->shape.rank == x->shape.rank;
        for (int axis = 0; fits && axis < x->shape.rank; axis++) {
            fits = axis == free_axis || y->shape.at[axis] == x->shape.at[axis] ||
                   (free_axis == TG_NO_AXIS && known_extent(y, axis) == 1);
        }
        if (fits) {
            return y;
        }
    }
    return x;
}

static tg_shape estimated_shape(const tg_node *x) {
    tg_shape shape = {.rank = x->shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.extents[axis] = tg_size_estimate(x->shape.at[axis]);
    }
    return shape;
}

// The reference is slow, so sizes stay small, and grow no faster than the unknown's square.
static bool is_modest(const tg_node *x) {
    tg_shape shape = estimated_shape(x);
    int unknowns = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        unknowns += known_extent(x, axis) == TG_DYNAMIC;
    }
    return shape.rank <= MOST_AXES && unknowns <= 2 && tg_shape_elements(&shape) <= MOST_ELEMENTS;
}

static void add_value(grower *g, tg_node *y, const char *op, const tg_node *x, int axis) {
    if (!y || !is_modest(y)) {
        return;
    }
    TG_PUSH(g->graph->arena, &g->values, y);
    tg_text_format(g->graph->arena, &g->log, "%d=%s(%d,%d)%s ", y->id, op, x->id, axis,
                   trial_shape_text(g->graph->arena, estimated_shape(y)));
}

// Each op gives a new value, or NULL if it does not apply to x, whose rank is at least 1.

static tg_node *unary(grower *g, tg_node *x, int axis) {
    (void)axis;
    static const tg_math maths[] = {TG_NEG, TG_ABS, TG_TANH, TG_LOGISTIC, TG_ERF};
    return below(4) ? tg_build_unary(g->graph, PICK_FROM(maths), x)
                    : tg_build_with_number(g->graph, TG_MAX, x, 0);
}

static tg_node *combine(grower *g, tg_node *x, tg_node *y) {
    static const tg_math maths[] = {TG_ADD, TG_SUB, TG_MUL, TG_MUL, TG_MAX};
    bool swaps = below(2);
    return tg_build_binary(g->graph, PICK_FROM(maths), swaps ? y : x, swaps ? x : y);
}

static tg_node *with_peer(grower *g, tg_node *x, int axis) {
    (void)axis;
    return combine(g, x, random_peer(g, x, TG_NO_AXIS));
}

// A leaf that broadcasts to x.
static tg_node *leaf_like(grower *g, const tg_node *x, int axis) {
    tg_shape shape = {.rank = x->shape.rank};
    for (int i = 0; i < shape.rank; i++) {
        int64_t extent = known_extent(x, i);
        shape.extents[i] = extent != TG_DYNAMIC && (i == axis || !below(3)) ? extent : 1;
    }
    return random_leaf(g, shape);
}

static tg_node *with_leaf(grower *g, tg_node *x, int axis) {
    return combine(g, x, leaf_like(g, x, axis));
}

// Conditions are exact: they come from positions or from leaves.
static tg_node *mask(grower *g, tg_node *x, int axis) {
    int rank = x->shape.rank;
    int other = below(rank);
    tg_node *condition =
        below(2) ? tg_build_with_number(g->graph, TG_LT, leaf_like(g, x, axis), 0.5)
                 : tg_build_binary(g->graph, TG_LE,
                                   tg_build_iota(g->graph, rank, axis, x->shape.at[axis]),
                                   tg_build_iota(g->graph, rank, other, x->shape.at[other]));
    tg_node *otherwise =
        below(2) ? random_peer(g, x, TG_NO_AXIS) : tg_build_number(g->graph, TG_F32, -1);
    return tg_build_select(g->graph, condition, x, otherwise);
}

// Longer than one kernel takes.
static tg_node *long_chain(grower *g, tg_node *x, int axis) {
    tg_node *y = x;
    for (int i = below(4) ? 3 : 40; i > 0; i--) {
        y = tg_build_binary(g->graph, TG_ADD, y, below(4) ? x : leaf_like(g, x, axis));
        y = tg_build_unary(g->graph, TG_ABS, tg_build_with_number(g->graph, TG_MUL, y, 0.5));
    }
    return y;
}

static tg_node *in_double(grower *g, tg_node *x, int axis) {
    tg_node *wide = tg_build_cast(g->graph, x, TG_F64);
    tg_node *top = tg_build_reduce(g->graph, TG_MAX, wide, 1U << axis, true);
    return tg_build_cast(g->graph, tg_build_binary(g->graph, TG_SUB, wide, top), TG_F32);
}

static tg_node *transpose(grower *g, tg_node *x, int axis) {
    return tg_build_move_axis(g->graph, x, axis, below(x->shape.rank));
}

static tg_node *slice(grower *g, tg_node *x, int axis) {
    int extent = (int)known_extent(x, axis);
    if (extent < 2 || !below(5)) {
        return tg_build_reverse(g->graph, x, axis);
    }
    int start = below(extent / 2 + 1);
    int step = below(3) ? 1 : 2;
    int count = 1 + below((extent - 1 - start) / step + 1);
    return tg_build_slice(g->graph, x, axis, trial_size(g->trial, start),
                          trial_size(g->trial, count), step);
}

static tg_node *reshape(grower *g, tg_node *x, int axis) {
    if (axis + 1 < x->shape.rank && below(2)) {
        return tg_build_merge_axes(g->graph, x, axis);
    }
    int64_t extent = known_extent(x, axis);
    int64_t factor = extent == TG_DYNAMIC ? 1 : extent % 3 == 0 ? 3 : extent % 2 == 0 ? 2 : 1;
    tg_extents shape = {.rank = x->shape.rank + 1};
    for (int i = 0; i < shape.rank; i++) {
        shape.at[i] = x->shape.at[i - (i > axis)];
    }
    shape.at[axis + 1] = trial_size(g->trial, factor);
    shape.at[axis] = tg_size_div(shape.at[axis], shape.at[axis + 1]);
    return tg_build_reshape(g->graph, x, &shape);
}

static tg_node *repeat(grower *g, tg_node *x, int axis) {
    x = tg_build_insert_axis(g->graph, x, axis);
    tg_extents shape = x->shape;
    shape.at[axis] = trial_size(g->trial, 2 + below(2));
    return tg_build_broadcast(g->graph, x, &shape);
}

static tg_node *concat(grower *g, tg_node *x, int axis) {
    tg_node *pieces[] = {random_peer(g, x, axis), x, random_peer(g, x, axis)};
    int first = below(2);
    return tg_build_concat(g->graph, pieces + first, first ? 2 : 2 + below(2), axis);
}

static tg_node *pad(grower *g, tg_node *x, int axis) {
    tg_size before = trial_size(g->trial, below(3));
    tg_size after = trial_size(g->trial, below(3));
    return tg_build_pad(g->graph, x, axis, before, after,
                        tg_build_number(g->graph, TG_F32, below(2)));
}

static tg_node *gather(grower *g, tg_node *x, int axis) {
    double last = (double)tg_max(known_extent(x, axis), 3);
    trial_input_spec spec = {TG_I32, TG_SHAPE(random_extent()), below(2), -1, last, false};
    int batch_rank = axis > 0 && known_extent(x, 0) != TG_DYNAMIC && below(2);
    if (batch_rank || !below(3)) {
        spec.shape = TG_SHAPE(batch_rank ? known_extent(x, 0) : 2, random_extent());
    }
    tg_node *indices = trial_add(g->trial, spec);
    if (known_extent(x, axis) < 1 || below(2)) {
        return tg_build_gather_clamped(g->graph, x, indices, axis, batch_rank);
    }
    indices = tg_build_with_number(g->graph, TG_MIN, tg_build_unary(g->graph, TG_ABS, indices),
                                   (double)known_extent(x, axis) - 1);
    return tg_build_gather(g->graph, x, indices, axis, batch_rank);
}

static tg_node *reduce(grower *g, tg_node *x, int axis) {
    uint32_t axis_set = 1U << axis | (below(3) ? 0 : 1U << below(x->shape.rank));
    bool may_be_empty = false;
    for (int i = 0; i < x->shape.rank; i++) {
        may_be_empty |= axis_set >> i & 1 && known_extent(x, i) == TG_DYNAMIC;
    }
    bool keeps_axes = below(2);
    tg_node *y = NULL;
    if (may_be_empty) {
        y = tg_build_reduce(g->graph, TG_ADD, x, axis_set, keeps_axes);
        y = tg_build_with_number(g->graph, TG_MUL, y, 0.01);
    } else {
        y = below(2) ? tg_build_mean(g->graph, x, axis_set, keeps_axes)
                     : tg_build_reduce(g->graph, TG_MAX, x, axis_set, keeps_axes);
    }
    return keeps_axes && below(2) ? combine(g, x, y) : y;
}

static tg_node *softmax(grower *g, tg_node *x, int axis) {
    (void)axis;
    return tg_build_softmax(g->graph, x);
}

static tg_node *dense(grower *g, tg_node *x, int axis) {
    (void)axis;
    int64_t depth = known_extent(x, x->shape.rank - 1);
    if (depth == TG_DYNAMIC || depth > 100) {
        return NULL;
    }
    tg_node *weight = random_leaf(g, TG_SHAPE(depth, random_extent()));
    weight = tg_build_with_number(g->graph, TG_MUL, weight, 2.0 / (double)(depth + 2));
    return tg_build_einsum(g->graph, "...i,ij->...j", x, weight);
}

static tg_node *attend(grower *g, tg_node *x, int axis) {
    (void)axis;
    if (x->shape.rank < 2 || tg_size_estimate(x->shape.at[x->shape.rank - 2]) > 40) {
        return NULL;
    }
    tg_node *keys = random_peer(g, x, x->shape.rank - 2);
    tg_node *scores = tg_build_matmul(g->graph, x, keys, false, true);
    scores = tg_build_with_number(g->graph, TG_MUL, scores, 0.03);
    if (!below(3)) {
        return scores;
    }
    tg_node *values = random_peer(g, keys, x->shape.rank - 1);
    return tg_build_matmul(g->graph, tg_build_softmax(g->graph, scores), values, false, false);
}

static tg_node *attend_with_extras(grower *g, tg_node *x, int axis) {
    int rank = x->shape.rank;
    if (rank < 2 || tg_size_estimate(x->shape.at[rank - 2]) > 200) {
        return NULL;
    }
    tg_node *keys = random_peer(g, x, rank - 2);
    tg_node *logits =
        below(2) ? tg_build_matmul(g->graph, x, keys, false, true)
                 : tg_build_move_axis(g->graph, tg_build_matmul(g->graph, keys, x, false, true),
                                      rank - 2, rank - 1);
    logits = tg_build_with_number(g->graph, TG_MUL, logits, 0.03);
    for (int i = below(3); i > 0; i--) {
        logits = below(2) ? with_leaf(g, logits, rank - 1) : mask(g, logits, axis);
    }
    tg_node *weights = tg_build_softmax(g->graph, logits);
    weights = below(2) ? weights
                       : tg_build_binary(g->graph, TG_MUL, weights, leaf_like(g, weights, axis));
    tg_node *values = random_peer(g, keys, rank - 1);
    return below(2) ? tg_build_matmul(g->graph, weights, values, false, false)
                    : tg_build_matmul(g->graph, values, weights, true, true);
}

// Each axis of x is kept, summed or shared with a second operand, in a shuffled order.
static tg_node *contract(grower *g, tg_node *x, int axis) {
    (void)axis;
    char labels[3][TG_MAX_RANK] = {{0}};
    int kept = 0;
    tg_shape shape = {0};
    double depth = 2;
    for (int i = 0; i <= x->shape.rank; i++) {
        bool is_new = i == x->shape.rank;
        int64_t extent = is_new ? random_extent() : known_extent(x, i);
        bool is_shared = is_new || (extent != TG_DYNAMIC && below(2));
        bool is_summed = is_shared && !is_new && below(3);
        char label = (char)('a' + i);
        labels[0][i] = (char)(is_new ? 0 : label);
        if (is_shared) {
            int place = below(++shape.rank);
            labels[1][shape.rank - 1] = labels[1][place];
            shape.extents[shape.rank - 1] = shape.extents[place];
            labels[1][place] = label;
            shape.extents[place] = extent;
        }
        if (!is_summed) {
            int place = below(2) ? kept : below(kept + 1);
            labels[2][kept++] = labels[2][place];
            labels[2][place] = label;
        }
        depth *= is_summed ? (double)extent : 1;
    }
    tg_node *other = tg_build_with_number(g->graph, TG_MUL, random_leaf(g, shape), 2 / depth);
    bool swaps = below(3) == 0;
    const char *equation =
        tg_arena_format(g->graph->arena, "%s,%s->%s", labels[swaps], labels[!swaps], labels[2]);
    return tg_build_einsum(g->graph, equation, swaps ? other : x, swaps ? x : other);
}

static tg_node *slide(grower *g, tg_node *x, int axis) {
    (void)axis;
    tg_window window = {.rank = x->shape.rank - 2};
    int64_t channels = known_extent(x, x->shape.rank - 1);
    if (window.rank < 1 || window.rank > 2 || channels == TG_DYNAMIC || channels > 40) {
        return NULL;
    }
    tg_shape filter = {.rank = x->shape.rank};
    for (int i = 0; i < window.rank; i++) {
        filter.extents[i] = below(3) ? 3 : 1;
        window.axes[i] = (tg_window_axis){.taps = trial_size(g->trial, filter.extents[i]),
                                          .stride = below(3) ? 1 : 2,
                                          .dilation = 1};
        tg_build_center_windows(g->graph, &window.axes[i], x->shape.at[i + 1]);
    }
    int kind = below(5);
    if (kind < 2) {
        return (kind ? tg_build_max_pool : tg_build_average_pool)(g->graph, x, &window);
    }
    filter.extents[window.rank] = channels;
    filter.extents[window.rank + 1] = kind == 2 ? 1 : random_extent();
    tg_node *y = (kind == 2 ? tg_build_depthwise_convolution
                            : tg_build_convolution)(g->graph, x, random_leaf(g, filter), &window);
    return tg_build_with_number(g->graph, TG_MUL, y, 0.125);
}

// The ops of a backward pass. Some leave more values than the one that they give.

// A mean that is 0 if it has no terms.
static tg_node *average(grower *g, tg_node *sum, const tg_node *x, uint32_t axis_set) {
    tg_size terms = trial_size(g->trial, 1);
    for (int i = 0; i < x->shape.rank; i++) {
        terms = tg_axis_is_in(axis_set, i) ? tg_size_mul(terms, x->shape.at[i]) : terms;
    }
    return tg_build_binary(g->graph, TG_DIV, sum,
                           tg_build_size(g->graph, TG_F32, tg_size_plus(terms, 1)));
}

static tg_node *mean_of(grower *g, tg_node *x, uint32_t axis_set) {
    return average(g, tg_build_reduce(g->graph, TG_ADD, x, axis_set, true), x, axis_set);
}

static tg_node *column_sums(grower *g, tg_node *x, int axis) {
    uint32_t axis_set = tg_axis_range(0, below(3) ? x->shape.rank - 1 : axis) | 1;
    for (int i = below(4); i > 0; i--) {
        add_value(g, mean_of(g, with_peer(g, x, axis), axis_set), "column_sum", x, axis);
    }
    return mean_of(g, x, axis_set);
}

static tg_node *normalise(grower *g, tg_node *x, int axis) {
    uint32_t row = tg_axis_range(axis, x->shape.rank - axis);
    tg_node *mean = mean_of(g, x, row);
    tg_node *centered = tg_build_binary(g->graph, TG_SUB, x, mean);
    tg_node *variance = mean_of(g, tg_build_binary(g->graph, TG_MUL, centered, centered), row);
    tg_node *scale =
        tg_build_unary(g->graph, TG_RSQRT, tg_build_with_number(g->graph, TG_ADD, variance, 1));
    add_value(g, below(2) ? mean : centered, "moment", x, axis);
    add_value(g, scale, "scale", x, axis);
    return tg_build_binary(g->graph, TG_MUL, centered, scale);
}

static tg_node *weight_gradient(grower *g, tg_node *x, int axis) {
    int last = x->shape.rank - 1;
    if (last == 0) {
        return NULL;
    }
    tg_dtype dtype = below(5) ? TG_F32 : TG_F64;
    tg_node *peer = tg_build_cast(g->graph, random_peer(g, x, last), dtype);
    tg_node *each = tg_build_matmul(g->graph, tg_build_cast(g->graph, x, dtype), peer, true, false);
    uint32_t batches = tg_axis_range(0, last - 1) & ~(below(2) ? 0 : 1U << axis);
    each = batches ? tg_build_reduce(g->graph, TG_ADD, each, batches, false) : each;
    return average(g, tg_build_cast(g->graph, each, TG_F32), x, batches | 1U << (last - 1));
}

static tg_node *convolution_gradients(grower *g, tg_node *x, int axis) {
    int64_t channels = known_extent(x, x->shape.rank - 1);
    if (x->shape.rank != 4 || channels == TG_DYNAMIC || channels > 40) {
        return NULL;
    }
    tg_window window = {.rank = 2};
    for (int i = 0; i < window.rank; i++) {
        window.axes[i] = (tg_window_axis){
            .taps = trial_size(g->trial, 3), .stride = below(8) ? 1 : 2, .dilation = 1};
        tg_build_center_windows(g->graph, &window.axes[i], x->shape.at[i + 1]);
    }
    tg_node *filter = random_leaf(g, TG_SHAPE(3, 3, channels, below(4) ? 16 : random_extent()));
    filter = tg_build_with_number(g->graph, TG_MUL, filter, 0.125);
    tg_node *y = tg_build_convolution(g->graph, x, filter, &window);
    add_value(g, y, "convolution", x, axis);
    tg_node *dy = random_peer(g, y, TG_NO_AXIS);
    dy = tg_build_broadcast(g->graph, dy, &y->shape);
    tg_node *sums = tg_build_filter_gradient(g->graph, x, dy, &window, x->shape.at[3]);
    add_value(g, average(g, sums, y, tg_axis_range(0, 3)), "filter_gradient", x, axis);
    return tg_build_transposed_convolution(g->graph, dy, filter, &window, &x->shape);
}

static tg_node *running_sum(grower *g, tg_node *x, int axis) {
    return average(g, tg_build_scan(g->graph, TG_ADD, x, axis), x, 1U << axis);
}

#define OP(name) {#name, name}

typedef struct op {
    const char *name;
    tg_node *(*apply)(grower *g, tg_node *x, int axis);
} op;

static const op ops[] = {OP(unary),     OP(unary),     OP(with_peer), OP(with_peer),
                         OP(with_leaf), OP(transpose), OP(slice),     OP(reshape),
                         OP(reshape),   OP(repeat),    OP(concat),    OP(concat),
                         OP(pad),       OP(gather),    OP(reduce),    OP(reduce),
                         OP(softmax),   OP(dense),     OP(dense),     OP(attend),
                         OP(slide),     OP(slide),     OP(mask),      OP(long_chain),
                         OP(in_double), OP(contract),  OP(contract),  OP(attend_with_extras)};

static const op training_ops[] = {OP(with_peer),
                                  OP(with_peer),
                                  OP(with_peer),
                                  OP(with_leaf),
                                  OP(column_sums),
                                  OP(column_sums),
                                  OP(normalise),
                                  OP(weight_gradient),
                                  OP(convolution_gradients),
                                  OP(convolution_gradients),
                                  OP(running_sum)};

static grower begin_graph(trial *t, tg_shape shape) {
    grower g = {.trial = t, .graph = t->graph};
    t->ties_unknowns = below(2);
    t->graph->options.disabled_patterns = below(4) ? 0 : (uint32_t)test_random();
    int axis = below(shape.rank);
    if (shape.extents[axis] > 0 && shape.extents[axis] < 20 && !below(3)) {
        g.hidden_value = shape.extents[axis];
        shape.extents[axis] = UNKNOWN_C;
    }
    tg_node *x = below(8) ? trial_input(t, shape) : trial_weight(t, shape);
    g.hidden = g.hidden_value ? x->shape.at[axis] : NULL;
    TG_PUSH(g.graph->arena, &g.values, x);
    tg_text_format(g.graph->arena, &g.log, "%d=input%s ", x->id,
                   trial_shape_text(g.graph->arena, shape));
    if (!below(3)) {
        // Unless they are tied, its unknown may be broadcast against the first input's.
        tg_node *twin = trial_input(t, shape);
        add_value(&g, tg_build_binary(g.graph, TG_SUB, x, twin), "minus_input", x, 0);
    }
    return g;
}

static void grow(grower *g, op chosen) {
    if (g->hidden && !below(4)) {
        tg_build_require_equal(g->graph, g->hidden, trial_size(g->trial, g->hidden_value),
                               "{} is not {}");
        tg_text_format(g->graph->arena, &g->log, "learn ");
        g->hidden = NULL;
    }
    tg_node *x = random_value(g);
    int axis = x->shape.rank && below(2) ? below(x->shape.rank) : x->shape.rank - 1;
    add_value(g, x->shape.rank ? chosen.apply(g, x, axis) : repeat(g, x, 0), chosen.name, x, axis);
}

// The last value is an output, and so is about one in `period` of the others, in any order.
static void finish_graph(grower *g, int period, const trial_unknowns *unknowns, int count) {
    int last = g->values.count - 1;
    for (int i = 0, first = below(last); i < last; i++) {
        int place = 1 + (first + i) % last;
        if (place == last || !below(period)) {
            tg_build_output(g->graph, g->values.items[place]);
            tg_text_format(g->graph->arena, &g->log, "out %d ", g->values.items[place]->id);
        }
    }
    trial_describe(g->trial, tg_text_string(&g->log));
    for (int i = 0; i < count; i++) {
        trial_compare(g->trial, (trial_unknowns){unknowns[i].a, unknowns[i].b, g->hidden_value});
    }
    trial_end(g->trial);
}

static tg_shape random_shape(void) {
    tg_shape shape = {.rank = 2 + below(3)};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.extents[axis] = axis < shape.rank - 2 ? 1 + below(4) : random_extent();
    }
    if (below(2)) {
        shape.extents[below(2) ? 0 : below(shape.rank)] = UNKNOWN_A;
    }
    if (!below(5)) {
        shape.extents[below(shape.rank)] = UNKNOWN_B;
    }
    return shape;
}

TEST(random_graphs) {
    static const trial_unknowns unknowns[] = {
        {3, 18, 0}, {1, 1, 0}, {0, 2, 0}, {7, 0, 0}, {9, 3, 0}};
    for (int i = 0; i < (test_is_full() ? 400 : 12); i++) {
        grower g = begin_graph(trial_begin(arena, "random graph %d", i), random_shape());
        for (int count = 3 + below(10); g.values.count < count;) {
            grow(&g, PICK_FROM(ops));
        }
        finish_graph(&g, 5, unknowns, TG_COUNT_OF(unknowns));
    }
}

// Many rows make long sums and deep products. The images suit Winograd's kernels.
static tg_shape random_batch(void) {
    switch (below(4)) {
    case 0:
        return TG_SHAPE(UNKNOWN_A, PICK(7, 8), PICK(4, 8), 16);
    case 1:
        return TG_SHAPE(UNKNOWN_A, PICK(256, 270), PICK(UNKNOWN_B, 2, 5, 9));
    case 2:
        return TG_SHAPE(PICK(UNKNOWN_A, 64, 150), PICK(UNKNOWN_B, 3, 17, 32));
    default:
        return random_shape();
    }
}

TEST(random_training_steps) {
    static const trial_unknowns unknowns[] = {{7, 18, 0}, {1, 1, 0}, {0, 2, 0}, {2, 0, 0}};
    for (int i = 0; i < (test_is_full() ? 200 : 5); i++) {
        grower g = begin_graph(trial_begin(arena, "random step %d", i), random_batch());
        for (int count = 6 + below(14); g.values.count < count;) {
            grow(&g, below(3) ? PICK_FROM(training_ops) : PICK_FROM(ops));
        }
        finish_graph(&g, 2, unknowns, TG_COUNT_OF(unknowns));
    }
}
