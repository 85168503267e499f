"""Decides which axes of a call's grid are parallel, and what memory each of its refs gets.

Triton's refs, and any in main memory, are the arrays themselves. Other blocks are *buffered*: the
hardware copies them to and from memory that each core has to itself. Here they are windows on the
arrays too, unless the kernel could tell the difference.
"""

import enum
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tegula._pallas import _peers, _private, _uses

_MAIN_MEMORY = frozenset({"any", "hbm", "gmem", "host", "MemorySpace.Host", "semaphore_mem"})


class Holding(enum.Enum):
    WINDOW = enum.auto()  # The ref is a part of the array.
    SEPARATE = enum.auto()  # So is this, and the output that aliases it starts as a copy.
    STAGED = enum.auto()  # The ref is scratch, into which each block is copied.
    SCRATCH = enum.auto()  # The ref is scratch, and the array is left alone.


@dataclass(frozen=True)
class Input:
    """An operand of a call. `output` is the one that it aliases."""

    output: int | None
    is_written: bool
    is_separate: bool = False


@dataclass(frozen=True)
class Kernel:
    """A pallas_call. Refs are numbered as the jaxpr has them: scalars, inputs, outputs, scratch."""

    jaxpr: Any
    # JAX's GridMapping.
    grid: Any
    compiler_params: Any
    aliases: Mapping[int, int]
    # The outputs that the caller drops.
    unused: Collection[int]
    # Of the operands and then the outputs.
    avals: Sequence[Any]
    # What JAX promises of interpret=True: an overhang reads as NaN, or as the least integer.
    poisons_overhang: bool
    # What Inductor relies on: a negative index of a block counts from the end.
    wraps_blocks: bool = False

    @property
    def inputs(self) -> range:
        return range(len(self.avals) - self.grid.num_outputs)

    @property
    def outputs(self) -> range:
        return range(len(self.inputs), len(self.avals))

    def mapping(self, ref: int) -> Any:
        """Return JAX's BlockMapping, or None for prefetched scalars."""
        block = ref - self.grid.num_index_operands
        return self.grid.block_mappings[block] if block >= 0 else None

    def is_buffered(self, ref: int) -> bool:
        space = self.jaxpr.invars[ref].aval.memory_space
        is_main = str(getattr(space, "memory_space", space)) in _MAIN_MEMORY
        return not is_main and _private.back_end(self.compiler_params) != "triton"

    def is_written(self, ref: int) -> bool:
        return _uses.is_written(self.jaxpr.eqns, self.jaxpr.invars[ref])

    def is_read_back(self, ref: int) -> bool:
        return self.is_written(ref) and _uses.is_read(self.jaxpr.eqns, self.jaxpr.invars[ref])


def needs_order(jaxpr: Any, avals: Sequence[Any]) -> bool:
    """Whether the steps must run one by one, whatever the kernel declares."""
    has_semaphores = any(_private.is_semaphore(x.dtype) for x in avals)
    waits = _uses.may_spin(jaxpr) or bool(_peers.find_mesh(jaxpr))
    return has_semaphores or _uses.prints(jaxpr) or waits or _uses.are_checked()


def parallel_axes(kernel: Kernel) -> list[int]:
    """Return those that the kernel declares. The C core proves more."""
    grid = kernel.grid
    if needs_order(kernel.jaxpr, kernel.avals):
        return []
    # Threads would see one another's writes to a buffered input, and cores do not.
    shared_inputs = [ref for ref in kernel.inputs if not _is_private_table(kernel, ref)]
    if any(kernel.is_buffered(ref) and kernel.is_written(ref) for ref in shared_inputs):
        return []
    own = _own_axes(kernel)
    stated = getattr(kernel.compiler_params, "dimension_semantics", None) or ()
    words = dict(zip(own, (str(getattr(x, "value", x)) for x in stated), strict=False))
    if _private.back_end(kernel.compiler_params) in ("triton", "mosaic_gpu"):
        return [*grid.vmapped_dims, *(axis for axis in own if words.get(axis) != "sequential")]

    outputs = [x for x in kernel.outputs if kernel.is_buffered(x) and not _is_scratch(kernel, x)]

    # On a TPU of one core a wrong declaration does no harm, so kernels have them.
    def is_parallel(axis: int) -> bool:
        is_refuted = grid.grid[axis] != 1 and (
            any(_shares_block(kernel, x, axis) for x in outputs)
            or _uses.writes_at_first_step(kernel.jaxpr, own.index(axis))
        )
        return words.get(axis, "").endswith("parallel") and not is_refuted

    # A TPU finishes all of a parallel axis before an ordered one outside it takes its next step.
    return [*grid.vmapped_dims, *itertools.takewhile(is_parallel, own)]


def holding(kernel: Kernel, ref: int, parallel: Collection[int]) -> Holding:
    if ref in kernel.outputs:
        return Holding.SCRATCH if _is_scratch(kernel, ref) else Holding.WINDOW
    if _is_private_table(kernel, ref):
        return Holding.STAGED
    if ref not in kernel.aliases or not kernel.is_buffered(ref):
        return Holding.WINDOW

    # An aliased block is a snapshot: neither side sees what is written to the other.
    output = kernel.outputs[kernel.aliases[ref]]
    jaxpr, source, target = kernel.jaxpr, kernel.jaxpr.invars[ref], kernel.jaxpr.invars[output]
    if kernel.is_written(ref):
        return Holding.SEPARATE
    if not _uses.is_used(jaxpr.eqns, source) or not kernel.is_written(output):
        return Holding.WINDOW
    if _describe(kernel.mapping(ref)) != _describe(kernel.mapping(output)):
        return Holding.SEPARATE
    if _may_revisit(kernel, ref, parallel) or _uses.is_used_after_write(jaxpr, source, target):
        return Holding.STAGED
    return Holding.WINDOW


def _own_axes(kernel: Kernel) -> list[int]:
    return [axis for axis in range(len(kernel.grid.grid)) if axis not in kernel.grid.vmapped_dims]


def _is_private_table(kernel: Kernel, ref: int) -> bool:
    """Whether it is prefetched scalars that each core changes for itself."""
    return kernel.mapping(ref) is None and ref not in kernel.aliases and kernel.is_written(ref)


def _is_scratch(kernel: Kernel, ref: int) -> bool:
    """Whether it is an output in name only: one block, which the caller drops."""
    output = kernel.outputs.index(ref)
    return (
        output in kernel.unused
        and output not in kernel.aliases.values()
        and kernel.is_buffered(ref)
        and all(_ignores(kernel, ref, axis) for axis in _own_axes(kernel))
    )


def _ignores(kernel: Kernel, ref: int, axis: int) -> bool:
    """Whether the ref has the same block all along an axis of the grid."""
    index_map = kernel.mapping(ref).index_map_jaxpr.jaxpr
    index = index_map.invars[axis]
    return not _uses.is_used(index_map.eqns, index) and not _uses.is_result(index_map, index)


def _shares_block(kernel: Kernel, ref: int, axis: int) -> bool:
    index_map = kernel.mapping(ref).index_map_jaxpr.jaxpr
    return not _uses.tells_apart(index_map, index_map.invars[axis])


def axes_within_block(kernel: Kernel, ref: int, parallel: Collection[int]) -> list[int] | None:
    """Return the ordered axes whose first step starts a new block, or None if a run must tell."""
    ordered = [axis for axis in range(len(kernel.grid.grid)) if axis not in parallel]
    inner = list(itertools.takewhile(lambda axis: _ignores(kernel, ref, axis), reversed(ordered)))
    return None if _may_revisit(kernel, ref, [*parallel, *inner]) else inner


def _may_revisit(kernel: Kernel, ref: int, parallel: Collection[int]) -> bool:
    """Steps have blocks of their own if each ordered axis is itself the index of a block axis."""
    mapping = kernel.mapping(ref)
    index_map = mapping.index_map_jaxpr.jaxpr
    may_overlap = any(type(x).__name__ not in ("Blocked", "Squeezed") for x in mapping.block_shape)
    return any(
        may_overlap or not _uses.is_result(index_map, index_map.invars[axis])
        for axis, extent in enumerate(kernel.grid.grid)
        if axis not in parallel and extent != 1
    )


def _describe(mapping: Any) -> tuple[Any, str] | None:
    """Mappings with equal descriptions give the same blocks."""
    return mapping and (mapping.block_shape, str(mapping.index_map_jaxpr))
