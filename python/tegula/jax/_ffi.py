"""The XLA custom call that runs a kernel. src/xla/ is its other side."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax

from tegula import _native, _xla


def call(
    ctx: Any,
    text: str,
    arguments: Sequence[Any],
    operands: Sequence[Any],
    result_avals: Sequence[Any],
    aliases: Mapping[int, int],
    has_side_effect: bool,
    peers: int = 0,
) -> Sequence[Any]:
    """Emit a call of the kernel in `text`. `aliases` maps positions of operands to results.

    The kernel is compiled here, and not when XLA asks for it, so that a RuntimeError comes while
    the caller can still fall back. With `peers`, the first argument is the rank among them.
    """
    _native.compile(text, peers)
    values = [*arguments, *operands]
    # Outside a shard_map, XLA refuses to spread a side effect over devices.
    is_partitioned = getattr(ctx.module_context.axis_context, "num_devices", 1) > 1
    rule = jax.ffi.ffi_lowering(
        _xla.TARGET,
        operand_layouts=[range(value.type.rank)[::-1] for value in values],
        operand_output_aliases={len(arguments) + i: result for i, result in aliases.items()},
        has_side_effect=has_side_effect and not is_partitioned,
    )
    # With layouts given, JAX only counts the operands' avals.
    ctx = ctx.replace(avals_in=[None] * len(values), avals_out=result_avals)
    results: Any = rule(ctx, *values, kernel=text, **({"peers": str(peers)} if peers else {}))
    return list(results)


def is_strict() -> bool:
    """Whether falling back to JAX is an error."""
    return _native.settings()["strict"]


def fall_back(message: str) -> None:
    """Count work that is left to JAX, and warn if it is the first."""
    _native.fall_back(message)
