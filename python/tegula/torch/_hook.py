"""Takes the calls that Inductor's compiled graphs make of their Pallas kernels."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch

from tegula import _native
from tegula.torch import _private, _versions


def install() -> None:
    _private.set_run(_run)


def uninstall() -> None:
    _private.set_run(_private.stock_run)


def _run(kernel: Any, *arguments: Any, **options: Any) -> None:
    if not hasattr(kernel, "tegula_run"):
        kernel.tegula_run = _take(kernel, arguments)
    if kernel.tegula_run:
        kernel.tegula_run(arguments)
    else:
        _private.stock_run(kernel, *arguments, **options)


def _take(kernel: Any, arguments: Sequence[Any]) -> Callable[[Sequence[Any]], None] | None:
    """Return None for a kernel that stays with Inductor. Each is generated for one device."""
    is_on_host = all(x.is_cpu for x in arguments if isinstance(x, torch.Tensor))
    if not is_on_host or not (calls := _import_calls()):
        return None
    try:
        source = _private.read_source(kernel)
    except NotImplementedError as error:
        if _native.settings()["strict"]:
            raise
        _native.fall_back(str(error))
        return None
    run: Callable[[Sequence[Any]], None] = calls.Dispatcher(source).run
    return run


@functools.cache
def _import_calls() -> ModuleType | None:
    return _versions.import_for_jax("tegula.torch._calls")
