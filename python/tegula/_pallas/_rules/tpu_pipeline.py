"""`emit_pipeline` as one primitive, which the option jax_use_emit_pipeline_primitive asks for.

Without that option JAX traces a pipeline to loops and copies. Here it is made to do so after all.
"""

import dataclasses
from typing import Any

from tegula._pallas import _private, _refs
from tegula._pallas._jaxpr import Program, Step, rule
from tegula._pallas._private import pipelines


@rule("emit_pipeline")
def _pipeline(step: Step, *operands: Any, **parameters: Any) -> None:
    program = step.program
    own = list(map(step.writer.index, pipelines.own_extents(operands, parameters)))
    # The pipeline's axes go before the kernel's, which keep their names.
    inner = dataclasses.replace(
        program,
        ids=[*own, *program.ids],
        extents=[*own, *program.extents],
        axis_names={name: axis + len(own) for name, axis in program.axis_names.items()},
    )
    # A ref may be given twice, but JAX refuses to trace one aval of a ref twice.
    avals = [atom.aval.update() for atom in step.equation.invars]
    inner.run(pipelines.trace(avals, _axis_extents(program), parameters), operands)


def _axis_extents(program: Program) -> dict[Any, int]:
    extents = [(x, program.writer.known(program.extents[i])) for x, i in program.axis_names.items()]
    return {name: int(extent) for name, extent in extents if extent is not None}


@rule("pipeline_body")
def _body(step: Step, *operands: Any, jaxpr: Any, **parameters: Any) -> None:
    indices, values, refs = pipelines.body_operands(operands, parameters)
    ids = [*map(step.writer.index, indices), *step.program.ids[len(indices) :]]
    program = dataclasses.replace(step.program, ids=ids)
    program.run(_private.close_over(jaxpr), [*values, *map(_refs.view, refs)])
