"""TEGULA_CHECK_KERNELS: a TPU's copy lands only at its wait.

Until then its destination holds poison, and the data lies in a twin of that ref. A second twin says
for each element which semaphore it waits for. A wait lands all that its semaphore holds back in the
refs that it names.
"""

import math
from collections.abc import Callable
from typing import Any

from tegula._pallas import _refs
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Program
from tegula._pallas._refs import Ref


def _root(ref: Any) -> Any:
    return _root(ref.ref) if hasattr(ref, "transforms") else ref


def _rebase(ref: Any, root: Ref) -> Any:
    return type(ref)(_rebase(ref.ref, root), ref.transforms) if hasattr(ref, "transforms") else root


def _is_bitcast(ref: Any) -> bool:
    names = [type(change).__name__ for change in getattr(ref, "transforms", ())]
    return "BitcastTransform" in names or (hasattr(ref, "transforms") and _is_bitcast(ref.ref))


def can_hold_back(program: Program, ref: Any) -> bool:
    root = _root(ref)
    is_static = isinstance(root, Ref) and all(isinstance(x, int) and x for x in root.shape)
    return program.holds_copies_back and is_static and not _is_bitcast(ref)


def _find_twins(program: Program, root: Ref) -> tuple[Ref, Ref]:
    if root not in program.twins:
        name, shape = f"twin {len(program.twins)}", root.static_shape
        data = _refs.lasting(program, f"{name} of {root.name}", root.dtype, shape)
        program.twins[root] = data, _refs.lasting(program, f"{name}, its semaphores", "i32", shape)
    twins: tuple[Ref, Ref] = program.twins[root]
    return twins


def _number_semaphore(program: Program, semaphore: Any) -> Tile:
    """Above 0, and another for each."""
    root = _root(semaphore)
    shape, writer = root.static_shape, program.writer
    first = 1 + (program.twins.setdefault(root, len(program.twins)) << 16)
    numbers = (writer.iota("i32", [math.prod(shape)], 0) + first).reshape(shape)
    return _refs.read(_rebase(semaphore, _refs.holding(numbers)))


def hold_back(
    program: Program,
    destination: Any,
    semaphore: Any,
    view: Callable[[Any], Ref],
    copy: Callable[[Any], None],
) -> None:
    """`copy` reads the source first, which may be the destination."""
    root = _root(destination)
    data, owners = _find_twins(program, root)
    copy(_rebase(destination, data))
    _refs.fill(view(destination), _refs.poison(root.dtype))
    _refs.fill(view(_rebase(destination, owners)), _number_semaphore(program, semaphore))


def land(program: Program, source: Any, destination: Any, semaphore: Any) -> None:
    for ref in (destination, source):
        root = _root(ref)
        is_known = isinstance(root, Ref) and root in program.twins
        if is_known or (ref is destination and can_hold_back(program, root)):
            data, owners = _find_twins(program, root)
            is_due = _refs.read(owners).equals(_number_semaphore(program, semaphore))
            _refs.write(root, (), _refs.read(data), is_due)
            _refs.write(owners, (), program.writer.constant(0, "i32"), is_due)
