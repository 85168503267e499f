"""The devices of a shard_map whose kernels copy to and signal each other.

Whatever such a kernel writes lies in a buffer with a part for each device, as in
src/collective/meeting.h. So a remote copy is a plain one, into another part.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from tegula._pallas import _private, _uses
from tegula._pallas._ir import Index, Tile
from tegula._pallas._jaxpr import Program, UnsupportedError
from tegula._pallas._views import Ref, stored


def find_mesh(jaxpr: Any) -> dict[Any, int]:
    """Return the extents of the mesh of devices, or none if a body names no other device."""
    for equation, (device, *_) in _uses.addresses(jaxpr):
        extents = _private.device_mesh(equation)
        named = jax.tree.leaves(list(device)) if isinstance(device, dict) else extents
        if device is not None and any(extents.get(name, 1) > 1 for name in named):
            if _private.has_automatic_axes(equation):
                raise UnsupportedError("communication in a shard_map that leaves axes automatic")
            return extents
    return {}


class Peers:
    """It must be made in the kernel's prologue."""

    def __init__(self, program: Program, extents: Mapping[Any, int]) -> None:
        self._writer = program.writer
        self.extents = extents
        self.count = math.prod(extents.values())
        self.rank = program.argument(self.compute_rank, is_size=True)
        self._alias: int | None = None
        # For some refs, what they are on the device of a rank.
        self._mirrors: dict[Ref, Callable[[Tile], Ref]] = {}

    def compute_rank(self) -> Any:
        return jax.lax.axis_index(tuple(self.extents))

    def share(self, name: str, dtype: str, shape: Sequence[Index]) -> Ref:
        """Declare the next buffer, and return this device's part.

        All may overlap, as far as the core knows, so that no access moves past a signal or a wait.
        """
        writer, first = self._writer, self._writer.buffer_count
        whole = writer.buffer(dtype, [self.count, *shape], is_written=True, alias=self._alias)
        self._alias = first if self._alias is None else self._alias

        def part(rank: Tile) -> Ref:
            memory = writer.view_slice(whole, [rank, *[0] * len(shape)], [None, *shape])
            return stored(writer, name, memory)

        own = part(self.rank)
        self._mirrors[own] = part
        return own

    def derive(self, ref: Ref, source: Ref, make: Callable[[Ref], Ref]) -> None:
        """Note that `ref` is `make(source)`, on every device."""
        if mirror := self._mirrors.get(source):
            self._mirrors[ref] = lambda rank: make(mirror(rank))

    def mirror(self, ref: Any, rank: Tile) -> Any:
        if ref is None:
            return None
        if hasattr(ref, "transforms"):
            return type(ref)(self.mirror(ref.ref, rank), ref.transforms)
        if ref not in self._mirrors:
            raise UnsupportedError(
                f"another device's use of {ref.name}, such as a block that overhangs"
                " or whose index may differ there"
            )
        return self._mirrors[ref](rank)

    def find_rank(self, coordinates: Mapping[Any, Tile]) -> Tile:
        """A key is the name of an axis, or a tuple of them. The rest are this device's own."""
        places = {}
        for key, index in coordinates.items():
            names = key if isinstance(key, tuple) else (key,)
            rest, count = self._writer.index(index), math.prod(self.extents[x] for x in names)
            message = f"device {{}} does not exist: there are {count} along {key!r}"
            self._writer.check((rest >= 0) & (rest < count), message, rest)
            for name in reversed(names):
                places[name], rest = rest % self.extents[name], rest / self.extents[name]
        rank, stride = self._writer.index(0), self.count
        for name, extent in self.extents.items():
            stride //= extent
            rank += (places[name] if name in places else self.rank / stride % extent) * stride
        return rank
