"""A mesh, and the choice of its order."""

import array
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tegula import _native
from tegula.mesh import _clients
from tegula.mesh._topology import Core, Topology, integers

_AXES = ("x", "y", "z", "core")


class Hops(NamedTuple):
    """Between the neighbours in a dimension's rings, the closing step included."""

    worst: int
    mean: float


class Mesh:
    """`cores` has each cell's (x, y, z, core) in row-major order. Its id is its position."""

    def __init__(
        self,
        dim_names: tuple[str, ...],
        shape: tuple[int, ...],
        topology: Topology,
        name: str,
        options: tuple[Any, ...],
    ) -> None:
        self.dim_names = dim_names
        self.shape = shape
        self.topology = topology
        self.name = name
        sizes = array.array("i", shape).tobytes()
        self.cores: list[Core]
        self.cores, self._hops = _native.order_mesh(topology._describe(), sizes, *options)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{x}={size}" for x, size in zip(self.dim_names, self.shape, strict=True))
        return f"<Mesh {self.name!r} of {sizes}>"

    def hops(self, dim: str | int = -1) -> Hops:
        """For a dimension's name or position."""
        worst, total = self._hops[self._position(dim)]
        return Hops(worst, total / len(self.cores))

    def rings(self, dim: str | int = -1) -> list[list[int]]:
        """The ids round each ring of a dimension."""
        position = self._position(dim)
        stride = math.prod(self.shape[position + 1 :])
        span = stride * self.shape[position]
        firsts = (x for x in range(len(self.cores)) if x % span < stride)
        return [list(range(first, first + span, stride)) for first in firsts]

    def device_ids(self, client: int | None = None) -> list[int]:
        """The id of each of a client's devices. By default the client is this process."""
        client = _clients.own_client() if client is None else client
        if not 0 <= client < len(self.topology.clients):
            raise ValueError(f"client must be below {len(self.topology.clients)}, not {client}")
        ids = {core: position for position, core in enumerate(self.cores)}
        return [ids[core] for core in self.topology.clients[client]]

    def device_locations(self, client: int | None = None) -> list[dict[str, int]]:
        """The index of each of a client's devices along each dimension."""
        strides = [math.prod(self.shape[i + 1 :]) for i in range(len(self.shape))]
        dims = list(zip(self.dim_names, strides, self.shape, strict=True))
        return [
            {x: i // stride % size for x, stride, size in dims} for i in self.device_ids(client)
        ]

    def arrange(self, devices: Sequence[Any]) -> list[Any]:
        """Put devices that are listed client by client in the order of the cells."""
        listed = [core for own in self.topology.clients for core in own]
        if len(devices) != len(listed):
            raise ValueError(f"the mesh needs {len(listed)} devices, but there are {len(devices)}")
        by_core = dict(zip(listed, devices, strict=True))
        return [by_core[core] for core in self.cores]

    def to_jax(self, devices: Sequence[Any] | None = None) -> Any:
        """A `jax.sharding.Mesh`, by default of all of JAX's devices."""
        from tegula.mesh import _jax

        return _jax.convert(self, devices)

    def to_dtensor(self, use_xla_spmd: bool = False) -> Any:
        """A mesh of DTensor."""
        from tegula.mesh import _dtensor

        return _dtensor.convert(self, use_xla_spmd)

    def to_strategy(self) -> Any:
        """A `MirroredStrategy` over Tegula's devices, whose sums go round this mesh's rings."""
        from tegula.mesh import _strategy

        return _strategy.convert(self)

    def all_reduce(self, values: Sequence[Any], dim: str | int | None = None) -> list[Any]:
        """Each cell gets the sum over its ring, or with no `dim` over the mesh.

        This and the next three take and give a TensorFlow tensor for each cell, on its device.
        """
        return self._collect("all_reduce", values, dim)

    def all_gather(self, values: Sequence[Any], dim: str | int = -1) -> list[Any]:
        """Each cell gets those of its ring, joined along their first axis."""
        return self._collect("all_gather", values, dim)

    def reduce_scatter(self, values: Sequence[Any], dim: str | int = -1) -> list[Any]:
        """Each cell gets its own part, along the first axis, of the sum over its ring."""
        return self._collect("reduce_scatter", values, dim)

    def broadcast(self, values: Sequence[Any], dim: str | int = -1, root: int = 0) -> list[Any]:
        """Each cell gets that of the cell at `root` in its ring."""
        return self._collect("broadcast", values, dim, root)

    def _collect(self, kind: str, *arguments: Any) -> list[Any]:
        from tegula.mesh import _collectives

        return _collectives.collect(kind, self, *arguments)

    def _position(self, dim: str | int) -> int:
        if dim in self.dim_names:
            return self.dim_names.index(dim)
        if isinstance(dim, int) and -len(self.shape) <= dim < len(self.shape):
            return dim % len(self.shape)
        raise ValueError(f"dim must be one of {self.dim_names} or a position there, not {dim!r}")


def _read_snake_options(
    rank: int,
    topology: Topology | None,
    ring_dims: int | None = None,
    ring_axes: Sequence[str] | None = None,
    ring_bounds: Sequence[int] | None = None,
    can_split_host_across_rings: bool = True,
    build_ring_across_rings: bool = False,
    rotate_ring_across_rings: bool = False,
) -> tuple[Any, ...]:
    """The checks are in TensorFlow's order."""
    ring_dims = 1 - rank if ring_dims is None else ring_dims
    if ring_dims not in range(-rank, rank + 1):
        raise ValueError(f"ring_dims must be from {-rank} to {rank}, not {ring_dims!r}")
    ring_axes = ("core", "x", "y", "z") if ring_axes is None else tuple(ring_axes)
    if len(ring_axes) != len(_AXES) or set(ring_axes) != set(_AXES):
        raise ValueError(f"ring_axes must have each of {_AXES} once, not {ring_axes}")
    sides = _clients.require(topology).shape
    bounds = sides if ring_bounds is None else integers("ring_bounds", ring_bounds)
    if len(bounds) != len(_AXES):
        raise ValueError(f"ring_bounds must be (x, y, z, cores), not {ring_bounds}")
    flags = can_split_host_across_rings, build_ring_across_rings, rotate_ring_across_rings
    return ring_dims, tuple(map(_AXES.index, ring_axes)), bounds, *flags


def create_mesh(
    dim_names: Sequence[str],
    shape: Sequence[int],
    topology: Topology | None = None,
    order: str = "short",
    name: str | None = None,
    **options: Any,
) -> Mesh:
    """Order all cores of a topology, which by default is the one that `initialize` gathered.

    "short" makes the rings of the last dimension as short as it can, then those across them.
    "tensorflow" gives the order of DTensor's `create_tpu_mesh`, and takes its `ring_dims`,
    `ring_axes`, `ring_bounds`, `can_split_host_across_rings`, `build_ring_across_rings` and
    `rotate_ring_across_rings`.
    """
    sizes, names = integers("shape", shape), tuple(dim_names)
    if isinstance(dim_names, str) or len(names) != len(sizes) or len(set(names)) != len(names):
        raise ValueError(
            f"dim_names must have a name of its own for each of shape, not {dim_names!r}"
        )
    if order not in ("short", "tensorflow"):
        raise ValueError(f"order must be 'short' or 'tensorflow', not {order!r}")
    if order == "short" and options:
        raise ValueError(f"{', '.join(options)} is only for order='tensorflow'")
    snakes = () if order == "short" else (_read_snake_options(len(sizes), topology, **options),)
    name = name or "_".join(f"{x}{size}" for x, size in zip(names, sizes, strict=True))
    return Mesh(names, sizes, _clients.require(topology), name, snakes)
