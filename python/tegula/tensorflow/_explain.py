"""Explains one call."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tegula import _native
from tegula._explain import Explanation, explaining


@contextlib.contextmanager
def noting_jit() -> Iterator[None]:
    """A function with `jit_compile=True` that Python calls never comes before the optimizer."""
    kind: Any = type(tf.function(lambda: None))
    call = kind.__call__

    @functools.wraps(call)
    def wrapper(self: Any, *arguments: Any, **options: Any) -> Any:
        if self._jit_compile and tf.executing_eagerly():
            why = "it has jit_compile=True, so XLA compiles it"
            _native.note_left("tf.function", self._name.encode(errors="replace"), why)
        return call(self, *arguments, **options)

    kind.__call__ = wrapper
    try:
        yield
    finally:
        kind.__call__ = call


def explain(function: Callable[..., Any], *arguments: Any, **options: Any) -> Explanation:
    """Call a function once, and return what Tegula did. A layer or model is called as a graph.

    Print the result, end a notebook's cell with it, or call its `save_html(path)`.
    """
    from tensorflow.python.eager import context

    name = getattr(function, "__name__", None) or getattr(function, "name", type(function).__name__)
    if isinstance(function, tf.Module) or hasattr(function, "trainable_weights"):
        function = tf.function(function, autograph=False)
    # Functions that have run are then optimized again.
    context.context().clear_kernel_cache()
    with explaining(str(name)) as explanation, noting_jit():
        function(*arguments, **options)
    return explanation
