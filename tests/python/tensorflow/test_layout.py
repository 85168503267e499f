"""Channels-first, grouped and dilated ops, which stock TensorFlow runs on a CPU only under XLA."""

from functools import partial

import pytest
from op_cases.table import floats, raw
from op_cases.window_gradients import with_gradients
from support import assert_close, run_stock, run_tegula, tf

full = partial(pytest.param, marks=pytest.mark.full)


def conv(strides, padding, data_format="NCHW", dilations=1):
    return lambda x, kernel: tf.nn.conv2d(x, kernel, strides, padding, data_format, dilations)


def depthwise(x, kernel):
    return raw.DepthwiseConv2dNative(
        input=x,
        filter=kernel,
        strides=[1, 1, 1, 1],
        padding="SAME",
        data_format="NCHW",
        dilations=[1, 1, 2, 3],
    )


def conv3d(x, kernel):
    return tf.nn.conv3d(x, kernel, [1, 1, 2, 1, 1], "SAME", "NCDHW", [1, 1, 1, 2, 1])


def pools(x):
    x = tf.nn.max_pool2d(x, [3, 2], [2, 1], "SAME", "NCHW")
    return tf.nn.avg_pool2d(x, [2, 3], [1, 2], "SAME", "NCHW")


def pools3d(x):
    x = tf.nn.max_pool3d(x, 2, [1, 2, 1], "VALID", "NCDHW")
    return tf.nn.avg_pool3d(x, [3, 1, 2], 2, "SAME", "NCDHW")


IMAGE = (2, 6, 9, 10)
EXPLICIT = [[0, 0], [0, 0], [2, 0], [1, 3]]


@pytest.mark.parametrize("knows_positions", [True, full(False)])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        pytest.param(conv([2, 1], EXPLICIT), [IMAGE, (3, 2, 6, 5)], id="explicit"),
        pytest.param(conv(2, "SAME"), [IMAGE, (3, 3, 2, 15)], id="grouped"),
        pytest.param(conv(2, "SAME", dilations=[2, 3]), [IMAGE, (3, 2, 3, 4)], id="all at once"),
        pytest.param(depthwise, [IMAGE, (3, 2, 6, 2)], id="depthwise"),
        pytest.param(pools, [IMAGE], id="pools"),
        full(conv(1, "VALID", dilations=[2, 3]), [IMAGE, (3, 2, 6, 5)], id="dilated"),
        full(conv(1, "SAME", "NHWC"), [IMAGE, (3, 3, 1, 20)], id="one input a group"),
        full(conv(1, "VALID", "NHWC"), [IMAGE, (1, 1, 5, 2)], id="one output a group"),
        full(conv(9, "SAME"), [IMAGE, (4, 10, 3, 4)], id="wide stride"),
        full(conv3d, [(2, 4, 3, 5, 4), (2, 2, 3, 2, 6)], id="3d"),
        full(pools3d, [(2, 3, 5, 4, 4)], id="pools 3d"),
    ],
)
def test_op_and_its_gradients_match_xla(function, shapes, knows_positions):
    inputs = [floats(*shape) for shape in shapes]
    signature = [tf.TensorSpec(shape) for shape in shapes]
    if not knows_positions:
        signature[0] = tf.TensorSpec([None] * len(shapes[0]))
    function = with_gradients(function)
    run = run_tegula(tf.function(function, signature, autograph=False), *inputs)
    run.assert_tegula_ran(left=())
    expected = run_stock(tf.function(function, jit_compile=True, autograph=False), *inputs)
    assert_close(run.result, expected, 2e-5)
