"""The table of op cases, run eagerly on the device against the CPU.

By default a few run, chosen by the seed. With --full all do.
"""

import random

import numpy as np
import pytest
from on_device import DEVICE
from op_cases import BAD, GOOD, LEFT, Known
from support import assert_close, counting, tf, to_numpy
from test_ops import TOLERANCES

SAMPLES = {"good": (GOOD, 6), "bad": (BAD, 3), "left": (LEFT, 3)}


def pytest_generate_tests(metafunc):
    for name, (cases, count) in SAMPLES.items():
        if name in metafunc.fixturenames:
            choices = random.Random(metafunc.config.getoption("--seed"))
            sampled = {case.name for case in choices.sample(cases, count)}
            runs = [
                pytest.param(
                    case, id=case.name, marks=() if case.name in sampled else pytest.mark.full
                )
                for case in cases
            ]
            metafunc.parametrize(name, runs)


def arguments_of(case):
    return [x.value if isinstance(x, Known) else np.asarray(x) for x in case.inputs]


def run_on(device, case):
    with tf.device(device):
        return to_numpy(case.function(*map(tf.constant, arguments_of(case))))


def compare(case):
    expected = run_on("/device:CPU:0", case)
    with counting() as run:
        result = run_on(DEVICE, case)
    assert run.stats["fallbacks"] == 0
    for ours, theirs in zip(*map(tf.nest.flatten, [result, expected]), strict=True):
        dtypes = [x.dtype.name for x in [theirs, *arguments_of(case)]]
        assert_close(ours, theirs, case.slack * max(TOLERANCES.get(name, 0) for name in dtypes))
    return run


def test_op_matches_the_cpu(good):
    compare(good)


def test_bad_input_raises_as_the_cpu_does(bad):
    with pytest.raises(tf.errors.OpError) as expected:
        run_on("/device:CPU:0", bad)
    with pytest.raises(expected.type):
        run_on(DEVICE, bad)


def test_unsupported_op_still_runs(left):
    compare(left)
