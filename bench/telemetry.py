"""What telemetry costs on the ranker workload: python -m bench.telemetry."""

import tempfile
from pathlib import Path
from statistics import median

from bench import environments
from bench.contest import ratio
from bench.worker import Worker
from bench.workloads import DEFAULT_FOLDER, INFERENCE, Files
from tegula import telemetry

ROUNDS = 101
ROUND_SECONDS = 0.1


def main() -> None:
    """Rounds with it off and on take turns in one process. Two that are off show the noise."""
    files, batch = Files(DEFAULT_FOLDER, "ranker"), INFERENCE["ranker"].batch
    environments.ensure_weights(files)
    worker = Worker(files, "tegula", batch)
    seconds: list[list[float]] = [[], [], []]
    logged = dropped = 0
    with tempfile.TemporaryDirectory() as folder:
        worker.start(batch, str(Path(folder, "outputs.npz")))
        for number in range(ROUNDS):
            for turn in range(3):
                side = (number + turn) % 3
                telemetry.configure(side == 2, Path(folder, "log"))
                seconds[side].append(worker.time(ROUND_SECONDS))
                if side == 2:
                    logged += telemetry.health()["logged"]
                    dropped += telemetry.health()["dropped"]
        telemetry.disable()
    off, again, on = seconds
    print(f"A call takes {1e3 * median(off):.2f} ms. {logged} events logged, {dropped} dropped.")
    cost, noise = ratio(on, off) - 1, ratio(again, off) - 1
    print(f"On, it takes {cost:+.1%}, which must be under 5%. Off again, {noise:+.1%}.")


if __name__ == "__main__":
    main()
