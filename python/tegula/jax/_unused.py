"""Tells a pallas_call's lowering which of its outputs nobody uses.

Kernels that are older than `scratch_shapes`, splash attention among them, keep their scratch in
such outputs. Only JAX's removal of dead code knows of them, so its rule leaves a note.
"""

from collections.abc import Sequence
from typing import Any

from jax.interpreters import partial_eval

from tegula._pallas import _private

_stock_rule = partial_eval.dce_rules[_private.pallas_call_p]


class _Outputs(tuple[Any, ...]):
    """The parameter `out_avals`, which every other rule can go on treating as a tuple."""

    unused: frozenset[int]

    # JAX lowers equations with equal parameters only once.
    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and self.unused == outputs(other)

    __hash__ = tuple.__hash__


def install() -> None:
    partial_eval.dce_rules[_private.pallas_call_p] = _note


def uninstall() -> None:
    partial_eval.dce_rules[_private.pallas_call_p] = _stock_rule


def outputs(out_avals: object) -> frozenset[int]:
    return out_avals.unused if isinstance(out_avals, _Outputs) else frozenset()


def _note(are_used: Sequence[bool], *arguments: Any) -> Any:
    *liveness, equation = arguments
    noted = _Outputs(equation.params["out_avals"])
    noted.unused = frozenset(number for number, is_used in enumerate(are_used) if not is_used)
    equation = equation.replace(params={**equation.params, "out_avals": noted})
    return _stock_rule(list(are_used), *liveness, equation)
