"""Turning Tegula on and off for JAX, and what happens where it cannot be on."""

import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from support import counting, needs_jax, run, run_script

import tegula.jax

pytestmark = pytest.mark.sampled(2)

# Defines `double`, and `report`, which calls it and prints launches and fallbacks.
PROGRAM = """
import jax, numpy as np, tegula
from jax.experimental import pallas as pl

def kernel(x_ref, out_ref):
    out_ref[...] = 2 * x_ref[...]

def double(x, interpret=True):
    return pl.pallas_call(kernel, out_shape=x, interpret=interpret)(x)

def report():
    assert double(np.arange(3, dtype=np.float32)).tolist() == [0, 2, 4]
    print(tegula.stats()["launches"], tegula.stats()["fallbacks"])
"""


def run_program(source, **variables):
    process = run_script(PROGRAM + textwrap.dedent(source), **variables)
    warnings = [line for line in process.stderr.splitlines() if line.startswith("tegula")]
    return process.stdout.strip(), warnings


@pytest.mark.compat
def test_compiled_functions_follow_the_switch():
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] + 1

    x = np.arange(4, dtype=np.float32)
    function = jax.jit(pl.pallas_call(kernel, out_shape=x, interpret=True))
    run(function, x)
    try:
        tegula.jax.disable()
        tegula.jax.disable()
        with counting() as grown:
            np.testing.assert_array_equal(function(x), x + 1)
        assert grown["launches"] == 0
    finally:
        tegula.jax.enable()
        tegula.jax.enable()
    np.testing.assert_array_equal(run(function, x), x + 1)


def test_it_can_be_turned_on_after_jax_has_run():
    assert run_program("report(); import tegula.jax; report()") == ("0 0\n1 0", [])


def test_the_variable_keeps_it_off():
    source = "import tegula.jax; tegula.jax.enable(); report()"
    assert run_program(source, TEGULA_DISABLE=1) == ("0 0", [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("jax.__version_info__ = (9, 0, 0)", "tegula[jax]"),
        ("import sys; sys.modules['tegula._pallas._private'] = None", "_private"),
        ("jax.ffi.include_dir = lambda: {folder!r}", "its FFI has version 1.0"),
    ],
    ids=["version", "private names", "FFI"],
)
def test_an_unknown_jax_gives_one_warning_and_still_runs(tmp_path, change, cause):
    header = tmp_path / "xla" / "ffi" / "api" / "c_api.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define XLA_FFI_API_MAJOR 1\n#define XLA_FFI_API_MINOR 0\n")
    use = "import tegula.jax; tegula.jax.disable(); tegula.jax.enable(); report()"
    output, (warning,) = run_program(f"{change.format(folder=str(tmp_path))}\n{use}")
    assert output == "0 1"
    assert f"Tegula does not know JAX {jax.__version__}" in warning
    assert cause in warning


def test_without_a_compiler_only_an_interpreted_kernel_falls_back(tmp_path):
    source = """
        import pytest, tegula.jax
        report()
        with pytest.raises(RuntimeError, match="TEGULA_CC"):
            double(np.ones(5, np.float32), interpret=False)
    """
    output, (warning,) = run_program(source, TEGULA_CC="absent", TEGULA_CACHE_DIR=tmp_path)
    assert output == "0 1"
    assert "TEGULA_CC" in warning


def run_command(folder, source):
    script = folder / "script.py"
    script.write_text(source)
    command = [sys.executable, "-m", "tegula", "run", script]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.compat
def test_the_command_waits_for_pallas(tmp_path):
    start = """
import jax, sys
assert not {"tegula.jax", "jax.experimental.pallas"} & set(sys.modules)
import jax.experimental.pallas.tpu
"""
    assert run_command(tmp_path, f"{start}{PROGRAM}report()") == "1 0\n"


@needs_jax(since=(0, 12))
def test_the_command_sees_pallas_under_its_new_name(tmp_path):
    program = PROGRAM.replace("from jax.experimental import pallas", "from jax import pallas")
    assert run_command(tmp_path, f"{program}report()") == "1 0\n"


@pytest.mark.compat
def test_the_example():
    example = Path(__file__).parents[3] / "examples" / "pallas.py"
    output = run_script(f"import runpy; runpy.run_path({str(example)!r})", TEGULA_STRICT=1).stdout
    assert "Kernels launched by Tegula: 2" in output
