"""Spares a repeated call of a `tf.function` the search for its trace.

After a model has run, Python's own code is out of the caches, and that search takes as long as a
small network does. What runs is the trace that TensorFlow chose for an earlier call like this one.
"""

import functools
from collections.abc import Callable
from typing import Any

MOST_SHORTCUTS = 64  # For one function.


def shorten() -> None:
    """A TensorFlow that lacks any of these names is left as it is."""
    try:
        from tensorflow.core.function.polymorphism.function_type import FunctionType
        from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
        from tensorflow.python.util import traceback_utils

        traceback_utils._EXCLUDED_PATHS += (__file__,)
        Function._call = _with_shortcuts(Function._call)
        FunctionType.__hash__ = _remembered(FunctionType.__hash__)
    except (ImportError, AttributeError):
        return


def _remembered(compute: Callable[[Any], int]) -> Callable[[Any], int]:
    """The type of a trace never changes, yet each search hashes all the variables in it."""

    @functools.wraps(compute)
    def wrapper(self: Any) -> int:
        known: int | None = vars(self).get("_tegula_hash")
        if known is None:
            known = self._tegula_hash = compute(self)
        return known

    return wrapper


def _find_trace(options: Any, tensors: tuple[Any, ...]) -> Any:
    """The trace that has just run, or None if its choice or its inputs depend on anything else."""
    from tensorflow.python.eager.polymorphic_function.tracing_compilation import trace_function

    has_handles = any(tensor.dtype.name in ("resource", "variant") for tensor in tensors)
    if has_handles or options.default_values or options.function_captures.capture_types:
        return None
    trace = trace_function(tensors, {}, options)
    inputs = trace.function_type.unpack_inputs(trace.function_type.bind(*tensors))
    return trace if list(map(id, inputs)) == list(map(id, tensors)) else None


def _with_shortcuts(call: Callable[..., Any]) -> Callable[..., Any]:
    from tensorflow.python.eager.context import executing_eagerly
    from tensorflow.python.eager.polymorphic_function.function_context import make_function_context
    from tensorflow.python.framework.ops import EagerTensor

    def are_tensors(values: Any) -> bool:
        return set(map(type, values)) <= {EagerTensor}

    @functools.wraps(call)
    def wrapper(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        has_made_variables = self._created_variables
        options = (
            self._no_variable_creation_config
            if has_made_variables
            else self._variable_creation_config
        )
        if keywords or options is None or not are_tensors(arguments) or not executing_eagerly():
            return call(self, *arguments, **keywords)

        # Shortcuts hold only among the traces that they were chosen from.
        traces = options.function_cache.values()
        known, shortcuts = vars(options).get("_tegula_shortcuts", (None, {}))
        if known != traces:
            shortcuts = {}
            options._tegula_shortcuts = traces, shortcuts
        specs = [(tensor._datatype_enum(), tensor._shape_tuple()) for tensor in arguments]
        key = (make_function_context(options.scope_type), *specs)
        if (trace := shortcuts.get(key)) is not None:
            captures = trace._captured_inputs
            captures = list(captures) if are_tensors(captures) else trace.captured_inputs
            return trace._call_flat(list(arguments), captures)

        result = call(self, *arguments)
        is_new = key not in shortcuts and len(shortcuts) < MOST_SHORTCUTS
        if is_new and options.function_cache.values() == traces:
            shortcuts[key] = _find_trace(options, arguments)
        return result

    return wrapper
