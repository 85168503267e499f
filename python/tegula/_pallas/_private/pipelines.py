"""The primitive `emit_pipeline`, which each version of JAX has laid out in its own way."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
from jax._src import core, tree_util
from jax._src.pallas.mosaic import pipeline

# From JAX 0.12 on, a body is given its place in the pipeline, and `program_id` is the kernel's.
_HAS_OWN_GRID = jax.__version_info__ < (0, 12)
_CAN_BE_TRACED = hasattr(pipeline, "emit_pipeline_to_jaxpr")


def own_extents(operands: Sequence[Any], parameters: dict[str, Any]) -> list[Any]:
    """Return the extents of the axes that a pipeline puts before those of the kernel's grid."""
    if not _HAS_OWN_GRID:
        return []
    mapping = parameters["grid_mapping"]
    captured = sum(len(block.index_map_jaxpr.consts) for block in mapping.block_mappings)
    extents = _fill_in(mapping.grid, iter(operands[captured:]))
    return [x for axis, x in enumerate(extents) if axis not in mapping.vmapped_dims]


def trace(avals: Sequence[Any], axes: dict[Any, int], parameters: dict[str, Any]) -> Any:
    """Return a pipeline as a jaxpr of loops, copies and `pipeline_body`."""
    if _CAN_BE_TRACED:
        grid = {"grid_names": tuple(axes), "grid_sizes": tuple(axes.values())}
        return pipeline.emit_pipeline_to_jaxpr(avals, **grid, **parameters)
    return jax.make_jaxpr(partial(_run, **parameters), axis_env=list(axes.items()))(*avals)


def body_operands(operands: Sequence[Any], parameters: dict[str, Any]) -> tuple[Any, Any, Any]:
    """Return a `pipeline_body`'s indices along `own_extents`, and its arguments: first those that
    it takes as they are, then its views of refs."""
    place, captured, refs = parameters["in_tree"].unflatten(operands)
    if not _HAS_OWN_GRID:
        return (), [*captured, *jax.tree.leaves(place)], refs
    explicit = jax.tree.leaves(place) if parameters.get("_explicit_indices") else ()
    return place.index if _CAN_BE_TRACED else place, [*captured, *explicit], refs


def _fill_in(extents: Sequence[Any], operands: Iterator[Any]) -> tuple[Any, ...]:
    return tuple(x if isinstance(x, int) else next(operands) for x in extents)


def _run(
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
    specs = [_block_spec(block, rest) for block in grid_mapping.block_mappings]
    grid, offsets = _fill_in(grid_mapping.grid, rest), _fill_in(_static_grid_offsets, rest)
    captured = [next(rest) for _ in range(body_consts_len)]
    count = grid_mapping.num_inputs

    def body(indices: Sequence[Any], *refs: Any) -> None:
        own = tuple(x for i, x in enumerate(indices) if i not in grid_mapping.vmapped_dims)
        leaves, tree = tree_util.tracing_registry.flatten((own, captured, refs))
        pipeline.pipeline_body_p.bind(*leaves, jaxpr=body_jaxpr, in_tree=tree, num_inputs=count)

    options.update(grid=grid, _grid_offsets=offsets, _explicit_indices=True)
    options.update(in_specs=specs[:count], out_specs=specs[count:])
    pipeline._emit_pipeline(body, **options)(*jax.tree.leaves(args_tree.unflatten(list(rest))))


def _block_spec(mapping: Any, captured: Iterator[Any]) -> Any:
    """Return a BlockMapping's BlockSpec, whose index map takes its constants from `captured`."""
    jaxpr = mapping.index_map_jaxpr.jaxpr
    index_map = core.ClosedJaxpr(jaxpr, [next(captured) for _ in jaxpr.constvars])
    return mapping.replace(index_map_jaxpr=index_map).to_block_spec()
