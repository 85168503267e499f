"""Programs that jax.export has saved, with Tegula's kernels in them."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from support import run

from tegula._pallas import _ir

STORED = Path(__file__).with_name("exported")

LOADER = """
import jax, numpy as np, sys, tegula

with open(sys.argv[1], "rb") as file:
    function = jax.export.deserialize(bytearray(file.read())).call
for shape in [(1, 3), (4, 1), (11, 70)]:
    x = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_array_equal(function(x), x * x)
print(*map(tegula.stats().get, ["launches", "compiles"]), "tegula.jax" in sys.modules)
"""


def square(x):
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] * x_ref[...]

    block = pl.BlockSpec((4, 32), lambda i, j: (i, j))
    grid = ((x.shape[0] + 3) // 4, (x.shape[1] + 31) // 32)
    out_shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(kernel, out_shape, grid=grid, in_specs=[block], out_specs=block)(x)


def test_symbolic_shapes_run_in_another_process_on_one_compilation(tmp_path, monkeypatch):
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, columns"), np.float32)
    (tmp_path / "saved").write_bytes(jax.export.export(jax.jit(square))(x).serialize())
    (tmp_path / "load.py").write_text(LOADER)
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    command = [sys.executable, "-m", "tegula", "run", tmp_path / "load.py", tmp_path / "saved"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert process.stdout == "3 1 False\n", process.stderr


@pytest.mark.compat
@pytest.mark.parametrize("version", range(1, _ir.VERSION + 1))
def test_a_stored_program_of_each_version_runs(version, capfd):
    path = STORED / f"version_{version}.jax"
    assert path.exists(), f"run {STORED / 'make.py'}"
    exported = jax.export.deserialize(bytearray(path.read_bytes()))
    assert f"tegula tile {version}\\0A" in exported.mlir_module()
    with np.load(path.with_suffix(".npz")) as archive:
        arrays = list(archive.values())
    count = len(exported.in_avals)
    for actual, expected in zip(run(exported.call, *arrays[:count]), arrays[count:], strict=True):
        tolerance = 1e-5 if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, tolerance, tolerance / 10, strict=True)
    assert "first 5\n" in capfd.readouterr().out
