"""Importing this module in a task or an actor gives it the devices that Ray counted for it.

Unpickling may import the user's modules, and they may start a driver. So a task and an actor each
have `Leasing` first in their pickle. They ask again when they start, in case it is not new here.
"""

import functools
import inspect
from typing import Any, Self

from tegula.ray import _worker


class Leasing:
    def __new__(cls, *_arguments: Any, **_options: Any) -> Self:
        _worker.take_devices()
        return super().__new__(cls)


def wrap_class(target: type) -> Any:
    names = {name: getattr(target, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(target.__name__, (Leasing, target), names)


def wrap_function(target: Any) -> Any:
    def call(*arguments: Any, **options: Any) -> Any:
        _worker.take_devices()
        return target(*arguments, **options)

    def generate(*arguments: Any, **options: Any) -> Any:
        yield from call(*arguments, **options)

    wrapper = generate if inspect.isgeneratorfunction(target) else call
    vars(wrapper)["_leasing"] = Leasing
    return functools.update_wrapper(wrapper, target)


_worker.take_devices()
