"""The gradients of convolutions and pooling."""

from functools import partial

import numpy as np
from support import tf

from .table import floats, good, integers, raw, weights
from .windows import EXPLICIT, conv, depthwise


def with_gradients(function):
    """Gives the result, and each input's gradient for a loss that tells the results apart."""

    def run(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        return y, tape.gradient(y, inputs, y * y - y)

    return run


for name, function, kernel in [
    ("3x3", conv(), (3, 3, 6, 19)),
    ("1x1 strided", conv(2), (1, 1, 6, 19)),
    ("even", conv([2, 3], "VALID"), (4, 2, 6, 5)),
    ("explicit", conv(1, EXPLICIT), (3, 3, 6, 5)),
    ("wide stride", conv(9), (10, 9, 6, 5)),
    ("spaced", partial(tf.nn.atrous_conv2d, rate=2, padding="SAME"), (3, 3, 6, 5)),
    ("depthwise", depthwise(), (3, 3, 6, 1)),
    ("depthwise multiplied", depthwise(2, "VALID"), (2, 3, 6, 2)),
]:
    good(f"conv gradients {name}", with_gradients(function), floats(2, 9, 10, 6), weights(*kernel))
for window in [(2, 2, "VALID"), (3, 2, "SAME"), ([2, 3], [3, 1], "SAME")]:
    good(
        f"max pool gradient {window}",
        with_gradients(lambda x, window=window: tf.nn.max_pool2d(x, *window)),
        integers(2, 7, 10, 19, low=-2, high=3, dtype=np.float32),
    )
good(
    "biases",
    lambda x, b: (
        [raw.BiasAddV1(value=x, bias=b)]
        + [raw.BiasAddGrad(out_backprop=x, data_format=f) for f in ("NHWC", "NCHW")]
    ),
    floats(2, 3, 4, 5),
    floats(5),
)
