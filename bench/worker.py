"""One contestant's process: python -m bench.worker FOLDER WORKLOAD RUNNER BATCH.

Each line of its input is a JSON list, a method of Worker and its arguments, and is answered by a
line of JSON.
"""

import ctypes
import json
import os
import re
import signal
import statistics
import sys
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bench.runners import RUNNERS, Call
from bench.workloads import OVERHEAD, Array, Files, steps_a_call

LEAST_STEPS_A_ROUND = 3
PR_SET_PDEATHSIG = 1


def _seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _counter(name: str) -> int:
    import tegula

    return int(tegula.stats()[name])


def _save(path: str, outputs: Iterable[tuple[str, Array]]) -> None:
    """As np.savez, but holds one array at a time."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in outputs:
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)


class Worker:
    def __init__(self, files: Files, runner: str, batch: int | None) -> None:
        self.files = files
        self.is_tegula = runner.startswith("tegula")
        self.runner = RUNNERS[runner](files, batch)
        self.steps = steps_a_call(files.workload)
        self.call: Call

    def _counts(self) -> dict[str, int]:
        names = ("clusters", "launches", "product_flops")
        return {name: _counter(name) for name in names if self.is_tegula}

    def start(self, batch: int, output_path: str) -> dict[str, Any]:
        """Makes the first call with this batch size, and saves a later call's outputs."""
        self.call = self.runner.bind(self.files.load_inputs(batch))
        seconds = self.runner.extra_start_seconds + _seconds(self.call)
        before = self._counts()
        start = time.perf_counter()
        output = self.call()
        second_seconds = time.perf_counter() - start
        counts = {name: (now - before[name]) / self.steps for name, now in self._counts().items()}
        if counts.get("launches") == 0 and self.files.workload not in OVERHEAD:
            raise RuntimeError("Tegula launched no kernel")
        trainer = self.runner.trainer
        _save(output_path, trainer.check() if trainer else [("output", output)])
        return {
            **counts,
            "version": self.runner.version,
            "first_call_seconds": seconds,
            "extra_start_seconds": self.runner.extra_start_seconds,
            "second_call_seconds": second_seconds,
        }

    def time(self, duration: float) -> float:
        """The median seconds of a call, or of a step in it, over one round."""
        times: list[float] = []
        end = time.perf_counter() + duration
        while len(times) * self.steps < LEAST_STEPS_A_ROUND or time.perf_counter() < end:
            times.append(_seconds(self.call))
        return statistics.median(times) / self.steps

    def peak_memory(self) -> int:
        # getrusage would include the parent's peak from before exec.
        (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kilobytes) * 1024

    def count_flops(self, batch: int) -> dict[str, float]:
        from bench import flops

        before = _counter("product_flops")
        run = flops.execute(self.runner.network.function(batch), self.files.load_inputs(batch))
        return {
            "flops": run.flops,
            "share": run.share_taken,
            "share_by_counter": (_counter("product_flops") - before) / run.flops,
        }

    def training_sizes(self) -> dict[str, int]:
        return dict(self.runner.trainer.sizes())

    def compiling_batches(self, largest: int) -> list[int]:
        """Calls with every batch size from 1 up, and returns those that ran the compiler."""
        compiling = []
        for batch in range(1, largest + 1):
            before = _counter("compiles")
            self.runner.bind(self.files.load_inputs(batch))()
            if _counter("compiles") != before:
                compiling.append(batch)
        return compiling


def main(folder: str, workload: str, runner: str, batch: str) -> None:
    # A stopped process would otherwise outlive a parent that is killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

    # Whatever a framework prints goes to the log, not between the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    worker = Worker(Files(Path(folder), workload), runner, json.loads(batch))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
