"""How the tensors of a call lie in memory."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @property
    def span(self) -> int:
        """The bytes from the first element to the end of the last."""
        if 0 in self.shape:
            return 0
        last = sum((extent - 1) * x for extent, x in zip(self.shape, self.strides, strict=True))
        return int((last + 1) * self.dtype.itemsize)

    @property
    def is_contiguous(self) -> bool:
        return 0 in self.shape or all(
            extent == 1 or self.strides[axis] == math.prod(self.shape[axis + 1 :])
            for axis, extent in enumerate(self.shape)
        )


class Overlap(NamedTuple):
    """Two arguments of a call, by position, whose spans meet."""

    output: int
    other: int
    start_together: bool
