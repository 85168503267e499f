"""Turning Tegula on, and staying off with one warning. Each case is a process of its own."""

import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
from support import run_script, tegula

pytestmark = pytest.mark.sampled(4)

PLUGIN = Path(tegula._native.__file__).with_name("libtegula_tensorflow.so")

# `run()` calls a dense layer, checks its result, and gives the ops of the graph that was executed.
PRELUDE = """
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

def make_layer(width=64):
    weight, bias = tf.Variable(tf.ones((width, width))), tf.Variable(tf.ones(width))
    return tf.function(lambda x: tf.nn.relu(tf.nn.bias_add(x @ weight, bias)), autograph=False)

def run(layer=None, width=64):
    with context.collect_graphs() as graphs:
        result = (layer or make_layer(width))(np.ones((width, width), np.float32))
    assert np.all(result == width + 1)
    return {node.op for graph in graphs for node in graph.node}

def is_stock(ops):
    return "_FusedMatMul" in ops and "TegulaCluster" not in ops
"""

STAYS_OFF = """
import tegula.tensorflow
tegula.tensorflow.enable()
assert is_stock(run()) and is_stock(run())
assert tegula.stats()["launches"] == 0
"""


def run_case(source, **variables):
    """Gives the lines that Tegula printed."""
    process = run_script(PRELUDE + textwrap.dedent(source), **variables)
    return [line for line in process.stderr.splitlines() if line.startswith("tegula:")]


def assert_one_warning(lines, *words):
    assert len(lines) == 1, lines
    for word in ("warning", *words):
        assert word in lines[0]


def compile_library(path, source):
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def make_plugin(path, device_type):
    return compile_library(
        path,
        """
        struct sized { unsigned long size; void *ext, *create, *optimize; };
        struct parameters {
            unsigned long size; void *ext; int version[3]; const char *device_type;
            struct sized *configs, *optimizer;
        };
        struct buffer { const void *data; unsigned long length; };
        static void optimize(void *state, struct buffer *graph, void *item, struct buffer *out) {
            *out = *graph;
        }
        void TF_InitGraph(struct parameters *parameters, void *status) {
            parameters->device_type = "DEVICE_TYPE";
            parameters->optimizer->optimize = optimize;
        }
        """.replace("DEVICE_TYPE", device_type),
    )


@pytest.mark.compat
def test_import_after_tensorflow_has_run_beside_a_plugin_for_another_device(tmp_path):
    source = """
        layer = make_layer()
        assert is_stock(run(layer))
        import tegula.tensorflow
        tegula.tensorflow.enable()
        assert "TegulaCluster" in run(layer)
        assert tegula.stats()["launches"] > 0
    """
    other = make_plugin(tmp_path / "libother.so", "XPU")
    assert run_case(source, TF_PLUGGABLE_DEVICE_LIBRARY_PATH=other) == []


@pytest.mark.compat
def test_the_plugin_alone_and_then_the_package(tmp_path):
    # Under another name, so that TensorFlow takes it for another library each time.
    (tmp_path / "libtegula.so").symlink_to(PLUGIN.with_name("libtegula.so"))
    (tmp_path / "plugin.so").symlink_to(PLUGIN)
    lines = run_case(
        f"""
        import sys
        assert "TegulaCluster" in run() and "tegula" not in sys.modules
        from tensorflow.python.framework import load_library
        load_library.load_pluggable_device_library({str(PLUGIN)!r})
        import tegula.tensorflow
        assert "TegulaCluster" in run()
        assert tegula.stats()["clusters"] == 2
        tegula.tensorflow.disable()
        assert is_stock(run())
        """,
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=tmp_path / "plugin.so",
    )
    assert lines == []


def test_disabled():
    assert run_case(STAYS_OFF, TEGULA_DISABLE=1, TF_PLUGGABLE_DEVICE_LIBRARY_PATH=PLUGIN) == []


@pytest.mark.parametrize("by_path", [False, pytest.param(True, marks=pytest.mark.compat)])
def test_no_compiler(by_path, tmp_path):
    lines = run_case(
        STAYS_OFF + "assert tegula.stats()['fallbacks'] == 1",
        TEGULA_CC=tmp_path / "absent",
        TEGULA_CACHE_DIR=tmp_path,
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=PLUGIN if by_path else "",
    )
    assert_one_warning(lines, "absent", "install gcc or clang")


def test_unknown_tensorflow(tmp_path):
    source = 'const char *TF_Version(void) { return "3.1.0"; }'
    lines = run_case(STAYS_OFF, LD_PRELOAD=compile_library(tmp_path / "version.so", source))
    assert_one_warning(lines, "TensorFlow 3.1.0", "install TensorFlow 2.19")


@pytest.mark.compat
def test_a_rival_plugin(tmp_path):
    rival = make_plugin(tmp_path / "librival.so", "CPU")
    lines = run_case(STAYS_OFF, TF_PLUGGABLE_DEVICE_LIBRARY_PATH=rival)
    assert_one_warning(lines, "librival.so", "uninstall")


def test_a_variable_that_is_not_understood():
    source = """
        import pytest
        with pytest.raises(ValueError, match="TEGULA_CLUSTER.*auto or all"):
            import tegula.tensorflow
        assert is_stock(run())
    """
    assert run_case(source, TEGULA_CLUSTER="most") == []


def test_a_compiler_that_breaks_later(tmp_path):
    compiler = tmp_path / "compiler"
    compiler.symlink_to(shutil.which("cc"))
    lines = run_case(
        f"""
        import os, tegula.tensorflow
        os.remove({str(compiler)!r})
        assert "MatMul" in run() and "MatMul" in run(width=96)
        assert tegula.stats()["fallbacks"] == 2
        """,
        TEGULA_CC=compiler,
        TEGULA_CACHE_DIR=tmp_path / "cache",
    )
    assert_one_warning(lines, "install gcc or clang", "TEGULA_DISABLE=1")


def test_strict_raises(tmp_path):
    source = """
        import pytest, tegula.tensorflow
        with pytest.raises(tf.errors.OpError, match="install gcc or clang"):
            run()
    """
    variables = {"TEGULA_CC": tmp_path / "absent", "TEGULA_CACHE_DIR": tmp_path}
    assert run_case(source, TEGULA_STRICT=1, **variables) == []


def test_auto_takes_only_what_pays_and_says_so():
    lines = run_case(
        """
        import tegula.tensorflow
        tf.function(lambda x: tf.math.lgamma(tf.tanh(x) * 2 + x))(tf.ones(10))
        list(tf.data.Dataset.range(10).map(lambda i: tf.cast(i, tf.float32) * 2 + 1).batch(2))
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            variable = tf.Variable(tf.random.normal((1024, 1024)) * 0.1 + 1)
            session.run(variable.initializer)
        assert tegula.stats()["clusters"] == 0

        assert "TegulaCluster" in run()
        tf.function(lambda x: tf.tanh(x) * 2 + x)(tf.ones(1 << 20))
        assert tegula.stats()["clusters"] == 2
        """,
        TEGULA_LOG="info",
    )
    log = "\n".join(lines)
    assert "Tanh: its cluster would be too small to pay" in log
    assert "Lgamma: the op is not supported" in log
    assert "3 inputs (2 weights), 1 outputs" in log


WATCH_WORKERS = """
import pathlib, re, time, tegula.tensorflow

def count_sleeps():
    '''Waits until all of Tegula's workers sleep, and gives how often they have gone to sleep.'''
    while True:
        tasks = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/status")]
        workers = [task for task in tasks if re.match(r"Name:.tegula$", task, re.M)]
        if all("(sleeping)" in task for task in workers):
            return sum(int(re.search(r"^voluntary\\D*(\\d+)", task, re.M)[1]) for task in workers)
        time.sleep(0.01)

def wakes_workers(call):
    call()  # Compiling uses every thread.
    before, clusters = count_sleeps(), tegula.stats()["clusters"]
    for _ in range(5):
        call()
    assert tegula.stats()["clusters"] == clusters + 5
    return count_sleeps() > before

def session_wakes_workers(threads):
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=threads)
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        x = tf.compat.v1.placeholder(tf.float32, (512, 512))
        y = tf.tanh(x @ x) + 1
        return wakes_workers(lambda: session.run(y, {x: np.ones((512, 512))}))
"""


@pytest.mark.parametrize(
    ("setup", "variable"),
    [("tf.config.threading.set_intra_op_parallelism_threads(1)", ""), ("", "1")],
    ids=["config", "variable"],
)
def test_intra_op_threads(setup, variable):
    source = f"""
        {setup}
        layer = make_layer(512)
        assert not wakes_workers(lambda: run(layer, 512))
        assert not session_wakes_workers(1)
        assert session_wakes_workers(3)
    """
    variables = {"TF_NUM_INTRAOP_THREADS": variable} if variable else {}
    run_case(WATCH_WORKERS + textwrap.dedent(source), TEGULA_NUM_THREADS=4, **variables)


def test_equal_extents_get_a_faster_variant_at_most_twice():
    source = """
        import itertools, tegula.tensorflow
        function = tf.function(lambda x, y, z: x * y + z).get_concrete_function(
            *[tf.TensorSpec([None])] * 3
        )
        for lengths in itertools.product([4, 1], repeat=3):
            assert np.all(function(*map(tf.ones, lengths)) == 2)
        assert tegula.stats()["clusters"] == 8
    """
    lines = run_case(source, TEGULA_CLUSTER="all", TEGULA_LOG="info")
    assert sum("built a faster variant" in line for line in lines) == 2


def test_a_tensorflow_without_the_modules_that_the_package_needs():
    hide = "import sys; sys.modules['tensorflow.python.grappler.tf_optimizer'] = None\n"
    hide += "del sys.modules['tensorflow.python.grappler'].tf_optimizer\n"
    assert_one_warning(run_case(hide + STAYS_OFF), "does not know this TensorFlow", "upgrade")


def test_a_second_copy_stays_off_and_still_guards_files(tmp_path):
    for library in (PLUGIN, PLUGIN.with_name("libtegula.so")):
        shutil.copy(library, tmp_path)
    source = """
        import tegula.tensorflow
        from tensorflow.python.grappler import tf_optimizer
        assert "TegulaCluster" in run() and hasattr(tf_optimizer.OptimizeGraph, "__wrapped__")
    """
    lines = run_case(source, TF_PLUGGABLE_DEVICE_LIBRARY_PATH=tmp_path / PLUGIN.name)
    assert_one_warning(lines, "this copy of Tegula stays off", str(tmp_path))
