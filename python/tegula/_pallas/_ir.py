"""Writes the text form of tile IR, which docs/tile-ir.md defines. The C core checks its types.

The IR has no empty tiles. Here they exist, but are never written: an op that makes or stores one
is left out, and so is their place among the values of a loop or branch.
"""

import math
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn, TypeAlias, TypeVar

VERSION = 1

Shape: TypeAlias = tuple[int, ...]
# A file and a line of the user's program.
Place: TypeAlias = tuple[str, int]
Built = TypeVar("Built")

_COMPARISONS = frozenset({"eq", "ne", "lt", "le"})


class UnsupportedError(NotImplementedError):
    """The kernel uses something that Tegula cannot compile."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.place: Place | None = None

    def __str__(self) -> str:
        place = "{}:{}: ".format(*self.place) if self.place else ""
        return f"{place}Tegula cannot compile {self.args[0]}"


def is_float(dtype: str) -> bool:
    return "f" in dtype


def bit_width(dtype: str) -> int:
    return 8 if dtype == "bool" else int(re.findall(r"\d+", dtype)[0])


def limits(dtype: str) -> tuple[float, float]:
    """Return the least and the greatest value."""
    if is_float(dtype):
        return -math.inf, math.inf
    count = 2 if dtype == "bool" else 1 << bit_width(dtype)
    return (-count // 2, count // 2 - 1) if dtype[0] == "i" else (0, count - 1)


def identity(function: str, dtype: str) -> float:
    """Return what reducing no elements gives."""
    least, greatest = limits(dtype)
    ones = -1 if dtype[0] == "i" else greatest
    return {"mul": 1, "min": greatest, "max": least, "and": ones}.get(function, 0)


def _operator(function: str, *, swaps: bool = False) -> Callable[["Tile", "Operand"], "Tile"]:
    def apply(tile: "Tile", other: "Operand") -> "Tile":
        return tile.writer.math(function, *((other, tile) if swaps else (tile, other)))

    return apply


@dataclass(frozen=True, eq=False)
class Tile:
    """A value of static shape. Its operators write ops, so `/` and `%` truncate on integers."""

    writer: "Writer" = field(repr=False)
    name: str
    dtype: str
    shape: Shape

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __and__ = __rand__ = _operator("and")
    __or__ = __ror__ = _operator("or")
    __xor__ = __rxor__ = _operator("xor")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swaps=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swaps=True)
    __mod__ = _operator("rem")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt"), _operator("lt", swaps=True)
    __le__, __ge__ = _operator("le"), _operator("le", swaps=True)
    equals, differs = _operator("eq"), _operator("ne")
    min, max = _operator("min"), _operator("max")

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    def __abs__(self) -> "Tile":
        return self.writer.math("abs", self)

    def __neg__(self) -> "Tile":
        return self.writer.math("neg", self)

    def __invert__(self) -> "Tile":
        return self.writer.math("not", self)

    def __bool__(self) -> NoReturn:
        raise TypeError("a tile has no value until its kernel runs")

    def select(self, if_true: "Operand", if_false: "Operand") -> "Tile":
        return self.writer.math("select", self, if_true, if_false)

    def cast(self, dtype: str) -> "Tile":
        return self if dtype == self.dtype else self.writer.cast(self, dtype)

    def bitcast(self, dtype: str) -> "Tile":
        return self if dtype == self.dtype else self.writer.bitcast(self, dtype)

    def at_least_f32(self) -> "Tile":
        """Widen a shorter float, and leave all else as it is."""
        return self.cast("f32") if is_float(self.dtype) and self.dtype != "f64" else self

    def broadcast(self, shape: Sequence[int]) -> "Tile":
        return self._with_shape("broadcast", tuple(shape))

    def reshape(self, shape: Sequence[int]) -> "Tile":
        return self._with_shape("reshape", tuple(shape))

    def spread(self, axes: Sequence[int], shape: Sequence[int]) -> "Tile":
        """Broadcast to `shape`, of which axis `axes[i]` is this tile's axis i."""
        if not self.shape:
            return self.broadcast(shape)
        extents = dict(zip(axes, self.shape, strict=True))
        ordered = self.transpose(sorted(range(len(axes)), key=axes.__getitem__))
        return ordered.reshape([extents.get(i, 1) for i in range(len(shape))]).broadcast(shape)

    def transpose(self, axes: Sequence[int]) -> "Tile":
        if list(axes) == sorted(axes):
            return self
        shape = [self.shape[axis] for axis in axes]
        return self.writer.tile(f"transpose {self.name}{_list('axes', axes)}", self.dtype, shape)

    def slice(self, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> "Tile":
        lists = _list("starts", starts) + _list("steps", steps)
        return self.writer.tile(f"slice {self.name}{lists}", self.dtype, shape)

    def part(self, axis: int, start: int, extent: int, step: int = 1) -> "Tile":
        """Slice along one axis."""
        if (start, extent, step) == (0, self.shape[axis], 1):
            return self
        starts, steps, shape = [0] * len(self.shape), [1] * len(self.shape), list(self.shape)
        starts[axis], steps[axis], shape[axis] = start, step, extent
        return self.slice(starts, steps, shape)

    def reduce(self, function: str, axes: Sequence[int]) -> "Tile":
        return self.writer.reduce(function, self, axes) if axes else self

    def _with_shape(self, op: str, shape: Shape) -> "Tile":
        if shape == self.shape:
            return self
        return self.writer.tile(f"{op} {self.name}", self.dtype, shape)


# A number takes the dtype of the tiles beside it.
Operand: TypeAlias = Tile | bool | int | float
Index: TypeAlias = Tile | int


@dataclass(frozen=True, eq=False)
class Memory:
    """What the IR calls a ref. An extent is a tile where only a run can tell it."""

    name: str
    dtype: str
    shape: tuple[Index, ...]


@dataclass(frozen=True)
class Access:
    """On axis i, an element is at `indices[i]` plus its coordinate along `axes[i]`, unless -1."""

    memory: Memory
    indices: Sequence[Index]
    axes: Sequence[int]
    mask: Tile | None = None

    @staticmethod
    def window(memory: Memory, starts: Sequence[Index] | None = None) -> "Access":
        rank = len(memory.shape)
        return Access(memory, [0] * rank if starts is None else starts, range(rank))


def _list(key: str, integers: Iterable[int]) -> str:
    text = ", ".join(map(str, integers))
    return f" {key}=[{text}]" if text else ""


def _names(values: Iterable[Tile | Memory]) -> str:
    return ", ".join(value.name for value in values if value.name)


def _type(dtype: str, shape: Sequence[Index]) -> str:
    extents = ", ".join("?" if isinstance(extent, Tile) else str(extent) for extent in shape)
    return f"{dtype}[{extents}]" if shape else dtype


def _quote(text: str) -> str:
    def escape(byte: int) -> str:
        return chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\x{byte:02x}"

    return '"' + "".join(map(escape, text.replace("\0", "").encode(errors="replace"))) + '"'


def _literal(number: bool | int | float, dtype: str) -> str:
    if dtype == "bool":
        return "true" if number else "false"
    if dtype[0] in "iu":
        return str(int(number))
    if math.isnan(number):
        return f"nan_0x{struct.pack('>d', number).hex()}"
    return repr(float(number))


class Writer:
    """One kernel, op by op. Regions are written by functions that return their yields."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._argument_count = 0
        self._axes: list[str] = []
        self._buffers: list[str] = []
        self._lines: list[str] = []
        self._depth = 1
        self._prologue_end = 0
        self._value_count = 0
        self._constants: dict[Tile, bool | int | float] = {}
        # Tells where the ops that can fail come from. Finding out is slow, and seldom needed.
        self.place: Callable[[], Place | None] = lambda: None

    def finish(self) -> str:
        header = [f"tegula tile {VERSION}", f"kernel {_quote(self._name)}"]
        header += [f"arguments {self._argument_count}", *self._axes, *self._buffers]
        return "\n".join([*header, "{", *self._lines, "}", ""])

    def locate(self, file: str, line: int) -> None:
        """Give this place in the user's program to the checks that follow."""
        self.place = lambda: (file, line)

    def mark_definition(self, file: str, line: int) -> None:
        """Say where the kernel is defined, on its first op."""
        self._write(f"{self._new_name()} = constant true : bool @ {_quote(file)}:{line}")

    def spell(self, dtype: str) -> str:
        """Return the dtype that the text gives for this one."""
        return dtype

    # The signature.

    @property
    def buffer_count(self) -> int:
        return len(self._buffers)

    def argument(self, *, is_size: bool) -> Tile:
        self._argument_count += 1
        promise = " size" if is_size else ""
        return self.tile(f"argument {self._argument_count - 1}{promise}", "i64", ())

    def grid_axis(self, extent: int | None, *, is_parallel: bool) -> tuple[Tile, Tile]:
        """Return the program id and the extent. For None, the extent is the next argument."""
        stated = f"argument {self._argument_count}" if extent is None else extent
        size = self.argument(is_size=False) if extent is None else self.index(extent)
        self._axes.append(f"grid {'parallel' if is_parallel else 'ordered'} {stated}")
        return self.tile(f"program_id {len(self._axes) - 1}", "i64", ()), size

    def buffer(
        self, dtype: str, shape: Sequence[Index], *, is_written: bool, alias: int | None = None
    ) -> Memory:
        """Declare the next buffer. `alias` is the number of an earlier one that it may overlap."""
        group = "" if alias is None else f" alias {alias}"
        self._buffers.append(f"{'writes' if is_written else 'reads'} {self.spell(dtype)}{group}")
        extents = _names(extent for extent in shape if isinstance(extent, Tile))
        return self._memory(f"buffer {len(self._buffers) - 1} {extents}", dtype, shape)

    # Values.

    def tile(self, text: str, dtype: str, shape: Sequence[int]) -> Tile:
        result = self._new_tile(dtype, shape)
        if not result.is_empty:
            self._write(f"{result.name} = {text} : {_type(self.spell(dtype), shape)}")
        return result

    def constant(self, number: bool | int | float, dtype: str) -> Tile:
        result = self.tile(f"constant {_literal(number, dtype)}", dtype, ())
        self._constants[result] = number
        return result

    def known(self, tile: Tile) -> bool | int | float | None:
        """Return the number that a tile is, if it was written as a constant."""
        return self._constants.get(tile)

    def full(self, number: bool | int | float, dtype: str, shape: Sequence[int]) -> Tile:
        return self.constant(number, dtype).broadcast(shape)

    def index(self, index: Index) -> Tile:
        return index.cast("i64") if isinstance(index, Tile) else self.constant(index, "i64")

    def iota(self, dtype: str, shape: Sequence[int], axis: int) -> Tile:
        return self.tile(f"iota {axis}", dtype, shape)

    def math(self, function: str, *operands: Operand) -> Tile:
        """Each operand is a number, a scalar, or a tile of the result's shape."""
        typed = operands[1:] if function == "select" else operands
        dtype = next(x.dtype for x in typed if isinstance(x, Tile))
        tiles = [self._operand(x, dtype) for x in operands]
        shape = max((x.shape for x in tiles), key=len)
        result = "bool" if function in _COMPARISONS else dtype
        return self.tile(f"{function} {_names(tiles)}", result, shape)

    def cast(self, x: Tile, dtype: str) -> Tile:
        return self.tile(f"cast {x.name}", dtype, x.shape)

    def bitcast(self, x: Tile, dtype: str) -> Tile:
        return self.tile(f"bitcast {x.name}", dtype, x.shape)

    def reduce(self, function: str, x: Tile, axes: Sequence[int]) -> Tile:
        shape = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
        if x.is_empty:
            return self.full(identity(function, x.dtype), x.dtype, shape)
        return self.tile(f"reduce {function} {x.name}{_list('over', axes)}", x.dtype, shape)

    def concatenate(self, pieces: Sequence[Tile], axis: int) -> Tile:
        pieces = [piece for piece in pieces if not piece.is_empty] or pieces
        if len(pieces) == 1:
            return pieces[0]
        shape = list(pieces[0].shape)
        shape[axis] = sum(piece.shape[axis] for piece in pieces)
        return self.tile(f"concatenate {axis} {_names(pieces)}", pieces[0].dtype, shape)

    def dot(self, a: Tile, b: Tile, addend: Tile) -> Tile:
        if a.is_empty:
            return addend
        return self.tile(f"dot {_names([a, b, addend])}", addend.dtype, addend.shape)

    # Control flow.

    def loop(
        self,
        lower: Index,
        upper: Index,
        initial: Sequence[Tile],
        body: Callable[[Tile, list[Tile]], Sequence[Tile]],
    ) -> list[Tile]:
        operands = [self.index(lower), self.index(upper), self.index(1), *initial]
        index, carried, results = (
            self._new_tile("i64", ()),
            self._like(initial),
            self._like(initial),
        )
        head = f"for {_names(operands)} ({_names([index, *carried])}) {{"
        self._region(self._assignment(results) + head, lambda: body(index, carried))
        self._write("}")
        return results

    def while_loop(
        self,
        initial: Sequence[Tile],
        goes_on: Callable[[list[Tile]], Tile],
        body: Callable[[list[Tile]], Sequence[Tile]],
    ) -> list[Tile]:
        tested, carried, results = self._like(initial), self._like(initial), self._like(initial)
        head = f"while {_names(initial)} ({_names(tested)}) {{"
        self._region(self._assignment(results) + head, lambda: [goes_on(tested)])
        self._region(f"}} do ({_names(carried)}) {{", lambda: body(carried))
        self._write("}")
        return results

    def branch(
        self,
        condition: Tile,
        if_true: Callable[[], Sequence[Tile] | None],
        if_false: Callable[[], Sequence[Tile] | None] = lambda: None,
    ) -> list[Tile]:
        head = len(self._lines)
        results = self._like(self._region("", if_true))
        self._lines[head] += f"{self._assignment(results)}if {condition.name} {{"
        self._region("} else {", if_false)
        self._write("}")
        return results

    def end_prologue(self) -> None:
        """Mark the place, in the outermost region, to which `hoist` writes."""
        self._prologue_end = len(self._lines) - 1

    def hoist(self, build: Callable[[], Built]) -> Built:
        """Write ops at the end of the prologue, so that all that follows it can use them."""
        lines, depth = self._lines, self._depth
        self._lines, self._depth = [lines[self._prologue_end]], 1
        result = build()
        # As one entry, since open branches remember their positions.
        lines[self._prologue_end] = "\n".join(self._lines)
        self._lines, self._depth = lines, depth
        return result

    # Memory.

    def scratch(self, dtype: str, shape: Sequence[int]) -> Memory:
        return self._memory("scratch", dtype, shape)

    def spill(self, value: Tile) -> Memory:
        """Return new scratch that holds the value, to be read at run-time positions."""
        memory = self.scratch(value.dtype, value.shape)
        self.store(Access.window(memory), value)
        return memory

    def view_slice(
        self,
        memory: Memory,
        starts: Sequence[Index],
        extents: Sequence[Index | None],
        steps: Sequence[int] = (),
    ) -> Memory:
        """An axis whose extent is None is dropped."""
        shape = [self.index(x) if isinstance(x, Tile) else x for x in extents if x is not None]
        operands = [*map(self.index, starts), *(x for x in shape if isinstance(x, Tile))]
        dropped = [axis for axis, extent in enumerate(extents) if extent is None]
        lists = _list("steps", steps) + _list("drop", dropped)
        return self._memory(f"view_slice {_names([memory, *operands])}{lists}", memory.dtype, shape)

    def view_as(self, memory: Memory, dtype: str, shape: Sequence[int]) -> Memory:
        return self._memory(f"view_as {memory.name}", dtype, shape)

    def load(self, access: Access, shape: Sequence[int], skipped: Operand = 0) -> Tile:
        return self.tile(f"load {self._access(access, skipped)}", access.memory.dtype, shape)

    def store(self, access: Access, value: Tile) -> None:
        if not value.is_empty:
            self._write(f"store {self._access(access, value)}")

    def atomic(self, function: str, access: Access, value: Tile) -> Tile:
        text = f"atomic {function} {self._access(access, value)}"
        return self.tile(text, value.dtype, value.shape)

    def compare_swap(self, cell: Memory, expected: Tile, desired: Tile) -> Tile:
        return self.tile(f"compare_swap {_names([cell, expected, desired])}", cell.dtype, ())

    def copy(self, source: Memory, destination: Memory) -> None:
        self._write(f"copy {_names([source, destination])}")

    def signal(self, semaphore: Memory, amount: Operand) -> None:
        self._write(f"signal {_names([semaphore, self._operand(amount, 'i32')])}")

    def pause(self, semaphore: Memory, amount: Operand) -> None:
        self._write(f"await {_names([semaphore, self._operand(amount, 'i32')])}")

    def wait(self, semaphore: Memory, amount: Operand) -> None:
        self._write(f"wait {_names([semaphore, self._operand(amount, 'i32')])}{self._location()}")

    # Reports. Each "{}" in a message stands for the next value.

    def check(self, condition: Tile, message: str, *values: Tile) -> None:
        if not any(value.is_empty for value in (condition, *values)):
            self._write(f"check {_quote(message)} {_names([condition, *values])}{self._location()}")

    def print(self, message: str, *values: Tile) -> None:
        if not any(value.is_empty for value in values):
            self._write(f"print {_quote(message)} {_names(values)}")

    def _location(self) -> str:
        place = self.place()
        return f" @ {_quote(place[0])}:{place[1]}" if place else ""

    def _write(self, line: str) -> None:
        self._lines.append("  " * self._depth + line)

    def _new_name(self) -> str:
        self._value_count += 1
        return f"%{self._value_count}"

    def _new_tile(self, dtype: str, shape: Sequence[int]) -> Tile:
        return Tile(self, "" if 0 in shape else self._new_name(), dtype, tuple(shape))

    def _like(self, tiles: Sequence[Tile]) -> list[Tile]:
        return [self._new_tile(tile.dtype, tile.shape) for tile in tiles]

    def _operand(self, operand: Operand, dtype: str) -> Tile:
        return operand if isinstance(operand, Tile) else self.constant(operand, dtype)

    def _memory(self, text: str, dtype: str, shape: Sequence[Index]) -> Memory:
        result = Memory(self._new_name(), dtype, tuple(shape))
        self._write(f"{result.name} = {text} : ref {_type(self.spell(dtype), shape)}")
        return result

    def _access(self, access: Access, value: Operand) -> str:
        operands = [*map(self.index, access.indices), self._operand(value, access.memory.dtype)]
        operands += [] if access.mask is None else [access.mask]
        return _names([access.memory, *operands]) + _list("axes", access.axes)

    def _region(self, head: str, build: Callable[[], Sequence[Tile] | None]) -> Sequence[Tile]:
        self._write(head)
        self._depth += 1
        yields = build() or []
        if names := _names(yields):
            self._write(f"yield {names}")
        self._depth -= 1
        return yields

    @staticmethod
    def _assignment(results: Sequence[Tile]) -> str:
        names = _names(results)
        return f"{names} = " if names else ""
