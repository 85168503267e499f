"""The method: check every contestant's output, then time them in turn and compare by round."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bench.environments import ContestantError
from bench.process import Process
from bench.workloads import Array, Outputs, relative_error

TOLERANCE = 1e-4

# Rounding turns a few of a step's millions of ReLUs and maxima the other way: the stock settings
# differ among themselves by nearly a hundredth on the convnet.
CHANGE_TOLERANCE = 4e-2

# Some gradients are zero but for rounding, such as that of a bias before a batch norm. So a change
# counts as at least this share of the median one of its kind.
LEAST_CHANGE = 0.05

LEAST_ROUNDS = 7
ROUND_SECONDS = 0.35

# What is known of one contestant, as it goes into JSON. It has "failure" if it has no "seconds".
Entry = dict[str, Any]


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """The median of the rounds' ratios, which a change in the host's load hardly moves."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def _require(error: float, tolerance: float, name: str) -> float:
    if not error < tolerance:
        raise ContestantError(f"wrong answer: relative error {error:.1e} in {name}")
    return error


def _magnitude(array: Array) -> float:
    return float(np.sqrt(np.mean(np.square(array, dtype=np.float64))))


def check_output(actual: Outputs, expected: Outputs) -> float:
    return _require(relative_error(actual["output"], expected["output"]), TOLERANCE, "the output")


def check_step(actual: Outputs, expected: Outputs) -> float:
    """Checks what Trainer.check gives, each variable apart, and returns the largest error."""
    errors = [_require(relative_error(actual["loss"], expected["loss"]), TOLERANCE, "the loss")]
    for kind in ("momentum", "velocity", "weight", "statistic"):
        sizes = {name: _magnitude(expected[name]) for name in expected if name.startswith(kind)}
        for name, size in sizes.items():
            scale = max(size, LEAST_CHANGE * statistics.median(sizes.values()))
            error = _magnitude(actual[name] - expected[name]) / scale
            errors.append(_require(error, CHANGE_TOLERANCE, f"the change of {name}"))
    return max(errors)


class Contest:
    """Contestants on one workload at one batch size. One that fails drops out."""

    def __init__(
        self, batch: int, check: Callable[[Outputs, Outputs], float] = check_output
    ) -> None:
        self.batch = batch
        self._check = check
        self.entries: dict[str, Entry] = {}
        self.running: dict[str, Process] = {}
        self._expected: Outputs | None = None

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
            facts, outputs = self.running[name].start(self.batch)
            error = self._check(outputs, self._expected or outputs)
            self._expected = self._expected or outputs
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
