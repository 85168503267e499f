"""Work that is kept for weights follows every change of them, and goes when they go."""

import gc

import pytest
from support import assert_close, counting, np, run_script, tegula, tf

keras = tf.keras


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def make_model():
    return keras.Sequential(
        [keras.Input((48,)), keras.layers.Dense(64), keras.layers.BatchNormalization()]
    )


def assert_current(function, model, x):
    """An eager call, which never goes through Tegula, shows what the weights are now."""
    with counting() as run:
        assert_close(function(x), model(x))
    assert run.stats["clusters"] == 1


def load_other_weights(model, folder):
    make_model().save_weights(folder / "other.weights.h5")
    model.load_weights(folder / "other.weights.h5")


def train_one_step(model, _):
    model.compile("sgd", "mse")
    model.train_on_batch(normal(8, 48), normal(8, 64))


def update_sparsely(model, _):
    rows = tf.IndexedSlices(tf.ones((1, 64)), [3])
    model.weights[0].value.scatter_add(rows)


CHANGES = {
    "assign": lambda model, _: model.weights[0].assign(model.weights[0] * 2),
    "assign_add": lambda model, _: model.weights[0].value.assign_add(normal(48, 64)),
    "variance": lambda model, _: model.weights[-1].value.assign_add(tf.ones(64)),
    "sparse": update_sparsely,
    "load_weights": load_other_weights,
    "training": train_one_step,
}


@pytest.mark.parametrize(
    "change",
    [pytest.param(name, marks=[pytest.mark.compat] * (name == "assign_add")) for name in CHANGES],
)
def test_the_next_call_uses_the_new_weights(change, tmp_path):
    model, x = make_model(), normal(16, 48)
    function = tf.function(model)
    for _ in range(3):
        assert_current(function, model, x)
        assert_current(function, model, x)
        before = model(x)
        CHANGES[change](model, tmp_path)
        assert not np.allclose(model(x), before)
    assert_current(function, model, x)


def test_work_on_unchanged_weights_is_done_once():
    function, x = tf.function(make_model()), normal(16, 48)
    with counting() as first:
        function(x)
    with counting() as later:
        for _ in range(3):
            function(x)
    assert first.stats["weight_refreshes"] > 0
    assert (later.stats["clusters"], later.stats["weight_refreshes"]) == (3, 0)


def test_weights_that_enter_a_loop_are_still_weights():
    variable = tf.Variable(normal(48, 48) / 7)

    @tf.function
    def function(x):
        weight = variable.read_value()
        for _ in tf.range(10):
            x = tf.tanh(x @ tf.tanh(weight))
        return x

    function(normal(16, 48))
    with counting() as run:
        function(normal(16, 48))
    assert run.stats["clusters"] >= 10
    assert run.stats["weight_refreshes"] == 0


def test_one_function_serves_two_sets_of_weights():
    function = tf.function(lambda x, weight: x @ tf.tanh(weight))
    variables, x = [tf.Variable(normal(48, 64) + i) for i in range(2)], normal(16, 48)
    with counting() as run:
        for variable in variables * 3:
            assert_close(function(x, variable), x @ np.tanh(variable.numpy()))
    assert run.stats["clusters"] == 6


def test_a_dropped_function_leaves_nothing():
    gc.collect()
    before = tegula.stats()["weight_cache_bytes"]
    function = tf.function(make_model())
    function(normal(16, 48))
    assert tegula.stats()["weight_cache_bytes"] > before
    del function
    gc.collect()
    assert tegula.stats()["weight_cache_bytes"] == before


@pytest.mark.full
def test_memory_stays_flat():
    """A hundred models of 4 MiB each, and then 10,000 calls of one."""
    run_script(
        """
        import gc, os
        import numpy as np, tensorflow as tf, tegula, tegula.tensorflow

        def megabytes():
            gc.collect()
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

        def make_function(width):
            weight = tf.Variable(tf.random.normal((width, width)))
            return tf.function(lambda x: tf.tanh(x @ weight), autograph=False)

        def growth(step, count):
            for _ in range(count // 10):
                step()
            before = megabytes()
            for _ in range(count):
                step()
            return megabytes() - before

        def build_and_drop():
            make_function(1024)(tf.ones((16, 1024)))
            gc.collect()

        gc.freeze()
        assert (grown := growth(build_and_drop, 100)) < 40, grown
        function, x = make_function(64), tf.ones((16, 64))
        assert (grown := growth(lambda: function(x), 10_000)) < 2, grown
        assert tegula.stats()["clusters"] == 110 + 11_000
        """
    )
