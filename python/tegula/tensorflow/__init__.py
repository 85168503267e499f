"""Importing this module makes TensorFlow run its graphs through Tegula."""

from tegula.tensorflow._controls import (
    clear_disabled_fusion_patterns,
    disable_fusion_patterns,
    get_disabled_fusion_patterns,
    get_mixed_precision,
    is_graph_optimizer_enabled,
    list_fusion_patterns,
    set_graph_optimizer_enabled,
    set_mixed_precision,
)
from tegula.tensorflow._devices import get_devices, set_allow_growth
from tegula.tensorflow._explain import explain
from tegula.tensorflow._switch import disable, enable

__all__ = [
    "clear_disabled_fusion_patterns",
    "disable",
    "disable_fusion_patterns",
    "enable",
    "explain",
    "get_devices",
    "get_disabled_fusion_patterns",
    "get_mixed_precision",
    "is_graph_optimizer_enabled",
    "list_fusion_patterns",
    "set_allow_growth",
    "set_graph_optimizer_enabled",
    "set_mixed_precision",
]

enable()
