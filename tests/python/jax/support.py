"""Runs JAX code with and without Tegula, and tells which of the two ran its kernels.

Importing this module turns Tegula on. Tegula reads its variables once, so a test that needs others
uses `run_script`.
"""

import contextlib
import functools
import os
from pathlib import Path

import jax
import numpy as np
import pytest
import scripts
from jax.experimental.pallas import tpu

import tegula
import tegula.jax

IS_ON_DEVICE = not (os.environ.get("TEGULA_DEVICES") or "none").startswith(("none", "cpu"))


def needs_jax(*, since=(0,), before=(1,)):
    """Marks a test of something that only some of the supported versions of JAX have."""
    is_absent = not since <= jax.__version_info__ < before
    return pytest.mark.skipif(is_absent, reason=f"JAX {jax.__version__} lacks it")


def cores(count=None):
    """A mesh of TensorCores along the axis "core". By default, the chip says how many."""
    options = {} if count is None else {"num_cores": count}
    if jax.__version_info__ < (0, 11):
        return tpu.create_tensorcore_mesh("core", **options)
    return tpu.TensorCoreMesh(axis_name="core", **options)


@contextlib.contextmanager
def counting():
    """Gives a dict that, after the block, holds how much each counter grew."""
    grown = {}
    before = tegula.stats()
    try:
        yield grown
    finally:
        grown.update({name: count - before[name] for name, count in tegula.stats().items()})


def to_numpy(result):
    """Waits for a tree of arrays, and converts it."""
    result = jax.block_until_ready(result)
    jax.effects_barrier()
    return jax.tree.map(np.asarray, result)


def run(function, *arguments, **options):
    """Calls `function`, asserts that Tegula ran its kernels, and returns NumPy arrays."""
    with counting() as grown:
        result = to_numpy(function(*arguments, **options))
    assert grown["fallbacks"] == 0, "Tegula fell back"
    assert grown["launches"] > 0, "Tegula launched no kernel"
    assert grown["device_launches"] == (grown["launches"] if IS_ON_DEVICE else 0)
    return result


@contextlib.contextmanager
def stock():
    """Runs the block on stock JAX, and checks that it did. This empties JAX's caches, twice."""
    tegula.jax.disable()
    try:
        with counting() as grown:
            yield
    finally:
        tegula.jax.enable()
    assert grown["launches"] == 0, "Tegula ran while it was disabled"


run_script = functools.partial(scripts.run_in, Path(__file__).parent)
