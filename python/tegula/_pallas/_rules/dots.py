"""Every form of `dot_general`, as the IR's one batched product of matrices."""

import math
from collections.abc import Sequence
from typing import Any

from jax import lax

from tegula._pallas import _private
from tegula._pallas._ir import Tile, is_float
from tegula._pallas._jaxpr import Step, dtype_name, rule

# A count of true products is not zero just where their disjunction is true.
_ACCUMULATORS = {"f16": "f32", "bf16": "f32", "bool": "i32"}


@rule("dot_general")
def _dot_general(
    step: Step,
    a: Tile,
    b: Tile,
    *,
    dimension_numbers: Any,
    precision: Any,
    preferred_element_type: Any,
    out_sharding: Any,
) -> Tile:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    a, b, dtype = _with_precision(step, a, b, precision)
    a = _matrices(a, a_batch, _other_axes(a, a_batch, a_summed), a_summed)
    b = _matrices(b, b_batch, b_summed, _other_axes(b, b_batch, b_summed))
    zeros = step.writer.full(0, _ACCUMULATORS.get(dtype, dtype), [*a.shape[:-1], b.shape[-1]])
    return step.writer.dot(a, b, zeros).cast(dtype).cast(step.dtype).reshape(step.shape)


def _with_precision(step: Step, a: Tile, b: Tile, precision: Any) -> tuple[Tile, Tile, str]:
    """Return the operands as they are to be multiplied, and the dtype of their product."""
    if isinstance(precision, lax.DotAlgorithm | lax.DotAlgorithmPreset):
        given = (atom.aval.dtype for atom in (*step.equation.invars, *step.equation.outvars))
        a_dtype, b_dtype, dtype = _private.dot_algorithm_dtypes(precision, *given)
        return a.cast(dtype_name(a_dtype)), b.cast(dtype_name(b_dtype)), dtype_name(dtype)
    # A `lax.Precision` only allows a worse result. Floats of one dtype lose nothing beforehand.
    if a.dtype == b.dtype and is_float(a.dtype):
        return a, b, step.dtype if is_float(step.dtype) and a.dtype != "f64" else a.dtype
    # Others take the result's dtype, which the IR's dot sees to unless it accumulates in another.
    if step.dtype in _ACCUMULATORS:
        return a.cast(step.dtype), b.cast(step.dtype), step.dtype
    return a, b, step.dtype


def _other_axes(x: Tile, batch: Sequence[int], summed: Sequence[int]) -> list[int]:
    return [axis for axis in range(len(x.shape)) if axis not in (*batch, *summed)]


def _matrices(x: Tile, batch: Sequence[int], rows: Sequence[int], columns: Sequence[int]) -> Tile:
    groups = (*([axis] for axis in batch), rows, columns)
    shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return x.transpose([*batch, *rows, *columns]).reshape(shape)
