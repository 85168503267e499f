"""Kernels as plain functions of NumPy, JAX and PyTorch arrays in float32, bfloat16 or float16.

Each returns the caller's kind of array. `device` is the id of one of `tegula.devices()`, to which
the arrays are then copied. By default they are used where they are, on the CPU.
"""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from tegula import masks
from tegula.ops._calls import Array, Draft

__all__ = [
    "attention",
    "gelu",
    "grouped_matmul",
    "layer_norm",
    "matmul",
    "normal",
    "paged_attention",
    "rms_norm",
    "softmax",
    "uniform",
]


def matmul(a: Array, b: Array, *, device: str | None = None) -> Array:
    """The matrix product, by the rules of `numpy.matmul`."""
    draft = Draft("matmul", device)
    left, right = draft.add("a", a), draft.add("b", b)
    rank = max(len(left), len(right))
    padded = [((1,) * (rank - len(shape)) + shape)[:-2] for shape in (left, right)]
    batch = tuple(y if x == 1 else x for x, y in zip(*padded, strict=True))
    return draft.run(batch + left[-2:-1] + right[1:][-1:])


def grouped_matmul(
    lhs: Array, rhs: Array, group_sizes: Array, *, device: str | None = None
) -> Array:
    """Multiply each group of rows of lhs[rows, depth] by its own matrix of rhs[groups, depth, n].

    The groups follow each other from the first row on. Rows after the last group give zeros.
    """
    draft = Draft("grouped_matmul", device)
    shape = draft.add("lhs", lhs)[:1] + draft.add("rhs", rhs)[2:]
    draft.add("group_sizes", group_sizes)
    return draft.run(shape)


def softmax(x: Array, *, device: str | None = None) -> Array:
    """The softmax along the last axis."""
    draft = Draft("softmax", device)
    return draft.run(draft.add("x", x))


def _normalize(draft: Draft, x: Array, weight: Array, bias: Array, eps: float) -> Array:
    shape = draft.add("x", x)
    for name, vector in (("weight", weight), ("bias", bias)):
        if vector is not None:
            draft.add(name, vector, name[0])
    draft.add_number("eps", eps)
    return draft.run(shape)


def layer_norm(
    x: Array,
    weight: Array = None,
    bias: Array = None,
    eps: float = 1e-5,
    *,
    device: str | None = None,
) -> Array:
    """(x - mean) / sqrt(variance + eps) * weight + bias, along the last axis."""
    return _normalize(Draft("layer_norm", device), x, weight, bias, eps)


def rms_norm(
    x: Array, weight: Array = None, eps: float = 1e-6, *, device: str | None = None
) -> Array:
    """x / sqrt(mean(x * x) + eps) * weight, along the last axis."""
    return _normalize(Draft("rms_norm", device), x, weight, None, eps)


def gelu(x: Array, *, approximate: bool = False, device: str | None = None) -> Array:
    """x times the normal distribution function of x, or its approximation with tanh."""
    if approximate not in (False, True):
        raise TypeError(f"gelu: approximate must be True or False, not {approximate!r}")
    draft = Draft("gelu", device)
    return draft.run(draft.add("x", x, "t" if approximate else ""))


def _add_logit_options(draft: Draft, scale: float | None, logit_cap: float | None) -> None:
    if scale is not None:
        draft.add_number("scale", scale, "x")
    if logit_cap is not None:
        draft.add_number("logit_cap", logit_cap, "t")


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and hasattr(value[0], "shape")


def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: masks.Mask | Array = None,
    scale: float | None = None,
    *,
    segment_ids: Array = None,
    logit_cap: float | None = None,
    device: str | None = None,
) -> Array:
    """softmax(q @ k.T * scale) @ v, on arrays of [batch, heads, length, width].

    Consecutive heads of q may share a head of k and v. `scale` defaults to one over the root of the
    width. With `logit_cap`, each logit x becomes logit_cap * tanh(x / logit_cap).

    A query sees the keys that `mask` allows, and that have its own id in `segment_ids`: an array of
    [batch, length] or [length], or a tuple of one for the queries and one for the keys. A query
    that sees no key gives zeros.
    """
    draft = Draft("attention", device)
    queries, _, values = draft.add("q", q), draft.add("k", k), draft.add("v", v)
    _add_logit_options(draft, scale, logit_cap)
    if mask is not None:
        mask = masks.from_array(mask)
    if segment_ids is not None:
        pair = segment_ids if _is_pair(segment_ids) else (segment_ids, segment_ids)
        segments = masks._Arrays("s", (("segment_ids", pair[0]), ("segment_ids", pair[1])))
        mask = segments if mask is None else masks._Pair("&", mask, segments)
    if mask is not None:
        terms = mask._terms()
        draft.form += ":" + terms.form
        draft.counts += terms.numbers
        for name, array in terms.arrays:
            draft.add(name, array)
    return draft.run(queries[:-1] + values[-1:])


def _add_pages(draft: Draft, name: str, pages: Array) -> tuple[int, ...]:
    if not _is_pair(pages):
        return draft.add(name, pages)
    shape = draft.add(name, pages[0], name[0])
    draft.add(name, pages[1])
    return shape


def paged_attention(
    q: Array,
    k_pages: Array,
    v_pages: Array,
    lengths: Array,
    page_indices: Array,
    scale: float | None = None,
    *,
    logit_cap: float | None = None,
    device: str | None = None,
) -> Array:
    """Attention of q[batch, heads, width] over pages of [key heads, pages, page size, width].

    Sequence i has `lengths[i]` keys, on the pages that `page_indices[i]` lists. Pages of int8 come
    as a tuple of the integers and their scales, whose last extent is 1, and stand for
    integers * scales / 127.5. `scale` and `logit_cap` are as in `attention`.
    """
    draft = Draft("paged_attention", device)
    queries = draft.add("q", q)
    _add_pages(draft, "k_pages", k_pages)
    values = _add_pages(draft, "v_pages", v_pages)
    draft.add("lengths", lengths)
    draft.add("page_indices", page_indices)
    _add_logit_options(draft, scale, logit_cap)
    return draft.run(queries[:-1] + values[-1:])


def _integer(name: str, value: Any) -> int:
    if not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    return value if isinstance(value, int) else operator.index(value)


def _halves(name: str, value: int) -> tuple[int, int]:
    value = _integer(name, value)
    if not 0 <= value < 2**64:
        raise ValueError(f"{name} must be from 0 to 2**64 - 1, not {value}")
    return value >> 32, value & 0xFFFFFFFF


def _draw(
    draft: Draft,
    key: Array,
    shape: int | Sequence[int],
    dtype: Any,
    offset: int,
    algorithm: str,
    parameters: dict[str, float],
) -> Array:
    if algorithm not in ("philox", "threefry"):
        raise ValueError(f"algorithm must be 'philox' or 'threefry', not {algorithm!r}")
    given = shape if isinstance(shape, Iterable) else (shape,)
    extents = tuple(_integer("an extent of shape", x) for x in given)
    if any(extent < 0 for extent in extents):
        raise ValueError(f"shape must not have a negative extent, but is {shape}")
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    if name not in ("float32", "bfloat16", "float16"):
        raise ValueError(f"dtype must be float32, bfloat16 or float16, not {dtype}")
    draft.add("key", _halves("key", key) if isinstance(key, int) else key, algorithm[0])
    for half in _halves("offset", offset):
        draft.add_number("offset", half)
    for parameter, value in parameters.items():
        draft.add_number(parameter, value)
    return draft.run(extents, name)


def uniform(
    key: int | Array,
    shape: int | Sequence[int],
    dtype: Any = "float32",
    low: float = 0.0,
    high: float = 1.0,
    *,
    offset: int = 0,
    algorithm: str = "philox",
    device: str | None = None,
) -> Array:
    """Uniform numbers from `low` up to `high`. Element i depends only on the key and `offset + i`.

    `key` is an integer of 64 bits, an array of that or of its upper and lower half, or a key of
    JAX. The result is the key's kind of array. `algorithm` is "philox" or "threefry".
    """
    parameters = {"low": low, "high": high}
    return _draw(Draft("uniform", device), key, shape, dtype, offset, algorithm, parameters)


def normal(
    key: int | Array,
    shape: int | Sequence[int],
    dtype: Any = "float32",
    mean: float = 0.0,
    stddev: float = 1.0,
    *,
    offset: int = 0,
    algorithm: str = "philox",
    device: str | None = None,
) -> Array:
    """Normally distributed numbers. The rest is as in `uniform`."""
    parameters = {"mean": mean, "stddev": stddev}
    return _draw(Draft("normal", device), key, shape, dtype, offset, algorithm, parameters)
