"""The hops of Tegula's meshes beside TensorFlow's and JAX's: python -m bench.meshes."""

import importlib.util
import math
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import mean, median
from types import SimpleNamespace
from typing import Any

from tegula.mesh import Hops, Topology, create_mesh

SLICES = {
    "Power of two": "2x2 2x4 4x4 4x8 8x8 16x16 2x2x2 2x2x4 2x4x4 4x4x4 4x4x8 4x8x8 8x8x8",
    "Irregular": "8x1 3x3 4x3 3x4 5x5 6x5 6x6 7x7 3x3x3 4x4x3 6x2x2 5x5x5",
}
NAMES = ("across", "ring")

Cores = Sequence[Sequence[int]]


def cases(slices: str, wrap: bool) -> Iterator[tuple[Topology, tuple[int, int]]]:
    """Each slice with each ring of three cores or more that divides it."""
    for text in SLICES[slices].split():
        sides = [*map(int, text.split("x")), 1][:3]
        count = math.prod(sides)
        for size in range(3, count + 1):
            if count % size == 0:
                yield Topology((*sides, 1), wrap), (count // size, size)


def count_hops(topology: Topology, cores: Cores, shape: Sequence[int], dim: int) -> Hops:
    """From the coordinates alone, so that it serves any builder."""
    stride = math.prod(shape[dim + 1 :])
    span = stride * shape[dim]
    steps = []
    for cell, core in enumerate(cores):
        after = cores[cell - cell % span + (cell + stride) % span]
        axes = zip(core, after, topology.shape, topology.wrap, strict=False)
        steps.append(
            sum(min(abs(a - b), n - abs(a - b) if wraps else n) for a, b, n, wraps in axes)
        )
    return Hops(max(steps), mean(steps))


def _tegula(**options: Any) -> Callable[[Topology, Sequence[int]], Cores]:
    return lambda topology, shape: create_mesh(NAMES, shape, topology, **options).cores


def _jax(topology: Topology, shape: Sequence[int]) -> Cores:
    """On made-up devices: v5e in a plane, and v5p in a box."""
    from jax.experimental import mesh_utils

    kind = "TPU v5 lite" if topology.shape[2] == 1 else "TPU v5p"
    places = sorted((core[:3] for own in topology.clients for core in own), key=lambda x: x[::-1])
    devices: Any = [
        SimpleNamespace(
            id=i, coords=x, core_on_chip=0, device_kind=kind, platform="tpu", process_index=0
        )
        for i, x in enumerate(places)
    ]
    mesh = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    return [device.coords for device in mesh.flat]


def _summarize(build: Callable[..., Cores], slices: str, wrap: bool) -> str:
    along, across = [], []
    for topology, shape in cases(slices, wrap):
        try:
            cores = build(topology, shape)
        except (AssertionError, NotImplementedError, ValueError):
            continue
        along.append(count_hops(topology, cores, shape, 1))
        if shape[0] > 2:
            across.append(count_hops(topology, cores, shape, 0))
    cells = [f"{sum(x.worst == 1 for x in along)} of {len(along)}"]
    cells += [
        f"{max(x.worst for x in hops)} / {mean(x.mean for x in hops):.2f}"
        for hops in (along, across)
    ]
    return " | ".join(cells)


def _time_large() -> float:
    start = time.perf_counter()
    create_mesh(NAMES, (64, 128), Topology((16, 16, 32, 1), wrap=True))
    return time.perf_counter() - start


def main() -> None:
    builders = {
        "`short`": _tegula(),
        "TensorFlow": _tegula(order="tensorflow"),
        "TensorFlow, ring across rings": _tegula(order="tensorflow", build_ring_across_rings=True),
    }
    if importlib.util.find_spec("jax"):
        builders["JAX"] = _jax
    columns = " | ".join(f"{x}: one hop | Along | Across" for x in ("Open", "Torus"))
    print(f"| Slices | Order | {columns} |\n" + "|---" * 8 + "|")
    for slices in SLICES:
        for name, build in builders.items():
            figures = " | ".join(_summarize(build, slices, wrap) for wrap in (False, True))
            print(f"| {slices} | {name} | {figures} |")
    print(f"\nA 16x16x32 slice and its mesh take {median(_time_large() for _ in range(9)):.3f} s.")


if __name__ == "__main__":
    main()
