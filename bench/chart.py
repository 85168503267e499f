"""Draws the inference suite's speeds: python -m bench.chart RESULTS.json CHART.svg."""

import json
import sys
from pathlib import Path

from bench.contestants import RUNTIMES
from bench.report import Record, speedup

COLOURS = dict(
    zip((*RUNTIMES, "tegula"), ("#c9ced6", "#98a2b3", "#667085", "#c8552d"), strict=True)
)
WIDTH, LEFT, TOP, BAR, GAP = 720, 220, 44, 16, 14
LONGEST_BAR = 430


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y + 12}" text-anchor="{anchor}">{words}</text>'


def draw(records: dict[str, Record]) -> str:
    """A bar for each contestant that was timed, in a group for each workload."""
    speeds = {
        workload: {name: speed for name in COLOURS if (speed := speedup(record["entries"], name))}
        for workload, record in records.items()
    }
    unit = LONGEST_BAR / max(max(group.values()) for group in speeds.values())
    parts, y = [_text(12, 10, "Speed over the best stock setting of TensorFlow")], TOP
    for workload, group in speeds.items():
        parts.append(_text(12, y, workload))
        for name, speed in group.items():
            size = f'width="{speed * unit:.0f}" height="{BAR - 2}"'
            parts.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{COLOURS[name]}"/>')
            parts.append(_text(LEFT - 8, y, name, "end"))
            parts.append(_text(LEFT + max(speed, 1) * unit + 6, y, f"{speed:.2f}"))
            y += BAR
        y += GAP
    line = f'<path d="M{LEFT + unit:.0f} {TOP - 6}V{y - 8}" stroke="#222" stroke-dasharray="3"/>'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
            'font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            line,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    results, chart = map(Path, sys.argv[1:])
    chart.write_text(draw(json.loads(results.read_text())["inference"]))
