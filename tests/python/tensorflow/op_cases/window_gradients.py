"""The gradients of convolutions, pooling and resizing, and batch norm in training."""

from functools import partial

import numpy as np
from support import tf

from .table import (
    FLOATS,
    HALVES,
    UNKNOWN,
    Fixed,
    bad,
    exact,
    floats,
    good,
    integers,
    left,
    raw,
    rng,
    sizes,
    weights,
)
from .windows import EXPLICIT, PIXELS, REALS, conv, depthwise

SINGLE = [np.float32]
FLOATS_3D = [np.float32, HALVES[1]]


def with_gradients(function):
    """Gives the result, and each input's gradient for a loss that tells the results apart."""

    def run(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        return y, tape.gradient(y, inputs, y * y - y)

    return run


def ties(*shape):
    return integers(*shape, low=-2, high=3, dtype=np.float32)


for name, function, kernel, dtypes in [
    ("3x3", conv(), (3, 3, 6, 19), SINGLE),
    ("1x1 strided", conv(2), (1, 1, 6, 19), SINGLE),
    ("even", conv([2, 3], "VALID"), (4, 2, 6, 5), FLOATS),
    ("explicit", conv(1, EXPLICIT), (3, 3, 6, 5), SINGLE),
    ("wide stride", conv(9), (10, 9, 6, 5), SINGLE),
    ("spaced", partial(tf.nn.atrous_conv2d, rate=2, padding="SAME"), (3, 3, 6, 5), SINGLE),
    ("depthwise", depthwise(), (3, 3, 6, 1), SINGLE),
    ("depthwise multiplied", depthwise(2, "VALID"), (2, 3, 6, 2), FLOATS),
]:
    good(
        f"conv gradients {name}",
        with_gradients(function),
        floats(2, 9, 10, 6),
        weights(*kernel),
        dtypes=dtypes,
        slack=2,
    )
good(
    "conv gradients unknown filter",
    with_gradients(conv(2, EXPLICIT)),
    floats(2, 5, 6, 4),
    floats(3, 2, 4, 5),
    ways=[UNKNOWN],
)
good("conv gradients empty", with_gradients(conv()), floats(0, 5, 6, 4), weights(3, 3, 4, 5))
good(
    "conv gradients 3d",
    with_gradients(partial(tf.nn.conv3d, strides=[1, 1, 2, 1, 1], padding="SAME")),
    floats(2, 3, 5, 4, 3),
    weights(2, 3, 1, 3, 5),
    dtypes=FLOATS,
    slack=2,
)
good(
    "conv input gradient of given positions",
    lambda x, kernel: raw.Conv2DBackpropInput(
        input_sizes=[5, 6], filter=kernel, out_backprop=x, strides=[1] * 4, padding="VALID"
    ),
    floats(2, 4, 4, 3),
    weights(2, 3, 5, 3),
    dtypes=[np.float32, np.int32],
)


def max_pools(x, size, stride, padding):
    """Both versions of the op, each with its gradient."""
    window = {"ksize": [1, *size, 1], "strides": [1, *stride, 1], "padding": padding}
    y, z = raw.MaxPool(input=x, **window), raw.MaxPoolV2(input=x, **window)
    return [
        raw.MaxPoolGrad(orig_input=x, orig_output=y, grad=y, **window),
        raw.MaxPoolGradV2(orig_input=x, orig_output=z, grad=z, **window),
    ]


for window in [(2, 2, "VALID"), (3, 2, "SAME"), ([2, 3], [3, 1], "SAME"), ([7, 8], 1, "VALID")]:
    good(
        f"pool gradients {window}",
        lambda x, window=window: [
            with_gradients(lambda x, pool=pool: pool(x, *window))(x)
            for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)
        ],
        ties(2, 7, 10, 19),
        dtypes=FLOATS if window[0] == 3 else SINGLE,
        group="pool gradients",
    )
good(
    "max pool gradients in each dtype",
    partial(max_pools, size=[3, 2], stride=[2, 2], padding="SAME"),
    ties(2, 5, 6, 3),
    dtypes=PIXELS,
)
good(
    "max pool gradient explicit",
    with_gradients(lambda x: tf.nn.max_pool2d(x, [3, 4], 2, EXPLICIT)),
    ties(2, 7, 10, 3),
)
exact(
    "max pool gradient corners",
    lambda x, gradient: raw.MaxPoolGrad(
        orig_input=x,
        orig_output=gradient,
        grad=gradient,
        ksize=[1, 3, 3, 1],
        strides=[1, 2, 2, 1],
        padding="SAME",
    ),
    rng.choice(
        np.float32([np.nan, -np.inf, np.finfo(np.float32).min, -0.0, 0, np.inf]),
        (4, 5, 5, 19),
        p=[0.3, 0.5, 0.05, 0.05, 0.05, 0.05],
    ),
    integers(4, 3, 3, 19, dtype=np.float32),
)
good(
    "pool gradients 3d",
    lambda x: [
        with_gradients(lambda x, pool=pool: pool(x, [3, 2, 2], 2, "SAME"))(x)
        for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d)
    ],
    ties(2, 5, 4, 3, 3),
    dtypes=FLOATS_3D,
)

for corners, centers in [(False, False), (True, False), (False, True)]:
    alignment = {"align_corners": corners, "half_pixel_centers": centers}
    good(
        f"resize nearest gradient {corners} {centers}",
        lambda x, size, how=alignment: raw.ResizeNearestNeighborGrad(grads=x, size=size, **how),
        floats(2, 11, 4, 5),
        sizes([6, 9]),
        dtypes=[*FLOATS, np.int8, np.uint8, np.int32] if centers else SINGLE,
        group="nearest gradients",
    )
    good(
        f"resize bilinear gradient {corners} {centers}",
        lambda x, image, how=alignment: raw.ResizeBilinearGrad(
            grads=x, original_image=image, **how
        ),
        Fixed(floats(2, 11, 4, 5)),
        floats(2, 6, 9, 5),
        dtypes=FLOATS if centers else SINGLE,
        group="bilinear gradients",
    )
    good(
        f"resize bicubic gradient {corners} {centers}",
        lambda x, image, how=alignment: raw.ResizeBicubicGrad(grads=x, original_image=image, **how),
        Fixed(floats(2, 11, 4, 5)),
        floats(2, 6, 9, 5),
        dtypes=FLOATS[:2] if centers else SINGLE,
        group="bicubic gradients",
    )

good(
    "biases",
    lambda x, b: (
        [raw.BiasAddV1(value=x, bias=b), raw.BiasAdd(value=x, bias=b)]
        + [raw.BiasAddGrad(out_backprop=x, data_format=f) for f in ("NHWC", "NCHW")]
    ),
    floats(2, 3, 4, 5),
    floats(5),
    dtypes=REALS,
)


def batch_norm(x, gradient, scale, offset, mean, variance, version, factor, **options):
    """The outputs that have a meaning, and the gradients."""
    training = options["is_training"]
    outputs = getattr(raw, f"FusedBatchNorm{version}")(
        x=x,
        scale=scale,
        offset=offset,
        mean=mean,
        variance=variance * variance,
        exponential_avg_factor=factor,
        **options,
    )
    spaces = [*(outputs[3:5] if training else [mean, variance * variance]), *outputs[5:]]
    gradients = getattr(raw, f"FusedBatchNormGrad{version}")(
        y_backprop=gradient,
        x=x,
        scale=scale,
        **{f"reserve_space_{i + 1}": space for i, space in enumerate(spaces)},
        **options,
    )
    return list(outputs[: 5 if training else 3]), list(gradients)


for version, layout, training, factor, shape in [
    ("", "NHWC", True, 1, (2, 5, 3, 4)),
    ("V2", "NCHW", True, 0.25, (2, 4, 3, 5)),
    ("V3", "NHWC", False, 1, (2, 5, 3, 4)),
    ("V3", "NCDHW", True, 0.5, (2, 4, 3, 2, 3)),
    ("V3", "NHWC", True, 0.5, (1, 1, 1, 4)),
]:
    good(
        f"batch norm {version} {layout} {training} {shape}",
        partial(
            batch_norm,
            version=version,
            factor=factor,
            data_format=layout,
            is_training=training,
            epsilon=0.01,
        ),
        floats(*shape) + 3,
        floats(*shape),
        *(Fixed(floats(4)) for _ in range(4)),
        dtypes=SINGLE + HALVES if version and shape[0] > 1 else SINGLE,
    )
good(
    "batch norm on a tape",
    with_gradients(lambda *inputs: tf.compat.v1.nn.fused_batch_norm(*inputs)[0]),
    floats(2, 5, 3, 4),
    floats(4),
    floats(4),
)
good(
    "batch norm of nothing",
    lambda x, *vectors: [
        (outputs[:3], gradients)
        for training in (True, False)
        for outputs, gradients in [batch_norm(x, x, *vectors, "V3", 1, is_training=training)]
    ],
    floats(0, 2, 2, 4),
    *(floats(4) for _ in range(4)),
    ways=[UNKNOWN],
)


def filter_gradient(x, gradient):
    return raw.Conv2DBackpropFilter(
        input=x, filter_sizes=[3, 3, 2, 4], out_backprop=gradient, strides=[1] * 4, padding="SAME"
    )


POOL = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
for name, shape in [("batch", (2, 5, 5, 4)), ("size", (1, 5, 4, 4)), ("channels", (1, 5, 5, 3))]:
    bad(f"filter gradient {name}", filter_gradient, floats(1, 5, 5, 2), floats(*shape))
bad(
    "max pool gradient size",
    lambda x, y: raw.MaxPoolGrad(orig_input=x, orig_output=y, grad=y, **POOL),
    floats(1, 4, 4, 2),
    floats(1, 3, 2, 2),
)
bad(
    "resize gradient to nothing",
    lambda x, size: raw.ResizeNearestNeighborGrad(grads=x, size=size),
    floats(1, 2, 2, 1),
    sizes([0, 2]),
)
bad(
    "batch norm scale",
    lambda x, scale: tf.compat.v1.nn.fused_batch_norm(x, scale, scale)[0],
    floats(2, 3, 3, 4),
    floats(3),
)
left(
    "pool of a computed window",
    lambda x, size: raw.MaxPoolV2(input=x, ksize=size, strides=size, padding="VALID"),
    floats(1, 4, 4, 2),
    sizes([1, 2, 2, 1]),
)
