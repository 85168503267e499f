"""Runs `tegula conformance` in a new process."""

import json
import os
import subprocess
import sys

FAMILIES_WITH_GROUPS = {
    "attention",
    "attention_gradient",
    "map",
    "philox",
    "rows",
    "scan",
    "scatter",
    "sort",
    "staged",
    "windows",
}
HOST_FAMILIES = FAMILIES_WITH_GROUPS | {"matmul", "pack", "winograd", "winograd_gradient"}


def command(*arguments, **variables):
    return subprocess.run(
        [sys.executable, "-m", "tegula", "conformance", *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=7200,
        check=False,
    )


def report_of(device, *arguments, **variables):
    process = command("--device", device, "--json", *arguments, **variables)
    assert process.returncode in (0, 1), process.stdout + process.stderr
    report = json.loads(process.stdout)
    assert report["success"] == (process.returncode == 0)
    return report | {"stderr": process.stderr}


def cases_of(report, outcome):
    """The message of each case with that outcome, by name."""
    return {case["name"]: case["message"] for case in report["cases"] if case["outcome"] == outcome}


def check_passes(device, *, full, seed, **variables):
    """The suite, or without `full` its quick sample, passes and reaches every family."""
    report = report_of(device, "--seed", seed, *([] if full else ["--quick"]), **variables)
    assert cases_of(report, "failed") == {}
    assert report["success"]
    reached = {family for family, count in report["families"].items() if count}
    assert reached == (HOST_FAMILIES if device == "cpu:0" else FAMILIES_WITH_GROUPS)
    return report
