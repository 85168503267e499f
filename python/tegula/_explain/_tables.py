"""What an explanation says, whether as text or as a page."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_MOST_BARS = 15


class Row(NamedTuple):
    """The events of src/trace/events.h that are alike, summed."""

    kind: str
    name: str | None
    detail: str | None
    origin: str | None
    device: str
    calls: int
    size: int
    nanoseconds: int
    bytes: int
    flops: int

    @property
    def layer(self) -> str:
        """That of a kernel's first op, which is its product or reduction if it has one."""
        if self.detail:
            first = self.detail.partition(", ")[0]
            return first.rpartition("/")[0] or first
        return self.origin or self.name or ""

    @property
    def ops(self) -> str:
        return ", ".join(x.removeprefix(f"{self.layer}/") for x in (self.detail or "").split(", "))


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def _timed(rows: Sequence[Row]) -> list[Row]:
    return sorted((x for x in rows if x.kind in ("launch", "copy")), key=lambda x: -x.nanoseconds)


def _rate(amount: int, row: Row) -> str:
    return f"{amount / row.nanoseconds:.1f}" if amount and row.nanoseconds else "-"


def _list_kernels(rows: Sequence[Row]) -> Table:
    timed = _timed(rows)
    total = sum(row.nanoseconds for row in timed) or 1
    header = ("Layer", "Kernel", "Device", "Calls", "ms", "Share", "GFLOP/s", "GB/s", "Fused ops")
    cells = [
        (
            x.layer,
            x.name or "",
            x.device,
            str(x.calls),
            f"{x.nanoseconds / 1e6:.3f}",
            f"{x.nanoseconds / total:.1%}",
            _rate(x.flops, x),
            _rate(x.bytes, x),
            x.ops,
        )
        for x in timed
    ]
    return Table("Kernels", header, cells)


def _list_left(rows: Sequence[Row]) -> Table:
    names: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        if row.kind == "left":
            names.setdefault((row.name or "", row.detail or ""), []).append(row.origin or "")
    cells = [(op, str(len(found)), why, ", ".join(found)) for (op, why), found in names.items()]
    return Table("Left to the framework", ("Op", "Count", "Why", "Names"), cells)


def make_tables(rows: Sequence[Row]) -> list[Table]:
    cells = [(x.name or "", str(x.size), x.detail or "") for x in rows if x.kind == "cluster"]
    tables = (
        Table("Clusters", ("Cluster", "Ops", "Names"), cells),
        _list_left(rows),
        _list_kernels(rows),
    )
    return [table for table in tables if table.rows]


def make_bars(rows: Sequence[Row]) -> list[tuple[str, int]]:
    """The nanoseconds of the slowest layers, and of the rest."""
    layers: Counter[str] = Counter()
    for row in _timed(rows):
        layers[row.layer] += row.nanoseconds
    bars = layers.most_common(_MOST_BARS)
    if rest := len(layers) - len(bars):
        bars.append((f"{rest} others", layers.total() - sum(time for _, time in bars)))
    return bars
