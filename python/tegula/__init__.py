"""Tegula, a tile compiler that makes unchanged models run faster.

Importing this package imports no framework and starts no thread. `import tegula.tensorflow` turns
the back end on for TensorFlow, `import tegula.jax` for JAX's Pallas kernels, and `import
tegula.torch` for those that PyTorch's Inductor generates. `tegula.ops` has kernels as plain
functions.
"""

import dataclasses
import importlib
import os
import sys
from types import ModuleType

from tegula import _native

__all__ = ["Device", "devices", "set_dump_dir", "stats"]

__version__: str = _native.version()

if "ipykernel" in sys.modules:
    _native.show_progress()


@dataclasses.dataclass(frozen=True)
class Device:
    """Something that can run kernels."""

    id: str
    name: str
    driver: str
    memory_bytes: int


def devices() -> list[Device]:
    """Return the devices that can run kernels. The first call opens and tests each."""
    return [Device(*fields) for fields in _native.devices()]


def stats() -> dict[str, int]:
    """Return a snapshot of the counters of the whole process."""
    return _native.stats()


def set_dump_dir(path: str | os.PathLike[str] | None) -> None:
    """Dump what is compiled from now on, as TEGULA_DUMP_DIR does. None stops that."""
    _native.set_dump_dir(*([] if path is None else [os.fsencode(path)]))


def __getattr__(name: str) -> ModuleType:
    """These modules are imported at their first use."""
    if name in ("discovery", "masks", "mesh", "ops", "ray", "telemetry"):
        return importlib.import_module(f"tegula.{name}")
    raise AttributeError(f"module 'tegula' has no attribute {name!r}")
