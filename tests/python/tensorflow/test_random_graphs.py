"""Random programs of the supported ops give stock TensorFlow's results, and Tegula runs them."""

import numpy as np
import pytest
from random_graph import Program
from support import run_stock, run_tegula, tf


def numbers(sample, sweep):
    return [pytest.param(n, marks=() if n < sample else pytest.mark.full) for n in range(sweep)]


def check(function, inputs, may_leave_ops):
    """Whether stock gives results or an error, Tegula must give the same."""
    try:
        expected = run_stock(function, *inputs)
    except tf.errors.OpError as error:
        with pytest.raises(type(error)):
            run_tegula(function, *inputs)
        return
    run = run_tegula(function, *inputs)
    assert run.stats["fallbacks"] == 0
    assert may_leave_ops or not run.left
    # There is no cluster only where Grappler has folded the whole program away.
    assert run.stats["clusters"] > 0 or not run.clusters
    for ours, theirs in zip(run.result, expected, strict=True):
        # The values all start near 1, so what is left of a cancellation is judged on that scale.
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * scale, strict=True)


def resize_batch(array, old, new):
    is_batch = array.ndim > 0 and array.shape[0] == old
    return np.resize(array, (new, *array.shape[1:])) if is_batch else array


def check_on_two_batches(program, compute, may_leave_ops=False):
    print("\n".join(program.log), "\noutputs:", program.outputs)

    inputs = list(program.inputs.values())
    unknown = program.pick([(), (0,), (0,), (0, 1, 2), range(8)])
    signature = [
        tf.TensorSpec([None if i in unknown else n for i, n in enumerate(x.shape)], x.dtype)
        for x in inputs
    ]
    print("unknown axes:", unknown)
    function = tf.function(lambda *xs: compute(*xs), signature, autograph=False)
    check(function, inputs, may_leave_ops)

    for variable in program.variables:
        variable.assign(0.5 * variable[::-1])
    batch = program.pick([0, 1, 4, 11]) if unknown else len(inputs[0])
    print("second batch:", batch)
    check(function, [resize_batch(x, len(inputs[0]), batch) for x in inputs], may_leave_ops)


@pytest.mark.parametrize("number", numbers(30, 400))
def test_random_graph(seed, number):
    program = Program([seed, number])
    check_on_two_batches(program, program)


@pytest.mark.parametrize("number", numbers(6, 150))
def test_gradients_of_random_graph(seed, number):
    program = Program([seed, number], is_trained=True)
    check_on_two_batches(program, program.gradients, may_leave_ops=True)
