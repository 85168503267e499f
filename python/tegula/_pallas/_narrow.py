"""Dtypes that the IR lacks: floats of at most 8 bits, and integers of fewer.

An element takes one byte, which holds a float's bits or an integer's value. Tiles and refs keep
the narrow dtype's name, so rules treat them like any other. As with the IR's own 16-bit floats,
each op is computed in a wider dtype and its result is rounded or wrapped.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from tegula._pallas._ir import (
    Access,
    Memory,
    Operand,
    Tile,
    UnsupportedError,
    Writer,
    bit_width,
    is_float,
    limits,
)

_FORMATS = ("e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz")
DTYPES: dict[str, Any] = {
    **{f"f8{layout}": jnp.dtype(f"float8_{layout}") for layout in _FORMATS},
    "f4e2m1fn": jnp.dtype("float4_e2m1fn"),
    **{f"i{bits}": jnp.dtype(f"int{bits}") for bits in (2, 4)},
    **{f"u{bits}": jnp.dtype(f"uint{bits}") for bits in (2, 4)},
}
_STORED = {dtype: "i8" if dtype[0] == "i" else "u8" for dtype in DTYPES}


class NarrowWriter(Writer):
    """A writer that also takes the narrow dtypes."""

    def spell(self, dtype: str) -> str:
        return _STORED.get(dtype, dtype)

    def constant(self, number: bool | int | float, dtype: str) -> Tile:
        if dtype not in DTYPES:
            return super().constant(number, dtype)
        byte = _code(number, dtype) if is_float(dtype) else int(number)
        return replace(super().constant(byte, _STORED[dtype]), dtype=dtype)

    def iota(self, dtype: str, shape: Sequence[int], axis: int) -> Tile:
        return super().iota(self.spell(dtype), shape, axis).cast(dtype)

    def cast(self, x: Tile, dtype: str) -> Tile:
        if x.dtype in DTYPES:
            return _widen(x).cast(dtype)
        if dtype not in DTYPES:
            return super().cast(x, dtype)
        if is_float(dtype):
            return _encode(x.cast("f64" if x.dtype == "f64" else "f32"), dtype)
        byte, (least, greatest) = x.cast(_STORED[dtype]), limits(dtype)
        if is_float(x.dtype):
            return replace(byte.max(least).min(greatest), dtype=dtype)
        spare = 8 - bit_width(dtype)
        return replace(byte << spare >> spare, dtype=dtype)

    def bitcast(self, x: Tile, dtype: str) -> Tile:
        if x.dtype not in DTYPES and dtype not in DTYPES:
            return super().bitcast(x, dtype)
        byte = replace(x, dtype=self.spell(x.dtype))
        return replace(byte.cast(f"{self.spell(dtype)[0]}{bit_width(dtype)}"), dtype=dtype)

    def math(self, function: str, *operands: Operand) -> Tile:
        dtype = next((x.dtype for x in operands if isinstance(x, Tile)), None)
        if dtype not in DTYPES or function == "select":
            return super().math(function, *operands)
        wide = [_widen(x) if isinstance(x, Tile) else x for x in operands]
        if function in ("popcount", "clz"):
            count = super().math(function, super().math("and", wide[0], 2 ** bit_width(dtype) - 1))
            return (count - (8 - bit_width(dtype)) if function == "clz" else count).cast(dtype)
        result = super().math(function, *wide)
        return result if result.dtype == "bool" else result.cast(dtype)

    def reduce(self, function: str, x: Tile, axes: Sequence[int]) -> Tile:
        return super().reduce(function, _widen(x), axes).cast(x.dtype)

    def dot(self, a: Tile, b: Tile, addend: Tile) -> Tile:
        return super().dot(_widen(a), _widen(b), _widen(addend)).cast(addend.dtype)

    def view_as(self, memory: Memory, dtype: str, shape: Sequence[int]) -> Memory:
        if dtype != memory.dtype and min(bit_width(dtype), bit_width(memory.dtype)) < 8:
            raise UnsupportedError(f"a bitcast of a ref from {memory.dtype} to {dtype}")
        return super().view_as(memory, dtype, shape)

    def atomic(self, function: str, access: Access, value: Tile) -> Tile:
        if value.dtype in DTYPES and function != "select":
            raise UnsupportedError(f"an atomic or scattered {function} of {DTYPES[value.dtype]}")
        return super().atomic(function, access, value)

    def check(self, condition: Tile, message: str, *values: Tile) -> None:
        super().check(condition, message, *map(_widen, values))

    def print(self, message: str, *values: Tile) -> None:
        super().print(message, *map(_widen, values))


def _widen(x: Tile) -> Tile:
    if x.dtype not in DTYPES:
        return x
    byte = replace(x, dtype=_STORED[x.dtype])
    return _decode(byte.cast("i32"), x.dtype) if is_float(x.dtype) else byte


def _code(number: float, dtype: str) -> int:
    """Return the bits of the nearest value. The formats differ in which special ones they have."""
    return int(np.array(float(number)).astype(DTYPES[dtype]).view(np.uint8))


def _decode(code: Tile, dtype: str) -> Tile:
    own, wide = jnp.finfo(DTYPES[dtype]), jnp.finfo(jnp.float32)
    sign, largest = 1 << own.bits - 1, _code(own.max, dtype)
    size = code & sign - 1
    normal = (size << wide.nmant - own.nmant) + (own.minexp - wide.minexp << wide.nmant)
    subnormal = size.cast("f32") * float(own.smallest_subnormal)
    x = (size < 1 << own.nmant).select(subnormal, normal.bitcast("f32"))
    x = (size > largest).select(math.nan, x)
    if np.isinf(DTYPES[dtype].type(math.inf)):
        x = size.equals(_code(math.inf, dtype)).select(math.inf, x)
    x = (code < sign).select(x, -x)
    return x if _code(-0.0, dtype) else code.equals(sign).select(math.nan, x)


def _encode(x: Tile, dtype: str) -> Tile:
    own, wide = jnp.finfo(DTYPES[dtype]), jnp.finfo(f"float{bit_width(x.dtype)}")
    integer, dropped = f"i{wide.bits}", wide.nmant - own.nmant
    bits = abs(x).bitcast(integer)
    rounded = (bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)) >> dropped
    normal = rounded - (own.minexp - wide.minexp << own.nmant)
    subnormal = x.writer.math("round", abs(x) * (1 / float(own.smallest_subnormal))).cast(integer)
    size = (abs(x) < float(own.smallest_normal)).select(subnormal, normal)
    size = (size > _code(own.max, dtype)).select(_code(math.inf, dtype), size)
    size = x.differs(x).select(_code(math.nan, dtype), size)
    is_negative = x.bitcast(integer) < 0
    if not _code(-0.0, dtype):
        is_negative &= size.differs(0)
    return replace(is_negative.select(size | 1 << own.bits - 1, size).cast("u8"), dtype=dtype)
