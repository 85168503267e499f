"""Batch inference with a Keras model on every node of a Ray cluster.

Each actor has one device to itself, or one CPU where the cluster has no GPU. An actor that dies is
started again, and its batch with it. Without --address, this starts two nodes on this machine.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import local_ray
import numpy as np

import tegula.ray

GPU_FAMILIES = ("nvidia", "amd", "intel", "musa")


class Predictor:
    """It has no word of Tegula: the runtime environment turns that on."""

    def __init__(self, saved: bytes) -> None:
        import keras

        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.keras").write_bytes(saved)
            self.model = keras.saving.load_model(Path(folder, "model.keras"))

    def predict(self, batch: Any) -> Any:
        return self.model.predict_on_batch(batch)


def start_actors(kind: type, *arguments: Any) -> list[Any]:
    import ray

    offered = ray.cluster_resources()
    options = {"num_cpus": 1, "max_restarts": -1, "max_task_retries": -1}
    counts = {family: int(offered.get(f"tegula_{family}", 0)) for family in GPU_FAMILIES}
    kinds = [tegula.ray.remote(x, **options)(kind) for x in counts for _ in range(counts[x])]
    cpus = int(offered["CPU"])
    kinds = kinds[:cpus] or [ray.remote(**options)(kind)] * cpus
    return [each.remote(*arguments) for each in kinds]


def predict_all(actors: Sequence[Any], batches: Sequence[Any]) -> Iterator[Any]:
    """Each batch goes to an actor that is idle. The results come in order."""
    from ray.util import ActorPool

    yield from ActorPool(actors).map(lambda actor, batch: actor.predict.remote(batch), batches)


def save(model: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.keras"))
        return Path(folder, "model.keras").read_bytes()


def build_model() -> Any:
    import keras
    from keras import layers

    convolutions = [layers.Conv2D(width, 3, 2, activation="relu") for width in (32, 64, 128)]
    head = [layers.GlobalAveragePooling2D(), layers.Dense(10)]
    return keras.Sequential([keras.Input((64, 64, 3)), *convolutions, *head])


def run(address: str, batch_count: int) -> None:
    import ray

    ray.init(address, runtime_env=tegula.ray.runtime_env(), log_to_driver=False)
    model = build_model()
    batches = list(np.random.default_rng(0).random((batch_count, 32, 64, 64, 3), np.float32))
    actors = start_actors(Predictor, save(model))
    results = zip(predict_all(actors, batches), batches, strict=True)
    error = max(np.abs(result - model.predict_on_batch(batch)).max() for result, batch in results)
    print(f"{len(actors)} actors on {len(ray.nodes())} nodes ran {batch_count} batches.")
    print(f"They differ from stock TensorFlow in one process by {error:.1e}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", help="of a cluster that is running")
    parser.add_argument("--batches", type=int, default=40)
    options = parser.parse_args()
    if options.address:
        run(options.address, options.batches)
    elif local_ray.is_isolated():
        with local_ray.cluster([{}, {}]) as address:
            run(address, options.batches)
    else:
        return int(local_ray.run_isolated([sys.executable, *sys.argv]).returncode)
    return 0


if __name__ == "__main__":
    sys.exit(main())
