"""Special functions that the IR lacks, in simpler JAX primitives."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tegula._pallas import _private
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Step, UnsupportedError, rule

# Stirling's series is exact to f64 from this argument on, with these Bernoulli numbers B(2k).
_STIRLING_START = 10
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _series(coefficients: Sequence[float], x: jax.Array) -> jax.Array:
    total = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _is_pole(x: jax.Array) -> jax.Array:
    return (x <= 0) & (x == jnp.floor(x))


def _lgamma(x: jax.Array) -> jax.Array:
    y = jnp.where(x < 0, 1 - x, x)
    z = jnp.where(y < _STIRLING_START, y + _STIRLING_START, y)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    result = (z - 0.5) * (jnp.log(z) - 1) + math.log(2 * math.pi / math.e) / 2
    result += _series(terms, 1 / (z * z)) / z
    rising: Any = math.prod(y + i for i in range(_STIRLING_START))
    result -= jnp.where(y < _STIRLING_START, jnp.log(rising), 0)
    sine = jnp.sin(math.pi * jnp.abs(x - jnp.round(x)))
    result = jnp.where(x < 0, math.log(math.pi) - jnp.log(sine) - result, result)
    return jnp.select([jnp.isinf(x) | _is_pole(x), (x == 1) | (x == 2)], [math.inf, 0], result)


def _digamma(x: jax.Array) -> jax.Array:
    y = jnp.where(x < 0, 1 - x, x)
    z = y + _STIRLING_START
    terms = [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))]
    result = jnp.log(z) - 0.5 / z - _series(terms, 1 / (z * z))
    result -= sum(1 / (y + i) for i in range(_STIRLING_START))
    result -= jnp.where(x < 0, math.pi / jnp.tan(math.pi * (x - jnp.round(x))), 0)
    at_zero = jnp.where(jnp.signbit(x), _private.DIGAMMA_OF_NEGATIVE_ZERO, _private.DIGAMMA_OF_ZERO)
    return jnp.select([x == 0, _is_pole(x)], [at_zero, math.nan], result)


def _log2(x: jax.Array) -> jax.Array:
    """The exponent is taken apart, so that a power of two has an exact logarithm."""
    fraction, exponent = jnp.frexp(x)
    is_low = fraction < math.sqrt(0.5)
    fraction = jnp.where(is_low, 2 * fraction, fraction)
    return (exponent - is_low).astype(x.dtype) + jnp.log(fraction) * math.log2(math.e)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "log2": _log2,
    "lgamma": _lgamma,
    "digamma": _digamma,
    **_private.SPECIAL_FUNCTIONS,
}


@rule(*_FUNCTIONS)
def _special(step: Step, *operands: Tile, accuracy: Any = None) -> Any:
    def compute(*arrays: jax.Array) -> Any:
        dtype = arrays[0].dtype
        wide = (x.astype(jnp.float32) if dtype.itemsize < 4 else x for x in arrays)
        return _FUNCTIONS[step.equation.primitive.name](*jnp.broadcast_arrays(*wide)).astype(dtype)

    return step.expand(compute, *operands)


@rule("elementwise_inline_asm")
def _assembly(step: Step, *operands: Tile, asm: str, **layout: Any) -> list[Tile]:
    """This is how Triton's `approx_tanh` arrives."""
    if not re.fullmatch(r"tanh\.approx\.b?f\d+ \$0, \$1;", asm) or layout["pack"] != 1:
        raise UnsupportedError(f"the inline assembly {asm!r}")
    return [step.writer.math("tanh", *operands)]
