"""The TPU that a CPU passes for, when a kernel asks about its hardware while it is traced."""

import dataclasses
from typing import Any

import jax
from jax.experimental.pallas import tpu

from tegula.jax import _private


def install() -> None:
    _private.tpu_descriptions.setdefault("cpu", _describe)
    if "num_cores" not in vars(jax.Device):
        jax.Device.num_cores = _CORE_COUNT


def uninstall() -> None:
    if _private.tpu_descriptions.get("cpu") is _describe:
        del _private.tpu_descriptions["cpu"]
    if vars(jax.Device).get("num_cores") is _CORE_COUNT:
        del jax.Device.num_cores


def _describe() -> Any:
    """A v5e has one core and no SparseCore, so a kernel asks the least of it.

    A kernel that fits its blocks to VMEM gets ones that fit a CPU's last cache.
    """
    chip = tpu.get_tpu_info_for_chip(tpu.ChipVersion.TPU_V5E, 1)
    return dataclasses.replace(chip, vmem_capacity_bytes=16 << 20)


def _count_cores(device: Any) -> int:
    """create_tensorcore_mesh asks the device. Others than a CPU answer through `__getattr__`."""
    if device.platform != "cpu":
        raise AttributeError("num_cores")
    return 1


_CORE_COUNT = property(_count_cores)
