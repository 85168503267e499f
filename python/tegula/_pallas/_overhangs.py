"""What a block holds where it reaches past the edge of its array. Left alone, that reads as 0."""

from dataclasses import dataclass

from tegula._pallas import _refs
from tegula._pallas._ir import Memory, Operand, Tile
from tegula._pallas._selections import Selection
from tegula._pallas._views import Moved, Ref


def pad(block: Ref, number: float) -> Ref:
    """Return a ref whose overhang reads as this number."""
    return _Padded(block.writer, block.name, block.dtype, block.shape, block, number)


def keep(block: Ref, number: float, is_new: Tile) -> Ref:
    """Return a ref whose overhang is this number in a new block, and keeps what is written to it.

    A kernel may put a neutral value there, and then reduce over all of the block.
    """
    margin = _refs.scratch(block.writer, block.dtype, block.static_shape)
    _refs.fill(margin, number, is_new)
    return _Backed(block.writer, block.name, block.dtype, block.shape, block, margin)


@dataclass(frozen=True, eq=False)
class _Padded(Moved):
    number: float

    def in_parent(self, selection: Selection) -> Selection:
        return selection

    def load(self, selection: Selection, skipped: Operand = 0) -> Tile:
        padding = self.writer.constant(self.number, self.dtype)
        return self.parent.load(selection, selection.choose(padding, skipped))

    def memory(self) -> Memory:
        return self.parent.memory()

    @property
    def is_window(self) -> bool:
        return self.parent.is_window


@dataclass(frozen=True, eq=False)
class _Backed(Ref):
    parent: Ref
    margin: Ref

    def load(self, selection: Selection, skipped: Operand = 0) -> Tile:
        return self.parent.load(selection, self.margin.load(selection, skipped))

    def store(self, selection: Selection, value: Tile) -> None:
        self.margin.store(selection, value)
        self.parent.store(selection, value)

    def atomic(self, function: str, selection: Selection, value: Tile) -> Tile:
        self.margin.atomic(function, selection, value)
        return self.parent.atomic(function, selection, value)
