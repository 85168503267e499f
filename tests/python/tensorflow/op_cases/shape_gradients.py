"""The gradients of broadcasts, reductions and moves, which are mostly arithmetic on shapes."""

from functools import partial

import numpy as np
from support import tf

from .table import INTEGERS, UNKNOWN, bad, bad_move, exact, floats, good, left, raw, sizes


def gradients(function):
    def apply(*xs):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            results = tf.nest.flatten(function(*xs))
            loss = tf.add_n([tf.reduce_sum(y * y) for y in results])
        return [tf.convert_to_tensor(each) for each in tape.gradient(loss, xs)]

    return apply


def broadcast_axes(x, y):
    return raw.BroadcastGradientArgs(s0=tf.shape(-x), s1=tf.shape(-y))


# With unknown extents these share their kernels.
for a, b in [
    ((4, 3), (4, 3)),
    ((1, 3), (4, 1)),
    ((1, 3), (1, 3)),
    ((0, 1), (1, 3)),
    ((1, 1), (0, 1)),
]:
    inputs = floats(*a), floats(*b)
    good(f"gradient of {a} * {b}", gradients(tf.multiply), *inputs, ways=[UNKNOWN])
    exact(f"broadcast axes of {a} and {b}", broadcast_axes, *inputs, ways=[UNKNOWN])
for dtype in INTEGERS:
    exact(
        f"arithmetic on shapes of {dtype.__name__}",
        lambda a, b: [
            *raw.BroadcastGradientArgs(s0=a, s1=b[1:]),
            raw.BroadcastArgs(s0=a, s1=b[1:]),
            *raw.ConcatOffset(concat_dim=-1, shape=[a, b, a]),
        ],
        sizes([1, 3, 1], dtype),
        sizes([1, 3, 5], dtype),
    )
for batch in [1, 3]:
    good(
        f"gradient of {batch} matmuls",
        gradients(lambda x, y: [x @ y, tf.einsum("a...b,...b->a...", x, y[:1])]),
        floats(batch, 4, 5),
        floats(5, 5),
        ways=[UNKNOWN],
    )
good(
    "gradients of reductions",
    gradients(lambda x: [tf.reduce_mean(x, [0, -1]), tf.reduce_sum(x, 1), tf.reduce_max(x, -1)]),
    floats(2, 3, 5),
)
good(
    "gradients of moves",
    gradients(lambda x, y: tf.transpose(tf.tile(tf.concat([x, y, x], -1), [2, 1]))),
    floats(2, 3),
    floats(2, 5),
)
good(
    "gradients of gathers and products",
    gradients(lambda x: [tf.gather(x, [2, 0, 2], axis=1), tf.reduce_prod(x, 1)]),
    floats(2, 3, 5),
)
for text in ["1:, ::2, None, -1", "..., 5:0:-3", "::-1, 7:2", "2::1000000000, 9:-9:-1"]:
    key = eval(f"s[{text}]", {"s": np.s_})
    good(f"gradient of [{text}]", gradients(lambda x, key=key: x[key]), floats(3, 5, 7))
exact(
    "stitch",
    lambda x, y: tf.dynamic_stitch([[[3, 0], [1, 4]], 2, 0], [-x, y, y]),
    floats(2, 2, 5),
    floats(5),
)


def other_axes(x, dtype):
    """Only Tegula knows that `two` is a constant, so TensorFlow cannot fold this."""
    size = tf.size(x, dtype)
    two = tf.abs(size) + 2 - size
    axes, positions = raw.ListDiff(x=tf.range(two + 2), y=[two], out_idx=dtype)
    return [axes, positions, tf.math.invert_permutation((tf.range(two + 1) + 1) % 3)]


for dtype in INTEGERS:
    exact(
        f"lists of axes of {dtype.__name__}",
        partial(other_axes, dtype=dtype),
        floats(2, 3),
        ways=[UNKNOWN],
    )

bad("broadcast axes mismatch", broadcast_axes, floats(2, 3), floats(3, 3))
bad(
    "concat offset mismatch",
    lambda a, b: raw.ConcatOffset(concat_dim=0, shape=[-a, b]),
    sizes([-2, -3]),
    sizes([2, 4]),
)
bad_move(
    "slice gradient mismatch",
    lambda dy: raw.StridedSliceGrad(shape=[9], begin=[1], end=[8], strides=[2], dy=dy),
    floats(3),
)
left(
    "sum of a rank that depends on the extents",
    lambda x, y: tf.reduce_sum(x * y, broadcast_axes(x, y)[0]),
    floats(1, 3),
    floats(4, 3),
)
