"""Gradients whose sizes differ from call to call, on the kernels of the first."""

import numpy as np
from support import assert_close, compare, counting, run_stock, tf

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def assert_needs_no_code(function, *arguments):
    with counting() as run:
        result = function(*arguments)
    run.assert_tegula_ran()
    assert run.stats["compiles"] == run.stats["cache_hits"] == 0
    return result


def test_any_number_of_distinct_rows_is_summed():
    @tf.function(input_signature=[tf.TensorSpec([40], tf.int32), tf.TensorSpec([40, 16])])
    def merge(rows, gradients):
        distinct, numbers = tf.unique(rows)
        sums = tf.math.unsorted_segment_sum(gradients * gradients, numbers, tf.size(distinct))
        return tf.scatter_nd(distinct[:, None], sums, [50, 16])

    calls = [(rng.integers(0, end, 40, np.int32), floats(40, 16)) for end in (7, 1, 50, 20)]
    expected = [run_stock(merge, *call) for call in calls]
    compare(merge, *calls[0], left=["Unique", "ExpandDims"])
    assert_close([assert_needs_no_code(merge, *call) for call in calls], expected)


def test_a_gradient_is_one_cluster_for_any_batch():
    kernel, scale = tf.constant(floats(6, 4)), tf.constant(floats(1, 1, 4))

    @tf.function(input_signature=[tf.TensorSpec([None, 3, 6])])
    def gradients(x):
        with tf.GradientTape() as tape:
            tape.watch([x, kernel, scale])
            y = tf.matmul(x, kernel) * scale
            y -= tf.reduce_mean(y, 1, keepdims=True)
            loss = tf.reduce_sum(tf.concat([y, x], -1)[:, ::2] ** 2)
        return tape.gradient(loss, [x, kernel, scale])

    batches = [floats(batch, 3, 6) for batch in (5, 1, 0, 32)]
    expected = [run_stock(gradients, x) for x in batches]
    assert len(compare(gradients, batches[0]).clusters) == 1
    assert_close([assert_needs_no_code(gradients, x) for x in batches], expected)
