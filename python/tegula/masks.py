"""Masks for `tegula.ops.attention`, which say which keys each query sees.

Positions count from 0 on both sides. `a & b` sees what both see, and `a | b` what either does.
"""

import dataclasses
import operator
from typing import Any, NamedTuple

__all__ = ["Causal", "Chunked", "Local", "Mask", "from_array"]

_FAR = 2**53


class _Terms(NamedTuple):
    """A mask as src/ops/attention.c takes it."""

    form: str
    numbers: tuple[int, ...] = ()
    arrays: tuple[tuple[str, Any], ...] = ()


class Mask:
    """The base of all masks."""

    __array_ufunc__ = None  # So NumPy leaves `array & mask` to the mask.

    def _terms(self) -> _Terms:
        raise NotImplementedError("make a mask of those in tegula.masks")

    def __and__(self, other: Any) -> "Mask":
        return _Pair("&", self, from_array(other))

    def __or__(self, other: Any) -> "Mask":
        return _Pair("|", self, from_array(other))

    __rand__ = __and__
    __ror__ = __or__

    def __bool__(self) -> bool:
        raise TypeError("a mask has no truth value: combine masks with & and |")


def _check_count(name: str, value: int, least: int) -> None:
    if not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")


def _distance(value: int | None) -> int:
    """Taking the index of a symbolic integer would make `torch.compile` fix its value."""
    if value is None:
        return _FAR
    return min(value if isinstance(value, int) else operator.index(value), _FAR)


@dataclasses.dataclass(frozen=True)
class Causal(Mask):
    """A query sees the key at its own position, and all before it."""

    def _terms(self) -> _Terms:
        return _Terms("l", (_FAR, 0))


@dataclasses.dataclass(frozen=True)
class Local(Mask):
    """A query sees the key at its position, `left` before it and `right` after. None means all."""

    left: int | None
    right: int | None

    def __post_init__(self) -> None:
        for name, value in (("left", self.left), ("right", self.right)):
            if value is not None:
                _check_count(name, value, 0)

    def _terms(self) -> _Terms:
        return _Terms("l", (_distance(self.left), _distance(self.right)))


@dataclasses.dataclass(frozen=True)
class Chunked(Mask):
    """A query sees all the keys in its own chunk of `size` positions, later ones too."""

    size: int

    def __post_init__(self) -> None:
        _check_count("size", self.size, 1)

    def _terms(self) -> _Terms:
        return _Terms("c", (_distance(self.size),))


@dataclasses.dataclass(frozen=True, eq=False)
class _Arrays(Mask):
    form: str
    arrays: tuple[tuple[str, Any], ...]

    def _terms(self) -> _Terms:
        return _Terms(self.form, (), self.arrays)


@dataclasses.dataclass(frozen=True)
class _Pair(Mask):
    form: str
    first: Mask
    second: Mask

    def _terms(self) -> _Terms:
        a, b = self.first._terms(), self.second._terms()
        return _Terms(self.form + a.form + b.form, a.numbers + b.numbers, a.arrays + b.arrays)


def from_array(array: Any) -> Mask:
    """A query sees the keys for which a boolean array is true. The array is not copied.

    It must broadcast to [batch, heads, queries, keys].
    """
    return array if isinstance(array, Mask) else _Arrays("a", (("mask", array),))
