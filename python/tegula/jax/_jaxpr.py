"""Walks a kernel's jaxpr, and asks a rule to write the tile IR of each primitive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend import core

from tegula.jax import _private
from tegula.jax._ir import Tile, Writer

_DTYPES = {
    "bool": "bool",
    "bfloat16": "bf16",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}


class UnsupportedError(NotImplementedError):
    """The kernel uses something that Tegula cannot compile."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.place: tuple[str, int] | None = None

    def __str__(self) -> str:
        place = "{}:{}: ".format(*self.place) if self.place else ""
        return f"{place}Tegula cannot compile {self.args[0]}"


def dtype_name(dtype: Any) -> str:
    if name := _DTYPES.get(str(dtype)):
        return name
    raise UnsupportedError(f"the dtype {dtype}")


@dataclass
class Program:
    """What the rules of one kernel share."""

    writer: Writer
    # Of the grid as the kernel sees it, so without the axes that vmap added.
    ids: list[Tile] = field(default_factory=list)
    extents: list[Tile] = field(default_factory=list)
    axis_names: dict[Any, int] = field(default_factory=dict)

    def run(self, jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
        """Write the ops of an open or closed jaxpr, and return its results."""
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        if isinstance(jaxpr, core.ClosedJaxpr):
            values.update(zip(jaxpr.constvars, map(self.constant, jaxpr.consts), strict=True))

        def read(atom: Any) -> Any:
            if isinstance(atom, core.Literal):
                return self.constant(np.asarray(atom.val, atom.aval.dtype))
            return values[atom]

        for equation in jaxpr.eqns:
            place = _private.source_line(equation)
            if place:
                self.writer.locate(*place)
            try:
                results = Step(self, equation).apply([read(atom) for atom in equation.invars])
            except UnsupportedError as error:
                error.place = error.place or place
                raise
            values.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def constant(self, value: Any) -> Tile:
        array = np.asarray(value)
        if array.size != 1:
            raise UnsupportedError("a constant array")
        scalar = self.writer.constant(array.item(), dtype_name(array.dtype))
        return scalar.broadcast(array.shape)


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
    def shape(self) -> tuple[int, ...]:
        return tuple(self.equation.outvars[0].aval.shape)

    def apply(self, operands: Sequence[Any]) -> Sequence[Any]:
        primitive = self.equation.primitive
        if primitive.name not in _RULES:
            raise UnsupportedError(f"the primitive {primitive.name}")
        result = _RULES[primitive.name](self, *operands, **self.equation.params)
        return (result or []) if primitive.multiple_results else [result]

    def expand(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Write the equation as `function`, which says the same in simpler JAX primitives."""
        avals = [atom.aval for atom in self.equation.invars]
        results = self.program.run(jax.make_jaxpr(function)(*avals), operands)
        return results if self.equation.primitive.multiple_results else results[0]


Rule = TypeVar("Rule", bound=Callable[..., Any])
_RULES: dict[str, Callable[..., Any]] = {}


def rule(*primitives: str) -> Callable[[Rule], Rule]:
    """Register `function(step, *operands, **parameters)` for the primitives of these names."""

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(primitives, function))
        return function

    return register
