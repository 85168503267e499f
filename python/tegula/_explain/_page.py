"""An explanation in HTML, with no script. Its styles reach nothing else in a notebook."""

from collections.abc import Sequence
from html import escape

from tegula._explain._tables import Table

_NUMBERS = frozenset({"Ops", "Count", "Calls", "ms", "Share", "GFLOP/s", "GB/s"})

_STYLE = """
.tegula { font: 14px/1.45 system-ui, sans-serif; max-width: 78em }
.tegula h1 { font-size: 1.5em; margin: 0 0 .2em; overflow-wrap: anywhere }
.tegula h2 { font-size: 1.1em; margin: 1.6em 0 .4em }
.tegula table { border-collapse: collapse; width: 100% }
.tegula th, .tegula td { padding: .25em .9em .25em 0; text-align: left; vertical-align: top }
.tegula th { border-bottom: 1px solid #888 }
.tegula td { border-bottom: 1px solid #8883; unicode-bidi: plaintext }
.tegula td div { max-height: 4.4em; overflow: auto; overflow-wrap: break-word }
.tegula .number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.tegula .bars td { border: 0; vertical-align: middle }
.tegula .bars td:last-child { width: 60% }
.tegula .bar { background: #2a78b8; height: 1.1em; min-width: 1px }
"""


def _draw_bars(bars: Sequence[tuple[str, int]]) -> str:
    longest, total = max(1, *(x for _, x in bars)), max(1, sum(x for _, x in bars))
    rows = "".join(
        f'<tr><td>{escape(name)}<td class="number">{time / 1e6:.2f} ms<td class="number">'
        f'{time / total:.0%}<td><div class="bar" style="width: {time / longest:.1%}"></div>'
        for name, time in bars
    )
    return f'<h2>Where the time goes</h2><table class="bars">{rows}</table>'


def _draw_table(table: Table) -> str:
    kinds = [' class="number"' if x in _NUMBERS else "" for x in table.header]

    def draw_row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(kinds, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}><div>{escape(x)}</div></{tag}>" for kind, x in pairs)

    rows = [draw_row("th", table.header), *(draw_row("td", row) for row in table.rows)]
    return f"<h2>{table.title}</h2><table>" + "\n".join(rows) + "</table>"


def draw(title: str, summary: str, bars: Sequence[tuple[str, int]], tables: Sequence[Table]) -> str:
    parts = [_draw_bars(bars) if bars else "", *map(_draw_table, tables)]
    head = f"<style>{_STYLE}</style><h1>{escape(title)}</h1><p>{escape(summary)}</p>"
    # The classes keep a notebook from reading dollar signs as mathematics.
    return f'<div class="tegula tex2jax_ignore mathjax_ignore">{head}{"".join(parts)}</div>'


def wrap(title: str, body: str) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><meta name="color-scheme"'
        f' content="light dark"><title>{escape(title)}</title><body style="margin: 2em">{body}\n'
    )
