"""How long discovery takes, on this machine or TEGULA_SYSROOT: python -m bench.discovery."""

import importlib.util
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median

from tegula import _native, discovery

ROUNDS = 15

# Each prints the seconds that it took, imports included.
TIMED = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
PROBE = TIMED.format("from tegula.discovery import has_pallas; assert has_pallas()")
IMPORT = TIMED.format("import jax")


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _python(*arguments: str) -> bytes:
    return subprocess.check_output([sys.executable, *arguments])


def _report(what: str, value: float, most: float) -> None:
    print(f"| {what} | {value:.3g} | {most} | {'met' if value < most else 'missed'} |")


def main() -> None:
    print(f"{len(discovery.accelerators())} accelerators.\n")
    print("| Measure | Median | Under | |\n|---|---|---|---|")
    in_c = median(_seconds(lambda: (_native.host(), _native.survey())) for _ in range(ROUNDS))
    _report("Discovery in C, ms", 1e3 * in_c, 10)
    command = median(_seconds(lambda: _python("-m", "tegula", "devices")) for _ in range(ROUNDS))
    _report("`tegula devices`, s", command, 0.15)
    if importlib.util.find_spec("jax"):
        ratios = (float(_python("-c", PROBE)) / float(_python("-c", IMPORT)) for _ in range(ROUNDS))
        _report("`has_pallas()` over `import jax`", median(ratios), 0.1)


if __name__ == "__main__":
    main()
