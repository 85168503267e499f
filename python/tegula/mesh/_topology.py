"""Chips, their cores and links, and which client has which."""

import array
import itertools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from tegula import _native

Core: TypeAlias = tuple[int, int, int, int]


def integers(name: str, values: Iterable[Any]) -> tuple[int, ...]:
    try:
        return tuple(array.array("i", map(operator.index, values)))
    except (TypeError, OverflowError):
        raise ValueError(f"{name} must be a list of 32-bit integers, not {values!r}") from None


def _box(sides: Sequence[int]) -> list[Any]:
    """Its places, with x fastest, then y and z, but a chip's cores together."""
    x, y, z, cores = map(range, sides)
    return [(i, j, k, core) for k, j, i, core in itertools.product(z, y, x, cores)]


class Topology:
    """A grid of (x, y, z) chips, each of some cores, or chips that links join.

    `wrap` is for all three axes, or for each. `clients` lists the cores of each process, in the
    order of its devices. By default a client is a TPU's host of 2x2 chips, if those fill the grid.
    """

    def __init__(
        self,
        shape: Sequence[int],
        wrap: bool | Sequence[bool] = False,
        *,
        clients: Sequence[Sequence[Sequence[int]]] | None = None,
    ) -> None:
        self.shape = integers("shape", shape)
        if len(self.shape) != 4:
            raise ValueError(f"a topology's shape must be (x, y, z, cores), not {shape!r}")
        self.wrap = tuple(map(bool, wrap if isinstance(wrap, Iterable) else [wrap] * 3))
        if len(self.wrap) != 3:
            raise ValueError(f"wrap must be one bool, or one for each of x, y and z, not {wrap!r}")
        # Of a graph: two chips, and the hops that their link counts as.
        self.links: tuple[tuple[int, ...], ...] | None = None
        _native.check_topology(self._describe())
        self.clients = self._hosts() if clients is None else self._check_clients(clients)

    def __repr__(self) -> str:
        wiring = f"wrap={self.wrap}" if self.links is None else f"{len(self.links)} links"
        return f"<Topology {self.shape}, {wiring}, {len(self.clients)} clients>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Topology) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self._describe())

    @classmethod
    def from_clients(
        cls, clients: Sequence[Sequence[Sequence[int]]], wrap: bool | Sequence[bool] = False
    ) -> "Topology":
        """The grid that the clients' cores fill."""
        axes = itertools.zip_longest(*itertools.chain(*clients), fillvalue=0)
        shape = [max(axis) + 1 for axis in axes]
        if len(shape) != 4:
            raise ValueError("clients must list cores as (x, y, z, core)")
        return cls(shape, wrap, clients=clients)

    @classmethod
    def from_links(
        cls,
        links: Iterable[Sequence[int]] | Mapping[int, Iterable[int]],
        cores: int = 1,
        *,
        clients: Sequence[Sequence[Sequence[int]]] | None = None,
    ) -> "Topology":
        """Chips from 0 up, at (chip, 0, 0, core). A link is a pair, and its hops if not 1.

        A mapping gives the neighbours of each chip.
        """
        if isinstance(links, Mapping):
            links = [(chip, other) for chip, others in links.items() for other in others]
        given = [integers("each of links", link) for link in links]
        if any(len(link) not in (2, 3) for link in given):
            raise ValueError("each of links must be two chips, and perhaps its hops")
        listed = tuple((*link, 1)[:3] for link in given)
        chips = 1 + max((chip for link in listed for chip in link[:2]), default=0)
        topology = cls((chips, 1, 1, cores), clients=clients)
        topology.links = listed
        _native.check_topology(topology._describe())
        return topology

    @classmethod
    def detect(cls, *, megacore: bool = True) -> "Topology":
        """That of this machine's visible accelerators, or of the TPU slice that it belongs to.

        With `megacore`, the two cores of a TPU v4 or v5p are one device.
        """
        shape, wrap, hops, host = _native.wiring(megacore)
        if hops:
            pairs = itertools.combinations(range(shape[0]), 2)
            return cls.from_links([(a, b, hops[a * shape[0] + b]) for a, b in pairs], shape[3])
        # A host of the one-core generations has up to eight chips.
        is_one_host = host < 0 or (math.prod(shape[:3]) <= 8 and shape[2:] == (1, 1))
        return cls(shape, wrap, clients=[_box(shape)] if is_one_host else None)

    def _describe(self) -> tuple[Any, ...]:
        links = None if self.links is None else array.array("i", itertools.chain(*self.links))
        return self.shape, self.wrap, links if links is None else links.tobytes()

    def _hosts(self) -> tuple[tuple[Core, ...], ...]:
        x, y, z, cores = self.shape
        if x % 2 or y % 2:
            return (tuple(sorted(_box(self.shape))),)
        own = _box((2, 2, 1, cores))
        return tuple(
            tuple((2 * i + dx, 2 * j + dy, k, core) for dx, dy, _, core in own)
            for i, j, k, _ in _box((x // 2, y // 2, z, 1))
        )

    def _check_clients(self, clients: Sequence[Sequence[Sequence[int]]]) -> Any:
        listed = tuple(tuple(integers("a core of clients", x) for x in own) for own in clients)
        if sorted(itertools.chain(*listed)) != sorted(_box(self.shape)):
            raise ValueError(f"clients must list each core of the topology {self.shape} once")
        return listed
