"""Writes a workload's weights and inputs: python -m bench.prepare FOLDER WORKLOAD."""

import sys
from pathlib import Path

import numpy as np

from bench import networks
from bench.workloads import NETWORKS, Array, Files, Training


def save(path: Path, arrays: list[Array]) -> None:
    """Writes by renaming, so that an interrupted run leaves no half file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial.npz")
    np.savez(partial, *arrays)
    partial.replace(path)


def load_network(files: Files) -> networks.Network:
    """The workload's network with the saved weights, read one at a time to spare memory."""
    workload = NETWORKS[files.workload]
    network = networks.build(workload, workload.size)
    with np.load(files.weights) as archive:
        for weight, name in zip(network.model.weights, archive.files, strict=True):
            weight.assign(archive[name])
    return network


def labelled_examples(network: networks.Network, count: int) -> list[Array]:
    random = np.random.default_rng(1)
    labels = random.integers(0, networks.CLASS_COUNT, count, dtype=np.int32)
    return [*network.sample(random, count), labels]


def main(files: Files) -> None:
    workload = NETWORKS[files.workload]
    network = networks.build(workload, workload.size)
    inputs = networks.enliven(network, workload.batch)
    if isinstance(workload, Training):
        inputs = labelled_examples(network, workload.batches * workload.batch)
    save(files.inputs, inputs)
    save(files.weights, network.model.get_weights())


if __name__ == "__main__":
    main(Files(Path(sys.argv[1]), sys.argv[2]))
