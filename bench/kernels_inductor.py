"""The graphs that `torch.compile` is given. Each takes a matrix and two rows."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

GRAPHS: dict[str, Callable[..., Any]] = {
    "pointwise": lambda x, weight, bias: torch.sigmoid(x * weight + bias) * x,
    "reduction": lambda x, weight, bias: (x * weight + bias).square().sum(-1),
    "softmax": lambda x, weight, bias: torch.softmax(x, -1),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
}
