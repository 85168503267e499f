"""`tegula mesh`."""

import argparse
import json
import math
import re
import sys
from pathlib import Path

from tegula._tables import print_table
from tegula.mesh import Mesh, Topology, _drawing, create_mesh

_MOST_RINGS = 16


def _sizes(name: str, text: str) -> list[int]:
    if not re.fullmatch(r"\d+([x,]\d+)*", text):
        raise ValueError(f"{name} must be sizes like 4x4, not {text!r}")
    return [int(size) for size in re.split("[x,]", text)]


def _read_topology(options: argparse.Namespace) -> Topology:
    if not options.topology:
        return Topology.detect()
    sides = _sizes("--topology", options.topology)
    return Topology(sides + [1] * (4 - len(sides)), options.wrap)


def _print(meshes: dict[str, Mesh]) -> None:
    short = meshes["short"]
    print(f"{short.topology}\n")
    rows = [
        [name, str(size), *("{} / {:.2f}".format(*mesh.hops(name)) for mesh in meshes.values())]
        for name, size in zip(short.dim_names, short.shape, strict=True)
    ]
    print_table(["DIM", "SIZE", *(f"{order.upper()}: WORST / MEAN" for order in meshes)], rows)
    for order, mesh in meshes.items():
        print(f"\nRings of {mesh.dim_names[-1]} in the {order} order, as x,y,z,core:")
        for ring in mesh.rings()[:_MOST_RINGS]:
            print(" ", *(",".join(map(str, mesh.cores[cell])) for cell in ring))
        if len(mesh.rings()) > _MOST_RINGS:
            print("  ... and more, which --json lists")


def run(options: argparse.Namespace) -> None:
    topology = _read_topology(options)
    shape = _sizes("shape", options.shape) if options.shape else [math.prod(topology.shape)]
    names = options.names.split(",") if options.names else [f"dim{i}" for i in range(len(shape))]
    meshes = {"short": create_mesh(names, shape, topology)}
    try:
        meshes["tensorflow"] = create_mesh(names, shape, topology, "tensorflow")
    except ValueError as error:
        print(f"TensorFlow has no order for it: {error}", file=sys.stderr)
    if options.svg:
        Path(options.svg).write_text(_drawing.draw(meshes))
    if not options.json:
        _print(meshes)
        return
    report = {
        order: {"cores": mesh.cores, "hops": {x: mesh.hops(x)._asdict() for x in names}}
        for order, mesh in meshes.items()
    }
    print(json.dumps(report))
