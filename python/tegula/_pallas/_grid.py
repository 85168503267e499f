"""Translates a whole pallas_call: its grid, its buffers, and the refs that each step is given."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tegula._pallas import _blocks, _overhangs, _plan, _private, _refs, _rules, _uses  # noqa: F401 (registers rules)
from tegula._pallas._blocks import Block
from tegula._pallas._ir import Tile, limits
from tegula._pallas._jaxpr import Program, UnsupportedError, dtype_name, element_shape
from tegula._pallas._narrow import NarrowWriter
from tegula._pallas._peers import Peers, find_mesh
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
    peers: Peers | None = None

    def finish(self, program: Program) -> "Call":
        self.text, self.arguments = program.writer.finish(), program.arguments
        self.peers = program.peers
        return self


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
    ids = [index.cast("i32") for index in write_grid(program, grid, parallel, jaxpr)]
    names = _refs.names(jaxpr)
    refs: list[Ref] = []
    for number, array in enumerate(write_buffers(program, call, kernel.avals, names)):
        arguments = [*ids, *refs[: grid.num_index_operands]]
        block = _find_block(program, kernel, number, arguments, array)
        is_new = functools.partial(_is_new, program, kernel, number, block, ids, parallel)
        ref = _hold(program, kernel, number, block, holdings[number], is_new)
        if _starts_undefined(kernel, number, program):
            _refs.fill(ref, _refs.poison(ref.dtype), is_new())
        refs.append(_refs.view(ref, _private.block_layout(kernel.mapping(number))))
    for variable, name in zip(jaxpr.invars[len(refs) :], names[len(refs) :], strict=True):
        refs.append(_refs.allocate(program, variable.aval, name, program.is_first_step))
    program.run(jaxpr, refs)
    return call.finish(program)


def _starts_undefined(kernel: Kernel, number: int, program: Program) -> bool:
    """Whether the ref is a block that a TPU would not fetch, and mistakes are to show."""
    is_output = (
        number in kernel.outputs and kernel.outputs.index(number) not in kernel.aliases.values()
    )
    return is_output and kernel.is_buffered(number) and _uses.are_checked() and not program.peers


def _find_block(
    program: Program, kernel: Kernel, number: int, arguments: Sequence[Any], array: Ref
) -> Block:
    if not (mapping := kernel.mapping(number)):
        return Block(array)

    def find(array: Ref) -> Block:
        return _blocks.find(program, mapping, array, arguments, wraps=kernel.wraps_blocks)

    block = find(array)
    if program.peers and _uses.follows_only(mapping.index_map_jaxpr.jaxpr, len(kernel.grid.grid)):
        program.peers.derive(block.ref, array, lambda theirs: find(theirs).ref)
    return block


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
    program: Program,
    kernel: Kernel,
    number: int,
    block: Block,
    holding: Holding,
    is_new: Callable[[], Tile],
) -> Ref:
    ref = block.ref
    if holding is Holding.SCRATCH:
        return _refs.reachable(program, ref.dtype, ref.static_shape, ref.name)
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


def write_grid(program: Program, grid: Any, parallel: Sequence[int], body: Any) -> list[Tile]:
    """Write the prologue, and return the program ids of all axes, those of vmap among them."""
    writer, ids = program.writer, []
    writer.mark_definition(*_private.definition_line(body))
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
    if extents := find_mesh(body):
        program.peers = Peers(program, extents)
    writer.end_prologue()
    return ids


def write_buffers(
    program: Program, call: Call, avals: Sequence[Any], names: Sequence[str]
) -> list[Ref]:
    """Return the whole array of each operand and output."""

    writer, peers = program.writer, program.peers

    def declare(aval: Any, *, is_written: bool, alias: int | None = None) -> Ref:
        dtype = dtype_name(aval.dtype)
        shape = [*map(program.size, aval.shape), *element_shape(aval.dtype)]
        if peers and is_written:
            return peers.share("", dtype, shape)
        return stored(writer, "", writer.buffer(dtype, shape, is_written=is_written, alias=alias))

    input_count = len(set(call.operands))
    sources = {result: operand for operand, result in call.aliases.items()}
    operands = [declare(avals[x], is_written=False) for x in call.operands]
    results = [
        declare(x, is_written=True, alias=sources.get(i)) for i, x in enumerate(call.results)
    ]
    for number, (aval, ref) in enumerate(zip(call.results, results, strict=True)):
        # What peers share starts as zeros, and a signal may come before the first step.
        if _private.is_semaphore(aval.dtype) and number not in sources and not peers:
            _refs.fill(ref, 0, program.is_first_step)
        elif number not in sources and not peers and _uses.are_checked():
            _refs.fill(ref, _refs.poison(ref.dtype), program.is_first_step)
    # A semaphore that is an operand or a result may be waited for in another kernel.
    is_closed = not peers and not any(_private.is_semaphore(x.dtype) for x in avals)
    program.holds_copies_back = is_closed and _uses.are_checked()
    # One buffer serves both sides of an alias, so that the core sees them as the same memory.
    arrays = [
        results[call.aliases[x]] if x in call.aliases else operands[x] for x in range(input_count)
    ]
    arrays += results[: len(avals) - input_count]
    named = [replace(array, name=name) for name, array in zip(names, arrays, strict=False)]
    if peers:
        for name, ref, array in zip(names, named, arrays, strict=False):
            peers.derive(ref, array, functools.partial(replace, name=name))
    return named
