"""Primitives that move elements to places known before the kernel runs.

A tile of random keys has more axes than its equation names. They come last, and stay as they are.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Step, rule


def _with_last_axes(axes: Sequence[int], x: Tile, rank: int) -> list[int]:
    """Extend a list for the first axes of x with the last axes of a result of this rank."""
    return [*axes, *range(rank - len(x.shape) + len(axes), rank)]


@rule("iota")
def _iota(step: Step, *, dtype: Any, shape: Any, dimension: int, sharding: Any) -> Tile:
    integer = "i32" if step.shape[dimension] < 2**31 else "i64"
    return step.writer.iota(integer, step.shape, dimension).cast(step.dtype)


@rule("empty", "empty2")
def _empty(step: Step, **type_of_result: Any) -> Tile:
    return step.writer.full(0, step.dtype, step.shape)


@rule("broadcast_in_dim")
def _broadcast_in_dim(
    step: Step, x: Tile, *, shape: Any, broadcast_dimensions: Sequence[int], sharding: Any
) -> Tile:
    return x.spread(_with_last_axes(broadcast_dimensions, x, len(step.shape)), step.shape)


@rule("broadcast_to")
def _broadcast_to(step: Step, x: Tile, *, shape: Any) -> Tile:
    return x.spread(_with_last_axes([], x, len(step.shape)), step.shape)


@rule("reshape")
def _reshape(
    step: Step, x: Tile, *, new_sizes: Any, dimensions: Sequence[int] | None, sharding: Any
) -> Tile:
    return _transpose(step, x, permutation=dimensions or []).reshape(step.shape)


@rule("squeeze")
def _squeeze(step: Step, x: Tile, *, dimensions: Any) -> Tile:
    return x.reshape(step.shape)


@rule("transpose")
def _transpose(step: Step, x: Tile, *, permutation: Sequence[int]) -> Tile:
    return x.transpose(_with_last_axes(permutation, x, len(x.shape)))


@rule("slice")
def _slice(
    step: Step,
    x: Tile,
    *,
    start_indices: Sequence[int],
    limit_indices: Any,
    strides: Sequence[int] | None,
) -> Tile:
    if step.shape == x.shape:
        return x
    starts = [*start_indices, *[0] * (len(x.shape) - len(start_indices))]
    steps = [*strides, *[1] * (len(x.shape) - len(strides))] if strides else []
    return x.slice(starts, steps, step.shape)


@rule("rev")
def _rev(step: Step, x: Tile, *, dimensions: Sequence[int]) -> Tile:
    for axis in dimensions:
        x = x.part(axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


@rule("concatenate")
def _concatenate(step: Step, *pieces: Tile, dimension: int) -> Tile:
    return step.writer.concatenate(pieces, dimension)


@rule("split")
def _split(step: Step, x: Tile, *, sizes: Sequence[int], axis: int) -> list[Tile]:
    starts = itertools.accumulate(sizes, initial=0)
    return [x.part(axis, int(start), int(size)) for size, start in zip(sizes, starts, strict=False)]


@rule("stack")
def _stack(step: Step, *pieces: Tile, axis: int) -> Tile:
    shape = _replace(step.shape, axis, 1)
    return step.writer.concatenate([piece.reshape(shape) for piece in pieces], axis)


@rule("unstack")
def _unstack(step: Step, x: Tile, *, axis: int) -> list[Tile]:
    return [x.part(axis, i, 1).reshape(step.shape) for i in range(x.shape[axis])]


@rule("tile")
def _tile(step: Step, x: Tile, *, reps: Sequence[int]) -> Tile:
    for axis, count in enumerate(reps):
        if count != 1:
            extent = x.shape[axis]
            apart = x.reshape(_replace(x.shape, axis, 1, extent))
            repeated = apart.broadcast(_replace(x.shape, axis, count, extent))
            x = repeated.reshape(_replace(x.shape, axis, count * extent))
    return x


@rule("pad")
def _pad(step: Step, x: Tile, value: Tile, *, padding_config: Sequence[Sequence[int]]) -> Tile:
    def filling(shape: Sequence[int]) -> Tile:
        return value.spread(_with_last_axes([], value, len(shape)), shape)

    for axis, amounts in enumerate(padding_config):
        low, high, interior = map(int, amounts)
        if interior and (extent := x.shape[axis]) > 1:
            gaps = filling(_replace(x.shape, axis, extent, interior))
            apart = x.reshape(_replace(x.shape, axis, extent, 1))
            spaced = step.writer.concatenate([apart, gaps], axis + 1)
            x = spaced.reshape(_replace(x.shape, axis, extent * (interior + 1)))
            x = x.part(axis, 0, x.shape[axis] - interior)
        before, after = (filling(_replace(x.shape, axis, max(n, 0))) for n in (low, high))
        x = step.writer.concatenate([before, x, after], axis)
        # Negative padding cuts elements off.
        x = x.part(axis, max(-low, 0), step.shape[axis])
    return x


def _replace(shape: Sequence[int], axis: int, *extents: int) -> list[int]:
    return [*shape[:axis], *extents, *shape[axis + 1 :]]
