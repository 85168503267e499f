"""The method: check every contestant's output, then time them in turn and compare by round."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bench.environments import ContestantError
from bench.process import Process
from bench.workloads import Array, relative_error

TOLERANCE = 1e-4
LEAST_ROUNDS = 7
ROUND_SECONDS = 0.35

# What is known of one contestant, as it goes into JSON. It has "failure" if it has no "seconds".
Entry = dict[str, Any]


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """The median of the rounds' ratios, which a change in the host's load hardly moves."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


class Contest:
    """Contestants on one workload at one batch size. One that fails drops out."""

    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.entries: dict[str, Entry] = {}
        self.running: dict[str, Process] = {}
        self._expected: Array | None = None

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[Entry]:
        entry = self.entries.setdefault(name, {})
        try:
            yield entry
        except ContestantError as error:
            entry["failure"] = str(error)
            entry.pop("seconds", None)
            self.dismiss(name)

    def enter(self, name: str, start: Callable[[], Process]) -> None:
        """Makes a contestant's first call, and checks its output against the first one's."""
        with self.attempt(name) as entry:
            self.running[name] = start()
            facts, output = self.running[name].start(self.batch)
            error = relative_error(output, output if self._expected is None else self._expected)
            if not error < TOLERANCE:
                raise ContestantError(f"wrong answer: relative error {error:.1e}")
            if self._expected is None:
                self._expected = output
            entry.update(facts, error=error)

    def take_turns(self, rounds: int, after_round: Callable[[], None] = lambda: None) -> None:
        names = list(self.running)
        for _ in range(rounds):
            for name in filter(self.running.__contains__, names):
                with self.attempt(name) as entry:
                    seconds = self.running[name].ask("time", ROUND_SECONDS)
                    entry.setdefault("seconds", []).append(seconds)
            names = names[1:] + names[:1]
            after_round()
        for name in list(self.running):
            with self.attempt(name) as entry:
                entry["peak_bytes"] = self.running[name].ask("peak_memory")

    def dismiss(self, name: str) -> None:
        if name in self.running:
            self.running.pop(name).close()

    def close(self) -> None:
        for name in list(self.running):
            self.dismiss(name)
