"""Imports the modules that rely on private parts of PyTorch or JAX, if those are known."""

import importlib
import importlib.util
from types import ModuleType

import torch

from tegula import _native

# How Inductor calls a kernel is private, and another version may mean something else by it.
_KNOWN_TORCHES = ("2.13",)
_CURE = "`pip install 'tegula[torch]'` brings"


def import_for_torch(name: str) -> ModuleType | None:
    if not importlib.util.find_spec("jax"):
        _give_up(f"Inductor's Pallas back end needs JAX ({_CURE} it)")
        return None
    try:
        if ".".join(torch.__version__.split(".")[:2]) not in _KNOWN_TORCHES:
            raise ImportError(f"{_CURE} one that it does")
        return importlib.import_module(name)
    except (ImportError, AttributeError) as error:
        _give_up(f"Tegula does not know PyTorch {torch.__version__} ({error})")
        return None


def import_for_jax(name: str) -> ModuleType | None:
    import jax

    try:
        importlib.import_module("tegula._pallas").check_version()
        return importlib.import_module(name)
    except (ImportError, AttributeError) as error:
        _give_up(f"Tegula does not know JAX {jax.__version__} ({error})")
        return None


def _give_up(reason: str) -> None:
    if _native.settings()["strict"]:
        raise ImportError(reason)
    _native.fall_back(f"PyTorch runs without Tegula: {reason}")
