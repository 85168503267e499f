"""Run JAX's own Pallas tests under Tegula, or under stock JAX, and print a table of the outcomes.

A command carries on from the records of earlier ones. `suites.py` lists the files, their samples
and their exclusions.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import records, report
from .suites import SUITES


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools.jax_tests", description=__doc__)
    add = parser.add_argument
    add("checkout", type=Path, help="JAX's source, at the tag of the installed version")
    add("files", nargs="*", metavar="file", help="such as ops_test (default: all)")
    add("--stock", action="store_true", help="run without Tegula, for the baseline")
    add("--results", type=Path, help="the folder of records (default: CHECKOUT/results)")
    add("--name", default="tegula", help="this run's folder in it (default: %(default)s)")
    add("-k", default="", metavar="EXPRESSION", help="only the tests that match, as in pytest")
    add("--again", choices=("failed", "all"), help="repeat tests that already have a record")
    add("--whole", action="store_true", help="take every case, not the sample")
    add("--device", choices=("cpu", "tpu", "gpu"), help="pretend this device for every file")
    add("--timeout", type=int, default=300, help="seconds for one test (default: %(default)s)")
    add("--jobs", type=int, default=1, help="files to run at once (default: %(default)s)")
    add("--verbose", action="store_true", help="show pytest's output instead of logging it")
    add("--report", action="store_true", help="only print the table")
    options = parser.parse_intermixed_args()
    if unknown := [file for file in options.files if file not in SUITES]:
        parser.error(f"unknown file {unknown[0]}; choose from {', '.join(SUITES)}")
    if not (options.checkout / "tests/pallas").is_dir():
        parser.error(f"{options.checkout} has no tests/pallas")
    options.files = options.files or list(SUITES)
    options.results = options.results or options.checkout / "results"
    options.folder = options.results / ("stock" if options.stock else options.name)
    options.run = time.time()
    return options


def run_pytest(file: str, path: Path, options: argparse.Namespace) -> int:
    tests = options.checkout / "tests/pallas"
    command = [sys.executable, "-m", "pytest", str(tests / f"{file}.py"), "-k", options.k]
    command += ["-p", f"{__package__}.plugin", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
    command += ["-c", os.devnull, f"--rootdir={tests}", "--noconftest", "--assert=plain"]
    command += ["--quiet", "--capture=no", "--tb=native", "--disable-warnings"]
    variables = os.environ | {
        "JAX_TESTS_OPTIONS": json.dumps(
            vars(options) | {"file": file, "records": path}, default=str
        ),
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(SUITES[file].devices),
        "TEGULA_STRICT": "1",
        "HYPOTHESIS_STORAGE_DIRECTORY": str(options.results / ".hypothesis"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONFAULTHANDLER": "1",
        "PYTHONHASHSEED": "0",  # Some tests number their cases in the order of a set.
    }
    with path.with_suffix(".log").open("a") as log:
        output = None if options.verbose else log
        return subprocess.run(command, env=variables, stdout=output, stderr=output).returncode


def run_file(file: str, options: argparse.Namespace) -> bool:
    """Run a file to its end, in a new process after each test that kills one."""
    path = options.folder / f"{file}.jsonl"
    path.with_suffix(".log").unlink(missing_ok=True)
    start = time.monotonic()
    while status := run_pytest(file, path, options):
        latest = records.read(path).values()
        dead = [each for each in latest if each.outcome == "running" and each.run == options.run]
        if not dead or status > 1:
            print(f"{file}: pytest failed; see {path.with_suffix('.log')}", file=sys.stderr)
            return False
        dead[0].outcome = "failed"
        dead[0].message = f"Died of {signal.Signals(-status).name}" if status < 0 else "Timed out"
        records.append(path, dead[0])
    print(f"{file}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    return True


def main() -> int:
    options = parse_arguments()
    finished = True
    if not options.report:
        options.folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(options.jobs) as pool:
            finished = all(list(pool.map(lambda file: run_file(file, options), options.files)))
    print(report.markdown(options.files, options.results / "stock", options.folder))
    return 0 if finished else 1


sys.exit(main())
