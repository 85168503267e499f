"""Importing this module makes TensorFlow run its graphs through Tegula on the CPU."""

import ctypes
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from tegula import _native

__all__ = ["disable", "enable"]

_plugin = ctypes.CDLL(str(Path(_native.__file__).with_name("libtegula_tensorflow.so")))
_plugin.tg_plugin_attach.restype = ctypes.c_void_p
_plugin.tg_status_message.restype = ctypes.c_char_p
_plugin.tg_plugin_takes_small_graphs.restype = ctypes.c_bool
_plugin.tg_plugin_is_second_copy.restype = ctypes.c_bool
_plugin.tg_plugin_set_enabled.restype = None
_plugin.tg_plugin_set_enabled.argtypes = [ctypes.c_bool]

try:
    from tensorflow.python.client.session import BaseSession
    from tensorflow.python.eager import context
    from tensorflow.python.grappler import tf_optimizer
    from tensorflow.python.pywrap_tfe import TF_ListPluggablePhysicalDevices
except ImportError as error:
    _unknown = f"Tegula does not know this TensorFlow ({error}); upgrade Tegula"
else:
    _unknown = ""

_is_enabled: bool | None = None
_partial_run_lock = threading.Lock()


def enable() -> None:
    """Run graphs through Tegula from now on. Where that cannot be, warn once and do nothing."""
    _switch(True)


def disable() -> None:
    """Leave graphs to TensorFlow from now on. A v1 Session keeps the ones that it has run."""
    _switch(False)


@functools.cache
def _attach() -> bool:
    if _unknown:
        _plugin.tg_plugin_decline(_unknown.encode())
        return False

    is_on = ctypes.c_bool()
    if status := ctypes.c_void_p(_plugin.tg_plugin_attach(ctypes.byref(is_on))):
        message = _plugin.tg_status_message(status).decode(errors="replace")
        _plugin.tg_status_free(status)
        raise ValueError(message)

    if is_on or _plugin.tg_plugin_is_second_copy():
        tf_optimizer.OptimizeGraph = _without_plugins(tf_optimizer.OptimizeGraph)
    if is_on:
        BaseSession.partial_run_setup = _without_clusters(BaseSession.partial_run_setup)
    return is_on.value


def _switch(is_enabled: bool) -> None:
    global _is_enabled
    if is_enabled == _is_enabled or not _attach():
        return
    _plugin.tg_plugin_set_enabled(is_enabled)

    options: dict[str, bool | int] = {}
    if _is_enabled is not None and not TF_ListPluggablePhysicalDevices():
        # This gives TensorFlow its own fusions back, but would stop another device's plugin too.
        options["use_plugin_optimizers"] = is_enabled
    if _plugin.tg_plugin_takes_small_graphs():
        options["min_graph_nodes"] = -1 if is_enabled else 0
    tf.config.optimizer.set_experimental_options(options)

    # Functions that have run are optimized again at their next call.
    context.context().clear_kernel_cache()
    _is_enabled = is_enabled


def _without_plugins(optimize: Callable[..., Any]) -> Callable[..., Any]:
    """Freezing, TFLite and TF-TRT call `optimize` for graphs that go into the user's files."""

    @functools.wraps(optimize)
    def wrapper(config_proto: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(config_proto, tf.compat.v1.ConfigProto):
            config_proto = tf.compat.v1.ConfigProto.FromString(config_proto.SerializeToString())
            rewriting = config_proto.graph_options.rewrite_options
            rewriting.use_plugin_optimizers = rewriting.OFF
        return optimize(config_proto, *arguments, **options)

    return wrapper


def _without_clusters(setup: Callable[..., Any]) -> Callable[..., Any]:
    """A partial run gets its feeds one by one, and a cluster would wait for all of its own."""

    @functools.wraps(setup)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        with _partial_run_lock:
            _plugin.tg_plugin_set_enabled(False)
            try:
                return setup(*arguments, **options)
            finally:
                _plugin.tg_plugin_set_enabled(bool(_is_enabled))

    return wrapper


enable()
