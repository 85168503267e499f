"""Builds and runs peak.c."""

import os
import platform
import subprocess
from pathlib import Path


def core_count() -> int:
    return len(os.sched_getaffinity(0))


class Peak:
    """The host's peak in GFLOP/s, one sample a round."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.program = folder / "peak"
        self.samples: list[float] = []
        native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
        flags = ["-O3", native, "-ffp-contract=fast", "-pthread"]
        source = Path(__file__).with_suffix(".c")
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", self.program], check=True)

    def sample(self) -> None:
        self.samples.append(float(subprocess.check_output([self.program, str(core_count())])))
