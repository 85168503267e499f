"""The benchmark's handle on a contestant's process, which runs only while it answers."""

import contextlib
import json
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench import environments
from bench.contestants import contestants_of
from bench.workloads import ROOT, Files, Outputs


class Process:
    """Starts bench.worker. A batch of None is unknown; `cache` replaces Tegula's code cache."""

    def __init__(
        self, files: Files, name: str, batch: int | None, cache: Path | None = None
    ) -> None:
        contestant = contestants_of(files.workload)[name]
        command = environments.python(files.folder, contestant.environment)
        command += ["-m", "bench.worker", str(files.folder), files.workload]
        command += [contestant.runner, json.dumps(batch)]
        environments.ensure_weights(files)
        if contestant.reads_onnx:
            environments.ensure_onnx(files)

        variables = environments.variables(contestant.variables)
        if contestant.borrows_tegula:
            variables["PYTHONPATH"] = environments.lend_tegula(files.folder)
        if cache:
            variables["TEGULA_CACHE_DIR"] = str(cache)
        self.name = name
        self.log = environments.new_log(files.folder, f"{files.workload}.{name}.{batch or 'any'}")
        with self.log.open("a") as log:
            pipe = subprocess.PIPE
            self.child = subprocess.Popen(
                command, cwd=ROOT, env=variables, stdin=pipe, stdout=pipe, stderr=log, bufsize=0
            )

    def ask(self, method: str, *arguments: object) -> Any:
        """Calls a method of the Worker. Idle thread pools spin, so it is stopped afterwards."""
        assert self.child.stdin and self.child.stdout
        self.child.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            self.child.stdin.write(f"{json.dumps([method, *arguments])}\n".encode())
        answer = self.child.stdout.readline()
        if not answer:
            raise environments.failure(self.name, self.child.wait(), self.log)
        self.child.send_signal(signal.SIGSTOP)
        return json.loads(answer)

    def start(self, batch: int) -> tuple[dict[str, Any], Outputs]:
        """Worker.start's answer, and the outputs."""
        with tempfile.NamedTemporaryFile(suffix=".npz") as output:
            facts = self.ask("start", batch, output.name)
            with np.load(output.name) as archive:
                return facts, dict(archive)

    def close(self) -> None:
        self.child.kill()
        self.child.communicate()
