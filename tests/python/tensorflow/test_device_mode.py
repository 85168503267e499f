"""Device mode: runs the folder `device` in one process, and the ways in which it stays off or
fails in processes of their own."""

import ctypes
import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import devices
import pytest
from support import run_script, tegula, tf

FRAMEWORK = ctypes.CDLL(str(Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")))
IS_X86 = platform.machine() == "x86_64"
HAS_DEVICE_MODE = IS_X86 and hasattr(FRAMEWORK, "TF_AssignUpdateVariable")
needs_device_mode = pytest.mark.skipif(not HAS_DEVICE_MODE, reason="this TensorFlow has none")

FOLDER = Path(__file__).with_name("device")

PRELUDE = """
import os
import numpy as np
import pytest
import tensorflow as tf
import tegula
"""

STAYS_IN_HOST_MODE = """
import tegula.tensorflow
tegula.tensorflow.enable()
tegula.tensorflow.set_allow_growth()
assert tegula.tensorflow.get_devices() == tf.config.list_physical_devices("TEGULA") == []
x = np.ones((64, 64), np.float32)
assert np.all(tf.function(lambda x: tf.nn.relu(x @ x) + 1)(x) == 65)
assert tegula.stats()["clusters"] == 1
"""


def run_case(source, **variables):
    """Gives the lines that Tegula printed."""
    process = run_script(PRELUDE + textwrap.dedent(source), **variables)
    return [line for line in process.stderr.splitlines() if line.startswith("tegula:")]


def assert_one_warning(lines, *words):
    assert len(lines) == 1, lines
    for word in ("warning", *words):
        assert word in lines[0]


def run_tests(config, arguments, variables):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    command += [f"--seed={config.getoption('--seed')}", "-m", config.getoption("-m")]
    command += ["--full"] * config.getoption("--full")
    process = subprocess.run(
        [*command, *arguments],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.compat
@needs_device_mode
def test_folder_passes_on_opencl(pytestconfig):
    run_tests(pytestconfig, [FOLDER], {**devices.opencl(), "TEGULA_DEVICES": "opencl:0,cpu"})


@needs_device_mode
def test_state_is_right_where_work_runs_only_when_waited_for(pytestconfig, full):
    arguments = [FOLDER / "test_variables.py"]
    if full:
        arguments += [FOLDER / "test_containers.py", FOLDER / "test_state.py"]
    else:
        arguments += ["-k", "pending or threads or shares"]
    run_tests(pytestconfig, arguments, devices.stand_in("cuda"))


@pytest.mark.full
@needs_device_mode
def test_graphs_are_right_on_the_stand_in(pytestconfig):
    names = ["test_as_on_the_host.py", "test_samples.py", "test_networks.py"]
    arguments = [*(FOLDER / name for name in names), "-k", "not test_networks or transformer"]
    run_tests(pytestconfig, arguments, devices.stand_in("cuda"))


@pytest.mark.compat
def test_there_is_no_device_unasked():
    assert tegula.tensorflow.get_devices() == []
    assert "libtegula_tensorflow_device" not in Path("/proc/self/maps").read_text()


@pytest.mark.compat
@pytest.mark.skipif(HAS_DEVICE_MODE, reason="this TensorFlow has all the functions")
def test_tensorflow_without_the_functions_gets_host_mode():
    lines = run_case(STAYS_IN_HOST_MODE, TEGULA_DEVICES="cpu")
    words = ["lacks the function", "install TensorFlow 2.22"] if IS_X86 else ["this processor"]
    assert_one_warning(lines, *words)


@needs_device_mode
def test_late_import_gets_host_mode():
    lines = run_case("tf.add(1, 2)" + STAYS_IN_HOST_MODE, TEGULA_DEVICES="cpu")
    assert_one_warning(lines, "import tegula.tensorflow before")


@pytest.mark.full
@needs_device_mode
def test_late_import_raises_if_strict():
    source = """
        tf.add(1, 2)
        with pytest.raises(RuntimeError, match="import tegula.tensorflow before"):
            import tegula.tensorflow
    """
    assert run_case(source, TEGULA_DEVICES="cpu", TEGULA_STRICT=1) == []


@pytest.mark.full
@needs_device_mode
def test_missing_library_gets_host_mode(tmp_path):
    lines = run_case(STAYS_IN_HOST_MODE, TEGULA_DEVICES="musa", MUSA_HOME=tmp_path)
    assert_one_warning(lines, "libmusa")


@pytest.mark.full
@needs_device_mode
def test_device_that_fails_its_self_test_is_not_listed():
    lines = run_case(STAYS_IN_HOST_MODE, **devices.stand_in("cuda"), STAND_IN_FAULT="wrong_plain")
    assert_one_warning(lines, "cuda:0", "self-test")


@needs_device_mode
def test_failed_build_and_lost_device_name_their_causes():
    source = """
        import tegula.tensorflow
        x = tf.constant([1.0, -2.0])
        assert (-x).numpy().tolist() == [-1, 2]
        assert tegula.stats()["device_launches"] == 1

        os.environ["STAND_IN_FAULT"] = "failed_build"
        for _ in range(2):
            assert tf.math.ceil(x / 4).numpy().tolist() == [1, 0]
        assert (tegula.stats()["fallbacks"], tegula.stats()["cpu_ops"]) == (2, 4)

        os.environ["STAND_IN_FAULT"] = "lost_device"
        tf.negative(x)  # The stand-in runs it only once it is waited for.
        sync = tf.test.experimental.sync_devices
        for use in [sync, lambda: (-x).numpy(), x.numpy, tf.function(lambda: -x)] * 2:
            with pytest.raises(Exception, match="cuda:0.*the device is lost"):
                np.asarray(use())
        with tf.device("/device:CPU:0"):
            assert tf.add(1.0, 2.0).numpy() == 3
    """
    lines = run_case(source, **devices.stand_in("cuda"))
    assert_one_warning(lines, "runs on the CPU", "cuda:0")


@pytest.mark.full
@needs_device_mode
@pytest.mark.parametrize(
    ("setting", "variable", "grows"),
    [(None, None, False), (True, None, True), (True, "false", False), (False, "true", True)],
)
def test_growth(setting, variable, grows):
    source = f"""
        import ctypes
        import tegula.tensorflow
        if {setting} is not None:
            tegula.tensorflow.set_allow_growth({setting})
        tf.negative(1.0).numpy()

        plugin = tegula.tensorflow._library.plugin
        device, free = ctypes.c_void_p(), ctypes.c_int64()
        assert not plugin.tg_runtime_find_device(b"cuda:0", ctypes.byref(device))
        assert not plugin.tg_device_count_free_bytes(device, ctypes.byref(free))
        assert (free.value > 1 << 29) == {grows}  # Half of the memory.
    """
    variables = {"TF_FORCE_GPU_ALLOW_GROWTH": variable} if variable else {}
    assert run_case(source, **devices.stand_in("cuda"), **variables) == []


@pytest.mark.full
@needs_device_mode
def test_process_goes_on_after_the_memory_fills_up():
    source = """
        import tegula.tensorflow
        held = []
        with pytest.raises(tf.errors.ResourceExhaustedError, match=f"{16 << 20} bytes were req"):
            for _ in range(5):
                held.append(tf.fill([4 << 20], 1.0))
        held.clear()
        assert tf.fill([4 << 20], 2.0).numpy()[-1] == 2
    """
    run_case(source, **devices.stand_in("cuda"), STAND_IN_MEMORY=64 << 20)


@pytest.mark.full
@needs_device_mode
def test_eager_products_follow_the_switch_for_tf32():
    source = """
        import tegula.tensorflow
        x, unit = np.full((64, 64), 1 + 2**-12, np.float32), np.eye(64, dtype=np.float32)
        for is_enabled, expected in [(True, 1), (False, 1 + 2**-12), (True, 1)]:
            tf.config.experimental.enable_tensor_float_32_execution(is_enabled)
            assert np.all(tf.matmul(x, unit) == expected)
        assert tegula.stats()["device_launches"] >= 3
    """
    assert run_case(source, **devices.stand_in("cuda")) == []


@pytest.mark.full
@needs_device_mode
def test_process_can_end_while_the_device_works(tmp_path):
    source = """
        import tegula.tensorflow
        x = tf.constant(np.ones((512, 512), np.float32))
        for _ in range(5):
            x = tf.tanh(x @ x)
        assert tegula.stats()["device_launches"] >= 10
    """
    assert run_case(source, **devices.opencl(), POCL_CACHE_DIR=tmp_path) == []


@pytest.mark.full
@needs_device_mode
def test_hidden_device_is_skipped_in_the_numbering():
    source = """
        import tegula.tensorflow
        tf.config.set_visible_devices(tegula.tensorflow.get_devices()[1], "TEGULA")
        x = np.ones((64, 64), np.float32)
        result = tf.function(lambda x: tf.nn.relu(x @ x) + 1)(x)
        assert result.device.endswith("TEGULA:0") and np.all(result == 65)
        assert tegula.stats()["launches"] > tegula.stats()["device_launches"] == 0
    """
    assert run_case(source, **devices.opencl() | {"TEGULA_DEVICES": "opencl:0,cpu"}) == []


@pytest.mark.full
@needs_device_mode
def test_clusters_follow_the_tf32_switch():
    source = """
        import tegula.tensorflow
        x = np.random.default_rng(0).standard_normal((64, 64), np.float32)
        function = tf.function(lambda x, y: tf.abs(x @ y) + 1)
        for is_allowed in (True, False, True):
            tf.config.experimental.enable_tensor_float_32_execution(is_allowed)
            error = np.abs(function(x, x).numpy() - (np.abs(np.float64(x) @ x) + 1)).max()
            assert 1e-3 < error < 1e-1 if is_allowed else error < 1e-4
        assert tegula.stats()["clusters"] == tegula.stats()["device_launches"] == 3
    """
    assert run_case(source, **devices.stand_in("cuda")) == []
