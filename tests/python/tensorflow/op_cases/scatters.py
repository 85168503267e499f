"""Gathers and scatters by coordinates, segments, counts and sparse tensors."""

from functools import partial

import numpy as np
from support import tf

from .table import (
    ALL_DTYPES,
    FLOATS,
    HALVES,
    NUMBERS,
    UNKNOWN,
    Known,
    bad,
    exact,
    floats,
    good,
    integers,
    left,
    ops,
    raw,
    sizes,
    with_nan,
    without,
)

ARITHMETIC = without(ALL_DTYPES, np.bool_)
segments = ops("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
segment_sum = tf.math.unsorted_segment_sum
scatters = ops("TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax")


def below(end, *shape, dtype=np.int32):
    return integers(*shape, low=0, high=end, dtype=dtype)


good(
    "segments",
    segments,
    floats(2, 5, 19),
    integers(2, 5, low=-1, high=6),
    sizes(8),
    dtypes=ARITHMETIC,
)
good("segments of numbers", segments, with_nan(floats(40)), below(7, 40, dtype=np.int64), sizes(9))
good("segment of a whole tensor", segment_sum, floats(3, 2), np.int16(1), sizes(2, np.int64))
for data, numbers, count in [((0, 3), [], 2), ((2, 0), [0, 5], 2), ((2, 3), [-1, -2], 0)]:
    inputs = floats(*data), np.int32(numbers), sizes(count)
    good(f"{count} segments of {data}", segment_sum, *inputs, ways=[UNKNOWN])

exact(
    "gather by coordinates",
    lambda x, i: [tf.gather_nd(x, i[..., :depth]) for depth in range(4)],
    floats(4, 5, 6),
    Known(below(4, 2, 7, 3)),
    dtypes=ALL_DTYPES,
)
exact("gather by one index", tf.gather_nd, floats(4, 5, 6), sizes([3, 4], np.int64))
exact("gather by no index", tf.gather_nd, floats(0, 2), Known(below(1, 0, 1)))
good(
    "scatter",
    lambda x, i, u: [tf.scatter_nd(i, u, tf.shape(x)), tf.tensor_scatter_nd_update(x, i, u)],
    floats(3, 4, 5),
    below(3, 2, 4, 2),
    floats(2, 4, 5),
    dtypes=ALL_DTYPES,
)
good(
    "scatter into a tensor",
    scatters,
    with_nan(floats(4, 5)),
    below(4, 11, 2, dtype=np.int64),
    with_nan(floats(11)),
    dtypes=ARITHMETIC,
)
good("scatter nothing", tf.tensor_scatter_nd_add, floats(0, 2), below(1, 0, 1), floats(0, 2))
good(
    "bad indices ignored",
    lambda x, i, u: [
        raw.GatherNd(params=x, indices=i, bad_indices_policy="IGNORE"),
        raw.ScatterNd(indices=i, updates=u, shape=tf.shape(x), bad_indices_policy="IGNORE"),
        raw.TensorScatterSub(tensor=x, indices=i, updates=u, bad_indices_policy="IGNORE"),
    ],
    floats(3, 4, 2),
    sizes([[0, 4], [2, 3], [-1, 5], [3, 0], [1, 1]]),
    floats(5, 2),
)

good(
    "count",
    lambda bins, weights: [
        raw.Bincount(arr=bins, size=5, weights=weights),
        raw.DenseBincount(input=bins, size=5, weights=weights),
        raw.DenseBincount(input=bins, size=4, weights=weights, binary_output=True),
        raw.DenseBincount(input=bins[0], size=9, weights=tf.zeros([0], weights.dtype)),
    ],
    below(7, 3, 8),
    floats(3, 8),
    dtypes=without(NUMBERS, *HALVES),
)
good("count without weights", ops("DenseBincount"), below(7, 3, 8), sizes(6), floats(3, 0))

SPARSE = np.int64([[0, 1], [0, 3], [2, 0], [2, 2], [3, 3]])
to_dense = ops("SparseToDense")
exact(
    "sparse to dense",
    to_dense,
    SPARSE,
    sizes([4, 5], np.int64),
    floats(5),
    floats(),
    dtypes=ALL_DTYPES,
)
exact(
    "sparse to dense, in any order",
    lambda i, value: raw.SparseToDense(
        sparse_indices=i,
        output_shape=[6],
        sparse_values=value,
        default_value=-value,
        validate_indices=False,
    ),
    np.int32([4, 1, 4]),
    floats(),
)


def sparse_products(indices, values, shape, b):
    product = partial(raw.SparseTensorDenseMatMul, a_indices=indices, a_values=values)
    return [
        product(a_shape=shape, b=b),
        product(a_shape=shape, b=tf.transpose(b[:4]), adjoint_a=True, adjoint_b=True),
    ]


SHAPE = sizes([4, 6], np.int64)
sparse_product = ops("SparseTensorDenseMatMul")
good(
    "sparse product",
    sparse_products,
    SPARSE[::-1],
    floats(5),
    SHAPE,
    floats(6, 37),
    dtypes=[*FLOATS, np.int32],
)
good(
    "sparse product with a column", sparse_product, np.int32(SPARSE), floats(5), SHAPE, floats(6, 1)
)

bad("segment past the end", segment_sum, floats(2, 3), np.int32([0, 2]), sizes(2))
bad("segments mismatch", segment_sum, floats(2, 3), np.int32([0]), sizes(2))
bad("negative number of segments", segment_sum, floats(2, 3), np.int32([0, 0]), sizes(-1))
bad("gather by a bad coordinate", tf.gather_nd, floats(3, 4), sizes([[0, 4]]))
bad("gather by coordinates from nothing", tf.gather_nd, floats(3, 0), sizes([[1]]))
for name, indices, updates in [
    ("a bad coordinate", [[1, -1]], floats(1)),
    ("too few coordinates", [[1]], floats(1)),
    ("too many updates", [[1, 1]], floats(2)),
]:
    bad(f"scatter with {name}", tf.tensor_scatter_nd_add, floats(3, 4), np.int32(indices), updates)
bad("count a negative bin", ops("Bincount"), np.int32([1, -1]), sizes(3), floats(2))
bad("count with too few weights", ops("DenseBincount"), np.int32([1, 1]), sizes(3), floats(1))
bad("sparse indices out of order", to_dense, SPARSE[::-1], SHAPE, floats(5), floats())
bad("sparse index out of range", to_dense, SPARSE + 1, SHAPE, floats(5), floats())
bad("sparse product out of range", sparse_product, SPARSE + 1, floats(5), SHAPE, floats(6, 2))
bad("sparse product mismatch", sparse_product, SPARSE, floats(5), SHAPE, floats(5, 2))
left("gather by unknown coordinates", tf.gather_nd, floats(3, 4), below(3, 5, 2))
