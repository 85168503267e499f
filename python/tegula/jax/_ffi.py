"""The XLA custom call that runs a kernel. src/xla/ is its other side."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from tegula import _native

TARGET = "tegula_kernel"


def register() -> None:
    """Give XLA the handler, once. Raise ImportError if this XLA might refuse it."""
    ours, handler, type_id, type_info = _native.xla_handler()
    # XLA looks at the version only when its CPU back end starts, and then refuses to start.
    if (theirs := _api_version()) != ours:
        raise ImportError("its FFI has version {}.{}, not {}.{}".format(*theirs, *ours))
    jax.ffi.register_ffi_type(f"{TARGET}_state", {"type_id": type_id, "type_info": type_info})
    jax.ffi.register_ffi_target(TARGET, {"instantiate": handler, "execute": handler})


def _api_version() -> tuple[int, ...]:
    """jaxlib states it nowhere but in its header."""
    try:
        header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    except OSError as error:
        raise ImportError(f"its FFI header cannot be read: {error}") from None
    numbers = re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)
    if len(numbers) != 2:
        raise ImportError("its FFI header states no version")
    return tuple(map(int, numbers))


def call(
    ctx: Any,
    text: str,
    arguments: Sequence[Any],
    operands: Sequence[Any],
    result_avals: Sequence[Any],
    aliases: Mapping[int, int],
    has_side_effect: bool,
) -> Sequence[Any]:
    """Emit a call of the kernel in `text`. `aliases` maps positions of operands to results.

    The kernel is compiled here, and not when XLA asks for it, so that a RuntimeError comes while
    the caller can still fall back.
    """
    _native.compile(text)
    values = [*arguments, *operands]
    rule = jax.ffi.ffi_lowering(
        TARGET,
        operand_layouts=[range(value.type.rank)[::-1] for value in values],
        operand_output_aliases={len(arguments) + i: result for i, result in aliases.items()},
        has_side_effect=has_side_effect,
    )
    # With layouts given, JAX only counts the operands' avals.
    ctx = ctx.replace(avals_in=[None] * len(values), avals_out=result_avals)
    results: Any = rule(ctx, *values, kernel=text)
    return list(results)


def is_strict() -> bool:
    """Whether falling back to JAX is an error."""
    return _native.settings()["strict"]


def fall_back(message: str) -> None:
    """Count work that is left to JAX, and warn if it is the first."""
    _native.fall_back(message)
