"""Channels-first, grouped and dilated ops, which stock TensorFlow runs on a CPU only under XLA."""

from functools import partial

import numpy as np
import pytest
from op_cases.table import floats, raw
from op_cases.window_gradients import with_gradients
from support import assert_close, counting, run_stock, run_tegula, tf

# isort: split
import keras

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


def build_network(data_format, groups):
    layers = keras.layers
    formatted = {"data_format": data_format}
    is_first = data_format == "channels_first"
    axis = 1 if is_first else -1
    keras.utils.set_random_seed(0)
    image = keras.Input((3, 12, 10) if is_first else (12, 10, 3))
    x = layers.Conv2D(16, 3, padding="same", use_bias=False, **formatted)(image)
    x = layers.ReLU()(layers.BatchNormalization(axis)(x))
    x = layers.MaxPooling2D(**formatted)(x)
    y = layers.Conv2D(16, 3, padding="same", groups=groups, activation="relu", **formatted)(x)
    y = layers.DepthwiseConv2D(3, **formatted)(layers.ZeroPadding2D(**formatted)(y))
    x = layers.Concatenate(axis)([x, layers.Add()([x, y])])
    x = layers.Conv2DTranspose(8, 2, 2, activation="tanh", **formatted)(x)
    x = layers.AveragePooling2D(3, 2, **formatted)(x)
    x = layers.GlobalAveragePooling2D(**formatted)(x)
    model = keras.Model(image, layers.Dense(4)(x))
    model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=False)
    return model


def fit(model, images, targets):
    model.fit(images, targets, verbose=0, shuffle=False)
    return model.get_weights()


def predict_and_fit(data_format, groups, weights, images, targets):
    """Gives the results of both, and how many kernels each launches once it is warm."""
    model = build_network(data_format, groups)
    model.set_weights(weights)
    images = np.moveaxis(images, 3, 1) if data_format == "channels_first" else images
    results, launches = [], []
    for call in [partial(model.predict, images, verbose=0), partial(fit, model, images, targets)]:
        run = run_tegula(call)
        run.assert_tegula_ran(left=["AssignSubVariableOp", "AssignVariableOp", "Reshape"])
        with counting() as warm:
            call()
        results.append(run.result)
        launches.append(warm.stats["launches"])
    return results, np.array(launches)


@pytest.mark.parametrize("groups", [full(2), full(1)])
def test_keras_network_runs_like_its_channels_last_twin(groups):
    images, targets = floats(4, 12, 10, 3), floats(4, 4)
    model = build_network("channels_last", groups)
    weights = model.get_weights()
    expected = run_stock(lambda: [model.predict(images, verbose=0), fit(model, images, targets)])

    launches = {}
    for data_format in ["channels_first", "channels_last"]:
        results, launches[data_format] = predict_and_fit(
            data_format, groups, weights, images, targets
        )
        assert_close(results, expected, 1e-4)
    np.testing.assert_array_less(launches["channels_first"], launches["channels_last"] + 2)
