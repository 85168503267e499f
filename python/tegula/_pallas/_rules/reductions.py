"""Reductions, and the running reductions that keep each partial result."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Step, rule
from tegula._pallas._rules.elementwise import function_for

_ARITHMETIC = {"sum": "add", "prod": "mul", "min": "min", "max": "max"}
_REDUCTIONS = {
    **{f"reduce_{name}": function for name, function in _ARITHMETIC.items()},
    **{f"reduce_{function}": function for function in ("and", "or", "xor")},
}
_CUMULATIVE = {f"cum{name}": function for name, function in _ARITHMETIC.items()}


@rule(*_REDUCTIONS)
def _reduce(step: Step, x: Tile, *, axes: Sequence[int], out_sharding: Any = None) -> Tile:
    function = function_for(_REDUCTIONS[step.equation.primitive.name], x.dtype)
    return x.reduce(function, sorted(axes))


@rule(*(f"mosaic_gpu_reduce_{name}" for name in _ARITHMETIC))
def _reduce_on_a_gpu(step: Step, x: Tile, *, axes: Sequence[int], accumulator_ilp: Any) -> Tile:
    function = _ARITHMETIC[step.equation.primitive.name.rpartition("_")[2]]
    return x.reduce(function_for(function, x.dtype), sorted(axes))


@rule("argmin", "argmax")
def _position_of_best(step: Step, x: Tile, *, axes: Sequence[int], index_dtype: Any) -> Tile:
    (axis,) = axes
    best = x.reduce(function_for(step.equation.primitive.name[3:], x.dtype), axes)
    others = [i for i in range(len(x.shape)) if i != axis]
    # The first NaN wins, and if there is one then nothing equals the best.
    wins = x.equals(best.spread(others, x.shape)) | x.differs(x)
    positions = step.writer.iota("i32" if x.shape[axis] < 2**31 else "i64", x.shape, axis)
    return wins.select(positions, x.shape[axis]).reduce("min", axes).cast(step.dtype)


@rule("reduce")
def _reduce_by_jaxpr(
    step: Step, *operands: Tile, computation: Any, jaxpr: Any, dimensions: Sequence[int]
) -> Any:
    def reduce(*arguments: jax.Array) -> list[jax.Array]:
        arrays, initial = arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
        count = math.prod(arrays[0].shape[axis] for axis in dimensions)
        kept = [axis for axis in range(arrays[0].ndim) if axis not in dimensions]
        rows = [
            x.transpose(*dimensions, *kept).reshape(count, math.prod(step.shape)) for x in arrays
        ]
        rows = [
            jnp.pad(x, ((1, 0), (0, 0)), constant_values=first)
            for x, first in zip(rows, initial, strict=True)
        ]
        combine = jax.vmap(jax.vmap(core.jaxpr_as_fun(jaxpr)))
        # Neighbours are paired, so that the computation need not commute.
        while pairs := len(rows[0]) // 2:
            halves = (x[start : 2 * pairs : 2] for start in (0, 1) for x in rows)
            joined = zip(combine(*halves), rows, strict=True)
            rows = [jnp.concatenate([paired, x[2 * pairs :]]) for paired, x in joined]
        return [x.reshape(step.shape) for x in rows]

    return step.expand(reduce, *operands)


@rule(*_CUMULATIVE)
def _accumulate(step: Step, x: Tile, *, axis: int, reverse: bool) -> Tile:
    """Each round doubles the number of elements that a result covers."""
    function = function_for(_CUMULATIVE[step.equation.primitive.name], x.dtype)
    x = x.at_least_f32()
    extent, covered = x.shape[axis], 1
    while (rest := extent - covered) > 0:
        longer = step.writer.math(function, x.part(axis, 0, rest), x.part(axis, covered, rest))
        complete = x.part(axis, rest if reverse else 0, covered)
        x = step.writer.concatenate([longer, complete] if reverse else [complete, longer], axis)
        covered *= 2
    return x.cast(step.dtype)


@rule("cumlogsumexp")
def _cumlogsumexp(step: Step, x: Tile, *, axis: int, reverse: bool) -> Any:
    return step.expand(lambda x: lax.associative_scan(jnp.logaddexp, x, reverse, axis), x)
