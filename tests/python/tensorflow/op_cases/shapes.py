"""Shapes."""

import numpy as np
from support import tf

from .table import (
    ALL_DTYPES,
    INTEGERS,
    KNOWN,
    UNKNOWN,
    bad,
    bad_move,
    exact,
    floats,
    integers,
    left,
    moved,
    raw,
    sizes,
    without,
)

moved(
    "shape", lambda x: [x, tf.shape(x), tf.size(x, tf.int64), *tf.shape_n([x, x[0]])], floats(2, 3)
)
moved(
    "shape as data",
    lambda x: x / tf.cast(tf.reduce_prod(tf.shape(x)[1:]), tf.float32),
    floats(2, 3, 4),
)
moved("shape arithmetic", lambda x: tf.reshape(x, [tf.shape(x)[0] // 2, 2, -1]), floats(6, 5))
moved(
    "shape concat",
    lambda x: tf.reshape(x, tf.concat([tf.shape(x)[:-1], [2, -1]], 0)),
    floats(3, 5, 6),
)
moved("reshape", lambda x: tf.reshape(tf.transpose(x), [-1, 4]), floats(2, 3, 4))
moved("reshape to an input", tf.reshape, floats(4, 6), sizes([3, -1, 2], np.int64))
moved("reshape empty", tf.reshape, floats(0, 6), sizes([0, -1, 2]))
moved("reshape to scalar", lambda x: tf.reshape(x, []), floats(1, 1))
moved("expand and squeeze", lambda x: tf.squeeze(tf.expand_dims(x, -1), [1]), floats(3, 1, 2))
moved("squeeze all", tf.squeeze, floats(1, 3, 1), ways=[KNOWN])
moved("transpose", lambda x: tf.transpose(x, [2, 0, 3, 1]), floats(2, 19, 21, 3))
moved(
    "identities",
    lambda x: tf.stop_gradient(raw.Snapshot(input=tf.ensure_shape(x, [2, None]))),
    floats(2, 3),
)
moved("broadcast to", tf.broadcast_to, floats(3, 1), sizes([2, 3, 5]))
moved("tile", lambda x: tf.tile(x, [2, 1, 3]), floats(2, 3, 5))
exact(
    "tile by an input", tf.tile, floats(2, 3), sizes([3, 2]), dtypes=without(ALL_DTYPES, np.uint16)
)
moved("repeat", lambda x: tf.repeat(x, 2, axis=1), floats(2, 3, 5))
moved("fill", lambda x, shape: tf.fill(shape, x), floats(), sizes([3, 5]))
moved("like", lambda x: [x, tf.zeros_like(x), tf.ones_like(x, tf.bool)], floats(2, 3))
moved("range of an extent", lambda x: x + tf.range(tf.shape(x)[0]), integers(9))
exact("range up", tf.range, sizes(-3), sizes(20), sizes(4))
exact("range down", tf.range, sizes(7), sizes(-5), sizes(-3))
moved("one hot", lambda x: [tf.one_hot(x, 5), tf.one_hot(x, 4, 7, -1, axis=0)], integers(3, 4))
moved(
    "band", lambda x: [tf.linalg.band_part(x, *band) for band in [(-1, 0), (1, 2)]], floats(2, 5, 7)
)
moved("band by inputs", tf.linalg.band_part, floats(5, 7), sizes(2), sizes(-1))
exact(
    "range of floats",
    lambda x: [
        x + tf.range(tf.shape(x)[0], dtype=x.dtype),
        tf.range(tf.shape(x)[0], -2, -1, dtype=x.dtype),
        tf.range(0, tf.shape(x)[0], 2, dtype=x.dtype),
        tf.range(0, -tf.shape(x)[0], -3, dtype=x.dtype),
    ],
    floats(9),
    dtypes=[np.float32, np.float64, *INTEGERS],
    ways=[UNKNOWN],
)


def all_shapes(x, value):
    y = raw.PreventGradient(input=raw.Snapshot(input=tf.transpose(x)))
    return [
        tf.broadcast_to(tf.identity(tf.stop_gradient(y)), [2, 3, 2]),
        tf.squeeze(tf.expand_dims(tf.ensure_shape(y, [None, 2]), 0), [0]),
        tf.linalg.band_part(tf.reshape(y, [2, -1]), 0, 1),
        tf.fill(tf.shape(y), value),
        raw.OneHot(indices=[1, 0], depth=tf.size(y), on_value=value, off_value=x[0, 0]),
        raw.ZerosLike(x=x),
        raw.OnesLike(x=x),
        raw.Rank(input=x),
        *tf.shape_n([x, y]),
    ]


exact("shapes", all_shapes, floats(2, 3), floats(), dtypes=ALL_DTYPES, ways=[UNKNOWN])

bad_move("reshape mismatch", lambda x: tf.reshape(x, [-1, 4]), floats(2, 3))
bad_move("reshape two unknowns", tf.reshape, floats(1, 1), sizes([-1, -1]))
bad_move("reshape negative", tf.reshape, floats(2, 3), sizes([-2, -3]))
bad_move("squeeze wide", lambda x: tf.squeeze(x, [0]), floats(2, 3))
bad_move("ensure shape", lambda x: tf.ensure_shape(x, [3, None]), floats(2, 3))
bad_move("broadcast to mismatch", tf.broadcast_to, floats(2, 3), sizes([2, 1]))
bad_move("tile negative", tf.tile, floats(2, 3), sizes([1, -1]))
bad_move("fill negative", lambda x, shape: tf.fill(shape, x), floats(), sizes([-2]))
bad_move("band too wide", tf.linalg.band_part, floats(2, 3), sizes(3), sizes(0))
bad("range backwards", tf.range, sizes(3), sizes(1), sizes(1))
bad("range without steps", tf.range, sizes(1), sizes(3), sizes(0))
left("range in fractions", lambda step: tf.range(0.0, 1.0, step), np.float32(0.3))
