"""Runs TensorFlow code with and without Tegula, and tells what each of the two executed.

Importing this module turns Tegula on with TEGULA_CLUSTER=all, unless that variable is set. Tegula
reads its variables once, so a test that needs others uses `run_script`.
"""

import collections
import contextlib
import dataclasses
import functools
import os
from pathlib import Path

os.environ.setdefault("TEGULA_CLUSTER", "all")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")
# On some CPUs oneDNN falls back to a reference convolution that takes minutes.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import scripts
import tensorflow as tf
from tensorflow.python.eager import context

import tegula
import tegula.tensorflow

CLUSTER_OP = "TegulaCluster"

# The tests in device/ run some of these in a process whose default device is Tegula's.
IN_DEVICE_MODE = bool(tegula.tensorflow.get_devices())

# Ops that compute nothing.
PLUMBING = frozenset(
    {
        "_Arg",
        "_DeviceArg",
        "_Retval",
        "_DeviceRetval",
        "_Send",
        "_Recv",
        "_HostSend",
        "_HostRecv",
        "Placeholder",
        "Const",
        "Identity",
        "NoOp",
    }
    | {"VarHandleOp", "VariableV2", "ReadVariableOp"}
    | {"Switch", "_SwitchN", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"}
)


@dataclasses.dataclass
class Run:
    """What happened inside `watch`."""

    result: object = None
    stats: dict = dataclasses.field(default_factory=dict)  # How much each counter grew.
    nodes: list = dataclasses.field(default_factory=list)  # Of the graphs that were executed.

    @property
    def clusters(self):
        return [node for node in self.nodes if node.op == CLUSTER_OP]

    @property
    def left(self):
        """Counts, by op, the nodes that TensorFlow had to compute itself."""
        ops = (node.op for node in self.nodes)
        return collections.Counter(op for op in ops if op != CLUSTER_OP and op not in PLUMBING)

    def assert_tegula_ran(self, left=None):
        """`left`, if given, lists all the ops that may be left to TensorFlow."""
        assert self.stats["fallbacks"] == 0, "Tegula fell back"
        assert self.stats["clusters"] > 0, f"no cluster ran; TensorFlow ran {dict(self.left)}"
        if IN_DEVICE_MODE and self.clusters:
            assert any("TEGULA" in node.device for node in self.clusters), "all ran on the CPU"
        if left is not None:
            assert self.clusters, "no graph was seen"
            assert set(self.left) <= set(left), f"TensorFlow ran {dict(self.left)}"


@contextlib.contextmanager
def counting():
    """Gives a Run whose `stats` are filled in at the end of the block."""
    run = Run()
    before = tegula.stats()
    try:
        yield run
    finally:
        run.stats = {name: count - before[name] for name, count in tegula.stats().items()}


@contextlib.contextmanager
def watch():
    """Like `counting`, and also lists the nodes of each tf.function that TensorFlow optimizes in
    the block. It does that at a function's first call, and at the first after `stock`."""
    context.enable_run_metadata()
    try:
        # TensorFlow holds on to the graph that it optimized last, until the next op runs.
        tf.add(0, 0)
        context.export_run_metadata()
        with counting() as run:
            yield run
        functions = context.export_run_metadata().function_graphs
    finally:
        context.disable_run_metadata()
    graphs = (each.post_optimization_graph for each in functions if not _is_eager_op(each))
    distinct = {graph.SerializeToString(deterministic=True): graph for graph in graphs}
    run.nodes = [node for graph in distinct.values() for node in graph.node]


def _is_eager_op(function):
    """TensorFlow runs an eager op as a function too, of that one node."""
    nodes = function.pre_optimization_graph.node
    return sum(not node.op.endswith(("Arg", "Retval")) for node in nodes) <= 1


@contextlib.contextmanager
def stock():
    """Runs the block on stock TensorFlow's CPU, and checks that it did."""
    scope = tf.device("/CPU:0") if IN_DEVICE_MODE else contextlib.nullcontext()
    tegula.tensorflow.disable()
    try:
        with scope, counting() as run:
            yield
    finally:
        tegula.tensorflow.enable()
    assert run.stats["clusters"] == 0, "Tegula ran while it was disabled"


def to_numpy(result):
    # NumPy cannot convert a scalar bfloat16 tensor by itself.
    return tf.nest.map_structure(
        lambda x: np.asarray(x.numpy() if isinstance(x, tf.Tensor) else x), result
    )


def run_stock(function, *arguments):
    with stock():
        return to_numpy(function(*arguments))


def run_tegula(function, *arguments):
    """Calls something that runs a tf.function. The Run has its result as NumPy arrays."""
    with watch() as run:
        run.result = to_numpy(function(*arguments))
    return run


def run_session(session, fetches, feeds=None):
    """The same for a v1 Session."""
    options = tf.compat.v1.RunOptions(output_partition_graphs=True)
    metadata = tf.compat.v1.RunMetadata()
    with counting() as run:
        run.result = session.run(fetches, feeds, options=options, run_metadata=metadata)
    run.nodes = [node for graph in metadata.partition_graphs for node in graph.node]
    return run


def assert_close(actual, expected, tolerance=1e-5):
    """Floats agree within `tolerance`, relative to the largest finite one. The rest are equal."""
    tf.nest.assert_same_structure(actual, expected, check_types=False)
    for ours, theirs in zip(*map(tf.nest.flatten, to_numpy([actual, expected])), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if tf.as_dtype(theirs.dtype).is_floating:
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(ours, theirs)


def compare(function, *arguments, left=(), tolerance=1e-5):
    """Asserts that Tegula runs all of a tf.function but the ops in `left`, with stock's results.

    With `left=None` any op may be left, so long as a cluster runs. Returns Tegula's Run.
    """
    expected = run_stock(function, *arguments)
    run = run_tegula(function, *arguments)
    run.assert_tegula_ran(left)
    assert_close(run.result, expected, tolerance)
    return run


run_script = functools.partial(scripts.run_in, Path(__file__).parent)
