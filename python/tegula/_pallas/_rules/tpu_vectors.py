"""The operations on values that `pltpu` adds to those of `jax.lax`."""

from functools import partial, reduce
from operator import or_
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from tegula._pallas import _private
from tegula._pallas._ir import Access, Tile
from tegula._pallas._jaxpr import Step, UnsupportedError, rule


def _width(dtype: Any) -> int:
    return int(jax.dtypes.itemsize_bits(dtype))


def _bits(x: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(x, jnp.dtype(f"uint{_width(x.dtype)}"))


@rule("delay", "trace_value", "add_dependency", "request_p_state")
def _hint(step: Step, *operands: Any, **parameters: Any) -> None:
    """These change when a TPU does things, or what its profiler shows, but no result."""


@rule("roll")
def _roll(
    step: Step, x: Tile, shift: Tile, *, axis: int, stride: int | None, stride_axis: int | None
) -> Any:
    known = step.equation.invars[1]
    if isinstance(known, core.Literal) and not stride:
        return step.expand(lambda x, _: jnp.roll(x, int(known.val), axis), x, shift)

    # Only memory can be indexed by what a run computes.
    writer, extent = step.writer, x.shape[axis]
    memory = writer.scratch(x.dtype, x.shape)
    writer.store(Access.window(memory), x)
    distance = writer.index(shift)
    if stride and stride_axis is not None:
        distance += writer.iota("i64", x.shape, stride_axis) * stride
    sources = (writer.iota("i64", x.shape, axis) - distance % extent + extent) % extent
    indices = [sources if i == axis else 0 for i in range(len(x.shape))]
    axes = [-1 if i == axis else i for i in range(len(x.shape))]
    return writer.load(Access(memory, indices, axes), x.shape)


@rule("bitcast")
def _bitcast(step: Step, x: Tile, *, dim: int = -2, **parameters: Any) -> Any:
    if parameters.keys() != {"ty"}:
        raise UnsupportedError("the bitcast of a SparseCore")

    def bitcast(x: jax.Array) -> jax.Array:
        rows = jnp.moveaxis(x[None], dim % x.ndim + 1, -2)
        return jnp.moveaxis(_bitcast_rows(rows, parameters["ty"]), -2, dim % x.ndim + 1)[0]

    return step.expand(bitcast, x)


def _bitcast_rows(x: jax.Array, dtype: Any) -> jax.Array:
    """A TPU packs neighbouring rows into a word, the first in the low bits."""
    *leading, rows, columns = x.shape
    old, new = _width(x.dtype), _width(dtype)
    words = _bits(x)
    if old < new:
        count = new // old
        parts = [lax.slice_in_dim(words, i, rows, count, x.ndim - 2) for i in range(count)]
        words = _join(parts, old, new)
    elif old > new:
        parts = [(words >> low).astype(f"uint{new}") for low in range(0, old, new)]
        words = jnp.stack(parts, axis=-2).reshape(*leading, -1, columns)
    return lax.bitcast_convert_type(words, dtype)


def _join(parts: list[jax.Array], narrow: int, wide: int) -> jax.Array:
    """Return words that hold the low `narrow` bits of each part, the first lowest."""
    word = jnp.dtype(f"uint{wide}").type
    fields = [part.astype(word) & word(2**narrow - 1) for part in parts]
    return reduce(or_, (field << word(i * narrow) for i, field in enumerate(fields)))


@rule("pack_elementwise")
def _pack(step: Step, *sources: Tile, packed_dtype: Any) -> Any:
    def pack(*xs: jax.Array) -> jax.Array:
        rounds = jnp.issubdtype(packed_dtype, jnp.floating)
        parts = [_bits(x.astype(packed_dtype) if rounds else x) for x in xs]
        return _join(parts, _width(packed_dtype), _width(xs[0].dtype))

    return step.expand(pack, *sources)


@rule("unpack_elementwise")
def _unpack(step: Step, words: Tile, *, index: int, packed_dtype: Any, unpacked_dtype: Any) -> Any:
    narrow, wide = _width(packed_dtype), _width(unpacked_dtype)

    def unpack(x: jax.Array) -> jax.Array:
        top = _bits(x) << (wide - narrow * (index + 1))
        if jnp.issubdtype(packed_dtype, jnp.signedinteger):
            top = lax.bitcast_convert_type(top, jnp.dtype(f"int{wide}"))
        field = top >> (wide - narrow)
        if jnp.issubdtype(packed_dtype, jnp.floating):
            field = lax.bitcast_convert_type(field.astype(f"uint{narrow}"), packed_dtype)
        return field.astype(unpacked_dtype)

    return step.expand(unpack, words)


@rule("stochastic_round")
def _stochastic_round(step: Step, x: Tile, random: Tile, *, target_dtype: Any) -> Any:
    narrows = jnp.issubdtype(target_dtype, jnp.floating) and _width(target_dtype) < 32
    if x.dtype != "f32" or not narrows:
        raise UnsupportedError(f"stochastic rounding from {x.dtype} to {jnp.dtype(target_dtype)}")
    return step.expand(partial(_round_at_random, dtype=target_dtype), x, random)


def _round_at_random(x: jax.Array, random: jax.Array, dtype: Any) -> jax.Array:
    """Add low random bits to those that `dtype` drops, and truncate."""

    def magnitude(bits: jax.Array) -> jax.Array:
        return jnp.abs(lax.bitcast_convert_type(bits, dtype).astype(x.dtype))

    nearest = _bits(x.astype(dtype))
    inner = jnp.where(magnitude(nearest) > jnp.abs(x), nearest - 1, nearest)
    fraction = (jnp.abs(x) - magnitude(inner)) / (magnitude(inner + 1) - magnitude(inner))
    steps = 2 ** (jnp.finfo(x.dtype).nmant - jnp.finfo(dtype).nmant)
    carries = fraction * steps >= (steps - (random & (steps - 1))).astype(x.dtype)
    return lax.bitcast_convert_type(jnp.where(carries, inner + 1, inner), dtype)


@rule("einshape_lo")
def _einshape(
    step: Step, x: Tile, *, equation: str, sizes: Any, assert_is_tile_preserving: bool
) -> Any:
    return step.expand(partial(_private.einshape, equation, **dict(sizes)), x)
