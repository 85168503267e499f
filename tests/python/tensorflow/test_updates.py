"""Updates of variables stay TensorFlow's, keep their order, and do not split a cluster."""

import concurrent.futures
import functools

import pytest
from support import (
    assert_close,
    compare,
    counting,
    np,
    run_script,
    run_stock,
    run_tegula,
    stock,
    tf,
)

keras = tf.keras
layers = keras.layers

UPDATES = {"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def compare_with_state(function, variables, *arguments, left=UPDATES, tolerance=1e-5):
    """Compares the results and the variables after two calls from one start."""
    start = [variable.numpy() for variable in variables]

    def call_twice():
        for variable, value in zip(variables, start, strict=True):
            variable.assign(value)
        results = [function(*arguments) for _ in range(2)]
        return results if results[0] is not None else [], [each.numpy() for each in variables]

    return compare(call_twice, left=left, tolerance=tolerance)


OPTIMIZERS = {
    "adamw": lambda: keras.optimizers.AdamW(0.01, epsilon=0.01),
    "adam": lambda: keras.optimizers.Adam(0.01, epsilon=0.01, amsgrad=True, global_clipnorm=1),
    "sgd": lambda: keras.optimizers.SGD(0.01, momentum=0.9, nesterov=True),
    "rmsprop": lambda: keras.optimizers.RMSprop(0.01, epsilon=0.01, centered=True),
    "adagrad": lambda: keras.optimizers.Adagrad(0.01),
    "ftrl": lambda: keras.optimizers.Ftrl(0.01, l1_regularization_strength=0.001),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.full] * (name != "adamw")) for name in OPTIMIZERS],
)
def test_a_step_of_fit_is_one_cluster(name):
    model = keras.Sequential(
        [
            keras.Input((3,), dtype="int32"),
            layers.Embedding(10, 4),
            layers.Flatten(),
            layers.BatchNormalization(),
            layers.Dropout(0.2),
            layers.Dense(2),
        ]
    )
    model.compile(OPTIMIZERS[name](), "mse", metrics=["mae"])
    x, y = np.arange(36, dtype=np.int32).reshape(12, 3) % 7, normal(12, 2)
    model.optimizer.build(model.trainable_variables)

    def fit():
        return np.array(model.fit(x, y, batch_size=4, shuffle=False, verbose=0).history["loss"])

    variables = model.variables + model.optimizer.variables
    run = compare_with_state(fit, variables, left=None, tolerance=1e-4)
    # The input pipeline has clusters too, with few outputs.
    count = sum(len(node.attr["Tout"].list.type) > 2 for node in run.clusters)
    # Adagrad picks an embedding's rows with Where, whose shape depends on the data.
    assert count == (2 if name == "adagrad" else 1), run.left


def adam(rate=0.01, **options):
    return keras.optimizers.Adam(rate, epsilon=0.01, **options)


def warm_up():
    return keras.optimizers.schedules.CosineDecay(0.01, 10, warmup_target=0.02, warmup_steps=1)


# An optimizer, and the clusters of its step that hold work on the variables.
OPTIONS = {
    "decay under a schedule": (lambda: adam(warm_up(), weight_decay=0.1), 2),
    "average": (lambda: adam(use_ema=True, ema_overwrite_frequency=2), 2),
    "accumulation": (lambda: adam(gradient_accumulation_steps=2), 3),
    "clipping": (lambda: adam(clipnorm=0.1), 1),
    "loss scale": (lambda: keras.optimizers.LossScaleOptimizer(adam()), 2),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.full] * ("decay" not in name)) for name in OPTIONS],
)
def test_no_option_of_an_optimizer_makes_a_cluster_for_each_variable(name):
    make, expected = OPTIONS[name]
    model = keras.Sequential([keras.Input((4,)), *(layers.Dense(4, "tanh") for _ in range(3))])
    model.compile(make(), "mse")
    model.optimizer.build(model.trainable_variables)
    variables = model.variables + model.optimizer.variables
    run = compare_with_state(
        model.train_on_batch, variables, normal(8, 4), -normal(8, 4), left=None, tolerance=1e-4
    )
    # The small ones are a schedule's or a loss scale's own arithmetic.
    count = sum(len(node.attr["Tout"].list.type) >= len(model.weights) for node in run.clusters)
    assert count == expected
    assert set(run.left) <= UPDATES


@pytest.mark.full
def test_variables_that_are_mirrored_on_two_devices():
    run_script(
        """
        from support import tf

        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices()[0], halves)
        from test_updates import adam, compare_with_state, keras, layers, normal, np

        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            hidden = [layers.Dense(8, "tanh"), layers.BatchNormalization(), layers.Dense(8)]
            model = keras.Sequential([keras.Input((8,)), *hidden])
            model.compile(adam(weight_decay=0.1), "mse")
            model.optimizer.build(model.trainable_variables)

        def fit(x):
            return np.array(model.fit(x, -x, 8, shuffle=False, verbose=0).history["loss"])

        variables = model.variables + model.optimizer.variables
        run = compare_with_state(fit, variables, normal(16, 8), left=None, tolerance=1e-3)
        assert "MatMul" not in run.left
        """
    )


@pytest.mark.compat
def test_reads_between_updates_see_exactly_what_the_variables_hold():
    a, b, count = tf.Variable(normal(50)), tf.Variable(normal(3)), tf.Variable(5, dtype=tf.int64)

    @tf.function
    def function(x):
        before = a * 1.5
        a.assign_add(x * 0.1)
        middle = -a
        a.assign_sub(middle * x)
        a.assign_add(before * x)
        b.assign(middle[:3])
        b.assign_sub(b * 0.3)
        count.assign_add(count * 2)
        return before, middle, -a, -b, -count

    run = compare_with_state(function, [a, b, count], normal(50) + 1, tolerance=0)
    assert len(run.clusters) == 1


def test_a_nested_function_that_updates_does_not_split():
    total, weight = tf.Variable(0.0), tf.Variable(normal(4))

    @tf.function
    def layer(x):
        total.assign_add(tf.reduce_sum(x))
        return tf.tanh(x * weight)

    function = tf.function(lambda x: layer(layer(x * 2)) * total)
    assert len(compare_with_state(function, [total], normal(4)).clusters) == 1


def test_one_variable_under_two_handles():
    captured = tf.Variable(normal(4))

    @tf.function
    def chained(passed, x):
        captured.assign_add(x * 2)
        passed.assign_add(captured * 3)
        return passed * 5

    @tf.function
    def ordered(passed, x):
        with tf.control_dependencies([passed.assign(x * 2, read_value=False)]):
            first = captured * 3
        with tf.control_dependencies([captured.assign_add(first, read_value=False)]):
            return passed * 5

    for function in chained, ordered:
        compare_with_state(function, [captured], captured, normal(4) + 1)


def test_other_effects_keep_their_place():
    variable, seen = tf.Variable(normal(4)), []

    def meddle(x):
        seen.append(variable.numpy())
        variable.assign_add(np.ones(4, np.float32))
        return x

    @tf.function
    def function(x):
        variable.assign_add(x * 2)
        variable.scatter_add(tf.IndexedSlices(variable[:1] * 2, [2]))
        variable.assign_sub(variable * 0.5)
        tf.raw_ops.ResourceApplyGradientDescent(var=variable.handle, alpha=0.5, delta=variable * x)
        variable.assign_add(variable * 0.5)
        y = tf.ensure_shape(tf.numpy_function(meddle, [variable * 3], tf.float32), [4])
        variable.assign_add(y * 2)
        return variable * 7

    left = UPDATES | {"ResourceScatterAdd", "ResourceApplyGradientDescent", "PyFunc", "EnsureShape"}
    compare_with_state(function, [variable], normal(4), left=left)
    assert_close(seen[2:], seen[:2])


@pytest.mark.compat
@pytest.mark.parametrize("count", [0, 5])
def test_updates_in_loops_and_branches(count):
    mean, weight = tf.Variable(normal(4)), tf.Variable(normal(4) + 1)

    @tf.function
    def function(x, count):
        mean.assign_add(x * 0.5)
        for i in tf.range(count):
            mean.assign_add((x - mean) * 0.1)
            x = tf.tanh(mean * x)
            if i % 2 == 0:
                weight.assign_sub(x * 0.1)
                x = x * weight
            else:
                weight.assign(weight * 0.5)
        return x * mean + weight

    compare_with_state(function, [mean, weight], normal(4) - 1, tf.constant(count))


def test_an_update_that_does_not_fit_fails_and_stops_what_follows():
    first, second = tf.Variable(normal(4)), tf.Variable(normal(2))

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def function(x):
        first.assign_add(x * 2)
        second.assign(first[:2] * 3)

    with stock(), pytest.raises(tf.errors.InvalidArgumentError):
        function(normal(1))
    with counting() as run, pytest.raises(tf.errors.InvalidArgumentError):
        function(normal(1))
    assert run.stats["clusters"] == 1
    assert_close([first, second], [normal(4), normal(2)], tolerance=0)
    assert len(compare_with_state(function, [first, second], normal(4)).clusters) == 1


def test_a_variable_may_change_its_shape():
    variable = tf.Variable(normal(2), shape=[None])

    @tf.function
    def function(x):
        variable.assign(tf.concat([variable, x], 0))
        variable.assign_add(variable * 2)
        return variable + 1

    compare_with_state(function, [variable], normal(3))


def test_concurrent_updates_are_not_lost():
    total = tf.Variable(tf.zeros(1000))

    @tf.function
    def add(x):
        total.assign_add(x * 2)
        return total * 0.5

    x = tf.ones(1000)
    assert len(run_tegula(add, x).clusters) == 1
    with counting() as run, concurrent.futures.ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: [add(x) for _ in range(100)], range(8)))
    assert run.stats["clusters"] == 800
    assert_close(total, np.full(1000, 2 * 801, np.float32), tolerance=0)


def test_a_trained_variable_is_updated_in_place():
    weight = tf.Variable(normal(48, 64))

    @tf.function
    def step(x):
        weight.assign_sub(tf.transpose(x) @ tf.tanh(x @ weight) * 0.01)
        return tf.reduce_sum(weight)

    def address():
        return np.asarray(memoryview(weight.value())).ctypes.data

    expected = run_stock(step, normal(16, 48))
    weight.assign(normal(48, 64))
    assert_close(run_tegula(step, normal(16, 48)).result, expected, 1e-4)
    before = address()
    for _ in range(3):
        with counting() as run:
            step(normal(16, 48))
        assert (run.stats["clusters"], run.stats["weight_refreshes"], address()) == (1, 0, before)


def test_a_table_that_is_updated_sparsely_is_not_read_whole():
    table = tf.Variable(normal(1024, 64))

    @tf.function
    def step(indices):
        rows = tf.gather(table.read_value(), indices)
        table.scatter_sub(tf.IndexedSlices(tf.tanh(rows) * 0.1, indices))
        return rows * 2

    left = {"ResourceGather", "ResourceScatterSub"}
    run = compare_with_state(step, [table], tf.constant([5, 1000, 5]), left=left)
    assert "ReadVariableOp" not in {node.op for node in run.nodes}
    with pytest.raises(tf.errors.InvalidArgumentError):
        step(tf.constant([5, 1024, 5]))


def draw_program(random, variables, depth):
    """A function of a vector, which reads and updates the variables in a random order."""

    def draw_step():
        variable = variables[random.integers(len(variables))]
        kind = random.choice(
            ["assign", "assign_add", "assign_sub", "read", "read", "other", "nest"]
        )
        if kind == "other":
            return lambda x: (variable.scatter_add(tf.IndexedSlices(x[:1], [0])), x)[1]
        if kind.startswith("assign"):
            return lambda x: (getattr(variable, kind)(x[: variable.shape[0]] * 0.5), x)[1]
        if kind == "read" or depth == 0:
            return lambda x: tf.tanh(x + tf.reduce_sum(variable))
        inner = draw_program(random, variables, depth - 1)
        return [
            tf.function(inner, autograph=False),
            lambda x: tf.cond(x[0] > 0, lambda: inner(x), lambda: -x),
            lambda x: tf.while_loop(
                lambda _: True, lambda y: [inner(y)], [x], maximum_iterations=3
            )[0],
        ][random.integers(3)]

    steps = [draw_step() for _ in range(4 + 4 * depth)]
    return lambda x: functools.reduce(lambda y, step: step(y), steps, x * 0.9)


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.full] * (seed > 1)) for seed in range(30)]
)
def test_random_programs(seed):
    variables = [tf.Variable(normal(length) + i) for i, length in enumerate([4, 4, 3, 2])]
    program = draw_program(np.random.default_rng(seed), variables, depth=2)
    function = tf.function(program, autograph=False)
    compare_with_state(function, variables, normal(4), left=None, tolerance=1e-3)
