"""A TPU's copies. One is complete once started, and adds its size in bytes to its semaphore."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tegula._pallas import _landing, _refs
from tegula._pallas._ir import Index, Tile, bit_width
from tegula._pallas._jaxpr import Step, UnsupportedError, rule
from tegula._pallas._refs import Ref, Span
from tegula._pallas._rules.tpu_semaphores import let_peers_start, on_core, take
from tegula._pallas._views import stored

# A TPU pads an array's last two axes to these, or its only axis to this many bits.
_TILE = (8, 128)
_ROW_BITS = 128 * 32


@rule("dma_start")
def _start(step: Step, *operands: Any, tree: Any, add: bool, **routing: Any) -> None:
    if routing.get("_unsafe_no_write_effect"):
        raise UnsupportedError("a copy that hides its write from JAX")
    *refs, device = tree.unflatten(operands)
    if device is not None:
        let_peers_start(step.program)

    def start(source: Any, destination: Any, arrived: Any, sent: Any) -> None:
        source = _view(source)
        size = _bytes(source)

        def copy(destination: Any) -> None:
            _copy(*_agree(source, _view(destination)), add=add)

        def deliver(destination: Any, arrived: Any) -> None:
            is_held = arrived is not None and device is None and not add
            if is_held and _landing.can_hold_back(step.program, destination):
                _landing.hold_back(step.program, destination, arrived, _view, copy)
            else:
                copy(destination)
            if arrived is not None:
                step.writer.signal(_refs.resolve(arrived), size)

        on_core(step, device, None, [destination, arrived], deliver)
        if sent is not None:
            step.writer.signal(_refs.resolve(sent), size)

    _choose(refs, start)


@rule("dma_wait")
def _wait(step: Step, *operands: Any, tree: Any, **_routing: Any) -> None:
    """Unless copies are held back, the destination may be any ref of the right size."""
    source, destination, semaphore, *_ = tree.unflatten(operands)

    def wait(destination: Any, semaphore: Any) -> None:
        take(step.program, _refs.resolve(semaphore), _bytes(_refs.view(destination)))
        if step.program.holds_copies_back:
            _landing.land(step.program, source, destination, semaphore)

    if semaphore is not None:
        _choose([destination, semaphore], wait)


def _choose(refs: Sequence[Any], action: Callable[..., None]) -> None:
    """Call `action` with the refs, in a branch for each choice that `pl.select_ref` leaves."""
    for number, ref in enumerate(refs):
        if choice := _choice(ref):
            index, options = choice
            # As on a TPU, an index out of range chooses the last.
            index = index.cast("u64").min(len(options) - 1)
            for i, option in enumerate(options):
                chosen = [*refs[:number], option, *refs[number + 1 :]]
                index.writer.branch(index.equals(i), partial(_choose, chosen, action))
            return
    action(*refs)


def _choice(ref: Any) -> tuple[Tile, Sequence[Any]] | None:
    if not hasattr(ref, "transforms"):
        return None
    if ref.multiref:
        return ref.transforms[0].idx, ref.ref
    if choice := _choice(ref.ref):
        return choice[0], [type(ref)(option, ref.transforms) for option in choice[1]]
    return None


def _view(ref: Any) -> Ref:
    """A slice of run-time size may reach into a TPU's padding, as emit_pipeline's last one does."""
    if not getattr(ref, "transforms", None):
        return _refs.view(ref)
    *earlier, last = ref.transforms
    array = _refs.view(ref.ref, earlier)
    sizes = [getattr(index, "size", None) for index in getattr(last, "indices", ())]
    tiles = (_ROW_BITS // bit_width(array.dtype),) if len(sizes) == 1 else _TILE
    shape = list(array.shape)
    for axis, tile in zip(reversed(range(len(sizes))), reversed(tiles), strict=False):
        if isinstance(sizes[axis], Tile) and isinstance(extent := shape[axis], int):
            shape[axis] = extent + -extent % tile
    if any(new is not old and new != old for new, old in zip(shape, array.shape, strict=True)):
        array = _padded(array, shape)
    return _refs.view(array, [last])


def _padded(array: Ref, shape: Sequence[Index]) -> Ref:
    """The padding reads as 0, and is not written."""
    if not array.is_window:
        return array
    memory = array.writer.view_slice(array.memory(), [0] * len(shape), shape)
    return stored(array.writer, array.name, memory, is_dense=False)


def _bytes(ref: Ref) -> Tile:
    bits = ref.writer.index(bit_width(ref.dtype))
    for extent in ref.shape:
        bits *= extent
    return ((bits + 7) / 8).cast("i32")


def _agree(source: Ref, destination: Ref) -> tuple[Ref, Ref]:
    """Give both ends of a copy one type, having checked the sizes that only a run can tell."""
    writer = source.writer
    mismatch = UnsupportedError(f"a copy from {source.name} to {destination.name}, of another type")
    if (source.dtype, len(source.shape)) != (destination.dtype, len(destination.shape)):
        raise mismatch
    spans = []
    for axis, (ours, theirs) in enumerate(zip(source.shape, destination.shape, strict=True)):
        if isinstance(ours, Tile) or isinstance(theirs, Tile):
            sizes = writer.index(ours), writer.index(theirs)
            message = f"a copy reads {{}} elements on axis {axis}, but writes {{}}"
            writer.check(sizes[0].equals(sizes[1]), message, *sizes)
        elif ours != theirs:
            raise mismatch
        spans.append(Span(0, ours if isinstance(ours, int) else theirs))
    return source.at(spans), destination.at(spans)


def _copy(source: Ref, destination: Ref, *, add: bool) -> None:
    varying = [axis for axis, extent in enumerate(source.shape) if isinstance(extent, Tile)]
    if 0 in source.shape:
        return
    if not add and (not varying or (source.is_window and destination.is_window)):
        _refs.copy(source, destination)
    elif not varying:
        # Atomic, since a scatter may name one element several times.
        destination.atomic("add", _refs.select(destination), _refs.read(source))
    else:
        before = [Span(0, extent) for extent in source.shape[: varying[0]]]

        def copy_slice(index: Tile, _: list[Tile]) -> list[Tile]:
            _copy(source.at([*before, index]), destination.at([*before, index]), add=add)
            return []

        source.writer.loop(0, source.shape[varying[0]], [], copy_slice)
