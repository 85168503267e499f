"""Changes of dtype and of precision, and the primitives that change nothing."""

import math
from typing import Any

import jax.numpy as jnp

from tegula._pallas import _private
from tegula._pallas._ir import Tile, bit_width
from tegula._pallas._jaxpr import Step, UnsupportedError, rule


@rule(
    *("copy", "stop_gradient", "name", "stage", "multiple_of", "max_contiguous"),
    *("sharding_constraint", "layout_constraint", "relayout", "reshard", "pvary"),
    *("to_edtype", "from_edtype", "random_wrap", "random_unwrap", "random_clone"),
)
def _same(step: Step, x: Tile, **hints: Any) -> Tile:
    return x


@rule("optimization_barrier", "device_put")
def _all_same(step: Step, *operands: Any, **hints: Any) -> list[Tile]:
    """A barrier gives no result for a ref."""
    return [x for x in operands if isinstance(x, Tile)]


@rule("convert_element_type")
def _convert(step: Step, x: Tile, *, new_dtype: Any, weak_type: bool, sharding: Any) -> Tile:
    if (x.dtype, step.dtype) == ("bf16", "bool") and _private.IS_SUBNORMAL_BFLOAT16_TRUE:
        # XLA tests the bits, so it does not flush a subnormal to false.
        return (x.bitcast("u16") & 0x7FFF).differs(0)
    return x.cast(step.dtype)


@rule("bitcast_convert_type")
def _bitcast(step: Step, x: Tile, *, new_dtype: Any) -> Tile:
    """Between widths, the narrow side has a last axis of pieces, the least significant first."""
    old, new = bit_width(x.dtype), bit_width(step.dtype)
    if old == new:
        return x.bitcast(step.dtype)
    bits = x.bitcast(f"u{old}")
    shape = step.shape if new < old else x.shape
    last = len(shape) - 1
    shifts = step.writer.iota(f"u{max(old, new)}", shape, last) * min(old, new)
    if new < old:
        return (bits.spread(range(last), shape) >> shifts).cast(f"u{new}").bitcast(step.dtype)
    return (bits.cast(f"u{new}") << shifts).reduce("or", [last]).bitcast(step.dtype)


@rule("reduce_precision")
def _reduce_precision(step: Step, x: Tile, *, exponent_bits: int, mantissa_bits: int) -> Tile:
    own = jnp.finfo(step.equation.invars[0].aval.dtype)
    if own.bits < 16:
        raise UnsupportedError(f"reduce_precision of {own.dtype}")
    bits = x.bitcast(f"u{own.bits}")
    if (dropped := own.nmant - mantissa_bits) > 0:
        bits = (bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)) >> dropped << dropped
    if exponent_bits < own.nexp:
        bias, own_bias = (1 << exponent_bits - 1) - 1, (1 << own.nexp - 1) - 1
        sign, exponent = bits & 1 << own.bits - 1, bits >> own.nmant & (1 << own.nexp) - 1
        infinity = sign | (1 << own.nexp) - 1 << own.nmant
        bits = (exponent > own_bias + bias).select(infinity, bits)
        bits = (exponent <= own_bias - bias).select(sign, bits)
    return x.differs(x).select(math.nan, bits.bitcast(x.dtype))
