"""Calls one workload with Tegula over and over in this process, for a profiler to watch."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from bench import environments
from bench.contestants import contestants_of
from bench.worker import Worker
from bench.workloads import DEFAULT_FOLDER, WORKLOADS, Files


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.loop", description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--stock", action="store_true", help="without Tegula")
    parser.add_argument("--unknown-batch", action="store_true", help="trace with no batch size")
    parser.add_argument("--perf", metavar="FILE", help="run `perf record` on the loop alone")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER)
    options = parser.parse_args()

    files = Files(options.folder.resolve(), options.workload)
    batch = WORKLOADS[options.workload].batch
    environments.ensure_weights(files)
    contestants = contestants_of(options.workload)
    stock = next(contestant for contestant in contestants.values() if contestant.stock)
    runner = (stock if options.stock else contestants["tegula"]).runner
    worker = Worker(files, runner, None if options.unknown_batch else batch)
    with tempfile.NamedTemporaryFile(suffix=".npz") as output:
        facts = worker.start(batch, output.name)
    print(f"first call: {facts['first_call_seconds']:.1f} s")
    if "launches" in facts:
        print(f"clusters: {facts['clusters']:g}, kernels: {facts['launches']:g}")

    profiler = None
    if options.perf:
        command = ["perf", "record", "-o", options.perf, "-p", str(os.getpid())]
        profiler = subprocess.Popen([*command, "sleep", str(options.seconds)])
    for _ in range(options.seconds):
        print(f"{1e3 * worker.time(1.0):.3f} ms", flush=True)
    if profiler:
        profiler.wait()


if __name__ == "__main__":
    main()
