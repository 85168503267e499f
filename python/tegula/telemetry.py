"""A log of what Tegula does, as JSON Lines in a local file. Nothing is sent anywhere."""

import os

from tegula import _native

__all__ = ["configure", "disable", "health", "is_enabled"]


def configure(
    enabled: bool = True,
    log_path: str | os.PathLike[str] | None = None,
    buffer_size: int | None = None,
    flush_interval_ms: int | None = None,
    include_stack_trace: bool | None = None,
) -> None:
    """Start anew, appending to `log_path`. What is None is as the TEGULA_TELEMETRY_ variables say.

    At most `buffer_size` events wait to be written, and later ones are dropped.
    """
    path = None if log_path is None else os.fsencode(log_path)
    given = path, buffer_size, flush_interval_ms, include_stack_trace
    pairs = zip(given, _native.telemetry_defaults(), strict=True)
    _native.configure_telemetry(enabled, *(default if x is None else x for x, default in pairs))


def disable() -> None:
    """Write the events that are waiting, and close the file."""
    _native.configure_telemetry(False)


def is_enabled() -> bool:
    return _native.telemetry_health()[0]


def health() -> dict[str, int]:
    """How many events were "logged" and "dropped" since telemetry last started."""
    _, logged, dropped = _native.telemetry_health()
    return {"logged": logged, "dropped": dropped}
