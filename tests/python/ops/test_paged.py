"""Attention over pages."""

import pytest
import reference
import torch
from reference import DTYPES, assert_close, draw, extent, runs_on

from tegula import ops


def draw_cache(rng, slots, sharers, widths, dtype):
    """Whatever no sequence has is NaN, and the indices that none reaches are out of range."""
    batch, heads, each = extent(rng, 5), extent(rng, 3), extent(rng, 1 + 700 // slots)
    lengths = torch.tensor([extent(rng, each * slots + 1) - 1 for _ in range(batch)])
    indices = torch.from_numpy(rng.permutation(batch * each)).reshape(batch, each)
    pages = [draw(rng, heads, batch * each, slots, width, dtype=dtype) for width in widths]
    is_free = torch.arange(each * slots).reshape(each, slots) >= lengths[:, None, None]
    for x in pages:
        x[:, indices] = x[:, indices].masked_fill(is_free[..., None], torch.nan)
    indices[is_free[:, :, 0]] = -1
    return draw(rng, batch, heads * sharers, widths[0], dtype=dtype), *pages, lengths, indices.int()


def expect(q, k_pages, v_pages, lengths, indices, **numbers):
    rows = []
    for query, length, own in zip(q.double(), lengths, indices, strict=True):
        k, v = (x.double()[:, own].flatten(1, 2)[None, :, :length] for x in (k_pages, v_pages))
        rows.append(reference.attention(query[None, :, None], k, v, **numbers)[0, :, 0])
    return torch.stack(rows)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("slots", "sharers", "widths"),
    [
        (16, 4, (128, 128)),
        (5, 1, (20, 7)),
        pytest.param(1, 3, (32, 32), marks=pytest.mark.full),
        pytest.param(300, 20, (64, 64), marks=pytest.mark.full),
    ],
    ids=str,
)
def test_ragged_batches(slots, sharers, widths, device, dtype, rng, trials):
    for _ in trials:
        cache = draw_cache(rng, slots, sharers, widths, dtype)
        with runs_on(device):
            actual = ops.paged_attention(*cache, device=device)
        assert actual.dtype == dtype
        assert_close(actual, expect(*cache))


def quantize(pages):
    scales = pages.abs().amax(-1, keepdim=True)
    return (pages * 127 / scales).round().nan_to_num().to(torch.int8), scales


def test_int8_pages_with_a_scale_and_a_cap(device, rng, trials):
    numbers = {"scale": 0.4, "logit_cap": 3.0}
    for _ in trials:
        q, k_pages, v_pages, *tables = draw_cache(rng, 16, 2, (64, 64), torch.float32)
        pairs = [quantize(k_pages), quantize(v_pages)]
        with runs_on(device):
            actual = ops.paged_attention(q, *pairs, *tables, **numbers, device=device)
        meant = [integers * scales.double() / 127.5 for integers, scales in pairs]
        assert_close(actual, expect(q, *meant, *tables, **numbers))


def test_pages_may_be_narrower_than_the_queries(rng):
    q, *rest = draw_cache(rng, 16, 2, (64, 64), torch.bfloat16)
    assert_close(ops.paged_attention(q.float(), *rest), expect(q, *rest))
