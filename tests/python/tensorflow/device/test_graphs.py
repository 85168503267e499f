"""Graphs on the device: which nodes go there, and which tensors stay in host memory."""

import gc

import pytest
from on_device import DEVICE, IS_HOST, LAUNCHES, assert_stayed_on_device, launching
from support import (
    CLUSTER_OP,
    assert_close,
    compare,
    counting,
    np,
    run_stock,
    tegula,
    tf,
    watch,
)
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from test_functions import normal, traced

pytestmark = pytest.mark.sampled(3)


def compare_without_copies(function, *arguments):
    """Gives the Run, whose nodes are those of the graph."""
    expected = run_stock(function, *arguments)
    with watch() as run:
        result = function(*arguments)
    run.assert_tegula_ran()
    assert_stayed_on_device(run.stats)
    assert_close(result, expected)
    return run


def devices_of(nodes):
    return sorted(node.device.split("device:")[1] for node in nodes)


@pytest.mark.compat
def test_sizes_and_predicates_cause_no_copy():
    weight = tf.Variable(normal(3, 3))

    @traced((None, 3))
    def function(x):
        x = tf.tanh(x @ weight)
        rows = tf.shape(x)[0]
        for i in tf.range(rows - 1):
            x = x * tf.cast(i + 1, tf.float32) if i % 2 == 0 else x - x[i]
        return tf.cond(rows > 2, lambda: -x, lambda: x), rows * 2

    for rows in (5, 2):
        compare_without_copies(function, normal(rows, 3))


def test_the_shapes_that_a_loop_saves_for_its_gradient_cause_no_copy():
    @traced((None, 3), (None, 3))
    def function(x, y):
        with tf.GradientTape() as tape:
            tape.watch(y)
            for _ in tf.range(3):
                x = x * y
        return tape.gradient(x, y)

    run = compare_without_copies(function, normal(4, 3), normal(4, 3) + 1)
    assert any("_output_hostmem" in n.attr for n in run.nodes if n.op == "TensorListPopBack")


def test_a_predicate_may_come_from_the_device():
    @tf.function
    def function(x):
        while tf.reduce_max(x) < 20:
            x = tf.abs(x) * 2
        return x, tf.argmax(x, output_type=tf.int32)

    assert compare(function, normal(7)).stats[LAUNCHES] > 0


def test_the_shape_of_an_input_on_the_cpu_is_taken_in_the_cluster():
    with tf.device("/CPU:0"):
        x = tf.constant(normal(4, 3))
    function = traced((None, 3))(lambda x: tf.exp(x) / tf.cast(tf.shape(x)[0], tf.float32))
    run = compare_without_copies(function, x)
    assert devices_of(run.clusters) == ["TEGULA:0"] and not run.left


@pytest.mark.parametrize("place", ["/CPU:0", DEVICE])
def test_an_index_is_checked_where_it_is(place):
    function = tf.function(lambda x, i: tf.tanh(tf.gather(x, i + 1, name="culprit")))
    with tf.device(place):
        good, bad = tf.constant([2, -1], tf.int64), tf.constant([0, 3], tf.int64)
    compare_without_copies(function, normal(4, 3), good)
    with counting() as run, pytest.raises(tf.errors.InvalidArgumentError, match=r"culprit.* 4 "):
        function(normal(4, 3), bad)
    assert IS_HOST or (run.stats["device_launches"] > 0) == (place == DEVICE)
    compare_without_copies(function, normal(4, 3), good)


@pytest.mark.compat
def test_nodes_stay_where_the_user_puts_them():
    places = [f"TEGULA:{i}" for i in range(len(tegula.tensorflow.get_devices()))] + ["CPU:0"]
    weights = []
    for place in places:
        with tf.device(place):
            weights.append(tf.Variable(normal(3) + len(weights)))

    @tf.function
    def function(x):
        for i, place in enumerate(places):
            with tf.device(place):
                x = tf.tanh(x * weights[i]) + weights[i - 1]
        return x

    for _ in range(2):
        x, values = normal(3), [weight.numpy() for weight in weights]
        expected = x
        for i in range(len(places)):
            expected = np.tanh(expected * values[i]) + values[i - 1]
        tegula.tensorflow.disable()
        tegula.tensorflow.enable()
        with watch() as run, launching():
            assert_close(function(x), expected)
        assert set(devices_of(run.clusters)) == set(places)
        for weight in weights:
            weight.assign(weight.numpy() / 2)


@pytest.mark.compat
@pytest.mark.parametrize("makes_clusters", [True, False])
def test_a_node_that_grappler_makes_moves_to_the_cpu_if_it_has_no_kernel(makes_clusters):
    function = tf.function(lambda a, b, c: a + b + c)
    terms = [np.int8([1, -2]) * i for i in range(1, 4)]
    tegula.tensorflow.set_graph_optimizer_enabled(None, makes_clusters)
    try:
        with watch() as run:
            assert_close(function(*terms), sum(terms))
    finally:
        tegula.tensorflow.enable()
    assert devices_of(node for node in run.nodes if node.op == "AddN") == ["CPU:0"]


class Model(tf.Module):
    def __init__(self):
        self.weight = tf.Variable(normal(48, 32))

    @traced((None, 48))
    def __call__(self, x):
        with tf.device(f"/job:localhost/replica:0/task:0{DEVICE}"):
            return tf.tanh(x @ tf.sin(self.weight) + 1)


@pytest.mark.compat
def test_files_hold_no_cluster_and_run_on_the_device(tmp_path):
    model, x = Model(), tf.constant(normal(4, 48) / 4)
    expected = np.tanh(normal(4, 48) / 4 @ np.sin(normal(48, 32)) + 1)
    assert_close(model(x), expected)

    tf.saved_model.save(model, tmp_path)
    frozen = convert_variables_to_constants_v2(model.__call__.get_concrete_function())
    saved = (tmp_path / "saved_model.pb").read_bytes()
    assert CLUSTER_OP.encode() not in saved + frozen.graph.as_graph_def().SerializeToString()

    for function in (tf.saved_model.load(tmp_path), lambda x: frozen(x)[0]):
        function(x)  # A frozen function reads the value of a new argument, for a message.
        with counting() as run:
            result = function(x)
        assert_stayed_on_device(run.stats)
        assert_close(result, expected)


@pytest.mark.filterwarnings("ignore:(?s).*tf.lite.Interpreter is deprecated")
def test_tflite_converts_variables_of_the_device():
    model, x = Model(), normal(4, 48) / 4
    function = model.__call__.get_concrete_function(tf.TensorSpec(x.shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], model)
    interpreter = tf.lite.Interpreter(model_content=converter.convert())
    (converted,) = interpreter.get_signature_runner()(x=x).values()
    with launching():
        assert_close(model(tf.constant(x)), converted)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        assert any(device.name.endswith(DEVICE) for device in session.list_devices())


def test_mlir_converts_variables_of_the_device(tmp_path):
    model = Model()
    assert model.weight.device.endswith(DEVICE)
    tf.saved_model.save(model, tmp_path, model.__call__.get_concrete_function())
    text = tf.mlir.experimental.convert_saved_model_v1(str(tmp_path), "", "serve", True, False)
    assert model.weight.numpy().tobytes().hex().upper() in text


def test_kept_work_and_temporaries_come_from_tensorflows_allocator_and_go_back():
    def in_use():
        gc.collect()
        tf.add(0, 0)  # TensorFlow holds on to its last function until the next op runs.
        return tf.config.experimental.get_memory_info("TEGULA:0")["current"]

    x, model, size = tf.constant(normal(4, 48)), Model(), 48 * 32 * 4
    loaded = in_use()
    model(x)
    warm = in_use()
    assert IS_HOST or warm - loaded >= size

    with launching() as run:
        for _ in range(300):
            model(x)
    assert (in_use(), run.stats["weight_refreshes"]) == (warm, 0)
    del model
    assert in_use() <= loaded - size


def test_the_controls_reach_the_device():
    function, x = tf.function(lambda x, y: tf.nn.relu(x @ y)), normal(8, 8)
    fused = compare(function, x, x)
    tegula.tensorflow.disable_fusion_patterns(None, "matmul_epilogue")
    try:
        assert compare(function, x, x).stats[LAUNCHES] > fused.stats[LAUNCHES]
    finally:
        tegula.tensorflow.clear_disabled_fusion_patterns()

    rounded = x.astype(tf.bfloat16.as_numpy_dtype).astype(np.float32)
    tegula.tensorflow.set_mixed_precision("bfloat16")
    try:
        with launching():
            assert_close(function(x, x), np.maximum(rounded @ rounded, 0))
    finally:
        tegula.tensorflow.set_mixed_precision(None)
