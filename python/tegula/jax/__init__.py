"""Importing this module makes JAX compile its Pallas kernels with Tegula on the CPU."""

import functools
import importlib
import threading
from types import ModuleType

import jax

from tegula import _native, _pallas, _xla
from tegula.jax import _ffi

__all__ = ["disable", "enable"]

_is_enabled = False
_switch_lock = threading.Lock()


def enable() -> None:
    """Compile Pallas kernels with Tegula from now on. Where that cannot be, warn once."""
    _switch(True)


def disable() -> None:
    """Leave Pallas kernels to JAX from now on. Programs compiled ahead of time keep Tegula's."""
    _switch(False)


@functools.cache
def _attach() -> ModuleType | None:
    """Return the module that lowers kernels, unless Tegula must stay off."""
    if _native.settings()["disable"]:
        return None
    try:
        _xla.register()
        _pallas.check_version()
        # The call holds versioned IR, and tests run a stored program of every version.
        importlib.import_module("tegula._pallas._private").allow_in_exports(_xla.TARGET)
        return importlib.import_module("tegula.jax._lowering")
    except (ImportError, AttributeError) as error:
        message = f"Tegula does not know JAX {jax.__version__} ({error})"
        if _ffi.is_strict():
            raise ImportError(message) from error
        _ffi.fall_back(f"JAX runs without Tegula: {message}")
        return None


def _switch(is_enabled: bool) -> None:
    global _is_enabled
    with _switch_lock:
        if is_enabled == _is_enabled or not (lowering := _attach()):
            return
        (lowering.install if is_enabled else lowering.uninstall)()
        _is_enabled = is_enabled
        # Functions that have run are lowered again at their next call.
        jax.clear_caches()


enable()
