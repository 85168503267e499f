"""A TPU core's random generator, and JAX's Threefry and Philox kernels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu.random import philox, threefry  # noqa: F401
from support import run

SCALARS = pl.BlockSpec(memory_space=pltpu.SMEM)
BLOCK = (32, 128)


def test_the_stream_follows_the_seeds_and_goes_on_along_the_grid():
    def kernel(seeds_ref, out_ref):
        pl.when(pl.program_id(0) % 2 == 0)(lambda: pltpu.prng_seed(seeds_ref[0], seeds_ref[1]))
        out_ref[...] = pltpu.prng_random_bits(BLOCK)

    shape = jax.ShapeDtypeStruct((4, *BLOCK), jnp.int32)
    blocks = pl.BlockSpec((None, *BLOCK), lambda i: (i, 0, 0))
    function = jax.jit(pl.pallas_call(kernel, shape, grid=4, in_specs=[SCALARS], out_specs=blocks))
    first, second = (run(function, np.int32(seeds)) for seeds in ([1, 2], [2, 1]))
    np.testing.assert_array_equal(first[:2], first[2:])
    words = np.concatenate([first[:2], second[:2]])
    assert len(np.unique(words)) > words.size - 3
    ones = np.unpackbits(words.view(np.uint8)).reshape(-1, 32).mean(axis=0)
    np.testing.assert_allclose(ones, 0.5, atol=0.02)


def test_drawing_without_a_seed_is_a_located_error():
    def kernel(out_ref):
        out_ref[...] = pltpu.prng_random_bits(BLOCK)

    with pytest.raises(Exception, match=r"test_tpu_random.py:\d+: .*before pltpu.prng_seed"):
        run(pl.pallas_call(kernel, jax.ShapeDtypeStruct(BLOCK, jnp.int32)))


def test_pallas_keys_and_stateful_samplers():
    def kernel(key_ref, out_ref):
        key = key_ref[...]
        out_ref[0] = jax.random.normal(key, BLOCK)
        out_ref[1] = jax.random.normal(jax.random.fold_in(key, 1), BLOCK)
        pltpu.prng_seed(key)
        out_ref[2] = pltpu.stateful_normal(BLOCK)
        out_ref[3] = pltpu.stateful_normal(BLOCK)

    shape = jax.ShapeDtypeStruct((4, *BLOCK), jnp.float32)
    key = pltpu.to_pallas_key(jax.random.key(0))
    samples = run(pl.pallas_call(kernel, shape, in_specs=[SCALARS]), key).reshape(4, -1)
    np.testing.assert_array_equal(samples[0], samples[2])
    np.testing.assert_allclose(np.cov(samples[[0, 1, 3]]), np.eye(3), atol=0.08)


def test_sample_block_does_not_depend_on_the_blocks():
    def sample(block):
        def kernel(key_ref, out_ref):
            out_ref[...] = pltpu.sample_block(
                jax.random.uniform, key_ref[...], block, (8, 128), (16, 256)
            )

        function = pl.pallas_call(
            kernel,
            jax.ShapeDtypeStruct((16, 256), jnp.float32),
            grid=(16 // block[0], 256 // block[1]),
            in_specs=[SCALARS],
            out_specs=pl.BlockSpec(block, lambda i, j: (i, j)),
        )
        return run(function, jax.random.key(3, impl="pallas_tpu"))

    samples = sample((8, 256))
    np.testing.assert_array_equal(samples, sample((16, 128)))
    assert len(np.unique(samples)) > 0.99 * samples.size


def test_the_threefry_kernel_gives_the_bits_of_jax_random():
    got = run(jax.random.bits, jax.random.key(7, impl="pallas_threefry2x32"), (270, 300))
    np.testing.assert_array_equal(got, jax.random.bits(jax.random.key(7), (270, 300)))


def test_the_philox_kernel_gives_the_bits_of_its_rounds_in_jax_numpy():
    counts = jnp.arange(70 * 300, dtype=jnp.uint32).reshape(70, 300)
    zeros = jnp.zeros_like(counts)
    high, low, *_ = philox.philox_4x32(zeros, counts, zeros, zeros, jnp.uint32(0), jnp.uint32(7))
    got = run(jax.random.bits, jax.random.key(7, impl="pallas_philox4x32"), counts.shape)
    np.testing.assert_array_equal(got, high ^ low)
