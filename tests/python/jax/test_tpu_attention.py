"""JAX's attention kernels for TPUs, unchanged, against plain jax.numpy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas.ops.tpu import flash_attention as flash
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention
from jax.experimental.pallas.ops.tpu.ragged_paged_attention import ragged_paged_attention
from jax.experimental.pallas.ops.tpu.splash_attention import splash_attention_mask as masks
from support import run

LENGTH = 256
SQUARE = (LENGTH, LENGTH)
ROW, COLUMN = np.indices(SQUARE)
SCATTERED = (np.random.default_rng(0).random(SQUARE) < 0.3) | (ROW == COLUMN)
SEGMENTS = (np.arange(LENGTH) >= 100).astype(np.int32)
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}


def normal(*shapes, dtype=np.float32):
    generator = np.random.default_rng(1)
    return [(generator.standard_normal(shape) / 2).astype(dtype) for shape in shapes]


def attend(q, k, v, allowed, scale=1.0, cap=None):
    """Heads come before positions, and neighbouring heads of q share one of k and v."""
    k, v = (jnp.repeat(x, q.shape[-3] // x.shape[-3], axis=-3) for x in (k, v))
    scores = scale * q @ k.mT
    if cap:
        scores = cap * jnp.tanh(scores / cap)
    return jax.nn.softmax(jnp.where(allowed, scores, -jnp.inf)) @ v


def assert_same_with_gradients(function, reference, *operands):
    [weights] = normal(jax.eval_shape(reference, *operands).shape)

    def differentiated(function):
        def both(*operands):
            result, pull_back = jax.vjp(function, *operands)
            return result, *pull_back(weights)

        return jax.jit(both)

    expected = differentiated(reference)(*operands)
    for got, wanted in zip(run(differentiated(function), *operands), expected, strict=True):
        np.testing.assert_allclose(got, wanted, **TOLERANCE)


MASKS = {
    "full": (masks.FullMask(SQUARE), np.ones(SQUARE, bool)),
    "causal": (masks.CausalMask(SQUARE, offset=3), COLUMN <= ROW + 3),
    "local": (masks.LocalMask(SQUARE, (40, 9), 0), (COLUMN >= ROW - 40) & (COLUMN <= ROW + 9)),
    "chunked": (masks.ChunkedCausalMask(SQUARE, 64), (COLUMN <= ROW) & (COLUMN // 64 == ROW // 64)),
    "numpy": (masks.NumpyMask(SCATTERED), SCATTERED),
    "and": (masks.CausalMask(SQUARE) & masks.NumpyMask(SCATTERED), (COLUMN <= ROW) & SCATTERED),
    "or": (masks.CausalMask(SQUARE) | masks.NumpyMask(SCATTERED), (COLUMN <= ROW) | SCATTERED),
}


def splash_blocks(fused):
    dq = {} if fused else {"block_q_dq": 128, "block_kv_dq": 128}
    return splash.BlockSizes(
        block_q=128,
        block_kv=128,
        block_q_dkv=128,
        block_kv_dkv=128,
        use_fused_bwd_kernel=fused,
        **dq,
    )


@pytest.mark.parametrize("name", MASKS)
def test_splash_attention(name):
    mask, allowed = MASKS[name]
    kernel = splash.make_splash_mha_single_device(masks.MultiHeadMask([mask] * 2))
    q, k, v = normal(*[(2, LENGTH, 128)] * 3)
    np.testing.assert_allclose(run(kernel, q, k, v), attend(q, k, v, allowed), **TOLERANCE)


@pytest.mark.parametrize(
    ("names", "fused"),
    [
        (["causal"] * 2, False),
        (list(MASKS), True),
        *(pytest.param([name] * 2, False, marks=pytest.mark.full) for name in MASKS),
    ],
    ids=str,
)
def test_splash_attention_gradients(names, fused):
    mask = masks.MultiHeadMask([MASKS[name][0] for name in names])
    allowed = np.stack([MASKS[name][1] for name in names])
    assert_same_with_gradients(
        splash.make_splash_mha_single_device(mask, block_sizes=splash_blocks(fused)),
        lambda q, k, v: attend(q, k, v, allowed),
        *normal(*[(len(names), LENGTH, 128)] * 3),
    )


def test_splash_attention_with_a_dynamic_mask_segments_and_one_head_of_keys():
    q, k, v = normal((2, LENGTH, 128), (1, LENGTH, 128), (1, LENGTH, 128))
    allowed = np.stack([SCATTERED, COLUMN <= ROW])
    expected = attend(q, k, v, allowed & (SEGMENTS[:, None] == SEGMENTS), cap=4.0)
    kernel = splash.make_splash_mqa_single_device(jnp.asarray(allowed), attn_logits_soft_cap=4.0)
    got = run(kernel, q, k[0], v[0], splash.SegmentIds(SEGMENTS, SEGMENTS))
    np.testing.assert_allclose(got, expected, **TOLERANCE)


@pytest.mark.parametrize("causal", [True, pytest.param(False, marks=pytest.mark.full)])
def test_flash_attention(causal):
    segments = flash.SegmentIds(SEGMENTS[None], SEGMENTS[None])
    allowed = (SEGMENTS[:, None] == SEGMENTS) & ((COLUMN <= ROW) | (not causal))
    assert_same_with_gradients(
        lambda q, k, v: flash.flash_attention(q, k, v, None, segments, causal=causal, sm_scale=0.3),
        lambda q, k, v: attend(q, k, v, allowed, scale=0.3),
        *normal(*[(1, 2, LENGTH, 128)] * 3),
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"megacore_mode": "kv_head", "inline_seq_dim": False},
        pytest.param({"megacore_mode": "batch"}, marks=pytest.mark.full),
    ],
    ids=str,
)
def test_paged_attention(options):
    q, k, v = normal((4, 8, 128), (2, 24, 16, 128), (2, 24, 16, 128))
    # The kernel rounds keys and values to bfloat16.
    k, v = (np.float32(x.astype(jnp.bfloat16)) for x in (k, v))
    lengths = np.int32([96, 1, 33, 70])
    pages = np.random.default_rng(2).permutation(24).astype(np.int32).reshape(4, 6)
    got = run(
        lambda *operands: paged_attention(*operands, pages_per_compute_block=2, **options),
        *(q, k, v, lengths, pages),
    )
    keys, values = (x[:, pages].reshape(2, 4, 96, 128).swapaxes(0, 1) for x in (k, v))
    allowed = np.arange(96) < lengths[:, None, None, None]
    np.testing.assert_allclose(
        got, attend(q[:, :, None], keys, values, allowed)[:, :, 0], **TOLERANCE
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (jnp.bfloat16, 2e-2)])
def test_ragged_paged_attention(dtype, tolerance):
    q, cache = normal((32, 4, 128), (12, 16, 4, 128), dtype=dtype)
    starts, lengths = np.int32([0, 19, 20, 29]), np.int32([50, 17, 9])
    pages = np.random.default_rng(2).permutation(12).astype(np.int32).reshape(3, 4)
    options = {"sm_scale": 0.3, "num_kv_pages_per_block": 2, "num_queries_per_block": 8}
    got = run(
        lambda *operands: ragged_paged_attention(*operands, **options),
        *(q, cache, lengths, pages, starts, np.int32([3])),
    )
    for start, end, length, own in zip(starts, starts[1:], lengths, pages, strict=False):
        both = np.float32(cache[own]).reshape(-1, 4, 128)[:length].swapaxes(0, 1)
        allowed = np.arange(length) <= np.arange(length - (end - start), length)[:, None]
        queries = np.float32(q[start:end]).swapaxes(0, 1)
        expected = attend(queries, both[0::2], both[1::2], allowed, scale=0.3).swapaxes(0, 1)
        np.testing.assert_allclose(np.float32(got[start:end]), expected, atol=tolerance)
