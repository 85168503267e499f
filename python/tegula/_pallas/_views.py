"""What a ref is while a kernel is written: memory, or a view of another ref.

A view writes no op when it is made. An access to it becomes an access to its parent, so only the
elements that are touched, and not masked off, have to be in range.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tegula._pallas._ir import Access, Index, Memory, Operand, Shape, Tile, Writer
from tegula._pallas._jaxpr import UnsupportedError
from tegula._pallas._selections import Position, Selection


@dataclass(frozen=True)
class Span:
    """A slice of one axis."""

    start: Index
    size: Index
    step: int = 1


@dataclass(frozen=True, eq=False)
class Ref(ABC):
    """An extent is a tile where only a run can tell it. The name is for messages."""

    writer: Writer
    name: str
    dtype: str
    shape: tuple[Index, ...]

    @abstractmethod
    def load(self, selection: Selection, skipped: Operand = 0) -> Tile: ...

    @abstractmethod
    def store(self, selection: Selection, value: Tile) -> None: ...

    def atomic(self, function: str, selection: Selection, value: Tile) -> Tile:
        raise UnsupportedError("an atomic on a ref that was bitcast")

    def memory(self) -> Memory:
        """Return all of it as a ref of the IR, having checked its range. Needs `is_window`."""
        raise UnsupportedError(f"this use of a gathered or rearranged view of {self.name}")

    @property
    def is_window(self) -> bool:
        return False

    @property
    def is_dense(self) -> bool:
        """Whether it is a window whose elements all exist, one after another."""
        return False

    @property
    def static_shape(self) -> Shape:
        if any(isinstance(extent, Tile) for extent in self.shape):
            raise UnsupportedError(f"this use of {self.name}, whose size is not static")
        return tuple(extent for extent in self.shape if isinstance(extent, int))

    def at(self, indices: Sequence[Span | Index]) -> "Ref":
        """Index as NumPy does. Tiles that are not scalars must have one shape."""
        wholes = [Span(0, extent) for extent in self.shape[len(indices) :]]
        indices = [*indices, *wholes]
        gathered = max((x.shape for x in indices if isinstance(x, Tile)), key=len, default=())
        points = [axis for axis, index in enumerate(indices) if not isinstance(index, Span)]
        are_adjacent = bool(points) and points[-1] - points[0] == len(points) - 1
        first = points[0] if are_adjacent else 0
        sizes = [index.size for index in indices if isinstance(index, Span)]
        shape = (*sizes[:first], *gathered, *sizes[first:])
        gathered_axes = slice(first, first + len(gathered))
        return _Indexed(self.writer, self.name, self.dtype, shape, self, indices, gathered_axes)

    def transpose(self, axes: Sequence[int]) -> "Ref":
        if list(axes) == sorted(axes):
            return self
        shape = tuple(self.shape[axis] for axis in axes)
        return _Transposed(self.writer, self.name, self.dtype, shape, self, list(axes))

    def reshape(self, shape: Sequence[int]) -> "Ref":
        if math.prod(shape) != math.prod(self.static_shape):
            raise UnsupportedError(f"a reshape of {self.name} from {self.shape} to {shape}")
        if self.is_dense:
            memory = self.writer.view_as(self.memory(), self.dtype, shape)
            return stored(self.writer, self.name, memory)
        return _Reshaped(self.writer, self.name, self.dtype, tuple(shape), self)

    def with_overhang(self) -> "Ref":
        """Return the same view, but one that skips what is out of range instead of failing.

        Its `memory` may overhang only at the end.
        """
        return self

    def unbounded(self) -> "Ref":
        """Like `with_overhang`, but a slice of a slice may reach anywhere in the array."""
        return self.with_overhang()

    def shift(self, starts: Sequence[Index], shape: Sequence[Index]) -> "Ref":
        """Return a window that may overhang on any side. What overhangs is skipped."""
        return _Shifted(self.writer, self.name, self.dtype, tuple(shape), self, starts)


def stored(writer: Writer, name: str, memory: Memory, *, is_dense: bool = True) -> Ref:
    is_static = not any(isinstance(extent, Tile) for extent in memory.shape)
    return _Stored(writer, name, memory.dtype, memory.shape, memory, is_dense and is_static)


def is_contiguous(sizes: Sequence[Index], extents: Sequence[Index]) -> bool:
    """Whether a window is single positions, then a part of one axis, then whole axes."""
    if not all(isinstance(extent, int) for extent in (*sizes, *extents)):
        return False
    first = next((axis for axis, size in enumerate(sizes) if size != 1), len(sizes))
    return list(sizes[first + 1 :]) == list(extents[first + 1 :])


@dataclass(frozen=True, eq=False)
class _Stored(Ref):
    storage: Memory
    has_no_gaps: bool

    def load(self, selection: Selection, skipped: Operand = 0) -> Tile:
        return self.writer.load(self._access(selection), selection.shape, skipped)

    def store(self, selection: Selection, value: Tile) -> None:
        self.writer.store(self._access(selection), value)

    def atomic(self, function: str, selection: Selection, value: Tile) -> Tile:
        return self.writer.atomic(function, self._access(selection), value)

    def memory(self) -> Memory:
        return self.storage

    @property
    def is_window(self) -> bool:
        return True

    @property
    def is_dense(self) -> bool:
        return self.has_no_gaps

    def _access(self, selection: Selection) -> Access:
        """Only a view has steps. It cannot start below zero, as a masked access may."""
        spans = [Span(0, extent) for extent in self.shape]
        positions = list(selection.positions)
        for axis, position in enumerate(positions):
            if position.axis < 0 or position.step == 1:
                continue
            if selection.mask is None and _is_scalar(position.start):
                spans[axis] = Span(position.start, selection.shape[position.axis], position.step)
                positions[axis] = Position(0, position.axis)
            else:
                positions[axis] = Position(selection.spell_out(position))
        has_steps = any(span.step != 1 for span in spans)
        memory = _view_slice(self.writer, self.storage, spans) if has_steps else self.storage
        starts, axes = [x.start for x in positions], [x.axis for x in positions]
        return Access(memory, starts, axes, selection.mask)


@dataclass(frozen=True, eq=False)
class Moved(Ref):
    """The elements of its parent, in other places."""

    parent: Ref

    @abstractmethod
    def in_parent(self, selection: Selection) -> Selection: ...

    def load(self, selection: Selection, skipped: Operand = 0) -> Tile:
        return self.parent.load(self.in_parent(selection), skipped)

    def store(self, selection: Selection, value: Tile) -> None:
        self.parent.store(self.in_parent(selection), value)

    def atomic(self, function: str, selection: Selection, value: Tile) -> Tile:
        return self.parent.atomic(function, self.in_parent(selection), value)

    def with_overhang(self) -> Ref:
        return replace(self, parent=self.parent.with_overhang())


@dataclass(frozen=True, eq=False)
class _Indexed(Moved):
    indices: Sequence[Span | Index]
    gathered_axes: slice
    may_overhang: bool = False

    def with_overhang(self) -> Ref:
        return replace(self, parent=self.parent.with_overhang(), may_overhang=True)

    def unbounded(self) -> Ref:
        spans = [x if isinstance(x, Span) else Span(x, 1) for x in self.indices]
        if not self.is_window or any(span.step != 1 for span in spans):
            return self.with_overhang()
        window = self.parent.unbounded().shift([x.start for x in spans], [x.size for x in spans])
        return window.at([Span(0, x.size) if isinstance(x, Span) else 0 for x in self.indices])

    def in_parent(self, selection: Selection) -> Selection:
        sliced = list(selection.positions)
        gathered = selection.at(sliced[self.gathered_axes])
        del sliced[self.gathered_axes]
        positions = []
        for axis, index in enumerate(self.indices):
            if isinstance(index, Span):
                position = sliced.pop(0).moved(index.start, index.step)
            else:
                wraps = not (_is_scalar(index) or self.may_overhang) and selection.mask is None
                point = _take(index, gathered)
                position = Position(self._wrap(axis, point) if wraps else point)
            positions.append(position)
            if self._surely_fits(axis) or 0 in selection.shape:
                continue
            if self.may_overhang:
                point = selection.spell_out(position)
                selection = selection.where((point >= 0) & (point < self.parent.shape[axis]))
            else:
                self._check_access(axis, position, selection)
        return selection.at(positions)

    def memory(self) -> Memory:
        if not self.is_window:
            return super().memory()
        for axis, index in enumerate(self.indices):
            if not (self.may_overhang or self._surely_fits(axis)):
                self._check(axis, index)
        return _view_slice(self.writer, self.parent.memory(), self.indices)

    @property
    def is_window(self) -> bool:
        slices = (x.step > 0 if isinstance(x, Span) else _is_scalar(x) for x in self.indices)
        return self.parent.is_window and all(slices)

    @property
    def is_dense(self) -> bool:
        spans = [x if isinstance(x, Span) else Span(x, 1) for x in self.indices]
        return (
            self.is_window
            and not self.may_overhang
            and self.parent.is_dense
            and all(span.step == 1 for span in spans)
            and is_contiguous([span.size for span in spans], self.parent.shape)
        )

    def _wrap(self, axis: int, index: Index) -> Tile:
        """Count negative indices from the end. Under a mask they are offsets from a pointer."""
        point = self.writer.index(index)
        wrapped = point + self.parent.shape[axis]
        return ((point < 0) & (wrapped >= 0)).select(wrapped, point)

    def _surely_fits(self, axis: int) -> bool:
        index, extent = self.indices[axis], self.parent.shape[axis]
        match index if isinstance(index, Span) else Span(index, 1), extent:
            case Span(int(start), int(size), step), int(extent):
                return 0 <= start < extent - (size - 1) * step
            case Span(0, size, 1), _:
                return size is extent
        return False

    def _check_access(self, axis: int, position: Position, selection: Selection) -> None:
        if selection.mask is not None or not _is_scalar(position.start):
            self._check(axis, selection.spell_out(position), selection.mask)
        elif position.axis < 0:
            self._check(axis, position.start)
        else:
            self._check(axis, Span(position.start, selection.shape[position.axis], position.step))

    def _check(self, axis: int, index: Span | Index, mask: Tile | None = None) -> None:
        extent = self.writer.index(self.parent.shape[axis])
        problem = f"is out of range for axis {axis} of {self.name}, whose extent is {{}}"
        if isinstance(index, Span):
            start, size = self.writer.index(index.start), self.writer.index(index.size)
            fits = (start >= 0) & (start < extent - (size - 1) * index.step)
            if not isinstance(index.size, int) or index.size == 0:
                fits = (fits & (size > 0)) | size.equals(0)
            stride = "" if index.step == 1 else f", stride={index.step}"
            self.writer.check(
                fits, f"the slice ds({{}}, {{}}{stride}) {problem}", start, size, extent
            )
            return
        point = self.writer.index(index)
        fits = (point >= 0) & (point < extent)
        self.writer.check(
            fits if mask is None else fits | ~mask, f"index {{}} {problem}", point, extent
        )


@dataclass(frozen=True, eq=False)
class _Shifted(Moved):
    starts: Sequence[Index]

    def in_parent(self, selection: Selection) -> Selection:
        pairs = list(zip(selection.positions, self.starts, strict=True))
        selection = selection.at([position.moved(start) for position, start in pairs])
        # A view with steps cannot start below zero, and a start may have wrapped around to there.
        for position in selection.positions:
            selection = selection.where(selection.spell_out(position) >= 0)
        return selection


@dataclass(frozen=True, eq=False)
class _Transposed(Moved):
    axes: list[int]

    def in_parent(self, selection: Selection) -> Selection:
        return selection.at([selection.positions[self.axes.index(x)] for x in sorted(self.axes)])


@dataclass(frozen=True, eq=False)
class _Reshaped(Moved):
    def in_parent(self, selection: Selection) -> Selection:
        shape, parent_shape = self.static_shape, self.parent.static_shape
        positions = [Position(0)] * len(parent_shape)
        for axes, parent_axes in _regroup(shape, parent_shape):
            flat = selection.positions[axes[0]]
            for axis in axes[1:]:
                before = selection.spell_out(flat) * shape[axis]
                flat = selection.positions[axis].moved(before)
            for axis in reversed(parent_axes[1:]):
                number = selection.spell_out(flat)
                positions[axis] = Position(number % parent_shape[axis])
                flat = Position(number / parent_shape[axis])
            positions[parent_axes[0]] = flat
        return selection.at(positions)


def _is_scalar(index: Index) -> bool:
    return isinstance(index, int) or not index.shape


def _view_slice(writer: Writer, memory: Memory, indices: Sequence[Span | Index]) -> Memory:
    starts = [x.start if isinstance(x, Span) else x for x in indices]
    sizes = [x.size if isinstance(x, Span) else None for x in indices]
    steps = [x.step if isinstance(x, Span) else 1 for x in indices]
    return writer.view_slice(memory, starts, sizes, steps)


def _take(table: Index, selection: Selection) -> Index:
    """Return the selected elements of an array of indices."""
    if isinstance(table, int) or not table.shape:
        return table
    axes = [x.axis for x in selection.positions if x.is_coordinate]
    if axes == sorted(set(axes)) and tuple(selection.shape[x] for x in axes) == table.shape:
        return table.spread(axes, selection.shape)
    return stored(table.writer, "", table.writer.spill(table)).load(selection)


def _regroup(a: Shape, b: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """Pair the shortest runs of axes that hold as many elements, leaving out axes of extent 1."""
    if 0 in a:
        return
    a_axes, b_axes = ([axis for axis, extent in enumerate(x) if extent != 1] for x in (a, b))
    while a_axes:
        a_run, b_run = [a_axes.pop(0)], [b_axes.pop(0)]
        while excess := math.prod(a[x] for x in a_run) - math.prod(b[x] for x in b_run):
            run, rest = (b_run, b_axes) if excess > 0 else (a_run, a_axes)
            run.append(rest.pop(0))
        yield a_run, b_run
