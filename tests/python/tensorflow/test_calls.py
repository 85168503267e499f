"""The convolutions that Keras hands to XLA join clusters. Other compiled functions do not."""

import pytest
from support import compare, np, run_script, tf

keras = tf.keras
layers = keras.layers

CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
FIRST = {"data_format": "channels_first"}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


LAYERS = {
    "grouped": ((6, 6, 4), lambda: layers.Conv2D(4, 3, groups=2, padding="same")),
    "channels first": ((4, 7, 7), lambda: layers.Conv2D(4, 3, strides=2, **FIRST)),
    "one axis": ((4, 9), lambda: layers.Conv1D(4, 3, groups=2, **FIRST)),
    "three axes": ((2, 4, 4, 4), lambda: layers.Conv3D(2, 2, **FIRST)),
    "dilated": ((9, 9, 4), lambda: layers.Conv2D(4, 2, dilation_rate=2, groups=2)),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.compat if name == "grouped" else pytest.mark.full)
        for name in LAYERS
    ],
)
def test_a_training_step_is_one_cluster(name):
    shape, make_layer = LAYERS[name]
    model = keras.Sequential([keras.Input(shape), make_layer(), layers.ReLU(), make_layer()])
    start = model.get_weights()

    @tf.function(input_signature=[tf.TensorSpec((None, *shape))])
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x)))
        for weight, gradient in zip(model.weights, tape.gradient(loss, model.weights), strict=True):
            weight.assign_sub(gradient * 0.1)
        return loss

    def train():
        model.set_weights(start)
        return [step(normal(3, *shape)) for _ in range(2)], model.get_weights()

    assert len(compare(train, left={"AssignVariableOp"}).clusters) == 1


def test_a_convolution_in_a_loop_sees_the_updates_before_it():
    layer = layers.Conv2D(4, 1, use_bias=False, **FIRST)
    layer.build((2, 4, 3, 3))

    @tf.function
    def function(x):
        layer.kernel.assign(normal(1, 1, 4, 4))
        for i in tf.range(3):
            if i > 0:
                x = tf.tanh(layer(x))
            layer.kernel.assign_add(layer.kernel * tf.reduce_mean(x))
            x = layer(x * 0.5)
        return x

    compare(function, normal(2, 4, 3, 3), left={"AssignVariableOp"})


def test_what_cannot_be_clustered_stays_with_xla():
    kernel = normal(1, 1, 4, 4)

    def convolve(x):
        return tf.nn.conv2d(x, kernel, 1, "VALID", "NCHW")

    alone = tf.function(convolve, jit_compile=True)
    larger = tf.function(lambda x: tf.tanh(convolve(x)), jit_compile=True)

    @tf.function(input_signature=[tf.TensorSpec((2, 4, 3, 3)), tf.TensorSpec(None)])
    def function(x, of_unknown_rank):
        return tf.exp(alone(x)), larger(x), alone(of_unknown_rank)

    run = compare(function, normal(2, 4, 3, 3), normal(1, 4, 2, 2), left=CALLS)
    assert run.left.total() == 2


def test_a_convolution_that_does_not_pay_stays_with_xla():
    run_script(
        """
        from support import np, run_tegula, tf

        layer = tf.keras.layers.Conv2D(2, 1, groups=2)
        x = np.ones((1, 2, 2, 2), np.float32)
        expected = layer(x)
        run = run_tegula(tf.function(layer), x)
        assert (run.stats["clusters"], run.left["StatefulPartitionedCall"]) == (0, 1), run.left
        np.testing.assert_array_equal(run.result, expected)
        """,
        TEGULA_CLUSTER="auto",
    )
