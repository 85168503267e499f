"""Tensor lists, optionals, queues and the other things that hold the device's tensors."""

import numpy as np
import pytest
from on_device import DEVICE, launching
from support import assert_close, counting, tf, to_numpy
from tensorflow.python.ops import data_flow_ops, list_ops

pytestmark = pytest.mark.sampled(3)

CPU = "/device:CPU:0"
MATRIX = np.arange(12, dtype=np.float32).reshape(4, 3) / 10


def compare(function, scope=None):
    """Gives the counters of the run on the device."""
    with tf.device(CPU):
        expected = to_numpy(function())
    with scope or tf.device(DEVICE), counting() as run:
        result = function()
    assert_close(result, expected)
    return run.stats


@pytest.mark.compat
def test_list_ops():
    def run():
        items = list_ops.tensor_list_from_tensor(MATRIX, [3])
        sparse = list_ops.tensor_list_scatter(MATRIX[:2], [3, 1], [3])
        pushed = list_ops.tensor_list_push_back(items, MATRIX[0])
        return [
            list_ops.tensor_list_stack(sparse, tf.float32),
            list_ops.tensor_list_gather(pushed, [4, 1], tf.float32),
            list_ops.tensor_list_get_item(sparse, 0, tf.float32),
            list_ops.tensor_list_pop_back(pushed, tf.float32)[1],
            list_ops.tensor_list_concat(
                list_ops.tensor_list_split(MATRIX, [-1, 3], [1, 3]), tf.float32
            ),
        ]

    assert compare(run)["cpu_ops"] == 0


def add_containers(values):
    dtype = values.dtype
    items = list_ops.tensor_list_scatter(values, [1, 2, 4, 5], [3])
    others = list_ops.tensor_list_scatter(values, [5, 0, 2, 1], [3])
    optional = tf.raw_ops.OptionalFromValue(components=[values])
    lists = [tf.add_n([items, others, items]), tf.raw_ops.ZerosLike(x=others)]
    optionals = [tf.add_n([optional, optional]), tf.raw_ops.ZerosLike(x=optional)]
    return [list_ops.tensor_list_stack(each, dtype) for each in lists] + [
        tf.raw_ops.OptionalGetValue(optional=each, output_types=[dtype], output_shapes=[None])
        for each in optionals
    ]


@pytest.mark.compat
def test_sums_and_zeros_of_containers_stay_on_the_device():
    def run():
        return tf.function(add_containers)(tf.constant(MATRIX))

    assert compare(run, launching())["bytes_to_host"] == 0


@pytest.mark.compat
def test_sums_and_zeros_of_containers_are_freed():
    function, used = tf.function(add_containers), []
    with launching():
        for _ in range(3):
            function(tf.constant(MATRIX))
            used.append(tf.config.experimental.get_memory_info("TEGULA:0")["current"])
    assert used[2] <= used[1]


def test_other_sums_and_zeros_are_the_cpus():
    compare(lambda: add_containers(tf.constant(MATRIX)))
    compare(lambda: tf.function(add_containers)(tf.constant(MATRIX + 1j)))


def test_containers_that_do_not_suit_raise():
    @tf.function
    def add(*values):
        return tf.add_n([list_ops.tensor_list_from_tensor(x, None) for x in values])

    @tf.function
    def make_zeros(text):
        items = list_ops.empty_tensor_list([], tf.string)
        return tf.raw_ops.ZerosLike(x=list_ops.tensor_list_push_back(items, text))

    with tf.device(DEVICE):
        with pytest.raises(tf.errors.InvalidArgumentError):
            add(MATRIX, MATRIX[:, :2])
        with pytest.raises(tf.errors.InvalidArgumentError):
            make_zeros(tf.constant("text"))


def test_an_optional_may_hold_a_dataset():
    compare(lambda: [*tf.experimental.Optional.from_value(tf.data.Dataset.range(2)).get_value()])


@pytest.mark.full
@pytest.mark.parametrize("is_tape_inside", [True, False])
def test_gradient_of_a_loop_over_a_ragged_tensor(is_tape_inside):
    def square_rows(x):
        return tf.map_fn(lambda row: row * row, tf.RaggedTensor.from_row_lengths(x, [2, 1])).values

    def differentiate(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            squares = tf.function(square_rows)(x)
        return tape.gradient(squares, x)

    wrap = tf.function if is_tape_inside else lambda function: function
    compare(lambda: wrap(differentiate)(tf.constant(MATRIX[1])))


def test_gradients_through_loops_and_branches():
    def run():
        @tf.function
        def differentiate(x, steps):
            with tf.GradientTape() as tape:
                tape.watch(x)
                states = tf.TensorArray(tf.float32, steps, element_shape=x.shape)
                state = x
                for i in tf.range(steps):
                    state = state * state if i % 2 == 0 else state + x
                    states = states.write(i, state)
                results = [states.stack(), states.read(0)]
            return results, tape.gradient(results, x)

        return differentiate(tf.constant(MATRIX), tf.constant(3))

    compare(run, launching())


@pytest.mark.parametrize("values", [["a", "bc"], [True, False], [1, 2], [1j, 2j], np.uint8([1, 2])])
def test_arrays_of_other_types(values):
    def run():
        @tf.function
        def reverse(x):
            items = tf.TensorArray(x.dtype, 0, dynamic_size=True)
            for i in tf.range(tf.size(x)):
                items = items.write(tf.size(x) - 1 - i, x[i])
            return items.stack()

        return reverse(tf.constant(values))

    compare(run)


def test_what_holds_or_copies_tensors():
    def run():
        x = tf.constant(MATRIX)
        queue = tf.queue.FIFOQueue(4, tf.float32, [(3,)])
        queue.enqueue(tf.constant(MATRIX[1]))
        queue.enqueue_many([tf.constant(MATRIX[2:])])
        variable = tf.Variable(x)
        section = tf.CriticalSection()
        return [
            queue.dequeue(),
            queue.dequeue_many(2),
            tf.raw_ops.DeepCopy(x=x),
            tf.raw_ops.Snapshot(input=x),
            tf.raw_ops.Copy(input=x),
            tf.raw_ops.FakeParam(dtype=tf.string, shape=[2]),
            tf.rank(tf.raw_ops.FakeParam(dtype=tf.variant, shape=[])),
            tf.function(lambda: section.execute(lambda: variable.assign_add(x)))(),
            tf.function(lambda: tf.py_function(lambda y: y.numpy() + 1, [variable], tf.float32))(),
            tf.function(lambda: tf.numpy_function(np.square, [variable], tf.float32))(),
        ]

    compare(run)


def test_what_holds_tensors_in_a_session():
    def run():
        v1 = tf.compat.v1
        device = tf.constant(0.0).device
        with tf.Graph().as_default(), tf.device(device):
            x = v1.placeholder(tf.float32)
            area = data_flow_ops.StagingArea([tf.float32])
            stack = tf.raw_ops.StackV2(max_size=1, elem_type=tf.float32)
            with tf.control_dependencies([tf.raw_ops.StackPushV2(handle=stack, elem=x)]):
                popped = tf.raw_ops.StackPopV2(handle=stack, elem_type=tf.float32)
            with v1.Session(config=v1.ConfigProto(allow_soft_placement=True)) as session:
                _, kept = session.run([area.put([popped]), v1.get_session_handle(x)], {x: MATRIX})
                return [session.run(area.get()), kept.eval()]

    compare(run)


def test_a_variable_that_holds_a_list():
    def run():
        handle = tf.raw_ops.VarHandleOp(dtype=tf.variant, shape=[], shared_name="list")
        tf.raw_ops.AssignVariableOp(
            resource=handle, value=list_ops.tensor_list_from_tensor(MATRIX, [3])
        )
        items = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.variant)
        tf.raw_ops.DestroyResourceOp(resource=handle)
        return list_ops.tensor_list_stack(items, tf.float32)

    compare(run)
