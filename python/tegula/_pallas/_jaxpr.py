"""Walks a kernel's jaxpr, and asks a rule to write the tile IR of each primitive."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import numpy as np
from jax.extend import core

from tegula._pallas import _narrow, _private
from tegula._pallas._ir import Place, Shape, Tile, Writer
from tegula._pallas._ir import UnsupportedError as UnsupportedError

if TYPE_CHECKING:
    from tegula._pallas._peers import Peers

_DTYPES = {
    "bool": "bool",
    "bfloat16": "bf16",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{str(dtype): name for name, dtype in _narrow.DTYPES.items()},
}
# Each run of equal elements in a constant array becomes code.
_MOST_RUNS = 4096


@functools.cache
def _element(dtype: Any) -> tuple[str, Shape]:
    """An element of an extended dtype, such as a random key, is an array of a plain one."""
    plain, shape = _private.physical_element(dtype)
    if name := _DTYPES.get(str(plain)):
        return name, shape
    raise UnsupportedError(f"the dtype {dtype}")


def dtype_name(dtype: Any) -> str:
    return _element(dtype)[0]


def element_shape(dtype: Any) -> Shape:
    """Return the axes that a tile of this dtype has after those that JAX shows."""
    return _element(dtype)[1]


def tile_shape(aval: Any) -> Shape:
    if not all(isinstance(extent, int | np.integer) for extent in aval.shape):
        raise UnsupportedError(f"a value of the symbolic shape {aval.shape}")
    return (*map(int, aval.shape), *element_shape(aval.dtype))


@dataclass
class Program:
    """What the rules of one kernel share."""

    writer: Writer
    # Of the grid as the kernel sees it, so without the axes that vmap added.
    ids: list[Tile] = field(default_factory=list)
    extents: list[Tile] = field(default_factory=list)
    axis_names: dict[Any, int] = field(default_factory=dict)
    # The kernel's last arguments, as functions that JAX traces to compute each before the launch.
    arguments: list[Callable[[], Any]] = field(default_factory=list)
    # Whether this is the first step along the ordered axes, and by name the refs that outlast it.
    is_first_step: Tile | None = None
    lasting: dict[str, Any] = field(default_factory=dict)
    # Where cores communicate: how many there are, and what each ref is to each of them.
    core_count: int = 0
    counterparts: dict[Any, Sequence[Any]] = field(default_factory=dict)
    # Where devices communicate.
    peers: "Peers | None" = None
    # Whether a copy lands only at its wait, and what _landing.py keeps for each ref.
    holds_copies_back: bool = False
    twins: dict[Any, Any] = field(default_factory=dict)

    def size(self, dimension: Any) -> Tile | int:
        """Return the value of a dimension, which may be symbolic."""
        if not _private.is_symbolic(dimension):
            return int(dimension)
        is_size = _private.is_surely_a_size(dimension)
        return self.argument(lambda: jax.numpy.asarray(dimension), is_size=is_size)

    def argument(self, compute: Callable[[], Any], *, is_size: bool) -> Tile:
        """Return an integer that only the program around the kernel can compute."""
        self.arguments.append(compute)
        return self.writer.argument(is_size=is_size)

    def run(self, jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
        """Write the ops of an open or closed jaxpr, and return its results."""
        values = self.bind(jaxpr, arguments)
        for equation in jaxpr.eqns:
            self.evaluate(equation, values)
        return self.read(jaxpr.outvars, values)

    def bind(self, jaxpr: Any, arguments: Sequence[Any]) -> dict[Any, Any]:
        """Return the values of a jaxpr's variables before its first equation."""
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        if isinstance(jaxpr, core.ClosedJaxpr):
            values.update(zip(jaxpr.constvars, map(self.constant, jaxpr.consts), strict=True))
        return values

    def evaluate(self, equation: Any, values: dict[Any, Any]) -> None:
        """Write an equation's ops, and add its results to `values`."""
        outer = self.writer.place
        self.writer.place = functools.partial(_place, equation, outer)
        try:
            results = Step(self, equation).apply(self.read(equation.invars, values))
        except UnsupportedError as error:
            error.place = error.place or self.writer.place()
            raise
        finally:
            self.writer.place = outer
        values.update(zip(equation.outvars, results, strict=True))

    def read(self, atoms: Sequence[Any], values: dict[Any, Any]) -> list[Any]:
        return [
            self.constant(np.asarray(atom.val, atom.aval.dtype))
            if isinstance(atom, core.Literal)
            else values[atom]
            for atom in atoms
        ]

    def constant(self, value: Any) -> Tile:
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        array = np.asarray(value)
        dtype = dtype_name(array.dtype)
        if not array.shape:
            return self.writer.constant(array.item(), dtype)
        return _constant_array(self.writer, array, dtype)


def _place(equation: Any, outer: Callable[[], Place | None]) -> Place | None:
    return _private.source_line(equation) or outer()


def _constant_array(writer: Writer, array: np.ndarray[Any, Any], dtype: str) -> Tile:
    """The IR's constants are scalars, so an array is joined from its runs of equal elements."""
    if not array.size:
        return writer.full(0, dtype, array.shape)
    bits = array.view(f"u{array.itemsize}")
    for axis in range(bits.ndim):
        if (bits == (first := bits.take([0], axis))).all():
            bits = first
    flat = bits.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    if len(starts) > _MOST_RUNS:
        raise UnsupportedError(f"a constant array of {array.size} elements: make it an input")
    runs = zip(flat[starts].view(array.dtype), np.diff(starts, append=flat.size), strict=True)
    pieces = [writer.full(number.item(), dtype, [int(length)]) for number, length in runs]
    return writer.concatenate(pieces, 0).reshape(bits.shape).broadcast(array.shape)


@dataclass(frozen=True)
class Step:
    """One equation, as its rule sees it. `dtype` and `shape` are those of its first result."""

    program: Program
    equation: Any

    @property
    def writer(self) -> Writer:
        return self.program.writer

    @property
    def dtype(self) -> str:
        return dtype_name(self.equation.outvars[0].aval.dtype)

    @property
    def shape(self) -> Shape:
        return tile_shape(self.equation.outvars[0].aval)

    def apply(self, operands: Sequence[Any]) -> Sequence[Any]:
        name = _private.primitive_name(self.equation)
        if name not in _RULES:
            raise UnsupportedError(f"the primitive {name}")
        result = _RULES[name](self, *operands, **self.equation.params)
        return (result or []) if self.equation.primitive.multiple_results else [result]

    def expand(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Write the equation as `function`, which says the same in simpler JAX primitives."""
        results = self.program.run(_private.trace(function, self.equation), operands)
        return results if self.equation.primitive.multiple_results else results[0]


Rule = TypeVar("Rule", bound=Callable[..., Any])
_RULES: dict[str, Callable[..., Any]] = {}


def rule(*primitives: str) -> Callable[[Rule], Rule]:
    """Register `function(step, *operands, **parameters)` for the primitives of these names."""

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(primitives, function))
        return function

    return register
