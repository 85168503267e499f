"""Every imported op against stock TensorFlow, with known and with unknown extents.

By default a case runs in one of the two ways, a few run in a second dtype, and a third of each
group run, all chosen by the seed. With --full each case runs in both ways and in all its dtypes.
"""

import collections
import contextlib
import fnmatch
import math
import random

import numpy as np
import op_coverage
import pytest
from op_cases import BAD, GOOD, LEFT, Known
from support import assert_close, counting, run_stock, run_tegula, tf

# Relative, by the coarsest dtype among a result and its inputs.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}


def sample_names(choices):
    """Of the cases that run by default. Every op is in one of them."""
    families = collections.Counter(case.family for case in GOOD)
    groups = collections.defaultdict(list)
    names = set()
    for case in GOOD:
        if not case.family:
            groups[case.group or id(case)].append(case.name)
        elif choices.random() < 0.25 / families[case.family]:
            names.add(case.name)
    for group in groups.values():
        names.update(choices.sample(group, math.ceil(len(group) / 3)))
    return names


def pytest_generate_tests(metafunc):
    if "knows_extents" not in metafunc.fixturenames:
        return
    choices = random.Random(metafunc.config.getoption("--seed"))
    names = sample_names(choices)
    runs = []
    for case in GOOD:
        sampled = choices.choice(case.ways) if case.name in names else None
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


@contextlib.contextmanager
def unsimplified():
    passes = "constant_folding", "arithmetic_optimization", "dependency_optimization"
    options = dict.fromkeys(passes, False) | {"disable_model_pruning": True}
    tf.config.optimizer.set_experimental_options(options)
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options(dict.fromkeys(options))


def run_case(case, knows_extents):
    """Asserts that Tegula runs all of a case, with stock's results. Gives Tegula's Run."""
    function, *arguments = prepare(case, knows_extents)
    expected = run_stock(function, *arguments)
    with contextlib.nullcontext() if case.is_simplified else unsimplified():
        run = run_tegula(function, *arguments)
    run.assert_tegula_ran(left=())
    tf.nest.assert_same_structure(run.result, expected, check_types=False)
    for ours, theirs in zip(*map(tf.nest.flatten, [run.result, expected]), strict=True):
        tolerance = case.slack * max(TOLERANCES.get(x.dtype.name, 0) for x in [theirs, *arguments])
        assert_close(ours, theirs, tolerance)
        if case.each_element and theirs.dtype.name in TOLERANCES:
            np.testing.assert_allclose(
                np.float64(ours), np.float64(theirs), rtol=tolerance, atol=tolerance / 100
            )
    return run


def test_op_matches_stock(case, knows_extents):
    run_case(case, knows_extents)


def traced_ops(case):
    function, *arguments = prepare(case, case.ways[-1])
    graph = function.get_concrete_function().graph.as_graph_def()
    rewritten = {(case.rewritten_to, x.dtype.name) for x in arguments}
    return op_coverage.held_by(graph.node) | rewritten


def test_each_op_has_a_case():
    traced = {op for case in GOOD if not case.family for op, _ in traced_ops(case)}
    assert op_coverage.DTYPES.keys() - traced == set()


@pytest.mark.full
def test_tegula_runs_each_op_in_each_of_its_dtypes():
    missing = op_coverage.promised()
    for case in GOOD:
        if traced_ops(case) & missing:
            missing -= op_coverage.clustered_in(run_case(case, case.ways[-1]))
    assert not missing, f"no case reaches {sorted(missing)}"


def test_each_required_op_is_imported_or_said_to_stay():
    imported = op_coverage.DTYPES
    patterns = op_coverage.staying_patterns()
    for op in {*op_coverage.required_ops(), *imported}:
        stays = any(fnmatch.fnmatchcase(op, pattern) for pattern in patterns)
        assert stays != (op in imported), op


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
