"""Semaphores, and the devices and cores that signals and copies are sent to.

A program runs on one thread and its copies are complete once started. So unless it has peers,
whatever a wait is waiting for has happened already or never will, and one that would block is an
error.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax

from tegula._pallas import _private, _refs
from tegula._pallas._ir import Memory, Tile
from tegula._pallas._jaxpr import Program, Step, UnsupportedError, rule
from tegula._pallas._peers import Peers
from tegula._pallas._refs import Ref


@rule("get_barrier_semaphore")
def _barrier(step: Step, *, tag: Any = None) -> Ref:
    if step.shape:
        raise UnsupportedError("a GPU's barrier semaphores, which its blocks share")
    return barrier(step.program, tag)


def barrier(program: Program, tag: Any = None) -> Ref:
    name = "the barrier semaphore" if tag is None else f"the barrier semaphore {tag!r}"
    return _refs.lasting(program, name, "i32", ())


@rule("semaphore_read")
def _read(step: Step, *operands: Any, args_tree: Any) -> Tile:
    if step.program.peers:  # It may be polling.
        step.writer.pause(barrier(step.program).memory(), -1)
    return _refs.read(*args_tree.unflatten(operands))


@rule("semaphore_signal")
def _signal(step: Step, *operands: Any, args_tree: Any, **_addressing: Any) -> None:
    semaphore, transforms, amount, device, core = args_tree.unflatten(operands)

    def signal(theirs: Ref) -> None:
        step.writer.signal(_refs.resolve(theirs, transforms), amount)

    on_core(step, device, core, [semaphore], signal)


@rule("semaphore_wait")
def _wait(step: Step, *operands: Any, args_tree: Any, **_scope: Any) -> None:
    semaphore, transforms, amount, takes = args_tree.unflatten(operands)
    cell = _refs.resolve(semaphore, transforms)
    take(step.program, cell, amount)
    if not step.writer.known(takes):
        step.writer.signal(cell, takes.select(0, amount))


def take(program: Program, cell: Memory, amount: Tile) -> None:
    if program.peers:
        program.writer.pause(cell, amount)
    program.writer.wait(cell, amount)


def let_peers_start(program: Program) -> None:
    """Kernels for JAX's interpreter, whose devices run in step, clear an output and then copy into
    a peer's with no barrier between."""
    if program.peers:
        program.writer.pause(barrier(program).memory(), 0)


def on_core(
    step: Step, device: Any, core: Tile | None, refs: Sequence[Any], action: Callable[..., None]
) -> None:
    """Call `action` with what `refs` are to the core that `device` and `core` name."""
    program, writer = step.program, step.writer
    rank, named = _read_address(step, device)
    core = named if core is None else core
    if program.peers and rank is not None:
        action = partial(_on_peer, program.peers, rank, action)
    if core is None:
        return action(*refs)
    count = program.core_count
    if not count:
        # Outside a mesh, the device is a chip of one core.
        writer.check(core.equals(0), "core {} does not exist: the kernel runs on one core", core)
        return action(*refs)
    writer.check((core >= 0) & (core < count), f"core {{}} is not in the mesh of {count}", core)
    for number in range(count):
        theirs = [_counterpart(program, ref, number) for ref in refs]
        writer.branch(core.equals(number), partial(action, *theirs))
    return None


def _on_peer(peers: Peers, rank: Tile, action: Callable[..., None], *refs: Any) -> None:
    action(*(peers.mirror(ref, rank) for ref in refs))


def _read_address(step: Step, device: Any) -> tuple[Tile | None, Tile | None]:
    """Return the rank of the peer that a device id names and the core, or None for one's own."""
    program, extents, core = step.program, _private.device_mesh(step.equation), None
    coordinates, indices = {}, jax.tree.leaves(device)
    if isinstance(device, dict):
        for key, index in device.items():
            if all(name in extents for name in (key if isinstance(key, tuple) else (key,))):
                coordinates[key] = index
            elif key in program.axis_names and program.core_count:
                core = index
            else:
                raise UnsupportedError(f"communication along the axis {key!r}")
    elif not program.peers:
        coordinates = dict(enumerate(indices))
    elif len(indices) == len(extents):
        coordinates = dict(zip(extents, indices, strict=True))
    elif step.equation.params["device_id_type"].name == "LOGICAL" and indices:
        coordinates = {tuple(extents): indices[0]}
    elif indices:
        raise UnsupportedError(f"a device id of {len(indices)} numbers, for the mesh {extents}")
    if program.peers and coordinates:
        return program.peers.find_rank(coordinates), core
    for index in coordinates.values():
        message = "device {} does not exist: the kernel runs on one device"
        step.writer.check(index.equals(0), message, index)
    return None, core


def _counterpart(program: Program, ref: Any, core: int) -> Any:
    if hasattr(ref, "transforms"):
        return type(ref)(_counterpart(program, ref.ref, core), ref.transforms)
    if program.core_count == 1:
        return ref
    if ref not in program.counterparts:
        raise UnsupportedError(
            f"another core's use of {ref.name}, which the cores do not make together"
        )
    return program.counterparts[ref][core]
