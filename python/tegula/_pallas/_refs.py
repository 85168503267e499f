"""Refs as rules meet them: with the chain of transforms that JAX puts on each use."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tegula._pallas import _bitcasts, _private, _uses
from tegula._pallas._ir import Index, Memory, Operand, Shape, Tile, Writer, is_float, limits
from tegula._pallas._jaxpr import Program, UnsupportedError, dtype_name, tile_shape
from tegula._pallas._selections import Selection
from tegula._pallas._views import Ref, Span, stored

__all__ = ["Ref", "Span"]

Transform = TypeVar("Transform", bound=Callable[[Any, Any], Any])
Allocation = TypeVar("Allocation", bound=Callable[[Program, Any, str], Any])
_TRANSFORMS: dict[str, Callable[[Any, Any], Any]] = {}
_ALLOCATIONS: dict[str, tuple[Callable[[Program, Any, str], Any], bool]] = {}


def transform(*classes: str) -> Callable[[Transform], Transform]:
    """Register `function(ref, transform) -> Ref` for JAX's transforms of these class names."""

    def register(function: Transform) -> Transform:
        _TRANSFORMS.update(dict.fromkeys(classes, function))
        return function

    return register


def allocation(*classes: str, is_zeroed: bool = False) -> Callable[[Allocation], Allocation]:
    """Register `function(program, aval, name) -> Ref` for avals or dtypes of these class names.

    A back end's memory space, such as "mosaic_gpu.smem", takes what no class has claimed.
    """

    def register(function: Allocation) -> Allocation:
        _ALLOCATIONS.update(dict.fromkeys(classes, (function, is_zeroed)))
        return function

    return register


def view(ref: Any, transforms: Sequence[Any] | None = ()) -> Ref:
    """Apply transforms, unflattened over tiles, to a Ref or to a TransformedRef of one."""
    if hasattr(ref, "transforms"):
        return view(ref.ref, [*ref.transforms, *(transforms or ())])
    for change in transforms or ():
        kind = type(change).__name__
        if kind not in _TRANSFORMS:
            raise UnsupportedError(f"the ref transform {kind}")
        ref = _TRANSFORMS[kind](ref, change)
    if not isinstance(ref, Ref):
        raise UnsupportedError(f"a {type(ref).__name__} in place of a ref")
    return ref


def resolve(ref: Any, transforms: Sequence[Any] | None = ()) -> Memory:
    """Return a window as a ref of the IR, having checked that all of it is in range."""
    return view(ref, transforms).memory()


def select(ref: Ref, mask: Tile | None = None) -> Selection:
    """Return all of a ref's elements, or those that a mask broadcast over them leaves on."""
    shape = ref.static_shape
    return Selection.whole(ref.writer, shape, None if mask is None else _spread(mask, shape))


def read(
    ref: Any,
    transforms: Sequence[Any] | None = (),
    mask: Tile | None = None,
    other: Tile | None = None,
) -> Tile:
    source = view(ref, transforms)
    selection = select(source, mask)
    skipped: Operand = 0 if other is None else _spread(other.cast(source.dtype), selection.shape)
    return source.load(selection, skipped)


def write(
    ref: Any, transforms: Sequence[Any] | None, value: Tile, mask: Tile | None = None
) -> None:
    target = view(ref, transforms)
    selection = select(target, mask)
    target.store(selection, _spread(value, selection.shape).broadcast(selection.shape))


def copy(source: Ref, destination: Ref) -> None:
    """Copy between views of one shape and dtype that do not overlap."""
    if source.is_window and destination.is_window:
        source.writer.copy(source.memory(), destination.memory())
    else:
        write(destination, (), read(source))


def scratch(writer: Writer, dtype: str, shape: Sequence[int], name: str = "scratch") -> Ref:
    return stored(writer, name, writer.scratch(dtype, shape))


def reachable(program: Program, dtype: str, shape: Sequence[int], name: str) -> Ref:
    """Return scratch that peers can write. If there are any, it starts as zeros."""
    if program.peers:
        return program.peers.share(name, dtype, shape)
    return scratch(program.writer, dtype, shape, name)


def holding(value: Tile, name: str = "scratch") -> Ref:
    return stored(value.writer, name, value.writer.spill(value))


def allocate(program: Program, aval: Any, name: str = "scratch", when: Tile | None = None) -> Any:
    """Make scratch for a ref's aval. Semaphores are i32 cells, zeroed now or only `when`."""
    kinds = [type(aval).__name__, type(getattr(aval, "dtype", None)).__name__]
    space = getattr(aval, "memory_space", None)
    kinds.append(f"{_private.back_end(space)}.{space}")
    if kind := next((kind for kind in kinds if kind in _ALLOCATIONS), None):
        make, is_zeroed = _ALLOCATIONS[kind]
        ref = make(program, aval, name)
    else:
        ref = reachable(program, dtype_name(aval.dtype), tile_shape(aval), name)
        if program.peers:  # They may have written it already.
            return ref
        is_zeroed = _private.is_semaphore(aval.dtype)
    if is_zeroed:
        fill(ref, 0, when)
    elif (_private.are_buffers_poisoned() or _uses.are_checked()) and isinstance(ref, Ref):
        fill(ref, poison(ref.dtype), when)
    return ref


def lasting(program: Program, name: str, dtype: str, shape: Sequence[int]) -> Ref:
    """Return the ref of this name, which starts as zeros and is kept along the ordered axes."""

    def make() -> Ref:
        ref = reachable(program, dtype, shape, name)
        if not program.peers:
            fill(ref, 0, program.is_first_step)
        return ref

    if name not in program.lasting:
        program.lasting[name] = program.writer.hoist(make)
    ref: Ref = program.lasting[name]
    return ref


def fill(ref: Ref, value: float | Tile, when: Tile | None = None) -> None:
    varying = [axis for axis, extent in enumerate(ref.shape) if isinstance(extent, Tile)]

    def fill_slice(index: Tile, _: list[Tile]) -> list[Tile]:
        fill(ref.at([*(Span(0, x) for x in ref.shape[: varying[0]]), index]), value)
        return []

    def store() -> None:
        if varying:
            ref.writer.loop(0, ref.shape[varying[0]], [], fill_slice)
        else:
            write(
                ref, (), value if isinstance(value, Tile) else ref.writer.constant(value, ref.dtype)
            )

    if when is None:
        store()
    else:
        ref.writer.branch(when, store)


def poison(dtype: str) -> float:
    """Return the value that JAX uses to show that memory was never written."""
    return math.nan if is_float(dtype) else limits(dtype)[0]


def names(jaxpr: Any) -> list[str]:
    """Return what the user calls each of a function's parameters, for messages."""
    known = jaxpr.debug_info.arg_names or ()
    if len(known) != len(jaxpr.invars):
        known = [""] * len(jaxpr.invars)
    return [name.replace("{}", "") or f"ref {number}" for number, name in enumerate(known)]


def _spread(tile: Tile, shape: Shape) -> Tile:
    """Broadcast as NumPy does, but leave a scalar as it is."""
    if not tile.shape:
        return tile
    return tile.spread(range(len(shape) - len(tile.shape), len(shape)), shape)


def _index(writer: Writer, index: Any) -> Index:
    if isinstance(index, Ref) or hasattr(index, "transforms"):
        index = read(index)
    if not isinstance(index, Tile):
        if _private.is_symbolic(index):
            raise UnsupportedError("a slice of symbolic size")
        return int(index)
    if index.dtype[0] not in "iu":
        raise UnsupportedError(f"an index of the dtype {index.dtype}")
    known = writer.known(index)
    return writer.index(index) if known is None else int(known)


@transform("NDIndexer")
def _indexer(ref: Ref, indexer: Any) -> Ref:
    def convert(index: Any, extent: Index, stated: Any) -> Span | Index:
        if hasattr(index, "stride"):
            size = extent if index.size is stated else _index(ref.writer, index.size)
            return Span(_index(ref.writer, index.start), size, index.stride)
        point = _index(ref.writer, index)
        if isinstance(point, Tile):
            return _spread(point, indexer.int_indexer_shape)
        # A constant counts from the end, as an array does. A computed scalar below 0 is a fault.
        return point + extent if point < 0 else point

    return ref.at(list(map(convert, indexer.indices, ref.shape, indexer.shape)))


@transform("ReshapeTransform")
def _reshape(ref: Ref, change: Any) -> Ref:
    return ref.reshape(change.shape)


@transform("TransposeTransform")
def _transpose(ref: Ref, change: Any) -> Ref:
    return ref.transpose([*change.permutation, *range(len(change.permutation), len(ref.shape))])


@transform("AccessAssumptionTransform", "MemorySpaceCastTransform")
def _hint(ref: Ref, change: Any) -> Ref:
    return ref


@transform("BitcastTransform")
def _bitcast(ref: Ref, change: Any) -> Ref:
    return _bitcasts.bitcast(ref, dtype_name(change.dtype))
