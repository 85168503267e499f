"""Turns the jaxpr of a kernel of Inductor into launches on the caller's own tensors.

The jaxpr is one pallas_call, with reshapes around it and at times a slice or a transpose before it.
It is a pure function of row-major arrays. So a tensor is copied only if it has other strides, or if
writing an output in place would change what the kernel reads.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import torch
from jax.experimental import pallas as pl
from jax.extend import core

from tegula import _native
from tegula._pallas import _grid, _plan, _uses
from tegula._pallas._jaxpr import UnsupportedError
from tegula.torch._layouts import Layout, Overlap
from tegula.torch._private import Source
from tegula.torch._steps import Copy, Launch, Plan


def plan(
    jaxpr: Any, source: Source, layouts: Mapping[int, Layout], overlaps: Sequence[Overlap]
) -> Plan:
    if jaxpr.consts:
        raise UnsupportedError("a kernel that captures constants")
    planner = _Planner()
    homes = planner.admit(layouts, source.outputs, overlaps)
    planner.writable.update(homes[position] for position in source.outputs)
    results = planner.follow(jaxpr.jaxpr, [homes[position] for position in source.operands])
    for result, output in zip(results, source.outputs, strict=True):
        if result != output:
            planner.plan.steps.append(Copy(result, output))
    return planner.plan


class _Planner:
    """Each value of the jaxpr is the number of a contiguous tensor that holds it."""

    def __init__(self) -> None:
        self.plan = Plan()
        self.writable: set[int] = set()

    def admit(
        self, layouts: Mapping[int, Layout], outputs: Sequence[int], overlaps: Sequence[Overlap]
    ) -> dict[int, int]:
        """Return the tensor that holds each argument. Two are one tensor, or do not meet."""
        twins = {x.other: x.output for x in overlaps if _are_twins(x, layouts, overlaps)}
        tangled = {y for x in overlaps if x.other not in twins for y in x[:2] if y in outputs}
        homes = {
            position: position
            if layout.is_contiguous and position not in tangled
            else self._copy(position, layout.shape, layout.dtype)
            for position, layout in layouts.items()
            if position not in twins
        }
        return homes | {position: homes[output] for position, output in twins.items()}

    def follow(self, jaxpr: Any, operands: Sequence[int]) -> list[int]:
        values = dict(zip(jaxpr.invars, operands, strict=True))
        has_written = False
        for equation in jaxpr.eqns:
            tensors = [values[x] for x in equation.invars if not isinstance(x, core.Literal)]
            if _only_reshapes(equation):
                results = tensors
            elif has_written:
                raise UnsupportedError(f"{equation.primitive} after a kernel of Inductor")
            elif equation.primitive is pl.pallas_call_p:
                results, has_written = self._launch(equation, tensors), True
            else:
                results = self._launch(_as_kernel(equation), tensors)
            values.update(zip(equation.outvars, results, strict=True))
        return [values[x] for x in jaxpr.outvars]

    def _launch(self, equation: Any, tensors: Sequence[int]) -> list[int]:
        kernel = _describe(equation)
        for operand in kernel.aliases:
            kernel = _update_in_place(kernel, operand, tensors)
        call = _grid.translate(kernel)
        operands = self._give_operands(call, kernel, tensors)
        sources = {result: operands[operand] for operand, result in call.aliases.items()}
        results = [
            sources[number] if number in sources else self.plan.allocate(*_type(aval))
            for number, aval in enumerate(call.results)
        ]
        avals = [*(kernel.avals[operand] for operand in call.operands), *call.results]
        sizes = tuple(aval.size * aval.dtype.itemsize for aval in avals)
        loaded = _native.load(call.text)
        self.plan.steps.append(Launch(loaded, (*operands, *results), sizes, len(results)))
        return results[: len(equation.outvars)]

    def _give_operands(
        self, call: _grid.Call, kernel: _plan.Kernel, tensors: Sequence[int]
    ) -> list[int]:
        """Copy what is to be overwritten, unless it is an output that no other operand needs."""
        given = [tensors[operand] for operand in call.operands]
        needed = [
            tensors[operand]
            for position, operand in enumerate(call.operands)
            if position in call.aliases or _is_used(kernel, operand)
        ]
        for position in call.aliases:
            tensor, aval = given[position], kernel.avals[call.operands[position]]
            if tensor not in self.writable or needed.count(tensor) > 1:
                given[position] = self._copy(tensor, *_type(aval))
        return given

    def _copy(self, tensor: int, shape: Sequence[int], dtype: torch.dtype) -> int:
        copy = self.plan.allocate(shape, dtype)
        self.plan.steps.append(Copy(tensor, copy))
        return copy


def _are_twins(
    overlap: Overlap, layouts: Mapping[int, Layout], overlaps: Sequence[Overlap]
) -> bool:
    """Whether they are the same tensor, and meet no third."""
    pair = {overlap.output, overlap.other}
    return (
        overlap.start_together
        and layouts[overlap.output] == layouts[overlap.other]
        and all(x is overlap or pair.isdisjoint((x.output, x.other)) for x in overlaps)
    )


def _only_reshapes(equation: Any) -> bool:
    name = equation.primitive.name
    return name == "squeeze" or (name == "reshape" and equation.params["dimensions"] is None)


def _as_kernel(equation: Any) -> Any:
    """Return the equation of a pallas_call that does the same, on whole arrays."""
    variables = [x for x in equation.invars if not isinstance(x, core.Literal)]

    def body(*refs: Any) -> None:
        loaded = (ref[...] for ref in refs)
        values = [x.val if isinstance(x, core.Literal) else next(loaded) for x in equation.invars]
        results = jax.tree.leaves(equation.primitive.bind(*values, **equation.params))
        for ref, result in zip(refs[len(variables) :], results, strict=True):
            ref[...] = result

    call = pl.pallas_call(body, [x.aval for x in equation.outvars])
    return jax.make_jaxpr(call)(*(x.aval for x in variables)).eqns[-1]


def _describe(equation: Any) -> _plan.Kernel:
    parameters = equation.params
    return _plan.Kernel(
        parameters["jaxpr"],
        parameters["grid_mapping"],
        parameters["compiler_params"],
        aliases=dict(parameters["input_output_aliases"]),
        unused=(),
        avals=[x.aval for x in (*equation.invars, *equation.outvars)],
        poisons_overhang=bool(parameters["interpret"]),
        wraps_blocks=bool(parameters["grid_mapping"].num_index_operands),
    )


def _update_in_place(kernel: _plan.Kernel, operand: int, tensors: Sequence[int]) -> _plan.Kernel:
    """Where an input is an output's tensor, alias it in place of `operand`, which is that too.

    That is sound if each step reads its own block of the input, and before it writes there.
    """
    twins = [x for x in kernel.inputs if x != operand and tensors[x] == tensors[operand]]
    if len(twins) != 1 or _is_used(kernel, operand):
        return kernel
    (twin,) = twins
    if twin in kernel.aliases or kernel.avals[twin] != kernel.avals[operand]:
        return kernel
    aliases = {twin if x == operand else x: output for x, output in kernel.aliases.items()}
    changed = dataclasses.replace(kernel, aliases=aliases)
    is_sound = kernel.mapping(twin) and _plan.holding(changed, twin, ()) is _plan.Holding.WINDOW
    return changed if is_sound else kernel


def _is_used(kernel: _plan.Kernel, operand: int) -> bool:
    """Index maps read the prefetched scalars, which have no mapping."""
    jaxpr = kernel.jaxpr
    return not kernel.mapping(operand) or _uses.is_used(jaxpr.eqns, jaxpr.invars[operand])


def _type(aval: Any) -> tuple[tuple[int, ...], torch.dtype]:
    return aval.shape, getattr(torch, aval.dtype.name)
