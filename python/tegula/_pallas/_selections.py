"""Which elements of a ref an access touches, in a form that keeps a window a window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tegula._pallas._ir import Index, Operand, Shape, Tile, Writer


@dataclass(frozen=True)
class Position:
    """Where the elements of an access lie on one axis of a ref.

    That is `start`, a scalar or an i64 tile of the access's shape, plus `step` times their own
    coordinate along `axis`, unless that is -1.
    """

    start: Index
    axis: int = -1
    step: int = 1

    @property
    def is_coordinate(self) -> bool:
        return _is_zero(self.start) and self.step == 1 and self.axis >= 0

    def moved(self, start: Index, step: int = 1) -> "Position":
        """Return `start + self * step`."""
        scaled = self.start if step == 1 or _is_zero(self.start) else self.start * step
        total = scaled if _is_zero(start) else start if _is_zero(scaled) else start + scaled
        return Position(total, self.axis if step else -1, self.step * step or 1)


@dataclass(frozen=True)
class Selection:
    """The elements that an access of this shape touches."""

    writer: Writer
    shape: Shape
    positions: Sequence[Position]
    mask: Tile | None = None

    @staticmethod
    def whole(writer: Writer, shape: Shape, mask: Tile | None = None) -> "Selection":
        return Selection(writer, shape, [Position(0, axis) for axis in range(len(shape))], mask)

    def at(self, positions: Sequence[Position]) -> "Selection":
        return replace(self, positions=positions)

    def where(self, condition: Tile) -> "Selection":
        return replace(self, mask=condition if self.mask is None else self.mask & condition)

    def choose(self, value: Tile, skipped: Operand) -> Tile:
        """Return `value`, but `skipped` for the elements that are masked off."""
        return value if self.mask is None else self.mask.select(value, skipped)

    def spell_out(self, position: Position) -> Tile:
        """Return each element's position as a tile, or as a scalar if they all have one."""
        if position.axis < 0:
            return self.writer.index(position.start)
        coordinate = Position(self.writer.iota("i64", self.shape, position.axis))
        return self.writer.index(coordinate.moved(position.start, position.step).start)


def _is_zero(index: Index) -> bool:
    return isinstance(index, int) and index == 0
