"""The chip that a CPU passes for, when a kernel asks about its hardware while it is traced."""

import dataclasses
import os
from typing import Any

import jax
from jax.experimental.pallas import tpu

from tegula._pallas import _private


def install() -> None:
    _private.tpu_descriptions.setdefault("cpu", _describe)
    for name, count in _CORE_COUNTS.items():
        if name not in vars(jax.Device):
            setattr(jax.Device, name, count)


def uninstall() -> None:
    if _private.tpu_descriptions.get("cpu") is _describe:
        del _private.tpu_descriptions["cpu"]
    for name, count in _CORE_COUNTS.items():
        if vars(jax.Device).get(name) is count:
            delattr(jax.Device, name)


def _describe() -> Any:
    """A v5e has one core and no SparseCore, so a kernel asks the least of it.

    A kernel that fits its blocks to VMEM gets ones that fit a CPU's last cache.
    """
    chip = tpu.get_tpu_info_for_chip(tpu.ChipVersion.TPU_V5E, 1)
    return dataclasses.replace(chip, vmem_capacity_bytes=16 << 20)


def _on_a_cpu(count: int) -> property:
    def answer(device: Any) -> int:
        if device.platform != "cpu":
            raise AttributeError  # Other devices answer through `__getattr__`.
        return count

    return property(answer)


_CORE_COUNTS = {
    # A TPU's TensorCores, which create_tensorcore_mesh asks for.
    "num_cores": _on_a_cpu(1),
    # A GPU's multiprocessors, for each of which a persistent kernel starts a block.
    "core_count": _on_a_cpu(len(os.sched_getaffinity(0))),
}
