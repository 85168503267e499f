"""Attention and its masks."""

import functools

import numpy as np
import pytest
import reference
import torch
from reference import DTYPES, assert_close, check, draw, extent

import tegula
from tegula import masks, ops

pytestmark = pytest.mark.sampled(2)

# Each gives the options of a call, and which keys each query then sees, by positions i and j.


def unmasked(rng, batch, heads, i, j):
    return {}, None


def causal(rng, batch, heads, i, j):
    return {"mask": masks.Causal()}, j <= i


def local(rng, batch, heads, i, j):
    left, right = extent(rng, 150) - 1, extent(rng, 150) - 1
    return {"mask": masks.Local(left, right)}, (i - left <= j) & (j <= i + right)


def chunked(rng, batch, heads, i, j):
    size = extent(rng, 200)
    return {"mask": masks.Chunked(size)}, i // size == j // size


def marked(rng, batch, heads, i, j):
    """Squares that are empty, full or speckled, in an array that may broadcast."""
    shape = [rng.choice([1, whole]) for whole in (batch, heads, len(i))] + [len(j)]
    shares = torch.from_numpy(rng.choice([0, 0.5, 1], (*shape[:2], 5, 5)))
    seen = torch.from_numpy(rng.random(shape)) < shares[:, :, i[: shape[2]] // 100, j // 100]
    return {"mask": seen}, seen


def segments(rng, batch, heads, i, j):
    ids = [torch.from_numpy(np.sort(rng.integers(3, size=(batch, len(x))))) for x in (i, j)]
    return {"segment_ids": tuple(ids)}, ids[0][:, None, :, None] == ids[1][:, None, None, :]


def combined(*arguments):
    (a, in_a), (b, in_b), (c, in_c), (ids, in_segment) = (
        each(*arguments) for each in (local, chunked, marked, segments)
    )
    mask = (a["mask"] & c["mask"]) | b["mask"]
    return {"mask": mask, **ids}, ((in_a & in_c) | in_b) & in_segment


def check_random_call(rng, device, dtype, make_mask, widths, **numbers):
    batch, shared, sharers = (extent(rng, 3) for _ in range(3))
    queries, keys = extent(rng, 300), extent(rng, 300)
    positions = torch.arange(queries)[:, None], torch.arange(keys)
    options, seen = make_mask(rng, batch, shared * sharers, *positions)
    q = draw(rng, batch, shared * sharers, queries, widths[0], dtype=dtype)
    k, v = (draw(rng, batch, shared, keys, width, dtype=dtype) for width in widths)
    function = functools.partial(ops.attention, **options, **numbers, device=device)
    formula = functools.partial(reference.attention, seen=seen, **numbers)
    check(function, formula, [q, k, v], device, rng)
    with torch.no_grad():
        assert_close(function(q, k, v), formula(q.double(), k.double(), v.double()))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("make_mask", [unmasked, causal, local, chunked, marked, segments])
def test_each_mask(make_mask, device, dtype, rng, trials, full):
    if device and not full and make_mask not in (causal, local):
        pytest.skip("needs --full")
    for _ in trials:
        check_random_call(rng, device, dtype, make_mask, (32, 32))


@pytest.mark.parametrize("dtype", DTYPES)
def test_all_options_at_once(device, dtype, rng, trials):
    for _ in trials:
        numbers = {"scale": rng.uniform(-1, 1), "logit_cap": rng.uniform(1, 9)}
        check_random_call(rng, device, dtype, combined, (20, 7), **numbers)


@pytest.mark.full
@pytest.mark.parametrize("widths", [(1, 1), (64, 64), (80, 80), (128, 128), (192, 128), (512, 512)])
def test_widths(widths, device, rng):
    for _ in range(4):
        check_random_call(rng, device, torch.float32, causal, widths)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_halves(dtype, rng):
    check_random_call(rng, None, dtype, causal, (64, 64))


def test_simple_forms_of_masks(rng):
    q, k, v = (draw(rng, 2, 1, 50, 32) for _ in range(3))
    ids = np.arange(50) // 20
    lower = np.tri(50, dtype=bool)
    some_queries = lower[:, 9:10]
    for options, seen in [
        ({"segment_ids": ids}, ids[:, None] == ids),
        ({"mask": masks.Local(None, 0)}, lower),
        ({"mask": lower.T & masks.Causal()}, np.eye(50, dtype=bool)),
        ({"mask": masks.from_array(some_queries)}, some_queries),
    ]:
        expected = reference.attention(q.double(), k.double(), v.double(), torch.from_numpy(seen))
        assert_close(ops.attention(q, k, v, **options), expected)


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 3, 3), (1, 0, 3), (1, 3, 0)])
def test_empty_attention(batch, queries, keys, device):
    q, k = (torch.ones(batch, 2, n, 32, requires_grad=True) for n in (queries, keys))
    result = ops.attention(q, k, k, masks.Causal(), device=device)
    assert torch.equal(result, torch.zeros_like(q))
    result.sum().backward()
    assert not q.grad.any()
    assert not k.grad.any()


@pytest.mark.parametrize("kind", ["positions", "array", "segments"])
def test_blocks_that_are_masked_out_are_not_computed(kind, rng):
    """A NaN in a value spoils every row whose tile meets it, even with a weight of 0."""
    q, k, v = (draw(rng, 1, 1, 768, 32) for _ in range(3))
    ids = torch.arange(768) // 256
    options = {
        "positions": {"mask": masks.Chunked(256)},
        "array": {"mask": (ids[:, None] == ids)[None, None]},
        "segments": {"segment_ids": ids},
    }[kind]
    v[:, :, :256] = v[:, :, 512:] = torch.nan
    middle = [x[:, :, 256:512].double() for x in (q, k, v)]
    assert_close(ops.attention(q, k, v, **options)[:, :, 256:512], reference.attention(*middle))


def test_a_million_tokens_need_no_square_of_memory_or_time(rng):
    x = draw(rng, 1, 1, 2**20, 8).requires_grad_()
    before = tegula.stats()["launches"]
    result = ops.attention(x, x, x, masks.Local(3, 0))
    result.sum().backward()
    assert tegula.stats()["launches"] > before

    end = x[:, :, -20:].detach().double().requires_grad_()
    expected = reference.attention(end, end, end, torch.ones(20, 20, dtype=bool).tril().triu(-3))
    expected.sum().backward()
    assert_close(result[:, :, -10:], expected[:, :, -10:])
    assert_close(x.grad[:, :, -10:], end.grad[:, :, -10:])
