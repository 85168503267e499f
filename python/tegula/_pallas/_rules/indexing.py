"""Slices, gathers and scatters of values at run-time positions, which go through scratch."""

from collections.abc import Sequence
from typing import Any

from jax import lax

from tegula._pallas._ir import Access, Index, Memory, Tile
from tegula._pallas._jaxpr import Step, UnsupportedError, rule
from tegula._pallas._rules.elementwise import function_for

_SCATTERS = {
    "scatter": "select",
    "scatter-sub": "add",
    **{f"scatter-{function}": function for function in ("add", "mul", "min", "max")},
}


def _as_index(x: Tile) -> Tile:
    return (x.min(2**63 - 1) if x.dtype == "u64" else x).cast("i64")


def _window(x: Tile, starts: Sequence[Tile], shape: Sequence[int]) -> Access:
    """A window that would not fit is moved until it does."""
    indices: list[Index] = [0] * len(shape)
    for axis, start in enumerate(starts):
        if slack := x.shape[axis] - shape[axis]:
            indices[axis] = _as_index(start).max(0).min(slack)
    return Access.window(x.writer.spill(x), indices)


@rule("dynamic_slice")
def _dynamic_slice(step: Step, x: Tile, *starts: Tile, slice_sizes: Any) -> Tile:
    if step.shape == x.shape:
        return x
    return step.writer.load(_window(x, starts, step.shape), step.shape)


@rule("dynamic_update_slice")
def _dynamic_update_slice(step: Step, x: Tile, update: Tile, *starts: Tile) -> Tile:
    if update.shape == x.shape:
        return update
    access = _window(x, starts, update.shape)
    step.writer.store(access, update)
    return step.writer.load(Access.window(access.memory), x.shape)


def _windows(
    memory: Memory, starts: Tile, shape: Sequence[int], numbers: Any, *, clamps: bool
) -> Access:
    """Return the access of a gather or scatter. What does not fit is moved, or skipped whole."""
    # Both kinds of dimension numbers have these fields, under different names.
    window_axes, collapsed, started, batched, starts_batched = numbers
    named_axes = range(len(starts.shape) - 1 + len(window_axes))
    batch_axes = [axis for axis in named_axes if axis not in window_axes]
    # This also puts the last axes of random keys in the window.
    window_axes = [axis for axis in range(len(shape)) if axis not in batch_axes]
    rank = len(memory.shape)
    spanned = [axis for axis in range(rank) if axis not in (*collapsed, *batched)]
    axes = dict(zip(spanned, window_axes, strict=True))
    axes.update(zip(batched, (batch_axes[axis] for axis in starts_batched), strict=True))

    def spread(x: Tile) -> Tile:
        return x.spread(batch_axes, shape) if x.shape else x

    indices: list[Index] = [0] * rank
    fits = None
    for position, axis in enumerate(started):
        start = _as_index(starts.part(len(batch_axes), position, 1).reshape(starts.shape[:-1]))
        slack = memory.shape[axis] - (shape[axes[axis]] if axis in axes else 1)
        if clamps:
            start = start.max(0).min(slack)
        else:
            is_inside = (start >= 0) & (start <= slack)
            fits = is_inside if fits is None else fits & is_inside
        indices[axis] = spread(start)
    mask = None if fits is None else spread(fits)
    return Access(memory, indices, [axes.get(axis, -1) for axis in range(rank)], mask)


@rule("gather")
def _gather(
    step: Step,
    x: Tile,
    starts: Tile,
    *,
    dimension_numbers: Any,
    mode: lax.GatherScatterMode,
    fill_value: Any,
    slice_sizes: Any,
    unique_indices: bool,
    indices_are_sorted: bool,
    out_sharding: Any = None,
) -> Tile:
    fills = mode == lax.GatherScatterMode.FILL_OR_DROP
    access = _windows(step.writer.spill(x), starts, step.shape, dimension_numbers, clamps=not fills)
    if not fills:
        return step.writer.load(access, step.shape)
    filling = step.program.constant(fill_value).cast(x.dtype)
    last_axes = range(len(step.shape) - len(filling.shape), len(step.shape))
    return step.writer.load(access, step.shape, filling.spread(last_axes, step.shape))


@rule(*_SCATTERS)
def _scatter(
    step: Step,
    x: Tile,
    starts: Tile,
    updates: Tile,
    *,
    dimension_numbers: Any,
    mode: lax.GatherScatterMode,
    update_jaxpr: Any,
    update_consts: Any,
    unique_indices: bool,
    indices_are_sorted: bool,
    out_sharding: Any = None,
) -> Tile:
    name = step.equation.primitive.name
    if name == "scatter" and update_jaxpr is not None:
        raise UnsupportedError("a scatter that applies a function")
    memory, clamps = step.writer.spill(x), mode == lax.GatherScatterMode.CLIP
    access = _windows(memory, starts, updates.shape, dimension_numbers, clamps=clamps)
    if name == "scatter" and unique_indices:
        step.writer.store(access, updates)
    else:
        # An atomic takes the updates of one element in turn, as XLA does.
        function = function_for(_SCATTERS[name], x.dtype)
        step.writer.atomic(function, access, -updates if name == "scatter-sub" else updates)
    return step.writer.load(Access.window(memory), x.shape)
