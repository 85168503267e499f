"""Pallas kernels on the device that TEGULA_DEVICES names. Each test has a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import devices
import pytest
from support import run_script

HERE = Path(__file__).parent

DOUBLE = """
import os, jax, numpy as np, pytest, tegula, tegula.jax
from jax.experimental import pallas as pl
from support import counting, run, to_numpy

def double(x):
    def kernel(x_ref, out_ref):
        out_ref[...] = 2 * x_ref[...]
    return pl.pallas_call(kernel, jax.typeof(x))(x)
"""


def test_the_kernels_of_jax_match_on_opencl():
    pytest.importorskip("jax.experimental.pallas.ops.gpu.attention")
    source = """
        from test_gpu_library import *

        q, k, v = normal(*[(2, 64, 2, 16)] * 3)
        options = {"sm_scale": 0.3, "causal": True, "block_sizes": attention.BlockSizes(32, 32)}
        expected = attend(q, k, v, np.tri(64, dtype=bool)[None], 0.3)
        assert_allclose(run(attention.mha, q, k, v, None, **options), expected, atol=1e-5)

        x, weight, bias = normal((2, 5, 200), 200, 200)
        expected = jax.nn.standardize(x, epsilon=1e-5) * weight + bias
        assert_allclose(run(layer_norm.layer_norm, x, weight, bias), expected, atol=1e-5)

        test_softmax(jnp.float32, 1e-6)
        import tegula
        print(tegula.stats()["device_launches"])
    """
    process = run_script(source, **devices.opencl())
    assert process.stdout == "3\n"
    assert "tegula:" not in process.stderr


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "device"),
    [("gpu_library", "opencl")]
    + [(name, "cuda") for name in ("gpu_library", "aliasing", "control", "grids", "refs")],
)
def test_other_files_pass_on_a_device(name, device):
    variables = devices.opencl() if device == "opencl" else devices.stand_in(device)
    command = [sys.executable, "-m", "pytest", "-q", HERE / f"test_{name}.py"]
    environment = {**os.environ, **variables}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr


def test_copies_aliases_reports_and_fallbacks():
    source = """
def update(row_ref, x_ref, unused_ref, out_ref):
    pl.debug_print("row {}", row_ref[0])
    out_ref[row_ref[0], :] = 2 * x_ref[row_ref[0], :]

x = np.arange(32, dtype=np.float32).reshape(4, 8)
call = jax.jit(pl.pallas_call(update, jax.typeof(x), input_output_aliases={2: 0}))
with counting() as grown:
    result = run(call, np.int32([2]), x, -x)
np.testing.assert_array_equal(result, x * np.float32([[-1], [-1], [2], [-1]]))
assert (grown["bytes_to_device"], grown["bytes_to_host"]) == (4 + 2 * x.nbytes, x.nbytes)

with pytest.raises(Exception, match="index 4 is out of range for axis 0 of x_ref"):
    run(call, np.int32([4]), x, x)
np.testing.assert_array_equal(run(call, np.int32([0]), x, x)[1:], x[1:])

with pytest.raises(Exception, match="musa:0: cannot allocate 8000000 bytes"):
    run(double, np.ones((2000, 1000), np.float32))
np.testing.assert_array_equal(run(double, x), 2 * x)

os.environ["STAND_IN_FAULT"] = "failed_build"
with counting() as grown:
    for part in (x[0], x[:2]):
        np.testing.assert_array_equal(to_numpy(double(part)), 2 * part)
assert (grown["fallbacks"], grown["launches"], grown["device_launches"]) == (2, 2, 0)

os.environ["STAND_IN_FAULT"] = "lost_device"
with pytest.raises(Exception, match="musa:0: the device is lost"):
    run(double, x)
"""
    process = run_script(DOUBLE + source, **devices.stand_in("musa"), STAND_IN_MEMORY=10_000_000)
    assert process.stdout == "row 2\nrow 4\nrow 0\n"
    assert process.stderr.count("tegula: warning: ") == 1
    assert "a kernel runs on the host: musa:0: kernel " in process.stderr


def test_gpu_leaves_the_cards_that_jax_drives(tmp_path):
    plugin = tmp_path / "jax_plugins" / "xla_cuda13.py"
    plugin.parent.mkdir()
    plugin.write_text("def initialize(): pass\n")
    source = f"""
import sys
sys.path.append({str(tmp_path)!r})
{DOUBLE}
with pytest.raises(NotImplementedError, match="GPU that the framework does not drive itself"):
    double(np.ones(8, np.float32))
"""
    variables = {**devices.stand_in("cuda"), "TEGULA_DEVICES": "gpu", "TEGULA_STRICT": 1}
    run_script(source, **variables, OCL_ICD_VENDORS=tmp_path, JAX_PLATFORMS="")
