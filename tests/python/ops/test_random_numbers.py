"""Counter-based random numbers."""

import jax
import numpy as np
import pytest
import torch
from jax.extend.random import threefry_2x32
from reference import extent, runs_on

from tegula import ops

ALGORITHMS = ["philox", "threefry"]
LOW = np.uint64(0xFFFFFFFF)


def philox_words(key, first, count):
    counters = np.arange(count // 4 + 2, dtype=np.uint64) + np.uint64(first // 4)
    x = [counters & LOW, counters >> 32, 0 * counters, 0 * counters]
    for turn in range(10):
        a, b = 0xD2511F53 * x[0], 0xCD9E8D57 * x[2]
        keys = (key + 0x9E3779B9 * turn) % 2**32, ((key >> 32) + 0xBB67AE85 * turn) % 2**32
        x = [b >> 32 ^ x[1] ^ keys[0], b & LOW, a >> 32 ^ x[3] ^ keys[1], a & LOW]
    return np.stack(x, 1).ravel()[first % 4 :][:count]


def threefry_words(key, first, count):
    counters = np.arange(count, dtype=np.uint64) + np.uint64(first)
    halves = np.concatenate([counters >> 32, counters & LOW]).astype(np.uint32)
    words = np.asarray(threefry_2x32(np.array([key >> 32, key % 2**32], np.uint32), halves))
    return words[:count] ^ words[count:]


def test_the_reference_has_the_published_answer():
    assert philox_words(0, 0, 4).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_streams(algorithm, device, rng, trials):
    for _ in trials[:4]:
        key, count = int(rng.integers(2**64, dtype=np.uint64)), extent(rng, 9000)
        offset = int(rng.choice([0, 2**32 - 7, 2**34 - 6, rng.integers(2**62)]))
        words = globals()[f"{algorithm}_words"](key, offset, count)
        fractions = (words >> 9) / 2.0**23
        options = {"offset": offset, "algorithm": algorithm, "device": device}
        with runs_on(device):
            np.testing.assert_array_equal(ops.uniform(key, count, **options), fractions)
            normal = ops.normal(key, (1, count), mean=1, stddev=2, **options)
        expected = 2**0.5 * torch.erfinv(torch.from_numpy(2 * fractions - 1 + 2.0**-24))
        np.testing.assert_allclose(normal[0], 1 + 2 * expected.numpy(), rtol=0, atol=1e-3)
        assert np.median(abs(normal[0] - 1 - 2 * expected.numpy())) < 1e-6


def test_threefry_gives_the_numbers_of_jax():
    key = jax.random.split(jax.random.key(7))[1]
    uniform = ops.uniform(key, (30, 70), algorithm="threefry")
    assert isinstance(uniform, jax.Array)
    np.testing.assert_array_equal(uniform, jax.random.uniform(key, (30, 70)))
    shifted = ops.uniform(
        key, np.array([99]), low=-0.3, high=0.9, offset=np.int32(0), algorithm="threefry"
    )
    np.testing.assert_allclose(shifted, jax.random.uniform(key, (99,), float, -0.3, 0.9), atol=1e-7)
    normal = jax.jit(lambda key: ops.normal(key, (30, 70), algorithm="threefry"))(key)
    np.testing.assert_allclose(normal, jax.random.normal(key, (30, 70)), rtol=0, atol=2e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_distributions(dtype):
    key = torch.tensor(3)
    uniform = ops.uniform(key, 10**6, dtype)
    assert uniform.dtype == dtype
    assert uniform.min() >= 0
    assert uniform.max() < 1
    shifted = ops.uniform(key, 10**6, dtype, -3, 5).double()
    normal = ops.normal(key, 10**6, dtype).double()
    moments = [shifted.mean(), shifted.var(), normal.mean(), normal.var(), normal.pow(4).mean()]
    np.testing.assert_allclose(moments, [1, 16 / 3, 0, 1, 3], rtol=0, atol=0.05)
