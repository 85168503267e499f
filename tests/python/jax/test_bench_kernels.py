"""The benchmark's Pallas kernels compute what their jax.numpy peers do."""

import jax
import numpy as np
import pytest
from support import run

from bench import kernels_jax
from bench.contest import TOLERANCE
from bench.workloads import KERNELS, relative_error


@pytest.mark.parametrize("name", KERNELS)
def test_workload(name):
    if name in ("softmax", "layer_norm", "rms_norm", "attention"):
        pytest.importorskip("jax.experimental.pallas.ops.gpu.softmax")
    inputs = KERNELS[name].inputs()
    expected = np.asarray(jax.jit(kernels_jax.PLAIN[name])(*inputs))
    assert relative_error(run(jax.jit(kernels_jax.PALLAS[name]), *inputs), expected) < TOLERANCE
