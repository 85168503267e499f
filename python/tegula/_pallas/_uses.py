"""What a jaxpr does with its variables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jax.extend import core

from tegula import _native
from tegula._pallas import _private


def are_checked() -> bool:
    """Whether TEGULA_CHECK_KERNELS makes a use of memory that is not ready show."""
    return _native.settings()["check_kernels"]


def prints(jaxpr: Any) -> bool:
    return any(type(effect).__name__.endswith("DebugEffect") for effect in jaxpr.effects)


def may_spin(jaxpr: Any) -> bool:
    """Whether it may wait for another step: by a volatile load, or an atomic in a `while`."""
    equations = list(_all_equations(jaxpr))
    loops = (x for x in equations if x.primitive.name == "while")
    bodies = (body for loop in loops for body in core.jaxprs_in_params(loop.params))
    return any(x.params.get("is_volatile") for x in equations) or any(
        x.primitive.name.startswith("atomic_") for body in bodies for x in _all_equations(body)
    )


def addresses(jaxpr: Any) -> Iterator[tuple[Any, Sequence[Any]]]:
    """Yield each signal and copy that names a device or a core, with the device and any core."""
    for equation in _all_equations(jaxpr):
        match equation.primitive.name:
            case "semaphore_signal":
                address = equation.params["args_tree"].unflatten(equation.invars)[3:]
            case "dma_start":
                address = equation.params["tree"].unflatten(equation.invars)[4:]
            case _:
                continue
        if any(part is not None for part in address):
            yield equation, address


def writes_at_first_step(jaxpr: Any, axis: int) -> bool:
    """Whether it writes a ref under a condition like `program_id(axis) == 0`."""
    ids = [x for x in jaxpr.eqns if x.primitive.name == "program_id" and x.params["axis"] == axis]
    tests = [
        x.outvars[0]
        for x in jaxpr.eqns
        if x.primitive.name == "eq"
        and any(is_used([x], each.outvars[0]) for each in ids)
        and any(isinstance(atom, core.Literal) and atom.val == 0 for atom in x.invars)
    ]
    conditions = _derived(jaxpr.eqns, tests)
    branches = [
        x for x in jaxpr.eqns if x.primitive.name == "cond" and id(x.invars[0]) in conditions
    ]
    return any(_private.writes(branch, ref) for branch in branches for ref in jaxpr.invars)


def follows_only(jaxpr: Any, count: int) -> bool:
    """Whether its results depend on nothing but its first parameters, and so not on the device."""
    asks_place = any(x.primitive.name == "axis_index" for x in _all_equations(jaxpr))
    return not asks_place and not any(is_used(jaxpr.eqns, x) for x in jaxpr.invars[count:])


def tells_apart(jaxpr: Any, variable: Any) -> bool:
    """Whether a result depends on the variable, other than through a quotient of it."""
    quotients = ("div", "floor_divide", "shift_right_arithmetic", "shift_right_logical")
    equations = [x for x in jaxpr.eqns if x.params.get("name", x.primitive.name) not in quotients]
    return not _derived(equations, [variable]).isdisjoint(map(id, jaxpr.outvars))


def _derived(equations: Sequence[Any], variables: Iterable[Any]) -> set[int]:
    """Return the ids of these variables, and of all that the equations compute from them."""
    found = set(map(id, variables))
    for equation in equations:
        if not found.isdisjoint(map(id, equation.invars)):
            found.update(map(id, equation.outvars))
    return found


def _all_equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for body in core.jaxprs_in_params(equation.params):
            yield from _all_equations(body)


def is_used(equations: Sequence[Any], variable: Any) -> bool:
    return any(atom is variable for equation in equations for atom in equation.invars)


def is_read(equations: Sequence[Any], ref: Any) -> bool:
    return any(_private.reads(equation, ref) for equation in equations)


def is_written(equations: Sequence[Any], ref: Any) -> bool:
    if _private.is_semaphore(ref.aval.dtype):  # Signals and waits declare no effect.
        return is_used(equations, ref)
    return any(_private.writes(equation, ref) for equation in equations)


def is_result(jaxpr: Any, variable: Any) -> bool:
    return any(atom is variable for atom in jaxpr.outvars)


def is_used_after_write(jaxpr: Any, source: Any, target: Any) -> bool:
    """Whether one run can use the ref `source` after it has written the ref `target`."""
    for number, equation in enumerate(jaxpr.eqns):
        if not is_written([equation], target):
            continue
        if is_used(jaxpr.eqns[number + 1 :], source):
            return True
        if is_used([equation], source) and _is_used_after_write_in(equation, source, target):
            return True
    return False


def _is_used_after_write_in(equation: Any, source: Any, target: Any) -> bool:
    match equation.primitive.name:
        case "cond":
            bodies, operands = [x.jaxpr for x in equation.params["branches"]], equation.invars[1:]
        case "jit":
            bodies, operands = [equation.params["jaxpr"].jaxpr], equation.invars
        case "run_scoped":
            bodies, operands = [_private.close_over(equation.params["jaxpr"])], equation.invars
        case _:  # A loop, or something that does both at once.
            return True
    sources, targets = ([i for i, x in enumerate(operands) if x is y] for y in (source, target))
    return any(
        is_used_after_write(body, body.invars[i], body.invars[j])
        for body in bodies
        for i in sources
        for j in targets
    )
