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


def test_a_users_function_and_what_cannot_be_clustered_stay_with_xla():
    kernel = normal(1, 1, 4, 4)

    def convolve(x):
        return tf.nn.conv2d(x, kernel, 1, "VALID", "NCHW")

    def _conv_xla(x, activation=tf.identity):  # As Keras names its own.
        return activation(convolve(x))

    users, like_keras = (tf.function(each, jit_compile=True) for each in (convolve, _conv_xla))

    @tf.function(input_signature=[tf.TensorSpec((2, 4, 3, 3)), tf.TensorSpec(None)])
    def function(x, of_unknown_rank):
        return like_keras(x), users(x), like_keras(x, tf.tanh), like_keras(of_unknown_rank), -x

    run = compare(function, normal(2, 4, 3, 3), normal(1, 4, 2, 2), left=CALLS)
    assert run.left.total() == 3


@pytest.mark.full
def test_the_convolutions_of_a_saved_model_are_opened(tmp_path):
    model = keras.Sequential([keras.Input((6, 6, 4)), layers.Conv2D(4, 3, groups=2)])
    model(normal(2, 6, 6, 4))
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(str(tmp_path))
    compare(loaded.serve, normal(2, 6, 6, 4))


def test_a_loop_behind_a_convolution_may_change_its_rank():
    layer = layers.Conv2D(4, 1, groups=2)
    layer.build((1, 2, 2, 4))

    @tf.function
    def function(x):
        y = layer(x)
        for _ in tf.range(5):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(y, tf.TensorShape(None))])
            y = tf.tanh(tf.expand_dims(y, 0))
        return y

    run = compare(function, normal(1, 2, 2, 4), left={"ExpandDims", "Tanh"})
    assert "Tanh" in run.left


@pytest.mark.full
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
