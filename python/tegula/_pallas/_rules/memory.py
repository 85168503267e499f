"""Reads and writes of refs, atomics, and refs that a kernel makes for itself."""

from typing import Any

from tegula._pallas import _private, _refs
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Step, UnsupportedError, rule
from tegula._pallas._refs import Ref


@rule("get")
def _get(step: Step, ref: Ref, *indices: Tile, tree: Any) -> Tile:
    return _refs.read(ref, tree.unflatten(indices))


@rule("swap")
def _swap(step: Step, ref: Ref, value: Tile, *indices: Tile, tree: Any) -> Tile:
    return _exchange(step, _refs.view(ref, tree.unflatten(indices)), value, None)


@rule("addupdate")
def _add_update(step: Step, ref: Ref, value: Tile, *indices: Tile, tree: Any) -> None:
    target = _refs.view(ref, tree.unflatten(indices))
    add = "or" if value.dtype == "bool" else "add"
    if any(not isinstance(index, Tile) or index.shape for index in indices):
        # An array may hold one index several times.
        target.atomic(add, _refs.select(target), value)
    else:
        _refs.write(target, (), step.writer.math(add, _refs.read(target), value))


@rule("masked_load")
def _masked_load(step: Step, *operands: Any, args_tree: Any, **_cache_hints: Any) -> Tile:
    return _refs.read(*args_tree.unflatten(operands))


@rule("masked_swap")
def _masked_swap(step: Step, *operands: Any, args_tree: Any, **_cache_hints: Any) -> Tile:
    ref, transforms, value, mask = args_tree.unflatten(operands)
    return _exchange(step, _refs.view(ref, transforms), value, mask)


def _exchange(step: Step, target: Ref, value: Tile, mask: Tile | None) -> Tile:
    """Every store is a swap to JAX. Elements that are masked off give the new value back."""
    is_store = _private.is_dropped(step.equation.outvars[0])
    old = value if is_store else _refs.read(target, (), mask, value)
    _refs.write(target, (), value, mask)
    return old


@rule("atomic_rmw")
def _atomic(step: Step, *operands: Any, args_tree: Any, atomic_type: Any) -> Tile:
    ref, transforms, value, mask = args_tree.unflatten(operands)
    target = _refs.view(ref, transforms)
    function = "select" if atomic_type.value == "xchg" else atomic_type.value
    return target.atomic(function, _refs.select(target, mask), value)


@rule("atomic_cas")
def _compare_swap(step: Step, ref: Ref, expected: Tile, desired: Tile) -> Tile:
    return step.writer.compare_swap(ref.memory(), expected.cast(ref.dtype), desired.cast(ref.dtype))


@rule("with_memory_space_constraint")
def _hint(step: Step, value: Any, **_: Any) -> Any:
    return value


@rule("debug_barrier", "free_ref")
def _nothing(step: Step, *_: Any) -> None:
    """A program is one thread, whose scratch lasts as long as it does."""


@rule("new_ref")
def _new_ref(step: Step, value: Tile, **_placement: Any) -> Ref:
    return _refs.holding(value, "a new ref")


@rule("empty_ref")
def _empty_ref(step: Step, **_: Any) -> Any:
    return _refs.allocate(step.program, step.equation.outvars[0].aval, "a new ref")


@rule("freeze")
def _freeze(step: Step, ref: Ref) -> Tile:
    return _refs.read(ref)


@rule("run_scoped")
def _run_scoped(step: Step, *captured: Any, jaxpr: Any, **_: Any) -> list[Any]:
    body = _private.close_over(jaxpr)
    pairs = list(zip(body.invars, _refs.names(body), strict=True))[len(captured) :]
    refs = [_refs.allocate(step.program, variable.aval, name) for variable, name in pairs]
    return step.program.run(body, [*captured, *refs])


@rule("run_state")
def _run_state(step: Step, *states: Any, jaxpr: Any, **_: Any) -> list[Any]:
    """A value becomes a ref for the body, and then a value again. A ref is passed through."""
    if jaxpr.outvars:
        raise UnsupportedError("a run_state whose body returns a value")
    pairs = zip(states, _refs.names(jaxpr), strict=True)
    refs = [_refs.holding(x, name) if isinstance(x, Tile) else x for x, name in pairs]
    step.program.run(jaxpr, refs)
    return [x if x is state else _refs.read(x) for x, state in zip(refs, states, strict=True)]
