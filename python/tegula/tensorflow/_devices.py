"""Device mode: offers TensorFlow the devices that TEGULA_DEVICES names."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tegula import _native
from tegula.tensorflow import _jit
from tegula.tensorflow._library import DEVICE_TYPE, check, plugin

_CONVERTERS = {
    "tensorflow.compiler.mlir.lite.python.wrap_converter": "wrapped_convert",
    "tensorflow.python.pywrap_mlir": "experimental_convert_saved_model_v1_to_mlir",
}


def get_devices() -> list[tf.config.PhysicalDevice]:
    """Return the physical devices behind `/device:TEGULA:N`. In host mode there are none."""
    return tf.config.list_physical_devices(DEVICE_TYPE) if plugin.tg_platform_count() else []


def set_allow_growth(enabled: bool = True) -> None:
    """Let each device's memory grow as it is needed, where TensorFlow would take nearly all.

    TF_FORCE_GPU_ALLOW_GROWTH overrides this. Raises RuntimeError once the devices are in use.
    """
    if not isinstance(enabled, bool):
        raise TypeError(f"enabled must be True or False, not {enabled!r}")
    for device in get_devices():
        if bool(tf.config.experimental.get_memory_growth(device)) == enabled:
            continue
        if plugin.tg_platform_is_in_use():
            raise RuntimeError(
                "set_allow_growth must be called before TensorFlow initializes its devices, "
                "which it does for the first op, tensor or session"
            )
        tf.config.experimental.set_memory_growth(device, enabled)


def attach(context: Any) -> None:
    """`context` is TensorFlow's eager context."""
    if not plugin.tg_plugin_wants_devices():
        return
    for device in tf.config.get_visible_devices():
        if device.device_type != "CPU":
            _native.leave_to_framework(_driver_of(device))
    check(plugin.tg_plugin_attach_devices(context._context_handle is not None), RuntimeError)
    if plugin.tg_platform_count():
        _list_devices_again(context)
        _jit.keep_xla_away(context)
        _run_eager_ops_directly()
        _hide_from_converters()


def _run_eager_ops_directly() -> None:
    """TensorFlow would wrap each in a function, which sends a device's host inputs under the
    argument's name, through a rendezvous that all threads share. They then get each other's."""
    calls: Any = importlib.import_module("tensorflow.python.pywrap_tfe")
    choose = getattr(calls, "TFE_ContextOptionsSetRunEagerOpAsFunction", None)
    if choose:
        calls.TFE_ContextOptionsSetRunEagerOpAsFunction = lambda options, _: choose(options, False)


def _hide_from_converters() -> None:
    """They load a model into a session, and then read its variables' memory from the host."""
    for module_name, name in _CONVERTERS.items():
        module = sys.modules.get(module_name)
        if hasattr(module, name):
            setattr(module, name, _without_devices(getattr(module, name)))


def _without_devices(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        plugin.tg_platform_set_hidden(True)
        try:
            return call(*arguments, **options)
        finally:
            plugin.tg_platform_set_hidden(False)

    return wrapper


def _driver_of(device: tf.config.PhysicalDevice) -> str:
    """Return the driver of Tegula's that would see a card which TensorFlow drives."""
    if device.device_type == "GPU" and tf.test.is_built_with_cuda():
        return "cuda"
    return "musa" if device.device_type == "MUSA" else "opencl"


def _list_devices_again(context: Any) -> None:
    """TensorFlow then forgets what the program has chosen for the devices that it knew."""
    hidden = set(context.list_physical_devices()) - set(context.get_visible_devices())
    growth = dict(context._memory_growth_map)
    context.reinitialize_physical_devices()
    context._memory_growth_map.update(growth)
    context.set_visible_devices([d for d in context.list_physical_devices() if d not in hidden])
