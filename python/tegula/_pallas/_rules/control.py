"""Branches, loops, calls, and a program's place in its grid."""

import functools
from collections.abc import Sequence
from typing import Any

import jax

from tegula._pallas import _private, _refs
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Step, UnsupportedError, rule


@rule("program_id")
def _program_id(step: Step, *, axis: int) -> Tile:
    return step.program.ids[axis].cast(step.dtype)


@rule("num_programs")
def _num_programs(step: Step, *, axis: int) -> Tile:
    return step.program.extents[axis].cast(step.dtype)


@rule("axis_index")
def _axis_index(step: Step, *, axis_name: Any) -> Tile:
    program, index = step.program, step.writer.index(0)
    for name in axis_name if isinstance(axis_name, tuple) else [axis_name]:
        if (axis := program.axis_names.get(name)) is not None:
            index = index * program.extents[axis] + program.ids[axis]
        else:  # An axis of the shard_map around the call.
            size, place = (functools.partial(f, name) for f in (_axis_size, jax.lax.axis_index))
            index *= program.argument(size, is_size=True)
            index += program.argument(place, is_size=True)
    return index.cast(step.dtype)


def _axis_size(name: Any) -> Any:
    return jax.numpy.asarray(jax.lax.axis_size(name))


@rule("dim_as_value")
def _dimension(step: Step, *, dim: Any) -> Tile:
    return step.writer.index(step.program.size(dim)).cast(step.dtype)


@rule("jit", "remat2", "checkpoint", "xla_metadata_call")
def _call(step: Step, *operands: Any, jaxpr: Any, **_: Any) -> list[Any]:
    return step.program.run(jaxpr, operands)


@rule("call", "closed_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call")
def _wrapped_call(step: Step, *operands: Any, call_jaxpr: Any, **_: Any) -> list[Any]:
    return step.program.run(call_jaxpr, operands)


@rule("custom_vmap_call")
def _custom_vmap_call(step: Step, *operands: Any, call: Any, **_: Any) -> list[Any]:
    return step.program.run(call, operands)


@rule("platform_index")
def _platform_index(step: Step, *, platforms: Sequence[Any]) -> Tile:
    return step.writer.constant(_cpu_branch(platforms), step.dtype)


def _cpu_branch(platforms: Sequence[Any]) -> int:
    for number, names in enumerate(platforms):
        if names is None or "cpu" in names:
            return number
    raise UnsupportedError("platform_dependent without a branch for the CPU")


@rule("cond")
def _cond(
    step: Step, index: Tile, *operands: Any, branches: Sequence[Any], branches_platforms: Any = None
) -> list[Any]:
    def choose(first: int, end: int) -> list[Any]:
        if end - first == 1:
            return step.program.run(branches[first], operands)
        middle = (first + end) // 2
        # As unsigned, an index below zero takes the last branch, like one past the end.
        is_late = index.cast("bool") if middle == 1 else index.cast("u32") >= middle
        return step.writer.branch(
            is_late, lambda: choose(middle, end), lambda: choose(first, middle)
        )

    if branches_platforms is not None:
        return step.program.run(branches[_cpu_branch(branches_platforms)], operands)
    return choose(0, len(branches))


@rule("scan")
def _scan(
    step: Step, *operands: Any, jaxpr: Any, length: Any, reverse: bool, **_: Any
) -> list[Any]:
    num_consts, num_carry = _private.scan_counts(step.equation)
    program, count = step.program, step.program.size(length)
    constants, rest = operands[:num_consts], operands[num_consts:]
    initial, scanned = rest[:num_carry], rest[num_carry:]
    inputs = [_refs.holding(x) if isinstance(x, Tile) else x for x in scanned]
    outputs = [_refs.allocate(program, x.aval) for x in step.equation.outvars[num_carry:]]

    def body(trip: Tile, carried: list[Tile]) -> list[Any]:
        row = [(count - 1) - trip if reverse else trip]
        rows = [
            ref.at(row) if ref is x else _refs.read(ref.at(row))
            for ref, x in zip(inputs, scanned, strict=True)
        ]
        results = program.run(jaxpr, [*constants, *carried, *rows])
        for output, value in zip(outputs, results[num_carry:], strict=True):
            _refs.write(output.at(row), (), value)
        return results[:num_carry]

    return [*step.writer.loop(0, count, initial, body), *map(_refs.read, outputs)]


@rule("while")
def _while(
    step: Step,
    *operands: Any,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Tile]:
    program = step.program
    tested, rest = operands[:cond_nconsts], operands[cond_nconsts:]
    constants, initial = rest[:body_nconsts], rest[body_nconsts:]

    def body(carried: Sequence[Tile]) -> list[Any]:
        return program.run(body_jaxpr, [*constants, *carried])

    def goes_on(carried: Sequence[Tile]) -> Any:
        return program.run(cond_jaxpr, [*tested, *carried])[0]

    if not cond_jaxpr.out_avals[0].shape:
        return step.writer.while_loop(initial, goes_on, body)

    # Under vmap the condition has a lane for each loop, and a lane that has ended keeps its values.
    def any_goes_on(carried: Sequence[Tile]) -> Any:
        lanes = goes_on(carried)
        return lanes.reduce("or", range(len(lanes.shape)))

    def advance(carried: Sequence[Tile]) -> list[Tile]:
        lanes = goes_on(carried)
        axes = range(len(lanes.shape))
        pairs = zip(body(carried), carried, strict=True)
        return [lanes.spread(axes, old.shape).select(new, old) for new, old in pairs]

    return step.writer.while_loop(initial, any_goes_on, advance)
