"""Windows and images."""

from functools import partial

import numpy as np
from support import tf

from .elementwise import CORNERS
from .table import (
    ALL_DTYPES,
    FLOATS,
    UNKNOWN,
    bad,
    bad_move,
    bools,
    exact,
    floats,
    good,
    integers,
    left,
    raw,
    sizes,
    weights,
    with_nan,
    without,
)

REALS = without(ALL_DTYPES, np.bool_)
PIXELS = without(REALS, np.uint32, np.uint64)


def conv(strides=1, padding="SAME", dilations=1):
    return partial(tf.nn.conv2d, strides=strides, padding=padding, dilations=dilations)


def depthwise(stride=1, padding="SAME", dilations=None):
    strides = [1, stride, stride, 1]
    return partial(tf.nn.depthwise_conv2d, strides=strides, padding=padding, dilations=dilations)


def transposed(x, kernel, shape, strides, padding):
    return tf.nn.conv_transpose(x, kernel, [tf.shape(x)[0], *shape], strides, padding)


EXPLICIT = [[0, 0], [2, 0], [1, 3], [0, 0]]
for name, function, kernel in [
    ("3x3", conv(), (3, 3, 6, 19)),
    ("1x1 strided", conv(2), (1, 1, 6, 19)),
    ("even", conv([2, 3]), (4, 2, 6, 5)),
    ("valid", conv(2, "VALID"), (3, 3, 6, 5)),
    ("explicit", conv(1, EXPLICIT), (3, 3, 6, 5)),
    ("dilated", conv(1, "SAME", [2, 3]), (3, 3, 6, 5)),
    ("grouped", conv(2), (3, 3, 2, 15)),
    ("one channel a group", conv(), (3, 3, 1, 12)),
    ("depthwise", depthwise(), (3, 3, 6, 1)),
    ("depthwise multiplied", depthwise(2, "VALID"), (2, 3, 6, 2)),
    ("depthwise spaced", depthwise(1, "SAME", [2, 3]), (3, 3, 6, 1)),
    ("spaced", partial(tf.nn.atrous_conv2d, rate=2, padding="SAME"), (3, 3, 6, 5)),
    ("spaced valid", partial(tf.nn.atrous_conv2d, rate=3, padding="VALID"), (2, 3, 6, 5)),
]:
    good(f"conv {name}", function, floats(2, 9, 10, 6), weights(*kernel))
good(
    "conv spaced in each dtype",
    partial(tf.nn.atrous_conv2d, rate=2, padding="SAME"),
    floats(1, 5, 6, 2),
    weights(2, 2, 2, 3),
    dtypes=[np.float16, np.int32],
)
good("conv unknown filter", conv(), floats(2, 5, 6, 4), floats(3, 2, 4, 5))
good("conv without outputs", conv(), floats(2, 5, 6, 4), floats(3, 2, 4, 0))
good("conv too small", conv(2, "VALID"), floats(1, 2, 5, 4), weights(3, 3, 4, 5), ways=[UNKNOWN])
good("conv empty batch", conv(), floats(0, 5, 6, 4), weights(3, 3, 4, 5))
good("conv 1d", partial(tf.nn.conv1d, stride=2, padding="SAME"), floats(2, 19, 3), weights(5, 3, 7))
good(
    "conv 1d spaced",
    partial(tf.nn.convolution, padding="SAME", dilations=2),
    floats(2, 19, 3),
    weights(3, 3, 7),
)
good(
    "conv 3d",
    partial(tf.nn.conv3d, strides=[1, 1, 2, 1, 1], padding="SAME"),
    floats(2, 4, 5, 6, 3),
    weights(2, 3, 3, 3, 5),
)
for taps, strides, padding, shape in [
    ((2, 2), 2, "SAME", (8, 10)),
    ((3, 3), 2, "SAME", (7, 10)),
    ((4, 1), [2, 3], "VALID", (11, 13)),
    ((3, 3), 1, "SAME", (4, 5)),
]:
    good(
        f"conv transposed {taps} {strides} {padding}",
        partial(transposed, shape=[*shape, 6], strides=strides, padding=padding),
        floats(2, 4, 5, 3),
        weights(*taps, 6, 3),
        group="transposed convolutions",
    )
good(
    "conv transposed to an input",
    lambda x, kernel, shape: tf.nn.conv2d_transpose(x, kernel, shape, 2),
    floats(2, 4, 5, 3),
    weights(5, 4, 6, 3),
    sizes([2, 7, 10, 6]),
)
good(
    "conv transposed 3d",
    partial(transposed, shape=[4, 3, 4, 2], strides=[2, 1, 1], padding="SAME"),
    floats(1, 2, 3, 4, 3),
    weights(3, 2, 2, 2, 3),
)
for window in [(2, 2, "VALID"), (3, 2, "SAME"), ([2, 3], 1, "SAME"), (1, 2, "VALID")]:
    good(
        f"pool {window}",
        lambda x, window=window: [tf.nn.max_pool2d(x, *window), tf.nn.avg_pool2d(x, *window)],
        floats(2, 7, 10, 19) - 2,
        group="pools",
    )
exact(
    "pool corners",
    lambda x: tf.nn.max_pool1d(x, 2, 2, "VALID"),
    CORNERS[None, [14, 4, 4, 14, 13, 13, 14, 14], None],
)
good("pool nan", lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), with_nan(floats(1, 7, 7, 19)))
good(
    "pool 3d",
    lambda x: [pool(x, 3, 2, "SAME") for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d)],
    floats(2, 4, 5, 6, 3),
)
exact(
    "pool 3d infinities",
    lambda x: tf.nn.max_pool3d(x, 2, 2, "SAME"),
    np.full((1, 2, 2, 3, 1), -np.inf, np.float32),
)
exact(
    "patches",
    lambda x: [
        tf.image.extract_patches(x, [1, 3, 2, 1], [1, 2, 1, 1], [1, 1, 3, 1], "SAME"),
        tf.image.extract_patches(x, [1, 2, 3, 1], [1, 2, 3, 1], [1, 2, 1, 1], "VALID"),
        tf.extract_volume_patches(x[None], [1, 2, 2, 3, 1], [1, 1, 2, 2, 1], "SAME"),
    ],
    floats(2, 7, 8, 3),
    dtypes=REALS,
)
exact(
    "space to batch",
    lambda x: tf.space_to_batch(x, [2, 3], [[1, 0], [0, 2]]),
    floats(2, 5, 4, 3),
    dtypes=REALS,
)
exact(
    "batch to space",
    lambda x: tf.batch_to_space(x, [2, 3], [[1, 0], [0, 2]]),
    floats(12, 3, 2, 3),
    dtypes=REALS,
)
exact(
    "depth and space",
    lambda x: [tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 2)],
    floats(2, 4, 6, 12),
    dtypes=ALL_DTYPES,
)
for corners, centers in [(False, False), (True, False), (False, True)]:
    for op in [raw.ResizeNearestNeighbor, raw.ResizeBilinear, raw.ResizeBicubic]:
        resize = partial(op, align_corners=corners, half_pixel_centers=centers)
        good(
            f"{op.__name__} {corners} {centers}",
            lambda x, size, resize=resize: resize(images=x, size=size),
            floats(2, 6, 9, 5),
            sizes([11, 4]),
            dtypes=PIXELS if centers else FLOATS[:1],
            group=op.__name__,
        )
good(
    "resize to the same size",
    lambda x: tf.image.resize(x, [4, 5]),
    np.where(bools(2, 4, 5, 3), floats(2, 4, 5, 3), np.float32(-np.inf)),
)
good(
    "resize bytes",
    lambda x: tf.image.resize(x, tf.shape(x)[1:3] * 2),
    integers(1, 3, 4, 3, dtype=np.uint8),
)

bad("conv channels", conv(), floats(1, 5, 5, 3), weights(3, 3, 2, 4))
bad("conv without taps", conv(), floats(1, 5, 5, 2), floats(0, 3, 2, 4))
bad("conv far too small", conv(1, "VALID"), floats(1, 2, 5, 2), weights(5, 3, 2, 4))
bad("depthwise channels", depthwise(), floats(1, 5, 5, 1), weights(3, 3, 2, 1))
bad(
    "transposed size",
    partial(transposed, shape=[12, 8, 2], strides=2, padding="SAME"),
    floats(1, 4, 4, 3),
    weights(3, 3, 2, 3),
)
bad("pool far too small", lambda x: tf.nn.max_pool2d(x, 5, 1, "VALID"), floats(1, 2, 5, 2))
bad_move("space with a remainder", lambda x: tf.space_to_batch(x, [2], [[0, 0]]), floats(1, 5))
bad("resize to nothing", tf.image.resize, floats(1, 2, 2, 1), sizes([0, 2]))
left(
    "pool over channels",
    lambda x: tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
    floats(1, 2, 2, 4),
)
