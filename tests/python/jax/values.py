"""Runs many functions of values in one kernel, and compares each with plain jitted JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from support import run, to_numpy


def dtypes(always, full=""):
    """Parametrizes a test by `dtype`, with some of them only in the long sweep."""
    rest = [pytest.param(name, marks=pytest.mark.full) for name in full.split()]
    return pytest.mark.parametrize("dtype", [*always.split(), *rest])


def is_float(dtype):
    return jnp.issubdtype(dtype, jnp.floating)


def corners(dtype):
    """The values at which functions tend to go wrong. XLA flushes subnormals, so there are none."""
    dtype = jnp.dtype(dtype)
    if dtype == jnp.bool:
        return np.array([False, True])
    if is_float(dtype):
        info = jnp.finfo(dtype)
        sizes = [0, 0.3, 0.5 - float(info.epsneg) / 2, 0.5, 1, 1.5, 2, 2.5, 3, 7.25, 200, 300]
        sizes += [2.0**info.nmant + 1, 2.0**31, 2.0**63, float(info.max), np.inf, np.nan]
        with np.errstate(over="ignore"):
            return np.array([*sizes, *np.negative(sizes, dtype=float)]).astype(dtype)
    info = jnp.iinfo(dtype)
    numbers = [0, 1, 2, 3, 7, 100, -1, -2, -7, info.bits - 1, info.bits, info.bits + 1]
    numbers += [info.min, info.min + 1, info.max // 3, info.max - 1, info.max]
    return np.array(sorted({n for n in numbers if info.min <= n <= info.max}), dtype)


def corner_pairs(dtype):
    return np.meshgrid(corners(dtype), corners(dtype))


def small_numbers(dtype, *shape, seed=0):
    """Whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-2, 4, shape).astype(jnp.dtype(dtype))


def in_kernel(function, *inputs):
    """Returns the leaves of `function(*inputs)`, computed by Tegula."""

    def kernel(*refs):
        results = jax.tree.leaves(function(*(ref[...] for ref in refs[: len(inputs)])))
        for ref, result in zip(refs[len(inputs) :], results, strict=True):
            ref[...] = result

    types = jax.tree.leaves(jax.eval_shape(function, *inputs))
    return run(pl.pallas_call(kernel, out_shape=types), *inputs)


def compare(functions, *inputs, ulps=0, atol=0, zeros_differ=True, x64=None):
    """64-bit types are on if an input has one. NaNs are all alike."""

    def apply_all(*values):
        return [function(*values) for function in functions]

    with jax.enable_x64(any(x.dtype.itemsize == 8 for x in inputs) if x64 is None else x64):
        results = in_kernel(apply_all, *inputs)
        expected = to_numpy(jax.jit(apply_all)(*inputs))
    faults = []
    for (path, wanted), result in zip(jax.tree.leaves_with_path(expected), results, strict=True):
        try:
            _assert_close(result, wanted, ulps, atol, zeros_differ)
        except AssertionError as error:
            faults.append(f"{_describe(functions[path[0].idx])}: {error}")
    assert not faults, "\n".join(faults)


def _describe(function):
    if function.__name__ == "<lambda>":
        return f"the function on line {function.__code__.co_firstlineno}"
    return function.__name__


def _assert_close(result, wanted, ulps, atol, zeros_differ):
    if not is_float(wanted.dtype):
        np.testing.assert_array_equal(result, wanted, strict=True)
        return
    rtol = ulps * float(jnp.finfo(wanted.dtype).eps)
    result, wanted = result.astype(np.float64), wanted.astype(np.float64)
    np.testing.assert_allclose(result, wanted, rtol=rtol, atol=atol, strict=True)
    if zeros_differ:
        zeros = (wanted == 0) & (result == 0)
        np.testing.assert_array_equal(np.signbit(result) & zeros, np.signbit(wanted) & zeros)
