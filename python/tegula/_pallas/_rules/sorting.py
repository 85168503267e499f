"""`sort` and `top_k`, by a bitonic network."""

import math
from collections.abc import Sequence

from tegula._pallas._ir import Access, Tile, is_float
from tegula._pallas._jaxpr import Step, rule
from tegula._pallas._rules.elementwise import total_order


@rule("sort")
def _sort(
    step: Step, *operands: Tile, dimension: int, num_keys: int, is_stable: bool
) -> list[Tile]:
    order = _stable_order([total_order(_canonical(x)) for x in operands[:num_keys]], dimension)
    return [_take(x, order, dimension) for x in operands]


@rule("top_k")
def _top_k(step: Step, x: Tile, *, k: int, axis: int, is_stable: bool = True) -> list[Tile]:
    order = _stable_order([~total_order(x)], axis).part(axis, 0, k)
    return [_take(x, order, axis), order]


def _canonical(x: Tile) -> Tile:
    """To `sort`, the zeros are equal, and every NaN comes last."""
    return x.differs(x).select(math.nan, x.equals(0).select(0, x)) if is_float(x.dtype) else x


def _take(x: Tile, positions: Tile, axis: int) -> Tile:
    axes = [-1 if i == axis else i for i in range(len(x.shape))]
    indices = [positions if i == axis else 0 for i in range(len(x.shape))]
    return x.writer.load(Access(x.writer.spill(x), indices, axes), positions.shape)


def _stable_order(keys: Sequence[Tile], axis: int) -> Tile:
    """Return the position of the least element along the axis, then of the next, and so on."""
    writer, shape = keys[0].writer, keys[0].shape
    positions = writer.iota("i32", shape, axis)

    def exchange(state: list[Tile], difference: Tile) -> list[Tile]:
        partners = positions ^ difference.cast("i32")
        theirs = [_take(x, partners, axis) for x in state]
        # The lesser of a pair always goes first, so one whose partner is past the end stays.
        swaps = _precedes(theirs, state).equals(positions < partners) & (partners < shape[axis])
        return [swaps.select(other, own) for other, own in zip(theirs, state, strict=True)]

    def merge_runs(level: Tile, state: list[Tile]) -> list[Tile]:
        length = writer.index(1) << level

        def halve(stage: Tile, state: list[Tile]) -> list[Tile]:
            # The first stage pairs each element with its mirror image in the next run.
            return exchange(state, stage.equals(0).select(2 * length - 1, length >> stage))

        return writer.loop(0, level + 1, state, halve)

    return writer.loop(0, (shape[axis] - 1).bit_length(), [*keys, positions], merge_runs)[-1]


def _precedes(a: Sequence[Tile], b: Sequence[Tile]) -> Tile:
    is_less = a[0] < b[0]
    return is_less | a[0].equals(b[0]) & _precedes(a[1:], b[1:]) if a[1:] else is_less
