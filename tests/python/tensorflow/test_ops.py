"""Every imported op against stock TensorFlow, with known and with unknown extents.

By default each case runs in one of the two ways, chosen by the seed. With --full it runs in both.
"""

import random

import numpy as np
import pytest
from op_cases import BAD, GOOD, LEFT, Known
from support import assert_close, compare, counting, run_stock, run_tegula, tf


def pytest_generate_tests(metafunc):
    if "knows_extents" not in metafunc.fixturenames:
        return
    choices = random.Random(metafunc.config.getoption("--seed"))
    runs = []
    for case in GOOD:
        sampled = choices.choice(case.ways)
        for way in case.ways:
            name = f"{case.name}, {'known' if way else 'unknown'}"
            marks = () if way == sampled else pytest.mark.full
            runs.append(pytest.param(case, way, id=name, marks=marks))
    metafunc.parametrize(("case", "knows_extents"), runs)


def prepare(case, knows_extents):
    """Gives a tf.function and its arguments."""
    arguments = [x.value if isinstance(x, Known) else np.asarray(x) for x in case.inputs]
    signature = [
        tf.TensorSpec(
            x.shape if knows_extents or isinstance(given, Known) else [None] * x.ndim, x.dtype
        )
        for x, given in zip(arguments, case.inputs, strict=True)
    ]
    function = tf.function(lambda *xs: case.function(*xs), signature, autograph=False)
    return function, *arguments


def test_op_matches_stock(case, knows_extents):
    call = prepare(case, knows_extents)
    run = compare(*call)
    if case.each_element:
        for ours, theirs in zip(*map(tf.nest.flatten, [run.result, run_stock(*call)]), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("case", BAD, ids=lambda case: case.name)
def test_bad_input_raises_as_stock_does(case):
    call = prepare(case, knows_extents=False)
    with pytest.raises(tf.errors.OpError) as expected:
        run_stock(*call)
    with counting() as run, pytest.raises(expected.type) as raised:
        run_tegula(*call)
    run.assert_tegula_ran()
    assert "/tegula_" in raised.value.message, "the error must come from a cluster"


@pytest.mark.parametrize("case", LEFT, ids=lambda case: case.name)
def test_unsupported_op_stays_with_tensorflow(case):
    call = prepare(case, knows_extents=False)
    run = run_tegula(*call)
    assert run.left
    assert run.stats["fallbacks"] == 0
    assert_close(run.result, run_stock(*call))
