"""The cached probes of `torch.utils._pallas`. Each is a function that gives the reason for a no.

A framework is imported only when the packages and the hardware leave the answer open.
"""

import functools
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from tegula.discovery._hardware import accelerators, why_none

Reason: TypeAlias = Callable[[], str | None]

# By the probe's name, less "has_".
REASONS: dict[str, Reason] = {}

_LEAST_CAPABILITY = (9, 0)  # That of Mosaic GPU.


def _probe(find_reason: Reason) -> "functools._lru_cache_wrapper[bool]":
    """The probe and `why_not` share one cached reason, which `cache_clear` drops."""
    name = find_reason.__name__.removeprefix("has_")
    found: list[str | None] = []

    @functools.cache
    @functools.wraps(find_reason)
    def probe() -> bool:
        found[:] = [find_reason()]
        return found[0] is None

    REASONS[name] = lambda: None if probe() else found[0]
    return probe


def _first_reason(*probes: str) -> str | None:
    return next(filter(None, (REASONS[name]() for name in probes)), None)


def _folders_of(package: str) -> list[str] | None:
    """None unless it is installed. A folder without code in it does not count."""
    if module := sys.modules.get(package):
        return list(getattr(module, "__path__", ()))
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return None
    return list(spec.submodule_search_locations or ()) if spec and spec.origin else None


def _lacks(package: str) -> str | None:
    return f"{package} is not installed" if _folders_of(package) is None else None


def _read_version() -> str:
    if version := getattr(sys.modules.get("jax"), "__version__", None):
        return str(version)
    for folder in _folders_of("jax") or ():
        try:
            with open(os.path.join(folder, "version.py"), encoding="utf-8") as file:
                source = file.read()
        except OSError:
            continue
        for name in ("_release_version", "_version"):
            if match := re.search(rf"^{name}\b.*?= *[\"']([^\"']+)", source, re.MULTILINE):
                return match[1]
    try:
        return str(importlib.import_module("jax").__version__)
    except Exception:
        return ""


@functools.cache
def get_jax_version(fallback: tuple[int, int, int] = (0, 0, 0)) -> tuple[int, int, int]:
    """The major, minor and patch numbers, whatever follows them."""
    match = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", _read_version())
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else fallback


@_probe
def has_jax_package() -> str | None:
    """Whether JAX and jaxlib are installed."""
    return _lacks("jax") or (None if sys.modules.get("jax") else _lacks("jaxlib"))


@_probe
def has_pallas_package() -> str | None:
    """Whether that JAX has Pallas."""
    if reason := _first_reason("jax_package"):
        return reason
    places = ("experimental/pallas", "experimental/pallas.py", "pallas", "pallas.py")
    paths = (os.path.join(folder, x) for folder in _folders_of("jax") or () for x in places)
    is_there = sys.modules.get("jax.experimental.pallas") or any(map(os.path.exists, paths))
    return None if is_there else "this JAX has no Pallas"


def _ask_jax(platform: str, least_capability: tuple[int, int] = (0, 0)) -> str | None:
    chosen = os.environ.get("JAX_PLATFORMS")
    if chosen and not re.search("cuda|gpu" if platform == "cuda" else platform, chosen):
        return f"JAX_PLATFORMS={chosen} leaves out {platform}"
    try:
        devices = importlib.import_module("jax").devices(platform)
    except Exception as error:
        return f"JAX cannot start its {platform} back end: {error}"
    if not devices:
        return f"JAX lists no {platform} device"
    capability = re.findall(r"\d+", str(getattr(devices[0], "compute_capability", "")))
    if capability and tuple(map(int, capability)) < least_capability:
        return _too_old(devices[0].device_kind, ".".join(capability))
    return None


def _too_old(name: str, capability: str) -> str:
    return f"{name} has compute capability {capability}, and Pallas needs 9.0"


def _why_no_new_gpu() -> str | None:
    visible = [each for each in accelerators("nvidia") if each.visible]
    known = [x for each in visible if (x := each.compute_capability)]
    if visible and len(known) == len(visible) and max(known) < _LEAST_CAPABILITY:
        return _too_old(visible[0].name, "{}.{}".format(*known[0]))
    return None if visible else why_none("nvidia")


@_probe
def has_jax_cuda_backend() -> str | None:
    """Whether JAX has an NVIDIA GPU of compute capability 9.0 or more."""
    return _first_reason("jax_package") or _why_no_new_gpu() or _ask_jax("cuda", _LEAST_CAPABILITY)


@_probe
def has_jax_tpu_backend() -> str | None:
    """Whether JAX has a TPU."""
    return _first_reason("jax_package") or why_none("tpu") or _ask_jax("tpu")


@_probe
def has_torch_tpu() -> str | None:
    """Whether PyTorch has loaded its back end for TPUs."""
    if not sys.modules.get("torch") and (reason := _lacks("torch") or _lacks("torch_tpu")):
        return reason
    return _ask_torch(lambda torch: getattr(torch, "tpu", None) is not None, "a TPU back end")


def _ask_torch(question: Callable[[Any], object], what: str) -> str | None:
    try:
        return (
            None if question(importlib.import_module("torch")) else f"PyTorch does not have {what}"
        )
    except Exception as error:
        return f"PyTorch cannot tell whether it has {what}: {error}"


@_probe
def has_cpu_pallas() -> str | None:
    """Whether Pallas can run on the CPU."""
    return _first_reason("pallas_package")


@_probe
def has_cuda_pallas() -> str | None:
    """Whether Pallas can run on a GPU that both JAX and PyTorch have."""
    return (
        _first_reason("pallas_package")
        or _why_no_new_gpu()
        or _lacks("torch")
        or _first_reason("jax_cuda_backend")
        or _ask_torch(lambda torch: torch.cuda.is_available(), "a CUDA device")
    )


@_probe
def has_tpu_pallas() -> str | None:
    """Whether Pallas can run on a TPU that both JAX and PyTorch have."""
    return _first_reason("pallas_package", "jax_tpu_backend", "torch_tpu")


@_probe
def has_pallas() -> str | None:
    """Whether Pallas can run anywhere. Where it can at all, it can on the CPU."""
    return _first_reason("cpu_pallas")
