"""A repeated call of a tf.function runs the trace that TensorFlow would choose, with no search."""

import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function import tracing_compilation

import tegula.tensorflow  # noqa: F401

pytestmark = pytest.mark.compat


@pytest.fixture
def searches(monkeypatch):
    made, search = [], tracing_compilation.call_function

    def counted(*arguments, **options):
        made.append(arguments)
        return search(*arguments, **options)

    monkeypatch.setattr(tracing_compilation, "call_function", counted)
    return made


def settled(function, *arguments):
    for _ in range(3):
        result = function(*arguments)
    return result


def test_a_repeated_call_skips_the_search_and_sees_updates_and_tapes(searches):
    weight, x = tf.Variable(2.0), tf.constant([1.0, 3.0])
    function = tf.function(lambda x: {"y": x * weight})
    settled(function, x)
    searches.clear()
    weight.assign(5.0)
    with tf.GradientTape() as tape:
        y = function(x)["y"]
    assert not searches
    assert list(y.numpy()) == [5, 15]
    assert tape.gradient(y, weight) == 4


def test_a_shortcut_gives_any_structure_and_the_same_errors(searches):
    weight = tf.Variable([1.0, 2.0])

    @tf.function
    def function(i):
        return {"picked": (tf.gather(weight * 2, i), None), "rows": tf.ragged.range([i])}

    with pytest.raises(tf.errors.InvalidArgumentError, match="Detected at node"):
        function(tf.constant(2))
    settled(function, tf.constant(0))
    searches.clear()
    result = function(tf.constant(1))
    assert (result["picked"], result["rows"].to_list()) == ((4, None), [[0]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="Detected at node") as error:
        function(tf.constant(2))
    assert "_calls.py" not in {entry.path.name for entry in error.traceback}
    assert not searches
    assert settled(tf.function(lambda: None)) is None


def test_an_accumulator_sees_a_repeated_call():
    function, x = tf.function(lambda x: x * x), tf.constant(3.0)
    settled(function, x)
    with tf.autodiff.ForwardAccumulator(x, tf.constant(1.0)) as accumulator:
        y = function(x)
    assert accumulator.jvp(y) == 6


def test_a_trace_sees_the_variables_of_a_call_that_is_lifted_out_of_it():
    weight, x = tf.Variable(2.0), tf.constant(3.0)
    inner = tf.function(lambda x: x * weight)
    settled(inner, x)

    @tf.function
    def outer():
        with tf.init_scope():
            return inner(x)

    assert [variable is weight for variable in outer.get_concrete_function().variables] == [True]


def test_eager_running_and_the_profiler_get_the_whole_call(searches, tmp_path):
    function, x = tf.function(lambda _: tf.constant(tf.executing_eagerly())), tf.zeros(1)
    assert not settled(function, x)
    tf.config.run_functions_eagerly(True)
    try:
        assert function(x)
    finally:
        tf.config.run_functions_eagerly(False)
    searches.clear()
    with tf.profiler.experimental.Profile(str(tmp_path)):
        function(x)
    assert searches


def test_rare_tracing_brings_no_warning(caplog):
    function = tf.function(lambda x: x + 1)
    for size in range(8):
        for _ in range(20):
            function(tf.zeros(size))
    assert "retracing" not in caplog.text


def test_each_shape_and_dtype_keeps_its_own_trace():
    function = tf.function(lambda x: tf.constant(f"{x.shape} {x.dtype.name}"))
    tensors = [
        tf.zeros(shape, dtype) for shape in ((), (2,), (1, 2)) for dtype in ("int32", "half")
    ]
    for x in 3 * tensors:
        assert function(x).numpy().decode() == f"{x.shape} {x.dtype.name}"
    assert function.experimental_get_tracing_count() == len(tensors)


def test_later_traces_do_not_disturb_the_choice():
    function = tf.function(lambda x: tf.constant(str(x.shape)))
    function.get_concrete_function(tf.TensorSpec([None, None]))
    assert settled(function, tf.zeros((2, 3))) == "(None, None)"
    function.get_concrete_function(tf.TensorSpec([None, None, None]))
    assert settled(function, tf.zeros((2, 3))) == "(None, None)"
    assert settled(function, tf.zeros(4)) == "(4,)"


def test_a_signature_still_refuses_other_tensors():
    function = tf.function(lambda x: x + 1, input_signature=[tf.TensorSpec([None, 2])])
    assert settled(function, tf.zeros((1, 2))).shape == (1, 2)
    with pytest.raises(TypeError) as error:
        function(tf.zeros((1, 3)))
    assert "_calls.py" not in {entry.path.name for entry in error.traceback}


def test_a_trace_that_was_dropped_never_runs_again():
    scale, x = [1.0], tf.constant(1.0)
    function = tf.function(lambda x: x * scale[0])
    assert settled(function, x) == 1
    scale[0] = 2.0
    function._function_cache.clear()
    function.get_concrete_function(x)
    assert [function(x) for _ in range(3)] == [2, 2, 2]


def test_defaults_and_values_captured_at_call_time_arrive():
    shifts, state = [1.0], {"scale": tf.constant(2.0)}

    def scaled(x):
        graph = tf.compat.v1.get_default_graph()
        return x * graph.capture_call_time_value(lambda: state["scale"], tf.TensorSpec(()))

    functions = tf.function(lambda x, shifts=shifts: x + sum(shifts)), tf.function(scaled)
    assert [settled(function, tf.constant(1.0)) for function in functions] == [2, 2]
    state["scale"] = tf.constant(7.0)
    assert [function(tf.constant(1.0)) for function in functions] == [2, 7]


def test_a_strategy_gets_a_trace_of_its_own():
    function = tf.function(lambda _: tf.constant(tf.distribute.in_cross_replica_context()))
    assert not settled(function, tf.zeros(1))
    with tf.distribute.OneDeviceStrategy("/cpu:0").scope():
        assert settled(function, tf.zeros(1))
    assert not function(tf.zeros(1))


def test_a_function_that_makes_variables_makes_them_once_and_can_be_freed():
    class Counter(tf.Module):
        total = None

        @tf.function
        def __call__(self, x):
            if self.total is None:
                self.total = tf.Variable(0.0)
            return self.total.assign_add(x)

    counter = Counter()
    np.testing.assert_equal([float(counter(tf.ones(()))) for _ in range(5)], [1, 2, 3, 4, 5])
    total = weakref.ref(counter.total)
    del counter
    gc.collect()
    assert total() is None
