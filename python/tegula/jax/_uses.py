"""What a jaxpr does with its variables."""

from collections.abc import Sequence
from typing import Any

from tegula.jax import _private


def prints(jaxpr: Any) -> bool:
    return any(type(effect).__name__.endswith("DebugEffect") for effect in jaxpr.effects)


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
