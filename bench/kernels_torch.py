"""The kernel workloads as PyTorch's hand-written kernels. Each takes the workload's inputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from bench.workloads import NORM_EPSILON


def _layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return functional.layer_norm(x, weight.shape, weight, bias, NORM_EPSILON)


def _rms_norm(x: Any, weight: Any, bias: Any) -> Any:
    return functional.rms_norm(x, weight.shape, weight, NORM_EPSILON).add_(bias)


def _attention(*inputs: Any) -> Any:
    """The transposes are views, which the fused kernel reads in place."""
    q, k, v = (x.transpose(1, 2) for x in inputs)
    return functional.scaled_dot_product_attention(q, k, v).transpose(1, 2)


def _causal(*inputs: Any) -> Any:
    """The fused kernel needs a batch axis."""
    q, k, v = (x[None] for x in inputs)
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=1.0)[0]


def _gmm(rows: Any, matrices: Any, group_sizes: Any) -> Any:
    sizes = group_sizes.tolist()
    result = rows.new_empty(len(rows), matrices.shape[2])
    for group, matrix, out in zip(rows.split(sizes), matrices, result.split(sizes), strict=True):
        torch.mm(group, matrix, out=out)
    return result


KERNELS: dict[str, Callable[..., Any]] = {
    "blocked_matmul": torch.mm,
    "softmax": lambda x: torch.softmax(x, -1),
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "attention": _attention,
    "causal": _causal,
    "gmm": _gmm,
    "small_add": torch.add,
}
