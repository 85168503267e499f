"""Turns the records of a stock run and a Tegula run into Markdown."""

import collections
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import records
from .records import Record
from .suites import SUITES

COLUMNS = (
    "File",
    "Device",
    "Excluded",
    "Run",
    "Stock passes",
    "Tegula passes of those",
    "Tegula passes in all",
    "With a launch",
)
KIND_LENGTH = 110


def kind_of(message: str) -> str:
    """Drop from an error what differs between tests: module paths, locations and numbers."""
    message = re.sub(r"^(\w+\.)+", "", message)
    message = re.sub(r"\S+\.py:\d+(:\d+)?:? ?", "", message)
    message = re.sub(r"0x[0-9a-f]+", "0", message)
    return re.sub(r"(?<![\w.])\d[\d.e+-]*", "N", message)[:KIND_LENGTH].replace("|", "/")


def having(outcome: str, results: dict[str, Record]) -> set[str]:
    return {test for test, record in results.items() if record.outcome == outcome}


def share(part: set[str], whole: set[str]) -> str:
    return f"{len(part)} ({len(part) / len(whole):.1%})" if whole else "0"


def row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def table(columns: tuple[str, ...], rows: Iterable[Iterable[object]]) -> str:
    return "\n".join([row(columns), "|---" * len(columns) + "|", *map(row, rows)])


def counts(file: str, stock: dict[str, Record], tegula: dict[str, Record]) -> tuple[object, ...]:
    baseline, passed = having("passed", stock), having("passed", tegula)
    latest = tegula or stock
    run = having("passed", latest) | having("failed", latest)
    return (
        file,
        SUITES[file].device,
        len(having("excluded", latest)),
        len(run),
        len(baseline),
        share(passed & baseline, baseline),
        share(passed, run),
        sum(tegula[test].launched for test in passed),
    )


def failures(file: str, results: dict[str, Record]) -> Iterator[tuple[object, ...]]:
    kinds = collections.defaultdict(list)
    for test in sorted(having("failed", results)):
        kinds[kind_of(results[test].message)].append(test)
    for kind, tests in sorted(kinds.items(), key=lambda entry: -len(entry[1])):
        yield file, len(tests), kind, tests[0]


def markdown(files: list[str], stock_folder: Path, folder: Path) -> str:
    count_rows: list[tuple[object, ...]] = []
    failure_rows: list[tuple[object, ...]] = []
    for file in files:
        stock = records.read(stock_folder / f"{file}.jsonl")
        tegula = {} if folder == stock_folder else records.read(folder / f"{file}.jsonl")
        count_rows.append(counts(file, stock, tegula))
        failure_rows.extend(failures(file, tegula))
    tables = [table(COLUMNS, count_rows)]
    if failure_rows:
        tables.append(table(("File", "Failures", "Kind", "Example"), failure_rows))
    return "\n\n".join(tables)
