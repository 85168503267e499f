"""Reductions, running reductions, sorting and dots."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from values import compare, corners, dtypes, in_kernel, small_numbers


def shuffled_corners(dtype, *shape):
    return np.random.default_rng(0).choice(corners(dtype), shape)


@dtypes("int8 float32", full="uint16 int32 uint64 float16 bfloat16 float64")
def test_sums_and_products(dtype):
    functions = [
        lambda x: [lax.reduce_sum(x, axes) for axes in [(), (0,), (2, 0), (0, 1, 2)]],
        lambda x: (lax.reduce_prod(x, (0,)), lax.cumprod(x, 0, reverse=True)),
        lambda x: (lax.cumsum(x, 2), lax.cumsum(x, 1, reverse=True), lax.cumsum(x[:1], 0)),
    ]
    compare(functions, small_numbers(dtype, 3, 4, 11), zeros_differ=False)


@dtypes("bool float32", full="int8 uint8 int32 uint32 int64 float16 bfloat16 float64")
def test_extremes(dtype):
    functions = [
        lambda x: (x.min(0), x.max(1), x.max()),
        lambda x: (x.argmin(0), x.argmax(1), x.argmax(), lax.argmin(x, 1, jnp.uint8)),
    ]
    if dtype != "bool":
        functions.append(lambda x: (lax.cummin(x, 0), lax.cummax(x, 1, reverse=True)))
    compare(functions, shuffled_corners(dtype, 19, 6))


@dtypes("bool", full="int8 uint32 int64")
def test_logic(dtype):
    reductions = [lax.reduce_and, lax.reduce_or, lax.reduce_xor]
    compare([lambda x: [reduce(x, (1,)) for reduce in reductions]], shuffled_corners(dtype, 20, 3))


def test_computations_of_the_users_own():
    def sum_and_greatest(a, b):
        return a[0] + b[0], jnp.maximum(a[1], b[1])

    functions = [
        lambda x: lax.reduce((x, -x), (0.0, -np.inf), sum_and_greatest, (0, 2)),
        lambda x: lax.associative_scan(jnp.add, x, axis=2),
        lambda x: lax.cumlogsumexp(x, 1, reverse=True),
    ]
    compare(functions, small_numbers("float32", 3, 4, 7), ulps=8, zeros_differ=False)


@dtypes("float32", full="bool int8 uint32 int64 bfloat16 float64")
def test_sorting(dtype):
    functions = [
        lambda x: (jnp.sort(x, 0), jnp.argsort(x, 1), jnp.sort(x[:1], 0)),
        lambda x: lax.sort((x[0], x[1], x[2]), num_keys=2),
        lambda x: lax.top_k(x, 5),
    ]
    compare(functions, shuffled_corners(dtype, 8, 37))


@dtypes("float32", full="bool int8 uint32 int64 float16 bfloat16 float64")
def test_forms_of_dot(dtype):
    def contract(a, b, a_axes, b_axes, a_batch=(), b_batch=()):
        return lax.dot_general(a, b, ((a_axes, b_axes), (a_batch, b_batch)))

    functions = [
        lambda a, b: (contract(a[0], b[0], [1], [0]), contract(a[0], a[1], [1], [1])),
        lambda a, b: (contract(a[0], a[1], [0], [0]), contract(a[0, 0], a[1, 1], [0], [0])),
        lambda a, b: (contract(a, b[0, :, 0], [2], [0]), contract(a[0, 0], b, [0], [1])),
        lambda a, b: contract(a, b, [2], [1], [0], [0]),
        lambda a, b: contract(a, b, [2, 0], [1, 0]),
        lambda a, b: contract(a, b, [0], [0], [2], [1]),
        lambda a, b: contract(a, b, [], [], [2, 0], [1, 0]),
        lambda a, b: contract(a[0, 0, 0], b[0], [], []),
    ]
    a, b = small_numbers(dtype, 2, 3, 5), small_numbers(dtype, 2, 5, 4, seed=1)
    compare(functions, a, b, zeros_differ=False)


@pytest.mark.parametrize("depth", [6, 50, 51])
def test_dot_of_many_panels(depth):
    def product(a, b):
        return lax.dot(a, b.astype(a.dtype))

    a = small_numbers("float32", 31, depth)
    for dtype in ("float32", "int8"):
        compare([product], a, small_numbers(dtype, depth, 137, seed=1), zeros_differ=False)


def test_dtypes_of_dot():
    def product(a_dtype, b_dtype, dtype, precision=None):
        return lambda a, b: lax.dot(
            a.astype(a_dtype), b.astype(b_dtype), precision=precision, preferred_element_type=dtype
        )

    functions = [
        product("int8", "int8", "int32"),
        product("int8", "int8", "int8"),
        product("uint8", "int8", "int32"),
        product("int8", "bfloat16", "float32"),
        product("int16", "int16", "bfloat16"),
        product("bfloat16", "bfloat16", "bfloat16"),
        product("bfloat16", "bfloat16", "int32"),
        product("float32", "float32", "bfloat16"),
        product("bfloat16", "float32", "float32", "highest"),
        product("float8_e4m3fn", "float8_e5m2", "float32"),
        product("float32", "float32", "float32", "BF16_BF16_F32"),
        product("float32", "float32", "float32", "F32_F32_F32"),
    ]
    a, b = small_numbers("int32", 4, 40) * 37, small_numbers("int32", 40, 6, seed=1) * 101
    compare(functions, a, b, zeros_differ=False)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_accumulate_in_single_precision(dtype):
    x = np.ones((1, 4096), jnp.dtype(dtype))
    results = in_kernel(lambda x: (x @ x.T, lax.reduce_sum(x, (1,)), lax.cumsum(x, 1)[:, -1]), x)
    assert [result.item() for result in results] == [4096] * 3
