"""Semaphores, and the cores that signals and copies are sent to.

A program runs on one thread and its copies are complete once started. So whatever a wait is
waiting for has happened already or never will, and a wait that would block is an error.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax

from tegula._pallas import _private, _refs
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Program, Step, UnsupportedError, rule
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
    step.writer.wait(cell, amount)
    if not step.writer.known(takes):
        step.writer.signal(cell, takes.select(0, amount))


def on_core(
    step: Step, device: Any, core: Tile | None, refs: Sequence[Any], action: Callable[..., None]
) -> None:
    """Call `action` with what `refs` are to the core that `device` and `core` name."""
    program, writer = step.program, step.writer
    named = _core_in(step, device)
    core = named if core is None else core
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


def _core_in(step: Step, device: Any) -> Tile | None:
    """Return the core that a device id names, if any, having checked that it is on this device."""
    extents, core = _private.device_mesh(step.equation), None
    if isinstance(device, dict):
        coordinates = []
        for key, index in device.items():
            names = key if isinstance(key, tuple) else (key,)
            if all(extents.get(name) == 1 for name in names):
                coordinates.append(index)
            elif key in step.program.axis_names and step.program.core_count:
                core = index
            else:
                raise UnsupportedError(f"communication along the axis {key!r}")
    else:
        coordinates = jax.tree.leaves(device)
        if coordinates and any(extent > 1 for extent in extents.values()):
            raise UnsupportedError("communication between devices")
    for index in coordinates:
        message = "device {} does not exist: the kernel runs on one device"
        step.writer.check(index.equals(0), message, index)
    return core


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
