"""Runs TensorCores that signal or copy to each other: on one thread, an equation at a time.

Every core finishes an equation before any starts the next. That is one of the orders in which real
cores may run, so the results are right. They keep in step through calls, scopes and loops of fixed
length. Inside anything else, a wait for a core that has not had its turn is an error.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tegula._pallas import _private, _refs
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Program, UnsupportedError
from tegula._pallas._refs import Ref
from tegula._pallas._rules.tpu_semaphores import barrier

# A list of values for each core.
Values: TypeAlias = Sequence[Sequence[Any]]


def run(program: Program, mesh: Any, jaxpr: Any, shared: Sequence[Any]) -> None:
    """The body's first parameters are `shared`, and the rest is each core's own scratch."""
    if len(mesh.shape) != 1:
        raise UnsupportedError("a mesh of TensorCores with several axes")
    [(name, count)] = mesh.shape.items()
    cores = [
        dataclasses.replace(
            program,
            ids=[program.writer.index(number)],
            extents=[program.writer.index(count)],
            axis_names={name: 0},
            core_count=count,
            lasting={},
        )
        for number in range(count)
    ]
    for ref, variable in zip(shared, jaxpr.invars, strict=False):
        # Each core of a TPU has its own of an operand that is a semaphore.
        if not _private.is_semaphore(variable.aval.dtype):
            _pair_up(program, [ref] * count)
    _pair_up(program, [barrier(each) for each in cores])
    _run_with_scratch(cores, jaxpr, [shared] * count)


def _pair_up(program: Program, refs: Sequence[Ref]) -> Sequence[Ref]:
    program.counterparts.update(dict.fromkeys(refs, refs))
    return refs


def _run_with_scratch(cores: Sequence[Program], jaxpr: Any, given: Values) -> Values:
    arguments = [list(values) for values in given]
    for variable, name in list(zip(jaxpr.invars, _refs.names(jaxpr), strict=True))[len(given[0]) :]:
        refs = _pair_up(cores[0], [_refs.allocate(each, variable.aval, name) for each in cores])
        for values, ref in zip(arguments, refs, strict=True):
            values.append(ref)
    return _run(cores, jaxpr, arguments)


def _run(cores: Sequence[Program], jaxpr: Any, arguments: Values) -> Values:
    frames = [(each, each.bind(jaxpr, x)) for each, x in zip(cores, arguments, strict=True)]
    for equation in jaxpr.eqns:
        if not (enter := _entry(equation)):
            for each, values in frames:
                each.evaluate(equation, values)
            continue
        operands = [each.read(equation.invars, values) for each, values in frames]
        for (_, values), results in zip(frames, enter(cores, equation, operands), strict=True):
            values.update(zip(equation.outvars, results, strict=True))
    return [each.read(jaxpr.outvars, values) for each, values in frames]


def _entry(equation: Any) -> Callable[[Sequence[Program], Any, Values], Values] | None:
    """Return how the cores go through an equation's body together, if they can."""
    match equation.primitive.name:
        case "jit" | "run_scoped":
            return _call
        case "scan":
            fixed, carried = _private.scan_counts(equation)
            if len(equation.invars) == fixed + carried and len(equation.outvars) == carried:
                return _loop
    return None


def _call(cores: Sequence[Program], equation: Any, operands: Values) -> Values:
    body = equation.params["jaxpr"]
    if equation.primitive.name == "jit":
        return _run(cores, body, operands)
    return _run_with_scratch(cores, _private.close_over(body), operands)


def _loop(cores: Sequence[Program], equation: Any, operands: Values) -> Values:
    fixed, carried = _private.scan_counts(equation)

    def by_core(tiles: list[Tile]) -> Values:
        return [tiles[i * carried : (i + 1) * carried] for i in range(len(cores))]

    def body(_: Tile, tiles: list[Tile]) -> list[Tile]:
        arguments = [[*x[:fixed], *own] for x, own in zip(operands, by_core(tiles), strict=True)]
        return [x for results in _run(cores, equation.params["jaxpr"], arguments) for x in results]

    initial = [x for values in operands for x in values[fixed:]]
    length = cores[0].size(equation.params["length"])
    return by_core(cores[0].writer.loop(0, length, initial, body))
