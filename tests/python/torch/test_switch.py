"""Turning Tegula on and off for PyTorch, and what happens where it cannot be on."""

import subprocess
import sys
import textwrap

import pytest
import scripts

pytestmark = pytest.mark.sampled(3)

# `report` prints whether the call launched a kernel, and the fallbacks so far.
PROGRAM = """
import sys, torch, tegula

double = torch.compile(lambda x: 2 * x, options={"cpu_backend": "pallas"})

def report():
    before = tegula.stats()["launches"]
    assert double(torch.arange(3.0)).tolist() == [0, 2, 4]
    print(tegula.stats()["launches"] - before, tegula.stats()["fallbacks"])
"""


def run_program(source, **variables):
    process = scripts.run_in("", PROGRAM + textwrap.dedent(source), **variables)
    warnings = [line for line in process.stderr.splitlines() if line.startswith("tegula")]
    return process.stdout.splitlines(), warnings


def test_compiled_functions_follow_the_switch():
    source = """
    import tegula.torch
    assert "jax" not in sys.modules
    report()
    tegula.torch.disable()
    report()
    tegula.torch.enable()
    report()
    """
    assert run_program(source) == (["1 0", "0 0", "1 0"], [])


def test_the_variable_keeps_it_off():
    assert run_program("import tegula.torch; report()", TEGULA_DISABLE=1) == (["0 0"], [])


def test_an_unknown_version_is_one_warning():
    source = """
    version, torch.__version__ = torch.__version__, "2.1.0"
    import tegula.torch
    torch.__version__ = version
    tegula.torch.enable()
    report()
    """
    output, (warning,) = run_program(source)
    assert output == ["0 1"]
    assert "does not know PyTorch 2.1.0" in warning


def test_tegula_run_needs_no_import(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(PROGRAM + "report()\nassert 'tegula.torch' in sys.modules")
    command = [sys.executable, "-m", "tegula", "run", script]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "1 0\n"
