"""Reductions and products."""

import itertools
from functools import partial

import numpy as np
from support import tf

from .table import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    bad,
    bools,
    exact,
    floats,
    good,
    integers,
    ops,
    raw,
    weights,
    with_nan,
    without,
)

REDUCTIONS = [tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.reduce_mean]
for axes, keep in [(-1, False), (0, True), ((0, 2), False), (None, False), ((1, -1), True)]:
    good(
        f"reduce {axes}",
        lambda x, axes=axes, keep=keep: [reduce(x, axes, keep) for reduce in REDUCTIONS],
        floats(3, 5, 19),
    )
good(
    "reduce nan",
    lambda x: [reduce(x, 1) for reduce in REDUCTIONS],
    with_nan(floats(3, 11)),
    dtypes=NUMBERS,
)
good(
    "reduce nothing",
    lambda x: [reduce(x, 1) for reduce in REDUCTIONS],
    floats(3, 0),
    dtypes=NUMBERS,
)
exact("reduce integers", lambda x: [reduce(x, 0) for reduce in REDUCTIONS], integers(5, 19))
exact("mean of great integers", tf.reduce_mean, np.int32([2**31 - 1] * 3 + [5]))
exact("reduce bools", lambda x: [tf.reduce_all(x, 0), tf.reduce_any(x, 1)], bools(3, 4))
exact(
    "arg extremes",
    lambda x: [tf.argmax(x, 1), tf.argmin(x, 0, tf.int32)],
    with_nan(floats(5, 37)),
    dtypes=[*NUMBERS, np.bool_],
)
exact(
    "narrow positions",
    lambda x: [tf.argmax(x, 1, to) for to in [tf.int16, tf.uint16]],
    floats(5, 37),
)
good(
    "norm",
    lambda x: [tf.math.reduce_euclidean_norm(x, 1, keep) for keep in [False, True]],
    floats(3, 37),
    dtypes=NUMBERS,
)
for dtype in INTEGERS:
    exact(
        f"in top k {dtype.__name__}",
        lambda x, targets, k: [
            raw.InTopK(predictions=x, targets=targets, k=9),
            tf.math.in_top_k(targets, x, k),
        ],
        with_nan(floats(37, 19).round()),
        integers(37, low=-2, high=21, dtype=dtype),
        dtype(3),
    )
exact("in top k of no classes", ops("InTopKV2"), floats(3, 0), integers(3), np.int32(1))
exact("arg ties", lambda x: [tf.argmax(x, -1), tf.argmin(x, -1)], integers(5, 37))
good("softmax", ops("Softmax LogSoftmax"), 10 * floats(2, 3, 37), dtypes=FLOATS)
good(
    "softmax corners",
    tf.nn.softmax,
    np.float32([[-np.inf, 0], [-np.inf] * 2, [np.inf, 0], [np.nan, 0]]),
)
good("softmax first axis", lambda x: tf.nn.softmax(x, 0), floats(5, 3))
good("softmax empty", ops("Softmax LogSoftmax"), floats(3, 0))
for flip_a, flip_b in itertools.product([False, True], repeat=2):
    a, b = floats(13, 21), floats(21, 35)
    good(
        f"matmul {flip_a} {flip_b}",
        partial(tf.matmul, transpose_a=flip_a, transpose_b=flip_b),
        a.T if flip_a else a,
        b.T if flip_b else b,
        dtypes=NUMBERS if flip_a == flip_b else FLOATS[:1],
        group="flips",
    )
good("matmul no depth", tf.matmul, floats(3, 0), floats(0, 5))
good("matmul no rows", tf.matmul, floats(0, 4), floats(4, 5))
good("matmul one column", tf.matmul, floats(9, 33), weights(33, 1), dtypes=NUMBERS)
good("batch matmul", ops("BatchMatMul"), floats(2, 3, 5, 7), floats(2, 3, 7, 4), dtypes=NUMBERS)
good("batch matmul broadcast", tf.matmul, floats(2, 1, 5, 7), floats(3, 7, 4), dtypes=NUMBERS)
good(
    "batch matmul adjoint",
    partial(tf.matmul, adjoint_a=True, adjoint_b=True),
    floats(2, 7, 5),
    floats(4, 7),
)
good(
    "batch matmul with a result type",
    lambda a, b: raw.BatchMatMulV3(x=a, y=b, Tout=a.dtype, adj_y=True),
    floats(2, 5, 7),
    floats(4, 7),
    dtypes=without(NUMBERS, np.float16),
)
exact(
    "matmul of bytes",
    partial(tf.matmul, output_type=tf.int32),
    integers(2, 5, 37, low=-128, high=128, dtype=np.int8),
    integers(37, 19, low=0, high=256, dtype=np.uint8),
)
good("einsum", partial(tf.einsum, "bij,kj->bki"), floats(2, 5, 7), floats(3, 7), dtypes=NUMBERS)
good("deep matmul", tf.matmul, floats(31, 1100), floats(1100, 70), dtypes=NUMBERS)
good(
    "attention",
    lambda q, k, v: tf.nn.softmax(tf.einsum("bqd,bkd->bqk", q, k) * 0.25) @ v,
    floats(2, 19, 16),
    floats(2, 70, 16),
    floats(2, 70, 8),
    dtypes=FLOATS,
)
good("tensordot", lambda x, w: tf.tensordot(x, w, [[2], [0]]), floats(2, 5, 7), weights(7, 9))
for equation, *shapes in [
    ("abc,cde->abde", (2, 5, 7), (7, 3, 4)),
    ("aecd,abcd->acbe", (2, 6, 3, 4), (2, 5, 3, 4)),
    ("acbe,aecd->abcd", (2, 3, 5, 6), (2, 6, 3, 4)),
    ("abcd,cde->abe", (2, 5, 3, 4), (3, 4, 7)),
    ("...ij,...jk->...ki", (2, 1, 3, 4), (5, 4, 6)),
    ("ib,jb->ijb", (3, 4), (5, 4)),
    ("ijk,kl->j", (2, 3, 4), (4, 5)),
    ("i,i->", (19,), (19,)),
    ("a...b->b...", (2, 3, 4)),
    ("iji->j", (3, 4, 3)),
    ("iii,jkj->ki", (3, 3, 3), (2, 5, 2)),
]:
    good(
        f"einsum {equation}",
        partial(tf.einsum, equation),
        *[floats(*shape) for shape in shapes],
        group="equations",
    )
good(
    "einsum onto diagonals",
    lambda a, b: [
        raw.Einsum(inputs=[a, b], equation="ij,jk->iki"),
        raw.Einsum(inputs=[a], equation="ij->iii"),
    ],
    floats(3, 4),
    floats(4, 5),
)

bad("matmul mismatch", tf.matmul, floats(2, 3), floats(4, 5))
bad("batch mismatch", tf.matmul, floats(2, 3, 4), floats(3, 4, 5))
bad("einsum does not broadcast", partial(tf.einsum, "ij,ij->i"), floats(2, 3), floats(1, 3))
bad("arg of nothing", lambda x: tf.argmax(x, 1), floats(2, 0))
bad("einsum diagonal", partial(tf.einsum, "ii->"), floats(3, 4))
bad("targets for other rows", ops("InTopKV2"), floats(2, 3), integers(3), np.int32(1))
