"""Matrix products, plain and in groups."""

import functools

import numpy as np
import pytest
import reference
import torch
from reference import DTYPES, assert_close, check, draw, extent

from tegula import ops


@pytest.mark.parametrize("dtype", DTYPES)
def test_matmul(device, dtype, rng, trials):
    for _ in trials:
        rows, depth, columns = (extent(rng, 600) for _ in range(3))
        operands = [draw(rng, rows, depth, dtype=dtype), draw(rng, depth, columns, dtype=dtype)]
        check(functools.partial(ops.matmul, device=device), torch.matmul, operands, device, rng)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((2, 3, 7), (7,)),
        ((2, 3, 7), (7, 5)),
        ((2, 3, 7), (2, 7, 5)),
        pytest.param((7,), (2, 7, 5), marks=pytest.mark.full),
        pytest.param((3, 7), (2, 7, 5), marks=pytest.mark.full),
        ((4, 1, 3, 7), (2, 7, 5)),
    ],
    ids=str,
)
def test_matmul_follows_numpys_rules(left, right, rng):
    check(ops.matmul, torch.matmul, [draw(rng, *left), draw(rng, *right)], None, rng)


def draw_sizes(rng, rows):
    """Some groups are empty, and some rows may be in none."""
    ends = np.sort(rng.choice([0, rows, *rng.integers(rows + 1, size=4)], extent(rng, 12)))
    return np.diff(ends, prepend=0).tolist()


@pytest.mark.parametrize("dtype", DTYPES)
def test_grouped_matmul(device, dtype, rng, trials):
    for _ in trials:
        rows, depth, columns = extent(rng, 900), extent(rng, 300), extent(rng, 300)
        sizes = draw_sizes(rng, rows)
        check(
            functools.partial(ops.grouped_matmul, group_sizes=sizes, device=device),
            functools.partial(reference.grouped_matmul, sizes=sizes),
            [
                draw(rng, rows, depth, dtype=dtype),
                draw(rng, len(sizes), depth, columns, dtype=dtype),
            ],
            device,
            rng,
        )


def test_a_group_is_not_spoiled_by_its_neighbours(device, rng):
    lhs, rhs = draw(rng, 40, 20), draw(rng, 3, 20, 30)
    lhs[:7] = lhs[18:] = rhs[0] = rhs[2] = torch.nan
    result = ops.grouped_matmul(lhs, rhs.requires_grad_(), [7, 11, 12], device=device)
    assert_close(result[7:18], lhs[7:18].double() @ rhs[1].double())
    assert not result[30:].any()
    result.backward(torch.ones_like(result))
    assert_close(rhs.grad[1], lhs[7:18].double().sum(0)[:, None].expand(20, 30))


@pytest.mark.parametrize(("rows", "depth", "groups"), [(0, 4, 2), (5, 0, 2), (5, 4, 0)])
def test_empty_products(rows, depth, groups, device):
    lhs, rhs = torch.ones(rows, depth), torch.ones(groups, depth, 3)
    sizes = np.full(groups, rows // 2)
    assert torch.equal(ops.grouped_matmul(lhs, rhs, sizes, device=device), torch.zeros(rows, 3))
    assert torch.equal(ops.matmul(lhs, torch.zeros(depth, 3), device=device), torch.zeros(rows, 3))
