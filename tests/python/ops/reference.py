"""What each function means, in float64 tensors, and the comparison with that."""

import contextlib
import math

import pytest
import torch

import tegula

TOLERANCES = {torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2e-2}
# A kernel takes seconds to compile on PoCL, so most tests leave the halves to --full.
DTYPES = [
    pytest.param(torch.float32, id="f32"),
    pytest.param(torch.bfloat16, id="bf16", marks=pytest.mark.full),
    pytest.param(torch.float16, id="f16", marks=pytest.mark.full),
]


def draw(rng, *shape, dtype=torch.float32):
    return torch.from_numpy(rng.standard_normal(shape)).to(dtype)


def extent(rng, most):
    """Often 1, and often at a power of two or beside it."""
    near_power = 2 ** rng.integers(most.bit_length()) + rng.integers(-1, 2)
    return int(max(1, min(most, rng.choice([1, near_power, *rng.integers(most + 1, size=3)]))))


def assert_close(actual, expected, dtype=None):
    """Errors add up along sums, so the scale is the largest element's."""
    assert actual.shape == expected.shape
    scale = max(1.0, float(expected.detach().abs().max())) if expected.numel() else 1.0
    tolerance = TOLERANCES[dtype or actual.dtype] * scale
    torch.testing.assert_close(actual.double(), expected, rtol=0, atol=tolerance)


@contextlib.contextmanager
def runs_on(device):
    """Tegula launches kernels, and copies to a device exactly if there is one."""
    before = tegula.stats()
    yield
    after = tegula.stats()
    assert after["launches"] > before["launches"]
    assert (after["bytes_to_device"] > before["bytes_to_device"]) == (device is not None)


def check(function, formula, operands, device, rng):
    """The result and the gradient of each operand are the formula's."""
    own = [each.detach().requires_grad_() for each in operands]
    wide = [each.detach().double().requires_grad_() for each in operands]
    expected = formula(*wide)
    dtype = operands[0].dtype
    of_result = draw(rng, *expected.shape, dtype=dtype)
    with runs_on(device):
        actual = function(*own)
    assert actual.dtype == dtype
    assert_close(actual, expected)
    with runs_on(device):
        gradients = torch.autograd.grad(actual, own, of_result)
    wanted = torch.autograd.grad(expected, wide, of_result.double())
    for operand, gradient, each in zip(own, gradients, wanted, strict=True):
        assert gradient.dtype == operand.dtype
        assert_close(gradient, each, dtype)


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    return rms_norm(x - x.mean(-1, keepdim=True), weight, eps) + bias


def rms_norm(x, weight=1, eps=1e-6):
    return x / (x.square().mean(-1, keepdim=True) + eps).sqrt() * weight


def attention(q, k, v, seen=None, scale=None, logit_cap=None):
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    logits = q @ k.mT * (1 / math.sqrt(q.shape[-1]) if scale is None else scale)
    if logit_cap:
        logits = logit_cap * torch.tanh(logits / logit_cap)
    if seen is None:
        return logits.softmax(-1) @ v
    return (logits.masked_fill(~seen, -1e300).softmax(-1) * seen) @ v


def grouped_matmul(lhs, rhs, sizes):
    *groups, rest = lhs.split([*sizes, len(lhs) - sum(sizes)])
    products = [rows @ matrix for rows, matrix in zip(groups, rhs, strict=True)]
    return torch.cat([*products, rest.new_zeros(len(rest), rhs.shape[2])])
