"""Meshes for JAX, and its transport."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from tegula.mesh._mesh import Mesh


def _places(devices: Sequence[Any]) -> list[tuple[int, ...]] | None:
    """Those of TPUs, counted from the corner of their slice."""
    if not all(device.platform == "tpu" for device in devices):
        return None
    return [(*device.coords, device.core_on_chip) for device in devices]


def convert(mesh: Mesh, devices: Sequence[Any] | None) -> Any:
    if devices is None:
        devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
    by_place = dict(zip(_places(devices) or (), devices, strict=False))
    is_placed = by_place.keys() == set(mesh.cores)
    ordered = [by_place[core] for core in mesh.cores] if is_placed else mesh.arrange(devices)
    return jax.sharding.Mesh(np.array(ordered, object).reshape(mesh.shape), mesh.dim_names)


class Transport:
    def __init__(self) -> None:
        self.client: int = jax.process_index()

    def local_devices(self) -> tuple[int, list[tuple[int, ...]] | None]:
        return jax.local_device_count(), _places(jax.local_devices())

    def gather(self, numbers: Sequence[int]) -> Any:
        """Return a row for each client."""
        return multihost_utils.process_allgather(np.array([numbers], np.int32), tiled=True)
