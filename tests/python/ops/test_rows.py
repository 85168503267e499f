"""Softmax, the normalisations and GELU."""

import functools

import pytest
import reference
import torch
from reference import DTYPES, assert_close, check, draw, extent

from tegula import ops


def draw_rows(rng, dtype, least=1):
    leading = [extent(rng, 9) for _ in range(rng.integers(4))]
    return draw(rng, *leading, max(least, extent(rng, 2100)), dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_softmax(device, dtype, rng, trials):
    for _ in trials:
        function = functools.partial(ops.softmax, device=device)
        check(function, lambda x: x.softmax(-1), [4 * draw_rows(rng, dtype)], device, rng)


def test_softmax_of_extreme_rows(device):
    x = torch.tensor([[1e30, 1e30, -torch.inf], [-1e4, -1e4, -1e4], [0, torch.nan, 1]])
    torch.testing.assert_close(ops.softmax(x, device=device), x.softmax(-1), equal_nan=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "vector_count"), [("layer_norm", 2), ("rms_norm", 1)])
def test_norms(name, vector_count, device, dtype, rng, trials):
    for _ in trials:
        x = draw_rows(rng, dtype, least=4) + 3
        vectors = [draw(rng, x.shape[-1], dtype=dtype) for _ in range(vector_count)]
        eps = rng.choice([1e-6, 0.1])
        function = functools.partial(getattr(ops, name), eps=eps, device=device)
        formula = functools.partial(getattr(reference, name), eps=eps)
        check(function, formula, [x, *vectors], device, rng)


def test_norms_without_vectors_or_with_wider_ones(rng):
    x, vector = draw(rng, 5, 70, dtype=torch.bfloat16), draw(rng, 70)
    check(ops.rms_norm, reference.rms_norm, [x], None, rng)
    check(
        lambda x, bias: ops.layer_norm(x, None, bias),
        lambda x, bias: reference.layer_norm(x, 1, bias),
        [x, vector],
        None,
        rng,
    )


def test_a_large_mean_does_not_swamp_the_variance(rng):
    x = draw(rng, 3, 1000) + 1000
    assert_close(ops.layer_norm(x), reference.layer_norm(x.double()), torch.float16)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("formula", ["none", "tanh"])
def test_gelu(formula, device, dtype, rng, trials):
    for _ in trials:
        check(
            functools.partial(ops.gelu, approximate=formula == "tanh", device=device),
            functools.partial(torch.nn.functional.gelu, approximate=formula),
            [3 * draw_rows(rng, dtype)],
            device,
            rng,
        )


@pytest.mark.parametrize("name", ["gelu", "softmax"])
def test_a_gradient_may_lie_otherwise_than_the_operand(name, rng):
    x, of_result = draw(rng, 2, 5, 7).requires_grad_(), draw(rng, 2, 7, 5).mT
    (actual,) = torch.autograd.grad(getattr(ops, name)(x), x, of_result)
    formula = torch.nn.functional.gelu(x) if name == "gelu" else x.softmax(-1)
    assert_close(actual, torch.autograd.grad(formula, x, of_result)[0].double())
