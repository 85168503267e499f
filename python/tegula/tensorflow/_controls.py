"""The optimizer's controls.

`config` is a ConfigProto, which a setter changes in place and returns, or None for the process.
A session runs without whatever either its config or the process has turned off.
"""

import ctypes
import itertools
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import tensorflow as tf

from tegula.tensorflow import _switch
from tegula.tensorflow._library import SessionControls, check, plugin

Config: TypeAlias = Any  # A tf.compat.v1.ConfigProto or None. TensorFlow ships no types.
Precision: TypeAlias = Literal["bfloat16", "float16"] | None

# Where src/tensorflow/controls.c looks for a session's patterns.
_OPTIMIZER = "tegula"
_PARAMETER = "disabled_fusion_patterns"

_ALL_PATTERNS = 0xFFFFFFFF


def set_graph_optimizer_enabled(config: Config = None, enabled: bool = True) -> Config:
    """Turn Tegula on or off. For a config, that goes for every plugin's optimizer."""
    if enabled not in (True, False):
        raise TypeError(f"enabled must be True or False, not {enabled!r}")
    if config is None:
        _switch.switch(bool(enabled))
    else:
        rewriting = _rewriting(config)
        rewriting.use_plugin_optimizers = rewriting.ON if enabled else rewriting.OFF
        if not enabled:
            # In a graph too small to be optimized calls are not inlined, and a call that stays
            # is optimized by a config of its own.
            rewriting.min_graph_nodes = -1
    return config


def is_graph_optimizer_enabled(config: Config = None) -> bool:
    """Whether a config lets Tegula run, or whether it is on in the process."""
    if config is None:
        return _switch.is_enabled()
    rewriting = _rewriting(config)
    return not (
        rewriting.use_plugin_optimizers == rewriting.OFF or rewriting.disable_meta_optimizer
    )


def list_fusion_patterns() -> list[str]:
    """The names that `disable_fusion_patterns` takes."""
    names = map(plugin.tg_controls_pattern_name, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def disable_fusion_patterns(
    config: Config = None, patterns: str | Iterable[str] | None = "all"
) -> Config:
    """Turn these fusions off, in place of those that an earlier call named.

    `patterns` is a list of names, names between commas, or "all". An unknown name is a ValueError.
    """
    rewriting = None if config is None else _rewriting(config)
    bits = _parse_patterns(patterns)
    if rewriting is None:
        plugin.tg_controls_set_disabled_patterns(bits)
    else:
        _write_patterns(rewriting.custom_optimizers, _name_patterns(bits))
    return config


def clear_disabled_fusion_patterns(config: Config = None) -> Config:
    """Undo `disable_fusion_patterns`."""
    return disable_fusion_patterns(config, [])


def get_disabled_fusion_patterns(config: Config = None) -> list[str]:
    """What a config, or the process, has itself turned off: names, or `["all"]` after "all"."""
    if config is None:
        return _name_patterns(plugin.tg_controls_disabled_patterns())
    _rewriting(config)
    encoded, controls = config.SerializeToString(), SessionControls()
    check(plugin.tg_controls_read_config(encoded, len(encoded), ctypes.byref(controls)))
    return _name_patterns(controls.disabled_patterns)


def set_mixed_precision(dtype: Precision) -> None:
    """Round the float32 operands of matrix products and convolutions to `dtype`, or to nothing."""
    if not isinstance(dtype, str | None):
        raise TypeError(f"dtype must be 'bfloat16', 'float16' or None, not {dtype!r}")
    name = _encode(str(dtype))
    check(plugin.tg_controls_set_precision(name, len(name)))


def get_mixed_precision() -> Precision:
    """What `set_mixed_precision` last chose, else TEGULA_MIXED_PRECISION."""
    name = plugin.tg_controls_precision().decode()
    return None if name == "none" else name


def _rewriting(config: Config) -> Any:
    if not isinstance(config, tf.compat.v1.ConfigProto):
        raise TypeError(
            f"config must be a tf.compat.v1.ConfigProto, or None for the process, not {config!r}"
        )
    return config.graph_options.rewrite_options


def _encode(text: str) -> bytes:
    return text.encode(errors="replace").replace(b"\0", b"\\0")


def _parse_patterns(patterns: str | Iterable[str] | None) -> int:
    if patterns is None:
        return 0
    is_several = isinstance(patterns, Iterable) and not isinstance(patterns, str)
    names: list[Any] = list(patterns) if is_several else [patterns]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"patterns must be a list of names or 'all', not {patterns!r}")
    text, bits = _encode(",".join(names)), ctypes.c_uint32()
    check(plugin.tg_controls_parse_patterns(text, len(text), ctypes.byref(bits)))
    return bits.value


def _name_patterns(bits: int) -> list[str]:
    if bits == _ALL_PATTERNS:
        return ["all"]
    return [name for bit, name in enumerate(list_fusion_patterns()) if bits >> bit & 1]


def _write_patterns(optimizers: Any, names: list[str]) -> None:
    for index in reversed(range(len(optimizers))):
        if optimizers[index].name == _OPTIMIZER:
            del optimizers[index]
    if names:
        optimizers.add(name=_OPTIMIZER).parameter_map[_PARAMETER].s = ",".join(names).encode()
