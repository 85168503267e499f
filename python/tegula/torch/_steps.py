"""A planned call: launches and copies among numbered tensors, with no part left for JAX."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tegula import _native


@dataclass(frozen=True)
class Launch:
    kernel: object
    # The operands and then the results, and the bytes of each.
    tensors: tuple[int, ...]
    sizes: tuple[int, ...]
    result_count: int

    def run(self, tensors: Sequence[Any]) -> None:
        addresses = [tensors[number].data_ptr() for number in self.tensors]
        threads = torch.get_num_threads()
        _native.launch(self.kernel, addresses, self.sizes, self.result_count, threads)


@dataclass(frozen=True)
class Copy:
    """The two have as many elements. If their shapes differ, the source is contiguous."""

    source: int
    target: int

    def run(self, tensors: Sequence[Any]) -> None:
        target = tensors[self.target].detach()
        target.copy_(tensors[self.source].detach().view(target.shape))


@dataclass
class Plan:
    """Numbers from 0 up are the call's arguments, and those from -1 down are temporaries."""

    # The shape and dtype of each.
    temporaries: list[tuple[tuple[int, ...], torch.dtype]] = field(default_factory=list)
    steps: list[Launch | Copy] = field(default_factory=list)

    def allocate(self, shape: Sequence[int], dtype: torch.dtype) -> int:
        self.temporaries.insert(0, (tuple(shape), dtype))
        return -len(self.temporaries)

    def run(self, tensors: Sequence[Any]) -> None:
        if self.temporaries:
            fresh = [torch.empty(shape, dtype=x, device="cpu") for shape, x in self.temporaries]
            tensors = [*tensors, *fresh]
        for step in self.steps:
            step.run(tensors)
