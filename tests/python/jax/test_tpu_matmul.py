"""JAX's matrix products for TPUs, unchanged, against plain jax.numpy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas.ops.tpu.matmul import matmul
from jax.experimental.pallas.ops.tpu.megablox import gmm
from jax.experimental.pallas.ops.tpu.megablox.gmm import tgmm
from support import run

# An empty group, and groups that begin and end inside a block.
SIZES = np.int32([100, 0, 29, 255])
GROUPS = np.repeat(np.arange(len(SIZES)), SIZES)
MEMBERS = np.float32(np.arange(len(SIZES))[:, None] == GROUPS)


def small_integers(*shapes, dtype=np.float32):
    """Every product of these is exact, in whatever order it is summed."""
    generator = np.random.default_rng(0)
    return [generator.integers(-4, 5, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize(
    ("dtype", "result"),
    [(np.float32, np.float32), (jnp.bfloat16, np.float32), (np.int8, np.int32)],
)
def test_matmul(dtype, result):
    x, y = small_integers((256, 384), (384, 128), dtype=dtype)
    function = functools.partial(matmul, block_shape=(128, 64), block_k=128, out_dtype=result)
    np.testing.assert_array_equal(run(function, x, y), np.float64(x) @ np.float64(y))


def test_gmm_and_its_gradients():
    # Neither 200 nor 160 is a whole number of blocks.
    x, y, weights = small_integers((384, 200), (4, 200, 160), (384, 160))

    def differentiate(function):
        result, pull_back = jax.vjp(function, x, y)
        return result, *pull_back(weights)

    got = run(differentiate, lambda x, y: gmm(x, y, SIZES))
    expected = differentiate(lambda x, y: jnp.einsum("gm,mk,gkn->mn", MEMBERS, x, y))
    for actual, wanted in zip(got, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_gmm_of_some_groups_keeps_the_other_rows():
    x, y = small_integers((384, 128), (2, 128, 128), dtype=jnp.bfloat16)
    [before] = small_integers((384, 128))
    options = {"group_offset": jnp.int32(1), "existing_out": before, "transpose_rhs": True}
    expected = np.where((GROUPS == 2)[:, None], np.float32(x) @ np.float32(y[1]).T, before)
    np.testing.assert_array_equal(run(lambda: gmm(x, y, SIZES, **options)), expected)


def test_tgmm():
    x, y = small_integers((128, 384), (384, 256), dtype=jnp.bfloat16)
    expected = (np.float32(x) * MEMBERS[:, None]) @ np.float32(y)
    np.testing.assert_array_equal(run(tgmm, x, y, SIZES), expected)
