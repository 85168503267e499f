"""Sets up what contestants need (packages, weights, ONNX files) and starts their processes."""

import functools
import importlib.util
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from bench.contestants import ENVIRONMENTS
from bench.workloads import NETWORKS, ROOT, Files

# Runs a command in a network namespace that has only loopback.
ISOLATE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up 2>/dev/null; exec "$@"', "sh"]


class ContestantError(Exception):
    """A contestant could not be installed or run, or gave a wrong answer."""


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def new_log(folder: Path, name: str) -> Path:
    log = folder / "logs" / f"{name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("")
    return log


def failure(what: str, status: int, log: Path) -> ContestantError:
    progress(f"{what} failed; see {log}")
    lines = log.read_text(errors="replace").strip().splitlines()
    causes = [line for line in lines if "error" in line.lower()] or lines
    cause = f": {causes[-1].strip()[:200]}" if causes else ""
    return ContestantError(f"{what} ended with status {status}{cause}")


def variables(extra: Mapping[str, str]) -> dict[str, str]:
    """The caller's variables, less those that would turn one contestant into another."""
    chosen_here = ("TF_ENABLE_ONEDNN_OPTS", "TF_XLA_FLAGS", "TF_PLUGGABLE_DEVICE_LIBRARY_PATH")
    kept = {name: value for name, value in os.environ.items() if name not in chosen_here}
    return kept | {"KERAS_BACKEND": "tensorflow", "TEGULA_DISABLE": "1", **extra}


def _run(what: str, command: list[str], log: Path, extra: Mapping[str, str]) -> None:
    with log.open("a") as output:
        status = subprocess.call(
            command, cwd=ROOT, env=variables(extra), stdout=output, stderr=output
        )
    if status != 0:
        raise failure(what, status, log)


@functools.cache
def _isolation() -> list[str]:
    try:
        subprocess.run([*ISOLATE, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        progress("This machine allows no network namespace: peers run without one.")
        return []
    return ISOLATE


def python(folder: Path, environment: str | None) -> list[str]:
    """The command for an environment's Python, which is installed at its first use."""
    if environment is None:
        return [sys.executable]
    home = folder / "envs" / environment
    interpreter = str(home / "bin" / "python")
    packages = ENVIRONMENTS[environment]
    stamp = home / "installed.txt"
    if not stamp.exists() or tuple(stamp.read_text().split()) != packages:
        what, log = f"installing {environment}", new_log(folder, f"install.{environment}")
        progress(what)
        _run(what, [sys.executable, "-m", "venv", "--clear", str(home)], log, {})
        _run(what, [interpreter, "-m", "pip", "install", *packages], log, {})
        stamp.write_text("\n".join(packages))
    return [*_isolation(), interpreter]


def lend_tegula(folder: Path) -> str:
    """A folder for PYTHONPATH that has this environment's Tegula, and no other package."""
    spec = importlib.util.find_spec("tegula")
    if not spec or not spec.origin:
        raise ContestantError("Tegula is not installed")
    link = folder / "lent" / "tegula"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(Path(spec.origin).parent)
    return str(link.parent)


def _make(files: Files, module: str, environment: str | None) -> None:
    what = f"{module} {files.workload}"
    command = [*python(files.folder, environment), "-m", module, str(files.folder), files.workload]
    progress(what)
    log = new_log(files.folder, f"{files.workload}.{module}")
    _run(what, command, log, {"TF_ENABLE_ONEDNN_OPTS": "0"})


def ensure_weights(files: Files) -> None:
    if files.workload in NETWORKS and not files.weights.exists():
        files.onnx.unlink(missing_ok=True)
        _make(files, "bench.prepare", None)


def ensure_onnx(files: Files) -> None:
    if not files.onnx.exists():
        _make(files, "bench.export", "export")
