"""Taking apart and putting together."""

from functools import partial

import numpy as np
from support import tf

from .table import (
    ALL_DTYPES,
    bad,
    bad_move,
    bools,
    exact,
    floats,
    good,
    integers,
    moved,
    ops,
    raw,
    sizes,
    without,
)

for text in [
    "1:, :-1, ::2",
    "::-1, 4:0:-2, -100:100",
    "-1, ..., None, 2",
    "None, :, 7:2, -2::-3",
    "..., 100:-100:-1",
    "0, 1, -7",
]:
    key = eval(f"np.s_[{text}]")
    moved(f"index {text}", lambda x, key=key: x[key], floats(3, 5, 7))
moved(
    "index by inputs",
    lambda x, i, j: [x[i], x[:, i:j], x[:, j:i:-1]],
    floats(5, 7),
    sizes(-4),
    sizes(6),
)
moved("index empty", lambda x: [x[1:], x[::-1, :-1]], floats(0, 3))
moved("slice", lambda x: tf.slice(x, [1, 0, 2], [2, -1, 3]), floats(3, 5, 7))
moved("slice by inputs", tf.slice, floats(5, 7), sizes([1, 2]), sizes([-1, 4]))
moved("split", lambda x: tf.split(x, 3, -1), floats(2, 12))
moved("split unevenly", lambda x: tf.split(x, [2, -1, 0, 1], 1), floats(2, 12, 3))
moved("split by an input", lambda x, parts: tf.split(x, parts, num=2), floats(7, 2), sizes([-1, 3]))
moved("unstack", lambda x: tf.unstack(x, 3, axis=1), floats(2, 3, 5))
moved(
    "stack",
    lambda x, y: [tf.stack([x, y, x], axis) for axis in (0, -1)],
    floats(2, 5),
    floats(2, 5),
)
moved("concat", lambda *xs: tf.concat(xs, -1), floats(3, 5), floats(3, 0), floats(3, 17))
exact(
    "concat bytes", lambda *xs: tf.concat(xs, 0), *[integers(n, 5, dtype=np.uint8) for n in (2, 3)]
)
moved("pad", lambda x: tf.pad(x, [[0, 0], [1, 2], [3, 0]]), floats(2, 3, 5))
moved(
    "pad by inputs",
    lambda x, p, c: tf.pad(x, p, constant_values=c),
    floats(2, 3),
    sizes([[1, 0], [2, 3]]),
    floats(),
)
moved("pad empty", lambda x: tf.pad(x, [[1, 1], [0, 2]]), floats(0, 3))
for mode in ["REFLECT", "SYMMETRIC"]:
    moved(f"pad {mode}", partial(tf.pad, paddings=[[2, 1], [0, 4]], mode=mode), floats(3, 5))
moved("reverse", lambda x: tf.reverse(x, [0, -1]), floats(3, 2, 19))
exact("reverse bools", lambda x: tf.reverse(~x, [1]), bools(3, 19))
exact("gather rows", tf.gather, floats(9, 19), integers(2, 5, low=0, high=9))
exact(
    "gather columns",
    partial(tf.gather, axis=-1),
    integers(3, 9),
    integers(21, low=0, high=9, dtype=np.int64),
)
exact(
    "gather batches",
    partial(tf.gather, axis=2, batch_dims=1),
    floats(2, 3, 9, 4),
    integers(2, 5, low=0, high=9),
)
exact("gather one", ops("Gather"), floats(9, 4), np.int32(7))
exact("gather none", tf.gather, floats(0, 4), integers(0))
exact("gather empty rows", tf.gather, floats(3, 0), np.int32([5]))
moved("roll", lambda x: tf.roll(x, [2, -9, 1], [0, -1, 0]), floats(4, 2, 7))
moved("roll by an input", lambda x, shift: tf.roll(x, shift, 1), floats(3, 7), sizes(-3))
moved("roll empty", lambda x: tf.roll(x, [1, 1], [0, 1]), floats(0, 3))
good(
    "mirror gradients",
    lambda x: [
        raw.MirrorPadGrad(input=x, paddings=[[2, 1], [0, 4]], mode=mode)
        for mode in ["REFLECT", "SYMMETRIC"]
    ],
    floats(6, 9),
    dtypes=without(ALL_DTYPES, np.bool_),
)


def all_pieces(x, y):
    return [
        tf.concat([x, y], 1),
        tf.stack([x, y]),
        tf.pad(x, [[1, 0], [0, 2]]),
        raw.PadV2(input=x, paddings=[[1, 0], [0, 2]], constant_values=y[0, 0]),
        tf.pad(x, [[1, 0], [0, 2]], "REFLECT"),
        tf.reverse(x, [1]),
        tf.roll(x, 1, 1),
        tf.slice(x, [1, 1], [1, 2]),
        *tf.split(x, 2),
        *tf.split(x, [1, -1], 1),
        *tf.unstack(y, 2),
        tf.gather(x, [2, 0], axis=1),
        raw.Gather(params=x, indices=[1, 1, 0]),
        tf.dynamic_stitch([[3, 0], [1, 2]], [x, y]),
        raw.StridedSliceGrad(shape=[5, 3], begin=[1], end=[5], strides=[2], dy=x),
    ]


exact("pieces", all_pieces, floats(2, 3), floats(2, 3), dtypes=ALL_DTYPES)

bad_move("index out of range", lambda x: x[3], floats(3, 2))
bad_move("slice too long", tf.slice, floats(5), sizes([3]), sizes([3]))
bad_move("split with a remainder", lambda x: tf.split(x, 2), floats(5))
bad_move("split too much", lambda x: tf.split(x, [4, -1]), floats(3))
bad_move("unstack mismatch", lambda x: tf.unstack(x, 2), floats(3, 2))
bad_move("stack mismatch", lambda *xs: tf.stack(xs), floats(3), floats(1))
bad_move("concat mismatch", lambda *xs: tf.concat(xs, 0), floats(2, 3), floats(2, 4))
bad_move("pad negative", tf.pad, floats(3), sizes([[-1, 0]]))
bad_move("reflect too far", partial(tf.pad, paddings=[[3, 0]], mode="REFLECT"), floats(3))
bad_move(
    "mirror gradient too short",
    lambda x: raw.MirrorPadGrad(input=x, paddings=[[2, 1]], mode="REFLECT"),
    floats(5),
)
bad("gather past the end", tf.gather, floats(4, 3), np.int32([1, 4]))
bad("gather before the start", tf.gather, floats(4, 3), np.int64([-1, 0]))
bad("gather from nothing", tf.gather, floats(0, 3), np.int32([0]))
