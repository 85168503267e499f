"""Every op on a variable of the device, against the same op on a variable of the CPU."""

import concurrent.futures
import re
import threading

import numpy as np
import pytest
from on_device import DEVICE, launching
from support import assert_close, counting, tf, to_numpy
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import kernels

pytestmark = pytest.mark.sampled(3)

CPU = "/device:CPU:0"
SHAPE = (5, 3)
INDICES = np.int32([4, 0, 4, 2])

# Of float32, in the default run.
ON_DEVICE = ["AssignAddVariableOp", "AssignSubVariableOp", "ResourceApplyAdam", "ResourceGather"]
ON_DEVICE += ["ResourceScatterAdd", "ResourceScatterSub", "ResourceScatterUpdate"]
OPTIMIZERS = ["AdagradV2", "AdamWithAmsgrad", "GradientDescent", "KerasMomentum", "Momentum"]
OPTIMIZERS += ["RMSProp"]
ALL_ON_DEVICE = ON_DEVICE + [f"ResourceApply{name}" for name in OPTIMIZERS]

# What the ops take whose resources are no variables. TensorFlow keeps those on the CPU, or has
# kernels for all devices.
OTHER_RESOURCES = re.compile(
    "Accumulator|Aggregator|Cache|Collective|Dataset|Generator|Iterator|Mutex|Queue|Reader|Rpc|"
    "Stack|Summary|Table|TensorArray|ImportEvent|ResourceHandle|Xla|Resource(Create|Initialized|"
    "Using)Op"
)
DTYPES = [tf.float16, tf.bfloat16, tf.float64, tf.complex64, tf.complex128, tf.int8, tf.int16]
DTYPES += [tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64]


def list_resource_ops():
    ops = op_def_pb2.OpList.FromString(
        pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    )
    resource = tf.resource.as_datatype_enum
    return {op.name: op for op in ops.op if any(each.type == resource for each in op.input_arg)}


OPS = list_resource_ops()
UPDATES = sorted(
    name
    for name in OPS
    if re.match("Assign(Add|Sub)|Resource(Apply|SparseApply|Scatter|Gather)", name)
)


def draw(shape, dtype, seed=0):
    """In a range in which every optimizer's arithmetic is real."""
    random = np.random.default_rng(seed)
    values = random.uniform(0.5, 0.7, shape)
    if dtype.is_complex:
        values = values + 1j * random.uniform(0, 0.1, shape)
    if dtype.is_integer:
        values = random.integers(1, 5, shape)
    return np.asarray(values).astype(dtype.as_numpy_dtype)


def make_argument(op, name, dtype, indices, seed):
    if name == "indices":
        return tf.constant(indices[..., None] if "Nd" in op else indices)
    if name == "global_step":
        return tf.constant(3, tf.int64)
    if name in ("grad", "delta", "value", "updates"):
        is_sparse = "Sparse" in op or "Scatter" in op
        return tf.constant(draw(indices.shape + SHAPE[1:] if is_sparse else SHAPE, dtype, seed))
    return tf.constant(draw((), dtype, seed) * (-1 if name == "lr_power" else 1), dtype)


def prepare(op, dtype, indices, **attributes):
    """Gives a function that runs the op twice, and the variables."""
    variables, arguments = [], {}
    for seed, each in enumerate(OPS[op].input_arg):
        if each.type == tf.resource.as_datatype_enum:
            variables.append(tf.Variable(draw(SHAPE, dtype, seed)))
            arguments[each.name] = variables[-1].handle
        else:
            arguments[each.name] = make_argument(op, each.name, dtype, indices, seed)
    if "Gather" in op:
        attributes["dtype"] = dtype
    return lambda: [getattr(tf.raw_ops, op)(**arguments, **attributes) for _ in range(2)], variables


def check(op, dtype=tf.float32, indices=INDICES, **attributes):
    """Gives the counters of the op's runs on the device."""
    with tf.device(CPU):
        step, variables = prepare(op, dtype, indices, **attributes)
        expected = to_numpy([[x for x in step() if x is not None], [*map(tf.identity, variables)]])
    with tf.device(DEVICE):
        step, variables = prepare(op, dtype, indices, **attributes)
        with counting() as run:
            outputs = [x for x in step() if x is not None]
        assert all(variable.device.endswith(DEVICE) for variable in variables)
    tolerance = {tf.float16: 4e-3, tf.bfloat16: 3e-2}.get(dtype, 1e-5)
    assert_close([outputs, [variable.numpy() for variable in variables]], expected, tolerance)
    return run.stats


def assert_stayed_on_device(stats):
    assert stats["launches"] >= 2
    assert (stats["cpu_ops"], stats["fallbacks"]) == (0, 0)


@pytest.mark.compat
def test_every_op_on_a_variable_has_a_kernel():
    devices = {}
    for kernel in kernels.get_all_registered_kernels().kernel:
        devices.setdefault(kernel.op, set()).add(kernel.device_type)
    ops = [op for op in OPS if "CPU" in devices.get(op, ()) and not OTHER_RESOURCES.search(op)]
    assert len(ops) > 60
    assert {op for op in ops if "TEGULA" not in devices[op]} == {
        # These have kernels for all devices, which touch no element.
        "AssignVariableOp",
        "DestroyResourceOp",
        "DisableCopyOnRead",
        "ReadVariableOp",
        "VarIsInitializedOp",
        "VariableShape",
        "_ReadVariablesOp",
    }


@pytest.mark.parametrize("op", ON_DEVICE)
def test_updates_stay_on_the_device(op):
    stats = check(op)
    assert_stayed_on_device(stats)
    assert stats["bytes_to_host"] == 0


@pytest.mark.compat
@pytest.mark.parametrize("op", sorted(set(UPDATES) - set(ALL_ON_DEVICE)))
def test_other_updates_run_on_the_cpu(op):
    assert check(op)["cpu_ops"] == 2


@pytest.mark.full
@pytest.mark.parametrize("op", [op for op in ALL_ON_DEVICE if "Apply" in op])
@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64])
def test_optimizers(op, dtype):
    assert_stayed_on_device(check(op, dtype))
    for each in OPS[op].attr:
        if each.type == "bool" and each.name != "use_locking":
            assert_stayed_on_device(check(op, dtype, **{each.name: not each.default_value.b}))


@pytest.mark.parametrize(
    "dtype",
    [each if each.is_complex else pytest.param(each, marks=pytest.mark.full) for each in DTYPES],
)
@pytest.mark.parametrize("op", [op for op in ON_DEVICE if "Apply" not in op])
def test_dtypes(op, dtype):
    assert check(op, dtype)["cpu_ops"] == (2 if dtype.is_complex else 0)


@pytest.mark.parametrize("op", ["ResourceGather", "ResourceScatterAdd"])
def test_indices_of_every_kind(op):
    for shape in [(), (2, 3), (700,)]:
        indices = np.random.default_rng(0).integers(0, SHAPE[0], shape)
        assert_stayed_on_device(check(op, indices=indices.astype(np.int32)))
        assert_stayed_on_device(check(op, indices=indices))
    assert check(op, indices=np.int32([]))["cpu_ops"] == 0


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
@pytest.mark.parametrize("index", [-1, 5])
def test_an_index_out_of_range_raises(dtype, index):
    with tf.device(DEVICE):
        table = tf.Variable(draw(SHAPE, tf.float32))
        indices = tf.constant([index], dtype)
        with pytest.raises(tf.errors.InvalidArgumentError, match=str(index)):
            table.sparse_read(indices)
        with pytest.raises(tf.errors.InvalidArgumentError, match=str(index)):
            table.scatter_add(tf.IndexedSlices(tf.constant([[1.0, 2, 3]]), indices))
    np.testing.assert_array_equal(table.numpy(), draw(SHAPE, tf.float32))


def test_operands_that_do_not_fit_raise():
    with tf.device(DEVICE):
        variable = tf.Variable(draw(SHAPE, tf.float32))
        for value in (draw(SHAPE[::-1], tf.float32), draw(SHAPE, tf.float64), np.float32(1)):
            with pytest.raises(tf.errors.InvalidArgumentError):
                tf.raw_ops.AssignAddVariableOp(resource=variable.handle, value=value)
        with pytest.raises(tf.errors.InvalidArgumentError):
            variable.scatter_add(tf.IndexedSlices(tf.constant([1.0, 2, 3]), tf.constant([0])))
    np.testing.assert_array_equal(variable.numpy(), draw(SHAPE, tf.float32))


def test_rarer_ops():
    def run():
        table = tf.Variable(draw(SHAPE, tf.float32))
        flags = tf.Variable([True, False, True])
        count = tf.Variable(np.int64(1))
        empty = tf.Variable(np.zeros((0, 3), np.float32))
        table[1:3, ::2].assign([[1.0, 2], [3, 4]])
        flags[1].assign(True)
        empty.assign_add(np.zeros((0, 3), np.float32))
        counted = tf.raw_ops.ResourceCountUpTo(resource=count.handle, limit=2, T=tf.int64)
        with pytest.raises(tf.errors.OutOfRangeError):
            tf.raw_ops.ResourceCountUpTo(resource=count.handle, limit=2, T=tf.int64)
        batched = tf.raw_ops.ResourceGather(
            resource=table.handle, indices=[[2]] * 5, dtype=tf.float32, batch_dims=1
        )
        return [counted, batched, *(each.numpy() for each in (table, flags, count, empty))]

    with tf.device(CPU):
        expected = run()
    with tf.device(DEVICE):
        assert_close(run(), expected, 0)


@pytest.mark.sampled(1)
def test_what_shares_a_buffer_keeps_its_value():
    ones = np.ones(SHAPE, np.float32)
    rows = tf.IndexedSlices(ones[:1], np.int32([0]))
    updates = [
        lambda v: v.assign_add(ones),
        lambda v: v.assign_add(v),
        lambda v: v.scatter_add(rows),
        lambda v: v.scatter_mul(tf.IndexedSlices(3 * ones[:1], np.int32([1]))),
        lambda v: v.sparse_read([1]),
        lambda v: v.assign(2 * ones),
        lambda v: v.scatter_add(rows),
        lambda v: v.assign_sub(ones),
    ]

    def run():
        start = tf.constant(draw(SHAPE, tf.float32))
        variable, twin = tf.Variable(start), tf.Variable(start)
        reads = [start]
        for update in updates:
            update(variable)
            reads.append(variable.read_value())
        return [*reads, twin.read_value()]

    with tf.device(CPU):
        expected = run()
    with launching():
        assert_close(run(), expected, 0)


@pytest.mark.compat
def test_updates_are_in_place_also_after_sparse_ones():
    with tf.device(DEVICE):
        ones = tf.constant(np.ones((1024, 256), np.float32))
        row = tf.IndexedSlices(tf.constant(np.ones((1, 256), np.float32)), np.int32([3]))
        variable = tf.Variable(ones)
        variable.scatter_add(row)
        tf.config.experimental.reset_memory_stats("TEGULA:0")
        before = tf.config.experimental.get_memory_info("TEGULA:0")["current"]
    with launching():
        variable.assign_add(ones)
        variable.scatter_add(row)
        variable.sparse_read([3])
        value = variable.read_value()
    assert tf.config.experimental.get_memory_info("TEGULA:0")["peak"] - before < 1024 * 256
    np.testing.assert_array_equal(value.numpy()[2:5], np.repeat([[2], [4], [2]], 256, axis=1))


@pytest.mark.sampled(1)
def test_updates_while_earlier_ones_are_pending():
    """Nothing waits until the end, while buffers are freed and the host's arrays are reused."""

    def run():
        variable = tf.Variable(draw(SHAPE, tf.float32))
        values, indices, reads = draw(SHAPE, tf.float32), np.int32([0, 0]), []
        for step in range(50):
            values[:], indices[:] = draw(SHAPE, tf.float32, step), [step % 5, step % 3]
            reads.append(variable.assign_add(values).sparse_read(indices))
            variable.scatter_sub(tf.IndexedSlices(reads[-1], indices))
            if step % 7 == 0:
                reads.append(variable.read_value())
                variable.assign(values.copy())
        return [*reads, variable.read_value()]

    with tf.device(CPU):
        expected = to_numpy(run())
    with launching() as counts:
        results = run()
    assert counts.stats["bytes_to_host"] == 0
    assert_close(results, expected)


@pytest.mark.sampled(1)
def test_threads_lose_no_update():
    with tf.device(DEVICE):
        variable = tf.Variable(np.zeros((4, 300), np.float32))
        ones = tf.constant(np.ones((4, 300), np.float32))
    every_row = np.int32([0, 1, 2, 3])
    torn = []

    def work():
        with tf.device(DEVICE):
            for _ in range(20):
                variable.assign_add(ones)
                variable.scatter_add(tf.IndexedSlices(ones, every_row))
                variable.scatter_nd_add(every_row[:, None], ones)  # By way of the CPU.
                torn.append(np.ptp(variable.numpy()))

    threads = [threading.Thread(target=work) for _ in range(3)]
    with launching():
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert torn == [0] * 60
    np.testing.assert_array_equal(variable.numpy(), np.full((4, 300), 180))


@pytest.mark.compat
def test_threads_keep_their_own_indices():
    with tf.device(DEVICE):
        table = tf.Variable(np.arange(4, dtype=np.float32)[:, None])

    def look_up(row):
        with tf.device(DEVICE):
            return {table.sparse_read(np.int32([row])).numpy().item() for _ in range(100)}

    with launching(), concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(look_up, range(4))) == [{0}, {1}, {2}, {3}]


def test_stand_ins_are_freed():
    def resident_bytes():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096

    with tf.device(DEVICE):
        variable = tf.Variable(np.zeros((256, 1024), np.float32))
        one = tf.constant([1.0])
        sizes = []
        for _ in range(2):
            for _ in range(100):
                variable.scatter_nd_add([[0, 0]], one)
            sizes.append(resident_bytes())
    assert sizes[1] - sizes[0] < 30 << 20
    assert variable.numpy()[0, 0] == 200
