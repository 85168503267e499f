"""Mixed precision: Tegula's own setting, and Keras' policies."""

import keras
import numpy as np
import pytest
from support import assert_close, compare, counting, run_stock, run_tegula, stock, tf

import tegula.tensorflow

rng = np.random.default_rng(0)


def floats(*shape):
    return tf.constant(rng.standard_normal(shape), tf.float32)


@pytest.fixture(params=["bfloat16", pytest.param("float16", marks=pytest.mark.full)])
def lowered(request):
    """Turns mixed precision on. Gives a function that rounds as it does."""
    tegula.tensorflow.set_mixed_precision(request.param)
    yield lambda x: tf.cast(tf.cast(x, request.param), tf.float32)
    tegula.tensorflow.set_mixed_precision(None)


def with_gradients(product):
    def function(a, b, upstream):
        result = product(a, b)
        return result, tf.gradients(result, [a, b], upstream)

    return tf.function(function, autograph=False)


@pytest.mark.parametrize(
    ("product", "shapes"),
    [
        pytest.param(tf.matmul, [(9, 37), (37, 19)], id="matmul"),
        pytest.param(
            lambda a, b: tf.einsum("bij,bkj->bki", a, b),
            [(2, 9, 7), (2, 5, 7)],
            id="einsum",
            marks=pytest.mark.full,
        ),
        pytest.param(
            lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), [(2, 6, 6, 3), (3, 3, 3, 5)], id="conv"
        ),
        pytest.param(
            lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME"),
            [(2, 6, 6, 3), (3, 3, 3, 1)],
            id="depthwise",
        ),
        pytest.param(
            lambda x, w: tf.nn.atrous_conv2d(x, w, 2, "SAME"),
            [(2, 6, 6, 3), (3, 3, 3, 5)],
            id="dilated",
            marks=pytest.mark.full,
        ),
    ],
)
def test_products_round_their_operands_and_sum_in_float32(lowered, product, shapes):
    function = with_gradients(product)
    a, b = (floats(*shape) for shape in shapes)
    arguments = a, b, floats(*product(a, b).shape)
    run = run_tegula(function, *arguments)
    run.assert_tegula_ran(left=())
    assert_close(run.result, run_stock(function, *map(lowered, arguments)))
    with pytest.raises(AssertionError):
        assert_close(run.result, run_stock(function, *arguments))


def test_only_float32_products_are_lowered(lowered):
    @tf.function
    def function(x, wide):
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        normal = (x - mean) * tf.math.rsqrt(variance)
        sums = tf.reduce_sum(x * x, 0), tf.einsum("ij->j", x)
        return tf.nn.softmax(normal), sums, wide @ wide

    compare(function, floats(9, 37), tf.cast(floats(9, 9), tf.float64))


def test_weights_and_what_follows_a_product_stay_float32(lowered):
    start, scale, x = floats(37, 19), tf.Variable(floats(19)), floats(9, 37)
    weights = tf.Variable(start)
    run = run_tegula(tf.function(lambda x: (x @ weights) * scale + scale), x)
    run.assert_tegula_ran(left=())
    assert_close(run.result, (lowered(x) @ lowered(start)) * scale + scale)
    np.testing.assert_array_equal(weights, start)


def attend(q, k, v, keep):
    return (tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * 0.25) * keep) @ v


def test_attention_stays_one_kernel(lowered):
    arguments = [floats(2, 40, 16), floats(2, 40, 16), floats(2, 40, 16), floats(2, 40, 40)]
    halves = [tf.cast(x, tegula.tensorflow.get_mixed_precision()) for x in arguments]
    for inputs in [arguments, halves]:
        run = compare(tf.function(attend), *inputs, tolerance=3e-2)
        assert run.stats["launches"] <= 1 + 3, "the kernel, and a conversion of each operand"


def train(policy, initial_scale=None):
    """Gives the loss of each step, and the model."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((6, 6, 3)),
            layers.Conv2D(8, 3, activation="relu", dtype=policy),
            layers.BatchNormalization(dtype=policy),
            layers.Flatten(dtype=policy),
            layers.Dropout(0.1, dtype=policy),
            layers.Dense(4, dtype=policy),
            layers.Activation("linear", dtype="float32"),
        ]
    )
    optimizer = keras.optimizers.SGD(0.05)
    if initial_scale:
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, initial_scale)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"])
    images = np.random.default_rng(1).standard_normal((16, 6, 6, 3)).astype(np.float32)
    return np.float32(
        [model.train_on_batch(images, np.arange(16) % 4)[0] for _ in range(20)]
    ), model


def assert_trains_as_stock(policy, initial_scale=None):
    with stock():
        expected, reference = train(policy, initial_scale)
    with counting() as run:
        losses, model = train(policy, initial_scale)
    run.assert_tegula_ran()
    assert run.stats["product_flops"] > 0
    assert losses[-1] < 0.7 * losses[0]
    assert_close(losses, expected, 3e-2)
    assert all(weights.dtype == "float32" for weights in model.trainable_weights)
    return model, reference


def test_loss_scaling_skips_the_steps_that_overflow():
    scale = 2.0**22
    model, reference = assert_trains_as_stock("mixed_float16", scale)
    assert float(model.optimizer.dynamic_scale) == float(reference.optimizer.dynamic_scale) < scale


@pytest.mark.full
def test_keras_trains_in_bfloat16():
    assert_trains_as_stock("mixed_bfloat16")


@pytest.mark.full
def test_a_float32_model_trains_with_lowered_products(lowered):
    assert_trains_as_stock("float32")
