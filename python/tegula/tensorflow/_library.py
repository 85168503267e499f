"""The plugin's functions, as the headers in src/tensorflow declare them."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from tegula import _native

DEVICE_TYPE = "TEGULA"


class SessionControls(ctypes.Structure):
    _fields_ = (("disabled_patterns", c_uint32), ("threads", c_int))


# The result, then the parameters.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "tg_status_message": (c_char_p, c_void_p),
    "tg_status_free": (None, c_void_p),
    "tg_plugin_attach": (c_void_p, c_void_p),
    "tg_plugin_wants_devices": (c_bool,),
    "tg_plugin_attach_devices": (c_void_p, c_bool),
    "tg_platform_count": (c_int,),
    "tg_platform_is_in_use": (c_bool,),
    "tg_platform_set_hidden": (None, c_bool),
    "tg_plugin_is_second_copy": (c_bool,),
    "tg_plugin_decline": (None, c_char_p),
    "tg_plugin_set_enabled": (None, c_bool),
    "tg_plugin_takes_small_graphs": (c_bool,),
    "tg_controls_read_config": (c_void_p, c_char_p, c_size_t, c_void_p),
    "tg_controls_set_task": (c_void_p, c_char_p, c_int),
    "tg_controls_pattern_name": (c_char_p, c_int),
    "tg_controls_parse_patterns": (c_void_p, c_char_p, c_size_t, c_void_p),
    "tg_controls_disabled_patterns": (c_uint32,),
    "tg_controls_set_disabled_patterns": (None, c_uint32),
    "tg_controls_precision": (c_char_p,),
    "tg_controls_set_precision": (c_void_p, c_char_p, c_size_t),
}

plugin = ctypes.CDLL(str(Path(_native.__file__).with_name("libtegula_tensorflow.so")))
for _name, (_result, *_parameters) in _SIGNATURES.items():
    getattr(plugin, _name).restype = _result
    getattr(plugin, _name).argtypes = _parameters


def check(status: int | None, error: type[Exception] = ValueError) -> None:
    """Consumes a status. Most of these functions fail only for what the user gave them."""
    if status:
        message = plugin.tg_status_message(status).decode(errors="replace")
        plugin.tg_status_free(status)
        raise error(message)
