"""The gradients of broadcasts, reductions and moves, which are mostly arithmetic on shapes."""

import numpy as np
from support import tf

from .table import UNKNOWN, bad, bad_move, exact, floats, good, integers, left, raw, sizes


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
exact(
    "broadcast shapes",
    lambda a, b: [*raw.BroadcastGradientArgs(s0=-a, s1=b), raw.BroadcastArgs(s0=-a, s1=b)],
    sizes([-1, -3, -1], np.int64),
    sizes([1, 5], np.int64),
)
for batch in [1, 3]:
    good(
        f"gradient of {batch} matmuls",
        gradients(lambda x, y: [x @ y, tf.einsum("a...b,...b->a...", x, y[:1])]),
        floats(batch, 4, 5),
        floats(5, 2 + 3),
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
for text in ["1:, ::2, None, -1", "..., 5:0:-3", "::-1, 7:2", "2::1000000000, 9:-9:-1"]:
    key = eval(f"np.s_[{text}]")
    good(f"gradient of [{text}]", gradients(lambda x, key=key: x[key]), floats(3, 5, 7))
exact(
    "stitch",
    lambda x, y: tf.dynamic_stitch([[[3, 0], [1, 4]], 2, 0], [-x, y, y]),
    floats(2, 2, 5),
    floats(5),
)
exact(
    "axis lists",
    lambda x: [
        x[0],
        *raw.ListDiff(x=tf.range(tf.rank(x) + tf.shape(x)[0] * 0), y=[1], out_idx=tf.int64),
    ],
    integers(2, 3, 4),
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
