"""Arithmetic, comparisons and selection, element by element."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from jax import lax

from tegula._pallas._ir import Tile, bit_width, is_float, limits
from tegula._pallas._jaxpr import Step, UnsupportedError, element_shape, rule

_FUNCTIONS = (
    *("add", "sub", "div", "rem", "min", "max", "neg", "abs", "sign", "and", "or", "xor", "not"),
    *("clz", "floor", "ceil", "sqrt", "rsqrt", "cbrt", "exp", "exp2", "expm1", "log", "log1p"),
    *("logistic", "erf", "erfc", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_RENAMED = {"add_any": "add", "population_count": "popcount", "shift_left": "shl"}
_ON_BOOLS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


def function_for(function: str, dtype: str) -> str:
    """The IR has no arithmetic on bools, which XLA takes to mean logic."""
    return _ON_BOOLS.get(function, function) if dtype == "bool" else function


def total_order(x: Tile) -> Tile:
    """Return integers that are ordered as x is, with -NaN < -inf, -0 < 0 and inf < NaN."""
    if not is_float(x.dtype):
        return x.cast("u8") if x.dtype == "bool" else x
    x = x.at_least_f32()
    bits = x.bitcast(f"i{bit_width(x.dtype)}")
    return (bits < 0).select(bits ^ limits(bits.dtype)[1], bits)


def elementwise(*primitives: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As `rule`, but the function gets each operand as a scalar or in the result's shape."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        @rule(*primitives)
        def apply(step: Step, *operands: Tile, **parameters: Any) -> Any:
            shape = step.shape
            aligned = (x.broadcast(shape) if x.shape else x for x in operands)
            return function(step, *aligned, **parameters)

        return function

    return register


@elementwise(*_FUNCTIONS, *_RENAMED)
def _function(step: Step, *operands: Tile, accuracy: Any = None) -> Tile:
    # As in XLA's CPU back end, there is one implementation whatever the accuracy asked for.
    name = step.equation.primitive.name
    return step.writer.math(function_for(_RENAMED.get(name, name), step.dtype), *operands)


@elementwise("mul")
def _mul(step: Step, x: Tile, y: Tile, *, out_dtype: Any = None) -> Tile:
    return x.cast(step.dtype) * y.cast(step.dtype)


@elementwise("mulhi")
def _mulhi(step: Step, x: Tile, y: Tile) -> Tile:
    width = bit_width(x.dtype)
    if width < 64:
        wide = f"{x.dtype[0]}{2 * width}"
        return (x.cast(wide) * y.cast(wide) >> width).cast(x.dtype)
    # Long multiplication in halves, of which the upper carry the signs.
    x_low, x_high, y_low, y_high = x & 0xFFFFFFFF, x >> 32, y & 0xFFFFFFFF, y >> 32
    first = x_high * y_low + ((x_low * y_low).bitcast("u64") >> 32).bitcast(x.dtype)
    second = x_low * y_high + (first & 0xFFFFFFFF)
    return x_high * y_high + (first >> 32) + (second >> 32)


@elementwise("shift_right_logical", "shift_right_arithmetic")
def _shift_right(step: Step, x: Tile, count: Tile) -> Tile:
    kind = "u" if step.equation.primitive.name == "shift_right_logical" else "i"
    dtype = f"{kind}{bit_width(x.dtype)}"
    return (x.cast(dtype) >> count.cast(dtype)).cast(x.dtype)


@elementwise("square")
def _square(step: Step, x: Tile) -> Tile:
    return x * x


@elementwise("one_minus_square")
def _one_minus_square(step: Step, x: Tile) -> Tile:
    return (1 + x) * (1 - x)


@elementwise("fmuladd")
def _multiply_add(step: Step, x: Tile, y: Tile, z: Tile) -> Tile:
    """This may round twice, as the IR's `fma` may. JAX's `fma` may not, and so has no rule."""
    return step.writer.math("fma", *(a.at_least_f32() for a in (x, y, z))).cast(step.dtype)


@elementwise("polynomial")
def _polynomial(step: Step, x: Tile, *coefficients: Tile, unroll: Any = None) -> Tile:
    *lower, total = coefficients
    for c in reversed(lower):
        total = _multiply_add(step, total, x, c) if is_float(x.dtype) else total * x + c
    return total


@elementwise("reciprocal")
def _reciprocal(step: Step, x: Tile, *, approx: bool, full_range: bool = True) -> Tile:
    # Both parameters only allow a worse result.
    return 1 / x


@elementwise("pow")
def _pow(step: Step, x: Tile, y: Tile) -> Tile:
    return step.writer.math("pow", x, y.cast(x.dtype))


@elementwise("integer_pow")
def _integer_pow(step: Step, x: Tile, *, y: int) -> Tile:
    power = None
    for bit in range(abs(y).bit_length()):
        x = x * x if bit else x
        if abs(y) >> bit & 1:
            power = x if power is None else power * x
    if power is None:
        return step.writer.full(1, x.dtype, x.shape)
    return 1 / power if y < 0 else power


@elementwise("round")
def _round(step: Step, x: Tile, *, rounding_method: lax.RoundingMethod) -> Tile:
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return step.writer.math("round", x)
    whole = step.writer.math("floor", abs(x))
    return step.writer.math("sign", x) * (abs(x) - whole >= 0.5).select(whole + 1, whole)


@elementwise("clamp")
def _clamp(step: Step, least: Tile, x: Tile, greatest: Tile) -> Tile:
    raised = step.writer.math(function_for("max", x.dtype), x, least)
    return step.writer.math(function_for("min", x.dtype), raised, greatest)


@elementwise("is_finite")
def _is_finite(step: Step, x: Tile) -> Tile:
    return abs(x) < math.inf


@elementwise("nextafter")
def _nextafter(step: Step, x: Tile, y: Tile) -> Tile:
    if x.dtype.endswith("fnuz"):
        raise UnsupportedError("nextafter of floats that have only one zero")
    # On the bits, since a comparison of floats may take subnormals for zero.
    integer = f"i{bit_width(x.dtype)}"
    least, greatest = limits(integer)
    start, goal = x.bitcast(integer), y.bitcast(integer)
    size, goal_size = start & greatest, goal & greatest
    shrinks = (size > goal_size) | ((start ^ goal) < 0)
    moved = size.equals(0).select(goal & least | 1, shrinks.select(start - 1, start + 1))
    has_arrived = start.equals(goal) | (size | goal_size).equals(0)
    result = has_arrived.select(goal, moved).bitcast(x.dtype)
    return (x.differs(x) | y.differs(y)).select(math.nan, result)


@elementwise("lt", "le", "gt", "ge")
def _compare(step: Step, x: Tile, y: Tile) -> Tile:
    if x.dtype == "bool":
        x, y = x.cast("u8"), y.cast("u8")
    name = step.equation.primitive.name
    return step.writer.math("l" + name[1], *((x, y) if name[0] == "l" else (y, x)))


@elementwise("eq_to", "lt_to", "le_to")
def _compare_totally(step: Step, x: Tile, y: Tile) -> Tile:
    return step.writer.math(step.equation.primitive.name[:2], total_order(x), total_order(y))


@rule("eq", "ne")
def _equal(step: Step, x: Tile, y: Tile) -> Tile:
    name = step.equation.primitive.name
    shape = (*step.shape, *element_shape(step.equation.invars[0].aval.dtype))
    x, y = (
        z.spread(range(len(shape) - len(z.shape), len(shape)), shape) if z.shape else z
        for z in (x, y)
    )
    within_element = range(len(step.shape), len(shape))
    return step.writer.math(name, x, y).reduce("and" if name == "eq" else "or", within_element)


@rule("select_n")
def _select_n(step: Step, which: Tile, *cases: Tile) -> Tile:
    if which.shape:
        which = which.spread(range(len(which.shape)), step.shape)
    if which.dtype == "bool" and len(cases) == 2:
        return which.select(cases[1], cases[0])
    return _select_from(which, 0, cases)


def _select_from(which: Tile, first: int, cases: Sequence[Tile]) -> Tile:
    """A selector that is out of range takes the nearest case."""
    if len(cases) == 1:
        return cases[0]
    half = len(cases) // 2
    lower, upper = cases[:half], cases[half:]
    return (which < first + half).select(
        _select_from(which, first, lower), _select_from(which, first + half, upper)
    )
