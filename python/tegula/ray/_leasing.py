"""Importing this module in a task or an actor gives it the devices that Ray counted for it.

Unpickling may import the user's modules, and they may start a driver. So a task and an actor each
have `Leasing` first in their pickle. They ask again when they start, in case it is not new here.
"""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any, Self

from ray.actor import ActorClass

from tegula.ray import _worker


class Leasing:
    _tegula_family: str

    def __new__(cls, *_arguments: Any, **_options: Any) -> Self:
        if not issubclass(cls, ActorClass):  # Ray derives the class that has `remote` too.
            _worker.require_devices(cls._tegula_family)
        return super().__new__(cls)


def wrap_class(target: type, family: str) -> Any:
    names = {name: getattr(target, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(target.__name__, (Leasing, target), names | {"_tegula_family": family})


@contextlib.contextmanager
def _holding(family: str) -> Iterator[None]:
    _worker.require_devices(family)
    try:
        yield
    finally:
        _worker.give_back()


def wrap_function(target: Any, family: str) -> Any:
    def call(*arguments: Any, **options: Any) -> Any:
        with _holding(family):
            return target(*arguments, **options)

    def generate(*arguments: Any, **options: Any) -> Any:
        with _holding(family):
            yield from target(*arguments, **options)

    wrapper = generate if inspect.isgeneratorfunction(target) else call
    vars(wrapper)["_leasing"] = Leasing
    return functools.update_wrapper(wrapper, target)


_worker.take_devices()
