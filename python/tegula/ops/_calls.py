"""A call of the kernel library, and the choice of the framework that makes it.

The library checks every argument. So a result's shape need be right only if the arguments are.
"""

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from tegula import _native
from tegula.ops import _numpy

Array: TypeAlias = Any


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: int | str  # The position of an operand that has it, or its name.


class Call(NamedTuple):
    """All of src/ops/request.h but the arrays."""

    name: str
    form: str
    device: str
    numbers: tuple[float, ...]
    results: tuple[Result, ...]
    # Further numbers, which may be symbolic in a trace of PyTorch.
    counts: tuple[int, ...] = ()

    def submit(self, arrays: Sequence[object], *, runs: bool = True) -> None:
        """Run or only check it, on the lent operands and results."""
        _native.request(
            *self[:3], self.numbers + self.counts, tuple(arrays), len(self.results), runs
        )


def kind_of(array: Array) -> ModuleType:
    """The module for this kind of array. Plain imports are what `torch.compile` can follow."""
    if "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor):
        from tegula.ops import _torch

        return _torch
    if "jax" in sys.modules and isinstance(array, sys.modules["jax"].Array):
        from tegula.ops import _jax

        return _jax
    return _numpy


class Draft:
    """Collects the arguments of a call."""

    def __init__(self, name: str, device: Any) -> None:
        self.name = name
        self.form = ""
        self.device = "" if device is None else getattr(device, "id", device)
        self.numbers: list[float] = []
        self.counts: tuple[int, ...] = ()
        self.operands: list[Array] = []
        self.kind: ModuleType = _numpy
        if not isinstance(self.device, str):
            raise TypeError(f"{name}: device must be an id such as 'opencl:0', not {device!r}")

    def add(self, name: str, array: Array, letter: str = "") -> tuple[int, ...]:
        """Add an operand and give its shape. The first of a framework sets the result's kind."""
        kind = kind_of(array)
        self.operands.append(kind.admit(array, f"{self.name}: {name}"))
        self.kind = kind if self.kind is _numpy else self.kind
        self.form += letter
        return tuple(self.operands[-1].shape)

    def add_number(self, name: str, number: float, letter: str = "") -> None:
        if isinstance(number, str) or not hasattr(type(number), "__float__"):
            raise TypeError(f"{self.name}: {name} must be a number, not {type(number).__name__}")
        if not isinstance(number, int | float) and getattr(number, "requires_grad", False):
            raise TypeError(f"{self.name}: {name} must be a number, which can have no gradient")
        self.numbers.append(float(number))
        self.form += letter

    def run(self, shape: tuple[int, ...], dtype: int | str = 0) -> Array:
        results = (Result(shape, dtype),)
        call = Call(self.name, self.form, self.device, tuple(self.numbers), results, self.counts)
        return self.kind.apply(call, self.operands)[0]
