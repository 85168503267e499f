"""Collectives and MirroredStrategy on four devices of OpenCL."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tegula
import tegula.tensorflow
from tegula.mesh import Topology, create_mesh

pytestmark = pytest.mark.sampled(3)

MESH = create_mesh(["a", "b"], [2, 2], Topology((2, 2, 1, 1)))
RING = create_mesh(["x"], [4], Topology((2, 2, 1, 1)))
PAIR = create_mesh(["x"], [2], Topology((2, 1, 1, 1)))


def make_values(dtype, shape=(4, 3)):
    return list(np.random.default_rng(0).integers(-9, 9, (4, *shape)).astype(dtype))


def check(mesh, results, expected):
    for number, cell in enumerate(mesh.device_ids()):
        np.testing.assert_array_equal(results[cell].numpy(), expected[cell], strict=True)
        assert results[cell].dtype == tf.int32 or results[cell].backing_device.endswith(
            f"TEGULA:{number}"
        )


@pytest.mark.parametrize(("mesh", "dim"), [(MESH, "a"), (MESH, "b"), (RING, "x")], ids=str)
def test_each_collective(mesh, dim):
    values = make_values(np.float32)
    rings = {cell: ring for ring in mesh.rings(dim) for cell in ring}
    groups = [[values[x] for x in rings[cell]] for cell in range(4)]
    check(mesh, mesh.all_reduce(values, dim), [sum(group) for group in groups])
    check(mesh, mesh.all_gather(values, dim), [np.concatenate(group) for group in groups])
    check(mesh, mesh.broadcast(values, dim, root=1), [group[1] for group in groups])
    parts = [np.split(sum(x), len(x))[rings[cell].index(cell)] for cell, x in enumerate(groups)]
    check(mesh, mesh.reduce_scatter(values, dim), parts)


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float16", (5,)), ("int32", ()), ("int64", (2, 0)), ("float64", (3001,))]
)
def test_the_sum_over_a_whole_mesh(dtype, shape):
    values = make_values(dtype, shape)
    check(MESH, MESH.all_reduce(values), [np.sum(values, 0, dtype)] * 4)


def test_each_device_sends_only_its_share_and_keeps_its_input():
    values = RING.broadcast(make_values(np.float32, (4000,)))
    first = values[0].numpy()
    before = tegula.stats()
    results = RING.all_reduce(values)
    grown = {name: count - before[name] for name, count in tegula.stats().items()}
    assert grown["bytes_to_host"] == 2 * 3 * 16000
    assert grown["device_launches"] == 3 * 4
    check(RING, results, [4 * first] * 4)
    check(RING, values, [first] * 4)
    check(RING, tf.function(RING.all_reduce)(values), [4 * first] * 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RING.all_reduce([1.0] * 3), "each of 4 cells"),
        (lambda: RING.all_reduce([1.0, 1.0, 1.0, [1.0]]), "one shape"),
        (lambda: RING.all_reduce([True] * 4), "bool"),
        (lambda: RING.all_gather([1.0] * 4), "first axis"),
        (lambda: RING.reduce_scatter([[1.0] * 6] * 4), "divide"),
        (lambda: RING.broadcast([1.0] * 4, root=4), "root"),
        (lambda: create_mesh(["x"], [5], Topology((5, 1, 1, 1))).to_strategy(), "needs 5 devices"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        call()


def test_sizes_that_differ_only_when_it_runs():
    call = tf.function(PAIR.all_reduce, input_signature=[[tf.TensorSpec([None])] * 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="one size"):
        call([tf.ones(2), tf.ones(3)])
    check(PAIR, call([tf.ones(2)] * 2), [np.full(2, 2, np.float32)] * 2)


def test_what_a_strategy_reduces():
    strategy = RING.to_strategy()

    def step():
        context = tf.distribute.get_replica_context()
        number = context.replica_id_in_sync_group
        real = tf.cast(number, tf.float32)
        sums = context.all_reduce("SUM", [real, tf.cast(number, tf.int64), tf.fill([2, 2], real)])
        return *sums, context.all_reduce("MEAN", real)

    for run in (strategy.run, tf.function(strategy.run)):
        results = strategy.experimental_local_results(run(step))
        assert [[x.numpy().tolist() for x in own] for own in results] == [
            [6, 6, [[6, 6]] * 2, 1.5]
        ] * 4


def test_what_a_strategy_gathers_and_broadcasts():
    strategy = MESH.to_strategy()

    def step():
        context = tf.distribute.get_replica_context()
        return context.all_gather(
            tf.fill([1], tf.cast(context.replica_id_in_sync_group, tf.float32)), 0
        )

    gathered = strategy.run(step)
    check(MESH, gathered.values, [np.arange(4, dtype=np.float32)] * 4)
    copies = strategy.extended.broadcast_to(tf.constant([1.0, 2]), gathered)
    check(MESH, copies.values, [np.float32([1, 2])] * 4)


def test_packing_does_not_hide_shapes_that_differ():
    strategy = PAIR.to_strategy()
    spread = strategy.experimental_distribute_values_from_function

    def sized(*sizes):
        def make(context):
            with tf.device(strategy.extended.worker_devices[context.replica_id_in_sync_group]):
                return tf.ones(sizes[context.replica_id_in_sync_group])

        return (spread(make),) * 2

    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="shape"):
        strategy.extended.batch_reduce_to("SUM", [sized(3, 1), sized(1, 3)])


def train(strategy):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    with strategy.scope():
        stack = [
            layers.Embedding(20, 8),
            layers.Flatten(),
            layers.Dense(32, "relu"),
            layers.Dense(3),
        ]
        model = keras.Sequential([keras.Input((6,), dtype="int32"), *stack])
        model.compile(keras.optimizers.SGD(0.1, momentum=0.9), "mse")
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 20, (64, 6)), rng.standard_normal((64, 3), np.float32)
    start = model.get_weights()
    model.fit(x, y, batch_size=16, epochs=2, shuffle=False, verbose=0)
    return [after - before for after, before in zip(model.get_weights(), start, strict=True)], model


def test_keras_trains_on_two_devices_as_on_one(monkeypatch):
    sums = []
    all_reduce = PAIR.all_reduce
    monkeypatch.setattr(PAIR, "all_reduce", lambda values: sums.append(1) or all_reduce(values))
    expected, _ = train(tf.distribute.get_strategy())
    strategy = PAIR.to_strategy()
    before = tegula.stats()
    actual, model = train(strategy)
    assert sums
    assert tegula.stats()["fallbacks"] == before["fallbacks"]
    assert tegula.stats()["clusters"] >= before["clusters"] + 2 * 8
    for change, wanted in zip(actual, expected, strict=True):
        assert np.abs(wanted).max() > 1e-3
        np.testing.assert_allclose(change, wanted, atol=1e-6)
    for variable in model.weights:
        first, second = strategy.experimental_local_results(variable.value)
        assert (first.device[-8:], second.device[-8:]) == ("TEGULA:0", "TEGULA:1")
        assert np.array_equal(first.numpy(), second.numpy())
