"""Translates a whole pallas_call: its grid, its buffers, and the refs that each step is given."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tegula._pallas import _blocks, _overhangs, _plan, _private, _refs, _rules, _uses  # noqa: F401 (registers rules)
from tegula._pallas._blocks import Block
from tegula._pallas._ir import Tile, limits
from tegula._pallas._jaxpr import Program, UnsupportedError, dtype_name, element_shape
from tegula._pallas._narrow import NarrowWriter
from tegula._pallas._plan import Holding, Input, Kernel
from tegula._pallas._views import Ref, stored


@dataclass
class Call:
    """A kernel, and what to call it with. Operands are counted without the dynamic grid bounds."""

    text: str = ""
    # The kernel's arguments are the dynamic grid bounds, and then what these compute.
    arguments: list[Callable[[], Any]] = field(default_factory=list)
    # Which operand each of the kernel's first buffers is.
    operands: list[int] = field(default_factory=list)
    # The avals of the rest: the outputs, then the inputs that the kernel writes to.
    results: list[Any] = field(default_factory=list)
    # From positions in `operands` to positions in `results`.
    aliases: dict[int, int] = field(default_factory=dict)
    has_side_effect: bool = False


def translate(kernel: Kernel) -> Call:
    jaxpr, grid = kernel.jaxpr, kernel.grid
    if jaxpr.constvars:
        raise UnsupportedError("a kernel that captures constants")
    parallel = _plan.parallel_axes(kernel)
    holdings = [_plan.holding(kernel, ref, parallel) for ref in range(len(kernel.avals))]
    inputs = [
        Input(
            kernel.aliases.get(ref),
            is_written=kernel.is_written(ref) and holdings[ref] is not Holding.STAGED,
            is_separate=holdings[ref] is Holding.SEPARATE,
        )
        for ref in kernel.inputs
    ]
    call = connect(inputs, kernel.avals)
    call.has_side_effect = _uses.prints(jaxpr) or _private.has_side_effects(kernel.compiler_params)

    program = Program(NarrowWriter(jaxpr.debug_info.func_name))
    ids = [index.cast("i32") for index in write_grid(program, grid, parallel)]
    names = _refs.names(jaxpr)
    refs: list[Ref] = []
    for number, array in enumerate(write_buffers(program, call, kernel.avals, names)):
        mapping, block = kernel.mapping(number), Block(array)
        if mapping:
            block = _blocks.find(
                program,
                mapping,
                array,
                [*ids, *refs[: grid.num_index_operands]],
                wraps=kernel.wraps_blocks,
            )
        is_new = functools.partial(_is_new, program, kernel, number, block, ids, parallel)
        ref = _hold(kernel, number, block, holdings[number], is_new)
        refs.append(_refs.view(ref, _private.block_layout(mapping)))
    for variable, name in zip(jaxpr.invars[len(refs) :], names[len(refs) :], strict=True):
        refs.append(_refs.allocate(program, variable.aval, name, program.is_first_step))
    program.run(jaxpr, refs)
    call.text, call.arguments = program.writer.finish(), program.arguments
    return call


def _is_new(
    program: Program,
    kernel: Kernel,
    number: int,
    block: Block,
    ids: Sequence[Tile],
    parallel: Sequence[int],
) -> Tile:
    """Whether the step is the first of those in a row that have this block."""
    assert program.is_first_step is not None
    axes = _plan.axes_within_block(kernel, number, parallel) if block.starts else None
    if axes is None:
        return _blocks.has_moved(block, program.is_first_step)
    # This keeps no state between steps, so the core may still prove them independent.
    tests = (ids[axis].equals(0) for axis in axes)
    return functools.reduce(operator.and_, tests, program.writer.constant(True, "bool"))


def _hold(
    kernel: Kernel, number: int, block: Block, holding: Holding, is_new: Callable[[], Tile]
) -> Ref:
    ref = block.ref
    if holding is Holding.SCRATCH:
        return _refs.scratch(ref.writer, ref.dtype, ref.static_shape, ref.name)
    if block.may_overhang:
        fill = _refs.poison(ref.dtype) if kernel.poisons_overhang else 0
        if kernel.is_buffered(number) and kernel.is_read_back(number):
            ref = _overhangs.keep(ref, fill, is_new())
        elif fill:
            ref = _overhangs.pad(ref, fill)
    return _blocks.stage(ref, is_new()) if holding is Holding.STAGED else ref


def connect(inputs: Sequence[Input], avals: Sequence[Any]) -> Call:
    call = Call(operands=list(range(len(inputs))), results=list(avals[len(inputs) :]))
    for number, operand in enumerate(inputs):
        if operand.output is not None and operand.is_separate:
            call.aliases[len(call.operands)] = operand.output
            call.operands.append(number)
        elif operand.output is not None:
            call.aliases[number] = operand.output
        if operand.is_written and number not in call.aliases:
            # A result that nobody reads makes XLA copy the array, unless it is dead.
            call.aliases[number] = len(call.results)
            call.results.append(avals[number])
    return call


def write_grid(program: Program, grid: Any, parallel: Sequence[int]) -> list[Tile]:
    """Return the program ids of all axes, those of vmap among them."""
    writer, ids = program.writer, []
    is_first_step = writer.constant(True, "bool")
    for axis, stated in enumerate(grid.grid):
        if _private.is_symbolic(stated):
            raise UnsupportedError("a grid that dynamic_shapes=True left symbolic")
        fixed = None if type(stated).__name__ == "DynamicGridDim" else int(stated)
        index, extent = writer.grid_axis(fixed, is_parallel=axis in parallel)
        if fixed is None:
            writer.check(index <= limits("i32")[1], "program id {} is over 32 bits", index)
        ids.append(index)
        if axis not in parallel:
            is_first_step &= index.equals(0)
        if axis not in grid.vmapped_dims:
            program.ids.append(index)
            program.extents.append(extent)
    program.axis_names = {name: axis for axis, name in enumerate(_private.axis_names(grid))}
    program.is_first_step = is_first_step
    writer.end_prologue()
    return ids


def write_buffers(
    program: Program, call: Call, avals: Sequence[Any], names: Sequence[str]
) -> list[Ref]:
    """Return the whole array of each operand and output."""

    def declare(aval: Any, *, is_written: bool, alias: int | None = None) -> Any:
        dtype = dtype_name(aval.dtype)
        shape = [*map(program.size, aval.shape), *element_shape(aval.dtype)]
        return program.writer.buffer(dtype, shape, is_written=is_written, alias=alias)

    sources = {result: operand for operand, result in call.aliases.items()}
    operands = [declare(avals[number], is_written=False) for number in call.operands]
    results = [
        declare(x, is_written=True, alias=sources.get(i)) for i, x in enumerate(call.results)
    ]
    for number, (aval, memory) in enumerate(zip(call.results, results, strict=True)):
        if _private.is_semaphore(aval.dtype) and number not in sources:
            _refs.fill(stored(program.writer, "", memory), 0, program.is_first_step)
    # One buffer serves both sides of an alias, so that the core sees them as the same memory.
    memories = [
        results[call.aliases[number]] if number in call.aliases else operands[number]
        for number in range(len(set(call.operands)))
    ]
    memories += results[: len(avals) - len(memories)]
    return [stored(program.writer, name, x) for name, x in zip(names, memories, strict=False)]
