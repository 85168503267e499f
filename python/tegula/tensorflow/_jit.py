"""XLA cannot compile for Tegula's devices, so in device mode `jit_compile=True` does nothing.

That serves Keras too, which turns XLA on wherever there is a device.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tegula.tensorflow._library import DEVICE_TYPE


def keep_xla_away(context: Any) -> None:
    """`context` is TensorFlow's eager context."""

    def read(function: Any) -> bool | None:
        uses_xla: bool | None = vars(function).get("_uses_xla")
        return uses_xla

    def write(function: Any, is_wanted: bool | None) -> None:
        is_elsewhere = context.device_spec.device_type not in (None, DEVICE_TYPE)
        stays = not is_wanted or (is_elsewhere and _is_keras_convolution(function.python_function))
        vars(function)["_uses_xla"] = is_wanted if stays else None

    # As a property it also reaches the functions that have been made, but not yet traced.
    type(tf.function(lambda: None))._jit_compile = property(read, write)
    loading: Any = sys.modules.get("tensorflow.python.saved_model.function_deserialization")
    if hasattr(loading, "load_function_def_library"):
        loading.load_function_def_library = _without_xla(loading.load_function_def_library)


def _is_keras_convolution(function: Callable[..., Any]) -> bool:
    """Keras compiles those that TensorFlow's own CPU kernels refuse."""
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    return package in ("keras", "tf_keras") and "conv" in getattr(function, "__name__", "")


def _without_xla(load: Callable[..., Any]) -> Callable[..., Any]:
    """A SavedModel keeps the flag in the attributes of its functions and of their calls."""

    @functools.wraps(load)
    def wrapper(library: Any, *arguments: Any, **options: Any) -> Any:
        for function in library.function:
            for attributes in (function.attr, *(node.attr for node in function.node_def)):
                if "_XlaMustCompile" in attributes and attributes["_XlaMustCompile"].b:
                    del attributes["_XlaMustCompile"]
                    attributes.pop("_noinline", None)
        return load(library, *arguments, **options)

    return wrapper
