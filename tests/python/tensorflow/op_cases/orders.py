"""Running sums, top-k and permutations."""

import itertools
from functools import partial

import numpy as np
from support import tf

from .table import (
    ALL_DTYPES,
    INTEGERS,
    UNKNOWN,
    bad,
    exact,
    floats,
    good,
    integers,
    left,
    rng,
    sizes,
    with_nan,
    without,
)

ARITHMETIC = without(ALL_DTYPES, np.bool_)
FLAGS = list(itertools.product([False, True], repeat=2))

good(
    "running sums and products",
    lambda x: [scan(x, 1, *flags) for scan in (tf.cumsum, tf.math.cumprod) for flags in FLAGS],
    floats(3, 7, 2),
    dtypes=ARITHMETIC,
)
good("long running sums", lambda x: [tf.cumsum(x, -1), tf.cumsum(x)], floats(70, 300))
good("empty running sums", lambda x: [tf.cumsum(x, i, True) for i in (0, 1)], floats(0, 3))
exact(
    "running sums of ones",
    lambda x: [tf.cumsum(tf.ones_like(x), -2, *flags) + x for flags in FLAGS],
    integers(2, 40, 3),
)

exact(
    "top k",
    lambda x: [*tf.math.top_k(x, 1), *tf.math.top_k(x, 7, index_type=tf.int64)],
    np.rint(floats(2, 3, 50) * 2),
    dtypes=ARITHMETIC,
)
for shape, k in [((3, 200), 200), ((3, 200), 0), ((0, 5), 2), ((2, 0), 0)]:
    inputs = integers(*shape), sizes(k)
    exact(f"top {k} of {shape}", lambda x, k: [*tf.math.top_k(x, k)], *inputs, ways=[UNKNOWN])
exact("top one passes over NaN", lambda x: [*tf.math.top_k(x)], with_nan(floats(9)))
exact("argsort", tf.argsort, floats(4, 33))

exact(
    "reverse sequences",
    lambda x, n: [tf.reverse_sequence(x, n, 2, 1), tf.reverse_sequence(x, n, 0, 1)],
    floats(5, 4, 6),
    np.int32([0, 5, 1, 3]),
    dtypes=ALL_DTYPES,
)
for dtype in INTEGERS:
    order = rng.permutation(70).astype(dtype)
    exact(f"invert a permutation of {dtype.__name__}", tf.math.invert_permutation, order)

bad("top k of too few", tf.math.top_k, floats(2, 3), sizes(4))
bad("top k of a negative k", tf.math.top_k, floats(2, 3), sizes(-1))
for name, lengths in [("too long", [1, 4]), ("negative", [-1, 0]), ("too few", [1])]:
    reverse = partial(tf.reverse_sequence, seq_axis=1)
    bad(f"sequence lengths {name}", reverse, floats(2, 3), np.int64(lengths))
bad("permutation with a repeat", tf.math.invert_permutation, np.int32([1, 0, 1]))
bad("permutation out of range", tf.math.invert_permutation, np.int32([1, 0, 3]))
left("unsorted top k", lambda x: [*tf.math.top_k(x, 3, sorted=False)], floats(2, 9))
