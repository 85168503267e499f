"""Decides how each operand of a call shares memory with its results.

A GPU's refs, and a TPU's in HBM, are the arrays themselves. Any other input block is a snapshot,
which writes to an aliased output do not reach. And no write may reach the caller's array.
"""

import enum
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tegula.jax import _private

_MAIN_MEMORY = frozenset({"any", "hbm", "gmem", "host", "semaphore_mem"})


class Sharing(enum.Enum):
    DIRECT = enum.auto()  # The kernel's ref is the operand's own memory.
    STAGED = enum.auto()  # Each block is copied to scratch before the kernel can overwrite it.
    SEPARATE = enum.auto()  # The operand is passed again for the output, so XLA copies it.


@dataclass(frozen=True)
class Input:
    """A scalar prefetch operand or an input. `output` is the one that it aliases."""

    output: int | None
    sharing: Sharing
    is_written: bool


def plan(
    jaxpr: Any, grid: Any, aliases: dict[int, int], ordered_axes: Sequence[int], *, is_triton: bool
) -> list[Input]:
    """`grid` is JAX's GridMapping."""
    count = grid.num_index_operands + grid.num_inputs
    mappings = [None] * grid.num_index_operands + list(grid.block_mappings)

    def share(number: int, output: int) -> Sharing:
        source, target = jaxpr.invars[number], jaxpr.invars[count + output]
        if is_written(jaxpr.eqns, source):
            return Sharing.SEPARATE
        if not _is_used(jaxpr.eqns, source) or not is_written(jaxpr.eqns, target):
            return Sharing.DIRECT
        if not _are_same_blocks(mappings[number], mappings[count + output]):
            return Sharing.SEPARATE
        if _may_revisit(mappings[number], ordered_axes) or _reads_late(jaxpr, source, target):
            return Sharing.STAGED
        return Sharing.DIRECT

    inputs = []
    for number, ref in enumerate(jaxpr.invars[:count]):
        output = aliases.get(number)
        if number < grid.num_index_operands and output is None and is_written(jaxpr.eqns, ref):
            # Each core of a TPU has its own copy of prefetched scalars.
            inputs.append(Input(None, Sharing.STAGED, is_written=False))
            continue
        is_snapshot = not is_triton and _is_buffered(ref)
        sharing = share(number, output) if is_snapshot and output is not None else Sharing.DIRECT
        inputs.append(Input(output, sharing, is_written(jaxpr.eqns, ref)))
    return inputs


def shared_snapshots(jaxpr: Any, grid: Any, aliases: dict[int, int]) -> list[Any]:
    """Return the refs of the inputs whose writes, if any, reach the operand."""
    first = grid.num_index_operands
    refs = jaxpr.invars[: first + grid.num_inputs]
    return [ref for number, ref in enumerate(refs) if number >= first or number in aliases]


def scratch_outputs(
    jaxpr: Any, grid: Any, aliases: dict[int, int], unused: Collection[int]
) -> list[int]:
    """Return the parameters that are outputs in name only: one block, which the caller drops."""
    own = set(range(len(grid.grid))) - set(grid.vmapped_dims)
    first = grid.num_index_operands + grid.num_inputs
    return [
        first + output
        for output in set(unused) - set(aliases.values())
        if _is_buffered(jaxpr.invars[first + output])
        and own <= _ignored_axes(grid, grid.num_inputs + output)
    ]


def shared_axes(jaxpr: Any, grid: Any, scratch: Collection[int]) -> set[int]:
    """Return the axes along which steps share an output's block, as they can on one TPU core."""
    axes: set[int] = set()
    for block in range(grid.num_inputs, len(grid.block_mappings)):
        number = grid.num_index_operands + block
        if number not in scratch and _is_buffered(jaxpr.invars[number]):
            axes |= _ignored_axes(grid, block)
    return {axis for axis in axes if grid.grid[axis] != 1}


def _ignored_axes(grid: Any, block: int) -> set[int]:
    index_map = grid.block_mappings[block].index_map_jaxpr.jaxpr
    return {
        axis
        for axis, index in enumerate(index_map.invars[: len(grid.grid)])
        if not _is_used(index_map.eqns, index) and not any(x is index for x in index_map.outvars)
    }


def is_private(jaxpr: Any, inputs: Sequence[Any], avals: Sequence[Any]) -> bool:
    """Whether a kernel changes an operand of which each core of a TPU has its own copy."""
    return any(_private.is_semaphore(aval.dtype) for aval in avals) or any(
        _is_buffered(ref) and is_written(jaxpr.eqns, ref) for ref in inputs
    )


def reads_back(jaxpr: Any, number: int) -> bool:
    """Whether a kernel both writes and reads a block that a TPU would hold whole."""
    ref = jaxpr.invars[number]
    is_read = any(_private.reads(equation, ref) for equation in jaxpr.eqns)
    return is_read and _is_buffered(ref) and is_written(jaxpr.eqns, ref)


def _is_buffered(ref: Any) -> bool:
    space = ref.aval.memory_space
    return str(getattr(space, "memory_space", space)) not in _MAIN_MEMORY


def _is_used(equations: Sequence[Any], ref: Any) -> bool:
    return any(atom is ref for equation in equations for atom in equation.invars)


def is_written(equations: Sequence[Any], ref: Any) -> bool:
    if _private.is_semaphore(ref.aval.dtype):  # Signals and waits declare no effect.
        return _is_used(equations, ref)
    return any(_private.writes(equation, ref) for equation in equations)


def _are_same_blocks(a: Any, b: Any) -> bool:
    return a is not None and (a.block_shape, str(a.index_map_jaxpr)) == (
        b.block_shape,
        str(b.index_map_jaxpr),
    )


def _may_revisit(mapping: Any, ordered_axes: Sequence[int]) -> bool:
    """Steps have their own blocks if each ordered axis is itself the index of some block axis."""
    index_map = mapping.index_map_jaxpr.jaxpr
    kinds = [type(size).__name__ for size in mapping.block_shape]
    if not set(kinds) <= {"Blocked", "Squeezed"}:
        return bool(ordered_axes)
    return not all(
        any(x is index_map.invars[axis] for x in index_map.outvars) for axis in ordered_axes
    )


def _reads_late(jaxpr: Any, source: Any, target: Any) -> bool:
    """Whether one step can use `source` after it has written `target`."""
    for number, equation in enumerate(jaxpr.eqns):
        if not is_written([equation], target):
            continue
        if _is_used(jaxpr.eqns[number + 1 :], source):
            return True
        if _is_used([equation], source) and _reads_late_inside(equation, source, target):
            return True
    return False


def _reads_late_inside(equation: Any, source: Any, target: Any) -> bool:
    match equation.primitive.name:
        case "cond":
            bodies, operands = [x.jaxpr for x in equation.params["branches"]], equation.invars[1:]
        case "jit":
            bodies, operands = [equation.params["jaxpr"].jaxpr], equation.invars
        case "run_scoped":
            bodies, operands = [_private.close_over(equation.params["jaxpr"])], equation.invars
        case _:
            return True
    sources, targets = ([i for i, x in enumerate(operands) if x is y] for y in (source, target))
    return any(
        _reads_late(body, body.invars[i], body.invars[j])
        for body in bodies
        for i in sources
        for j in targets
    )
