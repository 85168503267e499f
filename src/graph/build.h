// Builds a graph: checks each op, simplifies it, and spells it in the graph's few kinds.
//
// Everything here runs inside a run of the graph's arena. What is wrong for all values of the
// unknown sizes fails with TG_INVALID_ARGUMENT, and what may be wrong becomes a requirement or a
// check. What the graph cannot express fails with TG_UNIMPLEMENTED. Axes are never negative.
#ifndef TG_GRAPH_BUILD_H
#define TG_GRAPH_BUILD_H

#include "graph/graph.h"

// Requirements.

// Each "{}" in `message`, which must outlive the graph, stands for the next of `values`.
void tg_build_require(tg_graph *graph, tg_size condition, const char *message,
                      const tg_size *values);

// TG_REQUIRE(graph, tg_size_less(i, n), "index {} is not below {}", i, n)
#define TG_REQUIRE(graph, condition, message, ...)                                                 \
    tg_build_require(graph, condition, message, (const tg_size[]){__VA_ARGS__})

// Gives the size that stands for both from now on. `message` has a "{}" for each.
tg_size tg_build_require_equal(tg_graph *graph, tg_size a, tg_size b, const char *message);

// Requires that `size` is not negative, and gives it in a form that proves so.
tg_size tg_build_require_extent(tg_graph *graph, tg_size size);

// The size that stands for all that are required to equal `size`: a constant, if one is.
tg_size tg_build_resolve(const tg_graph *graph, tg_size size);

// The product of the node's extents from axis `first` on, resolved.
tg_size tg_build_count_from(tg_graph *graph, const tg_node *node, int first);

// The node's extents, resolved.
tg_extents tg_build_shape(const tg_graph *graph, const tg_node *node);

// Inputs, outputs and constants.

// An extent may be TG_DYNAMIC. Equal extents below that are one unknown, across all inputs.
tg_node *tg_build_input(tg_graph *graph, tg_dtype dtype, int rank, const int64_t *extents,
                        bool is_weight);

// An input with any strides, which on a device must be in its memory. `has_dense_rows` promises a
// stride of 1 along the last axis.
tg_node *tg_build_strided_input(tg_graph *graph, tg_dtype dtype, int rank, const int64_t *extents,
                                bool has_dense_rows);

void tg_build_output(tg_graph *graph, tg_node *x);

// Copies `data`, which is dense and need not be aligned.
tg_node *tg_build_constant(tg_graph *graph, tg_dtype dtype, int rank, const int64_t *extents,
                           const void *data);
tg_node *tg_build_scalar(tg_graph *graph, tg_dtype dtype, tg_scalar value);
tg_node *tg_build_number(tg_graph *graph, tg_dtype dtype, double value);
tg_node *tg_build_size(tg_graph *graph, tg_dtype dtype, tg_size size);

// i64, of `rank` axes that all have extent 1 but `axis`, along which it counts to `extent`.
tg_node *tg_build_iota(tg_graph *graph, int rank, int axis, tg_size extent);

// Whether every element is one known value.
bool tg_build_is_splat(const tg_node *x, tg_scalar *out_value);

// Shapes held in tensors.

// Whether x is a small integer tensor whose elements follow from the inputs' extents, and, if
// `from_elements`, from the elements of small integer inputs.
bool tg_build_has_sizes(tg_graph *graph, const tg_node *x, bool from_elements);

// Those elements, in row-major order. Each input that they depend on becomes part of every plan.
const tg_size *tg_build_sizes_of(tg_graph *graph, const tg_node *x, int *out_count);

// The vector that holds these sizes.
tg_node *tg_build_size_list(tg_graph *graph, tg_dtype dtype, const tg_size *sizes, int count);

// Undoing a broadcast.

// Lists the axes of the common shape on which `shape` has extent 1, or none if the two shapes are
// equal. The length of the list may be unknown.
tg_node *tg_build_broadcast_axes(tg_graph *graph, tg_dtype dtype, const tg_extents *shape,
                                 const tg_extents *other);

// Reduces over such a list, to which a number may have been added. Gives NULL if `axes` is not one,
// or is constant. Unless it `keeps_axes`, the result lacks a rank: it is good only for reshaping.
tg_node *tg_build_unbroadcast(tg_graph *graph, tg_math math, tg_node *x, const tg_node *axes,
                              bool keeps_axes);
bool tg_build_lacks_rank(const tg_node *x);

// Views.

// Works out the view's coverage. The caller sees to it that every position is in range.
tg_node *tg_build_view(tg_graph *graph, tg_node *x, const tg_extents *shape, const tg_view *view);

// Axis i of the result is axis `order[i]` of x, or a new one of extent 1 for TG_NO_AXIS. An axis
// that is left out must have extent 1.
tg_node *tg_build_rearrange(tg_graph *graph, tg_node *x, int rank, const int *order);
tg_node *tg_build_move_axis(tg_graph *graph, tg_node *x, int from, int to);
tg_node *tg_build_insert_axis(tg_graph *graph, tg_node *x, int axis);
tg_node *tg_build_drop_axis(tg_graph *graph, tg_node *x, int axis);

// The caller sees to it that the `count` positions are in range.
tg_node *tg_build_slice(tg_graph *graph, tg_node *x, int axis, tg_size start, tg_size count,
                        int64_t step);
tg_node *tg_build_reverse(tg_graph *graph, tg_node *x, int axis);

// Makes two axes of one. Give the extent of one of them, which is not 0, and NULL for the other.
tg_node *tg_build_split_axis(tg_graph *graph, tg_node *x, int axis, tg_size outer, tg_size inner);

// By NumPy's rule.
tg_node *tg_build_broadcast(tg_graph *graph, tg_node *x, const tg_extents *shape);
tg_extents tg_build_common_shape(tg_graph *graph, const tg_extents *a, const tg_extents *b);

// Other moves.

tg_node *tg_build_reshape(tg_graph *graph, tg_node *x, const tg_extents *shape);

// Makes one axis of `axis` and the one after it.
tg_node *tg_build_merge_axes(tg_graph *graph, tg_node *x, int axis);

// Makes one axis of the `count` from `first` on. Of none, that is a new axis of extent 1.
tg_node *tg_build_flatten(tg_graph *graph, tg_node *x, int first, int count);

tg_node *tg_build_concat(tg_graph *graph, tg_node *const *pieces, int count, int axis);

// `value` has rank 0.
tg_node *tg_build_pad(tg_graph *graph, tg_node *x, int axis, tg_size before, tg_size after,
                      tg_node *value);

// Whether each of the integer `indices` lies from 0 up to `extent`.
tg_node *tg_build_is_within(tg_graph *graph, tg_node *indices, tg_size extent);

// Fails the call if an element of `is_valid` is false, unless `is_excused`. Reports that element of
// `indices`.
void tg_build_check_indices(tg_graph *graph, tg_node *is_valid, tg_node *indices,
                            tg_size is_excused);

// An index that is out of range fails the call.
tg_node *tg_build_gather(tg_graph *graph, tg_node *x, tg_node *indices, int axis, int batch_rank);

// For indices that are in range by construction, or are meant to be clamped.
tg_node *tg_build_gather_clamped(tg_graph *graph, tg_node *x, tg_node *indices, int axis,
                                 int batch_rank);

// Elementwise ops. Their operands are broadcast to one shape.

tg_node *tg_build_math(tg_graph *graph, tg_math math, tg_node *const *operands);
tg_node *tg_build_unary(tg_graph *graph, tg_math math, tg_node *x);
tg_node *tg_build_binary(tg_graph *graph, tg_math math, tg_node *a, tg_node *b);
tg_node *tg_build_with_number(tg_graph *graph, tg_math math, tg_node *a, double b);
tg_node *tg_build_select(tg_graph *graph, tg_node *condition, tg_node *if_true, tg_node *if_false);
tg_node *tg_build_cast(tg_graph *graph, tg_node *x, tg_dtype dtype);

// `value` has the condition's shape, and `message` outlives the graph.
void tg_build_check(tg_graph *graph, tg_node *condition, tg_node *value, const char *message);

// Reductions.

tg_node *tg_build_reduce(tg_graph *graph, tg_math math, tg_node *x, uint32_t axis_set,
                         bool keeps_axes);
tg_node *tg_build_mean(tg_graph *graph, tg_node *x, uint32_t axis_set, bool keeps_axes);

// Along the last axis.
tg_node *tg_build_softmax(tg_graph *graph, tg_node *x);
tg_node *tg_build_log_softmax(tg_graph *graph, tg_node *x);

// Ops that take elements one after another. Those of graph.h say what they compute.

tg_node *tg_build_scatter(tg_graph *graph, tg_math math, tg_node *x, int row_rank, tg_node *indices,
                          tg_node *updates);
tg_node *tg_build_scan(tg_graph *graph, tg_math math, tg_node *x, int axis);
tg_node *tg_build_sort(tg_graph *graph, tg_node *x, tg_size count);

// Products.

// NumPy's notation, with an explicit result: "...ij,jk->...ik". Only the axes of an ellipsis
// broadcast. `b` is NULL for an equation of one operand.
tg_node *tg_build_einsum(tg_graph *graph, const char *equation, tg_node *a, tg_node *b);

// Of the last two axes. The others broadcast.
tg_node *tg_build_matmul(tg_graph *graph, tg_node *a, tg_node *b, bool transposes_a,
                         bool transposes_b);

// Groups of the integer `sizes` follow each other along the rows of a[rows, depth], and each is
// multiplied by its own matrix of b[groups, depth, columns]. Rows after the last group give zeros.
tg_node *tg_build_ragged_matmul(tg_graph *graph, tg_node *a, tg_node *b, tg_node *sizes);

// The gradient of that b: for each group, its rows of a, transposed, times those of `of_result`.
tg_node *tg_build_ragged_gradient(tg_graph *graph, tg_node *a, tg_node *of_result, tg_node *sizes);

#endif
