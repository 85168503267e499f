"""Code that each warp of a warpgroup runs on its own. Here the warps take turns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jax.extend import core

from tegula._pallas import _private
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Step, UnsupportedError, rule


@rule("core_map")
def _core_map(step: Step, *captured: Any, jaxpr: Any, mesh: Any, **_: Any) -> None:
    _run_warps(step, mesh, _private.close_over(jaxpr), captured)


@rule("mpmd_map")
def _mpmd_map(
    step: Step, *captured: Any, jaxprs: Sequence[Any], meshes: Sequence[Any], **_: Any
) -> None:
    if len(jaxprs) != 1 or step.equation.outvars or len(jaxprs[0].invars) != len(captured):
        raise UnsupportedError("a kernel inside a kernel")
    _run_warps(step, meshes[0], jaxprs[0], captured)


def _run_warps(step: Step, mesh: Any, jaxpr: Any, arguments: Sequence[Any]) -> None:
    if type(mesh).__name__ != "WarpMesh":
        raise UnsupportedError("a kernel inside a kernel")
    if _waits(jaxpr):
        raise UnsupportedError("a wait in one warp, which another might have to satisfy")
    program, count = step.program, step.writer.index(mesh.shape[mesh.axis_name])

    def run(warp: Tile, _: list[Tile]) -> list[Tile]:
        return replace(
            program,
            ids=[*program.ids, warp],
            extents=[*program.extents, count],
            axis_names={**program.axis_names, mesh.axis_name: len(program.ids)},
        ).run(jaxpr, arguments)

    step.writer.loop(0, count, [], run)


def _waits(jaxpr: Any) -> bool:
    return any(
        equation.primitive.name in ("barrier_wait", "barrier_arrive_and_wait", "semaphore_wait")
        or any(map(_waits, core.jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )
