"""State that outlives a call: files, random generators, iterators, Sessions and trained weights."""

import keras
import numpy as np
import pytest
from on_device import DEVICE, launching
from support import assert_close, counting, run_script, tf, to_numpy

pytestmark = pytest.mark.sampled(3)

CPU = "/device:CPU:0"
MATRIX = np.arange(12, dtype=np.float32).reshape(4, 3)


def on_both(function):
    with tf.device(CPU):
        expected = to_numpy(function())
    with tf.device(DEVICE):
        return to_numpy(function()), expected


# Files.


class Table(tf.Module):
    def __init__(self, values):
        self.values = tf.Variable(values)

    @tf.function(input_signature=[tf.TensorSpec((4, 3))])
    def add(self, x):
        return self.values.assign_add(x)


def make_dense():
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, kernel_initializer="zeros")])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each holds twice MATRIX, as the device has just computed it."""
    folder = tmp_path_factory.mktemp("files")
    with launching():
        table, model = Table(MATRIX), make_dense()
        table.values.assign_add(MATRIX)
        tf.train.Checkpoint(table=table).write(folder / "checkpoint")
        tf.saved_model.save(table, folder / "saved")
        model.weights[0].assign_add(2 * MATRIX)
        model.save_weights(folder / "dense.weights.h5")
    return folder


@pytest.mark.compat
def test_files_are_restored_to_the_device(files):
    with launching():
        table, model = Table(0 * MATRIX), make_dense()
        tf.train.Checkpoint(table=table).read(files / "checkpoint").assert_consumed()
        loaded = tf.saved_model.load(files / "saved")
        model.load_weights(files / "dense.weights.h5")
        results = [table.add(MATRIX), loaded.add(MATRIX), model.weights[0].value.assign_add(MATRIX)]
    for variable in (table.values, loaded.values, model.weights[0].value):
        assert variable.device.endswith(DEVICE)
    assert_close([each.numpy() for each in results], [3 * MATRIX] * 3, 0)


@pytest.mark.full
def test_files_load_without_tegula(files):
    run_script(f"""
        import sys, keras, numpy as np, tensorflow as tf
        matrix = np.arange(12, dtype=np.float32).reshape(4, 3)
        table = tf.train.Checkpoint(values=tf.Variable(0 * matrix))
        tf.train.Checkpoint(table=table).read("{files}/checkpoint").assert_consumed()
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
        model.load_weights("{files}/dense.weights.h5")
        loaded = tf.saved_model.load("{files}/saved")
        for values in (table.values, model.weights[0], loaded.add(0 * matrix)):
            np.testing.assert_array_equal(values.numpy(), 2 * matrix)
        assert "tegula" not in sys.modules and not tf.config.list_physical_devices("TEGULA")
    """)


# Random numbers.


def test_a_generator_advances_and_replays():
    def draw():
        generator = tf.random.Generator.from_seed(7)
        values = [generator.uniform_full_int([5], tf.uint32) for _ in range(2)]
        generator.skip(1 << 56)  # It carries into the second word.
        values += [generator.uniform_full_int([5], tf.uint32), generator.state.read_value()]
        generator.reset_from_seed(7)
        return [*values, generator.uniform_full_int([5], tf.uint32)]

    values, expected = on_both(draw)
    assert_close(values, expected)
    assert not np.array_equal(values[0], values[1])
    np.testing.assert_array_equal(values[0], values[-1])


def test_ops_whose_state_is_a_variable():
    def draw():
        state = tf.Variable(np.int64([1, 2, 3]))
        common = {"resource": state.handle, "algorithm": 1, "shape": [6]}
        tf.raw_ops.RngSkip(resource=state.handle, algorithm=1, delta=5)
        return [
            tf.raw_ops.StatefulStandardNormalV2(**common),
            tf.raw_ops.StatefulTruncatedNormal(**common),
            tf.raw_ops.StatefulUniform(**common),
            tf.raw_ops.StatefulUniformFullInt(**common),
            tf.raw_ops.StatefulUniformInt(**common, minval=2, maxval=90),
            tf.raw_ops.StatefulRandomBinomial(**common, counts=9.0, probs=0.5),
            state.read_value(),
        ]

    assert_close(*on_both(draw), 0)


def test_random_ops_advance_and_replay():
    def draw(seed):
        tf.random.set_seed(seed)

        @tf.function
        def inside_and_outside():
            inside = tf.while_loop(
                lambda i, _: i < 1, lambda i, _: (i + 1, tf.random.uniform([4])), (0, tf.zeros([4]))
            )
            return inside[1], tf.random.uniform([4]), tf.random.uniform([4])

        eager = [tf.random.uniform([4]) for _ in range(2)]
        return [*eager, *inside_and_outside(), *inside_and_outside()]

    assert_close(*on_both(lambda: draw(3)), 0)
    with tf.device(DEVICE):
        assert len({each.numpy().tobytes() for each in draw(None)}) == 8


@pytest.mark.full
@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_stateless_integers_equal_the_cpus(dtype):
    assert_close(*on_both(lambda: tf.random.stateless_uniform([301], [4, 5], -7, 1000, dtype)))


# Iterators.


def test_iterators():
    def run():
        offset = tf.Variable(MATRIX[1])
        rows = tf.data.Dataset.from_tensor_slices(tf.constant(MATRIX)).map(lambda x: x + offset)
        total = tf.Variable(np.zeros(3, np.float32))

        @tf.function
        def consume(iterator):
            total.assign_add(next(iterator))
            optional = iterator.get_next_as_optional()
            if optional.has_value():
                total.assign_add(optional.get_value())
            for row in iterator:
                total.assign_add(row)

        consume(iter(rows))
        named = rows.map(lambda x: (x, "name")).prefetch(1)
        first, name = iter(named).get_next_as_optional().get_value()
        moved = rows.apply(tf.data.experimental.prefetch_to_device(total.device))
        return [total.read_value(), first, name, *rows, *moved]

    assert_close(*on_both(run))


# Sessions.


@pytest.mark.compat
@pytest.mark.parametrize("use_resource", [True, False])
def test_variables_of_a_session(use_resource):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), tf.device(DEVICE):
        variable = v1.Variable(MATRIX, use_resource=use_resource)
        add = v1.assign_add(variable, MATRIX)
        scatter = v1.scatter_add(variable, [1], MATRIX[:1])
        items = tf.raw_ops.TensorArrayV3(size=1, dtype=tf.float32)
        flow = tf.raw_ops.TensorArrayWriteV3(
            handle=items.handle, index=0, value=variable, flow_in=items.flow
        )
        read = tf.raw_ops.TensorArrayReadV3(
            handle=items.handle, index=0, flow_in=flow, dtype=tf.float32
        )
        with v1.Session(config=v1.ConfigProto(allow_soft_placement=True)) as session:
            with pytest.raises(tf.errors.OpError):
                session.run(add.op)
            session.run(variable.initializer)
            with counting() as run:
                session.run(add.op)
            session.run(scatter.op)
            expected = 2 * MATRIX
            expected[1] += MATRIX[0]
            assert_close(session.run([variable, read]), [expected] * 2, 0)
    assert (run.stats["launches"] > 0) == use_resource


# Training.


def train(make_layers, make_optimizer, x):
    """Gives the losses and weights on the CPU and on the device, and the last step's counters."""
    y = np.random.default_rng(1).normal(size=(len(x), 4)).astype(np.float32)
    results, start = [], None
    for device in (CPU, DEVICE):
        with tf.device(device):
            model = keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype), *make_layers()])
            start = start or [
                np.random.default_rng(2).normal(0, 0.3, each.shape) for each in model.weights
            ]
            model.set_weights(start)
            model.compile(make_optimizer(), "mse")
            losses = [float(model.train_on_batch(x, y)) for _ in range(4)]
            with counting() as run:
                model.train_on_batch(x, y)
        results.append([np.float32(losses), model.get_weights()])
    assert all(weight.value.device.endswith(DEVICE) for weight in model.trainable_weights)
    assert_close(results[1], results[0], 1e-4)
    assert losses[-1] < losses[0]
    assert run.stats["launches"] > 0
    assert (run.stats["cpu_ops"], run.stats["fallbacks"]) == (0, 0)
    return run.stats


@pytest.mark.parametrize("optimizer", ["SGD", pytest.param("Adam", marks=pytest.mark.full)])
def test_an_embedding_trains(optimizer):
    stats = train(
        lambda: [
            keras.layers.Embedding(20000, 4, embeddings_initializer="zeros"),
            keras.layers.Flatten(),
        ],
        lambda: getattr(keras.optimizers, optimizer)(0.05),
        np.int32([[3], [19999], [3], [0], [77]]),
    )
    assert stats["bytes_to_host"] < 100


@pytest.mark.full
@pytest.mark.parametrize("layer", ["LSTM", "GRU"])
def test_recurrent_layers_train(layer):
    """The embedding needs the gradient of the inputs, which is a sum of lists in each iteration."""
    stats = train(
        lambda: [keras.layers.Embedding(9, 8), getattr(keras.layers, layer)(4)],
        lambda: keras.optimizers.SGD(0.1),
        np.random.default_rng(0).integers(0, 9, (6, 5), np.int32),
    )
    assert stats["bytes_to_host"] < 100
