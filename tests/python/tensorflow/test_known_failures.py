"""The kinds of fault by which TensorFlow plugins have hurt their users.

More are tested elsewhere: a TensorFlow that the plugin does not know (test_loading.py), one binary
for every version (test_abi.py and the `compat` tests), memory that grows with each call
(test_weights.py), and loss curves that drift, an LSTM's among them (test_training.py).
"""

import itertools

import pytest
from support import (
    assert_close,
    compare,
    counting,
    np,
    run_tegula,
    tegula,
    tf,
)

keras = tf.keras
layers = keras.layers
raw = tf.raw_ops


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_distinct(draws):
    draws = [np.asarray(draw) for draw in draws]
    for first, second in itertools.combinations(draws, 2):
        assert np.mean(np.isclose(first, second)) < 0.1


def assert_fit_tracks_stock(make_layers, inputs, epochs=2, **options):
    """With Keras' defaults, and so with whatever it decides about XLA."""
    targets = normal(len(inputs), 1)

    def train():
        keras.utils.set_random_seed(0)
        first = keras.Input(inputs.shape[1:], dtype=inputs.dtype.name)
        model = keras.Sequential([first, *make_layers(), layers.Flatten(), layers.Dense(1)])
        model.compile(loss="mse", **options)
        losses = model.fit(inputs, targets, 4, epochs, verbose=0, shuffle=False).history["loss"]
        assert np.isfinite(losses).all() and losses[-1] < losses[0]
        return [np.array(losses), *model.get_weights()]

    run = compare(train, left=None, tolerance=2e-3)
    assert "MatMul" not in run.left
    return run


@pytest.mark.parametrize("patterns", [[], pytest.param("all", marks=pytest.mark.full)], ids=str)
def test_no_fused_activation_is_skipped(patterns):
    images = normal(2, 6, 6, 8) * 40
    products = [layers.Dense(8), layers.Conv2D(8, 3), layers.DepthwiseConv2D(3)]
    for layer in products:
        assert np.min(layer(images)) < -1 and np.max(layer(images)) > 6
    activations = [tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu]
    pairs = [(layer, activation) for layer in products for activation in activations]
    # An input for each pair, or the pairs would share a product and nothing would fuse.
    function = tf.function(lambda xs: [g(f(x)) for (f, g), x in zip(pairs, xs, strict=True)])
    tegula.tensorflow.disable_fusion_patterns(None, patterns)
    try:
        compare(function, [tf.constant(images) for _ in pairs])
    finally:
        tegula.tensorflow.clear_disabled_fusion_patterns()


def test_random_state_advances_and_a_seed_replays():
    generator, dropout = tf.random.Generator.from_seed(0), layers.Dropout(0.5, seed=3)
    first_seed = dropout.seed_generator.state.numpy()

    @tf.function
    def draw(x):
        noise = [tf.random.normal([256]), generator.normal([256]), generator.uniform([256])]
        return [tf.tanh(x + each) for each in noise], dropout(x, training=True)

    def draw_thrice():
        tf.random.set_seed(1)
        generator.reset_from_seed(2)
        dropout.seed_generator.state.assign(first_seed)
        return [draw(normal(256)) for _ in range(3)]

    draws = compare(draw_thrice, left=None).result
    assert_distinct(each for noise, _ in draws for each in noise)
    assert len({dropped.tobytes() for _, dropped in draws}) == 3
    assert_close(run_tegula(draw_thrice).result, draws, tolerance=0)


@pytest.mark.parametrize("kind", ["stateful", "stateless"])
def test_random_nodes_in_and_outside_a_loop_have_their_own_streams(kind):
    seeds = keras.random.SeedGenerator(0)
    first_seed, node_seeds = seeds.state.numpy(), itertools.count()

    def draw():
        if kind == "stateless":
            return tf.tanh(keras.random.uniform([256], seed=seeds))
        # Given only a global seed, TensorFlow itself repeats the first node's draws in a loop.
        return tf.tanh(tf.random.uniform([256], seed=next(node_seeds)))

    @tf.function
    def draw_all(count):
        draws = tf.TensorArray(tf.float32, count)
        before = [draw(), draw()]
        for i in tf.range(count):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            draws = draws.write(i, draw())
        return tf.concat([before, draws.stack(), [draw()]], 0)

    def from_the_start():
        tf.random.set_seed(1)
        seeds.state.assign(first_seed)
        return draw_all(tf.constant(3))

    run = compare(from_the_start, left=None)
    assert "Tanh" not in run.left
    assert_distinct(run.result)


def test_stateless_integers_equal_tensorflows():
    ranges = [(tf.int32, -5, 1000), (tf.int32, None, None), (tf.int64, -(2**62), 2**62 + 12345)]

    @tf.function
    def draw(seed):
        return [
            tf.random.stateless_uniform([7, 37], seed, low, high, dtype)
            for dtype, low, high in ranges
        ]

    compare(draw, tf.constant([7, -1]), left={"StatelessRandomGetAlg"})


def test_sorting_is_right_on_both_sides_of_every_tile_size():
    @tf.function(input_signature=[tf.TensorSpec((None, None))])
    def order(x):
        return tf.sort(x * 2), tf.argsort(x * 2), tuple(tf.math.top_k(x * 2, tf.shape(x)[1] // 2))

    rows = [normal(3, 2**power + step) for power in range(1, 12) for step in (-1, 0, 1)]
    compare(lambda: [order(x) for x in rows], left=(), tolerance=0)


@pytest.mark.full
def test_fine_tuning_tracks_stock_over_many_steps():
    def make_layers():
        frozen = [layers.Conv2D(8, 3), layers.BatchNormalization()]
        for layer in frozen:
            layer.trainable = False
        return [*frozen, layers.Activation("gelu"), layers.LayerNormalization()]

    assert_fit_tracks_stock(make_layers, normal(20, 5, 5, 3), epochs=20, optimizer="adam")


def test_batch_norm_honours_every_attribute_value():
    """Or leaves the node to TensorFlow."""
    names = ("is_training", "data_format", "exponential_avg_factor", "epsilon")
    values = itertools.product([False, True], ["NHWC", "NCHW"], [1.0, 0.25], [1e-4, 0.5])
    cases = [dict(zip(names, each, strict=True)) for each in values]

    @tf.function
    def function(x, scale, offset, mean, variance):
        inputs = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
        results = [raw.FusedBatchNormV3(x=tf.tanh(x), **inputs, **case) for case in cases]
        return [
            each[: 3 if case["is_training"] else 1]
            for each, case in zip(results, cases, strict=True)
        ]

    scale, offset, mean, variance = normal(4, 3)
    compare(function, normal(2, 3, 5, 3), scale, offset, mean, np.exp(variance))


def test_no_device_is_listed_that_keras_would_take_for_a_gpu():
    assert {device.device_type for device in tf.config.list_physical_devices()} == {"CPU"}
    model = keras.Sequential([keras.Input((4,)), layers.Dense(2)])
    model.compile(loss="mse")
    assert not model.jit_compile
    compare(lambda x: model.predict(x, verbose=0), normal(3, 4), left=None)


@pytest.mark.full
def test_a_default_gru_trains_on_an_embedding():
    tokens = np.random.default_rng(0).integers(0, 11, (8, 3), np.int32)
    run = assert_fit_tracks_stock(lambda: [layers.Embedding(11, 8), layers.GRU(8)], tokens)
    assert not any("Cudnn" in op for op in run.left)


@pytest.mark.full
def test_a_grouped_convolution_trains():
    def make_layers():
        return [layers.Conv2D(4, 1), layers.Conv2D(6, 3, groups=2)]

    run = assert_fit_tracks_stock(make_layers, normal(8, 5, 5, 3))
    assert not any("Call" in op or "Conv" in op for op in run.left)


HUGE = {
    "an output": lambda cube: cube,
    "an intermediate result": lambda cube: tf.reduce_sum(cube @ cube),
}


@pytest.mark.parametrize("what", HUGE)
def test_running_out_of_memory_is_reported_as_that_and_the_process_goes_on(what):
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def function(x):
        return HUGE[what](tf.tanh(tf.broadcast_to(x, [tf.size(x)] * 3)))

    # More than an address space holds, whatever the system's policy of overcommitting.
    request = r"\d{16,} bytes|shape\[65536,65536,65536\]"
    with counting() as run, pytest.raises(tf.errors.ResourceExhaustedError, match=request):
        function(tf.ones(2**16))
    run.assert_tegula_ran()
    compare(function, normal(5))
