"""The kernel workloads as PyTorch's hand-written kernels. Each takes the workload's inputs."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from bench.workloads import LOCAL_WINDOW, NORM_EPSILON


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


def _paged(q: Any, k_pages: Any, v_pages: Any, lengths: Any, indices: Any) -> Any:
    """Only a sequence's own pages are gathered, and the heads that share them are its queries."""
    heads, _, size, width = k_pages.shape
    rows = []
    for query, length, own in zip(q, lengths.tolist(), indices, strict=True):
        used = own[: -(-length // size)]
        k, v = (x.index_select(1, used).flatten(1, 2)[None, :, :length] for x in (k_pages, v_pages))
        rows.append(functional.scaled_dot_product_attention(query.view(1, heads, -1, width), k, v))
    return torch.cat(rows).reshape(q.shape)


@functools.cache
def _local_mask(length: int) -> Any:
    return torch.ones(length, length, dtype=torch.bool).tril().triu(-LOCAL_WINDOW)


def _local(q: Any, k: Any, v: Any) -> Any:
    return functional.scaled_dot_product_attention(q, k, v, _local_mask(q.shape[2]))


KERNELS: dict[str, Callable[..., Any]] = {
    "blocked_matmul": torch.mm,
    "softmax": lambda x: torch.softmax(x, -1),
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "attention": _attention,
    "causal": _causal,
    "gmm": _gmm,
    "small_add": torch.add,
    "op_matmul": torch.mm,
    "op_softmax": lambda x: torch.softmax(x, -1),
    "op_layer_norm": _layer_norm,
    "op_rms_norm": lambda x, weight: functional.rms_norm(x, weight.shape, weight, NORM_EPSILON),
    "op_attention": functional.scaled_dot_product_attention,
    "op_causal": functools.partial(functional.scaled_dot_product_attention, is_causal=True),
    "op_gmm": _gmm,
    "op_paged": _paged,
    "op_local": _local,
}
