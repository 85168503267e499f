"""Importing this module makes Tegula compile the kernels of Inductor's Pallas back end.

It does not choose that back end, and imports JAX only once a kernel of it runs.
"""

import functools
from types import ModuleType

from tegula import _native
from tegula.torch import _versions

__all__ = ["disable", "enable"]


def enable() -> None:
    """Run Inductor's Pallas kernels with Tegula from now on. Where that cannot be, warn once."""
    if hook := _attach():
        hook.install()


def disable() -> None:
    """Leave those kernels to Inductor and JAX from now on, also the ones that have run."""
    if hook := _attach():
        hook.uninstall()


@functools.cache
def _attach() -> ModuleType | None:
    """Return the module that takes the kernels' calls, unless Tegula must stay off."""
    if _native.settings()["disable"]:
        return None
    return _versions.import_for_torch("tegula.torch._hook")


enable()
