"""Gathers the devices of every process into one topology."""

import importlib
import itertools
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tegula.mesh._topology import Topology

# What a step to another client counts as. A ring then leaves each as seldom as it can.
_NETWORK_HOPS = 8


@dataclass(frozen=True)
class _Gathered:
    topology: Topology
    client: int


_gathered: _Gathered | None = None


def require(topology: Topology | None) -> Topology:
    if topology is None and _gathered:
        return _gathered.topology
    if not isinstance(topology, Topology):
        raise ValueError(
            f"topology must be a Topology unless initialize() was called, not {topology}"
        )
    return topology


def own_client() -> int:
    return _gathered.client if _gathered else 0


def _describe_own(count: int, places: Sequence[Sequence[int]] | None) -> dict[str, Any]:
    """`places` are those that the framework gives its devices in a slice, if it does."""
    detected = Topology.detect()
    if places:
        return {"places": places, "wrap": detected.wrap}
    cores = detected.clients[0]
    if len(detected.clients) > 1 or len(cores) != count:
        pairs = itertools.combinations(range(count), 2)
        return {"chips": count, "cores": 1, "links": [(a, b, 1) for a, b in pairs]}
    chips = list(dict.fromkeys(core[:3] for core in cores))
    links = detected.links or [
        (a, b, 1)
        for a, b in itertools.combinations(range(len(chips)), 2)
        if _are_neighbours(detected, chips[a], chips[b])
    ]
    return {"chips": len(chips), "cores": detected.shape[3], "links": links}


def _are_neighbours(grid: Topology, a: Sequence[int], b: Sequence[int]) -> bool:
    axes = zip(a, b, grid.shape, grid.wrap, strict=False)
    apart = (min(abs(i - j), side - abs(i - j) if wraps else side) for i, j, side, wraps in axes)
    return sum(apart) == 1


def _join(parts: Sequence[dict[str, Any]]) -> Topology:
    if all("places" in part for part in parts):
        return Topology.from_clients([part["places"] for part in parts], parts[0]["wrap"])
    cores = parts[0].get("cores", 0)
    if any(part.get("cores") != cores for part in parts):
        raise ValueError("the clients' chips differ in their kind or their number of cores")
    ends = list(itertools.accumulate((part["chips"] for part in parts), initial=0))
    links, clients = [], []
    for part, (first, end) in zip(parts, itertools.pairwise(ends), strict=True):
        links += [(first + a, first + b, hops) for a, b, hops in part["links"]]
        links += [(a, b, _NETWORK_HOPS) for a in range(first) for b in range(first, end)]
        clients.append([(chip, 0, 0, x) for chip in range(first, end) for x in range(cores)])
    return Topology.from_links(links, cores, clients=clients)


def _choose_framework() -> str:
    if os.environ.get("DTENSOR_JOBS"):
        return "tensorflow"
    jax = sys.modules.get("jax")
    if jax and (jax.distributed.is_initialized() or "tensorflow" not in sys.modules):
        return "jax"
    if "tensorflow" not in sys.modules:
        raise ValueError("framework must be given, unless JAX or TensorFlow has been imported")
    return "tensorflow"


def initialize(framework: str | None = None) -> Topology:
    """Gather every client's devices. Each must call it, and gets the same topology.

    "jax" goes over `jax.distributed`, if the program has initialized that. "tensorflow" goes over
    DTensor's collectives, and joins the clients of DTENSOR_JOBS if that is set.
    """
    global _gathered
    if _gathered:
        raise ValueError("tegula.mesh is initialized already: call shutdown() first")
    modules = {"jax": "tegula.mesh._jax", "tensorflow": "tegula.mesh._dtensor"}
    framework = framework or _choose_framework()
    if framework not in modules:
        raise ValueError(f"framework must be 'jax' or 'tensorflow', not {framework!r}")
    transport = importlib.import_module(modules[framework]).Transport()
    own = json.dumps(_describe_own(*transport.local_devices())).encode()
    longest = max(int(row[0]) for row in transport.gather([len(own)]))
    parts = [json.loads(bytes(map(int, row))) for row in transport.gather(list(own.ljust(longest)))]
    _gathered = _Gathered(_join(parts), transport.client)
    return _gathered.topology


def shutdown() -> None:
    """Forget the topology. Meshes stay as they are, and the framework's clients stay joined."""
    global _gathered
    _gathered = None
