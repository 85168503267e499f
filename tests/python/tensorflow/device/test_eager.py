"""Eager ops on the device: what is compiled, what is copied, and what goes to the CPU."""

import concurrent.futures

import keras
import numpy as np
import pytest
from on_device import DEVICE, LAUNCHES, launching
from support import assert_close, counting, tf

import tegula.tensorflow

pytestmark = pytest.mark.sampled(3)

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def loads(run):
    return run.stats["compiles"] + run.stats["cache_hits"]


@pytest.mark.compat
def test_ops_go_to_the_device_unasked():
    a, b = floats(5, 7), floats(7, 3)
    with counting() as run:
        result = tf.nn.relu(tf.matmul(a, b))
    assert result.backing_device.endswith(DEVICE)
    assert run.stats[LAUNCHES] >= 2
    assert run.stats["cpu_ops"] == 0
    assert_close(result, np.maximum(a @ b, 0))


def test_new_shapes_compile_nothing():
    def check(rows, columns):
        x, bias = floats(rows, columns), floats(columns)
        assert_close(tf.reduce_sum(tf.constant(x) + bias, 1), (x + bias).sum(1))

    check(4, 4)
    with launching() as run:
        for shape in [(3, 5), (1, 9), (70, 1), (1, 1), (0, 3), (33, 300)]:
            check(*shape)
    assert loads(run) == 0
    assert run.stats["cpu_ops"] == 0


def test_each_axis_and_each_way_of_broadcasting_gets_its_own_kernel():
    x = floats(3, 3)
    with launching():
        for axis in (0, 1, 0):
            assert_close(tf.reduce_sum(x, axis), x.sum(axis))
        for y in (floats(3, 1), floats(1, 3), floats(3, 3)):
            assert_close(tf.add(x, y), x + y)


@pytest.mark.compat
def test_arithmetic_on_shapes_copies_nothing():
    x = tf.constant(floats(4, 6)) + 0
    with counting() as run, tf.device(DEVICE):
        shape = tf.shape(x)
        flat = tf.reshape(x, tf.stack([tf.reduce_prod(shape) // shape[1], -1]))
        count = int(tf.shape(flat)[0] * 2)
        assert tf.raw_ops.ZerosLike(x=shape).numpy().tolist() == [0, 0]
        assert tf.raw_ops.OnesLike(x=shape).numpy().tolist() == [1, 1]
    assert (flat.shape, count) == ((4, 6), 8)
    assert run.stats["bytes_to_device"] == run.stats["bytes_to_host"] == run.stats["launches"] == 0


@pytest.mark.full
def test_op_whose_constants_keep_changing_stops_compiling():
    x = floats(6, 2)
    with launching() as run:
        for _ in range(60):
            order = rng.permutation(6).astype(np.int32)
            assert_close(tf.dynamic_stitch([order], [x]), x[np.argsort(order)])
    assert run.stats["plans"] == 32
    assert run.stats["cpu_ops"] > 0


def test_empty_tensor_gives_a_kernel_no_address_of_the_host():
    with launching():
        assert tf.reduce_sum(tf.nn.log_softmax(floats(3, 0)), 1).numpy().tolist() == [0, 0, 0]


def test_int32_crosses_between_the_host_and_the_device():
    x = floats(6, 5)
    with launching():
        rows = tf.argmax(x, 0, output_type=tf.int32)
        assert_close(tf.gather(x, rows), x[x.argmax(0)])


@pytest.mark.compat
def test_declined_node_runs_on_the_cpu():
    x = floats(*[2] * 9)
    with counting() as run, tf.device(DEVICE):
        result = tf.negative(x)
    assert (run.stats["cpu_ops"], run.stats["fallbacks"]) == (1, 0)
    assert result.backing_device.endswith(DEVICE)
    assert_close(result, -x)


def test_op_without_a_kernel_runs_on_the_cpu():
    x = floats(3, 3)
    with tf.device(DEVICE):
        assert_close(tf.linalg.det(tf.negative(x)), np.linalg.det(-x), 1e-4)
        assert tf.strings.length("abc") == 3


@pytest.mark.parametrize(
    "call",
    [lambda: tf.matmul(floats(2, 3), floats(4, 5)), lambda: tf.gather(floats(6, 5), [1, 6])],
    ids=["shapes", "index"],
)
def test_errors_are_the_cpus(call):
    messages = []
    for device in ("/device:CPU:0", DEVICE):
        with tf.device(device), pytest.raises(tf.errors.InvalidArgumentError) as raised:
            call()
        messages.append(raised.value.message.rpartition("}} ")[2])
    assert messages[0] == messages[1]


def test_threads_share_a_kernel():
    inputs = [floats(size, 3) for size in range(1, 40)]
    with counting() as run, concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: tf.negative(x).numpy(), inputs))
    assert run.stats[LAUNCHES] == len(inputs)
    assert_close(results, [-x for x in inputs])


@pytest.mark.compat
def test_jit_compile_gives_a_plain_function():
    x = floats(5, 7)
    with launching():
        assert_close(tf.function(lambda x: -x, jit_compile=True)(x), -x)


def test_jit_compile_on_the_cpu_reaches_variables_on_the_device():
    variable = tf.Variable([1.0, 2.0])
    with tf.device("/device:CPU:0"):
        assert tf.function(lambda: -variable, jit_compile=True)().numpy().tolist() == [-1, -2]


@pytest.mark.compat
def test_saved_function_that_was_compiled_by_xla_runs(tmp_path):
    module = tf.Module()
    module.inner = tf.function(lambda x: -x, [tf.TensorSpec([None])])
    vars(module.inner)["_uses_xla"] = True  # As in a process without Tegula.
    module.outer = tf.function(lambda x: tf.nn.relu(module.inner(x)), [tf.TensorSpec([None])])
    tf.saved_model.save(module, tmp_path)
    assert b"_XlaMustCompile" in (tmp_path / "saved_model.pb").read_bytes()
    loaded = tf.saved_model.load(tmp_path)
    with launching():
        assert loaded.inner([1.0, -2.0]).numpy().tolist() == [-1, 2]
        assert loaded.outer([1.0, -2.0]).numpy().tolist() == [0, 2]


def test_grouped_convolution_runs_forward_and_backward():
    x = floats(2, 6, 6, 4)

    def run():
        initializer = keras.initializers.Constant(np.sin(np.arange(72.0)).reshape(3, 3, 2, 4))
        layer = keras.layers.Conv2D(4, 3, groups=2, use_bias=False, kernel_initializer=initializer)
        images = tf.constant(x)
        with tf.GradientTape() as tape:
            tape.watch(images)
            y = layer(images)
        return [y, *tape.gradient(y, [images, layer.kernel.value], output_gradients=y)]

    with tf.device("/device:CPU:0"):
        expected = run()
    with launching() as counted:
        assert_close(run(), expected)
    assert counted.stats["cpu_ops"] == 0


def test_disable_stops_clusters_but_keeps_the_device():
    function = tf.function(lambda x: -tf.negative(tf.nn.relu(-x)))
    x = floats(5, 7)
    tegula.tensorflow.disable()
    try:
        with launching() as run:
            assert_close(function(x), np.maximum(-x, 0))
    finally:
        tegula.tensorflow.enable()
    assert run.stats["clusters"] == 0
