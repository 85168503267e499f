"""TensorFlow and JAX use one Tegula in one process. Skipped unless both are installed."""

import importlib.util
import subprocess
import sys

import pytest

PROGRAM = """
import os, sys
os.environ["TEGULA_CLUSTER"] = "all"

import keras, numpy as np, tegula, tensorflow as tf
assert "tegula.jax" not in sys.modules
from jax.experimental import pallas as pl

def kernel(x_ref, out_ref):
    out_ref[...] = x_ref[...] + 1

square = tf.function(lambda x: x * x + x)
x = np.array([1, 2], np.float32)
for _ in range(2):
    x = np.asarray(pl.pallas_call(kernel, out_shape=x)(square(x).numpy()))
print(x.tolist(), *map(tegula.stats().get, ["clusters", "launches", "fallbacks"]))
"""


@pytest.mark.compat
def test_each_feeds_the_other(tmp_path):
    if not all(map(importlib.util.find_spec, ["jax", "tensorflow"])):
        pytest.skip("needs JAX and TensorFlow")
    (tmp_path / "script.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "tegula", "run", tmp_path / "script.py"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert process.stdout == "[13.0, 57.0] 2 4 0\n", process.stderr
