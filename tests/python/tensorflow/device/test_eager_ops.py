"""The table of op cases, run eagerly on the device against the CPU.

By default a few run, chosen by the seed. With --full all do.
"""

import random

import numpy as np
import op_coverage
import pytest
from on_device import DEVICE
from op_cases import BAD, GOOD, LEFT, Known
from op_cases.table import ALL_DTYPES
from support import assert_close, counting, tf, to_numpy
from tensorflow.python.framework import kernels
from test_ops import TOLERANCES

# These can only be traced.
EAGER = [
    case for case in GOOD if not case.name.startswith(("gradient of repeats", "lists of axes"))
]
SAMPLES = {"good": (EAGER, 2), "bad": (BAD, 1), "left": (LEFT, 1)}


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
    tf.test.experimental.sync_devices()  # Nothing has waited for an empty result.
    assert run.stats["fallbacks"] == 0
    for ours, theirs in zip(*map(tf.nest.flatten, [result, expected]), strict=True):
        dtypes = [x.dtype.name for x in [theirs, *arguments_of(case)]]
        assert_close(ours, theirs, case.slack * max(TOLERANCES.get(name, 0) for name in dtypes))
    return run


def test_op_matches_the_cpu(good):
    assert compare(good).stats["cpu_ops"] == 0, "the device declined a node"


def test_each_op_has_a_kernel_for_each_of_its_dtypes():
    """Else TensorFlow would place it on the CPU, and the cases would pass unnoticed."""
    found = set()
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.device_type in ("TEGULA", "DEFAULT"):
            types = {each.name: each.allowed_values.list.type for each in kernel.constraint}
            own = types.get("dtype") or types.get("T") or ALL_DTYPES
            found |= {(kernel.op, tf.as_dtype(each).name) for each in own}
    assert op_coverage.promised() - found == set()


def test_bad_input_raises_as_the_cpu_does(bad):
    with pytest.raises(tf.errors.OpError) as expected:
        run_on("/device:CPU:0", bad)
    with pytest.raises(expected.type):
        run_on(DEVICE, bad)


def test_unsupported_op_still_runs(left):
    compare(left)
