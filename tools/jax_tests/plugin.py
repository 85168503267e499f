"""The pytest plugin that chooses one file's tests and records their outcomes."""

import argparse
import collections
import faulthandler
import fnmatch
import hashlib
import importlib
import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import jax
import pytest

from . import environment, records
from .records import Record
from .suites import SEED, SUITES, Suite

# JAX keeps every executable that it has made, which a long file has no room for.
TESTS_BETWEEN_CLEARING_CACHES = 100


def pytest_configure(config: pytest.Config) -> None:
    options = argparse.Namespace(**json.loads(os.environ["JAX_TESTS_OPTIONS"]))
    suite = SUITES[options.file]
    environment.supply_helpers(Path(options.checkout))
    environment.limit_hypothesis(suite.examples)
    environment.pretend(options.device or suite.device, suite.tpu_version)
    if not options.stock:
        importlib.import_module("tegula.jax")
    config.pluginmanager.register(Recorder(suite, options))


def method_of(item: Any) -> str:
    """Return the `Class.method` that a test is one case of."""
    return str(item.obj.__qualname__)


def name_of(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2]


def sample(items: list[pytest.Item], cases: int | None) -> list[pytest.Item]:
    """Keep some cases of each method, chosen by their names and the seed alone."""
    methods = collections.defaultdict(list)
    for item in items:
        methods[method_of(item)].append(item)

    def rank(item: pytest.Item) -> bytes:
        return hashlib.sha256(f"{SEED} {name_of(item)}".encode()).digest()

    chosen = {item for group in methods.values() for item in sorted(group, key=rank)[:cases]}
    return [item for item in items if item in chosen]


def exclusions(suite: Suite, items: list[pytest.Item]) -> dict[str, str]:
    """Return the reason for each excluded method."""
    methods = {method_of(item) for item in items}
    reasons = {}
    for reason, patterns in suite.excluded.items():
        for pattern in patterns:
            if not (matches := fnmatch.filter(methods, pattern)):
                raise pytest.UsageError(f"The exclusion {pattern} matches no test.")
            reasons.update(dict.fromkeys(matches, reason))
    return reasons


def first_line(report: pytest.TestReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = [line.strip() for line in str(crash.message if crash else report.longrepr).split("\n")]
    lines = [line for line in lines if line]
    # NumPy's assertions leave the line of the exception's name empty.
    return " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]


class Recorder:
    def __init__(self, suite: Suite, options: argparse.Namespace) -> None:
        self.suite = suite
        self.options = options
        self.path = Path(options.records)
        self.reports: list[pytest.TestReport] = []
        self.count = 0

    def launches(self) -> int:
        if self.options.stock:
            return 0
        return int(importlib.import_module("tegula").stats()["launches"])

    def is_due(self, earlier: Record | None) -> bool:
        # A test that is still "running" was interrupted. One that died has been marked as failed.
        if earlier is None or earlier.outcome == "running":
            return True
        return earlier.run != self.options.run and self.options.again in ("all", earlier.outcome)

    # A wrapper, so that the sample is drawn before `-k` applies and does not depend on it.
    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        reasons = exclusions(self.suite, items)
        items[:] = sample(items, None if self.options.whole else self.suite.cases)
        yield
        earlier = records.read(self.path)
        due = [item for item in items if self.is_due(earlier.get(name_of(item)))]
        for item in due:
            if reason := reasons.get(method_of(item)):
                self.write(Record(name_of(item), "excluded", self.options.run, reason))
        items[:] = [item for item in due if method_of(item) not in reasons]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        record = Record(name_of(item), "running", self.options.run)
        self.write(record)
        self.reports.clear()
        launches = self.launches()
        # Only another thread can end a test that hangs in native code.
        faulthandler.dump_traceback_later(self.options.timeout, exit=True)
        result = yield
        faulthandler.cancel_dump_traceback_later()
        record.launched = self.launches() > launches
        self.finish(record)
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.OK

    def finish(self, record: Record) -> None:
        # Set-up, each subtest, the test and tear-down all report. The worst of them counts.
        worst = max(self.reports, key=lambda report: (report.failed, report.skipped))
        record.outcome = "failed" if worst.failed else "skipped" if worst.skipped else "passed"
        record.message = "" if worst.passed else first_line(worst)
        record.seconds = round(sum(report.duration for report in self.reports), 2)
        self.write(record)
        self.count += record.outcome != "skipped"
        if self.count == TESTS_BETWEEN_CLEARING_CACHES:
            self.count = 0
            jax.clear_caches()

    def write(self, record: Record) -> None:
        records.append(self.path, record)
