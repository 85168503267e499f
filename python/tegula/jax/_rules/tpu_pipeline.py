"""`emit_pipeline` as one primitive, which the option jax_use_emit_pipeline_primitive asks for.

Without that option JAX traces a pipeline to loops and copies. Here it is made to do so after all.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax

from tegula.jax import _private, _refs
from tegula.jax._ir import Tile
from tegula.jax._jaxpr import Program, Step, rule


@rule("emit_pipeline")
def _pipeline(step: Step, *operands: Any, **parameters: Any) -> None:
    program, mapping = step.program, parameters["grid_mapping"]
    captured = sum(len(block.index_map_jaxpr.consts) for block in mapping.block_mappings)
    extents = _fill_in(mapping.grid, iter(operands[captured:]))
    own = [step.writer.index(x) for i, x in enumerate(extents) if i not in mapping.vmapped_dims]
    # The pipeline's axes go before the kernel's, which keep their names.
    inner = dataclasses.replace(
        program,
        ids=[*own, *program.ids],
        extents=[*own, *program.extents],
        axis_names={name: axis + len(own) for name, axis in program.axis_names.items()},
    )
    # A ref may be given twice, but JAX refuses to trace one aval of a ref twice.
    avals = [atom.aval.update() for atom in step.equation.invars]
    trace = jax.make_jaxpr(partial(_run_pipeline, **parameters), axis_env=_axis_extents(program))
    inner.run(trace(*avals), operands)


def _axis_extents(program: Program) -> list[tuple[Any, int]]:
    extents = [(x, program.writer.known(program.extents[i])) for x, i in program.axis_names.items()]
    return [(name, int(extent)) for name, extent in extents if extent is not None]


def _fill_in(extents: Sequence[Any], operands: Iterator[Any]) -> tuple[Any, ...]:
    return tuple(x if isinstance(x, int) else next(operands) for x in extents)


def _run_pipeline(
    *operands: Any,
    grid_mapping: Any,
    body_jaxpr: Any,
    body_consts_len: int,
    args_tree: Any,
    _static_grid_offsets: Sequence[Any],
    _num_extra_dynamic: int,
    **options: Any,
) -> None:
    rest = iter(operands)
    specs = [_private.block_spec(block, rest) for block in grid_mapping.block_mappings]
    grid, offsets = _fill_in(grid_mapping.grid, rest), _fill_in(_static_grid_offsets, rest)
    captured = [next(rest) for _ in range(body_consts_len)]
    count = grid_mapping.num_inputs

    def body(indices: Sequence[Any], *refs: Any) -> None:
        own = tuple(x for i, x in enumerate(indices) if i not in grid_mapping.vmapped_dims)
        _private.call_pipeline_body(body_jaxpr, own, captured, refs, count)

    options.update(grid=grid, _grid_offsets=offsets, _explicit_indices=True)
    options.update(in_specs=specs[:count], out_specs=specs[count:])
    _private.emit_pipeline(body, **options)(*jax.tree.leaves(args_tree.unflatten(list(rest))))


@rule("pipeline_body")
def _body(step: Step, *operands: Any, jaxpr: Any, in_tree: Any, num_inputs: int) -> None:
    indices: Sequence[Tile]
    indices, captured, refs = in_tree.unflatten(operands)
    ids = [*map(step.writer.index, indices), *step.program.ids[len(indices) :]]
    program = dataclasses.replace(step.program, ids=ids)
    program.run(_private.close_over(jaxpr), [*captured, *map(_refs.view, refs)])
