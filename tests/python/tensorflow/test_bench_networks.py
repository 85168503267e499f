"""What the model tests and the benchmark rely on: the FLOP count, and networks that are alive."""

import numpy as np
import pytest
import support

# isort: split
import keras
import tensorflow as tf

from bench import flops, networks, prepare
from bench.contest import check_step
from bench.environments import ContestantError
from bench.training import Trainer
from bench.workloads import NETWORKS, Files


def three_steps(x):
    def step(index, value):
        return index + 1, value @ x

    return tf.while_loop(lambda index, _: index < 3, step, (0, x), maximum_iterations=3)[1]


def transposed_convolution(x, filters):
    return tf.nn.conv2d_transpose(x, filters, (1, 8, 8, 2), 2)


# The function, its operands' shapes, and its multiply-adds.
CASES = {
    "matmul": (lambda a, b: tf.matmul(a, b, transpose_a=True), [(5, 3), (5, 7)], 3 * 5 * 7),
    "batched": (tf.matmul, [(2, 3, 5), (5, 7)], 2 * 3 * 5 * 7),
    "einsum": (
        lambda a, b: tf.einsum("...ij,...kj->...ik", a, b),
        [(2, 3, 5), (1, 7, 5)],
        2 * 3 * 5 * 7,
    ),
    "strided": (lambda x, f: tf.nn.conv2d(x, f, 2, "SAME"), [(1, 8, 8, 2), (3, 3, 2, 5)], 80 * 18),
    "depthwise": (
        lambda x, f: tf.nn.depthwise_conv2d(x, f, (1, 1, 1, 1), "VALID"),
        [(1, 4, 4, 5), (3, 3, 5, 2)],
        40 * 9,
    ),
    "transposed": (transposed_convolution, [(1, 4, 4, 5), (3, 3, 2, 5)], 80 * 18),
    "call": (tf.function(lambda a: a @ a), [(4, 4)], 64),
    "xla": (tf.function(lambda a: a @ a, jit_compile=True), [(4, 4)], 64),
    "loop": (three_steps, [(4, 4)], 3 * 64),
}


def execute(body, shapes):
    signature = [tf.TensorSpec(shape) for shape in shapes]
    function = tf.function(lambda *operands: body(*operands), input_signature=signature)
    return flops.execute(function, [np.ones(shape, np.float32) for shape in shapes])


@pytest.mark.parametrize("case", CASES)
def test_stock_tensorflow_is_left_every_flop(case):
    body, shapes, multiply_adds = CASES[case]
    with support.stock():
        execution = execute(body, shapes)
    assert execution.flops == execution.flops_left == 2 * multiply_adds


def test_a_product_that_tegula_leaves_is_counted():
    def body(a, b):
        b = tf.complex(b, b)
        return tf.reduce_sum(a @ a) + tf.reduce_sum(tf.math.imag(b @ b))

    execution = execute(body, [(8, 8), (4, 4)])
    assert (execution.flops, execution.flops_left) == (2 * (512 + 64), 2 * 64)


def test_a_product_of_unknown_size_is_refused():
    with pytest.raises(ValueError, match="Conv3D"):
        execute(lambda x: tf.nn.conv3d(x, x, (1,) * 5, "SAME"), [(1,) * 5])


def test_a_gradient_that_nothing_needs_is_not_counted():
    @tf.function(input_signature=[tf.TensorSpec((1, 8, 8, 2)), tf.TensorSpec((3, 3, 2, 5))])
    def filter_gradient(x, filters):
        return tf.gradients(tf.nn.conv2d(x, filters, 2, "SAME") ** 2, [x, filters])[1]

    assert flops.count(filter_gradient) == 2 * (2 * 80 * 18)


@pytest.mark.full
@pytest.mark.parametrize("workload", ["train_convnet", "fit_encoder"])
def test_the_check_of_a_step_passes_tegula_and_fails_a_wrong_gradient(workload, tmp_path):
    files = Files(tmp_path, workload)
    with support.stock():
        prepare.main(files)
        keras.utils.clear_session()
        trainer = Trainer(files, NETWORKS[workload].batch, jit_compile=False)
        expected = dict(trainer.check())
    with support.counting() as run:
        check_step(dict(trainer.check()), expected)
    run.assert_tegula_ran()

    keras.utils.clear_session()  # So that the layers get the same names.
    wrong = Trainer(files, NETWORKS[workload].batch, jit_compile=False)
    apply = wrong.optimizer.apply
    wrong.optimizer.apply = lambda gradients, variables: apply(
        [*gradients[:-2], 1.1 * gradients[-2], gradients[-1]], variables
    )
    with support.stock(), pytest.raises(ContestantError, match=r"momentum.*kernel"):
        check_step(dict(wrong.check()), expected)


def test_a_collapsed_network_is_refused():
    live = networks.build(NETWORKS["unet_upsampling"], 8)
    networks.enliven(live, 2)
    faint = keras.Model(live.model.input, 1 + 1e-4 * live.model.output)
    with pytest.raises(ValueError, match="collapsed"):
        networks.enliven(networks.Network(faint, live.sample), 2)
