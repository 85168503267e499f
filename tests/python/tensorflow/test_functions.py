"""tf.function and Keras: what becomes a cluster, control flow, threads and bad input."""

import concurrent.futures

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
    tegula,
    tf,
    watch,
)

keras = tf.keras
layers = keras.layers

TENSOR_LISTS = {
    f"TensorList{name}" for name in ("Reserve", "FromTensor", "GetItem", "SetItem", "Stack")
}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def traced(*shapes):
    return tf.function(input_signature=[tf.TensorSpec(shape) for shape in shapes])


def make_model():
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((6, 6, 3)),
            layers.Conv2D(8, 3, activation="relu"),
            layers.BatchNormalization(),
            layers.Flatten(),
            layers.Dense(5, activation="softmax"),
        ]
    )


@pytest.mark.compat
@pytest.mark.parametrize("batch", [2, None])
def test_a_model_is_one_cluster(batch):
    run = compare(traced((batch, 6, 6, 3))(make_model()), normal(2, 6, 6, 3))
    assert len(run.clusters) == 1


@pytest.mark.compat
def test_predict():
    model = make_model()
    compare(lambda x: model.predict(x, batch_size=4, verbose=0), normal(9, 6, 6, 3))


@pytest.mark.full
def test_fit_tracks_stock():
    images, labels = normal(10, 6, 6, 3), np.arange(10) % 5

    def train():
        model = make_model()
        model.compile(keras.optimizers.SGD(0.05, momentum=0.5), "sparse_categorical_crossentropy")
        history = model.fit(images, labels, batch_size=4, epochs=3, shuffle=False, verbose=0)
        return [np.array(history.history["loss"]), *model.get_weights()]

    run = compare(train, left=None, tolerance=1e-3)
    assert "Conv2D" not in run.left


def test_an_unsupported_op_makes_two_clusters():
    @tf.function
    def function(x):
        y = tf.tanh(x) * 2
        return tf.exp(tf.math.lgamma(y + 3)) - tf.sort(y) * x

    run = compare(function, normal(3, 5), left={"Lgamma", "TopKV2"})
    assert len(run.clusters) == 2


def test_a_graph_of_one_op():
    compare(tf.function(tf.tanh), normal(5))


def test_a_cluster_of_constants_is_not_folded():
    constant = normal(300, 1)
    # Too big for TensorFlow to keep folded, but it evaluates what it can to find that out.
    run = compare(tf.function(lambda: tf.tanh(constant) * np.ones((1, 9000), np.float32)))
    assert run.result.shape == (300, 9000)


def test_an_unknown_rank_is_left_to_tensorflow():
    function = traced(None, (3,))(lambda x, y: (tf.tanh(x), tf.exp(y)))
    assert compare(function, normal(2, 2), normal(3), left={"Tanh"}).left == {"Tanh": 1}


@pytest.mark.compat
@pytest.mark.parametrize("taken", [False, True])
def test_cond(taken):
    @tf.function
    def function(x, condition):
        y = tf.tanh(x)
        z = tf.cond(condition, lambda: tf.exp(y) + 1, lambda: y * x - 2)
        return z * y, tf.abs(x)

    compare(function, normal(4, 3), tf.constant(taken))


def test_an_untaken_branch_does_not_fail():
    @tf.function
    def function(x, index):
        return tf.cond(index < 4, lambda: tf.gather(x, index) * 2, lambda: tf.tanh(x[0]))

    compare(function, normal(4, 3), tf.constant(9))


@pytest.mark.parametrize("branch", [0, 2])
def test_switch_case(branch):
    @tf.function
    def function(x, index):
        return tf.switch_case(index, [lambda: x + 1, lambda: tf.exp(x), lambda: tf.tanh(x)]) * x

    compare(function, normal(4, 3), tf.constant(branch))


@pytest.mark.compat
@pytest.mark.parametrize("count", [0, 5])
def test_nested_loops_with_a_branch(count):
    weight = tf.Variable(normal(3, 3))

    @tf.function
    def function(x, count):
        scale = tf.tanh(x)
        for i in tf.range(count):
            for _ in tf.range(i):
                x = tf.tanh(x @ weight) + scale
            x = x * 0.5 if i % 2 == 0 else x - 1
        return x + scale

    compare(function, normal(4, 3), tf.constant(count))


def test_a_recurrent_layer_is_clustered():
    model = keras.Sequential([keras.Input((5, 4)), layers.LSTM(8)])
    compare(traced((None, 5, 4))(model), normal(2, 5, 4), left=TENSOR_LISTS)


@pytest.mark.parametrize("layer", [layers.LSTM, pytest.param(layers.GRU, marks=pytest.mark.full)])
def test_the_gradient_of_a_recurrent_layer_is_clustered(layer):
    model = keras.Sequential([keras.Input((5, 4)), layer(8)])

    @traced((None, 5, 4))
    def function(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(model(x)))
        return tape.gradient(loss, model.trainable_weights)

    run = compare(function, normal(3, 5, 4), left=None)
    left = {op for op in run.left if "TensorList" not in op}
    assert left <= {"VariableShape", "ZerosLike", "AddN"}  # The last two on lists.


@pytest.mark.compat
def test_a_sum_that_grappler_takes_apart_to_save_memory_does_not_split():
    @tf.function
    def function(x):
        table = x[:, None] * x
        return tf.reduce_max(tf.add_n([tf.abs(table - i) for i in range(1, 5)]), 1)

    x = normal(3600)
    with stock(), watch() as run:
        function(x)
    assert "TemporaryVariable" in run.left
    assert len(compare(function, x).clusters) == 1


def test_shapes_stay_known_across_an_unsupported_op():
    @traced((None, 4), (None, 1))
    def function(x, y):
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            loss = tf.reduce_mean(tf.tanh(x * y))
            scale = tf.ensure_shape(tf.numpy_function(np.abs, [loss], tf.float32, False), [])
        return tape.gradient(loss, [x, y], scale)

    left = {"PyFuncStateless", "EnsureShape"}
    compare(function, normal(3, 4), normal(3, 1), left=left)


def test_the_gradient_of_a_loop_whose_shapes_tensorflow_infers_wrongly():
    @traced((None, 3))
    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = z = x
            for _ in tf.range(3):
                tf.autograph.experimental.set_loop_options(
                    shape_invariants=[(y, tf.TensorShape(None))]
                )
                y, z = tf.tanh(y[None] * 2), tf.sin(z * x)  # Grappler gives y rank 2 throughout.
        return tape.gradient(z, x), tf.reshape(y, [-1])

    compare(function, normal(2, 3), left=None)


def test_auto_takes_only_what_pays():
    run_script(
        """
        from support import counting, np, tf

        def count(call, *arguments):
            with counting() as run:
                call(*arguments)
            assert run.stats["clusters"] > 0 or run.stats["compiles"] == 0
            return run.stats["clusters"]

        def prepare(image):
            image = tf.image.flip_left_right(tf.image.resize(image, (100, 100)))
            return tf.image.per_image_standardization(image)

        def shapes(x):
            return [tf.reduce_prod(tf.shape(x) + i) for i in range(30)]

        x = tf.ones((8, 8))
        for small in [
            lambda x: tf.nn.relu(x * x + x),
            lambda x: tf.cast(tf.cast(x, tf.float16) * 2, tf.int32),
            lambda x: tf.tensor_scatter_nd_add(x, [[0]], x[:1] * 2),
            lambda x: x * tf.random.stateless_normal([8], tf.cast(x[0, :2], tf.int32)),
            shapes,
        ]:
            assert count(tf.function(small, input_signature=[tf.TensorSpec((None, 8))]), x) == 0

        for shape, step in [((16,), lambda row: tf.tanh(row) * 2 + 1), ((128, 128, 3), prepare)]:
            data = tf.data.Dataset.from_tensor_slices(np.ones((4, *shape), np.float32))
            assert count(list, data.map(step, num_parallel_calls=2)) == 0

        variables = [tf.Variable(x) for _ in range(6)]
        optimizer = tf.keras.optimizers.Adam()
        optimizer.build(variables)
        apply = tf.function(lambda gradients: optimizer.apply(gradients, variables))
        assert count(apply, [x + i for i in range(6)]) == 1
        """,
        TEGULA_CLUSTER="auto",
    )


def test_stateful_order():
    variable = tf.Variable(normal(4))

    @tf.function
    def function(x):
        variable.assign(x)
        before = tf.tanh(variable)
        variable.assign_add(before * 2)
        return before, tf.exp(variable)

    compare(function, normal(4), left={"AssignVariableOp", "AssignAddVariableOp"})


def test_random_state_advances():
    function = tf.function(lambda x: tf.tanh(x + tf.random.uniform([64])))
    first, second = run_tegula(function, normal(64)), run_tegula(function, normal(64))
    first.assert_tegula_ran(left={"RandomUniform"})
    assert not np.array_equal(first.result, second.result)


@pytest.mark.compat
def test_jit_compile_beside_it():
    inner = tf.function(lambda x: tf.sin(x) * x, jit_compile=True)
    # TensorFlow hides the shapes of a call's results from the plugin, until a reshape says them.
    outer = tf.function(lambda x: tf.exp(tf.reshape(inner(tf.tanh(x)), [12])))
    assert len(compare(outer, normal(4, 3), left={"PartitionedCall", "Reshape"}).clusters) == 2

    with counting() as run:
        assert_close(inner(normal(4)), np.sin(normal(4)) * normal(4))
    assert run.stats["clusters"] == 0


def test_enable_and_disable_may_be_repeated():
    function, x = tf.function(lambda x: tf.tanh(x) + 1), normal(4)
    for switch, clusters in [("enable", 1), ("disable", 0), ("disable", 0), ("enable", 1)]:
        getattr(tegula.tensorflow, switch)()
        assert run_tegula(function, x).stats["clusters"] == clusters


def test_disable_gives_tensorflow_its_fusions_back():
    model = make_model()
    with stock():
        assert "_FusedMatMul" in run_tegula(tf.function(model), normal(2, 6, 6, 3)).left


@pytest.mark.compat
def test_eight_threads_call_one_function():
    function = traced((None, 6, 6, 3))(make_model())
    batches = [normal(count, 6, 6, 3) for count in range(1, 9)]
    expected = run_stock(lambda: [function(batch) for batch in batches])

    def call(index):
        for _ in range(20):
            assert_close(function(batches[index]), expected[index])

    with counting() as run, concurrent.futures.ThreadPoolExecutor(8) as threads:
        list(threads.map(call, range(8)))
    assert run.stats["clusters"] == 8 * 20


def test_new_batch_sizes_hardly_compile():
    function = traced((None, 6, 6, 3))(make_model())
    function(normal(1, 6, 6, 3))
    runs = [run_tegula(function, normal(count, 6, 6, 3)) for count in range(34)]
    assert all(run.stats["clusters"] == 1 for run in runs)
    assert sum(run.stats["compiles"] > 0 for run in runs) <= 1


def test_unknown_extents_may_be_equal_or_broadcast():
    function = traced((None, None), (None, None))(lambda x, y: tf.tanh(x) * y + x)
    shapes = [(3, 3, 3, 3), (3, 5, 3, 5), (3, 1, 3, 5), (1, 5, 4, 1), (0, 2, 1, 2), (4, 4, 1, 1)]
    cases = [(normal(*shape[:2]), normal(*shape[2:]) + 1) for shape in shapes * 2]
    expected = run_stock(lambda: [function(*case) for case in cases])
    with counting() as run:
        assert_close([function(*case) for case in cases], expected)
    assert run.stats["clusters"] == len(cases)


def test_inputs_may_contradict_their_static_shape():
    variable = tf.Variable(normal(2, 3))
    layer = tf.function(lambda: tf.tanh(variable) + 1)

    def function(x):
        tf.raw_ops.AssignVariableOp(resource=variable.handle, value=x)
        return layer()

    # More kinds of contradiction than there is room to keep executables for.
    shapes = [(2, 3), (4, 3), (2, 5), (7,), (), (2, 3, 2), (1, 2, 1, 2), (4, 3), (1, 2, 1, 2)]
    cases = [normal(*shape, 1)[..., 0] for shape in shapes]
    expected = run_stock(lambda: [function(case) for case in cases])
    with counting() as run:
        assert_close([function(case) for case in cases], expected)
    assert run.stats["clusters"] == len(cases)


def test_contradicting_inputs_may_be_bad_input():
    variable = tf.Variable(normal(2, 3))
    function = tf.function(lambda: tf.matmul(variable, normal(3, 4), name="culprit"))
    compare(function)
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=normal(2, 3, 5))
    with pytest.raises(tf.errors.InvalidArgumentError, match="culprit"):
        function()


MATRIX = tf.TensorSpec((None, None))
INDICES = tf.TensorSpec((2,), tf.int32)
BAD_INPUTS = {
    "matmul": (tf.matmul, MATRIX, normal(3, 2), normal(4, 2)),
    "add": (tf.add, MATRIX, normal(1, 3), normal(2, 2)),
    "concat": (lambda x, y, name: tf.concat([x, y], 0, name), MATRIX, normal(1, 3), normal(1, 2)),
    "gather": (tf.gather, INDICES, [0, 1], [0, 2]),
    "negative gather": (tf.gather, INDICES, [0, 1], [-1, 0]),
    "reshape": (tf.reshape, INDICES, [3, 2], [4, 2]),
}


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(name, marks=[pytest.mark.compat] * (name in ("add", "gather")))
        for name in BAD_INPUTS
    ],
)
def test_bad_input_raises_what_stock_raises(case):
    op, spec, good, bad = BAD_INPUTS[case]
    function = tf.function(
        lambda x, y: tf.tanh(op(x, y, name="culprit")), input_signature=[MATRIX, spec]
    )
    with stock(), pytest.raises(tf.errors.OpError) as expected:
        function(normal(2, 3), bad)

    compare(function, normal(2, 3), good)
    with pytest.raises(tf.errors.OpError, match="culprit") as actual:
        function(normal(2, 3), bad)
    assert actual.type is expected.type
    assert "tegula" in actual.value.message
    run_tegula(function, normal(2, 3), good).assert_tegula_ran()
