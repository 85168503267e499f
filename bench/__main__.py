"""The benchmark's command line."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import report
from bench.contest import LEAST_ROUNDS
from bench.contestants import NAMES, contestants_of
from bench.environments import progress
from bench.report import Record
from bench.suites import SUITES, Job, Suite
from bench.workloads import DEFAULT_FOLDER, WORKLOADS, Files

DEFAULT_SUITES = ["inference", "training", "matmul", "pallas", "ops"]

Results = dict[str, dict[str, Record]]  # By suite, then by workload.


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Tegula's benchmark.")

    def names(flag: str, choices: list[str], default: list[str] | None, text: str) -> None:
        text = f"{text}; from {', '.join(choices)}"
        parser.add_argument(
            flag[1:3], flag, nargs="+", choices=choices, default=default, metavar="NAME", help=text
        )

    names("--suites", [*SUITES], DEFAULT_SUITES, f"by default {', '.join(DEFAULT_SUITES)}")
    names("--workloads", [*WORKLOADS], None, "only these of the suites' workloads")
    everyone = [*NAMES, "stock"]
    names("--contestants", everyone, None, "instead of the suites' own")
    parser.add_argument("--rounds", type=int, default=LEAST_ROUNDS, help="at least %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every measurement")
    parser.add_argument("--resume", action="store_true", help="keep what FILE has, bar failures")
    parser.add_argument(
        "--folder", type=Path, default=DEFAULT_FOLDER, help="for environments, weights and logs"
    )

    options = parser.parse_args(arguments)
    if options.rounds < LEAST_ROUNDS:
        parser.error(f"--rounds must be at least {LEAST_ROUNDS}")
    if options.resume and not options.json:
        parser.error("--resume needs --json")
    for workload in options.workloads or ():
        homes = [name for name, suite in SUITES.items() if workload in suite.workloads]
        if not set(homes) & set(options.suites):
            parser.error(f"{workload} needs --suites {' or '.join(homes)}")
    return options


def choose_contestants(suite: Suite, workload: str, asked: list[str] | None) -> list[str]:
    """In the order of their table. NumPy runs only where the suite has it."""
    chosen = set(asked or suite.contestants) - ({"numpy"} - set(suite.contestants))
    table = contestants_of(workload)
    return [n for n, c in table.items() if n in chosen or (c.stock and "stock" in chosen)]


def save(path: Path, results: Results) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(path)


def run_suite(name: str, options: argparse.Namespace, results: Results) -> dict[str, Record]:
    suite, records = SUITES[name], results.setdefault(name, {})
    asked = [w for w in suite.workloads if not options.workloads or w in options.workloads]
    fields = {w: choose_contestants(suite, w, options.contestants) for w in asked}
    chosen = [workload for workload in asked if fields[workload]]
    for workload in chosen:
        if workload in records and not report.failures(records[workload]):
            continue
        progress(f"{name}: {workload}")
        files = Files(options.folder.resolve(), workload)
        job = Job(suite.workloads[workload], files, fields[workload], options.rounds)
        records[workload] = suite.measure(job)
        if options.json:
            save(options.json, results)
    return {workload: records[workload] for workload in chosen}


def main(arguments: Sequence[str]) -> int:
    """Return 1 if Tegula failed a workload. A peer's failure is only reported."""
    options = parse(arguments)
    resumed = options.resume and options.json.exists()
    results: Results = json.loads(options.json.read_text()) if resumed else {}
    has_failed = False
    for name in options.suites:
        if records := run_suite(name, options, results):
            print(f"## {name}\n\n{SUITES[name].render(records)}{report.notes(records)}", flush=True)
            has_failed |= report.has_tegula_failed(records)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
