"""The GPU kernels that ship with JAX, against plain formulas. None is told to interpret, so a
kernel that did not compile would raise, as it does under TEGULA_STRICT."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import run

# JAX 0.12 has dropped them.
attention, decode_attention, layer_norm, paged_attention, rms_norm, softmax = (
    pytest.importorskip(f"jax.experimental.pallas.ops.gpu.{name}")
    for name in [
        "attention",
        "decode_attention",
        "layer_norm",
        "paged_attention",
        "rms_norm",
        "softmax",
    ]
)


def normal(*shapes):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, np.float32) for shape in shapes]


def assert_same_with_gradients(function, reference, arguments):
    def evaluate(function, *arguments):
        result, pull_back = jax.vjp(function, *arguments)
        return result, *pull_back(normal(result.shape)[0][::-1].astype(result.dtype))

    results = run(jax.jit(functools.partial(evaluate, function)), *arguments)
    with jax.enable_x64():
        wide = [x.astype(np.float64) for x in arguments]
        expected = jax.jit(functools.partial(evaluate, reference))(*wide)
    for result, value in zip(results, expected, strict=True):
        assert_allclose(result, value, rtol=1e-4, atol=1e-4)


def attend(q, k, v, allowed, scale):
    """Axes are batch, position, head and feature. Heads of q may share those of k and v."""
    k, v = (jnp.repeat(x, q.shape[2] // x.shape[2], axis=2) for x in (k, v))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * scale
    weights = jax.nn.softmax(jnp.where(allowed[:, None], scores, -jnp.inf))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


@pytest.mark.parametrize(
    ("causal", "has_segments", "width"),
    [(True, True, 24), pytest.param(False, False, 32, marks=pytest.mark.full)],
)
def test_attention(causal, has_segments, width):
    segments = (np.arange(64) >= np.int32([[20], [45]])).astype(np.int32) * has_segments
    allowed = (segments[:, :, None] == segments[:, None]) & (np.tri(64, dtype=bool) | (not causal))
    kernel = functools.partial(
        attention.mha,
        segment_ids=segments if has_segments else None,
        sm_scale=0.3,
        causal=causal,
        block_sizes=attention.BlockSizes(32, 32, 16, 16, 16, 16),
    )
    reference = functools.partial(attend, allowed=allowed, scale=0.3)
    assert_same_with_gradients(kernel, reference, normal(*[(2, 64, 2, width)] * 3))


@pytest.mark.parametrize("kv_heads", [1, 2])
def test_decode_attention(kv_heads):
    q, k, v = normal((2, 6, 16), *[(2, 128, kv_heads, 16)] * 2)
    starts, ends = np.int32([0, 37]), np.int32([50, 128])
    options = {"start_idx": starts, "kv_seq_len": ends, "block_k": 16, "k_splits": 4}
    if kv_heads == 1:
        result = run(decode_attention.mqa, q, k[:, :, 0], v[:, :, 0], **options)
    else:
        result = run(decode_attention.gqa, q, k, v, **options)
    allowed = (np.arange(128) >= starts[:, None, None]) & (np.arange(128) < ends[:, None, None])
    assert_allclose(result, attend(q[:, None], k, v, allowed, 0.25)[:, 0], atol=1e-5)


def test_paged_attention():
    q, k_pages, v_pages = normal((2, 4, 16), *[(2, 16, 8, 16)] * 2)
    tables = np.random.default_rng(0).permutation(16).astype(np.int32).reshape(2, 8)
    lengths = np.int32([19, 64])
    options = {"pages_per_compute_block": 2, "k_splits": 2}
    result = run(paged_attention.paged_attention, q, k_pages, v_pages, tables, lengths, **options)
    k, v = (x[:, tables].reshape(2, 2, 64, 16).transpose(1, 2, 0, 3) for x in (k_pages, v_pages))
    allowed = np.arange(64) < lengths[:, None, None]
    assert_allclose(result, attend(q[:, None], k, v, allowed, 1)[:, 0], atol=1e-5)


@pytest.mark.parametrize("kernel", [layer_norm.layer_norm, rms_norm.rms_norm])
def test_norms(kernel):
    def reference(x, weight, bias):
        if kernel is layer_norm.layer_norm:
            x = x - x.mean(axis=-1, keepdims=True)
        return x / jnp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5) * weight + bias

    assert_same_with_gradients(kernel, reference, normal((2, 5, 200), 200, 200))


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-6), (jnp.bfloat16, 3e-2)])
def test_softmax(dtype, tolerance):
    x = normal((3, 5, 100))[0].astype(dtype)
    result, powers = run(softmax.softmax, x), np.exp(x.astype(np.float64))
    assert result.dtype == dtype
    assert_allclose(result.astype(np.float64), powers / powers.sum(-1, keepdims=True), tolerance)
