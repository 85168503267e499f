"""Loads the plugin into TensorFlow, and turns it on and off."""

import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tegula.tensorflow import _calls, _devices
from tegula.tensorflow._library import check, plugin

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
    switch(True)


def disable() -> None:
    """Leave graphs to TensorFlow from now on. A v1 Session keeps the ones that it has run."""
    switch(False)


def is_enabled() -> bool:
    return bool(_is_enabled)


@functools.cache
def _attach() -> bool:
    if _unknown:
        plugin.tg_plugin_decline(_unknown.encode())
        return False

    is_on = ctypes.c_bool()
    check(plugin.tg_plugin_attach(ctypes.byref(is_on)))

    if is_on or plugin.tg_plugin_is_second_copy():
        tf_optimizer.OptimizeGraph = _without_plugins(tf_optimizer.OptimizeGraph)
    if is_on:
        BaseSession.partial_run_setup = _without_clusters(BaseSession.partial_run_setup)
        _follow_task()
        _calls.shorten()
        _devices.attach(context.context())
    return is_on.value


def switch(is_wanted: bool) -> None:
    global _is_enabled
    if is_wanted == _is_enabled or not _attach():
        return
    plugin.tg_plugin_set_enabled(is_wanted)

    options: dict[str, bool | int] = {}
    if _is_enabled is not None and not TF_ListPluggablePhysicalDevices():
        # This gives TensorFlow its own fusions back, but would stop another device's plugin too.
        options["use_plugin_optimizers"] = is_wanted
    if plugin.tg_plugin_takes_small_graphs():
        options["min_graph_nodes"] = -1 if is_wanted else 0
    tf.config.optimizer.set_experimental_options(options)

    # Functions that have run are optimized again at their next call.
    context.context().clear_kernel_cache()
    _is_enabled = is_wanted


def _follow_task() -> None:
    """A worker of a distributed job renames its devices when it joins the others."""
    join = context.Context.enable_collective_ops

    def note(server: Any) -> None:
        if server:
            check(plugin.tg_controls_set_task(server.job_name.encode(), server.task_index))

    @functools.wraps(join)
    def wrapper(self: Any, server_def: Any) -> None:
        join(self, server_def)
        note(server_def)

    context.Context.enable_collective_ops = wrapper
    note(context.context()._collective_ops_server_def)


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
            plugin.tg_plugin_set_enabled(False)
            try:
                return setup(*arguments, **options)
            finally:
                plugin.tg_plugin_set_enabled(is_enabled())

    return wrapper
