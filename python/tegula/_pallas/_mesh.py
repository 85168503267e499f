"""pl.kernel, core_map and plgpu.kernel, which all become mpmd_map: a body for each core of a mesh.

Its refs are whole arrays, and the cores are the points of a parallel grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax

from tegula._pallas import _cores, _grid, _private, _refs, _uses
from tegula._pallas._jaxpr import Program, UnsupportedError
from tegula._pallas._narrow import NarrowWriter
from tegula._pallas._plan import Input, needs_order


@dataclass(frozen=True)
class _Grid:
    """As much of JAX's GridMapping as a mesh needs."""

    grid: Sequence[int] = ()
    grid_names: Sequence[Any] = ()
    vmapped_dims: Sequence[int] = ()


def translate(
    jaxprs: Sequence[Any],
    meshes: Sequence[Any],
    aliases: dict[int, int],
    compiler_params: Any,
    avals: Sequence[Any],
    input_count: int,
) -> _grid.Call:
    """`avals` are those of the operands and then the outputs."""
    jaxpr, mesh = jaxprs[0], meshes[0]
    if len(meshes) != 1 or str(mesh.core_type) not in ("tc", "gpu"):
        raise UnsupportedError("a kernel for SparseCores")
    if (getattr(mesh, "num_threads", None) or 1) > 1:
        raise UnsupportedError("a block of more than one warpgroup")
    inputs = [
        Input(aliases.get(number), _uses.is_written(jaxpr.eqns, x))
        for number, x in enumerate(jaxpr.invars[:input_count])
    ]
    call = _grid.connect(inputs, avals)
    call.has_side_effect = _uses.prints(jaxpr) or _private.has_side_effects(compiler_params)
    in_step = str(mesh.core_type) == "tc" and any(_uses.addresses(jaxpr))
    grid = _Grid() if in_step else _Grid(list(mesh.shape.values()), list(mesh.shape))
    is_parallel = not needs_order(jaxpr, avals)

    program = Program(NarrowWriter(jaxpr.debug_info.func_name))
    _grid.write_grid(program, grid, range(len(grid.grid)) if is_parallel else (), jaxpr)
    names = _refs.names(jaxpr)
    arrays = _grid.write_buffers(program, call, avals, names)
    # A scalar that the body captures is an operand, but no ref.
    shared = [
        _refs.read(array) if isinstance(variable.aval, jax.core.ShapedArray) else array
        for variable, array in zip(jaxpr.invars, arrays, strict=False)
    ]
    if in_step:
        _cores.run(program, mesh, jaxpr, shared)
    else:
        own = list(zip(jaxpr.invars, names, strict=True))[len(shared) :]
        program.run(jaxpr, [*shared, *(_refs.allocate(program, x.aval, name) for x, name in own)])
    return call.finish(program)
