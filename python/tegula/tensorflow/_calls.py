"""Spares a repeated call of a `tf.function` the search for its trace, and the layers round it.

After a model has run, Python's own code is out of the caches, and those take as long as a small
network does. What runs is the trace that TensorFlow chose for an earlier call like this one.
"""

import functools
from collections.abc import Callable
from typing import Any

MOST_SHORTCUTS = 64  # For one function.
FUNCTION_FIELDS = (
    "_created_variables",
    "_key_for_call_stats",
    "_no_variable_creation_config",
    "_run_functions_eagerly",
    "_variable_creation_config",
)

Tensors = tuple[Any, ...]
Shortcut = Callable[[Tensors], Any]


def shorten() -> None:
    """A TensorFlow that lacks any of these names is left as it is."""
    try:
        from tensorflow.core.function.polymorphism.function_type import FunctionType
        from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
        from tensorflow.python.util import traceback_utils

        probe = Function(lambda: None, "probe")
        if all(hasattr(probe, field) for field in FUNCTION_FIELDS):
            traceback_utils._EXCLUDED_PATHS += (__file__,)
            Function.__call__ = traceback_utils.filter_traceback(_with_shortcuts(Function.__call__))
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


def _find_trace(options: Any, tensors: Tensors) -> Any:
    """The trace that has just run, or None if its choice or its inputs depend on anything else."""
    from tensorflow.python.eager.polymorphic_function.tracing_compilation import trace_function

    has_handles = any(tensor.dtype.name in ("resource", "variant") for tensor in tensors)
    if has_handles or options.default_values or options.function_captures.capture_types:
        return None
    trace = trace_function(tensors, {}, options)
    inputs = trace.function_type.unpack_inputs(trace.function_type.bind(*tensors))
    return trace if list(map(id, inputs)) == list(map(id, tensors)) else None


def _shortcut_to(trace: Any) -> Shortcut:
    """Goes to the runtime, unless the trace's own call has something to do on the way."""
    from tensorflow.python.eager.polymorphic_function.atomic_function import InterpolateRuntimeError
    from tensorflow.python.eager.record import could_possibly_record
    from tensorflow.python.framework.errors import OpError
    from tensorflow.python.framework.ops import EagerTensor, get_default_graph

    function, call_flat = trace._inference_function, trace._call_flat
    name, call = function.name, function._bound_context.call_function
    outputs, pack = function.function_type.flat_outputs, function.function_type.pack_output
    has_handles = any(output.dtype._handle_data for output in outputs)
    is_plain = not has_handles and not function._call_options.control_captures

    def shortcut(tensors: Tensors) -> Any:
        inputs = [*tensors, *trace._captured_inputs]
        # Under `init_scope` a call is eager, yet the graph under way must note its variables.
        is_watched = could_possibly_record() or get_default_graph().building_function
        if not is_plain or is_watched or not set(map(type, inputs)) <= {EagerTensor}:
            return call_flat(list(tensors), trace.captured_inputs)
        try:
            return pack(call(name, inputs, len(outputs)))
        except OpError:
            with InterpolateRuntimeError(function):
                raise

    return shortcut


def _find_shortcut(options: Any, tensors: Tensors) -> Shortcut | None:
    try:
        trace = _find_trace(options, tensors)
        return None if trace is None else _shortcut_to(trace)
    except (ImportError, AttributeError):
        return None


def _with_shortcuts(call: Callable[..., Any]) -> Callable[..., Any]:
    from tensorflow.python.eager.context import executing_eagerly
    from tensorflow.python.eager.polymorphic_function import polymorphic_function
    from tensorflow.python.eager.polymorphic_function.function_context import make_function_context
    from tensorflow.python.framework.ops import EagerTensor
    from tensorflow.python.profiler import trace as profiler

    # TensorFlow warns when too large a share of a function's calls trace it.
    count_call = polymorphic_function._frequent_tracing_detector_manager.called_without_tracing
    is_profiled = profiler.enabled if callable(profiler.enabled) else lambda: profiler.enabled

    @functools.wraps(call)
    def wrapper(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        has_made_variables = self._created_variables
        options = (
            self._no_variable_creation_config
            if has_made_variables
            else self._variable_creation_config
        )
        if (
            keywords
            or options is None
            or not set(map(type, arguments)) <= {EagerTensor}
            or not executing_eagerly()
            or self._run_functions_eagerly
            or is_profiled()
        ):
            return call(self, *arguments, **keywords)

        # Shortcuts hold only among the traces that they were chosen from.
        traces = options.function_cache.values()
        known, shortcuts = vars(options).get("_tegula_shortcuts", (None, {}))
        if known != traces:
            shortcuts = {}
            options._tegula_shortcuts = traces, shortcuts
        specs = [(tensor._datatype_enum(), tensor._shape_tuple()) for tensor in arguments]
        key = (make_function_context(options.scope_type), *specs)
        if (shortcut := shortcuts.get(key)) is not None:
            count_call(self._key_for_call_stats)
            return shortcut(arguments)

        result = call(self, *arguments)
        is_new = key not in shortcuts and len(shortcuts) < MOST_SHORTCUTS
        if is_new and options.function_cache.values() == traces:
            shortcuts[key] = _find_shortcut(options, arguments)
        return result

    return wrapper
