"""Draws the rings of meshes as SVG, side by side, with a grid for each layer of z."""

import colorsys
import html
import math
from collections.abc import Iterator, Mapping

from tegula.mesh._mesh import Mesh
from tegula.mesh._topology import Core, Topology

_STEP = 44  # From chip to chip.
_MARGIN = 30
_LAYERS_ACROSS = 4


def _place(topology: Topology, core: Core) -> tuple[float, float]:
    """The chips of a graph lie on a circle."""
    x, y, z, own = core
    width, height, _, cores = topology.shape
    shift = 16 * (own / (cores - 1) - 0.5) if cores > 1 else 0
    if topology.links is not None:
        radius, angle = max(1, width / 5) * _STEP, 2 * math.pi * x / width
        return radius + (radius + shift) * math.sin(angle), radius - (radius + shift) * math.cos(
            angle
        )
    row, column = divmod(z, _LAYERS_ACROSS)
    return (column * (width + 0.5) + x) * _STEP + shift, (row * (height + 0.5) + y) * _STEP + shift


def _draw_ring(places: list[tuple[float, float]], colour: str) -> Iterator[str]:
    """A step past other chips bends, so that it does not seem to visit them."""
    for (x, y), (to_x, to_y) in zip(places, places[1:] + places[:1], strict=True):
        is_long = math.hypot(to_x - x, to_y - y) > 1.4 * _STEP
        bend = 22 / math.hypot(to_x - x, to_y - y) if is_long else 0
        middle = (x + to_x) / 2 + bend * (to_y - y), (y + to_y) / 2 - bend * (to_x - x)
        path = f"M{x:.1f} {y:.1f}Q{middle[0]:.1f} {middle[1]:.1f} {to_x:.1f} {to_y:.1f}"
        dashes = ' stroke-dasharray="5 3"' if is_long else ""
        yield f'<path d="{path}" stroke="{colour}"{dashes}/>'
    for x, y in places:
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="{colour}"/>'


def _colour(number: int) -> str:
    parts = colorsys.hls_to_rgb(number * 0.382 % 1, 0.42, 0.7)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def draw(meshes: Mapping[str, Mesh]) -> str:
    """The meshes share a topology. Each has its last dimension's rings, under its title."""
    first = next(iter(meshes.values()))
    xs, ys = zip(*(_place(first.topology, core) for core in first.cores), strict=True)
    width, height = max(max(xs) + 2 * _MARGIN, 300), max(ys) + 3 * _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width * len(meshes):.0f}"'
        f' height="{height:.0f}" font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for position, (title, mesh) in enumerate(meshes.items()):
        worst, mean = mesh.hops()
        caption = html.escape(f"{title}: worst {worst}, mean {mean:.2f}")
        lines.append(f'<g transform="translate({position * width + _MARGIN:.0f} {2 * _MARGIN})">')
        lines.append(f'<text x="-5" y="-32">{caption}</text><g fill="none" stroke-width="2">')
        for number, ring in enumerate(mesh.rings()):
            lines += _draw_ring(
                [_place(mesh.topology, mesh.cores[x]) for x in ring], _colour(number)
            )
        lines.append("</g></g>")
    return "\n".join([*lines, "</svg>\n"])
