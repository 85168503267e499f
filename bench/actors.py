"""One-CPU actors of Ray on every core, with and without Tegula.

`python -m bench.actors [WORKLOAD...]` starts itself again in a network namespace.
"""

import sys
from statistics import geometric_mean, mean
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

import tegula.ray
from bench import environments
from bench.contest import LEAST_ROUNDS, check_output, ratio
from bench.peak import core_count
from bench.worker import Worker
from bench.workloads import DEFAULT_FOLDER, INFERENCE, ROOT, Files, Outputs
from examples import local_ray

ROUND_SECONDS = 1.0


class Actor(Worker):
    def check(self, batch: int) -> tuple[Outputs, int]:
        with NamedTemporaryFile(suffix=".npz") as file:
            self.start(batch, file.name)
            with np.load(file.name) as archive:
                return dict(archive), tegula.stats()["launches"]


def _measure(files: Files) -> float:
    """Tegula's actors run the same code as the others, in its runtime environment."""
    import ray

    batch = INFERENCE[files.workload].batch
    teams: list[list[Any]] = []
    for environment in ({}, tegula.ray.runtime_env({"env_vars": {"TEGULA_STRICT": "1"}})):
        kind = ray.remote(num_cpus=1, runtime_env=environment)(Actor)
        teams.append([kind.remote(files, "tensorflow", batch) for _ in range(core_count())])
    stock, ours = (ray.get([actor.check.remote(batch) for actor in team]) for team in teams)
    for (expected, stock_launches), (actual, launches) in zip(stock, ours, strict=True):
        check_output(actual, expected)
        if stock_launches or not launches:
            raise RuntimeError("Tegula ran in the wrong actors")

    seconds: list[list[float]] = [[], []]
    for number in range(LEAST_ROUNDS):
        for side in (number % 2, 1 - number % 2):
            seconds[side].append(mean(ray.get([x.time.remote(ROUND_SECONDS) for x in teams[side]])))
    for actor in (*teams[0], *teams[1]):
        ray.kill(actor)
    times = " | ".join(f"{1e3 * np.median(side):.1f}" for side in seconds)
    print(f"| `{files.workload}` | {times} | {ratio(*seconds):.2f} |", flush=True)
    return ratio(*seconds)


def main(workloads: list[str]) -> int:
    all_files = [Files(DEFAULT_FOLDER, name) for name in workloads or INFERENCE]
    if not local_ray.is_isolated():
        for files in all_files:
            environments.ensure_weights(files)
        command = [sys.executable, "-m", "bench.actors", *workloads]
        return local_ray.run_isolated(command, cwd=ROOT).returncode
    import ray

    # The two teams take turns, so the node claims twice its CPUs.
    with local_ray.cluster([{}], cpus=2 * core_count()) as address:
        ray.init(address, log_to_driver=False)
        print("| Workload | Stock ms | Tegula ms | Speed |\n|---|---|---|---|")
        speeds = [_measure(files) for files in all_files]
    print(f"| Geometric mean | | | {geometric_mean(speeds):.2f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
