"""Every private name of JAX that Tegula uses. A new JAX can break this module and no other."""

from typing import Any

from jax._src import source_info_util


def source_line(equation: Any) -> tuple[str, int] | None:
    """Return the line of the user's program that made a jaxpr's equation."""
    frame = source_info_util.user_frame(equation.source_info.traceback)
    return (frame.file_name, frame.start_line) if frame else None
