"""Op cases and random programs inside tf.function on the device, against the CPU.

By default a few run, chosen by the seed.
"""

import random

import pytest
import test_ops
from on_device import FULL_ON_OPENCL, LAUNCHES
from op_cases import BAD, GOOD
from random_graph import Program
from support import counting, tf
from test_random_graphs import check_on_two_batches, numbers

pytestmark = FULL_ON_OPENCL

SAMPLES = {"good": (GOOD, 6), "bad": (BAD, 2)}


def pytest_generate_tests(metafunc):
    for name, (cases, count) in SAMPLES.items():
        if name in metafunc.fixturenames:
            choices = random.Random(f"graphs {metafunc.config.getoption('--seed')}")
            sampled = {case.name for case in choices.sample(cases, count)}
            runs = [
                pytest.param(
                    case, id=case.name, marks=[pytest.mark.full] * (case.name not in sampled)
                )
                for case in cases
            ]
            metafunc.parametrize(name, runs)


def test_op_matches_the_cpu(good, seed):
    run = test_ops.run_case(good, random.Random(f"{seed} {good.name}").choice(good.ways))
    # Integers that follow from shapes, or from others in host memory, are the host's work.
    results = tf.nest.flatten(run.result)
    has_floats = any(tf.as_dtype(x.dtype).is_floating and x.size for x in results)
    assert run.stats[LAUNCHES] > 0 or not has_floats


def test_bad_input_raises_as_the_cpu_does(bad):
    test_ops.test_bad_input_raises_as_stock_does(bad)


def check_program(program, compute, **options):
    with counting() as run:
        check_on_two_batches(program, compute, **options)
    assert run.stats[LAUNCHES] > 0


@pytest.mark.parametrize("number", numbers(1, 60))
def test_random_graph(seed, number):
    program = Program([seed, number])
    check_program(program, program)


@pytest.mark.parametrize("number", numbers(0, 20))
def test_gradients_of_random_graph(seed, number):
    program = Program([seed, number], is_trained=True)
    check_program(program, program.gradients, may_leave_ops=True)
