"""Finds the block of an array that a BlockSpec gives to the current step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tegula._pallas import _private, _refs
from tegula._pallas._ir import Index, Tile, Writer
from tegula._pallas._jaxpr import Program, UnsupportedError
from tegula._pallas._views import Ref, is_contiguous, stored


@dataclass(frozen=True)
class _Axis:
    """A block along one axis. The kernel sees `size` elements, or no axis at all for None."""

    start: Tile
    size: int | None
    # Whether every element surely exists.
    is_whole: bool = False
    # Whether the start may be below zero.
    is_padded: bool = False
    # How many of the elements belong to the block, if that varies.
    count: Tile | None = None


@dataclass(frozen=True)
class Block:
    ref: Ref
    starts: Sequence[Tile] = ()
    may_overhang: bool = False


def find(
    program: Program, mapping: Any, array: Ref, arguments: Sequence[Any], *, wraps: bool = False
) -> Block:
    """`arguments` are those of the index map. If it `wraps`, block -1 is the last."""
    writer = program.writer
    outputs = program.run(mapping.index_map_jaxpr, arguments)
    indices = mapping.index_map_out_tree.unflatten(outputs)
    writer.locate(*_private.definition_line(mapping.index_map_jaxpr.jaxpr))
    axes = [
        _place(array, axis, kind, index, wraps)
        for axis, (kind, index) in enumerate(zip(mapping.block_shape, indices, strict=True))
    ]
    starts = [axis.start for axis in axes]
    # The words of a key.
    axes += [
        _Axis(writer.index(0), x, True) for x in array.shape[len(axes) :] if isinstance(x, int)
    ]
    return Block(_cut(array, axes), starts, not all(axis.is_whole for axis in axes))


def has_moved(block: Block, is_first_step: Tile) -> Tile:
    """Return whether the step before this one had another block."""
    result = is_first_step
    for start in block.starts:
        previous = _refs.scratch(start.writer, "i64", ())
        result |= start.differs(_refs.read(previous, mask=~is_first_step))
        _refs.write(previous, (), start)
    return result


def stage(ref: Ref, is_new: Tile) -> Ref:
    """Return a copy of a block that, like a TPU's, is made again only when the block is new."""
    copy = _refs.scratch(ref.writer, ref.dtype, ref.static_shape, ref.name)
    ref.writer.branch(is_new, lambda: _refs.write(copy, (), _refs.read(ref)))
    return copy


def _place(array: Ref, axis: int, kind: Any, index: Any, wraps: bool) -> _Axis:
    writer, extent = array.writer, array.shape[axis]
    size = getattr(kind, "block_size", 1)
    if _private.is_symbolic(size):
        raise UnsupportedError(f"a block of {array.name} whose size is symbolic")
    where = f"is out of range for axis {axis} of {array.name}, which has"
    match type(kind).__name__:
        case "Squeezed":
            index = _wrap(writer.index(index), extent) if wraps else index
            _check(writer, index, extent, f"block index {{}} {where} {{}} blocks")
            return _Axis(writer.index(index), None, is_whole=True)
        case "Blocked" if size == 0:
            return _Axis(writer.index(0), 0, is_whole=True)
        case "Blocked":
            count = (writer.index(extent) + (size - 1)) / size
            index = _wrap(writer.index(index), count) if wraps else index
            _check(writer, index, count, f"block index {{}} {where} {{}} blocks")
            is_whole = isinstance(extent, int) and extent % size == 0
            return _Axis(writer.index(index) * size, size, is_whole)
        case "Element":
            low, high = kind.padding
            _check(writer, index, extent + (low + high), f"block start {{}} {where} {{}} elements")
            return _Axis(writer.index(index) - low, size, is_padded=low > 0)
        case "BoundedSlice" if index.stride == 1:
            start, count, end = map(writer.index, (index.start, index.size, extent))
            fits = (start >= 0) & (count >= 0) & ((start < end) | count.equals(0))
            writer.check(fits, f"the block ds({{}}, {{}}) {where} {{}} elements", start, count, end)
            message = f"the block of {array.name} has {{}} elements on axis {axis}, over {size}"
            writer.check(count <= size, message, count)
            return _Axis(start, size, count=count)
    raise UnsupportedError(f"the block dimension {kind}")


def _wrap(index: Tile, count: Index) -> Tile:
    return (index < 0).select(index + count, index)


def _check(writer: Writer, index: Index, count: Index, message: str) -> None:
    index, count = writer.index(index), writer.index(count)
    writer.check((index >= 0) & (index < count), message, index, count)


def _cut(array: Ref, axes: Sequence[_Axis]) -> Ref:
    """A view is clipped at the array's end. One cannot start before it, so padding is a shift."""
    writer, memory = array.writer, array.memory()
    starts = [0 if axis.is_padded else axis.start for axis in axes]
    sizes = [x if axis.is_padded else axis.size for axis, x in zip(axes, array.shape, strict=True)]
    if any(axis.count is not None for axis in axes):
        counts = [x if a.count is None else a.count for a, x in zip(axes, array.shape, strict=True)]
        ends = [x if a.count is None else a.start + x for a, x in zip(axes, counts, strict=True)]
        memory = writer.view_slice(memory, [0] * len(axes), ends)
    extents = [1 if size is None else size for size in sizes]
    is_dense = all(axis.is_whole for axis in axes) and is_contiguous(extents, array.shape)
    ref = stored(writer, array.name, writer.view_slice(memory, starts, sizes), is_dense=is_dense)
    if not any(axis.is_padded for axis in axes):
        return ref
    shifts = [axis.start if axis.is_padded else 0 for axis in axes if axis.size is not None]
    return ref.shift(shifts, [axis.size for axis in axes if axis.size is not None])
