"""`tegula doctor`. What may crash or hang is tried in a process of its own."""

import functools
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tegula import _native, discovery

_SECONDS = 120

_KERNEL = """
from tegula import ops
import numpy as np, sys
x = np.arange(3, dtype=np.float32)
y = ops.softmax(x, device=sys.argv[1])
assert np.allclose(y, np.exp(x) / np.exp(x).sum(), atol=1e-5), f"a softmax gave {y}"
"""

_DRIVERS = """
import json, sys
from tegula import _native
print(json.dumps(_native.census(sys.argv[1])))
"""

# The packages that may hold each framework, and the name of Tegula's module and extra for it.
_FRAMEWORKS = {
    "TensorFlow": (
        ("tensorflow", "tensorflow-cpu", "tensorflow-aarch64", "tf-nightly"),
        "tensorflow",
    ),
    "JAX": (("jax",), "jax"),
    "PyTorch": (("torch",), "torch"),
}

# For the families that Tegula has a driver for.
_CURES = {
    "nvidia": "install NVIDIA's driver and NVRTC, and set CUDA_HOME",
    "musa": "install the MUSA SDK, and set MUSA_HOME",
    "amd": "install ROCm's OpenCL runtime",
    "intel": "install Intel's OpenCL runtime (intel-opencl-icd)",
}


class Finding(NamedTuple):
    subject: str
    state: str  # "ok", "absent" or "failed"
    detail: str
    cure: str | None = None


class _TrialError(Exception):
    pass


def _try(source: str, *arguments: str, **variables: str) -> str:
    """Return the last line that it prints."""
    # Each device has its own trial.
    environment = os.environ | {"TEGULA_DEVICES": "none", "TEGULA_DISABLE": "0", **variables}
    command = [sys.executable, "-P", "-c", source, *arguments]
    try:
        process = subprocess.run(
            command, env=environment, capture_output=True, errors="replace", timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise _TrialError(f"it did not answer within {_SECONDS} s") from None
    if process.returncode < 0:
        raise _TrialError(f"it ended the process with signal {-process.returncode}")
    if process.returncode != 0:
        lines = process.stderr.rpartition("Traceback (most recent call last):\n")[2].splitlines()
        raise _TrialError(" ".join(x for x in lines if not x.startswith(" "))[:600])
    return process.stdout.rstrip().rpartition("\n")[2]


def _judge(subject: str, trial: Callable[[], object], detail: str, cure: str) -> Finding:
    try:
        trial()
    except (_TrialError, RuntimeError) as error:
        return Finding(subject, "failed", str(error), cure)
    return Finding(subject, "ok", detail)


def _check_compiler() -> Finding:
    """An empty cache makes it run."""
    with tempfile.TemporaryDirectory() as cache:
        return _judge(
            "compiler",
            lambda: _try(_KERNEL, "cpu:0", TEGULA_CACHE_DIR=cache),
            "cpu:0 ran a kernel that was compiled afresh",
            "install gcc or clang, or `pip install 'tegula[cc]'`, or name one in TEGULA_CC",
        )


def _check_cache() -> Finding:
    try:
        return Finding("cache", "ok", _native.check_cache())
    except RuntimeError as error:
        cure = "set TEGULA_CACHE_DIR to a folder that only you can write"
        return Finding("cache", "failed", str(error), cure)


def _check_driver(driver: str, addresses: set[str]) -> Iterator[Finding]:
    """Adds the bus addresses of the devices that work."""
    cure = "update the vendor's driver; `tegula conformance --device {}` shows more"
    try:
        absence, devices = json.loads(_try(_DRIVERS, driver))
    except _TrialError as error:
        yield Finding(driver, "failed", str(error), "reinstall or remove the vendor's driver")
        return
    if absence:
        yield Finding(driver, "absent", absence.removeprefix(f"{driver}: "))
    for device, name, address in devices:
        detail = f"{name} ran a kernel"
        finding = _judge(
            device, functools.partial(_try, _KERNEL, device), detail, cure.format(device)
        )
        addresses.update([address] if finding.state == "ok" else [])
        yield finding


def _check_accelerators(addresses: set[str]) -> Iterator[Finding]:
    found = discovery.accelerators()
    for each in found:
        subject, cure = f"{each.family}:{each.position}", _CURES.get(each.family)
        detail = "; ".join(filter(None, (each.name, each.reason, each.notes)))
        if not each.usable and any(x.usable and x.family == each.family for x in found):
            yield Finding(subject, "absent", detail)  # As in a container that has only some.
        elif not each.usable:
            yield Finding(subject, "failed", detail, "see that this user can open its device node")
        elif cure and each.visible and each.bus_address and each.bus_address not in addresses:
            yield Finding(subject, "failed", f"{detail}; no driver of Tegula's runs on it", cure)
        else:
            yield Finding(subject, "ok", detail)


def _check_framework(name: str, packages: tuple[str, ...], extra: str) -> Finding:
    cure = f"pip install 'tegula[{extra}]'"
    versions = [x.version for each in packages for x in importlib.metadata.distributions(name=each)]
    if not versions:
        return Finding(name, "absent", f"not installed; `{cure}` brings it")
    source = f"import tegula.{extra}"
    finding = _judge(name, lambda: _try(source, TEGULA_STRICT="1"), f"{source} works", cure)
    return finding._replace(detail=f"{versions[0]}: {finding.detail}")


def _examine() -> Iterator[Finding]:
    try:
        is_off = _native.settings()["disable"]
        discovery.accelerators()
    except ValueError as error:
        yield Finding("variables", "failed", str(error), "correct or unset that variable")
        return
    if is_off:
        yield Finding("variables", "failed", "Tegula is turned off", "unset TEGULA_DISABLE")
    yield _check_compiler()
    yield _check_cache()
    drivers, failure = _native.drivers()
    if failure:
        yield Finding("drivers", "failed", failure, "correct TEGULA_DRIVER_PATH")
    addresses: set[str] = set()
    for driver in drivers:
        if driver != "cpu":
            yield from _check_driver(driver, addresses)
    yield from _check_accelerators(addresses)
    for name, (packages, extra) in _FRAMEWORKS.items():
        yield _check_framework(name, packages, extra)


def report(*, as_json: bool) -> int:
    """Print each finding as it is made, and return the exit code."""
    findings = []
    for finding in _examine():
        findings.append(finding)
        if not as_json:
            print(f"{finding.state:<8}{finding.subject:<12}{finding.detail}", flush=True)
            if finding.cure:
                print(f"{'':<20}Cure: {finding.cure}", flush=True)
    if as_json:
        print(json.dumps([finding._asdict() for finding in findings], indent=2))
    return int(any(finding.state == "failed" for finding in findings))
