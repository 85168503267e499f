"""The outcome of each test, kept as lines of JSON so that a crash loses nothing."""

import dataclasses
import json
from pathlib import Path
from typing import Literal

# "running" is written before a test starts, and stays if its process dies.
Outcome = Literal["passed", "failed", "skipped", "excluded", "running"]


@dataclasses.dataclass
class Record:
    test: str
    outcome: Outcome
    # When the command that made this record started.
    run: float
    # The first line of the error, or why the test was skipped or excluded.
    message: str = ""
    launched: bool = False
    seconds: float = 0.0


def append(path: Path, record: Record) -> None:
    with path.open("a") as file:
        print(json.dumps(dataclasses.asdict(record)), file=file)


def read(path: Path) -> dict[str, Record]:
    """Return the latest record of each test."""
    lines = path.read_text().splitlines() if path.exists() else []
    records = (Record(**json.loads(line)) for line in lines)
    return {record.test: record for record in records}
