"""Explanations of a run: what was clustered, what was left and why, and where the time went."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tegula import _native
from tegula._explain import _page
from tegula._explain._tables import Row, make_bars, make_tables
from tegula._tables import format_table

_WIDEST_CELL = 72


def _fit(cell: str) -> str:
    """A name must not move a terminal's cursor."""
    text = "".join(x if x.isprintable() else ascii(x)[1:-1] for x in cell)
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


class Explanation:
    """`str` gives it as text, and a notebook shows it as a page."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._seconds = 0.0
        self._rows: Sequence[Row] = ()

    def __repr__(self) -> str:
        parts = [_fit(self._title), self._summarize()]
        for table in make_tables(self._rows):
            rows = [list(map(_fit, row)) for row in table.rows]
            parts.append(f"\n{table.title}\n{format_table(table.header, rows)}")
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        return _page.draw(
            self._title, self._summarize(), make_bars(self._rows), make_tables(self._rows)
        )

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """One page, which loads nothing else."""
        page = _page.wrap(self._title, self._repr_html_())
        Path(path).write_text(page, encoding="utf-8", errors="replace")

    def _summarize(self) -> str:
        def total(kind: str) -> float:
            return sum(row.nanoseconds for row in self._rows if row.kind == kind) / 1e9

        launches = sum(row.calls for row in self._rows if row.kind == "launch")
        if not launches:
            return "Tegula ran no kernel. On the CPU it takes graphs, and no eager ops."
        return (
            f"{launches} launches took {1e3 * total('launch'):.2f} ms of {self._seconds:.2f} s,"
            f" and compiling took {total('compile'):.2f} s."
        )


@contextlib.contextmanager
def explaining(title: str) -> Iterator[Explanation]:
    """It is filled in when the block ends."""
    explanation, start, summary = Explanation(title), time.monotonic(), _native.record(True)
    try:
        yield explanation
    finally:
        explanation._rows = [Row(*row) for row in _native.summarize(summary)]
        explanation._seconds = time.monotonic() - start
