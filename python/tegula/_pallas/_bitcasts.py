"""Views of a ref's bits as another dtype."""

from collections.abc import Iterator
from dataclasses import dataclass

from tegula._pallas._ir import Operand, Tile, bit_width
from tegula._pallas._jaxpr import UnsupportedError
from tegula._pallas._selections import Position, Selection
from tegula._pallas._views import Ref


def bitcast(ref: Ref, dtype: str) -> Ref:
    """As on a TPU, a wide element packs narrow ones from successive rows, lowest bits first."""
    if dtype == ref.dtype:
        return ref
    if "bool" in (dtype, ref.dtype):
        raise UnsupportedError("a bitcast of a ref to or from bool")
    if bit_width(dtype) == bit_width(ref.dtype):
        return _Retyped(ref.writer, ref.name, dtype, ref.shape, ref)
    *leading, rows, columns = ref.static_shape
    shape = (*leading, rows * bit_width(ref.dtype) // bit_width(dtype), columns)
    kind = _Packed if bit_width(dtype) > bit_width(ref.dtype) else _Unpacked
    return kind(ref.writer, ref.name, dtype, shape, ref)


@dataclass(frozen=True, eq=False)
class _Retyped(Ref):
    parent: Ref

    def load(self, selection: Selection, skipped: Operand = 0) -> Tile:
        return selection.choose(self.parent.load(selection).bitcast(self.dtype), skipped)

    def store(self, selection: Selection, value: Tile) -> None:
        self.parent.store(selection, value.bitcast(self.parent.dtype))


@dataclass(frozen=True, eq=False)
class _Packed(Ref):
    """Each element is several of its parent's."""

    parent: Ref

    def load(self, selection: Selection, skipped: Operand = 0) -> Tile:
        packed = self.writer.constant(0, _unsigned(self.dtype))
        for shift, part in self._parts(selection):
            packed |= _as_bits(self.parent.load(part)).cast(packed.dtype) << shift
        return selection.choose(packed.bitcast(self.dtype), skipped)

    def store(self, selection: Selection, value: Tile) -> None:
        for shift, part in self._parts(selection):
            self.parent.store(part, _from_bits(_as_bits(value) >> shift, self.parent.dtype))

    def _parts(self, selection: Selection) -> Iterator[tuple[int, Selection]]:
        *leading, row, column = selection.positions
        width = bit_width(self.parent.dtype)
        count = bit_width(self.dtype) // width
        for part in range(count):
            yield part * width, selection.at([*leading, row.moved(part, count), column])


@dataclass(frozen=True, eq=False)
class _Unpacked(Ref):
    """Each element is a part of one of its parent's."""

    parent: Ref

    def load(self, selection: Selection, skipped: Operand = 0) -> Tile:
        wholes, shifts = self._wholes(selection)
        value = _from_bits(_as_bits(self.parent.load(wholes)) >> shifts, self.dtype)
        return selection.choose(value, skipped)

    def store(self, selection: Selection, value: Tile) -> None:
        wholes, shifts = self._wholes(selection)
        width = bit_width(self.dtype)
        # One part at a time, so that no two elements of a store share a whole.
        for shift in range(0, bit_width(self.parent.dtype), width):
            chosen = wholes.where(shifts.equals(shift))
            old = _as_bits(self.parent.load(chosen))
            change = _from_bits(old >> shift, _unsigned(self.dtype)) ^ _as_bits(value)
            new = old ^ (change.cast(old.dtype) << shift)
            self.parent.store(chosen, new.bitcast(self.parent.dtype))

    def _wholes(self, selection: Selection) -> tuple[Selection, Tile]:
        *leading, row, column = selection.positions
        count = bit_width(self.parent.dtype) // bit_width(self.dtype)
        rows = selection.spell_out(row)
        shifts = (rows % count * bit_width(self.dtype)).cast(_unsigned(self.parent.dtype))
        return selection.at([*leading, Position(rows / count), column]), shifts


def _unsigned(dtype: str) -> str:
    return f"u{bit_width(dtype)}"


def _as_bits(value: Tile) -> Tile:
    return value.bitcast(_unsigned(value.dtype))


def _from_bits(bits: Tile, dtype: str) -> Tile:
    return bits.cast(_unsigned(dtype)).bitcast(dtype)
