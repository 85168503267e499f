"""Translates a whole pallas_call: its grid, its buffers, and the refs that each step is given."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from tegula.jax import _aliasing, _blocks, _private, _refs, _rules  # noqa: F401 (registers rules)
from tegula.jax._aliasing import Input, Sharing
from tegula.jax._ir import Tile, limits
from tegula.jax._jaxpr import Program, UnsupportedError, dtype_name, element_shape
from tegula.jax._narrow import NarrowWriter
from tegula.jax._views import Ref, stored


@dataclass
class Call:
    """A kernel, and what to call it with. Operands are counted without the dynamic grid bounds."""

    text: str = ""
    # The kernel's arguments are the dynamic grid bounds, and then these symbolic dimensions.
    dimensions: list[Any] = field(default_factory=list)
    # Which operand each of the kernel's first buffers is.
    operands: list[int] = field(default_factory=list)
    # The avals of the rest: the outputs, then the inputs that the kernel writes to.
    results: list[Any] = field(default_factory=list)
    # From positions in `operands` to positions in `results`.
    aliases: dict[int, int] = field(default_factory=dict)
    has_side_effect: bool = False


def translate(
    jaxpr: Any,
    grid: Any,
    aliases: dict[int, int],
    compiler_params: Any,
    avals: Sequence[Any],
    unused: Collection[int],
) -> Call:
    """`grid` is JAX's GridMapping, and `avals` are those of the operands and then the outputs.

    `unused` are the outputs that the caller drops.
    """
    if jaxpr.constvars:
        raise UnsupportedError("a kernel that captures constants")
    is_triton = _private.back_end(compiler_params) == "triton"
    snapshots = [] if is_triton else _aliasing.shared_snapshots(jaxpr, grid, aliases)
    is_serial = prints(jaxpr) or _aliasing.is_private(jaxpr, snapshots, avals)
    scratch = () if is_triton else _aliasing.scratch_outputs(jaxpr, grid, aliases, unused)
    shared = _aliasing.shared_axes(jaxpr, grid, scratch)
    parallel = [] if is_serial else _declared_parallel(grid, compiler_params, shared)
    ordered = [axis for axis, x in enumerate(grid.grid) if axis not in parallel and x != 1]
    inputs = _aliasing.plan(jaxpr, grid, aliases, ordered, is_triton=is_triton)
    call = connect(inputs, avals)
    call.has_side_effect = prints(jaxpr) or _private.has_side_effects(compiler_params)

    program = Program(NarrowWriter(jaxpr.debug_info.func_name))
    ids, is_first_step = write_grid(program, grid, parallel)
    names = _refs.names(jaxpr)
    arrays = write_buffers(program, call, avals, names)

    refs = [
        _blocks.stage(_blocks.Block(array, (), False), is_first_step)
        if operand.sharing is Sharing.STAGED
        else array
        for array, operand in zip(arrays[: grid.num_index_operands], inputs, strict=False)
    ]
    arguments = [*(x.cast("i32") for x in ids), *refs]
    for number, mapping in enumerate(grid.block_mappings, len(refs)):
        block = _blocks.find(program, mapping, arrays[number], arguments)
        ref = block.ref
        if number < len(inputs) and inputs[number].sharing is Sharing.STAGED:
            ref = _blocks.stage(block, is_first_step)
        elif number in scratch:
            ref = _refs.scratch(program.writer, ref.dtype, ref.static_shape, ref.name)
        elif block.may_overhang and not is_triton and _aliasing.reads_back(jaxpr, number):
            ref = _blocks.complete(block, is_first_step)
        refs.append(_refs.view(ref, mapping.transforms))
    for variable, name in zip(jaxpr.invars[len(refs) :], names[len(refs) :], strict=True):
        refs.append(_refs.allocate(program, variable.aval, name, is_first_step))
    program.run(jaxpr, refs)
    call.text, call.dimensions = program.writer.finish(), program.dimensions
    return call


def prints(jaxpr: Any) -> bool:
    return any(type(effect).__name__.endswith("DebugEffect") for effect in jaxpr.effects)


def _declared_parallel(grid: Any, compiler_params: Any, shared: Collection[int]) -> list[int]:
    """A TPU's `shared` axes stay ordered, whatever it declares."""
    own = [axis for axis in range(len(grid.grid)) if axis not in grid.vmapped_dims]
    stated = getattr(compiler_params, "dimension_semantics", None) or ()
    words = [str(getattr(word, "value", word)) for word in stated]
    if _private.back_end(compiler_params) in ("triton", "mosaic_gpu"):
        pairs = itertools.zip_longest(own, words[: len(own)])
        return [*grid.vmapped_dims, *(axis for axis, word in pairs if word != "sequential")]
    # Inside an ordered axis, a TPU finishes all of a parallel one before it takes the next step.
    count = len(list(itertools.takewhile(lambda word: word.endswith("parallel"), words)))
    return [*grid.vmapped_dims, *itertools.takewhile(lambda x: x not in shared, own[:count])]


def connect(inputs: Sequence[Input], avals: Sequence[Any]) -> Call:
    call = Call(operands=list(range(len(inputs))), results=list(avals[len(inputs) :]))
    for number, operand in enumerate(inputs):
        if operand.output is not None and operand.sharing is Sharing.SEPARATE:
            call.aliases[len(call.operands)] = operand.output
            call.operands.append(number)
        elif operand.output is not None:
            call.aliases[number] = operand.output
        if operand.is_written and number not in call.aliases:
            # A result that nobody reads makes XLA copy the array, unless it is dead.
            call.aliases[number] = len(call.results)
            call.results.append(avals[number])
    return call


def write_grid(program: Program, grid: Any, parallel: Sequence[int]) -> tuple[list[Tile], Tile]:
    """Return the program ids of all axes, and whether this is the first of the ordered steps."""
    writer, ids = program.writer, []
    is_first_step = writer.constant(True, "bool")
    for axis, stated in enumerate(grid.grid):
        if _private.is_symbolic(stated):
            raise UnsupportedError("a grid that dynamic_shapes=True left symbolic")
        fixed = None if type(stated).__name__ == "DynamicGridDim" else int(stated)
        index, extent = writer.grid_axis(fixed, is_parallel=axis in parallel)
        if fixed is None:
            writer.check(
                index <= limits("i32")[1], "the program id {} does not fit in 32 bits", index
            )
        ids.append(index)
        if axis not in parallel:
            is_first_step &= index.equals(0)
        if axis not in grid.vmapped_dims:
            program.ids.append(index)
            program.extents.append(extent)
    program.axis_names = {name: axis for axis, name in enumerate(grid.grid_names or ())}
    program.is_first_step = is_first_step
    writer.end_prologue()
    return ids, is_first_step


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
            _refs.clear(stored(program.writer, "", memory), program.is_first_step)
    # One buffer serves both sides of an alias, so that the core sees them as the same memory.
    memories = [
        results[call.aliases[number]] if number in call.aliases else operands[number]
        for number in range(len(set(call.operands)))
    ]
    memories += results[: len(avals) - len(memories)]
    return [stored(program.writer, name, x) for name, x in zip(names, memories, strict=False)]
