"""What accelerators are here, which this process may use, and why not the others.

It needs no network, no root and no framework, and opens no device.
"""

from tegula.discovery._hardware import FAMILIES, Accelerator, Host, accelerators, host, why_none
from tegula.discovery._manager import Manager, manager
from tegula.discovery._probes import (
    REASONS,
    get_jax_version,
    has_cpu_pallas,
    has_cuda_pallas,
    has_jax_cuda_backend,
    has_jax_package,
    has_jax_tpu_backend,
    has_pallas,
    has_pallas_package,
    has_torch_tpu,
    has_tpu_pallas,
)

__all__ = [
    "FAMILIES",
    "Accelerator",
    "Host",
    "Manager",
    "accelerators",
    "get_jax_version",
    "has_cpu_pallas",
    "has_cuda_pallas",
    "has_jax_cuda_backend",
    "has_jax_package",
    "has_jax_tpu_backend",
    "has_pallas",
    "has_pallas_package",
    "has_torch_tpu",
    "has_tpu_pallas",
    "host",
    "manager",
    "why_not",
]


def why_not(name: str) -> str | None:
    """Why a probe such as "has_cuda_pallas" says no, or this process has none of a family.

    Return None if the answer is yes.
    """
    if name in FAMILIES:
        return why_none(name)
    if reason := REASONS.get(name.removeprefix("has_")):
        return reason()
    known = ", ".join([*(f"has_{probe}" for probe in REASONS), *FAMILIES])
    raise ValueError(f"{name!r} is no probe or family; there are {known}")
