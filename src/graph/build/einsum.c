// Einsum and matrix products, each as one dot between transposing views.
#include <string.h>

#include "graph/build/node.h"
#include "graph/precision.h"

// A label is a letter, or for an axis of an ellipsis its distance from the ellipsis' end.
typedef struct labels {
    int count;
    char at[TG_MAX_RANK];
} labels;

typedef struct operand {
    tg_node *node;
    labels labels;
} operand;

static bool is_of_ellipsis(char label) {
    return label < TG_MAX_RANK;
}

static int find(const labels *list, char label) {
    const char *found = memchr(list->at, label, (size_t)list->count);
    return found ? (int)(found - list->at) : TG_NO_AXIS;
}

static bool has(const labels *list, char label) {
    return find(list, label) != TG_NO_AXIS;
}

static void append(tg_graph *graph, labels *list, char label) {
    if (list->count == TG_MAX_RANK) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "an einsum has too many axes");
    }
    list->at[list->count++] = label;
}

static _Noreturn void fail_equation(tg_graph *graph) {
    tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "an einsum does not fit its operands");
}

// Reads labels up to `end`, and past it.
static labels parse(tg_graph *graph, const char **text, const char *end, int ellipsis_rank) {
    labels list = {0};
    bool has_ellipsis = false;
    for (;;) {
        char next = **text;
        if (!has_ellipsis && strncmp(*text, "...", 3) == 0) {
            for (int i = ellipsis_rank - 1; i >= 0; i--) {
                append(graph, &list, (char)i);
            }
            has_ellipsis = true;
            *text += 3;
        } else if ((next | 32) >= 'a' && (next | 32) <= 'z') {
            append(graph, &list, next);
            *text += 1;
        } else if (*end ? strncmp(*text, end, strlen(end)) == 0 : next == 0) {
            *text += strlen(end);
            return list;
        } else {
            fail_equation(graph);
        }
    }
}

// Raises `ellipsis_rank` to that of this operand.
static operand parse_operand(tg_graph *graph, const char **text, const char *end, tg_node *x,
                             int *ellipsis_rank) {
    const char *trial = *text;
    int rank = x->shape.rank - parse(graph, &trial, end, 0).count;
    operand parsed = {x, parse(graph, text, end, rank)};
    if (parsed.labels.count != x->shape.rank) {
        fail_equation(graph);
    }
    *ellipsis_rank = rank > *ellipsis_rank ? rank : *ellipsis_rank;
    return parsed;
}

// A label that x lacks becomes an axis of extent 1.
static tg_node *arrange(tg_graph *graph, const operand *x, const labels *wanted) {
    int order[TG_MAX_RANK];
    for (int i = 0; i < wanted->count; i++) {
        order[i] = find(&x->labels, wanted->at[i]);
    }
    return tg_build_rearrange(graph, x->node, wanted->count, order);
}

static void remove_label(operand *x, int axis) {
    x->labels.count--;
    memmove(&x->labels.at[axis], &x->labels.at[axis + 1], (size_t)(x->labels.count - axis));
}

// Keeps, in the place of `first`, the elements whose positions on the two axes are equal.
static tg_node *take_diagonal(tg_graph *graph, tg_node *x, int first, int second) {
    tg_size extent = tg_build_require_equal(graph, x->shape.at[first], x->shape.at[second],
                                            "the axes of a diagonal differ in size: {} and {}");
    x = tg_build_merge_axes(graph, tg_build_move_axis(graph, x, second, first + 1), first);
    tg_extents shape = {0};
    tg_view view = tg_build_begin_view(graph, x);
    for (int i = 0; i < x->shape.rank; i++) {
        tg_size step = i == first ? tg_size_plus(extent, 1) : tg_size_constant(graph->sizes, 1);
        tg_build_append_view_axis(graph, &shape, &view, i == first ? extent : x->shape.at[i], i,
                                  step);
    }
    return tg_build_view(graph, x, &shape, &view);
}

static void take_diagonals(tg_graph *graph, operand *x) {
    for (int i = x->labels.count - 1; i >= 0; i--) {
        int first = find(&x->labels, x->labels.at[i]);
        if (first < i) {
            x->node = take_diagonal(graph, x->node, first, i);
            remove_label(x, i);
        }
    }
}

static labels distinct(tg_graph *graph, const labels *list) {
    labels result = {0};
    for (int i = 0; i < list->count; i++) {
        if (!has(&result, list->at[i])) {
            append(graph, &result, list->at[i]);
        }
    }
    return result;
}

// Arranges x as `wanted`, where a repeated label puts it on a diagonal among zeros.
static tg_node *spread_diagonals(tg_graph *graph, const operand *x, const labels *wanted) {
    labels once = distinct(graph, wanted);
    tg_node *node = arrange(graph, x, &once);
    for (int i = 0; i < wanted->count; i++) {
        int first = find(wanted, wanted->at[i]);
        if (first == i) {
            continue;
        }
        node = tg_build_insert_axis(graph, node, i);
        tg_size extent = node->shape.at[first];
        tg_node *along = tg_build_iota(graph, node->shape.rank, first, extent);
        tg_node *across = tg_build_iota(graph, node->shape.rank, i, extent);
        tg_node *is_on = tg_build_binary(graph, TG_EQ, along, across);
        node = tg_build_select(graph, is_on, node, tg_build_number(graph, node->dtype, 0));
    }
    return node;
}

// Sums over the axes that nothing else names.
static void sum_own_axes(tg_graph *graph, operand *x, const labels *other, const labels *result) {
    uint32_t axis_set = 0;
    labels kept = {0};
    for (int i = 0; i < x->labels.count; i++) {
        if (has(other, x->labels.at[i]) || has(result, x->labels.at[i])) {
            append(graph, &kept, x->labels.at[i]);
        } else {
            axis_set |= 1U << i;
        }
    }
    x->labels = kept;
    if (axis_set) {
        x->node = tg_build_reduce(graph, TG_ADD, x->node, axis_set, false);
    }
}

static void broadcast_axis(tg_graph *graph, operand *x, int axis, tg_size extent) {
    tg_extents shape = x->node->shape;
    shape.at[axis] = extent;
    x->node = tg_build_broadcast(graph, x->node, &shape);
}

static void match_extents(tg_graph *graph, operand *a, operand *b) {
    for (int i = 0; i < a->labels.count; i++) {
        int j = find(&b->labels, a->labels.at[i]);
        if (j == TG_NO_AXIS) {
            continue;
        }
        tg_size left = tg_build_resolve(graph, a->node->shape.at[i]);
        tg_size right = tg_build_resolve(graph, b->node->shape.at[j]);
        if (is_of_ellipsis(a->labels.at[i])) {
            broadcast_axis(graph, a, i, tg_size_broadcast(left, right));
            broadcast_axis(graph, b, j, tg_size_broadcast(left, right));
        } else {
            tg_build_require_equal(graph, left, right,
                                   "the operands of a product differ in size: {} and {}");
        }
    }
}

// A batch axis along which x repeats is really one of the other operand's rows or columns.
static void drop_repeats(tg_graph *graph, operand *x, const labels *other, const labels *result) {
    for (int i = x->labels.count - 1; i >= 0; i--) {
        tg_node *node = x->node;
        bool repeats = tg_size_is(node->shape.at[i], 1) ||
                       (node->kind == TG_NODE_VIEW && node->attributes.view->axes[i] == TG_NO_AXIS);
        if (repeats && has(other, x->labels.at[i]) && has(result, x->labels.at[i])) {
            node = tg_build_slice(graph, node, i, tg_size_constant(graph->sizes, 0),
                                  tg_size_constant(graph->sizes, 1), 1);
            x->node = tg_build_drop_axis(graph, node, i);
            remove_label(x, i);
        }
    }
}

// Appends those of `from` that `a` has or lacks, and `b` too, as the flags say.
static int append_kind(tg_graph *graph, labels *list, const labels *from, const labels *a,
                       bool in_a, const labels *b, bool in_b) {
    int before = list->count;
    for (int i = 0; i < from->count; i++) {
        if (has(a, from->at[i]) == in_a && has(b, from->at[i]) == in_b) {
            append(graph, list, from->at[i]);
        }
    }
    return list->count - before;
}

static operand dot(tg_graph *graph, const operand *a, const operand *b, const labels *result) {
    labels left = {0};
    int batch_rank = append_kind(graph, &left, result, &a->labels, true, &b->labels, true);
    labels right = left;
    append_kind(graph, &left, result, &a->labels, true, &b->labels, false);
    operand product = {.labels = left};
    int depth_rank = append_kind(graph, &left, &a->labels, &b->labels, true, result, false);
    append_kind(graph, &right, &a->labels, &b->labels, true, result, false);
    append_kind(graph, &right, result, &a->labels, false, &b->labels, true);
    append_kind(graph, &product.labels, result, &a->labels, false, &b->labels, true);

    tg_node *left_node = arrange(graph, a, &left);
    product.node =
        tg_build_dot(graph, left_node, arrange(graph, b, &right), batch_rank, depth_rank);
    return product;
}

tg_node *tg_build_dot(tg_graph *graph, tg_node *a, tg_node *b, int batch_rank, int depth_rank) {
    if (a->dtype != b->dtype ||
        (!tg_dtype_is(a->dtype, TG_KIND_FLOAT) && tg_dtype_bytes(a->dtype) < 4)) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "a product of %s and %s",
                      tg_dtype_name(a->dtype), tg_dtype_name(b->dtype));
    }
    if (tg_is_half(a->dtype)) {
        tg_node *wide = tg_build_widen(graph, a);
        wide = tg_build_dot(graph, wide, tg_build_widen(graph, b), batch_rank, depth_rank);
        return tg_build_cast(graph, wide, a->dtype);
    }
    tg_node node = {.kind = TG_NODE_DOT,
                    .dtype = a->dtype,
                    .operand_count = 2,
                    .operands = (tg_node *[]){a, b},
                    .attributes = {.batch_rank = batch_rank, .depth_rank = depth_rank}};
    for (int i = 0; i < a->shape.rank - depth_rank; i++) {
        tg_build_append_extent(graph, &node.shape, a->shape.at[i]);
    }
    for (int i = batch_rank + depth_rank; i < b->shape.rank; i++) {
        tg_build_append_extent(graph, &node.shape, b->shape.at[i]);
    }
    tg_extents left = tg_build_shape(graph, a);
    return tg_build_is_empty(&left) ? tg_build_zeros(graph, a->dtype, &node.shape)
                                    : tg_build_node(graph, &node);
}

tg_node *tg_build_einsum(tg_graph *graph, const char *equation, tg_node *a, tg_node *b) {
    int ellipsis_rank = 0;
    operand left = parse_operand(graph, &equation, b ? "," : "->", a, &ellipsis_rank);
    operand right = b ? parse_operand(graph, &equation, "->", b, &ellipsis_rank) : (operand){0};
    take_diagonals(graph, &left);
    take_diagonals(graph, &right);
    labels wanted = parse(graph, &equation, "", ellipsis_rank);
    labels result = distinct(graph, &wanted);
    for (int i = 0; i < result.count; i++) {
        if (!has(&left.labels, result.at[i]) && !has(&right.labels, result.at[i])) {
            fail_equation(graph);
        }
    }
    if (ellipsis_rank > 0 && !has(&result, 0)) {
        fail_equation(graph);
    }
    sum_own_axes(graph, &left, &right.labels, &result);
    if (!b) {
        return spread_diagonals(graph, &left, &wanted);
    }
    sum_own_axes(graph, &right, &left.labels, &result);
    match_extents(graph, &left, &right);
    drop_repeats(graph, &right, &left.labels, &result);
    drop_repeats(graph, &left, &right.labels, &result);

    // Columns are the contiguous axes of a dot's result.
    bool swaps = result.count > 0 && !has(&right.labels, result.at[result.count - 1]);
    operand product =
        swaps ? dot(graph, &right, &left, &result) : dot(graph, &left, &right, &result);
    return spread_diagonals(graph, &product, &wanted);
}

tg_node *tg_build_matmul(tg_graph *graph, tg_node *a, tg_node *b, bool transposes_a,
                         bool transposes_b) {
    const char *equation = tg_arena_format(graph->arena, "...%s,...%s->...ij",
                                           transposes_a ? "ki" : "ik", transposes_b ? "jk" : "kj");
    return tg_build_einsum(graph, equation, a, b);
}
